"""The work of `StepsAndSlopes` in each slot: two models learn, and the better one chooses."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import expit

from netbandits.extensions.steps_and_slopes.fitting import MAX_CLASSES
from netbandits.extensions.steps_and_slopes.hyperparameters import DIRECTION, INTERVAL, SELECTION
from netbandits.extensions.steps_and_slopes.outages import OutageDetector
from netbandits.extensions.steps_and_slopes.replay_buffer import ReplayBuffer
from netbandits.extensions.steps_and_slopes.scaler import GATE_ROW, NETWORK_ROW, Scaler
from netbandits.extensions.steps_and_slopes.slopes import SlopeModel
from netbandits.extensions.steps_and_slopes.steps import StepModel
from netbandits.extensions.steps_and_slopes.tracker import GLOBAL, LOGISTIC_VARIANCE, MEAN
from netbandits.jit.arrays import Floats, Ints, Record
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import RandomStream


class Ensemble(NamedTuple):
    """The two models, and what they share.

    ``scalars.log_ratio`` is the log likelihood of the step model's predictions minus that of the
    slope model's. The step model is *active* while it is at least 0, and the slope model otherwise.
    """

    rng: RandomStream
    max_rate: float
    buffer: ReplayBuffer
    scaler: Scaler
    steps: StepModel
    slopes: SlopeModel
    outages: OutageDetector
    play_counts: Floats  # of each direction, discounted
    scalars: Record

    def is_step_model_active(self) -> bool:
        """Return whether the step model has recently predicted at least as well as the other."""
        return self.scalars[0].log_ratio >= 0

    def find_candidates(self, state: Floats) -> int:
        """Find the step model's candidate classes for `state`, and return their number."""
        self.scaler.transform_state(state, GATE_ROW)
        return self.steps.find_candidates(self.scaler.features[GATE_ROW])

    def predict_slopes(self, state: Floats, direction: int) -> None:
        """Run the slope model's prediction for `state` and `direction`."""
        self.scaler.transform_state(state, NETWORK_ROW)
        self.slopes.predict_boundary(self.scaler.features[NETWORK_ROW], direction)

    def train_slopes(self, state: Floats, direction: int, level: float, success: bool) -> float:
        """Train the slope model on one slot, and return the outcome's prior likelihood."""
        self.predict_slopes(state, direction)
        return self.slopes.learn_outcome(direction, level, success)

    def pick(self, state: Floats, direction_weights: Floats) -> int:
        """Return the direction with the highest weighted rate, after an exploration bonus."""
        uses_steps = self.is_step_model_active()
        n_candidates = self.find_candidates(state) if uses_steps else 0
        self.scaler.transform_state(state, NETWORK_ROW)
        best, best_score = 0, -np.inf
        for direction in range(len(direction_weights)):
            level = 0.0
            if uses_steps:
                self.steps.predict_boundaries(n_candidates, direction)
                level = self.steps.compute_optimistic_level(n_candidates)
            elif direction_weights[direction]:
                self.slopes.predict_boundary(self.scaler.features[NETWORK_ROW], direction)
                level = self.slopes.compute_throughput_level()
            uncertainty = 1 / math.sqrt(self.play_counts[direction] + 1)
            level += uncertainty * (DIRECTION.bonus + DIRECTION.noise_scale * self.rng.normal())
            level -= (
                DIRECTION.outage_penalty
                * self.outages.is_in_outage(direction)
                * (self.rng.below(DIRECTION.outage_retry_period) > 0)
            )
            score = math.log(direction_weights[direction] + 1e-300) + level  # finite at weight 0
            if score > best_score:
                best, best_score = direction, score
        return best

    def choose(self, state: Floats, direction: int) -> float:
        """Return the magnitude of the rate to send."""
        # The inactive model chooses occasionally, so that it is also evaluated at its own rates.
        p_swap = SELECTION.inactive_model_rate / math.sqrt(self.buffer.scalars[0].t + 1)
        if self.is_step_model_active() != (self.rng.uniform() < p_swap):
            n_candidates = self.find_candidates(state)
            self.steps.predict_boundaries(n_candidates, direction)
            level = self.steps.choose_level(n_candidates, direction, self.rng)
        else:
            self.predict_slopes(state, direction)
            level = self.slopes.choose_level(direction, self.rng)
        level = min(level, 0.0) - self.outages.sample_backoff(direction, self.rng)
        return self.max_rate * math.exp(max(level, SELECTION.min_level))

    def learn(self, state: Floats, direction: int, magnitude: float, success: bool) -> None:
        """Update the models with an outcome and store the slot, unless there is an outage."""
        level = max(math.log(magnitude / self.max_rate), SELECTION.min_level)
        n_candidates = self.find_candidates(state)
        self.steps.predict_boundaries(n_candidates, direction)
        self.play_counts[direction] += 1
        if self.outages.is_in_outage(direction):
            if success:
                self.predict_slopes(state, direction)
                normal_level = (
                    self.steps.compute_min_safe_level(n_candidates)
                    if self.is_step_model_active()
                    else self.slopes.compute_throughput_level()
                )
                self.outages.record_outage_success(direction, min(normal_level, 0.0) - level)
            return

        shift = self.steps.tracker.terms[GLOBAL, MEAN]
        p_inside, step_likelihood = self.steps.learn_outcome(
            n_candidates, direction, level, success
        )
        active_likelihood = step_likelihood
        if (
            self.scalars[0].log_ratio < SELECTION.subsampling_log_ratio
            or p_inside < SELECTION.informative_probability
            or self.rng.below(SELECTION.subsampling_period) == 0
        ):
            slope_likelihood = self.train_slopes(state, direction, level, success)
            self.update_log_ratio(
                self.slopes.compute_sample_weight(level)
                * math.log(step_likelihood / slope_likelihood)
            )
            active_likelihood = step_likelihood if self.is_step_model_active() else slope_likelihood
        self.outages.record_outcome(direction, success, active_likelihood)

        if self.buffer.scalars[0].t % DIRECTION.count_decay_period == 0:
            for i in range(len(self.play_counts)):
                self.play_counts[i] *= DIRECTION.count_decay
        shift_variance = self.steps.tracker.predict_variance(GLOBAL, GLOBAL)
        if self.is_step_model_active() and shift_variance >= SELECTION.max_shift_variance:
            shift = np.nan
        self.buffer.add_slot(state, direction, level, success, shift, step_likelihood, p_inside)

    def update_log_ratio(self, increment: float) -> None:
        """Add `increment` to the log likelihood ratio, with hysteresis where its sign changes."""
        ratio = self.scalars[0].log_ratio + increment
        if (ratio >= 0) != self.is_step_model_active():
            ratio += math.copysign(SELECTION.hysteresis, ratio)
        self.scalars[0].log_ratio = min(
            max(ratio, -SELECTION.max_log_ratio), SELECTION.max_log_ratio
        )

    def classify(self, states: Floats) -> Ints:
        """Return the step model's likeliest class for each state."""
        gate = self.steps.get_gate()
        return (self.scaler.transform_batch(states) @ gate[:, :-1].T + gate[:, -1]).argmax(axis=1)

    def boundaries(self, state: Floats) -> Floats:
        """Return each boundary's median, and the ends of its 95% interval; shape (3, D)."""
        mixtures = np.zeros((3, len(self.play_counts), MAX_CLASSES))
        weights, centres, widths = mixtures[..., : _fill_mixtures(self, state, mixtures)]
        probabilities = np.array([[0.5], [0.025], [0.975]])
        # Invert each mixture's distribution function by bisection.
        levels = np.full((3, len(centres)), 2 * SELECTION.min_level)
        for step in -SELECTION.min_level / 2.0 ** np.arange(40):
            cdf = (weights * expit(((levels + step)[..., None] - centres) / widths)).sum(axis=-1)
            levels += step * (cdf < probabilities)
        if not self.is_step_model_active():
            median, _, high = levels
            high[:] = np.minimum(
                median + INTERVAL.upper_stretch * (high - median), max(median.max(), 0.0)
            )
        return self.max_rate * np.exp(levels)


@compile_native
def _fill_mixtures(ensemble: Ensemble, state: Floats, mixtures: Floats) -> int:
    """Write each boundary's mixture of logistic distributions; return its number of components.

    `mixtures` has shape (3, D, MAX_CLASSES), for the components' weights, centres and widths.
    """
    steps, slopes = ensemble.steps, ensemble.slopes
    weights, centres, widths = mixtures[0], mixtures[1], mixtures[2]
    if ensemble.is_step_model_active():
        n_candidates = ensemble.find_candidates(state)
        for direction in range(len(weights)):
            steps.predict_boundaries(n_candidates, direction)
            for j in range(n_candidates):
                weights[direction, j] = steps.probabilities[j]
                centres[direction, j] = steps.centres[j]
                widths[direction, j] = (
                    INTERVAL.step_inflation * steps.widths[j] + INTERVAL.min_width
                )
        return n_candidates
    scalars = slopes.scalars[0]
    for direction in range(len(weights)):
        ensemble.predict_slopes(state, direction)
        # The predicted width already includes the network's mean variance.
        excess = max(slopes.network.backpropagate_centre(direction) - scalars.mean_variance, 0.0)
        width = math.sqrt(scalars.width**2 + excess / LOGISTIC_VARIANCE)
        weights[direction, 0] = 1.0
        centres[direction, 0] = scalars.centre - INTERVAL.centre_bias * scalars.width
        widths[direction, 0] = (INTERVAL.slope_inflation * width + INTERVAL.min_width) / max(
            slopes.compute_sample_weight(scalars.centre), INTERVAL.min_sample_weight
        )
    return 1
