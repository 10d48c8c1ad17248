"""The policies for changing links, against worked examples and reference implementations."""

import functools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playing import play_on
from scipy.optimize import brentq
from scipy.special import rel_entr

from netbandits import Trial, load_learner
from netbandits import combinatorial as cb

ROUTES = cb.Paths(nx.DiGraph(["sa", "sb", "at", "bt", "bx"]), "s", "t")  # no path uses (b, x)
PAIRS = cb.Subsets(4, 2, weights=[1, 1.2, 0.9, 1])
ONE_LINK, TWO_LINKS = cb.Subsets(1), cb.Subsets(2)
POLICY_FACTORIES = [
    functools.partial(cb.SlidingWindowUCB, window=200),
    functools.partial(cb.DiscountedThompson, discount=0.99),
    cb.GLRUCB,
]
parametrize_policies = pytest.mark.parametrize(
    "create_policy", POLICY_FACTORIES, ids=lambda factory: type(factory()).__name__
)


def create_alternating_links(interval, values=(0, 1)):
    """Return links whose success probabilities p become 1 - p after each `interval` slots."""
    means = np.array([0.9, 0.1, 0.8, 0.3])
    first, second = (cb.IIDLinks(PAIRS, row, values) for row in (means, 1 - means))
    return cb.ChangingLinks({0: first, interval: second}, 2 * interval)


def feed_values(learner, values):
    """Play one slot for each of `values`, in which every chosen link has that value."""
    for value in values:
        learner.tell([value] * len(learner.ask()))
    return learner


def assert_maximizes_index(links, indices):
    scores = PAIRS.weights * indices
    assert np.sort(scores[links]) == pytest.approx(np.sort(scores)[-2:], abs=1e-7)


def compute_kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def compute_kl_index(samples, level):
    """Return the largest q with len(samples) * KL(mean, q) <= level."""
    if not samples:
        return math.inf
    mean, max_divergence, max_q = sum(samples) / len(samples), level / len(samples), 1 - 1e-15
    if mean == 1 or compute_kl(mean, max_q) <= max_divergence:
        return 1.0
    return brentq(lambda q: compute_kl(mean, q) - max_divergence, mean, max_q)


def list_tested_splits(n):
    """Return the last two multiples of each 2**j for which n is a multiple of 2**(j - 3)."""
    steps = [2**j for j in range(n.bit_length()) if n % 2 ** max(j - 3, 0) == 0]
    splits = {(n // step - offset) * step for step in steps for offset in (0, 1)}
    return sorted(splits - {0, n})


def detect_change(samples, splits, delta=0.01, weight=1):
    """Return whether the GLR statistic exceeds its threshold at any of `splits`."""
    n, sums, splits = len(samples), np.cumsum(samples), np.array(splits, int)
    mean, prefix_means = sums[-1] / n, sums[splits - 1] / splits
    suffix_means = ((sums[-1] - sums[splits - 1]) / (n - splits)).clip(0, 1)
    ratios = splits * compute_kl(prefix_means, mean) + (n - splits) * compute_kl(suffix_means, mean)
    return bool((weight * ratios > math.log(3 * n**1.5 / delta)).any())


def find_first_restart(policy, values):
    """Return the number of `values` after which `policy` first restarts, or None."""
    learner = policy.start(ONE_LINK)
    for count, value in enumerate(values, 1):
        if not feed_values(learner, [value]).state.rule.play_counts[0]:
            return count
    return None


def test_sliding_window_index_matches_a_worked_example():
    learner = feed_values(cb.SlidingWindowUCB(window=3, L=2).start(ONE_LINK), [1, 1, 0.5, 0.25, 0])
    learner.ask()
    assert learner.state.rule.scores[0] == pytest.approx(0.25 + math.sqrt(2 * math.log(3) / 3))


@pytest.mark.parametrize("window", [1, 2, 7, 60])
def test_each_choice_maximizes_the_index_over_the_window(window):
    policy = cb.SlidingWindowUCB(window=window, L=0.3, value_range=(-1, 3))
    trial, history = Trial(create_alternating_links(50, (-0.7, 2.9)), policy), []
    for t in range(1, 300):
        links, values = trial.step()
        samples = [[slot[i] for slot in history[-window:] if i in slot] for i in range(4)]
        level = 0.3 * math.log(max(min(t, window), 2))
        indices = [np.mean(s) + 4 * math.sqrt(level / len(s)) if s else math.inf for s in samples]
        assert_maximizes_index(links, indices)
        history.append(dict(zip(links.tolist(), values, strict=True)))


def test_a_window_that_exceeds_the_horizon_matches_combucb1():
    windowed = cb.SlidingWindowUCB(window=1000, L=1.5).start(PAIRS, seed=2)
    assert play_on(windowed, 300) == play_on(cb.CombUCB1().start(PAIRS, seed=2), 300)


def test_discounted_ucb_clips_and_discounts_values():
    learner = feed_values(
        cb.DiscountedUCB(discount=0.5, L=0.1, clip=True).start(ONE_LINK), [7, 0, -3]
    )
    learner.ask()
    # The weights are 1/4, 1/2 and 1, and slot 4 has the discounted number 15/8, floored at 2.
    expected = 0.25 / 1.75 + math.sqrt(0.1 * math.log(2) / 1.75)
    assert learner.state.rule.scores[0] == pytest.approx(expected)


def test_discounted_posterior_matches_a_worked_example():
    policy = cb.DiscountedThompson(discount=0.5, weight=2, value_range=(10, 14))
    posteriors = feed_values(policy.start(ONE_LINK), [14, 10, 11]).state.rule
    assert (posteriors.alphas[0], posteriors.betas[0]) == (1 + 0.5 + 0.5, 1 + 1 + 1.5)


@given(st.floats(0.01, 1), st.floats(0.1, 50), st.integers(0, 99))
def test_posteriors_are_discounted_sums(discount, weight, seed):
    policy = cb.DiscountedThompson(discount=discount, weight=weight, value_range=(-1, 3))
    trial, (alphas, betas) = (
        Trial(create_alternating_links(10, (0, 2.5)), policy, seed),
        np.ones((2, 4)),
    )
    posteriors = trial.learner.state.rule
    for age in reversed(range(30)):
        links, values = trial.step()
        assert_maximizes_index(links, posteriors.sampled_gains / PAIRS.weights)
        alphas[links] += weight * discount**age * (values + 1) / 4
        betas[links] += weight * discount**age * (3 - values) / 4
    assert posteriors.alphas == pytest.approx(alphas)
    assert posteriors.betas == pytest.approx(betas)


def test_glr_detection_time_matches_a_worked_example():
    # After sixteen 1s, k 0s score 16 ln(1 + k / 16) + k ln(1 + 16 / k). At k = 1, 4 and 5 that is
    # 3.8, 10.0 and 11.5, against thresholds of 10.0, 10.2 and 10.3.
    assert find_first_restart(cb.GLRUCB(), [1] * 16 + [0] * 9) == 21
    assert find_first_restart(cb.GLRUCB(weight=3), [1] * 16 + [0] * 9) == 17
    assert find_first_restart(cb.GLRUCB(weight=3, value_range=(5, 9)), [9] * 16 + [5] * 9) == 17


@pytest.mark.parametrize("seed", range(5))
def test_sparse_splits_at_most_double_the_detection_delay(seed):
    rng = np.random.default_rng(seed)
    change = int(rng.integers(200, 500))
    values = (rng.random(900) < np.where(np.arange(900) < change, 0.8, 0.3)) * 1.0
    earliest = next(n for n in range(1, 900) if detect_change(values[:n], range(1, n)))
    assert (
        change
        < earliest
        <= find_first_restart(cb.GLRUCB(), values)
        <= change + 2 * (earliest - change)
    )


@pytest.mark.parametrize("mean", [0, 0.05, 0.5, 1])
def test_stationary_links_cause_no_restart(mean):
    assert (
        find_first_restart(cb.GLRUCB(), (np.random.default_rng(0).random(5000) < mean) * 1.0)
        is None
    )


@pytest.mark.parametrize(
    ("everywhere", "weight", "values"),
    [(False, 1, (0, 1)), (True, 1, (0, 1)), (False, 6, (0.25, 0.75))],
)
def test_choices_and_restarts_match_a_reference_implementation(everywhere, weight, values):
    policy = cb.GLRUCB(delta=0.1, exploration=0.1, L=0.7, weight=weight, everywhere=everywhere)
    trial, samples, restart_count = (
        Trial(create_alternating_links(150, values), policy),
        [[], [], [], []],
        0,
    )
    for t in range(1, 700):
        links, observed = trial.step()
        indices = [compute_kl_index(s, 0.7 * math.log(max(t, 2))) for s in samples]
        if t % 10 == 0:
            indices[t // 10 % 4] = math.inf
        assert_maximizes_index(links, indices)
        for link, value in zip(links, observed, strict=True):
            samples[link].append(value)
        for link in links:
            if samples[link] and detect_change(
                samples[link], list_tested_splits(len(samples[link])), 0.1, weight
            ):
                samples = [[] if everywhere or i == link else s for i, s in enumerate(samples)]
                restart_count += 1
        assert trial.learner.state.rule.play_counts.tolist() == [len(s) for s in samples]
    assert restart_count >= 4


def test_forced_plays_find_a_link_that_has_improved():
    def count_second_link_plays(exploration):
        stages = {
            t: cb.IIDLinks(TWO_LINKS, [1, 1], [[0, 0.6], [0, v]]) for t, v in [(0, 0), (500, 1)]
        }
        trial = Trial(cb.ChangingLinks(stages), cb.GLRUCB(exploration=exploration, L=0.01))
        return sum(trial.step()[0][0] for _ in range(1500))

    assert count_second_link_plays(0) == 1
    assert count_second_link_plays(0.05) > 400


def test_a_global_restart_skips_links_that_are_on_no_path():
    rule = feed_values(
        cb.GLRUCB(everywhere=True, weight=9).start(ROUTES), [0] * 30 + [1]
    ).state.rule
    assert rule.mean_gains.tolist() == [
        0 if link == ("b", "x") else math.inf for link in ROUTES.links
    ]


@parametrize_policies
def test_routes_avoid_a_link_only_during_its_outage(create_policy):
    costs = [[0.1 if "a" in link else 0.5] for link in ROUTES.links]
    link = ROUTES.links.index(("a", "t"))
    env = cb.outages(cb.IIDLinks(ROUTES, np.ones((5, 1)), costs), [(link, 1000, 2000)], 1.5)
    trial = Trial(env, create_policy(value_range=(0, 1.5)))
    is_played = np.array([link in trial.step()[0] for _ in range(4000)])
    assert is_played[500:1000].mean() > 0.7 > 0.3 > is_played[1500:2000].mean()
    assert is_played[3500:].mean() > 0.7


@parametrize_policies
def test_choices_track_a_change_of_the_best_action(create_policy):
    trial = Trial(create_alternating_links(1000), create_policy())
    choices = [sorted(trial.step()[0]) for _ in range(2000)]
    assert choices[500:1000].count([0, 2]) > 350
    assert choices[1500:].count([1, 3]) > 350


@parametrize_policies
def test_clipping_equals_feedback_that_is_already_clipped(create_policy):
    clipping, strict = create_policy(clip=True).start(PAIRS), create_policy().start(PAIRS)
    for row in np.random.default_rng(0).standard_cauchy((300, 4)) + np.arange(4) / 3:
        links = clipping.ask()
        assert strict.ask().tolist() == links.tolist()
        clipping.tell(row[links])
        strict.tell(row[links].clip(0, 1))
    with pytest.raises(ValueError, match="outside the range"):
        feed_values(strict, [1.5])
    with pytest.raises(ValueError, match="NaN"):
        feed_values(clipping, [np.nan])


@parametrize_policies
def test_choices_are_scale_invariant(create_policy):
    unit = Trial(create_alternating_links(100), create_policy())
    scaled = Trial(create_alternating_links(100, (0, 64)), create_policy(value_range=(0, 64)))
    assert all((unit.step()[0] == scaled.step()[0]).all() for _ in range(400))


@parametrize_policies
def test_a_saved_learner_continues_identically(create_policy, tmp_path):
    learner = feed_values(create_policy(clip=True).start(PAIRS), [1] * 150 + [0] * 90 + [2] * 3)
    learner.save(tmp_path / "learner.npz")
    assert play_on(load_learner(tmp_path / "learner.npz"), 300) == play_on(learner, 300)


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (cb.SlidingWindowUCB, {"window": 0}, "window is 0"),
        (cb.SlidingWindowUCB, {"window": 2.5}, "window is 2.5"),
        (cb.SlidingWindowUCB, {"window": 5, "L": 0}, "L is 0"),
        (cb.SlidingWindowUCB, {"window": 25_000_001}, "window × actions.max_size"),
        (cb.DiscountedThompson, {"discount": 0}, "discount is 0"),
        (cb.DiscountedThompson, {"discount": 1.1}, "discount is 1.1"),
        (cb.DiscountedThompson, {"discount": 1, "weight": np.inf}, "weight is inf"),
        (cb.GLRUCB, {"delta": 2}, "delta is 2"),
        (cb.GLRUCB, {"exploration": -0.1}, "exploration is -0.1"),
        (cb.GLRUCB, {"weight": 0}, "weight is 0"),
        (cb.GLRUCB, {"L": np.nan}, "L is nan"),
        (cb.GLRUCB, {"value_range": (1, 1)}, "low < high"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(policy, options, message):
    with pytest.raises(ValueError, match=message):
        policy(**options).start(PAIRS)


def test_weight_does_not_inflate_the_reported_play_count():
    learner = cb.DiscountedThompson(discount=1, weight=10).start(cb.Subsets(1))
    for value in (1, 0, 1, 1):
        learner.ask()
        learner.tell([value])
    assert learner.estimates().loc[0, ["plays", "mean"]].tolist() == [4, 0.75]


def test_clip_rejects_a_string():
    with pytest.raises(ValueError, match="True or False"):
        cb.GLRUCB(clip="no")


def test_forced_plays_reach_every_link_of_floored_paths():
    paths = cb.Paths(nx.DiGraph(["st", "sa", "ab", "bt"]), "s", "t", floor=True)
    costs = np.array([0.1 if link == ("s", "t") else 0.9 for link in paths.links])
    env = cb.IIDLinks(paths, np.ones((4, 1)), np.c_[costs])
    plays = Trial(env, cb.GLRUCB(exploration=0.1, L=0.01)).play(5_000).learner.estimates()["plays"]
    assert plays.min() > 50


def test_spudc_has_no_myopic_regret_on_changing_links():
    env = cb.ChangingLinks({0: cb.IIDLinks(TWO_LINKS, [0.5, 0.5])})
    measures = Trial(env, cb.SPUDC()).play(10).compute_measures()
    assert math.isnan(measures["myopic_regret"])
    assert measures["regret"] == pytest.approx(0)
