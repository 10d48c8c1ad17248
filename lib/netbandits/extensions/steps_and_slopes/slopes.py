"""The slope model: the network's smooth boundary, plus a correction from a tracker."""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import INITIAL, SLOPES
from netbandits.extensions.steps_and_slopes.network import Network, create_network
from netbandits.extensions.steps_and_slopes.tracker import (
    LOGISTIC_VARIANCE,
    Tracker,
    compute_backoff,
    compute_sigmoid,
    create_tracker,
)
from netbandits.jit.arrays import Arrays, Floats, Record, allocate_record
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

_TILT_ROW, _FIRST_LOCAL_ROW = 1, 2  # of the tracker


@mark_trusted
class SlopeModel(NamedTuple):
    """The tracker has a local term for each direction, and one group term, the tilt.

    The tilt moves low boundaries relative to high ones, as interference does. A slot first calls
    `predict_boundary`, whose results in `scalars` the other methods read.
    """

    network: Network
    tracker: Tracker
    scalars: Record

    def predict_boundary(self, features: Floats, direction: int) -> None:
        """Set the boundary's `centre` and `width`, and the network's uncorrected ones."""
        scalars = self.scalars[0]
        scalars.network_centre, scalars.network_width = self.network.run_forward(
            features, direction
        )
        scalars.loading = min(
            max(scalars.network_centre - scalars.mean_centre, -SLOPES.max_loading),
            SLOPES.max_loading,
        )
        correction, variance = self.tracker.predict_level(
            _TILT_ROW, scalars.loading, _FIRST_LOCAL_ROW + direction
        )
        scalars.centre = scalars.network_centre + correction
        scalars.width = math.sqrt(
            scalars.network_width**2 + (variance + scalars.mean_variance) / LOGISTIC_VARIANCE
        )

    def compute_sample_weight(self, level: float) -> float:
        """Return the weight of an outcome at `level`: under 1 for low rates, which earn little."""
        return math.exp(min(level - self.scalars[0].mean_level + SLOPES.full_weight_range, 0.0))

    def compute_throughput_level(self) -> float:
        """Return the level of the best rate's expected throughput, which counts its failures."""
        scalars = self.scalars[0]
        return scalars.centre - scalars.width * (compute_backoff(scalars.width, 1.0) + 1)

    def choose_level(self, direction: int, rng: RandomStream) -> float:
        """Return a dithered level below the boundary, or a probe above it."""
        centre, width = self.scalars[0].centre, self.scalars[0].width
        offset = self.tracker.sample_probe_offset(_FIRST_LOCAL_ROW + direction, width, rng)
        if offset:
            return centre + offset
        dither = SLOPES.dither_widths / math.sqrt(
            math.sqrt(1 + self.tracker.scalars[0].t / SLOPES.dither_decay_slots)
        )
        return centre + width * (
            dither * rng.normal() - compute_backoff(width, SLOPES.risk_aversion)
        )

    def learn_outcome(self, direction: int, level: float, success: bool) -> float:
        """Update the network and the tracker; return the outcome's prior likelihood."""
        scalars, counters = self.scalars[0], self.tracker.scalars[0]
        low, high = self.network.compute_noise()
        z = (scalars.centre - level) / scalars.width
        p_inside = compute_sigmoid(z)
        p_success = low + (high - low) * p_inside
        # The derivative is that of the likelihood with respect to p_inside.
        likelihood, derivative = (p_success, high - low) if success else (1 - p_success, low - high)
        weight = self.compute_sample_weight(level)

        variance = min(
            self.network.backpropagate_centre(direction),
            SLOPES.max_variance_ratio * scalars.mean_variance + 1e-12,
        )
        scalars.mean_variance += SLOPES.variance_smoothing * (variance - scalars.mean_variance)
        # The average is of rates, not of their logarithms.
        scalars.mean_level += math.log1p(
            math.expm1(level - scalars.mean_level) / min(counters.t + 1, SLOPES.level_window)
        )
        density = p_inside * (1 - p_inside)
        self.network.update_weights(
            scalars.network_centre,
            p_inside,
            density / scalars.width,
            -density * z * (scalars.network_width / scalars.width) ** 2,
            success,
            weight,
        )

        local_row, previous_alarms = _FIRST_LOCAL_ROW + direction, counters.alarm_count
        self.tracker.advance_slot(local_row, p_inside, success)
        self.tracker.update_terms(
            _TILT_ROW,
            scalars.loading,
            local_row,
            p_inside,
            scalars.width,
            weight * derivative / likelihood,
        )
        scalars.mean_centre += weight * scalars.loading / (counters.t + 10)

        if counters.t % SLOPES.inflation_period == 0:
            age = counters.t + SLOPES.age_offset
            self.network.filter.inflate_covariance(
                1 + SLOPES.inflation_period * SLOPES.forgetting_rate / age,
                SLOPES.inflation_period * SLOPES.process_noise / age**2,
            )
        if counters.alarm_count > previous_alarms:
            self.network.filter.inflate_covariance(
                1.0, SLOPES.alarm_inflation * min(scalars.width, SLOPES.max_alarm_width) ** 2
            )
        return likelihood

    def reset(self, rng: np.random.Generator) -> None:
        """Discard all that was learned."""
        self.network.reset(rng)
        self.tracker.reset()
        self.scalars["mean_centre"] = self.scalars["mean_level"] = INITIAL.level
        self.scalars["mean_variance"] = 1.0

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        return {
            **self.network.filter.get_state_dict(),
            **self.tracker.get_state_dict(),
            "usual_level": self.scalars["mean_level"],
            "usual_centre": self.scalars["mean_centre"],
            "usual_doubt": self.scalars["mean_variance"],
        }


def create_slope_model(directions: Floats, state_dim: int, rng: np.random.Generator) -> SlopeModel:
    """Create an untrained model."""
    model = SlopeModel(
        network=create_network(directions, state_dim),
        tracker=create_tracker(1, len(directions), group_is_tilt=True),
        scalars=allocate_record(
            # Moving averages: of the rate sent, the network's centre, and that centre's variance.
            mean_level=0.0,
            mean_centre=0.0,
            mean_variance=0.0,
            # The results of `predict_boundary`.
            network_centre=0.0,
            network_width=0.0,
            loading=0.0,
            centre=0.0,
            width=0.0,
        ),
    )
    model.reset(rng)
    return model
