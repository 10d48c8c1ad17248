"""The oracle that compiled policies call to maximise over an action set.

A link's *gain* is its weighted value, negated if values are costs. Each action set has a *solver*,
whose ``solve(gains, links)`` writes the action of largest total gain to `links` and returns its
size. A solver breaks ties at random from the learner's stream, and keeps no state between calls.
`Oracle` wraps a solver, and handles infinite gains and the slot's context for it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.context import SlotContext
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.state_types import mark_trusted

NO_ACTION_MESSAGE = "no action can be made of the links that are available"
_MAX_SUMMABLE_GAIN = 1e200  # sums of larger gains could overflow
_OVERFLOW_SCALE = 2.0**-400  # brings any float below that limit; a power of 2, so it is exact
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


@mark_trusted
class Oracle(NamedTuple):
    """A solver that accepts infinite gains, rejects NaN, and applies the slot's context.

    Among the actions that use only available links, it prefers the fewest gains of -inf, then the
    most gains of +inf, and then the largest sum of the finite gains.
    """

    solver: Any
    context: SlotContext
    max_size: int
    sums_gains: bool  # whether the solver needs finite gains
    gains: Floats  # (n_links,): the solver's input

    def solve(self, gains: Floats, links: Ints) -> int:
        """Write the best action to `links`, and return its size."""
        if len(gains) != len(self.gains) or len(links) < self.max_size:
            raise ValueError("the oracle needs len(gains) == n_links and len(links) >= max_size")
        is_normalized = not self.context.is_set[0]
        limit = _MAX_SUMMABLE_GAIN if self.sums_gains else np.inf
        for link in range(len(gains)):
            self.gains[link] = gains[link]
            is_normalized &= abs(gains[link]) <= limit
        if not is_normalized:
            _normalize_gains(self.gains, self.context, self.max_size)
        size = self.solver.solve(self.gains, links)
        for j in range(size if self.context.is_set[0] else 0):
            if not self.context.available[links[j]]:
                raise ValueError(NO_ACTION_MESSAGE)
        return size


@compile_inline
def _normalize_gains(gains: Floats, context: SlotContext, max_size: int) -> None:
    """Apply `context` to `gains` in place, and make them finite without reordering the actions.

    +inf becomes larger than any difference between two actions' finite totals. The penalty for
    -inf outweighs a whole action of those, and the penalty for an unavailable link does so again.
    """
    has_context, has_no_nan = context.is_set[0], True
    for link in range(len(gains)):
        has_no_nan &= not math.isnan(gains[link])
    if not has_no_nan:
        raise ValueError("the oracle was given a gain that is NaN, as 0 / 0 is; use inf for it")
    for link in range(len(gains) if has_context else 0):
        gains[link] = gains[link] * context.weights[link] if context.weights[link] else 0.0
    max_bits = np.int64(0)  # non-negative floats sort as their bits do, which compare faster
    for link in range(len(gains)):
        magnitude = np.float64(0.0 if math.isinf(gains[link]) else abs(gains[link]))
        max_bits = max(max_bits, magnitude.view(np.int64))
    max_magnitude = np.int64(max_bits).view(np.float64) if max_bits else 1.0
    scale = _OVERFLOW_SCALE if max_magnitude > _MAX_SUMMABLE_GAIN else 1.0
    upper = (2 * max_size + 1) * (scale * max_magnitude)
    lower = -(max_size + 1) * upper
    for link in range(len(gains)):
        gains[link] = min(max(scale * gains[link], lower), upper)
    for link in range(len(gains) if has_context else 0):
        gains[link] = gains[link] if context.available[link] else (max_size + 1) * lower


@compile_inline
def hash_action(links: Ints) -> float:
    """Return a 52-bit hash of `links` that does not depend on their order."""
    total = np.uint64(0)
    for link in links:
        mixed = np.uint64(link + 1) * _HASH_MULTIPLIER
        total += (mixed ^ (mixed >> np.uint64(32))) * mixed
    return float(np.int64(total >> np.uint64(12)))


@mark_trusted
class NullValidator(NamedTuple):
    """Replaces `validator.ActionValidator` for a trusted state, whose choices are not checked."""

    def validate_action(self, links: Ints, size: int, context: SlotContext) -> None:
        pass
