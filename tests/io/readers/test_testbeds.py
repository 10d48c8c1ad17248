"""TutorNet's snapshots and Seattle's matrices."""

import itertools
import shutil

import pytest

from netbandits import GapWarning, read_trace, simulate
from netbandits import combinatorial as cb

pytest_plugins = ["sample_files"]


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_tutornet_files_are_sorted_by_time_or_else_by_number(write_file, has_timestamps):
    for number, hour, percent in ((10, 1, 30), (2, 2, 60)):
        timestamp = f"t=2016-04-13_0{hour}.00.00\n" * has_timestamps
        path = write_file(
            f"{timestamp}n=7\nq0=1\nl0,0=0,{percent}\nl1,0=5,0\n", f"site/site_{number}.dat"
        )
    write_file("Copyright", "site/LICENSE.md")
    expected = [0.3, 0.6] if has_timestamps else [0.6, 0.3]
    assert read_trace(path.parent).to_dict("list") == {(0, 1, 11): expected, (1, 0, 11): [0.05] * 2}


@pytest.mark.parametrize("archive", ["", "zip", "gztar"])
def test_a_zero_in_a_delay_matrix_is_a_gap(write_file, tmp_path, archive):
    for number, text in ((10, "0\t0\n4\t0\n"), (9, "0;2,5\n3;0\n"), (1, "0 1\n2 0")):
        directory = write_file(text, f"rtt/rtt_{number}").parent
    path = shutil.make_archive(tmp_path / "archive", archive, directory) if archive else directory
    with pytest.warns(GapWarning):
        trace = read_trace(path)
    assert trace.to_dict("list") == {(0, 1): [1, 2.5, 2.5], (1, 0): [2, 3, 4]}
    assert trace.attrs["kind"] == "cost"


def test_duplicate_packets_never_give_a_ratio_over_one(write_file):
    text = "t=2016-04-01_10.00.00\nn=2\nl0,0=0,103\nl1,0=97,0\n"
    assert read_trace(write_file(text, "a.dat")).to_dict("list") == {
        (0, 1, 11): [1],
        (1, 0, 11): [0.97],
    }
    with pytest.raises(ValueError, match="l0,0 has a value outside"):
        read_trace(write_file(text.replace("103", "150"), "a.dat"))


def test_matrices_support_lost_probes_and_periods(write_file):
    for number, cell in enumerate(("1", "-1", "*", "3")):
        directory = write_file(f"0 {cell}\n2 0\n", f"rtt/rtt_{number}").parent
    with pytest.raises(ValueError, match=r"slot 1, column \(0, 1\).*lost="):
        read_trace(directory)
    assert read_trace(directory, lost=9, period=2).to_dict("list") == {
        (0, 1): [5, 6],
        (1, 0): [2, 2],
    }


def test_public_traces_have_their_documented_shapes(measurements):
    tutornet = read_trace(measurements / "tutornet")
    assert tutornet.shape == (160, 40 * 39 * 16)
    assert tutornet.index.is_monotonic_increasing
    actions = cb.Matchings([(13, 12), (14, 9), (18, 20)], range(11, 27))
    env = cb.TraceLinks(actions, tutornet, hold=900)
    assert simulate(env, {"ours": cb.default_policy()}, 144_000).final().iloc[0, 0] < 0
    with pytest.warns(GapWarning):
        seattle = read_trace(measurements / "seattle")
    assert seattle.shape == (688, 99 * 98)
    assert seattle.attrs["gaps"] / seattle.size == pytest.approx(0.006, abs=0.001)
    assert (seattle.iloc[0][0, 1], seattle.to_numpy().min() > 0) == (0.17, True)


def format_snapshot(hour, nodes, has_addresses=True):
    """Return a TutorNet file in which address u delivers 10 u + v percent to address v."""
    lines = [f"t=2020-01-01_{hour}.00.00"]
    lines += [f"a{i}=0x{node:02x}" for i, node in enumerate(nodes) if has_addresses]
    lines += [f"l{i},0=" + ",".join(f"{u}{v}" for v in nodes) for i, u in enumerate(nodes)]
    return "\n".join(lines)


def test_renumbered_nodes_are_joined_by_address(write_file):
    write_file(format_snapshot(12, [3, 1, 2]), "site/site_1.dat")
    write_file(format_snapshot(11, [1, 2, 3]), "site/site_2.dat")
    path = write_file(format_snapshot(13, [1, 2, 3], has_addresses=False), "site/site_3.dat")
    assert read_trace(path.parent).to_dict("list") == {
        (u - 1, v - 1, 11): [(10 * u + v) / 100] * 3
        for u, v in itertools.permutations([1, 2, 3], 2)
    }


def test_a_new_address_gets_a_new_number(write_file):
    write_file(format_snapshot(11, [1, 2]), "site/site_1.dat")
    path = write_file(format_snapshot(12, [7, 1]), "site/site_2.dat")
    with pytest.warns(GapWarning):
        trace = read_trace(path.parent, fill=False).fillna(-1)
    assert (trace[0, 1, 11].tolist(), trace[0, 2, 11].tolist()) == ([0.12, -1], [-1, 0.17])


def test_renumbered_nodes_require_every_address(write_file):
    write_file(format_snapshot(11, [1, 2]), "site/site_1.dat")
    path = write_file(format_snapshot(12, [2, 1]).replace("a1=0x01", ""), "site/site_2.dat")
    with pytest.raises(ValueError, match=r"site_2.dat.*a<id>="):
        read_trace(path.parent)
