import networkx as nx
import numpy as np
import pytest

from netbandits import Trial
from netbandits import combinatorial as cb

MEANS = [0.2, 0.7, 0.5]
POLICIES_WITH_MEANS = [
    *(cb.default_policy(), cb.CLRMR(2), cb.LLR(), cb.CombUCB1(), cb.CombinatorialThompson()),
    *(cb.UCB1(), cb.Thompson(), cb.RCA(2), cb.SlidingWindowUCB(window=5_000), cb.GLRUCB()),
]


@pytest.mark.parametrize("policy", POLICIES_WITH_MEANS, ids=repr)
def test_estimates_are_accurate_and_do_not_change_the_learner(policy):
    env = cb.IIDLinks(cb.Subsets(3), MEANS)
    trial, control = Trial(env, policy).play(5_000), Trial(env, policy).play(5_000)
    estimates = trial.learner.estimates()
    assert estimates.columns.tolist() == ["plays", "mean", "low", "high", "forecast"]
    best = estimates.loc[1]
    assert best["plays"] == estimates["plays"].max()
    assert best["mean"] == pytest.approx(0.7, abs=0.04)
    assert not (best["low"] > best["mean"] or best["high"] < best["mean"])
    estimates.iloc[:] = 0
    assert trial.play(500).compute_measures() == control.play(500).compute_measures()


@pytest.mark.parametrize("policy", POLICIES_WITH_MEANS, ids=repr)
def test_an_unobserved_link_has_no_estimates(policy):
    learner = policy.start(cb.Subsets(3))
    (link,) = learner.ask()
    learner.tell([1.0])
    estimates = learner.estimates()
    assert estimates.loc[link, ["plays", "mean"]].tolist() == [1, 1]
    assert estimates.drop(index=link, columns="plays").isna().all(axis=None)


@pytest.mark.parametrize("policy", POLICIES_WITH_MEANS[:5], ids=repr)
def test_estimated_costs_are_unweighted_and_keep_their_sign(policy):
    actions = cb.Paths(nx.DiGraph([(0, 1), (1, 2)]), 0, 2, weights=[2, 3])
    estimates = Trial(cb.IIDLinks(actions, [0.2, 0.7]), policy).play(5_000).learner.estimates()
    assert estimates["mean"].tolist() == pytest.approx([0.2, 0.7], abs=0.04)


def test_wilson_interval_matches_a_hand_calculation():
    learner = cb.CombUCB1(value_range=(10, 20)).start(cb.Subsets(1))
    for value in [20] * 8 + [10] * 2:
        learner.ask()
        learner.tell([value])
    assert learner.estimates().iloc[0].tolist() == pytest.approx(
        [10, 18, 14.9016, 19.4332, 18], 1e-4
    )


def test_default_policy_intervals_cover_stationary_means():
    covered = []
    for seed in range(200):
        learner, rng = cb.default_policy().start(cb.Subsets(2), seed), np.random.default_rng(seed)
        for _ in range(60):
            learner.tell(rng.normal([30, 40], 3), links=[0, 1])
        estimates = learner.estimates()
        covered += ((estimates["low"] < [30, 40]) & (estimates["high"] > [30, 40])).tolist()
    assert 0.92 < np.mean(covered) < 0.995


def test_default_policy_forecasts_a_burst_and_tracks_a_change_of_mean():
    learner = cb.default_policy().start(cb.Subsets(2))
    rng, state = np.random.default_rng(0), 1.0
    for t in range(4_000):
        state = 1.0 if t > 3_995 else 1 - state if rng.random() < 0.05 else state
        learner.tell([state, rng.normal(5 if t < 3_900 else 9, 0.5)], links=[0, 1])
    estimates = learner.estimates()
    assert estimates["mean"].tolist() == pytest.approx([0.5, 9], abs=0.15)
    assert estimates.loc[0, "forecast"] == pytest.approx(0.95, abs=0.05)


@pytest.mark.parametrize("policy", [cb.UCB1(), cb.RandomChoice()], ids=repr)
def test_estimates_raise_for_a_policy_without_link_means(policy):
    with pytest.raises(ValueError, match="keeps no mean for each link"):
        policy.start(cb.Paths(nx.cycle_graph(4), 0, 2)).estimates()
