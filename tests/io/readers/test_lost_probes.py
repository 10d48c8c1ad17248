"""Lost probes never make a link look good."""

import pytest

from netbandits import GapWarning, read_trace
from netbandits.combinatorial.tasks import environment_for

pytest_plugins = ["sample_files"]


def find_best_route(trace):
    env, _ = environment_for("route", trace=trace, source="A", target="C")
    return env.actions.names(env.best_action())


def format_delays(direct_delays):
    return "time,A-B,B-C,A-C\n" + "".join(
        f"{t},10,10,{cell}\n" for t, cell in enumerate(direct_delays)
    )


@pytest.mark.parametrize("marker", [-1, "timeout", "Timed out", "inf", "*", "-", "—"])
@pytest.mark.parametrize("kind", [None, "cost"])
def test_lost_probes_are_refused_until_they_have_a_cost(write_file, marker, kind):
    path = write_file(format_delays([30, marker, marker, marker, marker] * 2))
    with pytest.raises(ValueError, match=r"line 3, column 'A-C'.*lost="):
        read_trace(path, kind)
    trace = read_trace(path, "cost", lost=1000)
    assert trace["A-C"].tolist() == [30, 1000, 1000, 1000, 1000] * 2
    assert find_best_route(trace) == [("A", "B"), ("B", "C")]


def test_link_that_stops_reporting_is_lost(write_file):
    path = write_file(format_delays([5] * 4 + [""] * 96))
    with pytest.raises(ValueError, match=r"'A-C' stop reporting.*lost="):
        read_trace(path, "cost")
    trace = read_trace(path, "cost", lost=1000)
    assert trace["A-C"].tolist() == [5] * 4 + [1000] * 96
    assert find_best_route(trace) == [("A", "B"), ("B", "C")]
    with pytest.warns(GapWarning):
        assert read_trace(path, fill=False)["A-C"].count() == 4


@pytest.mark.parametrize("direct_delays", [[5, 5, 5, ""], [5, "", "", "", 5, "", "", ""]])
def test_short_trailing_gap_is_not_an_outage(write_file, direct_delays):
    with pytest.warns(GapWarning):
        assert set(read_trace(write_file(format_delays(direct_delays)), lost=1000)["A-C"]) == {5}


def test_lost_probes_count_before_a_period_is_averaged(write_file):
    path = write_file("time,link,rtt\n0,a,30\n1,a,-1\n2,a,timeout\n3,a,10\n")
    with pytest.raises(ValueError, match="lost="):
        read_trace(path, period=2)
    assert read_trace(path, period=2, lost=100)["a"].tolist() == [65, 55]


def test_a_reward_may_be_negative_but_not_infinite(write_file):
    assert read_trace(write_file("a\n-70\ninf\n"), "reward", lost=-100)["a"].tolist() == [-70, -100]


def test_link_with_only_lost_probes_is_kept(write_file):
    assert read_trace(write_file(format_delays(["*", "*"])), lost=99)["A-C"].tolist() == [99, 99]


def format_outage(is_long):
    """Return a trace in which A-C has measurements in the first 4 slots of 20."""
    if not is_long:
        return format_delays([5] * 4 + [""] * 16)
    rows = [f"{t},A-B,10\n" + f"{t},A-C,5\n" * (t < 4) for t in range(20)]
    return "time,link,rtt\n" + "".join(rows)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(("period", "means"), [(10, [62, 100]), (20, [81])])
def test_outage_is_detected_before_averaging(write_file, is_long, period, means):
    path = write_file(format_outage(is_long))
    with pytest.raises(ValueError, match=r"'A-C' stop reporting.*lost="):
        read_trace(path, "cost", period=period)
    assert read_trace(path, "cost", period=period, lost=100)["A-C"].tolist() == means


def test_a_link_that_starts_late_is_lost_until_then(write_file):
    trace = read_trace(write_file(format_delays([""] * 8 + [5, 5])), "cost", lost=1000)
    assert trace["A-C"].tolist() == [1000] * 8 + [5, 5]
    assert find_best_route(trace) == [("A", "B"), ("B", "C")]


@pytest.mark.parametrize(("kind", "lost"), [("cost", 0), ("cost", 20), ("reward", 99), (None, 20)])
@pytest.mark.parametrize("marker", ["timeout", ""])
def test_lost_value_better_than_a_measurement_warns(write_file, kind, lost, marker):
    with pytest.warns(GapWarning, match="better than some measurements, which run from 10 to 30"):
        trace = read_trace(write_file(format_delays([30, marker, marker])), kind, lost=lost)
    assert trace["A-C"].tolist() == [30, lost, lost]


@pytest.mark.parametrize("is_long", [False, True])
def test_a_late_start_counts_as_lost_before_averaging(write_file, is_long):
    trace = read_trace(write_file(format_delays([""] * 8 + [5, 5])), "cost", fill=False, lost=100)
    frame = trace.mask(trace == 100)
    if is_long:
        frame = frame.rename_axis(columns="link").stack().dropna().rename("rtt").reset_index()
    assert read_trace(frame, "cost", period=5, lost=100)["A-C"].tolist() == [100, 62]


def test_an_outage_is_weighted_like_the_measurements_of_other_links(write_file):
    # The links alternate, so b misses 8 probes and not 16.
    rows = [f"{t},{'ab'[t % 2]},10\n" for t in range(20) if t % 2 == 0 or t < 4]
    rows += [f"{t},c,10\n" for t in range(5, 20, 2)]
    trace = read_trace(write_file("time,link,rtt\n" + "".join(rows)), period=20, lost=100)
    assert trace["b"].tolist() == [(2 * 10 + 8 * 100) / 10]
