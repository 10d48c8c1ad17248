"""The exploration weight L: a constant, or a function L(t) of the slot number."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from netbandits.jit.state_types import mark_trusted
lazy from netbandits.papers.gai2012.custom_exploration import create_callback_weight

type WeightFunction = Callable[[int], float]


@mark_trusted
class ExplorationWeight(NamedTuple):
    """The constant L or, if `constant` is 0, the default L(t) = 1 + ln(1 + ln t)."""

    constant: float

    def evaluate(self, t: int) -> float:
        """Return L(t)."""
        return self.constant if self.constant else 1 + math.log(1 + math.log(max(t, 1)))

    def is_constant(self) -> bool:
        return self.constant > 0


def create_exploration_weight(L: float | WeightFunction | None) -> Any:
    """Return `L` as a state for compiled code. None selects the default L(t)."""
    return create_callback_weight(L) if callable(L) else ExplorationWeight(float(L or 0))
