import collections
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playing import play_on
from policies import LINK_POLICIES, RATE_POLICIES, RATES

from netbandits import Trial, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.testing import check_policy

LATE_FEEDBACK_POLICIES = [p for p in (*LINK_POLICIES, *RATE_POLICIES) if p.takes_late_feedback]
IMMEDIATE_FEEDBACK_POLICIES = [
    p for p in (*LINK_POLICIES, cb.SPUDC(), *RATE_POLICIES) if not p.takes_late_feedback
]


def select_env(policy, small_env):
    return small_env if isinstance(policy, cb.Policy) else RATES


@pytest.mark.parametrize(
    "policy", IMMEDIATE_FEEDBACK_POLICIES, ids=lambda policy: type(policy).__name__
)
def test_a_policy_that_needs_immediate_feedback_refuses_a_delay(policy, small_env):
    env = select_env(policy, small_env)
    with pytest.raises(ValueError, match=f"{type(policy).__name__} cannot take late"):
        env.start_learner(policy, in_flight=2)
    with pytest.raises(ValueError, match="cannot take late"):
        simulate(env, {"p": policy}, 10, delay=1)


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([cb.LLR(), cb.UCB1()]))
def test_feedback_in_any_order_reaches_the_action_that_earned_it(seed, in_flight, policy):
    actions, rng = cb.Matchings(2, 3), np.random.default_rng(seed)
    learner, waiting = policy.start(actions, seed, in_flight), {}
    totals, arms = np.zeros(6), actions.listed().tolist()
    for _ in range(120):
        if not waiting or (len(waiting) < in_flight and rng.random() < 0.6):
            number = learner.asks
            waiting[number] = learner.ask().tolist()
            continue
        slot = rng.choice([None, *waiting])
        links, values = waiting.pop(min(waiting) if slot is None else slot), rng.random(2)
        if rng.random() < 0.2:
            learner.cancel(slot=slot)
        else:
            learner.tell(values, slot=slot)
            per_link = isinstance(policy, cb.LLR)
            totals[links if per_link else arms.index(links)] += values if per_link else values.sum()
        assert learner.waiting == list(waiting)
    assert learner.snapshot()["learned.totals"] == pytest.approx(totals)


def test_late_successes_reach_their_own_direction_and_rate():
    learner = cap.ChannelBlind(4).start(np.eye(2), in_flight=3)
    arms = [round(4 * learner.ask([0.0], direction).sum()) - 1 for direction in (0, 1, 1)]
    learner.tell(False, slot=2)
    learner.cancel(slot=1)
    learner.tell(True)
    assert np.argwhere(learner.state.wins > 1).tolist() == [[0, arms[0]]]
    assert np.argwhere(learner.state.losses > 1).tolist() == [[1, arms[2]]]


def test_calls_out_of_sequence_name_the_cause():
    learner = cb.LLR().start(cb.Subsets(3), in_flight=2)
    learner.ask(), learner.ask()
    with pytest.raises(RuntimeError, match=r"2 unanswered.*in_flight"):
        learner.ask()
    learner.tell([1], slot=1)
    for slot, message in ((1, "already"), (2, "not asked"), (-1, "not asked"), (0.5, "whole")):
        with pytest.raises(ValueError, match=message):
            learner.tell([1], slot=slot)
    with pytest.raises(ValueError, match="outside the range"):
        learner.tell([7], slot=0)
    assert (learner.waiting, learner.asks) == ([0], 2)
    with pytest.raises(ValueError, match="in_flight is 0"):
        cb.LLR().start(cb.Subsets(3), in_flight=0)


def test_only_an_undone_ask_repeats_its_choice():
    learner, lost, undone = cb.Thompson().start(cb.Subsets(9)), set(), set()
    for _ in range(30):
        lost.add(learner.ask()[0])
        learner.cancel(slot=learner.asks - 1)
    for _ in range(30):
        undone.add(learner.ask()[0])
        learner.cancel()
    assert (len(lost) > 5, len(undone)) == (True, 1)


class RoundRobinState(NamedTuple):
    position: np.ndarray

    def choose(self, links):
        self.position[0] = links[0] = (self.position[0] + 1) % 3
        return 1

    def learn(self, links, values):
        pass


class RoundRobin(cb.Policy):
    def build(self, actions, rng):
        return RoundRobinState(np.zeros(1, np.int64))


def test_a_custom_state_may_change_in_choose():
    check_policy(RoundRobin(), cb.IIDLinks(cb.Subsets(3), [0.1, 0.5, 0.9]))


@pytest.mark.parametrize("policy", RATE_POLICIES, ids=lambda policy: type(policy).__name__)
def test_an_undone_ask_has_no_effect_even_with_another_context(policy):
    plain, probed = (policy.start(RATES.directions) for _ in "ab")
    for t in range(300):
        probed.ask(np.full(8, t % 7), t % 3)
        probed.cancel()
        assert play_on(probed, 1, t) == play_on(plain, 1, t)


class Recorder:
    """Records how many asks had been made when each was answered."""

    def start(self, actions, seed, in_flight=1):
        self.asks, self.answered = 0, {}
        return self

    def ask(self):
        self.asks += 1
        return [0]

    def tell(self, values, slot):
        self.answered[slot] = self.asks

    def cancel(self, slot):
        self.answered[slot] = None


def test_delays_and_losses_have_the_requested_distribution():
    env = cb.IIDLinks(cb.Subsets(1), [0.5])
    assert Trial(env, Recorder(), delay=3).play(6).learner.answered == {0: 4, 1: 5, 2: 6}
    answered = Trial(env, Recorder(), delay=(2, 4), loss=0.25).play(8_000).learner.answered
    delays = collections.Counter(asks and asks - slot - 1 for slot, asks in answered.items())
    assert delays == pytest.approx({None: 2_000, 2: 2_000, 3: 2_000, 4: 2_000}, abs=160)  # 4 sd


@pytest.mark.parametrize(
    "policy", [cb.CombUCB1(), cb.default_policy(), cap.default_policy()], ids=repr
)
def test_batches_and_single_slots_give_the_same_run(policy, small_env):
    batched, mixed = (
        Trial(select_env(policy, small_env), policy, delay=(1, 9), loss=0.2) for _ in "ab"
    )
    for slots in range(40):
        mixed.play(slots).step()
    assert mixed.compute_measures() == pytest.approx(batched.play(mixed.t).compute_measures())
    assert mixed.learner.waiting == batched.learner.waiting != []


@pytest.mark.parametrize(
    ("policy", "share"), [(cb.default_policy(), 0.99), (cap.default_policy(), 0.96)], ids=repr
)
def test_the_default_learners_tolerate_random_delay_and_loss(policy, share):
    links = cb.IIDLinks(cb.Matchings(2, 3), [0.2, 0.7, 0.5, 0.6, 0.3, 0.9])
    results = simulate(select_env(policy, links), {"p": policy}, 20_000, 1, delay=(0, 40), loss=0.2)
    reward, regret = results.final("reward").iloc[0, 0], results.final().iloc[0, 0]
    assert reward > share * (reward + regret)


@pytest.mark.parametrize("policy", [cb.CLRMR(1), RATE_POLICIES[1]], ids=["CLRMR", "5"])
def test_the_papers_algorithms_skip_a_lost_slot(policy, small_env):
    learner = Trial(select_env(policy, small_env), policy, loss=0.5).play(2_000).learner
    counted = learner.snapshot()["learned.t" if learner.state else "learned.spent"].sum()
    assert counted == pytest.approx(1_000, abs=90)  # 4 sd


@pytest.mark.parametrize("policy", [cb.LLR(), cb.default_policy()], ids=repr)
def test_calls_from_threads_are_serialized(policy):
    learner = policy.start(cb.Matchings(6, 8), in_flight=4)

    def run_slots(_):
        for _ in range(2_000):
            learner.ask()
            learner.tell(np.ones(6))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_slots, range(4)))
    assert learner.snapshot()["learned.plays"].sum() == 6 * 8_000


def test_a_trial_refuses_to_play_with_a_pending_ask(small_env):
    trial = Trial(small_env, cb.LLR())
    trial.learner.ask()
    with pytest.raises(RuntimeError, match="asked by hand"):
        trial.play(1)


LONG_ARRAY = np.arange(1_000)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cb.FixedAction(LONG_ARRAY).start(cb.Subsets(1_000, 3)),
        lambda: cb.Subsets(5).validate_links(LONG_ARRAY),
        lambda: cb.Subsets(1_000).validate_links(LONG_ARRAY // 2),
        lambda: cb.Subsets(5).validate_links((LONG_ARRAY / 2).tolist()),
        lambda: cb.Subsets(LONG_ARRAY // 2),
        lambda: cb.Subsets(3, LONG_ARRAY),
        lambda: cb.CLRMR(LONG_ARRAY),
        lambda: cb.UCB1(LONG_ARRAY),
        lambda: cb.Paths(nx.path_graph(1_000), tuple(LONG_ARRAY.tolist()), 1),
        lambda: cap.OLLA().start([[1.0]]).ask([0], LONG_ARRAY),
        lambda: (learner := cap.OLLA().start([[1.0]])).ask([0], 0) + learner.tell(LONG_ARRAY),
        lambda: RATES.start_episode(0).step(LONG_ARRAY),
        lambda: simulate(RATES, {"p": cap.OLLA()}, 10, delay=LONG_ARRAY.tolist()),
    ],
)
def test_an_error_does_not_print_a_long_array(call):
    with pytest.raises(ValueError) as caught:
        call()
    assert len(str(caught.value)) < 250
