import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from policies import CHAIN, RATE_POLICIES, RATES, SHORT
from scipy.optimize import linear_sum_assignment

from netbandits import (
    Bernoulli,
    Bursty,
    Poisson,
    Queues,
    Recorded,
    Trial,
    load_learner,
    load_results,
    simulate,
)
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.baselines.rates.zero_forcing import get_pair_index
from netbandits.extensions.queues.buffers import create_buffers
from netbandits.gym import as_gymnasium

ONE_LINK = cb.IIDLinks(cb.Subsets(1), [0.5])
FIVE_USERS = cb.MarkovLinks(cb.Matchings(5, 2), CHAIN, [0, 1])


def simulate_users(env, policy, horizon, **options):
    return simulate(env, {"p": policy}, horizon, workers=1, **options).users()


def test_a_geo_geo_1_queue_has_its_closed_form():
    table = simulate_users(Queues(ONE_LINK, Bernoulli(0.3)), cb.RandomChoice(), 2_000_000).iloc[0]
    assert table["delay"] == pytest.approx((1 - 0.3) / (0.5 - 0.3), rel=0.01)
    # The delay is geometric, and ends in each slot with chance 1 / 3.5.
    assert table[["delay_95", "delay_99"]].tolist() == [9, 14]
    assert table["stable"]


def test_a_recorded_queue_by_hand():
    env = Queues(cb.IIDLinks(cb.Subsets(1), [1.0], [0, 2]), Recorded([5, 0, 1, 0, 0]))
    results = simulate(env, {"p": cb.RandomChoice()}, 5, checkpoints=5)
    assert results.curves["regret"].tolist() == [5, 3, 2, 0, 0]
    assert results.curves["reward"].tolist() == [0, 2, 4, 6, 6]
    table = results.users().iloc[0]
    assert table[["backlog", "throughput", "delay", "delay_99"]].tolist() == [2, 1.2, 10 / 6, 3]


@pytest.mark.parametrize("scheduler", ["MaxWeight", "proportional fair"])
@pytest.mark.parametrize(
    "arrivals", [Bernoulli(0.15), Poisson([0.1, 0, 0.3, 0.1, 0.1], 0.5), Bursty(0.1)], ids=repr
)
def test_little_s_law_holds_for_each_user(arrivals, scheduler):
    table = simulate_users(Queues(FIVE_USERS, arrivals, scheduler), cb.default_policy(), 200_000)
    assert table["arrivals"].to_numpy() == pytest.approx(
        np.broadcast_to(arrivals.rates, 5), rel=0.1
    )
    table = table.dropna()
    assert table["backlog"].to_numpy() == pytest.approx(table.eval("throughput * delay"), rel=0.01)
    assert table["stable"].all()


@pytest.mark.parametrize("mean", [0.3, 100])
def test_poisson_arrivals_have_their_variance(mean):
    trial = Trial(Queues(ONE_LINK, Poisson(mean)), cb.RandomChoice()).play(50_000)
    _, total, squares = trial.episode.scheduler.buffers.sums[:3, 0] / 50_000
    assert (total, squares - total**2) == pytest.approx((mean, mean), rel=0.04)


def test_overload_is_a_result_with_a_fluid_queue_s_delay():
    table = simulate_users(Queues(ONE_LINK, Bernoulli(1)), cb.RandomChoice(), 1_000_000).iloc[0]
    assert not table["stable"]
    # What is served in slot t came in slot t / 2.
    assert table[["delay", "delay_99"]].tolist() == pytest.approx([250_000, 495_000], rel=0.03)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5)), min_size=1, max_size=300))
def test_a_full_ring_keeps_the_work_and_its_total_wait(slots):
    short_ring = create_buffers(1)._replace(batches=np.zeros((1, 8, 2)))
    backlog_sum = backlog = 0
    for arriving, offered in [*slots, (0, 10_000)]:
        assert short_ring.serve(0, offered) == pytest.approx(min(offered, backlog))
        short_ring.enqueue_arrivals(np.array([float(arriving)]))
        backlog = max(backlog - offered, 0) + arriving
        backlog_sum += backlog
    assert short_ring.sums[4, 0] == pytest.approx(backlog_sum)


def test_proportional_fairness_shares_time_and_max_weight_shares_backlog():
    env = cb.IIDLinks(cb.Subsets(2), np.ones((2, 1)), [[1], [4]])
    known = cb.Myopic(env.transitions, env.values)
    fair = simulate_users(Queues(env, Poisson(9), "proportional fair"), known, 50_000)
    assert fair["throughput"].tolist() == pytest.approx([0.5, 2], rel=0.01)
    heavy = simulate_users(Queues(env, Bernoulli([0.7, 1])), known, 50_000)
    assert heavy["stable"].all()


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (FIVE_USERS, cb.default_policy()),
        (cb.outages(FIVE_USERS, [(0, 50, 90)], 0), cb.DiscountedUCB(discount=0.9)),
        (RATES, cap.default_policy()),
        (cap.MuMimo(), cap.OLLA()),
        (cap.MuMimo(4, 2), cap.SemiOrthogonal()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_ask_and_tell_give_what_the_compiled_loop_does(env, policy, delay):
    compiled, stepped = (
        Trial(Queues(env, Poisson(0.2)), policy, delay=delay, log=True) for _ in range(2)
    )
    compiled.play(400)
    for _ in range(400):
        stepped.step()
    assert stepped.episode.summary() == pytest.approx(compiled.episode.summary(), nan_ok=True)
    assert_frame_equal(stepped.log(), compiled.log())


def test_stores_workers_and_files_keep_the_users(tmp_path):
    env, policies = Queues(FIVE_USERS, Poisson(0.1)), {"CLRMR": cb.CLRMR(2)}
    first = simulate(env, policies, 2_000, 3, workers=2, store=tmp_path)
    simulate(env, policies, 2_000, 3, workers=1, store=tmp_path).save(tmp_path / "all")
    assert_frame_equal(load_results(tmp_path / "all").users(), first.users())
    other = simulate(Queues(FIVE_USERS, Poisson(0.2)), policies, 2_000, store=tmp_path)
    assert other.runs["arrivals"].item() > 0.8


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Poisson(-1), "0 or more"),
        (lambda: Bursty([0.1, np.nan]), "NaN"),
        (lambda: Recorded([[1], [-1]]), "0 or more"),
        (lambda: Bernoulli(1.5), "raise size"),
        (lambda: Queues(FIVE_USERS, Poisson([1, 2])), "2 arrival rates for 5 users"),
        (lambda: Queues(ONE_LINK, 0.3), "give Poisson"),
        (lambda: Queues(ONE_LINK, Poisson(1), "fair"), "scheduler"),
        (lambda: Queues(cb.IIDLinks(cb.Subsets(1), [0.5], [-1, 1]), Poisson(1)), "work served"),
        (lambda: Trial(Queues(ONE_LINK, Recorded([1])), cb.RandomChoice()).play(2), "loop=True"),
        (lambda: Trial(Queues(FIVE_USERS, Poisson(1)), cb.RCA(1)), "cannot take weights"),
        (lambda: simulate(ONE_LINK, {"p": cb.RandomChoice()}, 1).users(), "no users"),
        (lambda: as_gymnasium(Queues(ONE_LINK, Poisson(1))), "no queues"),
        (lambda: cb.Matchings(3, 2, [(0, 1), (1, 1), (2, 1)]), "no user for channel 1"),
        (lambda: cap.OLLA().start(np.eye(2)).ask([0, 0], weights=[1, -1]), "0 or more"),
        (lambda: cap.OLLA().start(np.eye(2)).ask([0, 0], weights=[1, np.nan]), "NaN"),
        (lambda: cap.OLLA().start(np.eye(2)).ask([0, 0], 0, weights=[1, 1]), "not both"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_more_users_than_channels_matches_scipy_and_the_list(seed, n_channels, extra):
    rng, shape = np.random.default_rng(seed), (n_channels + extra, n_channels)
    actions, values = cb.Matchings(*shape, [(0, 0)]), rng.integers(4, size=shape) * 1.0
    best = actions.best(values.ravel(), seed % 7)
    values[0, 0] = -np.inf
    assert values.ravel()[best].sum() == values[linear_sum_assignment(values, True)].sum()
    assert best.tolist() in actions.listed().tolist()
    assert len(actions.listed()) == math.perm(*shape) - math.perm(shape[0] - 1, n_channels - 1)


def test_the_greedy_oracle_serves_each_channel_once():
    learner = cb.Approximate(cb.LLR()).start(cb.Matchings(5, 2))
    for _ in range(20):
        assert learner.actions.is_feasible(learner.ask())
        learner.tell([1, 0])


@pytest.mark.parametrize("policy", RATE_POLICIES, ids=lambda policy: type(policy).__name__)
def test_every_rate_policy_takes_weights_and_saves_them(policy, tmp_path):
    learner = Trial(Queues(RATES, Poisson(0.1)), policy).play(500).learner
    for weights in ([0, 0], [3, 1]):
        rate = learner.ask(RATES.means[0], weights=weights)
        learner.save(tmp_path / "learner")
        loaded = load_learner(tmp_path / "learner")
        loaded.cancel()
        assert loaded.ask(RATES.means[0], weights=weights).tolist() == rate.tolist()
        learner.tell(True)
    assert learner.ask(RATES.means[0], 1).shape == (2,)


@pytest.mark.parametrize("policy", [cap.default_policy(), cap.RobustEpochGreedy(1)], ids=repr)
def test_the_direction_with_the_largest_weighted_rate_is_picked(policy):
    env = cap.GaussianClasses(1, n_directions=4)
    trial = Trial(Queues(env, Recorded([[1, 0]], loop=True)), policy).play(15_000)
    while getattr(trial.learner, "phase", 4) != 4:
        trial.play(1)
    best = (env.boundaries()[0] * env.directions[:, 1]).max()
    served = []
    for _ in range(50):  # user 2 has had no traffic so far
        served.append(trial.learner.ask(env.means[0], weights=[0, 1])[1])
        trial.learner.cancel(slot=trial.learner.asks - 1)
    assert np.median(served) > 0.5 * best


def test_algorithm_5_stays_in_its_first_epochs_if_a_direction_never_comes():
    learner = cap.RobustEpochGreedy(1, schedule=SHORT).start(np.eye(2))
    for _ in range(2_000):
        learner.tell(learner.ask([0.0], 0)[0] < 0.3)
    assert learner.stage[0, 1] == 1
    assert learner.epoch <= 2


def test_only_the_users_served_are_zero_forced():
    channels = np.array([[[2, 0], [1, 1], [0, 1j]]])  # own SNRs of 4, 2 and 1, over 7 / 3
    env = cap.MuMimo(channels=channels, snr_db=10 * np.log10(7 / 3), share_bits=20)
    states, hidden = env.sample(np.random.default_rng(0), 4)
    assert states[0, 3:] == pytest.approx([0.5, 1, 0.5], abs=1e-5)
    units = np.array([[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]])
    lengths = np.linalg.norm(units, axis=1)
    rates = env.reach(hidden, units / lengths[:, None]) / lengths
    assert rates == pytest.approx([*np.log2([5, 1 + 4 / 5, 1 + 2 / 3]), 0])
    assert [get_pair_index(*pair, 4) for pair in itertools.combinations(range(4), 2)] == [*range(6)]
    assert np.bincount((cap.MuMimo(4, 2).directions > 0).sum(axis=1)).tolist() == [0, 4, 18]


def test_semi_orthogonal_selection_by_hand():
    directions = cap.MuMimo(3, 2, n_directions=6).directions
    state = [30, 29, 28, 0.15, 0.9, 0.9]  # user 1 is nearly in line with user 0
    for weights, policy, served in [
        ([1, 1, 1], cap.SemiOrthogonal(), [0, 2]),
        ([1, 1, 0], cap.SemiOrthogonal(), [0]),
        ([1, 1, 0], cap.SemiOrthogonal(exhaustive=True), [0, 1]),
    ]:
        rate = policy.start(directions, 30).ask(state, weights=weights)
        assert np.flatnonzero(rate).tolist() == served


def test_discounted_ucb_by_hand():
    learner = cb.DiscountedUCB(discount=0.5).start(cb.Subsets(1))
    for value in (1, 0, 1):
        learner.ask()
        learner.tell([value])
    assert learner.estimates().loc[0, ["plays", "mean"]].tolist() == [1.75, 1.25 / 1.75]


def test_one_user_s_service_limit_is_the_feedback_s_share_of_the_genie():
    env = cap.MuMimo(1, n_directions=1)
    genie = 0.9 * env.reach(env.sample(np.random.default_rng(0), 5_000)[1], np.ones((5_000, 1)))
    assert env.service_limit([2], 5_000) == pytest.approx(
        2 * env.feedback_limit(5_000) * genie.mean()
    )


def test_stability_is_judged_by_the_end_of_the_run():
    overloaded, past = np.full(20_000, 0.55), np.zeros(20_000)
    overloaded[0], past[11_000:12_000] = 3_000, 2
    for table, stable in ((overloaded, False), (past, True)):
        table = simulate_users(Queues(ONE_LINK, Recorded(table)), cb.RandomChoice(), 20_000)
        assert table["stable"].item() == stable


def test_an_unreachable_user_does_not_starve_the_others():
    env = cb.IIDLinks(cb.Matchings(3, 2), [0, 0, 0.5, 0.5, 0.5, 0.5])
    table = simulate_users(
        Queues(env, Poisson(1), "proportional fair"), cb.default_policy(), 20_000
    )
    assert table["throughput"][1:].min() > 0.45


@pytest.mark.parametrize(("antennas", "policy"), [(3, cap.SemiOrthogonal()), (2, cap.OLLA())])
def test_three_users_shares_are_not_misread(antennas, policy):
    with pytest.raises(ValueError, match="serves"):
        Trial(cap.MuMimo(3, antennas), policy).play(1)


@pytest.mark.parametrize(("load", "is_stable"), [(0.95, True), (1.05, False)])
def test_an_overload_that_many_queues_share_is_found_in_their_total(load, is_stable):
    env = cb.IIDLinks(cb.Subsets(50), np.full(50, 0.5))
    known = {"known": cb.Myopic(env.transitions, env.values)}
    results = simulate(Queues(env, Poisson(load * 0.5 / 50)), known, 40_000, runs=20)
    assert results.runs["stable"].tolist() == [is_stable] * 20
    assert results.users()["stable"].mean() == pytest.approx(int(is_stable), abs=0.1)


def test_one_overloaded_queue_does_not_make_the_others_unstable():
    env = cb.IIDLinks(cb.Subsets(5, 5), np.full(5, 0.5))
    queues = Queues(env, Bernoulli([0.6, 0.4, 0.4, 0.4, 0.4]))
    users = simulate(queues, {"all": cb.RandomChoice()}, 20_000, runs=5).users()
    assert users["stable"].tolist() == [False, True, True, True, True] * 5
