import copy
import math

import numpy as np
import pytest

from netbandits import Trial, simulate
from netbandits import capacity as cap
from netbandits.extensions.steps_and_slopes import fitting, kalman
from netbandits.extensions.steps_and_slopes.hyperparameters import KALMAN, NETWORK
from netbandits.extensions.steps_and_slopes.network import (
    OUTPUT_OFFSET,
    WIDTH_SLOPE,
    create_network,
)
from netbandits.extensions.steps_and_slopes.tracker import (
    MEAN,
    VARIANCE,
    compute_sigmoid,
    create_tracker,
)


def test_one_class_posterior_matches_brute_force():
    rng = np.random.default_rng(0)
    roots = np.sort(rng.random(12))
    successes = 1.0 * ((roots < 0.6) ^ (rng.random(12) < 0.2))
    data = fitting.Dataset(
        features=np.ones((12, 1)),
        direction_offsets=np.array([0, 12]),
        roots=roots,
        successes=successes,
        unbiased_rows=np.arange(12),
        prior_deviation=1.0,
        tracker_likelihoods=np.ones(12),
    )
    noise, p_inside = np.array([0.1, 0.9]), np.full((12, 1), 0.5)
    fit = fitting.fit_mixture(data, np.zeros((1, 1)), noise, p_inside, n_rounds=0)
    grid = np.linspace(0, 1, 200_001)
    slot_likelihoods = np.where((roots <= grid[:, None]) == successes.astype(bool), 0.9, 0.1)
    likelihood = slot_likelihoods.prod(axis=1)
    assert fit.log_evidence == pytest.approx(np.log(likelihood.mean()), abs=1e-3)
    median = grid[np.searchsorted(likelihood.cumsum(), likelihood.sum() / 2)]
    assert fit.get_quantiles([0.5]).item() == pytest.approx(median, abs=1e-4)
    without_slot_5 = likelihood / slot_likelihoods[:, 5]
    assert fit.p_inside[5, 0] == pytest.approx(
        without_slot_5[grid >= roots[5]].sum() / without_slot_5.sum(), abs=1e-3
    )


@pytest.mark.parametrize("n_slots", [0, 5, 40])
def test_direct_and_woodbury_scoring_steps_solve_the_system(n_slots):
    rng = np.random.default_rng(0)
    residuals, features, gradient = (
        rng.normal(size=shape) for shape in ((n_slots, 3), (n_slots, 4), (3, 4))
    )
    jacobian_rows = map(np.kron, residuals, features, strict=True)
    system = np.eye(12) + sum(np.outer(row, row) for row in jacobian_rows)
    step, half_log_det = fitting._solve_scoring_system(residuals, features, gradient)
    assert system @ step.ravel() == pytest.approx(gradient.ravel())
    assert 2 * half_log_det == pytest.approx(np.linalg.slogdet(system)[1])


@pytest.mark.parametrize(
    "env", [cap.GaussianClasses(5, seed=8), cap.LinearPartitions(seed=8)], ids=repr
)
def test_default_learner_finds_the_classes(env):
    policies = {"ours": cap.default_policy(), "5": cap.RobustEpochGreedy(env.n_classes)}
    results = simulate(env, policies, 60_000, seed=8)
    assert results.runs["classes"][0] == env.n_classes
    assert results.final()["5"].item() > 8 * results.final()["ours"].item()


class RescaledMimo(cap.MuMimo):
    """Reports SNRs in mW, shares with a large scale and offset, and one constant entry."""

    def __init__(self):
        super().__init__()
        self.state_dim = 5

    def sample(self, rng, size):
        states, gains = super().sample(rng, size)
        milliwatts = 1e-12 * 10 ** (states[:, :2] / 10)
        return np.column_stack([milliwatts, 1e6 * states[:, 2:] + 1e7, np.ones(size)]), gains


def test_default_learner_learns_smooth_boundaries_in_any_units():
    olla = simulate(cap.MuMimo(), {"OLLA": cap.OLLA(0.15, 0.02)}, 40_000).final("reward").iloc[0, 0]
    decibels, rescaled = (
        simulate(env, {"ours": cap.default_policy()}, 40_000).final("reward").iloc[0, 0]
        for env in (cap.MuMimo(), RescaledMimo())
    )
    assert decibels > 0.96 * olla
    assert rescaled == pytest.approx(decibels, rel=0.03)


@pytest.mark.parametrize("succeeds", [True, False])
def test_default_learner_converges_when_all_outcomes_are_equal(succeeds):
    learner = cap.default_policy().start([[1.0, 0.0], [0.0, 1.0]], max_rate=5)
    rates = []
    for _ in range(3_000):
        rates.append(learner.ask([0.0, 7.0], 0)[0])
        learner.tell(succeeds)
    assert 0 < min(rates) <= max(rates) <= 5
    assert np.median(rates[-500:]) == pytest.approx(5 * succeeds, abs=0.25)


@pytest.mark.parametrize("directions", [[[1.0]], [[0.6, 0.8], [1.0, 0.0]], np.eye(3) * 0.2 + 0.5])
def test_network_gradient_matches_finite_differences(directions):
    rng, directions = np.random.default_rng(0), np.array(directions)
    network, features = create_network(directions, 3), rng.normal(size=3)
    network.reset(rng)
    weights = network.filter.weights
    weights += rng.normal(0, 0.05, len(weights))
    # The gradient omits the effect of the hidden units and of the centre on the width.
    hidden_offset = network.get_hidden_offset(0)
    weights[WIDTH_SLOPE] = weights[hidden_offset - len(network.activations) : hidden_offset - 1] = 0

    def compute_p_success(direction, level):
        centre, width = network.run_forward(features, direction)
        low, high = network.compute_noise()
        return low + (high - low) * compute_sigmoid((centre - level) / width)

    for direction in range(len(directions)):
        level = network.run_forward(features, direction)[0] - 0.03
        expected, initial_weights = np.zeros(len(weights)), weights.copy()
        for i in range(len(weights)):
            for sign in (1, -1):
                weights[i] = initial_weights[i] + sign * 1e-6
                expected[i] += sign * compute_p_success(direction, level) / 2e-6
            weights[i] = initial_weights[i]
        centre, width = network.run_forward(features, direction)
        z = 0.03 / width
        p_inside = compute_sigmoid(z)
        density = p_inside * (1 - p_inside)
        log_width_derivative = -density * z * (width - NETWORK.min_width) / width
        network.backpropagate_centre(direction)
        network.update_weights(centre, p_inside, density / width, log_width_derivative, True, 1.0)
        assert network.gradient == pytest.approx(expected, abs=1e-6)
        assert np.abs(expected[OUTPUT_OFFSET:]).max() > 0.1
        weights[:] = initial_weights


def run_filter_update(prior_variances, gradient, n_joint, p_success, sample_weight=1.0):
    """Return a new filter after one failure. It runs as Python, so `KALMAN` can be patched."""
    kalman_filter = kalman.create_filter(np.array(prior_variances), n_joint)
    kalman_filter.reset()
    gradient, cross_covariance = np.array(gradient), np.zeros(len(gradient))
    kalman_filter.add_covariance_product(gradient, cross_covariance)
    kalman_filter.update(gradient, cross_covariance, p_success, False, sample_weight)
    return kalman_filter


@pytest.mark.parametrize("n_joint", [0, 8])
def test_filter_with_unit_variance_inflation_is_the_standard_ekf(n_joint, monkeypatch):
    monkeypatch.setattr(kalman, "KALMAN", KALMAN._replace(variance_inflation=1.0))
    rng = np.random.default_rng(1)
    prior_variances, gradient = rng.uniform(0.1, 1, 8), rng.normal(0, 0.1, 8)
    kalman_filter = run_filter_update(prior_variances, gradient, n_joint, p_success=0.7)
    # The information form, which shares no expression with the filter, for noise variance p(1 - p).
    noise_variance = 0.7 * 0.3
    precision = np.diag(1 / prior_variances) + np.outer(gradient, gradient) / noise_variance
    covariance = np.linalg.inv(precision)
    assert kalman_filter.weights == pytest.approx(covariance @ gradient * -0.7 / noise_variance)
    assert kalman_filter.covariance == pytest.approx(covariance[:n_joint, :n_joint])
    assert kalman_filter.variances[n_joint:] == pytest.approx(np.diag(covariance)[n_joint:])


@pytest.mark.parametrize("sample_weight", [1.0, 0.5])
def test_variance_inflation_scales_the_prediction_variance(sample_weight):
    kalman_filter = run_filter_update([1.0], [0.25], 0, 0.5, sample_weight)
    innovation_variance = 0.5 * 0.5 / sample_weight + KALMAN.variance_inflation * 0.25**2
    assert kalman_filter.weights.item() == pytest.approx(-0.5 * 0.25 / innovation_variance)
    assert kalman_filter.variances.item() == pytest.approx(1 - 0.25**2 / innovation_variance)


def test_one_outcome_leaves_the_minimum_variance_ratio():
    kalman_filter = run_filter_update([2.0], [10.0], 0, 0.5)
    assert kalman_filter.variances.item() == pytest.approx(2 * KALMAN.min_variance_ratio)


@pytest.mark.parametrize("success", [True, False])
def test_tracker_update_matches_finite_differences_of_the_log_likelihood(success):
    def compute_log_likelihood(centre):
        p_success = 0.1 + 0.8 * compute_sigmoid((centre + 0.05) / 0.2)
        return math.log(p_success if success else 1 - p_success)

    left, middle, right = map(compute_log_likelihood, (-1e-4, 0, 1e-4))
    gradient, curvature = (right - left) / 2e-4, (right - 2 * middle + left) / 1e-8
    sensitivity = (0.8 if success else -0.8) / math.exp(middle)
    tracker = create_tracker(1, 1, group_is_tilt=True)
    tracker.terms[:, VARIANCE] = variances = np.array([0.01, 0.02, 0.03])
    tracker.update_terms(1, 0.5, 2, compute_sigmoid(0.25), 0.2, sensitivity)
    loadings = np.array([1, 0.5, 1])
    assert tracker.terms[:, MEAN] == pytest.approx(variances * loadings * gradient, rel=1e-5)
    assert tracker.terms[:, VARIANCE] == pytest.approx(
        variances + (variances * loadings) ** 2 * curvature
    )


def measure_reward_share(trial, start, end):
    """Play up to slot `end`, and return the share of the genie's reward earned after `start`."""
    before = trial.play(start - trial.t).score()
    regret, reward = np.subtract(trial.play(end - start).score(), before)
    return reward / (regret + reward)


@pytest.mark.parametrize("env_class", [cap.GaussianClasses, cap.LinearPartitions])
@pytest.mark.parametrize("seed", [30, 31])
def test_a_decrease_and_an_increase_are_tracked(env_class, seed):
    env = env_class(seed=seed)
    changing = cap.ChangingChannels({0: env, 20_000: env.scaled(0.7), 40_000: env})
    trial = Trial(changing, cap.default_policy(), seed)
    assert measure_reward_share(trial, 23_000, 26_000) > 0.95
    assert measure_reward_share(trial, 50_000, 53_000) > 0.95


def test_a_daily_cycle_is_tracked():
    env = cap.GaussianClasses(seed=30)
    trial = Trial(cap.daily_cycle(env, env.scaled(0.7), 100_000), cap.default_policy())
    assert (
        min(measure_reward_share(trial, t, t + 20_000) for t in range(10_000, 100_000, 20_000))
        > 0.95
    )


@pytest.mark.parametrize("seed", [30, 31])
def test_regions_that_drift_apart_are_tracked(seed):
    env = cap.GaussianClasses(seed=seed)
    other = copy.copy(env)
    other.regions = cap.GaussianClasses(seed=seed + 100).regions
    trial = Trial(cap.drift(env, other, 100_000), cap.default_policy(), seed)
    assert (
        min(measure_reward_share(trial, t, t + 20_000) for t in range(40_000, 100_000, 20_000))
        > 0.95
    )
    assert trial.learner.summary()["classes"] == env.n_classes


def test_a_change_is_refitted_although_it_deactivates_the_step_model():
    env = cap.GaussianClasses(seed=1)
    shrunk = copy.copy(env)
    shrunk.regions = env.regions * [1, 1.5]
    changing = cap.ChangingChannels({0: env, 20_000: shrunk, 40_000: env})
    assert measure_reward_share(Trial(changing, cap.default_policy(), 1), 45_000, 50_000) > 0.92


def test_classes_are_learned_though_half_of_all_slots_are_lost():
    class Lossy(cap.GaussianClasses):
        def sample(self, rng, size):
            states, classes = super().sample(rng, size)
            return states, np.column_stack([classes, rng.integers(2, size=size)])

        def reach(self, hidden, units):
            return super().reach(hidden[:, 0], units) * hidden[:, 1]

    assert measure_reward_share(Trial(Lossy(seed=30), cap.default_policy()), 30_000, 50_000) > 0.9


@pytest.mark.parametrize(("start", "end"), [(0, 200), (5_000, 7_000)])
@pytest.mark.parametrize("seed", range(30, 34))
def test_reward_recovers_after_an_outage(start, end, seed):
    env = cap.GaussianClasses(seed=seed)
    changing = cap.ChangingChannels({0: env, start: env.scaled(0), end: env})
    assert (
        measure_reward_share(
            Trial(changing, cap.default_policy(), seed), end + 10_000, end + 20_000
        )
        > 0.97
    )


@pytest.mark.parametrize(
    ("env", "min_share"), [(cap.GaussianClasses(seed=30), 0.97), (cap.MuMimo(), 0.83)]
)
@pytest.mark.parametrize("outlier_slot", [0, 50, 3_000])
def test_reward_recovers_after_an_outlier_state(env, min_share, outlier_slot):
    trial = Trial(env, cap.default_policy()).play(outlier_slot)
    trial.learner.ask(np.full(env.state_dim, 1e6), 0)
    trial.learner.tell(True)
    assert measure_reward_share(trial, 15_000, 25_000) > min_share


def test_hidden_interference_is_tracked_as_well_as_by_olla():
    env = cap.ChangingChannels({0: cap.MuMimo(), 20_000: cap.MuMimo(interference_db=6)})
    ours, olla = (
        measure_reward_share(Trial(env, policy), 20_000, 50_000)
        for policy in (cap.default_policy(), cap.OLLA(0.15, 0.1))
    )
    assert ours > 0.98 * olla


def test_reward_on_a_sharp_single_user_boundary_does_not_degrade():
    trial = Trial(cap.MuMimo(1, n_directions=1, snr_step_db=0.25), cap.default_policy())
    assert measure_reward_share(trial, 40_000, 80_000) > 0.96


def test_states_are_rescaled_after_a_large_shift():
    env, moved = cap.GaussianClasses(seed=30), cap.GaussianClasses(seed=30)
    moved.means = env.means + 1_000
    trial = Trial(cap.ChangingChannels({0: env, 10_000: moved}), cap.default_policy())
    assert measure_reward_share(trial, 30_000, 40_000) > 0.96


@pytest.mark.parametrize(
    ("env", "min_share"), [(cap.GaussianClasses(seed=30), 0.97), (cap.MuMimo(), 0.83)]
)
def test_periodic_short_outages_do_not_degrade_the_models(env, min_share):
    changing = cap.ChangingChannels({0: env, 950: env.scaled(0)}, period=1_000)
    assert measure_reward_share(Trial(changing, cap.default_policy()), 20_000, 30_000) > min_share


class OneLink(cap.Channels):
    """Shannon's formula on the SNR, with no service under `cutoff`, and some reports `missing`."""

    directions, state_dim = np.ones((1, 1)), 1

    def __init__(self, cutoff=-99, missing=0.0, max_rate=9.0):
        self.cutoff, self.missing, self.max_rate = cutoff, missing, max_rate

    def sample(self, rng, size):
        snr_db = rng.uniform(-5, 25, size)
        return np.where(rng.random(size) < self.missing, -999, snr_db)[:, None], snr_db

    def reach(self, snr_db, units):
        return (np.log2(1 + 10 ** (snr_db / 10)) * (snr_db > self.cutoff)).clip(max=self.max_rate)


@pytest.mark.parametrize(
    ("options", "min_share"),
    [({"cutoff": 1}, 0.88), ({"missing": 0.08}, 0.83), ({"max_rate": 4.0}, 0.93)],
)
def test_cutoffs_sentinels_and_saturation_do_not_degrade_other_states(options, min_share):
    assert (
        measure_reward_share(Trial(OneLink(**options), cap.default_policy(), 30), 20_000, 40_000)
        > min_share
    )


def test_the_top_rate_of_a_coarse_table_is_sustained_after_an_increase():
    learner, table, sent = cap.default_policy().start([[1.0]], 11), np.array([1, 2, 5.5, 11]), []
    for t in range(20_000):
        sent.append(table[table <= learner.ask([1.0], 0)].max(initial=1))
        learner.tell(sent[-1] <= (3 if t < 5_000 else 12), rate=sent[-1])
    assert np.mean(sent[-8_000:]) > 10.5
