"""Detect an outage, of all directions or of one, so that the models do not learn from it.

After a run of failures that is too improbable under the models, outcomes are withheld from them.
Half of the slots then send the normal rate, which succeeds once the outage ends. The others send
far lower rates. If only those succeed, the boundary has fallen, and the models resume learning.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import OUTAGE
from netbandits.jit.arrays import Floats
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

# The columns of `OutageDetector.statistics`.
(
    SURPRISAL,  # the negative log likelihood of the current run of failures
    LOW_SUCCESSES,  # successes at low rates during this outage
    COOLDOWN,  # successes still needed before another outage can be declared
) = range(3)


@mark_trusted
class OutageDetector(NamedTuple):
    """Row 0 of `statistics` is for all directions together, and row 1 + d is for direction d."""

    statistics: Floats

    def is_in_outage(self, direction: int) -> bool:
        """Return whether `direction` is in outage, alone or with all the others."""
        surprisal = max(self.statistics[0, SURPRISAL], self.statistics[1 + direction, SURPRISAL])
        return surprisal > OUTAGE.surprisal_threshold

    def sample_backoff(self, direction: int, rng: RandomStream) -> float:
        """Return the amount by which to lower this slot's level."""
        if self.is_in_outage(direction) and rng.uniform() < 0.5:
            return OUTAGE.min_backoff / (1 - rng.uniform())
        return 0.0

    def record_outcome(self, direction: int, success: bool, likelihood: float) -> None:
        """Record an outcome outside an outage, to which the active model gave `likelihood`."""
        for index in (0, 1 + direction):
            row = self.statistics[index]
            row[COOLDOWN] = max(row[COOLDOWN] - success, 0)
            row[SURPRISAL] = (
                0.0 if success or row[COOLDOWN] else row[SURPRISAL] - math.log(likelihood)
            )

    def record_outage_success(self, direction: int, backoff: float) -> None:
        """Record a success during an outage, at a level `backoff` below the normal one."""
        for index in (0, 1 + direction):
            row = self.statistics[index]
            if backoff > OUTAGE.min_backoff / 2 and row[SURPRISAL] > OUTAGE.surprisal_threshold:
                row[LOW_SUCCESSES] += 1
                if row[LOW_SUCCESSES] < OUTAGE.low_successes:
                    continue
                row[COOLDOWN] = OUTAGE.cooldown_successes
            row[SURPRISAL] = row[LOW_SUCCESSES] = 0.0
        if self.statistics[0, COOLDOWN]:
            self.statistics[1:, SURPRISAL] = 0.0


def create_outage_detector(n_directions: int) -> OutageDetector:
    """Create a detector that has seen no failures."""
    return OutageDetector(np.zeros((1 + n_directions, COOLDOWN + 1)))
