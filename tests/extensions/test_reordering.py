"""Feedback that arrives out of order is learned in slot order, and none of it is lost."""

import pickle
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import Trial, simulate
from netbandits import combinatorial as cb
from netbandits.core.context import create_clock
from netbandits.core.loop import create_requests
from netbandits.extensions.kalman_thompson.reordering import create_reorder_buffer

IDENTICAL = cb.MarkovLinks(cb.Subsets(4), cb.two_state(0.05, 0.05), [0, 1])
MEANS = np.array([0.3, 0.5, 0.6, 0.7])
UNEQUAL = cb.MarkovLinks(cb.Subsets(4), cb.two_state(0.1 * MEANS, 0.1 * (1 - MEANS)), [0, 1])


class Recorder(NamedTuple):
    clock: np.ndarray
    calls: list

    def learn(self, links, values):
        self.calls.append((int(self.clock[0].feedback_slot), values[0]))

    def depends_on_order(self, links):
        return True

    def set_provisional_value(self, link, value, slot):
        assert slot not in dict(self.calls)


@given(st.lists(st.integers(0, 5) | st.none(), max_size=40))
def test_the_buffer_releases_each_value_once_and_in_order(delays):
    delays = [*delays, *[0] * 7]  # None is a loss; the last slots time out any gap
    clock = create_clock()
    buffer, recorder = create_reorder_buffer(clock, 6, 1, 1), Recorder(clock, [])
    request = create_requests(1, 1)
    arrivals = [(slot + delay, slot) for slot, delay in enumerate(delays, 1) if delay is not None]
    for clock["slot"], clock["feedback_slot"] in sorted(arrivals):
        request.feedback[0] = clock["feedback_slot"] / 2
        buffer.deliver(SimpleNamespace(state=recorder), request, 0)
    assert recorder.calls == [(slot, slot / 2) for _, slot in arrivals]


@pytest.mark.parametrize("delay", [(0, 3), (0, 100)])
def test_estimates_are_unbiased_and_their_intervals_cover(delay):
    trials = [Trial(IDENTICAL, cb.default_policy(), run=run, delay=delay) for run in range(20)]
    table = pd.concat(trial.play(20_000).learner.estimates() for trial in trials)
    assert table["mean"].mean() == pytest.approx(0.5, abs=0.012)  # four standard errors
    assert table.eval("low < 0.5 < high").mean() >= 0.85  # the same, below 95%


@pytest.mark.parametrize("delay", [(0, 3), (90, 100)])
def test_shorter_random_delays_cost_no_more_than_the_longest(delay):
    policies = {"default": cb.default_policy()}
    random, fixed = (simulate(UNEQUAL, policies, 50_000, 20, delay=d) for d in (delay, delay[1]))
    assert random.final().mean().item() < fixed.final().mean().item() + 250  # 3 standard errors


def test_failures_that_are_reported_late_do_not_bias_the_mean():
    trial, pending = Trial(IDENTICAL, cb.default_policy()), {}
    learner = cb.default_policy().start(IDENTICAL.actions, in_flight=32)
    for slot in range(30_000):
        values = trial.episode.step(learner.ask())
        pending.setdefault(slot + (0 if values[0] else 30), []).append((values, slot))
        for values, answered in pending.pop(slot, []):
            learner.tell(values, slot=answered)
    assert learner.estimates()["mean"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("answer_lost_asks", [False, True])
def test_a_late_answer_does_not_delay_leaving_a_dead_link(answer_lost_asks):
    learner, rng = cb.default_policy().start(cb.Subsets(4), in_flight=64), np.random.default_rng(0)
    unanswered, dead_plays = {1_000: 0}, 0
    learner.ask()
    for slot in range(1, 6_000):
        link = learner.ask().item()
        dead_plays += link == 0 and slot > 3_000
        if rng.random() > 0.02:
            learner.tell([rng.random() < [0.9 * (slot < 3_000), 0.6, 0.3, 0.3][link]], slot=slot)
        elif answer_lost_asks and slot > 500:
            unanswered[slot + 500] = slot
        else:
            learner.cancel(slot=slot)
        if slot in unanswered:
            learner.tell([0], slot=unanswered[slot])
    assert dead_plays < 40  # waiting for the late answers would make it 500 or more


def test_a_cancelled_ask_holds_nothing_back():
    learner = cb.default_policy().start(cb.Subsets(2), in_flight=8)
    learner.ask(), learner.ask()
    learner.cancel(slot=0)
    learner.tell([1], slot=1)
    assert learner.snapshot()["learned.plays"].sum() == 1


def test_estimates_count_held_feedback_and_change_nothing():
    learner = cb.default_policy().start(cb.Subsets(3, 2), in_flight=4)
    for _ in range(4):
        learner.ask()
    learner.tell([1, 0], slot=3)
    learner.tell([1], links=[2], slot=1)
    before = pickle.dumps(learner)
    assert learner.estimates()["plays"].sum() == 3
    assert pickle.dumps(learner) == before
    learner.tell([1, 1, 0], links=[0, 1, 2], slot=2)  # more links than the buffer can hold
    learner.tell([0, 0], slot=0)
    assert learner.estimates()["plays"].sum() == 8
