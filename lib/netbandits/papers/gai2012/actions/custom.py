"""An action set that is defined by a user's oracle function."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.validation import validate_flag, validate_integer
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.callback import Callback, create_callback
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet, Weights, create_labels


class OracleActions(ActionSet):
    """The actions that your own function can return.

    Parameters
    ----------
    links
        The number of links, or their names.
    oracle
        Takes one score per link and returns the link numbers of the action with the best total.
        When minimising it is given costs floored at zero, so it may use Dijkstra's algorithm.
        Scores are always finite: an infinite one becomes larger than any total of the others.
        Regret is measured against its result for the true means.
    maximise
        True for rewards, False for costs.
    max_size
        The size of the largest action; the number of links by default.
    """

    is_exact = False
    calls_python = True

    def __init__(
        self,
        links: int | Iterable[Hashable],
        oracle: Callable[[Floats], ArrayLike],
        maximise: bool = True,
        max_size: int | None = None,
        weights: Weights = None,
    ) -> None:
        if not callable(oracle):
            raise TypeError("oracle must be a function from the links' scores to link numbers")
        maximise, names = validate_flag("maximise", maximise), create_labels("links", links)
        size = (
            len(names)
            if max_size is None
            else validate_integer("max_size", max_size, high=len(names))
        )
        super().__init__(names, 1 if maximise else -1, size, weights)
        self.function, self.floored = oracle, not maximise

    def get_arguments(self) -> dict[str, Any]:
        return {
            "links": self.links,
            "maximise": self.sign > 0,
            "max_size": self.max_size,
            "oracle": self.function,
            "weights": self.weights,
        }

    def create_solver(self, rng: RandomStream, feasible_set: ActionSet | None = None) -> Any:
        """Return a solver that calls the function.

        If `feasible_set` is given, each result must be one of its actions.
        """
        validate = feasible_set.validate_action if feasible_set else self.validate_links
        call = functools.partial(self._call_function, validate)
        return CallbackSolver(create_callback(call, self.n_links, self.max_size))

    def _call_function(self, validate: Callable[[Any, str], Ints], gains: Floats) -> Ints:
        """Return the function's action for `gains`, as validated link numbers."""
        result = self.function(np.maximum(-gains, 0) if self.floored else gains.copy())
        links = sorted(result) if isinstance(result, set | frozenset) else result
        numbers = validate(links, "the oracle's result")
        if len(numbers) > self.max_size:
            raise ValueError(f"the oracle gave {len(numbers)} links; max_size is {self.max_size}")
        return numbers

    def _enumerate_actions(self) -> Iterable[Sequence[int]]:
        raise ValueError(
            "an oracle's actions cannot be listed; use a policy that learns per link, such as CLRMR"
        )


@mark_trusted
class CallbackSolver(NamedTuple):
    """Passes the gains to a Python function, and returns its action."""

    callback: Callback

    def solve(self, gains: Floats, links: Ints) -> int:
        for link in range(len(gains)):
            self.callback.inputs[link] = gains[link]
        size = self.callback.call()
        for j in range(size):
            links[j] = int(self.callback.outputs[j])
        return size
