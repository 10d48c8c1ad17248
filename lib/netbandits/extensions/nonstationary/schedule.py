"""The schedule of stages that changing links, changing channels and traces share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netbandits.core.policy import NEVER
from netbandits.core.validation import format_value, validate_integer
from netbandits.jit.arrays import Ints

MAX_STAGES = 100_000


class StageSchedule:
    """Mixin for an environment whose slots are divided into consecutive stages.

    Attributes
    ----------
    starts
        Shape (stages,): the number of slots played before each stage, ascending from 0.
    period
        The number of slots after which the stages repeat, or `NEVER`.
    """

    starts: Ints
    period: int

    def _set_schedule[Stage](self, stages: Mapping[int, Stage], period: int | None) -> list[Stage]:
        """Validate and set `starts` and `period`, and return the `stages` in order."""
        if not isinstance(stages, Mapping) or 0 not in stages:
            raise ValueError(
                f"stages is {format_value(stages)}; it must be a dict that starts at slot 0, "
                "such as {0: before, 50: after}"
            )
        validate_integer("the number of stages", len(stages), high=MAX_STAGES)
        starts = sorted(validate_integer("a stage's first slot", key, 0, NEVER) for key in stages)
        self.starts = np.array(starts)
        self.period = (
            NEVER if period is None else validate_integer("period", period, starts[-1] + 1, NEVER)
        )
        return [stages[start] for start in starts]

    def _locate_stage(self, slots_played: Any) -> tuple[Any, Any]:
        """Return the index of the stage that follows `slots_played`, and the offset into it.

        `slots_played` is an integer or an integer array, and both results have its shape.
        """
        phase = slots_played % self.period
        stage = np.searchsorted(self.starts, phase, "right") - 1
        return stage, phase - self.starts[stage]

    def _compute_stage_lengths(self) -> Ints:
        """Return the number of slots in each stage."""
        return np.diff(self.starts, append=self.period)

    def _format_schedule(self) -> str:
        """Return the number of stages and the period, for a repr."""
        period = "" if self.period == NEVER else f", period={self.period}"
        return f"{len(self.starts)} stages{period}"
