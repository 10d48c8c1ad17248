"""The learner of every policy that chooses rates."""

import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core import learner
from netbandits.core.labels import align_users
from netbandits.core.loop import create_requests
from netbandits.core.validation import (
    MAX_VALUE,
    format_value,
    validate_finite_array,
    validate_integer,
    validate_outcome,
    validate_positive,
)
from netbandits.jit.arrays import Arrays, Floats, Ints, OptionalArrayLike, Seed
from netbandits.papers.tariq2019.regions import validate_directions
lazy from netbandits.papers.tariq2019 import queries
lazy from netbandits.papers.tariq2019.adapter import create_adapter

MAX_STATE_DIM = 512
_RATE_TOLERANCE = 1e-6  # relative
_MAX_SQUARED_NORM = MAX_VALUE**2


class Learner(learner.Learner):
    """Call `ask` for this slot's rate vector, then `tell` whether it succeeded.

    Attributes
    ----------
    state_dim
        The length of a channel state. It is 0, and `state` is None, until the first `ask`.
    """

    def __init__(
        self, policy: Any, directions: ArrayLike, max_rate: float, seed: Seed, in_flight: int
    ) -> None:
        self.directions = validate_directions(directions)
        self.max_rate = validate_positive("max_rate", max_rate)
        super().__init__(policy, seed, in_flight, self.directions.shape[1])
        self.reset_state()

    def __repr__(self) -> str:
        return f"<learner of {self.policy!r} on {len(self.directions)} directions>"

    def ask(
        self, channel_state: ArrayLike, direction: int | None = None, weights: Any = None
    ) -> Floats:
        """Return the rate vector to send. Give one of the last two. If refused, nothing changes.

        Parameters
        ----------
        direction
            A row number of `directions`.
        weights
            A number of 0 or more for each user, such as their backlog. The learner picks the
            direction with the largest expected weighted sum of rates.
        """
        state = np.asarray(channel_state)
        if (
            state.dtype != np.float64
            or state.ndim != 1
            or not np.vdot(state, state) < _MAX_SQUARED_NORM
        ):
            state = validate_finite_array("channel_state", channel_state).ravel()
        if (direction is None) == (weights is None):
            raise ValueError("ask needs a direction or weights=, and not both")
        if weights is not None:
            return self._ask((state, None, self._validate_per_user("weights", weights)))
        if type(direction) is not int or not 0 <= direction < len(self.directions):
            direction = self._validate_direction(direction)
        return self._ask((state, direction, None))

    def tell(self, success: bool, slot: int | None = None, rate: OptionalArrayLike = None) -> None:
        """Report whether the rate succeeded. If refused, nothing changes.

        Parameters
        ----------
        slot
            The number of the ask that this answers; by default, the oldest that is waiting.
        rate
            The rate vector that was sent, if it was not the one asked. It counts as a rate of its
            length in the nearest declared direction. A rate of zero is not learned from.
        """
        if rate is None:
            self._tell(success, slot)
            return
        with self._lock:
            slot, success = self._find_pending(slot, "tell"), validate_outcome("success", success)
            sent = self._validate_per_user("rate", rate)
            if math.hypot(*sent) > self.max_rate * (1 + _RATE_TOLERANCE):
                raise ValueError(
                    f"rate is {format_value(rate)}, longer than max_rate ({self.max_rate:g})"
                )
            row = self.pending_rows[slot]
            if np.allclose(sent, self._get_action(row), rtol=_RATE_TOLERANCE, atol=0):
                self._tell(success, slot)
            else:
                self._tell_other_rate(success, slot, sent)

    def _tell_other_rate(self, success: bool, slot: int, rate: Floats) -> None:
        if not rate.any():
            self.cancel(slot)
            return
        requests, row = self.compiled.requests, self.pending_rows[slot]
        requests.indices[row] = (self.directions @ rate).argmax()
        requests.notes[row] = min(math.hypot(*rate), self.max_rate)
        self._tell(success, slot)

    def classify(self, channel_states: ArrayLike) -> Ints:
        """Return the number of each state's class, as learned so far. Nothing changes.

        `channel_states` has a row for each state. The numbers may change as classes are relearned.
        """
        with self._lock:
            return queries.classify_states(self, channel_states)

    def boundary(self, channel_state: ArrayLike, units: OptionalArrayLike = None) -> pd.DataFrame:
        """Return how far this state's region extends along each unit vector. Nothing changes.

        There is a row for each of `units`, which are `directions` by default, with the `estimate`
        and a `low` and `high` bound. Between declared directions, the region is taken to be convex.
        """
        with self._lock:
            return queries.estimate_boundary(self, channel_state, units)

    def get_region_model(self) -> Any:
        """Return what has ``classify(states)`` and ``boundaries(state)``, if the policy has any."""
        return self.state

    def _validate_per_user(self, name: str, values: Any) -> Floats:
        n_users = self.directions.shape[1]
        values = align_users(values, range(n_users), name)
        array = np.asarray(values)
        if array.dtype != np.float64 or not np.vdot(array, array) < _MAX_SQUARED_NORM:
            array = validate_finite_array(name, values)
        if array.size != n_users or array.ndim > 1 or min(array.flat) < 0:
            raise ValueError(
                f"{name} is {format_value(values)}; give {n_users} numbers of 0 or more"
            )
        return array.ravel()

    def _validate_direction(self, direction: Any) -> int:
        try:
            return range(len(self.directions)).index(operator.index(direction))
        except TypeError, ValueError:
            raise ValueError(
                f"direction is {format_value(direction)}; it must be a row number of directions, "
                f"from 0 to {len(self.directions) - 1}"
            ) from None

    def validate_state_dim(self, state_dim: int) -> int:
        """Return `state_dim`, unless a slot has been played with states of another length."""
        if self._clock[0].slot > self.has_undone_ask and state_dim != self.state_dim:
            raise ValueError(
                f"channel_state has {state_dim} entries; earlier ones had {self.state_dim}"
            )
        return validate_integer("the length of channel_state", state_dim, high=MAX_STATE_DIM)

    def reset_state(self, dimension: int = 0) -> None:
        adapter = self._create_adapter(dimension) if dimension else SimpleNamespace(state=None)
        direction_count = len(self.directions)
        self._set_compiled_state(
            adapter, create_requests(self.in_flight, direction_count, 1, dimension, 1)
        )
        self.state_dim = dimension

    def _create_adapter(self, state_dim: int) -> Any:
        state = self._build_state(self.directions, self.max_rate, state_dim)
        return create_adapter(state, self._context, self.directions)

    def _prepare_run(self, episode: Any) -> None:
        self._write_context(self.asks % self.in_flight, (episode.get_observation()[0], 0, None))
        super()._prepare_run(episode)

    def _write_context(self, row: int, context: Any) -> None:
        channel_state, direction, weights = context
        if not 0 < len(channel_state) == self.state_dim:
            state_dim = self.validate_state_dim(len(channel_state))
            if self.has_undone_ask:  # first, since `build` may draw from the random stream
                self._undo_choice()
            self.reset_state(state_dim)
        requests = self.compiled.requests
        requests.observations[row] = channel_state
        self._is_context_set[0] = direction is None
        if direction is None:
            self._context.weights[:] = weights
        else:
            requests.indices[row, 0] = direction

    def _get_action(self, row: int) -> Floats:
        requests = self.compiled.requests
        return self.directions[requests.indices.item(row)] * requests.notes.item(row)

    def _apply_feedback(self, row: int, feedback: Any) -> int:
        success = feedback if type(feedback) is bool else validate_outcome("success", feedback)
        self.compiled.requests.feedback[row, 0] = success
        return self._learn(row)

    def get_problem(self) -> dict[str, Any]:
        return super().get_problem() | {"directions": self.directions, "max_rate": self.max_rate}

    def get_identity(self) -> str:
        return repr((self.directions.tolist(), self.max_rate))

    def get_request_arrays(self) -> Arrays:
        return {
            "channel_states": self.compiled.requests.observations,
            "directions": self.compiled.requests.indices[:, 0],
            "magnitudes": self.compiled.requests.notes[:, 0],
            "weights": self._context.weights,
            "weighted": self._context.is_set,
        }
