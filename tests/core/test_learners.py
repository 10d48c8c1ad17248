import pickle
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from policies import CHAIN, LINK_POLICIES, RATE_POLICIES, RATES, SHORT
from sklearn.ensemble import ExtraTreesClassifier

from netbandits import Trial, load_learner
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.testing import check_policy


@pytest.mark.parametrize("policy", LINK_POLICIES, ids=repr)
def test_link_policies_keep_the_contract(policy, small_env):
    check_policy(policy, small_env)


def test_spudc_keeps_the_contract():
    check_policy(cb.SPUDC(), cb.MarkovLinks(cb.Subsets(3), CHAIN, [0, 1]))


@pytest.mark.parametrize("policy", RATE_POLICIES, ids=lambda policy: type(policy).__name__)
def test_rate_policies_keep_the_contract(policy):
    check_policy(policy, RATES, slots=700)


@pytest.mark.parametrize(
    "actions",
    [
        cb.Paths(nx.MultiDiGraph([("a", (1, 2)), ("a", (1, 2)), ((1, 2), 3), ("a", 3)]), "a", 3),
        cb.Paths(nx.gnm_random_graph(30, 90, seed=1), 0, 29),
        cb.SpanningTrees(nx.Graph([(3, 1), (0, 2), (2, 3), (1, 0), (0, 3)])),
        cb.Matchings(["x", "y"], [11, 12, 13], forbidden=[("x", 12)], weights=range(1, 7)),
        cb.Subsets(["p", "q", "r"], 2),
    ],
    ids=repr,
)
def test_the_default_learner_keeps_the_contract_on_every_action_set(actions):
    check_policy(cb.default_policy(), cb.MarkovLinks(actions, CHAIN, [1, 4], jitter=0.2))


def test_user_code_is_passed_again_on_loading(tmp_path):
    def find_best(scores):
        return [int(np.argmax(scores))]

    forest = ExtraTreesClassifier(2)
    check_policy(cap.RobustEpochGreedy(2, forest, SHORT), RATES, classifier=forest)
    check_policy(
        cb.CLRMR(1), cb.MarkovLinks(cb.OracleActions(3, find_best), CHAIN, [0, 1]), oracle=find_best
    )
    cap.EpochGreedy(2, forest).start(RATES.directions).save(tmp_path / "learner")
    with pytest.raises(ValueError, match="classifier="):
        load_learner(tmp_path / "learner")


class Unseeded:
    def start(self, actions, seed):
        return self

    def ask(self):
        return [0, 4] if np.random.default_rng().random() < 0.5 else [1, 5]

    def tell(self, values):
        pass


class Infeasible(Unseeded):
    def ask(self):
        return [1, 4]


@pytest.mark.parametrize(
    ("policy", "fault"), [(Unseeded(), "differ"), (Infeasible(), "not an action")]
)
def test_the_contract_catches_faults(policy, fault, small_env):
    with pytest.raises(AssertionError, match=fault):
        check_policy(policy, small_env)


@pytest.mark.parametrize(
    "policy", [*LINK_POLICIES[:2], cb.default_policy(), *RATE_POLICIES[2:]], ids=repr
)
def test_state_does_not_grow_with_history(policy, small_env):
    trial = Trial(small_env if isinstance(policy, cb.Policy) else RATES, policy)
    early, late = (len(pickle.dumps(trial.play(slots).learner)) for slots in (100, 30_000))
    assert late <= early + 16


@pytest.mark.parametrize(
    "values", [[0], [0, 1, 1], [[0, 1]], ["a", "b"], None, [0, np.inf], [1j, 0]]
)
def test_a_refused_tell_changes_nothing(values, small_env):
    learner = cb.CLRMR(1).start(small_env.actions)
    learner.ask()
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match="value"):
        learner.tell(values)
    assert pickle.dumps(learner) == before


class RandomRate(NamedTuple):
    rng: object
    initial_draw: float

    def choose(self, channel_state, direction):
        return self.rng.uniform()

    def learn(self, channel_state, direction, magnitude, success):
        pass


class RandomRatePolicy(cap.Policy):
    def build(self, directions, max_rate, state_dim, rng):
        with np.errstate(over="ignore"):  # the generator's integers wrap around
            return RandomRate(rng, rng.uniform())


def test_a_state_that_is_rebuilt_after_cancel_shares_no_random_draw_with_the_next_choice():
    learner = RandomRatePolicy().start(np.eye(2))
    undone_magnitude = learner.ask([1, 2], 0)[0]
    learner.cancel()
    magnitude = learner.ask([1, 2, 3], 0)[0]
    assert learner.state.initial_draw == undone_magnitude  # the stream was rewound first
    assert magnitude != undone_magnitude


def test_an_unasked_value_counts_after_a_cancelled_ask():
    learner = cb.default_policy().start(cb.Subsets(4, 2))
    learner.ask()
    learner.cancel(0)
    learner.tell([0.3], links=[1])
    assert learner.estimates().plays.tolist() == [0, 1, 0, 0]


def test_calls_out_of_sequence_are_refused(small_env):
    links, rates = (
        cb.CLRMR(1).start(small_env.actions),
        cap.OLLA(shares=False).start(RATES.directions),
    )
    for learner in (links, rates):
        with pytest.raises(RuntimeError, match="without ask"):
            learner.tell(1)
        with pytest.raises(RuntimeError, match="without ask"):
            learner.cancel()
    with pytest.raises(ValueError, match="takes no links="):
        links.tell([1], links=[0])
    rates.ask([1, 2, 3, 4], 0)
    rates.cancel()
    rates.ask([1, 2], 0)
    with pytest.raises(ValueError, match=r"success is 0\.5"):
        rates.tell(0.5)
    rates.tell(np.True_)
    with pytest.raises(ValueError, match="earlier ones had 2"):
        rates.ask([1, 2, 3], 0)
