"""Channels whose classes and capacity regions change: in steps, by drift, or periodically."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netbandits.core.policy import NEVER
from netbandits.core.validation import validate_flag, validate_integer
from netbandits.extensions.nonstationary.schedule import StageSchedule
from netbandits.jit.arrays import Floats, Generator, Ints
from netbandits.papers.tariq2019.channels import Channels


class ChangingChannels(StageSchedule, Channels):
    """A sequence of channel models. The genie of Eq. (4) knows each slot's region.

    Parameters
    ----------
    stages
        Environments, keyed by the number of slots played before each starts:
        ``{0: env, 5000: env.scaled(0.7)}``. All must have the same `directions` and `state_dim`.
    period
        If given, the stages repeat after this many slots. Otherwise the last stage never ends.
    gradual
        If True, each stage is linearly interpolated with the next. Both are sampled with common
        random numbers, and the slot's state and boundary are weighted means of the two samples.
        An interpolated region can be slightly non-convex, unless both have the same shape.
    """

    def __init__(
        self, stages: Mapping[int, Channels], period: int | None = None, gradual: bool = False
    ) -> None:
        self.stages = self._set_schedule(stages, period)
        _validate_stages(self.stages)
        self.gradual = validate_flag("gradual", gradual)
        self.directions, self.state_dim = self.stages[0].directions, self.stages[0].state_dim
        self.max_rate = max(stage.max_rate for stage in self.stages)

    def __repr__(self) -> str:
        suffix = ", gradual" if self.gradual else ""
        return f"ChangingChannels({self.stages[0]!r}, {self._format_schedule()}{suffix})"

    def sample(self, rng: Generator, size: int, played: int = 0) -> tuple[Floats, Any]:
        """Draw `size` independent samples of the one slot that follows `played` slots."""
        return self._sample_slots(rng, np.full(size, played))

    def sample_block(self, rng: Generator, size: int, first_slot: int) -> tuple[Floats, Any]:
        return self._sample_slots(rng, first_slot + np.arange(size))

    def _sample_slots(self, rng: Generator, slots_played: Ints) -> tuple[Floats, Any]:
        """Draw a channel state and a region for each entry of `slots_played`."""
        stage_indices, offsets = self._locate_stage(slots_played)
        is_final = (stage_indices == len(self.stages) - 1) & (self.period == NEVER)
        progress = offsets / self._compute_stage_lengths()[stage_indices]
        next_weights = np.where(is_final, 0, progress * self.gradual)
        states, components = np.zeros((len(slots_played), self.state_dim)), []
        for index in np.unique(stage_indices).tolist():
            rows = np.flatnonzero(stage_indices == index)
            sources = [(index, 1 - next_weights[rows], rng)]
            if next_weights[rows].any():  # a copy of `rng` gives common random numbers
                sources.append((index + 1, next_weights[rows], copy.deepcopy(rng)))
            for source_index, weights, source_rng in sources:
                stage = self.stages[source_index % len(self.stages)]
                stage_states, regions = stage.sample(source_rng, len(rows))
                states[rows] += weights[:, None] * stage_states
                components.append((stage, rows, weights, regions))
        return states, _InterpolatedRegions(components, np.arange(len(states)))

    def reach(self, hidden: Any, units: Floats) -> Floats:
        boundaries = np.zeros(len(units))
        for stage, rows, weights, regions in hidden.components:
            positions = np.searchsorted(rows, hidden.rows).clip(max=len(rows) - 1)
            mask = (rows[positions] == hidden.rows) & (weights[positions] > 0)
            if mask.any():
                selected = positions[mask]
                boundaries[mask] += weights[selected] * stage.reach(regions[selected], units[mask])
        return boundaries


@dataclass(eq=False)
class _InterpolatedRegions:
    """The capacity regions of the selected `rows` of a sample. It is indexed like an array.

    Each of `components` is (stage, its rows of the sample, their weights, their regions). The
    stages may represent regions differently, so these cannot be stacked in one array.
    """

    components: list[tuple[Channels, Ints, Floats, Any]]
    rows: Ints

    def __getitem__(self, index: Any) -> _InterpolatedRegions:
        return _InterpolatedRegions(self.components, self.rows[index])

    def __len__(self) -> int:
        return len(self.rows)


def drift(before: Channels, after: Channels, slots: int) -> ChangingChannels:
    """Interpolate states and regions from `before` to `after` over `slots` slots, then hold."""
    return ChangingChannels({0: before, validate_integer("slots", slots): after}, gradual=True)


def daily_cycle(night: Channels, day: Channels, period: int) -> ChangingChannels:
    """Interpolate states and regions from `night` to `day` and back, every `period` slots."""
    period = validate_integer("period", period, low=2)
    return ChangingChannels({0: night, period // 2: day}, period, gradual=True)


def _validate_stages(stages: list[Channels]) -> None:
    """Raise unless all `stages` are stationary channels with equal directions and `state_dim`."""
    for stage in stages:
        if not isinstance(stage, Channels) or type(stage).sample_block is not Channels.sample_block:
            raise TypeError(
                f"a stage is a {type(stage).__name__}; pass channels that do not change, "
                "such as GaussianClasses or MuMimo"
            )
        if stage.state_dim != stages[0].state_dim or not np.array_equal(
            stage.directions, stages[0].directions
        ):
            raise ValueError(
                f"every stage must have the same directions and state_dim, but {stage!r} differs "
                f"from {stages[0]!r}"
            )
