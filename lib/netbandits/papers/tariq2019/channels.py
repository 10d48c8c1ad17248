"""The base class of channel models: Eq. (5)'s feedback, and Eq. (4)'s regret."""

import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from netbandits.core.blocks import BLOCK_SLOTS, BlockEpisode
from netbandits.core.environment import Environment, MetricsAccumulator
from netbandits.core.loop import LearnerState, PendingRequests
from netbandits.core.validation import format_value, validate_finite_array, validate_number
from netbandits.jit.arrays import AnyArray, Bools, Floats, Generator, Ints, allocate_padded
from netbandits.jit.dispatch import compile_native
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.tariq2019.regions import NOISE, compute_success_probability

_RATE_TOLERANCE = 1e-6  # relative, on a rate's length
_DIRECTION_TOLERANCE = 10 * _RATE_TOLERANCE  # of its length, by which a rate may be off direction
_ON_DIRECTION = -1.0  # in place of the boundary that an off-direction rate meets


class Channels(Environment):
    """Random channel states, each with a hidden capacity region.

    Attributes
    ----------
    directions
        The set U, shape (D, n).
    max_rate
        C. A longer rate vector always fails.
    state_dim
        The length of a channel state.
    """

    action_type = "rates"
    directions: Floats
    max_rate: float
    state_dim: int

    def sample(self, rng: Generator, size: int) -> tuple[Floats, AnyArray]:
        """Return channel states (size, state_dim), and for each what determines its region."""
        raise NotImplementedError

    def reach(self, hidden: AnyArray, units: Floats) -> Floats:
        """Return how far each region extends along its own row of `units`, up to `max_rate`."""
        raise NotImplementedError

    def sample_block(self, rng: Generator, size: int, first_slot: int) -> tuple[Floats, Any]:
        """Return a `sample` for the slots from `first_slot`, which is counted from 0."""
        return self.sample(rng, size)

    def scaled(self, factor: float) -> Channels:
        """Return the same channel states, with regions `factor` times as large. 0 is an outage."""
        return Scaled(self, validate_number("factor", factor, 0))

    def start_learner(self, policy: Any, **options: Any) -> Any:
        return policy.start(self.directions, max_rate=self.max_rate, **options)

    def start_episode(
        self, seed: int, policy: Any = None, **recording_options: Any
    ) -> ChannelEpisode:
        return ChannelEpisode(self, seed, **recording_options)


class Scaled(Channels):
    """See `Channels.scaled`."""

    def __init__(self, env: Channels, factor: float) -> None:
        self.env, self.factor = env, factor
        self.directions, self.state_dim = env.directions, env.state_dim
        self.max_rate = env.max_rate * max(factor, 1)
        if type(env).sample_block is not Channels.sample_block:
            raise TypeError("scale each stage of channels that change, and not the whole")

    def __repr__(self) -> str:
        return f"{self.env!r}.scaled({self.factor:g})"

    def sample(self, rng: Generator, size: int) -> tuple[Floats, AnyArray]:
        return self.env.sample(rng, size)

    def reach(self, hidden: AnyArray, units: Floats) -> Floats:
        return self.factor * self.env.reach(hidden, units)


@mark_trusted
class ChannelSlots(NamedTuple):
    """The compiled part of a `ChannelEpisode`: a block of slots, drawn in advance."""

    metrics: MetricsAccumulator
    max_rate: float
    states: Floats
    directions: Ints
    boundaries: Floats  # along each slot's direction
    uniforms: Floats

    def get_index(self) -> int:
        """Return the next slot's index in the block."""
        return self.metrics.scalars[0].t % BLOCK_SLOTS

    def write_context(self, learner: LearnerState, row: int) -> None:
        index = self.get_index()
        learner.requests.indices[row, 0] = self.directions[index]
        for i in range(self.states.shape[1]):
            learner.requests.observations[row, i] = self.states[index, i]

    def write_feedback(self, requests: PendingRequests, row: int) -> None:
        requests.feedback[row, 0] = self.play_slot(requests.notes[row, 0], _ON_DIRECTION)

    def play_slot(self, magnitude: float, other_boundary: float) -> bool:
        """Send a rate. One that is off direction meets `other_boundary`, and earns nothing."""
        index, is_on_direction = self.get_index(), other_boundary == _ON_DIRECTION
        # A rate set on the boundary must not fall outside it by rounding.
        boundary = (self.boundaries[index] if is_on_direction else other_boundary) * (1 + 1e-12)
        is_allowed = magnitude <= self.max_rate * (1 + _RATE_TOLERANCE)
        probability = compute_success_probability(magnitude, boundary) if is_allowed else 0.0
        success = self.uniforms[index] < probability
        reward = magnitude * probability if is_on_direction else 0.0  # Eq. (1)
        action_id = float(np.float32(magnitude))  # so that rounding alone is not a switch
        self.metrics.add_slot(reward, action_id, (1 - NOISE) * self.boundaries[index])  # Eq. (4)
        if len(self.metrics.log):
            self.metrics.add_log_row(float(self.directions[index]), magnitude, 1.0 * success)
        return success


@compile_native
def _measure_rates(rates: Floats, units: Floats, magnitudes: Floats, is_off: Bools) -> None:
    """Write each rate's length, and whether it is off the direction of its row of `units`."""
    for t in range(len(rates)):
        squared_length = squared_error = 0.0
        for i in range(rates.shape[1]):
            squared_length += rates[t, i] ** 2
        magnitudes[t] = np.sqrt(squared_length)
        for i in range(rates.shape[1]):
            squared_error += (rates[t, i] - magnitudes[t] * units[t, i]) ** 2
        is_off[t] = squared_error > squared_length * _DIRECTION_TOLERANCE**2


@compile_native
def _play_slots(slots: ChannelSlots, magnitudes: Floats, others: Floats, successes: Bools) -> None:
    for t in range(len(magnitudes)):
        successes[t] = slots.play_slot(magnitudes[t], others[t])


class ChannelEpisode(BlockEpisode):
    """One sample path of `Channels`.

    Attributes
    ----------
    hidden
        What determines the region of each slot of the present block.
    """

    columns: ClassVar = {"t": np.int64, "direction": np.int32, "rate": np.float64, "success": bool}

    def __init__(self, env: Channels, seed: int, **recording_options: Any) -> None:
        super().__init__(env, **recording_options)
        self._rng = np.random.default_rng(seed)
        self.compiled = ChannelSlots(
            metrics=self.metrics,
            max_rate=float(env.max_rate),
            states=allocate_padded((BLOCK_SLOTS, env.state_dim)),
            directions=allocate_padded(BLOCK_SLOTS, 0, np.int64),
            boundaries=allocate_padded(BLOCK_SLOTS),
            uniforms=allocate_padded(BLOCK_SLOTS),
        )
        self.prepare_batch()

    def _draw_block(self) -> None:
        env, block = self._env, self.compiled
        states, self.hidden = env.sample_block(self._rng, BLOCK_SLOTS, self.drawn_count)
        directions = self._rng.integers(len(env.directions), size=BLOCK_SLOTS)
        boundaries = env.reach(self.hidden, env.directions[directions])
        states = validate_finite_array("channel states", states)
        boundaries = validate_finite_array("boundaries", boundaries)
        if states.shape != block.states.shape or boundaries.shape != block.boundaries.shape:
            raise ValueError(
                "sample must give `size` states of `state_dim` entries, and reach one each"
            )
        block.states[:], block.directions[:], block.boundaries[:] = states, directions, boundaries
        block.uniforms[:] = self._rng.random(BLOCK_SLOTS)

    def _get_next_slots(self, max_count: int) -> slice:
        count, first = min(max_count, self.prepare_batch()), self.t % BLOCK_SLOTS
        return slice(first, first + count)

    def get_observations(self, max_count: int) -> tuple[Floats, Ints]:
        """Return the channel states and directions of the next 1 to `max_count` slots."""
        slots = self._get_next_slots(max_count)
        return self.compiled.states[slots].copy(), self.compiled.directions[slots].copy()

    def get_observation(self) -> tuple[Floats, int]:
        states, directions = self.get_observations(1)
        return states[0], int(directions[0])

    def send_rates(self, rates: Floats) -> Bools:
        """Play the next slots with a row of `rates` each, and return which succeeded."""
        measure_rates, play_slots = self._bound_calls
        slots = self._get_next_slots(len(rates))
        magnitudes, other_boundaries = np.full((2, len(rates)), _ON_DIRECTION)
        is_off, successes = np.empty((2, len(rates)), bool)
        units = np.ascontiguousarray(self._env.directions[self.compiled.directions[slots]])
        measure_rates(np.ascontiguousarray(rates), units, magnitudes, is_off)
        if is_off.any():
            own_units = rates[is_off] / np.linalg.norm(rates[is_off], axis=1, keepdims=True)
            other_boundaries[is_off] = self._env.reach(self.hidden[slots][is_off], own_units)
        play_slots(self.compiled, magnitudes, other_boundaries, successes)
        return successes

    @functools.cached_property
    def _bound_calls(self) -> tuple[Any, Any]:
        matrix, vector, flags = np.empty((1, 1)), np.empty(1), np.empty(1, bool)
        measure_rates = _measure_rates.bind(matrix, matrix, vector, flags)
        return measure_rates, _play_slots.bind(self.compiled, vector, vector, flags)

    def step(self, action: Any) -> bool:
        return bool(self.send_rates(self.validate_rate(action)[None])[0])

    def validate_rate(self, action: Any) -> Floats:
        """Return a policy's `action` as a rate vector."""
        rate, n_users = (
            validate_finite_array("the policy's rate", action),
            self._env.directions.shape[1],
        )
        if rate.shape != (n_users,) or rate.min() < 0:
            raise ValueError(
                f"the policy's rate is {format_value(action)}; it must be {n_users} rates of 0 "
                "or more"
            )
        return rate
