"""An exploration weight L(t) that a user's Python function computes."""

from collections.abc import Callable
from typing import NamedTuple

from netbandits.core.validation import validate_positive
from netbandits.jit.arrays import Floats
from netbandits.jit.callback import Callback, create_callback
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class CallbackWeight(NamedTuple):
    """Has the methods of `exploration.ExplorationWeight`, and calls Python for L(t)."""

    callback: Callback

    def evaluate(self, t: int) -> float:
        """Return L(t)."""
        self.callback.inputs[0] = max(t, 1)
        self.callback.call()
        return self.callback.outputs[0]

    def is_constant(self) -> bool:
        return False


def create_callback_weight(L: Callable[[int], float]) -> CallbackWeight:
    """Return a state that calls `L`, and raises unless the result is positive."""

    def evaluate_weight(arguments: Floats) -> list[float]:
        t = int(arguments[0])
        return [validate_positive(f"L({t})", L(t))]

    return CallbackWeight(create_callback(evaluate_weight, 1, 1))
