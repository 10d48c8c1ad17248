import functools
import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from policies import RATE_POLICIES, RATES

from netbandits import Trial, load_results, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb


def test_dynamic_regret_and_switches_by_hand():
    trace = pd.DataFrame({"a": [2.0, 1.0], "b": [1.0, 5.0]})
    env = cb.TraceLinks(cb.Subsets(["a", "b"]), trace, hold=2, kind="reward", loop=True)
    curves = simulate(env, {"a": cb.FixedAction([0])}, 6).curves
    assert curves["dynamic_regret"].tolist() == [0, 0, 4, 8, 8, 8]
    assert curves["switches"].tolist() == [0] * 6


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_curves_follow_from_the_log(seed, hold):
    actions = cb.Paths(nx.complete_graph(4), 0, 1, weights=[3, 1, 1, 2, 1, 1])
    rows = np.random.default_rng(seed).random((15, 6))
    env = cb.TraceLinks(actions, pd.DataFrame(rows, columns=actions.links), hold, "cost")
    results = simulate(env, {"random": cb.RandomChoice()}, env.n_slots, seed=seed, log=True)
    log, final = results.log, results.curves.iloc[-1]
    assert log["value"].tolist() == rows[(log["t"] - 1) // hold, log["link"]].tolist()
    cost = (log["value"] * actions.weights[log["link"]]).sum()
    least = hold * sum(actions.compute_action_values(row).min() for row in rows)
    played = log.groupby("t")["link"].agg(frozenset).tolist()
    assert final["dynamic_regret"] == pytest.approx(cost - least)
    assert final["switches"] == sum(a != b for a, b in itertools.pairwise(played))


@pytest.mark.parametrize("policy", [cb.CLRMR(2), cap.OLLA(), RATE_POLICIES[1]], ids=repr)
def test_the_log_matches_ask_and_tell(policy, small_env):
    env = small_env if isinstance(policy, cb.Policy) else RATES
    results, trial = simulate(env, {"p": policy}, 70_000, log=True), Trial(env, policy, log=True)
    choices, feedback = map(np.array, zip(*(trial.step() for _ in range(500)), strict=True))
    if env is RATES:
        assert results.log["rate"][:500].tolist() == pytest.approx(np.linalg.norm(choices, axis=1))
        assert results.log["success"][:500].tolist() == feedback.tolist()
    else:
        assert results.log["link"][:1_000].tolist() == choices.ravel().tolist()
        assert results.log["value"][:1_000].tolist() == feedback.ravel().tolist()
    assert_frame_equal(results.log.drop(columns=["policy", "run"]), trial.play(69_500).log())
    assert results.log["t"].unique().tolist() == list(range(1, 70_001))
    assert_frame_equal(results.curves, simulate(env, {"p": policy}, 70_000).curves)
    assert results.final("dynamic_regret").equals(results.final())


def test_the_log_survives_a_file_and_a_store(small_env, tmp_path):
    call = functools.partial(
        simulate, small_env, {"b": cb.LLR(), "a": cb.UCB1()}, 300, 2, store=tmp_path / "store"
    )
    assert call().log is None
    results = call(log=True)
    results.save(tmp_path / "results")
    for reloaded in (call(log=True), load_results(tmp_path / "results")):
        assert_frame_equal(reloaded.log, results.log)
        assert_frame_equal(reloaded.curves, results.curves)
    assert not call(delay=5).curves.equals(results.curves)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log": True, "horizon": 10**9}, "log would pass"),
        ({"delay": -1}, "delay is -1"),
        ({"delay": (5, 2)}, "longest delay"),
        ({"loss": 2}, "loss is 2"),
    ],
)
def test_bad_requests_name_the_cause(arguments, message, small_env):
    with pytest.raises(ValueError, match=message):
        simulate(small_env, {"p": cb.LLR()}, **{"horizon": 10} | arguments)


def test_only_the_rows_that_are_played_are_solved():
    calls = []
    actions = cb.OracleActions(2, lambda scores: calls.append(0) or [np.argmax(scores)])
    env = cb.TraceLinks(actions, pd.DataFrame(np.eye(2).repeat(5_000, axis=0)), kind="reward")
    for horizon, dynamic in ((10, 0), (5_010, 10)):
        results = simulate(env, {"p": cb.FixedAction([0])}, horizon)
        assert results.final("dynamic_regret").iloc[0, 0] == dynamic
        assert len(calls) < horizon + 200
