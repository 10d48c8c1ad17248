"""The default link learner converges to the best action after misleading observations."""

import networkx as nx
import numpy as np
import pytest

from netbandits import Trial
from netbandits import combinatorial as cb

ROUTES = cb.Paths(nx.DiGraph([("s", "a"), ("a", "t"), ("s", "b"), ("b", "t")]), "s", "t")
DELAYS = np.array([10.0 if "a" in link else 20.0 for link in ROUTES.links])


def create_route_links(delays=DELAYS, **noise):
    return cb.IIDLinks(ROUTES, np.ones((4, 1)), np.c_[delays], **noise)


def compute_tail_regrets(env, horizon, run_count):
    """Return each run's dynamic regret per slot over the second half of `horizon`."""
    trials = [
        Trial(env, cb.default_policy(), 5, run).play(horizon // 2) for run in range(run_count)
    ]
    before = np.array([trial.compute_measures()["dynamic_regret"] for trial in trials])
    after = np.array(
        [trial.play(horizon // 2).compute_measures()["dynamic_regret"] for trial in trials]
    )
    return (after - before) / (horizon // 2)


@pytest.mark.parametrize("initial_delay", [50, 5_000, 1e6])
@pytest.mark.parametrize("jitter", [0, 0.1])
def test_the_best_route_is_recovered_after_a_large_initial_delay(initial_delay, jitter):
    slow = create_route_links(np.where(DELAYS == 10, initial_delay, DELAYS), jitter=jitter)
    env = cb.ChangingLinks({0: slow, 2: create_route_links(jitter=jitter)})
    assert compute_tail_regrets(env, 40_000, 10).max() < 0.05 * 20


@pytest.mark.parametrize(
    ("env", "gap"),
    [
        (cb.IIDLinks(cb.Subsets(4), [0.6, 0.5, 0.5, 0.5]), 0.1),
        (create_route_links(jitter=1), 20),
        (create_route_links(jitter=0.1, spikes=(0.01, 100)), 20),
    ],
    ids=["arms", "lognormal", "spikes"],
)
def test_no_run_converges_to_a_suboptimal_action(env, gap):
    assert compute_tail_regrets(env, 40_000, 40).max() < 0.3 * gap


def test_the_best_links_are_recovered_after_an_initial_outage():
    env = cb.IIDLinks(cb.Matchings(3, 6), np.random.default_rng(1).uniform(0.1, 0.9, 18))
    env = cb.outages(env, [(link, 0, 5_000) for link in env.best_action()], 0)
    assert compute_tail_regrets(env, 100_000, 8).max() < 0.05


def test_regret_is_below_glr_klucb_on_problem_4_of_bessons_thesis():
    means = [(0.1, 0.5, 0.9), (0.3, 0.4, 0.1), (0.5, 0.3, 0.2), (0.7, 0.4, 0.3), (0.1, 0.5, 0.2)]
    stages = zip((0, 2500, 3125, 3750, 4375), means, strict=True)
    env = cb.ChangingLinks({start: cb.IIDLinks(cb.Subsets(3), p) for start, p in stages})
    trials = [Trial(env, cb.default_policy(), 2027, run).play(5_000) for run in range(200)]
    glr_klucb_regret = 99
    assert (
        np.mean([trial.compute_measures()["dynamic_regret"] for trial in trials]) < glr_klucb_regret
    )


PARALLEL_LINKS = cb.Paths(nx.MultiDiGraph([("s", "t")] * 4), "s", "t")


@pytest.mark.parametrize("delay", [0, 100])
@pytest.mark.parametrize(
    ("links", "start", "end"),
    [([0], 0, 50), ([0], 0, 2_000), ([0], 3_000, 3_500), (range(4), 0, 20)],
)
def test_regret_and_estimates_recover_after_timeouts(links, start, end, delay):
    env = cb.IIDLinks(PARALLEL_LINKS, np.ones((4, 1)), [[10], [12], [15], [20]], jitter=0.04)
    env = cb.outages(env, [(link, start, end) for link in links], 1_000)
    for run in range(10):
        trial = Trial(env, cb.default_policy(), 5, run, delay=delay).play(30_000)
        before = trial.compute_measures()["dynamic_regret"]
        assert trial.play(10_000).compute_measures()["dynamic_regret"] - before < 0.5 * 10_000
        assert trial.learner.estimates()["mean"][0] == pytest.approx(10, abs=0.5)


def test_a_link_without_feedback_is_retried_with_exponential_backoff():
    learner, retry_slots = cb.default_policy().start(cb.Subsets(4)), []
    for t in range(5_000):
        if learner.ask()[0] == 3:
            retry_slots.append(t)
            learner.cancel(slot=t)
        else:
            learner.tell([float(t % 2)])
    assert len(retry_slots) < 100
    assert retry_slots[-1] > 4_000
