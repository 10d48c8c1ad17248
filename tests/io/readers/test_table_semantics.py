"""Ambiguous tables are refused, and an argument overrides the file."""

import pandas as pd
import pytest

from netbandits import GapWarning, read_trace

pytest_plugins = ["sample_files"]


def test_a_column_of_remarks_is_reported_and_left_out(write_file):
    with pytest.warns(GapWarning, match="left out: 'Remarks'"):
        assert read_trace(write_file("a,Remarks\n1,checked\n2,\n")).to_dict("list") == {"a": [1, 2]}


def test_long_table_reports_and_fills_gaps(write_file):
    path = write_file(
        "Time;Source;Target;Channel;PDR (%)\n2;007;NA;11.0;50\n1;007;NA;11;25,5\n2;x;NA;12;0\n"
    )
    with pytest.warns(GapWarning, match=r"1 gap, on \('x', 'NA', 12\)"):
        trace, unfilled = read_trace(path), read_trace(path, fill=False)
    assert trace.to_dict("list") == {("007", "NA", 11): [0.255, 0.5], ("x", "NA", 12): [0, 0]}
    assert trace.attrs == {"gaps": 1, "kind": "delivery"}
    assert unfilled.isna().to_numpy().tolist() == [[False, True], [False, False]]


def test_period_groups_links_measured_at_different_times(write_file):
    path = write_file("time,src,dst,rtt\n0.5,a,b,1\n1.5,a,c,7\n3,a,b,3\n11,a,b,5\n12,a,c,9\n")
    assert read_trace(path, period=10).to_numpy().tolist() == [[2, 7], [5, 9]]


@pytest.mark.parametrize("header", ["failure_rate", "error_free_throughput", "value", "PDR (lost)"])
def test_an_unknown_header_needs_a_kind(write_file, header):
    path = write_file(
        f"time,user,channel,{header}\n1,0,0,0.01\n1,0,1,0.80\n2,0,0,0.02\n2,0,1,0.90\n"
    )
    with pytest.raises(ValueError, match="kind="):
        read_trace(path)
    for kind in ("cost", "reward"):
        trace = read_trace(path, kind)
        assert (trace.attrs["kind"], trace[0, 1].tolist()) == (kind, [0.8, 0.9])


@pytest.mark.parametrize(
    ("header", "kind", "value"),
    [
        ("Packet loss rate (%)", "cost", 0.01),
        ("RTT_ms", "cost", 1),
        ("goodput [Mbit/s]", "reward", 1),
    ],
)
def test_a_known_header_gives_the_kind_unless_an_argument_does(write_file, header, kind, value):
    path = write_file(f"time,link,{header},note\n1,a,1,x\n")
    assert (read_trace(path).iloc[0, 0], read_trace(path).attrs["kind"]) == (value, kind)
    assert read_trace(path, "delivery", header).attrs["kind"] == "delivery"


def test_kind_does_not_select_a_column_of_another_kind(write_file):
    with pytest.raises(ValueError, match="value="):
        read_trace(write_file("time,link,rtt,speed\n1,a,1,2\n"), "reward")


@pytest.mark.parametrize("name", ["NO", "NA", "id", "index", "T", "None"])
@pytest.mark.parametrize("header", ["time,SE,{},DK", "time,{},SE,DK"])
def test_link_named_like_an_index_or_missing_value_is_kept(write_file, header, name):
    trace = read_trace(write_file(header.format(name) + "\n1,21,34,18\n2,22,31,19\n"))
    assert list(trace) == header.format(name).split(",")[1:]
    assert trace.to_numpy().tolist() == [[21, 34, 18], [22, 31, 19]]


@pytest.mark.parametrize("header", ["R,S,T", "T,R,S", "apple,fig,date"])
def test_header_that_may_be_time_or_link_requires_time_argument(write_file, header):
    path = write_file(f"{header}\n0.1,0.5,0.9\n0.2,0.6,0.3\n")
    with pytest.raises(ValueError, match="time=False"):
        read_trace(path)
    assert read_trace(path, time=False).to_numpy().tolist() == [[0.1, 0.5, 0.9], [0.2, 0.6, 0.3]]
    assert read_trace(path, time=header.split(",")[2]).index.tolist() == [0.3, 0.9]


@pytest.mark.parametrize("minutes", [("00", "30", "00", "30"), ("10", "50", "05", "45")])
@pytest.mark.parametrize(("header", "link"), [("A-B", ""), ("link,rtt", "A-B,")])
def test_repeated_daylight_saving_hour_is_refused(write_file, minutes, header, link):
    rows = [f"2024-10-27 02:{minute},{link}{i}\n" for i, minute in enumerate(minutes, 1)]
    path = write_file(f"time,{header}\n" + "".join(rows))
    with pytest.raises(ValueError, match=r"line 4.*daylight saving.*time=False"):
        read_trace(path)
    assert read_trace(path, time=False).to_dict("list") == {"A-B": [1, 2, 3, 4]}


def test_links_may_be_named_like_link_columns(write_file):
    trace = read_trace(write_file("time,index,u,v,edge\n1,1,0.5,2.5,3.5\n2,2,1,2,3\n"))
    assert trace.to_dict("list") == {
        "index": [1, 2],
        "u": [0.5, 1],
        "v": [2.5, 2],
        "edge": [3.5, 3],
    }


def test_times_of_day_that_go_back_at_night_are_refused(write_file):
    with pytest.raises(ValueError, match="daylight saving"):
        read_trace(write_file("time,a\n02:10,1\n02:50,2\n02:05,3\n02:45,4\n"))


def test_a_frames_index_can_be_named_as_the_time():
    frame = pd.DataFrame({"a": [1, 2]}, pd.Index([5, 3], name="elapsed"))
    assert read_trace(frame, time="elapsed")["a"].to_dict() == {3: 2, 5: 1}


def test_descending_times_are_sorted(write_file):
    path = write_file("time,a\n2024-10-27 02:30,3\n2024-10-27 02:00,2\n2024-10-27 01:30,1\n")
    assert read_trace(path)["a"].tolist() == [1, 2, 3]


def test_columns_name_a_file_with_no_header(write_file):
    path = write_file("0,1\n1,1\n1,0\n0,0\n")
    assert read_trace(path, columns=["a", "b"]).to_dict("list") == {
        "a": [0, 1, 1, 0],
        "b": [1, 1, 0, 0],
    }
    assert read_trace(path, columns=True).to_dict("list") == {"0": [1, 1, 0], "1": [1, 0, 0]}
    long = read_trace(write_file("2 a b 5\n1 a b 4\n"), columns="time, source, target, rtt")
    assert long.to_dict("list") == {("a", "b"): [4, 5]}


@pytest.mark.parametrize("columns", ["a", "a, b, c"])
def test_columns_must_match_the_file_width(write_file, columns):
    with pytest.raises(ValueError, match="columns"):
        read_trace(write_file("0,1\n1,1\n1,0\n"), columns=columns)


def test_numpy_comment_header_names_the_columns(write_file):
    trace = read_trace(write_file("# A-B B-C A-C\n1.5 2.5 9.0\n1.0 2.0 8.0\n"))
    assert trace.to_dict("list") == {"A-B": [1.5, 1], "B-C": [2.5, 2], "A-C": [9, 8]}


@pytest.mark.parametrize("period", [None, 1, 10])
@pytest.mark.parametrize("hops", [(1, 2), ("x", "y"), ("eth0", "eth1")])
def test_repeated_times_require_the_link_column(write_file, period, hops):
    path = write_file("time,hop,rtt\n0,{0},5\n0,{1},9\n1,{0},6\n1,{1},8\n".format(*hops))
    with pytest.raises(ValueError, match=r"line 3.*repeats.*link="):
        read_trace(path, "cost", period=period)
    assert read_trace(path, link="hop").to_dict("list") == {hops[0]: [5, 6], hops[1]: [9, 8]}


def test_repeated_times_can_be_averaged_or_kept(write_file):
    path = write_file("time,a,b\n0,1,5\n0,3,7\n1,2,8\n1,4,9\n")
    assert read_trace(path, period=1).to_dict("list") == {"a": [2, 3], "b": [6, 8.5]}
    assert read_trace(path, time=False)["a"].tolist() == [1, 3, 2, 4]


@pytest.mark.parametrize("mode", ["DL", 1])
def test_value_selects_one_column_of_a_table_without_link_names(write_file, mode):
    path = write_file(f"mode,time,mcs,sinr\n{mode},0.2,4,-1.5\n{mode},0.1,9,12\n")
    assert read_trace(path, "reward", "sinr").to_dict() == {"sinr": {0.1: 12, 0.2: -1.5}}
