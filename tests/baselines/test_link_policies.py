"""The stationary link baselines against their definitions, and the default link learner."""

import collections

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import rel_entr

from netbandits import Trial, simulate
from netbandits import combinatorial as cb
from netbandits.baselines.links.index import compute_kl_upper_bound
from netbandits.extensions.kalman_thompson import filters as kalman

MEANS = np.array([0.2, 0.7, 0.5, 0.6, 0.3, 0.65])


def solve_kl_index(mean, max_divergence):
    """Return KL-UCB's index by bracketed root finding."""

    def compute_residual(q):
        return rel_entr(mean, q) + rel_entr(1 - mean, 1 - q) - max_divergence

    return (
        brentq(compute_residual, mean, 1 - 1e-15)
        if mean < 1 and compute_residual(1 - 1e-15) > 0
        else 1.0
    )


@given(st.integers(0, 1000), st.floats(1e-7, 20))
def test_kl_upper_bound_matches_root_finding(permille, max_divergence):
    assert compute_kl_upper_bound(permille / 1000, max_divergence) == pytest.approx(
        solve_kl_index(permille / 1000, max_divergence), abs=1e-7
    )


def create_ucb_index(weight):
    """Return the index function mean + sqrt(weight(t) ln t / n)."""
    return lambda mean, n, t: mean + np.sqrt(weight(t) * np.log(t) / n)


@pytest.mark.parametrize(
    ("policy", "actions", "index"),
    [
        (cb.UCB1(), cb.Subsets(6), create_ucb_index(lambda t: 2)),
        (cb.KLUCB(), cb.Subsets(6, 2), lambda mean, n, t: solve_kl_index(mean, np.log(t) / n)),
        (cb.LLR(), cb.Matchings(2, 3), create_ucb_index(lambda t: 3)),
        (
            cb.CombUCB1(),
            cb.Matchings(2, 3, weights=[1, 2, 3, 1, 1, 2]),
            create_ucb_index(lambda t: 1.5),
        ),
        (cb.MLMR(0.3), cb.Matchings(2, 3), create_ucb_index(lambda t: 0.3)),
        (cb.MLMR(), cb.Matchings(2, 3), create_ucb_index(lambda t: 1 + np.log(1 + np.log(t - 1)))),
        (cb.LLRK(k=3), cb.Matchings(2, 3), create_ucb_index(lambda t: 3)),
    ],
    ids=lambda value: repr(value) if isinstance(value, cb.Policy) else "",
)
def test_every_choice_maximizes_the_recomputed_index(policy, actions, index):
    trial, (plays, totals) = Trial(cb.IIDLinks(actions, MEANS), policy), np.zeros((2, 6))
    for t in range(1, 3_000):
        links, values = trial.step()
        if t > 6:
            scores = np.array([index(s / n, n, t) for s, n in zip(totals, plays, strict=True)])
            best = np.sort(actions.compute_action_values(scores))[-getattr(policy, "k", 1) :].sum()
            assert actions.compute_value(links, scores) == pytest.approx(best, abs=1e-7)
        plays[links] += 1  # a duplicate link is counted once
        totals[links] += values


@pytest.mark.parametrize(
    "policy", [cb.UCB1, cb.KLUCB, cb.Thompson, cb.CombUCB1, cb.CombinatorialThompson]
)
def test_value_range_rescales_values_and_rejects_those_outside_it(policy):
    actions = cb.Matchings(2, 3)
    unit_regret = simulate(cb.IIDLinks(actions, MEANS), {"p": policy()}, 2_000).final().iloc[0, 0]
    scaled_env = cb.IIDLinks(actions, MEANS, [0, 64])
    assert simulate(scaled_env, {"p": policy((0, 64))}, 2_000).final().iloc[0, 0] == pytest.approx(
        64 * unit_regret
    )
    with pytest.raises(ValueError, match="value_range"):
        simulate(scaled_env, {"p": policy()}, 10)
    learner = policy().start(actions)
    learner.ask()
    with pytest.raises(ValueError, match=r"1\.5, outside the range \[0, 1\]"):
        learner.tell([0, 1.5])


def test_thompson_plays_each_arm_with_its_posterior_probability_of_being_best():
    learner, first_arm_count = cb.Thompson().start(cb.Subsets(2)), 0
    posteriors = {"wins": np.array([2.0, 1.0]), "losses": np.array([1.0, 1.0])}
    for _ in range(6_000):
        learner.state.load_state_dict(posteriors)
        first_arm_count += learner.ask()[0] == 0
        learner.tell([0])
    # P(Beta(2, 1) > Beta(1, 1)) is 2/3. The tolerance is 4 standard errors.
    assert first_arm_count / 6_000 == pytest.approx(2 / 3, abs=0.025)


@pytest.mark.parametrize(
    "policy", [cb.UCB1(), cb.Thompson(), cb.LLR(), cb.RUCB(1, 1), cb.default_policy()], ids=repr
)
def test_the_initial_choice_is_uniform_over_arms(policy):
    choice_counts = collections.Counter(policy.start(cb.Subsets(3), s).ask()[0] for s in range(300))
    assert min(choice_counts[arm] for arm in range(3)) > 65


def test_rucb_follows_its_epoch_schedule():
    learner, played = cb.RUCB(L=0.01, D=1.5).start(cb.Subsets(2)), []
    for _ in range(84):
        played.append(int(learner.ask()[0]))
        learner.tell([played[-1]])
    a, b = played[:2]
    # 5 plays each exceed 1.5 ln t until t = 28, so epochs of 2, 8 and 32 slots exploit.
    assert played == [a, b] + [a] * 4 + [b] * 4 + [1] * 42 + [a] * 16 + [b] * 16


@pytest.mark.parametrize(("p01", "p10"), [(0.1, 0.2), (0.8, 0.7)])
def test_spudc_myopic_regret_is_against_the_myopic_policy(p01, p10):
    env = cb.MarkovLinks(cb.Subsets(4), cb.two_state(p01, p10), [0, 1])
    policies = {"SPUDC": cb.SPUDC(), "Myopic": cb.Myopic(env.transitions, env.values)}
    results = simulate(env, policies, 10**6, 2)
    reward, regret = results.final("reward").mean(), results.final("myopic_regret").mean()
    assert reward["SPUDC"] + regret["SPUDC"] == pytest.approx(reward["Myopic"], rel=0.005)
    assert regret["SPUDC"] < 0.03 * reward["SPUDC"]


def test_greedy_matching_takes_the_largest_pair_first():
    env = cb.IIDLinks(cb.Matchings(2, 2), np.ones((4, 1)), [[1.0], [0.9], [0.9], [0.0]])
    trial = Trial(env, cb.Approximate(cb.MLMR(1e-6))).play(50)
    assert trial.step()[0].tolist() == [0, 3]


def test_a_custom_oracle_has_the_same_optimum_and_low_regret(small_env):
    actions = cb.OracleActions(6, lambda scores: small_env.actions.best(scores), max_size=2)
    env = cb.MarkovLinks(actions, small_env.transitions, [0, 1])
    regret = simulate(env, {"CLRMR": cb.CLRMR(1)}, 20_000, workers=1).final().iloc[0, 0]
    assert env.best_value() == small_env.best_value()
    assert regret < 600


def test_an_exception_in_a_custom_oracle_propagates():
    with pytest.raises(ZeroDivisionError):
        cb.CLRMR(1).start(cb.OracleActions(3, lambda scores: 1 / 0)).ask()


def test_default_learner_is_far_below_clrmr(path_env, channel_env):
    for env in (path_env, channel_env):
        policies = {"default": cb.default_policy(), "CLRMR": cb.CLRMR(cb.clrmr_threshold(env))}
        regret = simulate(env, policies, 200_000, 6, seed=9).final().mean()
        assert regret["default"] < 600
        assert regret["CLRMR"] > 100 * max(regret["default"], 600)


def create_bursty_links(actions, values):
    """Return two-state links with lag-1 autocorrelations from 0.8 to 0.98."""
    rng = np.random.default_rng(11)
    mixing_rates = 1 - rng.uniform(0.8, 0.98, actions.n_links)
    means = rng.uniform(0.2, 0.8, actions.n_links)
    return cb.MarkovLinks(
        actions, cb.two_state(means * mixing_rates, (1 - means) * mixing_rates), values
    )


def test_default_learner_attains_most_of_the_myopic_gain():
    env = create_bursty_links(cb.Matchings(4, 7), [0, 1])
    policies = {"default": cb.default_policy(), "Myopic": cb.Myopic(env.transitions, env.values)}
    gain = -simulate(env, policies, 100_000, 2).final().mean()
    assert gain["default"] > 0.9 * gain["Myopic"] > 0


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**40])
def test_default_learner_is_scale_invariant(scale):
    actions = cb.Paths(nx.complete_graph(5), 0, 1)
    unscaled, scaled = (
        simulate(create_bursty_links(actions, [s, 9 * s]), {"default": cb.default_policy()}, 5_000)
        .final()
        .iloc[0, 0]
        for s in (1, scale)
    )
    assert scaled / scale == pytest.approx(unscaled)


def test_default_learner_has_low_regret_on_rested_links():
    restless = create_bursty_links(cb.Matchings(3, 4), [0, 1])
    env = cb.MarkovLinks(restless.actions, restless.transitions, [0, 1], rested=True)
    # One link stays in its bad state for hundreds of plays, so a few runs converge slowly.
    regret = simulate(env, {"default": cb.default_policy()}, 200_000, 40).final().mean().item()
    assert regret < 0.04 * 200_000 * env.best_value()


def test_default_learner_recovers_from_an_outlier():
    learner, rng = (
        cb.default_policy().start(cb.Paths(nx.cycle_graph(3), 0, 1)),
        np.random.default_rng(0),
    )
    is_direct_path = []
    for t in range(6_000):
        links = learner.ask()
        values = rng.normal(20, 2, len(links))
        learner.tell(values + 5_000 * (t == 20))
        is_direct_path.append(len(links) == 1)
    assert np.mean(is_direct_path[-2_000:]) > 0.9


def test_default_learner_accepts_logged_and_partial_observations():
    learner, rng = cb.default_policy().start(cb.Subsets(3)), np.random.default_rng(0)
    for _ in range(200):
        learner.tell(rng.normal([5, 0, 1]), links=[2, 0, 1])
    assert learner.ask().tolist() == [2]
    with pytest.raises(ValueError, match="NaN"):
        learner.tell([np.nan], links=[0])
    learner.cancel()
    assert learner.ask().tolist() == [2]
    learner.tell([], links=[])
    assert learner.estimates()["plays"].tolist() == [200, 200, 200]
    for links, message in (([3], "numbered 0 to 2"), ([0.5], "link numbers"), ([1, 1], "twice")):
        with pytest.raises(ValueError, match=message):
            learner.tell([1.0] * len(links), links=links)


def test_kalman_bank_matches_dense_gaussian_conditioning():
    times, values = np.array([1, 2, 5, 6, 300]), np.array([1.0, 3, 2, 7, 4])
    learner = cb.default_policy().start(cb.Subsets(2))
    for t in range(1, 301):
        learner.tell(values[times == t], links=[0] * int(t in times))
    bank = learner.state.filters.banks[0]
    for m, (rho, ar_fraction) in enumerate(
        zip(kalman._CORRELATIONS, kalman._AR_FRACTIONS, strict=True)
    ):
        clock = times if kalman._IS_RESTLESS[m] else np.arange(5)
        ar_covariance = ar_fraction * rho ** np.abs(clock[:, None] - clock)
        inverse = np.linalg.inv(ar_covariance + (1 - ar_fraction) * np.eye(5))
        mean = inverse.sum(0) @ values / inverse.sum()
        assert bank[kalman.MEAN + m] == pytest.approx(mean)
        assert bank[kalman.P_MEAN + m] == pytest.approx(1 / inverse.sum())
        assert bank[kalman.AR_COMPONENT + m] == pytest.approx(
            ar_covariance[-1] @ inverse @ (values - mean), abs=1e-9
        )
