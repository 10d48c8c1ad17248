import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import capacity as cap
from netbandits import simulate
from netbandits.baselines.rates.zero_forcing import compute_shared_power_boundary
from netbandits.papers.tariq2019.regions import compute_success_probability, sample_unit_vectors


def test_success_probability_is_equation_5():
    probabilities = [compute_success_probability(c, 0.4) for c in (0, 0.2, 0.4, 0.6, 0.9)]
    assert probabilities == pytest.approx([1, 0.95, 0.9, 0.05, 0])


@pytest.mark.parametrize(("k", "n", "separation"), [(4, 2, 0.1), (6, 2, 0.05), (4, 6, 0.02)])
@pytest.mark.parametrize("seed", range(3))
def test_both_separation_conditions_hold(k, n, separation, seed):
    env = cap.GaussianClasses(k, n, seed=seed, separation=separation, max_rate=3)
    rng = np.random.default_rng(0)
    points = 3 * sample_unit_vectors(rng, 200_000, n) * rng.random((200_000, 1)) ** (1 / n)
    inside = (env.regions @ points.T <= 1).all(axis=1)
    norms = np.linalg.norm(env.covariances, 2, axis=(1, 2))
    for i, j in itertools.combinations(range(k), 2):
        assert (inside[i] != inside[j]).mean() > separation - 0.002  # 3 standard errors
        assert np.linalg.norm(env.means[i] - env.means[j]) >= 2 * (norms[i] + norms[j]) - 1e-9
    assert env.boundaries().max() <= 3


def test_states_have_the_mean_and_covariance_of_their_class():
    env = cap.GaussianClasses(3)
    states, classes = env.sample(np.random.default_rng(0), 90_000)
    assert np.cov(states[classes == 1].T) == pytest.approx(env.covariances[1], abs=0.02)
    assert states[classes == 1].mean(axis=0) == pytest.approx(env.means[1], abs=0.02)
    assert (env.classify(states) == classes).mean() > 0.999


@pytest.mark.parametrize(("k", "d"), [(3, 1), (4, 4), (6, 1)])
def test_partitions_are_equally_likely(k, d):
    classes = cap.LinearPartitions(k, 2, d, seed=4).sample(np.random.default_rng(0), 50_000)[1]
    assert np.bincount(classes) / 50_000 == pytest.approx(1 / k, abs=0.02)


def test_regret_floor_is_the_regret_of_the_best_threshold_rule():
    env = cap.GaussianClasses(2, 1, 1, 1, seed=2)
    states, classes = env.sample(np.random.default_rng(1), 400_000)
    low, high = np.sort(env.boundaries()[:, 0])
    truth = env.boundaries()[classes, 0]
    side = np.sign(np.diff(env.means[:, 0]) * np.diff(env.boundaries()[:, 0]))
    p_success = np.vectorize(compute_success_probability)
    rewards = [
        c * p_success(c, np.array([low, high]))[(truth == high).astype(int)] for c in (low, high)
    ]
    thresholds = np.linspace(env.means.min(), env.means.max(), 80)
    best = max(
        np.where(side * (states[:, 0] - threshold) > 0, rewards[1], rewards[0]).mean()
        for threshold in thresholds
    )
    assert env.regret_floor() == pytest.approx(0.9 * truth.mean() - best, rel=0.06)


class ScaledBoundaryPolicy:
    """Sends `factor` times the true boundary, along the direction `offset` rows after the given."""

    def __init__(self, env, factor, offset=0):
        self.env, self.factor, self.offset, self.successes = env, factor, offset, []

    def start(self, directions, max_rate, seed):
        self.boundaries = self.env.boundaries()[0]
        return self

    def ask(self, state, direction):
        row = (direction + self.offset) % 10
        return self.factor * self.boundaries[row] * self.env.directions[row]

    def tell(self, success):
        self.successes.append(success)

    def summary(self):
        return {"successes": np.mean(self.successes)}


@pytest.mark.parametrize(
    ("factor", "offset", "share", "successes"),
    [
        (1, 0, 1, 0.9),
        (0.5, 0, 0.475 / 0.9, 0.95),
        (0, 0, 0, 1),
        (0.99, 5, 0, 0.901),
        (1.01, 5, 0, 0.099),
    ],
)
def test_regret_is_equation_4(factor, offset, share, successes):
    env = cap.GaussianClasses(1)
    results = simulate(env, {"fixed": ScaledBoundaryPolicy(env, factor, offset)}, 3_000)
    regret, reward = results.curves.iloc[-1][["regret", "reward"]]
    assert reward / (reward + regret) == pytest.approx(share)
    assert results.runs["successes"].item() == pytest.approx(successes, abs=0.02)


@given(st.lists(st.floats(1e-6, 1e6), min_size=3, max_size=3), st.integers(0, 99))
def test_shared_power_boundary_uses_exactly_the_power_budget(gains, seed):
    unit = sample_unit_vectors(np.random.default_rng(seed), 1, 3)[0]
    boundary = compute_shared_power_boundary(np.array(gains), unit)
    assert ((2 ** (boundary * unit) - 1) / gains).sum() == pytest.approx(1, abs=1e-6)


def test_zero_forcing_matches_a_worked_example():
    env = cap.MuMimo(channels=[[[1, 0], [1j, 1j]]], snr_db=10 * np.log10(15), snr_step_db=1)
    states, gains = env.sample(np.random.default_rng(0), 1)
    assert gains[0] == pytest.approx([5, 10])  # SNRs of 10 and 20, at 45 degrees
    assert states[0, :2].tolist() == [10, 13]
    assert states[0, 2:] == pytest.approx(0.5, abs=1 / 16 + 1e-9)
    assert env.feedback_limit(100) == pytest.approx(1)


def test_olla_converges_to_its_target_failure_rate():
    learner = cap.OLLA(target=0.3).start([[1.0]], max_rate=20)
    rng, failures = np.random.default_rng(0), []
    for _ in range(5_000):
        failures.append(learner.ask([20.0], 0)[0] > rng.normal(4, 0.5))
        learner.tell(not failures[-1])
    assert np.mean(failures[1_000:]) == pytest.approx(0.3, abs=0.01)


def test_channel_blind_finds_the_best_rate_on_its_grid():
    learner, sent = cap.ChannelBlind().start([[1.0]]), []
    for _ in range(3_000):
        sent.append(learner.ask([0.0], 0)[0])
        learner.tell(sent[-1] < 0.62)
    assert np.median(sent) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cap.GaussianClasses(separation=0.9), "too large"),
        (lambda: cap.GaussianClasses(directions=[[1, 1]]), "unit vector"),
        (lambda: cap.default_policy().start([[0.6, 0.7]]), "unit vector"),
        (lambda: cap.EpochGreedy(2).start([[-1, 0]]), "negative"),
        (lambda: cap.EpochGreedy(2).start([[np.nan, 1]]), "NaN"),
        (lambda: cap.EpochGreedy(2).start([[1.0]]).ask([np.nan], 0), "NaN"),
        (lambda: cap.EpochGreedy(2).start([[1.0]]).ask([1j], 0), "complex"),
        (lambda: cap.EpochGreedy(2).start([[1.0]]).ask([0], 1), "row number"),
        (lambda: cap.EpochGreedy(2).start([[1.0]]).ask([0], [1.0]), "row number"),
        (lambda: cap.EpochGreedy(4, beta=0.5), "beta"),
        (lambda: cap.MuMimo(20, 4), "directions at least"),
        (lambda: cap.GaussianClasses(n_users=10**6), "n_users"),
    ],
)
def test_invalid_arguments_raise_errors_that_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_default_learner_beats_channel_blind_on_measured_channels(measurements):
    with np.load(measurements / "intel5300_csi" / "scaled_csi.npz") as recordings:
        env = cap.MuMimo(channels=np.concatenate(list(recordings.values())))
    reward = simulate(
        env, {"ours": cap.default_policy(), "blind": cap.ChannelBlind()}, 30_000
    ).final("reward")
    assert env.channels.shape == (2_888 * 30, 2, 2)
    assert reward["ours"].item() > 1.15 * reward["blind"].item()
