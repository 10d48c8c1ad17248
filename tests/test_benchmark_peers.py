"""How benchmarks/compare.py handles a peer that cannot be installed."""

import importlib
import sys
from pathlib import Path

import pytest

from netbandits import combinatorial as cb


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    module = importlib.import_module("compare")
    monkeypatch.setattr(module, "PEERS_DIRECTORY", tmp_path)
    module.get_interpreter.cache_clear()
    return module


@pytest.mark.parametrize(
    ("interpreter", "cause"),
    [("./no-python", "cannot run ./no-python"), (sys.executable, "No module named 'river'")],
    ids=["no-interpreter", "import-error"],
)
def test_failed_installation_is_reported_and_removed(
    interpreter, cause, compare, tmp_path, monkeypatch, capsys
):
    # pip is in every new environment, so nothing is downloaded.
    peer = compare.PEERS["river"]._replace(interpreter=interpreter, requirements=("pip",))
    monkeypatch.setitem(compare.PEERS, "river", peer)
    (tmp_path / "river").mkdir()
    (tmp_path / "river" / "ready").write_text(repr(peer))  # a marker alone is not trusted
    assert compare.get_interpreter("river") is None
    stderr = capsys.readouterr().err
    assert stderr.startswith("Skipping river")
    assert cause in stderr
    assert not (tmp_path / "river").exists()


@pytest.mark.parametrize(
    ("peers", "expected_label", "expected_ratio"),
    [
        (["slow", "fast"], "fast", "**2.0**"),
        (["slow", "absent"], "slow; absent skipped", "at most 10.0"),
        (["absent"], "absent skipped", "n/a"),
    ],
)
def test_row_names_its_skipped_peers(peers, expected_label, expected_ratio, compare, monkeypatch):
    throughputs = {"slow": 1_000, "fast": 5_000}
    monkeypatch.setattr(compare, "get_interpreter", dict.fromkeys(throughputs, Path()).get)
    monkeypatch.setattr(
        compare, "run_peer", lambda job, seed: {"throughput": throughputs[job["peer"]], "regret": 0}
    )
    env = cb.IIDLinks(cb.Subsets(2), [0.1, 0.9])
    workload = compare.Workload(env, cb.UCB1(), lambda seed, horizon: 10_000)
    cells = compare.measure_row(workload, [{"peer": peer} for peer in peers], 10).split(" | ")
    assert (cells[1], cells[4]) == (expected_label, expected_ratio)
