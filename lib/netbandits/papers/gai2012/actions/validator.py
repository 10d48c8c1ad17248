"""Validate the actions that users' policies and functions choose."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.context import SlotContext
from netbandits.jit.arrays import Floats, Ints, allocate_padded
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import create_stream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.oracle import hash_action


@mark_trusted
class ActionValidator(NamedTuple):
    """Checks that a choice is an action of the action set, and is available."""

    solver: Any
    gains: Floats  # (n_links,): the solver's input
    solution: Ints  # the solver's output
    last_valid_hash: Floats  # (1,): a repeated action is not solved for again

    def is_action(self, links: Ints) -> bool:
        """Return whether the solver picks exactly `links` when every other link has a cost."""
        self.gains[:] = -1.0
        for link in links:
            self.gains[link] = 0.0
        size = self.solver.solve(self.gains, self.solution)
        is_equal = size == len(links)
        for j in range(size):
            is_equal &= self.gains[self.solution[j]] == 0
        return is_equal

    def validate_action(self, links: Ints, size: int, context: SlotContext) -> None:
        """Raise unless the first `size` entries of `links` are an available action."""
        if not 0 < size <= len(links):
            raise ValueError("choose must return the number of links that it wrote")
        for link in links[:size]:
            if not 0 <= link < len(self.gains):
                raise ValueError("choose wrote a link number that is out of range")
            if context.is_set[0] and not context.available[link]:
                raise ValueError("choose wrote a link that is not available")
        action_hash = hash_action(links[:size])
        if action_hash != self.last_valid_hash[0] and not self.is_action(links[:size]):
            raise ValueError("choose wrote links that are not an action of the action set")
        self.last_valid_hash[0] = action_hash


@mark_trusted
class UnconstrainedSolver(NamedTuple):
    """Picks every link whose gain is 0, so that the validator accepts any distinct links."""

    def solve(self, gains: Floats, links: Ints) -> int:
        size = 0
        for link in range(len(gains)):
            if gains[link] == 0:
                links[size], size = link, size + 1
        return size


def create_action_validator(actions: Any) -> ActionValidator:
    """Return a validator for the action set `actions`."""
    # A user's function may be approximate, so it cannot decide which link sets are actions.
    solver = (
        UnconstrainedSolver() if actions.calls_python else actions.create_solver(create_stream(0))
    )
    return ActionValidator(
        solver=solver,
        gains=allocate_padded(actions.n_links),
        solution=allocate_padded(actions.max_size, 0, np.int64),
        last_valid_hash=allocate_padded(1, -1.0),
    )


def bind_membership_test(validator: ActionValidator) -> Callable[[Ints], bool]:
    """Return `validator.is_action` as a compiled, thread-safe function for Python callers."""
    lock = threading.Lock()
    native = _is_action.bind(validator, np.empty(1, np.int64))

    def is_action(links: Ints) -> bool:
        with lock:
            return bool(native(validator, links))

    return is_action


@compile_native
def _is_action(validator: ActionValidator, links: Ints) -> bool:
    return validator.is_action(links)
