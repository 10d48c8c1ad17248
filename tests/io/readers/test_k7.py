"""K7 files of sweeps, and of links that report independently."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import GapWarning, read_trace

pytest_plugins = ["sample_files"]


def format_k7(rows):
    """Return a K7 file with these rows of (seconds, source, target, channel, ratio)."""
    lines = [
        f"{pd.Timestamp('2024-05-01') + pd.Timedelta(seconds=t)},{u},{v},{channel},-70,{pdr},100\n"
        for t, u, v, channel, pdr in rows
    ]
    return '{"channels": [11, 12]}\ndatetime,src,dst,channel,mean_rssi,pdr,tx_count\n' + "".join(
        lines
    )


def test_missing_row_in_a_senders_turn_is_zero(write_file):
    rows = [(0, 0, 2, "11.0", 0.9), (10, 1, 0, "", 0.8), (3600, 0, 1, 11, 0.1), (3601, 0, 2, 11, 1)]
    assert read_trace(write_file(format_k7(rows))).to_dict("list") == {
        (0, 1, 11): [0, 0.1],
        (0, 2, 11): [0.9, 1],
        (1, 0, 11): [0.8, 0.8],
        (1, 0, 12): [0.8, 0.8],
    }


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_sender_that_misses_a_sweep_has_a_gap(write_file, absent):
    turns = [(sweep, u) for sweep in range(4) for u in range(3) if (sweep, u) != (1, absent)]
    rows = [
        (3600 * sweep + 10 * u, u, v, 11, (sweep + 1) / 4) for sweep, u in turns for v in (8, 9)
    ]
    with pytest.warns(GapWarning, match="2 gaps"):
        trace = read_trace(write_file(format_k7(rows)))
    assert trace[absent, 8, 11].tolist() == [0.25, 0.25, 0.75, 1]
    assert trace[(absent + 1) % 3, 8, 11].tolist() == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("channel", ["", 11])
@pytest.mark.parametrize("slow", [(1, 0), (2, 1)])
@pytest.mark.parametrize("period", [None, "5min", "30s"])
def test_independently_reporting_links_keep_their_values(write_file, channel, slow, period):
    rows = [(60 * minute, 2, 0, channel, 0.5) for minute in range(0, 30, 2)]
    rows += [(60 * minute, *slow, channel, 1.0) for minute in (1, 11, 21, 29)]
    with warnings.catch_warnings(action="ignore", category=GapWarning):  # before the first row
        trace = read_trace(write_file(format_k7(sorted(rows))), period=period)
    assert (set(trace[slow].squeeze()), set(trace[2, 0].squeeze())) == ({1}, {0.5})
    assert len(trace) == {None: 15, "5min": 6, "30s": 59}[period]


def test_row_without_a_channel_applies_to_all_channels(write_file):
    rows = [(0, 1, 0, "", 0.5), (60, 1, 0, "12.0", 0), (120, 1, 0, 11, 1), (180, 1, 0, "", 0.25)]
    trace = read_trace(write_file(format_k7(rows)), period="1min")
    assert trace.to_dict("list") == {(1, 0, 11): [0.5, 0.5, 1, 0.25], (1, 0, 12): [0.5, 0, 0, 0.25]}


def test_an_empty_period_holds_the_last_row_and_not_the_mean(write_file):
    path = write_file(format_k7([(0, 1, 0, "", 1), (30, 1, 0, "", 0), (120, 1, 0, "", 1)]))
    assert read_trace(path, period="1min")[1, 0].tolist() == [0.5, 0, 1]


def test_rows_that_name_no_link_are_reported(write_file):
    with pytest.warns(GapWarning, match="1 rows with no src or dst"):
        trace = read_trace(write_file(format_k7([(0, 1, 0, "", 1), (5, 1, "", 11, 0.2)])))
    assert trace.to_dict("list") == {(1, 0): [1]}


def test_arguments_apply_to_k7(write_file):
    trace = read_trace(write_file(format_k7([(0, 1, 0, 11, 1)])), "reward", "mean_rssi")
    assert trace.to_dict("list") == {(1, 0, 11): [-70]}
    with pytest.raises(ValueError, match=r"line 3.*'90.0' is not a ratio"):
        read_trace(write_file(format_k7([(0, 1, 0, 11, 90), (9, 1, 0, 11, 0.5)])))


@given(st.integers(0, 1000), st.sampled_from(["", 11]))
@pytest.mark.filterwarnings("ignore::netbandits.GapWarning")
def test_the_mean_read_is_close_to_the_mean_of_the_rows(tmp_path_factory, seed, channel):
    rng, rows, means = np.random.default_rng(seed), [], {}
    for link in [(1, 0), (1, 2), (2, 0), (2, 1), (2, 3)]:
        times = np.unique(rng.integers(0, 10**6, rng.integers(40, 200)))
        ratios = rng.uniform(0.1, 0.8) + rng.uniform(0, 0.2, len(times))
        rows += [(t, *link, channel, ratio) for t, ratio in zip(times, ratios, strict=True)]
        means[link] = ratios.mean()
    path = tmp_path_factory.mktemp("k7") / "site.k7"
    path.write_text(format_k7(sorted(rows)))
    # With a standard deviation of 0.06, a time-weighted mean of 40 is within 0.05 at 4 sigma.
    assert read_trace(path).mean().tolist() == pytest.approx(list(means.values()), abs=0.05)


def test_grenoble_trace_keeps_every_row(measurements):
    path = measurements / "k7_grenoble" / "grenoble.k7.gz"
    trace, rows = read_trace(path), pd.read_csv(path, skiprows=1)
    assert (len(trace), np.count_nonzero(trace)) == (19, len(rows))
    assert trace.to_numpy().sum() == pytest.approx(rows["pdr"].sum())


def generate_sweeps(n_sweeps, seed=0):
    """Return the rows of 6 nodes' sweeps over 4 channels, and each link's ratio per sweep."""
    rng, rows, expected = np.random.default_rng(seed), [], {}
    for sweep, channel, u in itertools.product(range(n_sweeps), range(11, 15), range(6)):
        start_time = 10 * (24 * sweep + 6 * (channel - 11) + u)
        weak_ratio = 0.1 * rng.integers(2) * (channel != 12 or u % 2)
        for step, pdr in ((1, 1.0), (2, 0.75), (3, weak_ratio)):
            rows += [(start_time + step // 3, u, (u + step) % 6, channel, pdr)] * bool(pdr)
            expected.setdefault((u, (u + step) % 6, channel), []).append(pdr)
    return rows, expected


def add_zero_rows(rows, n_sweeps, all_channels):
    """Add zeros as the K7 tools do, with the time of another row."""
    added = []
    for sweep, (u, v) in itertools.product(range(n_sweeps), itertools.permutations(range(6), 2)):
        receive_times = {c: t for t, *pair, c, _ in rows if t // 240 == sweep and pair == [u, v]}
        if receive_times:
            added += [
                (min(receive_times.values()), u, v, c, 0)
                for c in range(11, 15)
                if c not in receive_times
            ]
        else:
            added.append((240 * sweep, u, v, all_channels, 0))
    return sorted(rows + added, key=lambda row: row[0])


@pytest.mark.parametrize("n_sweeps", [1, 2, 3, 20])
@pytest.mark.parametrize("all_channels", [None, "", "11-14", "[11;12;13;14]"])
@pytest.mark.parametrize("period", [None, "4min"])
def test_written_zeros_change_no_other_link(write_file, n_sweeps, all_channels, period):
    rows, expected = generate_sweeps(n_sweeps)
    rows = rows if all_channels is None else add_zero_rows(rows, n_sweeps, all_channels)
    actual = read_trace(write_file(format_k7(rows)), period=period).to_dict("list")
    assert {link: actual.get(link, [0] * n_sweeps) for link in expected} == expected
    assert not any(any(actual[link]) for link in actual if link not in expected)


def test_turn_that_no_node_received_is_zero(write_file):
    rows, expected = generate_sweeps(3)
    rows = [row for row in rows if (row[0] // 240, row[1], row[3]) != (1, 2, 13)]
    trace = read_trace(write_file(format_k7(rows)))
    assert (trace[2, 3, 13].tolist(), trace[2, 3, 12].tolist()) == ([1, 0, 1], expected[2, 3, 12])


def test_turns_after_the_record_ends_are_gaps(write_file):
    rows = [row for row in generate_sweeps(3)[0] if row[0] < 2 * 240 + 85]
    with pytest.warns(GapWarning):
        trace = read_trace(write_file(format_k7(rows)))
    assert {x for u in range(6) for c in range(11, 15) for x in trace[u, (u + 1) % 6, c]} == {1}


def generate_health_reports(channel, slow=1.0):
    """Return rows in which a node reports at one time on the neighbours that it has used."""
    return [
        (900 * report + 70 * u, u, v, channel, pdr)
        for report, u in itertools.product(range(30), (1, 2))
        for v, pdr, interval in ((0, 0.9, 1), (8, slow, 3), (9, slow, 7))
        if report % interval == 0
    ]


@pytest.mark.parametrize("slow", [0.5, 1.0])
def test_neighbours_left_out_of_a_report_hold_their_values(write_file, slow):
    path = write_file(format_k7(generate_health_reports(11, slow)))
    with pytest.warns(GapWarning, match="sweeps=True"):
        assert read_trace(path).mean().tolist() == pytest.approx([0.9, slow, slow] * 2)
    assert read_trace(path, sweeps=False)[1, 8, 11].tolist() == [slow] * 30
    assert read_trace(path, sweeps=True)[1, 8, 11].tolist() == [slow, 0, 0] * 10


def test_varying_tx_count_implies_a_running_network(write_file):
    text = format_k7([(0, 1, 0, 11, 1), (0, 1, 2, 11, 1), (900, 1, 0, 11, 1)])
    assert read_trace(write_file(text))[1, 2, 11].tolist() == [1, 0]
    assert read_trace(write_file(text.replace(",100\n", ",37\n", 1)))[1, 2, 11].tolist() == [1, 1]


@pytest.mark.parametrize("channels", ["11-25", "[11;12]", ""])
@pytest.mark.parametrize("scale", [1, 100])
def test_reports_over_all_channels_are_read_as_ratios_or_percent(write_file, channels, scale):
    rows = [(*row[:4], row[4] * scale) for row in generate_health_reports(channels)]
    trace = read_trace(write_file(format_k7(rows)))
    assert trace[1].mean().to_dict() == pytest.approx({0: 0.9, 8: 1, 9: 1})


def test_channel_lists_are_expanded(write_file):
    text = format_k7([(0, 1, 0, "[12]", 1), (0, 1, 0, "[11;12;13]", 0.5)])
    trace = read_trace(write_file(text.replace(",channel,", ",channels,")))
    assert trace.to_dict("list") == {(1, 0, 11): [0.5], (1, 0, 12): [1], (1, 0, 13): [0.5]}
    with pytest.raises(ValueError, match=r"line 3.*'all' is not a channel"):
        read_trace(write_file(format_k7([(0, 1, 0, "all", 1)])))


@pytest.mark.parametrize("n_sweeps", [1, 2])
def test_a_period_shorter_than_a_sweep_holds_each_turn(write_file, n_sweeps):
    with pytest.warns(GapWarning):  # before a link's first turn
        trace = read_trace(write_file(format_k7(generate_sweeps(n_sweeps)[0])), period="10s")
    assert trace[0, 2, 11].tolist() == [0.75] * 24 * n_sweeps


def test_channel_rows_override_a_summary_but_not_a_later_row(write_file):
    rows, expected = generate_sweeps(1)
    rows += [(t, u, v, "11-14", 0.4) for t, u, v, channel, pdr in rows if (channel, pdr) == (11, 1)]
    assert read_trace(write_file(format_k7(rows)))[0, 1].to_numpy().tolist() == [[1] * 4]
    with pytest.warns(GapWarning):  # no sender takes a turn in the second round
        trace = read_trace(write_file(format_k7([*rows, (900, 0, 1, "", 0.25)])))
    assert (trace[0, 1, 12].tolist(), trace[0, 2, 12][:1].tolist()) == (
        [1, 0.25],
        expected[0, 2, 12],
    )


def test_a_late_turn_stays_in_its_sweep(write_file):
    rows, expected = generate_sweeps(3)
    rows = [(t + (t + 10) // 240, *rest) for t, *rest in rows]
    assert read_trace(write_file(format_k7(rows)))[5, 0, 14].tolist() == expected[5, 0, 14]
