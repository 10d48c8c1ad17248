"""Standardise the entries of channel states, so that the learner is independent of their units."""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import SCALING
from netbandits.jit.arrays import Arrays, Bools, Floats
from netbandits.jit.state_types import mark_trusted

GATE_ROW, NETWORK_ROW = range(2)
_TINY = 1e-150  # keeps logarithms and reciprocals finite


@mark_trusted
class Scaler(NamedTuple):
    """A feature is (entry - centre) * scale, clipped.

    The step model's gate and the slope model's network each have a row. The network's row takes the
    logarithm of a skewed entry first, so that a power in mW serves as well as one in dB.
    """

    centres: Floats  # (2, state_dim)
    scales: Floats  # (2, state_dim): 1 / deviation, or 0 for an entry that has never varied
    uses_log: Bools  # (state_dim,)
    features: Floats  # (2, state_dim): a work array, for the last state

    def transform_state(self, state: Floats, row: int) -> None:
        """Write the features of one state to that `row` of `features`."""
        limit = SCALING.max_scores[row]
        for i in range(len(state)):
            value = math.log(max(state[i], _TINY)) if row and self.uses_log[i] else state[i]
            score = (value - self.centres[row, i]) * self.scales[row, i]
            self.features[row, i] = min(max(score, -limit), limit)

    def transform_batch(self, states: Floats, row: int = GATE_ROW) -> Floats:
        """Return the features of many states; shape (n, state_dim)."""
        values = np.where(self.uses_log, np.log(states.clip(_TINY)), states) if row else states
        limit = SCALING.max_scores[row]
        return ((values - self.centres[row]) * self.scales[row]).clip(-limit, limit)

    def find_miscalibrated(self, states: Floats) -> Bools:
        """Return a mask of the entries whose features are often clipped, or barely vary."""
        features = self.transform_batch(states, NETWORK_ROW)
        clipped_fraction = (np.abs(features) == SCALING.max_scores[NETWORK_ROW]).mean(axis=0)
        return (clipped_fraction > 2 * SCALING.winsorised_fraction) | (
            features.std(axis=0) < 1 / SCALING.max_scores[GATE_ROW]
        )

    def fit_scales(self, states: Floats, all_entries: bool) -> bool:
        """Refit the miscalibrated entries, or all that vary; return whether any changed."""
        entries = np.flatnonzero(
            (self.find_miscalibrated(states) | all_entries) & (np.ptp(states, axis=0) > 0)
        )
        centres, deviations, uses_log = _estimate_scales(states[:, entries])
        has_moved = (abs(centres - self.centres[:, entries]) > deviations / 2) | (
            abs(deviations * self.scales[:, entries] - 1) > 1 / 2
        )
        changed = has_moved[NETWORK_ROW] | all_entries
        self.centres[:, entries[changed]] = centres[:, changed]
        self.scales[:, entries[changed]] = 1 / deviations[:, changed].clip(_TINY)
        self.uses_log[entries[changed]] = uses_log[changed]
        return bool(changed.any())

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        return {"centres": self.centres, "scales": self.scales, "logged": self.uses_log}


def _estimate_scales(states: Floats) -> tuple[Floats, Floats, Bools]:
    """Return robust centres and deviations, shape (2, entries), and the entries to take logs of."""
    ordered = np.sort(states, axis=0)
    tail = max(int(SCALING.winsorised_fraction * len(states)), min(len(states) // 4, 1))
    winsorised = ordered.clip(ordered[tail], ordered[-1 - tail])
    winsorised = np.where(np.ptp(winsorised, axis=0) > 0, winsorised, ordered)
    values = np.array([winsorised, np.log(winsorised.clip(_TINY))])
    centres, deviations = values.mean(axis=1), values.std(axis=1).clip(_TINY)
    scores = (values - centres[:, None]) / deviations[:, None]
    skewness, log_skewness = (scores * scores * scores).mean(axis=1)
    uses_log = (winsorised[0] > 0) & (
        skewness > np.maximum(abs(log_skewness), SCALING.min_log_skewness)
    )
    # A sentinel for missing values may be too common to be winsorised, so fall back on quartiles.
    low, median, high = (values[:, len(states) * k // 4] for k in (1, 2, 3))
    has_sentinel = (deviations > SCALING.max_deviation_in_iqrs * (high - low)) & (high > low)
    centres, deviations = np.where(has_sentinel, [median, high - low], [centres, deviations])
    for array in (centres, deviations):
        array[NETWORK_ROW] = np.where(uses_log, array[NETWORK_ROW], array[GATE_ROW])
    return centres, deviations, uses_log


def create_scaler(state_dim: int) -> Scaler:
    """Create a scaler that maps every state to 0 until it is fitted."""
    centres, scales, features = np.zeros((3, 2, state_dim))
    return Scaler(centres, scales, np.zeros(state_dim, bool), features)
