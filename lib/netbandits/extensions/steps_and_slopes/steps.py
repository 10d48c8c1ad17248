"""The step model: a linear gate classifies the state, and each class has constant boundaries."""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.fitting import MAX_CLASSES, Fit
from netbandits.extensions.steps_and_slopes.hyperparameters import STEPS
from netbandits.extensions.steps_and_slopes.tracker import (
    CUMULATIVE_NOISE,
    GLOBAL,
    GROUP,
    LOCAL,
    LOGISTIC_VARIANCE,
    MEAN,
    NOISE_AT_UPDATE,
    NOISE_RATE,
    TERM_COUNT,
    VARIANCE,
    Tracker,
    compute_backoff,
    compute_sigmoid,
    create_tracker,
)
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_indices
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class StepModel(NamedTuple):
    """The tracker has a group term for each class, and a local term for each class and direction.

    A slot calls `find_candidates`, then `predict_boundaries`. They fill the first `n_candidates`
    entries of the work arrays, which the other methods read. `j` is an index into those.
    """

    n_classes: Ints  # (1,)
    gate: Floats  # (MAX_CLASSES, state_dim + 1); the last column is the bias
    noise: Floats  # (2,)
    noise_counts: Floats  # (2,): the outcomes in each moving average
    tracker: Tracker
    # Work arrays, with an entry for each candidate class of the last state.
    candidates: Ints
    probabilities: Floats
    centres: Floats
    widths: Floats
    p_insides: Floats

    def find_candidates(self, features: Floats) -> int:
        """Fill `candidates` and `probabilities` with the likely classes; return their number."""
        max_logit = -np.inf
        for k in range(self.n_classes[0]):
            logit = self.gate[k, -1]
            for i in range(len(features)):
                logit += self.gate[k, i] * features[i]
            self.probabilities[k] = logit
            max_logit = max(max_logit, logit)
        total, n_candidates = 0.0, 0
        for k in range(self.n_classes[0]):
            if self.probabilities[k] - max_logit > STEPS.min_log_odds:
                self.candidates[n_candidates] = k
                self.probabilities[n_candidates] = math.exp(self.probabilities[k] - max_logit)
                total += self.probabilities[n_candidates]
                n_candidates += 1
        for j in range(n_candidates):
            self.probabilities[j] /= total
        return n_candidates

    def get_group_row(self, j: int) -> int:
        """Return the tracker's row for candidate `j`."""
        return 1 + self.candidates[j]

    def get_local_row(self, j: int, direction: int) -> int:
        """Return the tracker's row for candidate `j` in `direction`."""
        return self.get_group_row(j) + MAX_CLASSES * (1 + direction)

    def predict_boundaries(self, n_candidates: int, direction: int) -> None:
        """Fill `centres` and `widths` with the candidates' boundaries in `direction`."""
        for j in range(n_candidates):
            self.centres[j], variance = self.tracker.predict_level(
                self.get_group_row(j), 1.0, self.get_local_row(j, direction)
            )
            self.widths[j] = math.sqrt(variance / LOGISTIC_VARIANCE) + STEPS.min_width

    def compute_p_inside(self, n_candidates: int, level: float) -> float:
        """Return the probability that `level` is within the boundary, and fill `p_insides`."""
        total = 0.0
        for j in range(n_candidates):
            self.p_insides[j] = compute_sigmoid((self.centres[j] - level) / self.widths[j])
            total += self.probabilities[j] * self.p_insides[j]
        return total

    def compute_safe_level(self, j: int) -> float:
        """Return the level to send if the state is of candidate `j`."""
        width = self.widths[j]
        return self.centres[j] - width * compute_backoff(width, STEPS.risk_aversion)

    def compute_min_safe_level(self, n_candidates: int) -> float:
        """Return the lowest safe level of the candidates whose probability is not negligible."""
        lowest = np.inf
        for j in range(n_candidates):
            if self.probabilities[j] > STEPS.min_class_probability:
                lowest = min(lowest, self.compute_safe_level(j))
        return lowest

    def compute_optimistic_level(self, n_candidates: int) -> float:
        """Return the mean over the candidates of the boundary's centre plus one width."""
        total = 0.0
        for j in range(n_candidates):
            total += self.probabilities[j] * (self.centres[j] + self.widths[j])
        return total

    def choose_level(self, n_candidates: int, direction: int, rng: RandomStream) -> float:
        """Choose a candidate; return its safe level, or a probe or a test of its boundary."""
        best, best_reward = 0, -1.0
        sampled, uniform = 0, rng.uniform()
        for j in range(n_candidates if n_candidates > 1 else 0):
            level = self.compute_safe_level(j)
            reward = math.exp(level) * self.compute_p_inside(n_candidates, level)
            if reward > best_reward:
                best, best_reward = j, reward
            if uniform >= 0:
                sampled, uniform = j, uniform - self.probabilities[j]
        # A safe rate also succeeds in a better class, so only a higher rate can correct the gate.
        best = sampled if self.centres[sampled] > self.centres[best] else best
        centre, width = self.centres[best], self.widths[best]
        offset = self.tracker.sample_probe_offset(self.get_local_row(best, direction), width, rng)
        if offset:
            return centre + offset
        if rng.uniform() < STEPS.test_rate * width:
            return centre - width * (
                STEPS.test_backoff_mean + STEPS.test_backoff_deviation * rng.normal()
            )
        return self.compute_safe_level(best)

    def learn_outcome(
        self, n_candidates: int, direction: int, level: float, success: bool
    ) -> tuple[float, float]:
        """Update the tracker and the noise; return the prior p_inside and outcome likelihood."""
        p_inside = self.compute_p_inside(n_candidates, level)
        contrast = self.noise[1] - self.noise[0]
        p_success = self.noise[0] + contrast * p_inside
        # The derivative is that of the likelihood with respect to p_inside.
        likelihood, derivative = (p_success, contrast) if success else (1 - p_success, -contrast)
        likeliest = 0
        for j in range(n_candidates):
            likeliest = j if self.probabilities[j] > self.probabilities[likeliest] else likeliest
        self.tracker.advance_slot(self.get_local_row(likeliest, direction), p_inside, success)
        for j in range(n_candidates):
            if self.probabilities[j] > STEPS.min_class_probability:
                self.tracker.update_terms(
                    self.get_group_row(j),
                    1.0,
                    self.get_local_row(j, direction),
                    self.p_insides[j],
                    self.widths[j],
                    self.probabilities[j] * derivative / likelihood,
                )
        if not 1 - STEPS.noise_certainty < p_inside < STEPS.noise_certainty:
            side = int(p_inside > 0.5)
            self.noise_counts[side] = min(self.noise_counts[side] + 1, STEPS.noise_windows[side])
            mean = self.noise[side] + (success - self.noise[side]) / self.noise_counts[side]
            self.noise[side] = min(max(mean, STEPS.min_noise[side]), STEPS.max_noise[side])
        return p_inside, likelihood

    def get_gate(self) -> Floats:
        """Return a view of the gate's rows for the classes in use; shape (K, state_dim + 1)."""
        return self.gate[: self.n_classes[0]]

    def apply_fit(self, fit: Fit, window_length: int) -> None:
        """Replace the gate and the boundaries with a fit to the last `window_length` slots."""
        terms, scopes = self.tracker.terms, self.tracker.scopes
        n_directions, n_classes, _ = fit.root_quantiles.shape
        self.n_classes[0] = n_classes
        self.gate[:n_classes] = fit.gate
        scopes[GROUP:, TERM_COUNT] = n_classes, n_classes * n_directions
        low, median, high = 2 * np.log(fit.get_quantiles(STEPS.fit_quantiles) + 1e-9)
        deviation = np.maximum(
            (median - low) / STEPS.fit_quantile_gaps[0],
            (high - median) / STEPS.fit_quantile_gaps[1],
        )
        terms[1:] = 0
        terms[1 : 1 + MAX_CLASSES, NOISE_AT_UPDATE] = scopes[GROUP, CUMULATIVE_NOISE]
        local = terms[1 + MAX_CLASSES :].reshape(n_directions, MAX_CLASSES, -1)[:, :n_classes]
        local[..., NOISE_AT_UPDATE] = scopes[LOCAL, CUMULATIVE_NOISE]
        local[..., MEAN] = (
            np.where(median > -STEPS.min_width, STEPS.saturated_level, median) - terms[GLOBAL, MEAN]
        )
        # A random walk's end differs from its mean over the window by a third of its variance.
        local[..., VARIANCE] = deviation**2 + scopes[LOCAL, NOISE_RATE] * window_length / 3

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps, except the gate."""
        return {"noise": self.noise, "tries": self.noise_counts} | self.tracker.get_state_dict()


def create_step_model(n_directions: int, state_dim: int) -> StepModel:
    """Create a model of one class, whose boundaries have their prior distribution."""
    tracker = create_tracker(MAX_CLASSES, MAX_CLASSES * n_directions, group_is_tilt=False)
    tracker.terms[1 + MAX_CLASSES :, [MEAN, VARIANCE]] = STEPS.prior_mean, STEPS.prior_variance
    return StepModel(
        n_classes=allocate_indices([1], MAX_CLASSES + 1),
        gate=np.zeros((MAX_CLASSES, state_dim + 1)),
        noise=np.array([0.1, 0.9]),
        noise_counts=np.full(2, 100.0),
        tracker=tracker,
        candidates=np.zeros(MAX_CLASSES, np.int64),
        probabilities=np.zeros(MAX_CLASSES),
        centres=np.zeros(MAX_CLASSES),
        widths=np.zeros(MAX_CLASSES),
        p_insides=np.zeros(MAX_CLASSES),
    )
