"""The result of `read_trace` reads back from CSV, Parquet and xlsx."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import read_trace

LINKS = [
    pd.Index(["a-b", "NA", "NO"]),
    pd.Index(["11", "13", "12"]),
    pd.Index(["one"]),
    pd.MultiIndex.from_tuples([(0, 1), (0, 2)], names=["source", "target"]),
    pd.MultiIndex.from_tuples([("New York", "NA")], names=["source", "target"]),
    pd.MultiIndex.from_tuples(
        [("a", "b", 11), ("a", "b", 12)], names=["source", "target", "channel"]
    ),
    pd.MultiIndex.from_tuples([(1, 1), (2, 1)], names=["user", "channel"]),
    pd.MultiIndex.from_tuples([("x", 1), ("y", 1)], names=["link", "channel"]),
]
TIMES = [
    pd.RangeIndex(3),
    pd.Index([5, 7, 20], name="time"),
    pd.Index([0.5, 0.75, 2], name="time"),
    pd.date_range("2024-01-02", periods=3, freq="1500ms", name="time"),
    pd.date_range("2024-01-02", periods=3, name="time"),
    pd.timedelta_range("23h", periods=3, freq="45min", name="time"),
]


@pytest.mark.parametrize("links", LINKS)
@pytest.mark.parametrize("times", TIMES)
def test_every_shape_of_result_reads_back(tmp_path, links, times):
    values = np.random.default_rng(0).integers(0, 9, (3, len(links))) / 8
    trace = pd.DataFrame(values, times, links)
    trace.to_csv(tmp_path / "trace.csv")
    trace.to_parquet(tmp_path / "trace.parquet")
    for source in (trace, tmp_path / "trace.csv", tmp_path / "trace.parquet"):
        pd.testing.assert_frame_equal(
            read_trace(source), trace, check_index_type=False, check_freq=False
        )


@given(st.dictionaries(st.tuples(*[st.integers(0, 3)] * 3), st.integers(0, 10**6), min_size=1))
@pytest.mark.filterwarnings("ignore::netbandits.GapWarning")
def test_long_form_with_any_gaps_reads_back(tmp_path_factory, cells):
    rows = [(*key, value / 4) for key, value in cells.items()]
    trace = read_trace(pd.DataFrame(rows, columns=["time", "src", "dst", "rtt"]), fill=False)
    assert {(t, *link): x for link in trace for t, x in (4 * trace[link]).dropna().items()} == cells
    path = tmp_path_factory.mktemp("round") / "trace.csv"
    trace.to_csv(path)
    pd.testing.assert_frame_equal(read_trace(path, fill=False), trace, check_index_type=False)


@pytest.mark.parametrize("links", LINKS[::5])
def test_workbook_reads_back_unless_it_has_several_sheets(tmp_path, links):
    trace = pd.DataFrame(np.arange(3 * len(links)).reshape(3, -1) + 0.125, TIMES[4], links)
    trace.to_excel(tmp_path / "trace.xlsx", startrow=2)
    actual = read_trace(tmp_path / "trace.xlsx")
    pd.testing.assert_frame_equal(actual, trace, check_index_type=False, check_freq=False)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as workbook:
        trace.to_excel(workbook, sheet_name="May")
        trace.to_excel(workbook, sheet_name="June")
    with pytest.raises(ValueError, match=r"'May', 'June'.*sheet_name"):
        read_trace(tmp_path / "two.xlsx")


def test_a_frame_keeps_its_kind_and_is_left_unchanged(tmp_path):
    frame = pd.DataFrame({"time": [2, 1], 0: [-1, 4], "b (%)": ["5", "7,5"]}, index=[8, 3])
    frame.attrs["kind"], before = "cost", frame.copy()
    trace = read_trace(frame, lost=9)
    assert trace.to_dict("list") == {0: [4, 9], "b": [0.075, 0.05]}
    pd.testing.assert_frame_equal(frame, before)
    trace.rename(columns=str).to_parquet(tmp_path / "trace.parquet")
    assert read_trace(tmp_path / "trace.parquet").attrs["kind"] == "cost"


@pytest.mark.parametrize("level_names", [["src", "dst"], [None, None], ["site", "peer"]])
def test_multiindex_reads_back_with_any_level_names(tmp_path, level_names):
    links = pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")], names=level_names)
    read_trace(pd.DataFrame([[1, 2], [3, 4]], TIMES[1][:2], links)).to_csv(tmp_path / "trace.csv")
    actual = read_trace(tmp_path / "trace.csv")
    assert [str(link) for link in actual] == ["('a', 'b')", "('a', 'c')"]
    assert actual.to_numpy().tolist() == [[1, 2], [3, 4]]


def test_links_called_u_and_v_read_back(tmp_path):
    rows = pd.DataFrame({"time": [1, 1, 2, 2], "link": ["u", "v"] * 2, "rtt": [1, 2, 3, 4]})
    read_trace(rows).to_csv(tmp_path / "trace.csv")
    assert read_trace(tmp_path / "trace.csv").to_dict("list") == {"u": [1, 3], "v": [2, 4]}
