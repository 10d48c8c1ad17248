"""Markov links whose chains change: steps, outages and repairs, drift, and daily cycles."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netbandits.core.policy import NEVER
from netbandits.core.validation import (
    MAX_VALUE,
    validate_finite_array,
    validate_integer,
    validate_number,
)
from netbandits.extensions.nonstationary.schedule import MAX_STAGES
from netbandits.extensions.nonstationary.staged_links import StagedLinks
from netbandits.jit.arrays import Floats, Ints, Seed, copy_readonly
from netbandits.jit.dispatch import compile_native
from netbandits.papers.gai2012.links import LinkEpisode, get_link_policy
from netbandits.papers.gai2012.markov import MAX_ENTRIES, MarkovLinks, MarkovProcess
from netbandits.papers.gai2012.value_validator import MAX_STATES


class ChangingLinks(StagedLinks):
    """Links that follow a sequence of Markov models.

    Each link keeps its state across a change, so a burst continues into the next stage.

    Parameters
    ----------
    stages
        `MarkovLinks` or `IIDLinks`, keyed by the number of slots played before each starts:
        ``{0: before, 5000: after}``. All must have the same action set and numbers of states.
    period
        If given, the stages repeat after this many slots. Otherwise the last stage never ends.
    """

    def __init__(self, stages: Mapping[int, MarkovLinks], period: int | None = None) -> None:
        self.stages = self._set_schedule(stages, period)
        _validate_stages(self.stages, len(self.stages))
        super().__init__(self.stages[0].actions)
        self.expected = copy_readonly([stage.means for stage in self.stages])
        self.continuous = next((stage.continuous for stage in self.stages if stage.continuous), "")
        sorted_values = np.sort(np.hstack([stage.values for stage in self.stages]))
        if (np.diff(sorted_values) != 0).sum(axis=1).max() >= MAX_STATES:
            self.continuous = self.continuous or "the links' values drift"

    def __repr__(self) -> str:
        return f"ChangingLinks({self.stages[0]!r}, {self._format_schedule()})"

    def best_action(self) -> Ints:
        """Return the best fixed action in the long run: over a period, or in the last stage."""
        return self.actions.best(self.sum_means(self.period) / self.period)

    @functools.cached_property
    def _value_bounds(self) -> Floats:
        bounds = np.array([stage.extremes() for stage in self.stages])
        return np.stack([bounds[..., 0].min(axis=0), bounds[..., 1].max(axis=0)], axis=1)

    def create_process(self, seed: int) -> MarkovProcess:
        return self.stages[0].create_process(seed)

    def start_episode(self, seed: int, policy: Any = None, **recording_options: Any) -> LinkEpisode:
        return _ChangingLinksEpisode(self, seed, get_link_policy(policy), **recording_options)


@compile_native
def _propagate_distributions(process: MarkovProcess) -> None:
    """Store each restless link's current distribution, before a change of chains."""
    scalars, n_states = process.scalars[0], process.n_states
    for link in range(0 if process.rested else len(process.rows)):
        state = process.rows[link] - link * (n_states + 1)
        gap = scalars.t - (scalars.change_slot if state == n_states else process.last_slots[link])
        if gap:
            capped_gap = min(gap, process.mixing_time + 1)
            buffer = process.compute_distribution(np.uint64(link), state, capped_gap)
        for b in range(n_states):
            process.initial_distributions[link, b] = (
                process.distributions[buffer, b] if gap else 1.0 * (b == state)
            )
        # A last slot of -1 makes the next play call `advance_over_gap`.
        process.rows[link], process.last_slots[link] = link * (n_states + 1) + n_states, -1
    scalars.change_slot = scalars.t


class _ChangingLinksEpisode(LinkEpisode):
    """Ends each batch at a stage boundary, and there replaces the process's chains."""

    def __init__(self, env: ChangingLinks, *arguments: Any, **recording_options: Any) -> None:
        super().__init__(env, *arguments, **recording_options)
        self._stage_lengths = env._compute_stage_lengths().tolist()
        self._stage_index, self._stage_end = 0, self._stage_lengths[0]
        self._propagate_distributions = _propagate_distributions.bind(self.compiled.process)

    def prepare_batch(self) -> int:
        t = self.t
        if t == self._stage_end:
            self._propagate_distributions(self.compiled.process)
            self._stage_index = (self._stage_index + 1) % len(self._stage_lengths)
            self._stage_end += self._stage_lengths[self._stage_index]
            process = self._env.stages[self._stage_index].resume_process(self.compiled.process)
            self.compiled = self.compiled._replace(process=process)
        return min(self._stage_end - t, super().prepare_batch())


def drift(before: MarkovLinks, after: MarkovLinks, slots: int, steps: int = 100) -> ChangingLinks:
    """Interpolate chains and values linearly from `before` to `after`, then hold them.

    The change takes `slots` slots, in `steps` equal steps. Both must have the same noise.
    """
    slots = validate_integer("slots", slots)
    steps = min(validate_integer("steps", steps), slots)
    _validate_stages([before, after], steps + 1)
    return ChangingLinks(
        {slots * k // steps: _interpolate_links(before, after, k / steps) for k in range(steps + 1)}
    )


def daily_cycle(
    night: MarkovLinks, day: MarkovLinks, period: int, steps: int = 96
) -> ChangingLinks:
    """Interpolate chains and values from `night` to `day` and back, every `period` slots.

    In step k the weight of `day` is (1 - cos(2πk / steps)) / 2. Both must have the same noise.
    """
    period = validate_integer("period", period)
    steps = min(validate_integer("steps", steps), period)
    _validate_stages([night, day], steps)
    weights = (1 - np.cos(2 * np.pi * np.arange(steps) / steps)) / 2
    return ChangingLinks(
        {period * k // steps: _interpolate_links(night, day, weights[k]) for k in range(steps)},
        period,
    )


def outages(
    env: MarkovLinks, spells: Iterable[tuple[int, int, int]], value: float
) -> ChangingLinks:
    """Return `env` with outages, during which a link has `value` in every state.

    Each of `spells` is ``(link number, start, end)``: the link is down in slots `start` + 1 to
    `end`. `random_spells` generates them. The noise of `env` also multiplies `value`.
    """
    value = validate_number("value", value, -MAX_VALUE)
    links, starts, ends = _validate_spells(spells).T
    change_slots = np.unique(np.r_[0, starts, ends])
    _validate_stages([env], len(change_slots))
    env.actions.validate_links(np.unique(links), "the spells' links")
    # Spells may overlap, so count the active ones in each stage.
    increments = np.zeros((len(change_slots), env.actions.n_links), np.int64)
    np.add.at(increments, (change_slots.searchsorted(starts), links), 1)
    np.add.at(increments, (change_slots.searchsorted(ends), links), -1)
    masks = zip(change_slots.tolist(), increments.cumsum(axis=0) > 0, strict=True)
    return ChangingLinks(
        {
            t: env.replace_chains(np.where(is_down[:, None], value, env.values))
            for t, is_down in masks
        }
    )


def random_spells(
    n_links: int, horizon: int, mean_up: float, mean_down: float, seed: Seed = 0
) -> list[tuple[int, int, int]]:
    """Generate spells for `outages` that start before `horizon`.

    Each link starts up. Its up and down times are geometric, with means of `mean_up` and
    `mean_down` slots.
    """
    n_links, horizon = validate_integer("n_links", n_links), validate_integer("horizon", horizon)
    failure_probability = 1 / validate_number("mean_up", mean_up, 1)
    repair_probability = 1 / validate_number("mean_down", mean_down, 1)
    if 2 * n_links * horizon / (mean_up + mean_down) > MAX_STAGES:
        raise ValueError(
            f"mean_up={mean_up:g} and mean_down={mean_down:g} would give over {MAX_STAGES:,} "
            f"changes on {n_links:,} links in {horizon:,} slots; increase mean_up"
        )
    rng, spells = np.random.default_rng(seed), []
    for link in range(n_links):
        end = 0
        while (start := end + int(rng.geometric(failure_probability))) < horizon:
            end = start + int(rng.geometric(repair_probability))
            spells.append((link, start, end))
    return spells


def _validate_spells(spells: Iterable[tuple[int, int, int]]) -> Ints:
    """Return `spells` as an integer array of shape (spells, 3)."""
    table = validate_finite_array("spells", list(spells) or np.empty((0, 3)))
    if (
        table.shape[1:] != (3,)
        or (table % 1).any()
        or (table[:, 1] < 0).any()
        or (table[:, 2] <= table[:, 1]).any()
    ):
        raise ValueError("each spell must be integers (link, start, end), with 0 <= start < end")
    return table.clip(-NEVER, NEVER).astype(np.int64)


def _interpolate_links(first: MarkovLinks, last: MarkovLinks, weight: float) -> MarkovLinks:
    """Return links whose transitions and values are (1 - weight) * first + weight * last."""
    if first.noise != last.noise:
        raise ValueError(
            f"the two environments have different noise, ({first.noise.format_arguments()}) and "
            f"({last.noise.format_arguments()}); use the same noise for both, or use ChangingLinks"
        )
    pairs = (first.transitions, last.transitions), (first.values, last.values)
    # At a weight of 1, rounding could put a value just outside a policy's `value_range`.
    transitions, values = (a + weight * (b - a) if weight < 1 else b for a, b in pairs)
    return first.replace_chains(values, transitions)


def _validate_stages(stages: list[MarkovLinks], stage_count: int) -> None:
    """Raise unless `stages` are compatible, and `stage_count` of their size are within limits."""
    first = stages[0]
    for stage in stages:
        if not isinstance(stage, MarkovLinks):
            raise TypeError(f"a stage is a {type(stage).__name__}; pass MarkovLinks or IIDLinks")
        if (
            stage.actions is not first.actions
            and stage.actions.get_identity() != first.actions.get_identity()
        ):
            raise ValueError(
                f"every stage must have the same action set and weights, but {stage.actions!r} "
                f"differs from {first.actions!r}"
            )
        if stage.rested != first.rested or (stage.n_states != first.n_states).any():
            raise ValueError(
                "each link must have the same number of states, and the same value of rested, in "
                f"every stage, but {stage!r} differs from {first!r}"
            )
    if stage_count > MAX_STAGES or stage_count * first.transitions.size > MAX_ENTRIES:
        raise ValueError(
            f"{stage_count:,} stages are too many: the limits are {MAX_STAGES:,} stages, and "
            f"{MAX_ENTRIES:,} for stages × links × states²"
        )
