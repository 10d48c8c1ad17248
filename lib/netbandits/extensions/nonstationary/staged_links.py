"""Regret benchmarks for links whose means are piecewise constant in time."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.policy import NEVER
from netbandits.core.validation import format_value
from netbandits.extensions.nonstationary.schedule import StageSchedule
from netbandits.jit.arrays import Floats
from netbandits.papers.gai2012.links import Links


class StagedLinks(StageSchedule, Links):
    """Links whose means are constant within each stage of a schedule.

    Regret is against the best fixed action in hindsight over the slots played. Dynamic regret is
    against the best action of each stage. A subclass also defines `_value_bounds`, of shape
    (links, 2), as a cached property.

    Attributes
    ----------
    expected
        Shape (stages, links): each link's mean in each stage.
    """

    expected: Floats

    def extremes(self) -> Floats:
        return self._value_bounds  # type: ignore[attr-defined]

    def sum_means(self, slot_count: int) -> Floats:
        """Return each link's mean, summed over the first `slot_count` slots; shape (links,)."""
        return self._sum_over_slots(slot_count, self.expected, self._mean_prefix_sums)

    def means_at(self, t: ArrayLike) -> Floats:
        """Return each link's mean in slot `t`, counted from 1; shape (*t.shape, links)."""
        slots = np.asarray(t)
        is_real = slots.dtype.kind in "iuf"
        if not (is_real and ((slots >= 1) & (slots <= NEVER) & (slots == slots.round())).all()):
            raise ValueError(f"t is {format_value(t)}; slots are integers, counted from 1")
        return self.expected[self._locate_stage(slots.astype(np.int64) - 1)[0]]

    def accumulate_benchmark(self, evaluate: Callable[[Floats], Floats], t: Floats) -> Floats:
        return np.array([evaluate(self.sum_means(int(count))[None])[0] for count in t])

    def compute_benchmarks(self, t: Floats) -> tuple[Floats, Floats]:
        slot_counts = t.astype(int).tolist()
        stage_count = np.searchsorted(self.starts, max(slot_counts, default=0), "right")
        optima, prefix_sums = self._stage_optima
        if len(optima) < stage_count:  # a user's oracle may be slow, so solve only stages reached
            unsolved_means = self.expected[len(optima) : stage_count]
            optima = np.r_[optima, self.actions.compute_best_values(unsolved_means)]
            prefix_sums = self._compute_prefix_sums(optima)
            self._stage_optima = optima, prefix_sums
        dynamic = [self._sum_over_slots(count, optima, prefix_sums) for count in slot_counts]
        return super().compute_benchmarks(t)[0], np.array(dynamic)

    @functools.cached_property
    def _mean_prefix_sums(self) -> Floats:
        return self._compute_prefix_sums(self.expected)

    @functools.cached_property  # so that the environment's fingerprint ignores it
    def _stage_optima(self) -> tuple[Floats, Floats]:
        """The best action's value in each stage solved so far, and the prefix sums of those."""
        return np.empty(0), np.zeros(1)

    def _compute_prefix_sums(self, stage_values: Floats) -> Floats:
        """Return the sum of `stage_values` over all slots before each stage, and then the total."""
        lengths = self._compute_stage_lengths()[: len(stage_values)]
        return np.cumulative_sum((stage_values.T * lengths).T, axis=0, include_initial=True)

    def _sum_over_slots(self, slot_count: int, stage_values: Floats, prefix_sums: Floats) -> Floats:
        """Return the sum of `stage_values` (one per stage) over the first `slot_count` slots."""
        stage, offset = self._locate_stage(slot_count)
        cycle_count = slot_count // self.period
        return cycle_count * prefix_sums[-1] + prefix_sums[stage] + offset * stage_values[stage]
