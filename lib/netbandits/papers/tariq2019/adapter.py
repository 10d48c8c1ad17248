"""How a compiled rate policy is called. The paper's own algorithms run in Python instead."""

from typing import Any, NamedTuple

import numpy as np

from netbandits.core.context import SlotContext
from netbandits.core.loop import PendingRequests
from netbandits.jit.arrays import Floats, allocate_padded
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class PickedDirection(NamedTuple):
    """For a state with a method ``pick(channel_state, utilities)``, which returns a direction."""

    def get_range(self, state: Any, channel_state: Floats, utilities: Floats) -> tuple[int, int]:
        direction = state.pick(channel_state, utilities)
        if not 0 <= direction < len(utilities):
            raise ValueError("pick must return a row number of directions")
        return direction, direction + 1


@mark_trusted
class AllDirections(NamedTuple):
    """For any other state: it chooses in every direction, and the best weighted rate is sent."""

    def get_range(self, state: Any, channel_state: Floats, utilities: Floats) -> tuple[int, int]:
        return 0, len(utilities)


@mark_trusted
class RatePolicyAdapter(NamedTuple):
    """Calls a rate policy's state for a row of `PendingRequests`.

    The row's index is its direction, and its note is the rate's magnitude.
    """

    state: Any
    candidates: Any  # the directions to compare when weights are given
    context: SlotContext
    directions: Floats
    utilities: Floats  # of a unit of rate in each direction

    def choose(self, requests: PendingRequests, row: int) -> None:
        channel_state, first = requests.observations[row], requests.indices[row, 0]
        end, best_utility = first + 1, -1.0
        if self.context.is_set[0]:
            for direction in range(len(self.directions)):
                self.utilities[direction] = 0.0
                for user, weight in enumerate(self.context.weights):
                    self.utilities[direction] += weight * self.directions[direction, user]
            first, end = self.candidates.get_range(self.state, channel_state, self.utilities)
        for direction in range(first, end):
            magnitude = self.state.choose(channel_state, direction)
            if not 0 <= magnitude < np.inf:
                raise ValueError("choose must return a finite magnitude of 0 or more")
            if magnitude * self.utilities[direction] > best_utility:
                requests.indices[row, 0], requests.notes[row, 0] = direction, magnitude
                best_utility = magnitude * self.utilities[direction]

    def learn(self, requests: PendingRequests, row: int) -> None:
        direction, magnitude = requests.indices[row, 0], requests.notes[row, 0]
        success = requests.feedback[row, 0] != 0
        self.state.learn(requests.observations[row], direction, magnitude, success)


def create_adapter(state: Any, context: SlotContext, directions: Floats) -> RatePolicyAdapter:
    """Return the adapter of `state`, for these unit `directions`."""
    candidates = PickedDirection() if hasattr(state, "pick") else AllDirections()
    return RatePolicyAdapter(
        state, candidates, context, directions, allocate_padded(len(directions))
    )
