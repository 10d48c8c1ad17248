import copy
import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from playing import play_on
from policies import LINK_POLICIES

from netbandits import RunError, Trial, simulate
from netbandits import combinatorial as cb

ACTION_SETS = [
    cb.Subsets(5, 1),
    cb.Subsets(5, 2),
    cb.Matchings(3, 4, forbidden=[(0, 1)]),
    cb.Paths(nx.complete_graph(5), 0, 1),
    cb.SpanningTrees(nx.complete_graph(4)),
    cb.OracleActions(5, lambda scores: np.argsort(scores)[-2:], max_size=2),
]
seeds = st.integers(0, 10**6)


def list_actions(actions):
    listed = (cb.Subsets(5, 2) if isinstance(actions, cb.OracleActions) else actions).listed()
    return [row[row >= 0] for row in listed]


def compute_rank(gains):
    """Return a sort key: fewest -inf, then most +inf, then the largest finite sum."""
    finite_sum = math.fsum(gains[np.isfinite(gains)] / 8)  # scaled so that it cannot overflow
    return -np.isneginf(gains).sum(), np.isposinf(gains).sum(), finite_sum


class FixedGainsState(NamedTuple):
    """Passes the gains that a test writes to the oracle."""

    oracle: Any
    gains: np.ndarray

    def choose(self, links):
        return self.oracle.solve(self.gains, links)

    def learn(self, links, values):
        pass


class FixedGainsPolicy(cb.Policy):
    def build(self, actions, rng):
        return FixedGainsState(actions.oracle(rng), np.zeros(actions.n_links))


@pytest.mark.parametrize("actions", ACTION_SETS, ids=repr)
@given(seeds, st.sampled_from([1e-300, 1.0, 1e308]))
def test_infinite_gains_and_the_context_match_enumeration(actions, seed, scale):
    rng, n, learner = (
        np.random.default_rng(seed),
        actions.n_links,
        FixedGainsPolicy().start(actions, seed),
    )
    gains = learner.state.gains
    gains[:] = scale * rng.uniform(-1, 1, n) * rng.choice([1, np.inf], n, p=[0.6, 0.4])
    weights, available = rng.choice([0, 0.3, 1], n), rng.random(n) < 0.85
    weighted_gains = np.where(weights > 0, gains, 0) * weights
    for context, effective_gains, allowed in (
        ({}, gains, np.ones(n, bool)),
        ({"weights": weights, "available": available}, weighted_gains, available),
    ):
        ranks = [
            compute_rank(effective_gains[links])
            for links in list_actions(actions)
            if allowed[links].all()
        ]
        if not ranks:
            with pytest.raises(ValueError, match="available"):
                learner.ask(**context)
            continue
        links = learner.ask(**context)
        learner.cancel()
        assert allowed[links].all()
        assert compute_rank(effective_gains[links]) == pytest.approx(
            max(ranks), rel=1e-9, abs=1e-9 * scale
        )


@pytest.mark.parametrize(
    "actions", [*ACTION_SETS, cb.Paths(nx.cycle_graph(4), 0, 1, floor=True)], ids=repr
)
def test_nan_is_rejected_and_all_infinite_gains_give_an_action(actions):
    learner = FixedGainsPolicy().start(actions)
    learner.state.gains[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        learner.ask()
    with pytest.raises(ValueError, match="NaN"):
        actions.best(learner.state.gains)
    for value in (np.inf, -np.inf):
        learner.state.gains[:] = value
        assert actions.is_feasible(learner.ask())
        assert actions.is_feasible(actions.best(learner.state.gains))
        learner.tell(np.ones(learner.snapshot()["turn.sizes"][0]))


@pytest.mark.parametrize("actions", ACTION_SETS[:-1], ids=repr)
def test_feasible_matches_enumeration(actions):
    expected = {frozenset(links.tolist()) for links in list_actions(actions)}
    for size in range(5):
        for links in itertools.combinations(range(actions.n_links), size):
            assert actions.is_feasible(links[::-1]) == (frozenset(links) in expected)


class ScriptedState(NamedTuple):
    """Chooses `scripted_links` in one slot, and the valid action (0, 4) in all others."""

    scripted_links: np.ndarray
    t: np.ndarray

    def choose(self, links):
        links[0], links[1] = 0, 4
        if self.t[0] == 37:
            links[: len(self.scripted_links)] = self.scripted_links
            return len(self.scripted_links)
        return 2

    def learn(self, links, values):
        self.t[0] += 1


@dataclasses.dataclass
class ScriptedPolicy(cb.Policy):
    scripted_links: list

    def build(self, actions, rng):
        return ScriptedState(np.array(self.scripted_links, np.int64), np.zeros(1))


@pytest.mark.parametrize("links", [[1, 4], [0, 1], [4, 4], [0], [], [0, 6], [-1, 4]], ids=str)
def test_one_invalid_action_is_detected_after_valid_ones(links, small_env):
    with pytest.raises(RunError, match="choose"):
        simulate(small_env, {"p": ScriptedPolicy(links)}, 5_000)
    with pytest.raises(ValueError, match="choose"):
        play_on(ScriptedPolicy(links).start(small_env.actions), 50)


def test_links_in_another_order_are_the_same_action(small_env):
    assert simulate(small_env, {"p": ScriptedPolicy([4, 0])}, 100).final("switches").iloc[0, 0] == 0


def test_an_approximate_oracle_must_return_feasible_actions():
    with pytest.raises(ValueError, match="not an action"):
        cb.Approximate(cb.LLR(), lambda scores: [1, 4]).start(cb.Matchings(2, 3)).ask()


@pytest.mark.parametrize("policy", LINK_POLICIES, ids=repr)
def test_a_policy_plays_only_available_links_or_rejects_the_argument(policy, small_env):
    trial, rng = Trial(small_env, policy), np.random.default_rng(0)
    if isinstance(policy, cb.CLRMR | cb.CLRMRLN | cb.RCA | cb.RUCB | cb.FixedAction):
        with pytest.raises(ValueError, match="cannot take available="):
            trial.learner.ask(available=np.ones(6, bool))
        return
    for _ in range(100):
        available = np.arange(6) % 3 != rng.integers(3)
        links = trial.learner.ask(available=available)
        assert available[links].all()
        trial.learner.tell(trial.episode.step(links))
        trial.play(20)


@pytest.mark.parametrize(
    "policy",
    [cb.default_policy(), cb.CombUCB1(), cb.UCB1(), cb.Thompson(), cb.KLUCB(), cb.CLRMR(1)],
    ids=repr,
)
@pytest.mark.parametrize("static_weights", [None, [1, 1.1, 1]])
def test_weights_apply_to_one_slot_and_are_not_learned(policy, static_weights):
    env = cb.IIDLinks(cb.Subsets(3, weights=static_weights), np.ones((3, 1)), [[0.9], [0.5], [0.4]])
    learner = Trial(env, policy).play(2_001).learner  # CLRMR is then between blocks
    for weights, best in (([1, 5, 1], 1), ({2: 1, 0: 0, 1: 0}, 2), (None, 0)):
        for _ in range(2):
            assert learner.ask(weights=weights).tolist() == [best]
            learner.tell(env.means[[best]])


def test_an_invalid_context_leaves_the_learner_unchanged(small_env):
    learner, control = (Trial(small_env, cb.CombinatorialThompson()).play(50).learner for _ in "ab")
    for context, message in (
        ({"weights": [1] * 5}, "one entry per link"),
        ({"weights": -np.ones(6)}, r"weights\[0\] is -1"),
        ({"weights": np.full(6, np.nan)}, "nan"),
        ({"weights": np.full(6, np.inf, np.float32)}, "inf"),
        ({"available": np.arange(6)}, "name no link.*mask of True and False"),
        ({"available": np.arange(6) < 3}, "no action"),
    ):
        with pytest.raises(ValueError, match=message):
            learner.ask(**context)
    assert play_on(learner, 50) == play_on(control, 50)
    with pytest.raises(ValueError, match="cannot take weights="):
        cb.UCB1().start(small_env.actions).ask(weights=np.ones(6))
    with pytest.raises(ValueError, match="cannot take weights="):
        ScriptedPolicy([0, 4]).start(small_env.actions).ask(weights=np.ones(6))


@pytest.mark.parametrize(
    "actions",
    [*ACTION_SETS[:-1], cb.Paths(nx.complete_graph(5), 0, 1, floor=True)],
    ids=repr,
)
def test_action_caching_changes_no_choice(actions):
    means = np.random.default_rng(1).random(actions.n_links)
    logs = []
    for exact in (True, False):
        variant = copy.copy(actions)
        variant.is_exact = exact  # policies cache their action only if this is True
        env = cb.IIDLinks(variant, means)
        logs.append(Trial(env, cb.CombUCB1(), delay=(0, 2), log=True).play(30_000).log())
    assert_frame_equal(*logs)


def test_bind_solver_changes_the_oracle_but_not_best():
    actions = cb.Matchings(2, 2)
    gains = [1.0, 0.9, 0.9, 0.0]  # greedy matching takes link 0, and so misses the optimum
    bound_sets = []

    class RecordingPolicy(FixedGainsPolicy):
        def build(self, actions, rng):
            bound_sets.append(actions)
            return super().build(actions, rng)

    learner = cb.Approximate(RecordingPolicy()).start(actions)
    learner.state.gains[:] = gains
    assert learner.ask().tolist() == [0, 3]
    assert bound_sets[0].best(gains).tolist() == [1, 2]
    assert actions.is_exact and not bound_sets[0].is_exact


class RoundRobinState(NamedTuple):
    """Mutates its gains in every call of `choose`, so that an extra call changes its choices."""

    oracle: Any
    gains: np.ndarray

    def choose(self, links):
        self.gains[np.argmin(self.gains)] += len(self.gains)
        return self.oracle.solve(self.gains, links)

    def learn(self, links, values):
        pass


class RoundRobinPolicy(cb.Policy):
    def build(self, actions, rng):
        return RoundRobinState(actions.oracle(rng), np.arange(4.0))


def test_a_custom_state_is_not_called_when_no_action_is_available():
    learner = RoundRobinPolicy().start(cb.Subsets(4))
    with pytest.raises(ValueError, match="no action"):
        learner.ask(available=[False] * 4)
    assert learner.ask().tolist() == [0]
