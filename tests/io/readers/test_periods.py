"""`period=` gives one row for every period between the first and the last."""

import pandas as pd
import pytest

from netbandits import GapWarning, read_trace

pytest_plugins = ["sample_files"]

PACKET_LOGS = [
    "slot,A-B\n0,1\n1,1\n5,1\n6,1\n",
    "slot,link,pdr\n0,A-B,1\n1,A-B,1\n5,A-B,1\n6,A-B,1\n",
]


@pytest.mark.parametrize("text", PACKET_LOGS)
def test_slots_without_rows_are_gaps(write_file, text):
    with pytest.warns(GapWarning, match="3 gaps"):
        trace = read_trace(write_file(text), "delivery", period=1)
    assert (trace.index.tolist(), trace.attrs["gaps"]) == (list(range(7)), 3)


@pytest.mark.parametrize("text", PACKET_LOGS)
def test_gaps_can_count_as_lost_probes(write_file, text):
    trace = read_trace(write_file(text), "delivery", period=1, fill="lost", lost=0)
    assert trace["A-B"].tolist() == [1, 1, 0, 0, 0, 1, 1]
    assert read_trace(trace, period=4)["A-B"].tolist() == [0.5, 2 / 3]


@pytest.mark.parametrize("text", PACKET_LOGS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"period": 1}, "lost="),
        ({"lost": 0}, "unevenly spaced.*period="),
        ({"lost": 0, "period": 4}, "period of one slot"),
    ],
)
def test_counting_lost_slots_requires_their_value_and_length(write_file, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_trace(write_file(text), "delivery", fill="lost", **arguments)


@pytest.mark.parametrize("template", ["2024-01-01 {}", "2024-01-01T{}+02:00", "{}"])
def test_hours_without_rows_are_gaps(write_file, template):
    rows = zip(["10:00", "10:01", "14:00", "14:01"], [20, 21, 22, 20], strict=True)
    path = write_file("time,A-B\n" + "".join(f"{template.format(t)},{x}\n" for t, x in rows))
    with pytest.warns(GapWarning, match="238 gaps"):
        trace = read_trace(path, "cost", period="1min")
    assert trace["A-B"].tolist() == [20] + [21] * 239 + [22, 20]
    assert trace.index[1] - trace.index[0] == pd.Timedelta("1min")


def test_fractional_periods_keep_every_measurement(write_file):
    with pytest.warns(GapWarning, match="3 gaps"):
        trace = read_trace(write_file("time,a\n0.3,1\n0.6,2\n0.7,3\n0.9,4\n"), period=0.1)
    assert trace["a"].tolist() == [1, 1, 1, 2, 3, 3, 4]


@pytest.mark.parametrize(
    ("times", "period", "message"),
    [
        ((0, 10**12), 1, "over the limit.*period="),
        ((1, 2), 1e-30, "over the limit.*period="),
        (("2000-01-01", "2024-01-01"), "1ms", "over the limit.*period="),
        (("2000-01-01", "2024-01-01"), "0s", "period is 0"),
    ],
)
def test_too_short_a_period_is_refused(write_file, times, period, message):
    with pytest.raises(ValueError, match=message):
        read_trace(write_file("time,a\n{},1\n{},2\n".format(*times)), period=period)
