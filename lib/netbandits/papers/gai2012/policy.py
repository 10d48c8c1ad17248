"""The base classes of policies that choose links."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

from netbandits.core import policy
from netbandits.core.validation import MAX_VALUE, format_value, validate_finite_array
from netbandits.jit.arrays import Floats, Seed
from netbandits.jit.random_stream import RandomStream
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.learner import Learner


class Policy(policy.Policy):
    """An immutable description of how to choose links; `start` creates a learner.

    A subclass defines `build`, and runs compiled.
    """

    action_type = "links"
    #: The class of its learners.
    learner_class: ClassVar[type[Learner]] = Learner
    #: The column of the curves for regret against `compute_benchmark`, if it defines that.
    regret_column: ClassVar[str | None] = None

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        """Return the learner's state: a NamedTuple of arrays and numbers with two methods.

        ``choose(links)`` writes the action into `links`, which still holds the last one, and
        returns its size. ``learn(links, values)`` takes the values observed on those links.
        """
        raise NotImplementedError

    def start(self, actions: ActionSet, seed: Seed = 0, in_flight: int = 1) -> Learner:
        """Return a new learner, which may have `in_flight` unanswered asks."""
        return self.learner_class(self, actions, seed, in_flight)

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        """Return the arguments of `ask` that the state applies, by its oracle call in each slot."""
        return "weights", "available"

    def get_value_range(self) -> tuple[float, float]:
        """Return the least and the greatest value that a link may have."""
        return -MAX_VALUE, MAX_VALUE

    def needs_finite_states(self) -> bool:
        """Return whether the policy waits for a value to recur."""
        return False

    def get_max_links(self, actions: ActionSet) -> int:
        """Return the largest number of links that `ask` can give."""
        return actions.max_size

    def calls_python(self) -> bool:
        """Return whether its compiled state calls a user's function."""
        return False

    def compute_benchmark(self, env: Any, means: Floats) -> Floats:
        """Return what its own paper measures regret against, for each row of the links' `means`.

        It is NaN where the paper defines none. The column `regret` never depends on this.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Bounded(Policy):
    """A policy for values in a known range, [0, 1] by default. It refuses any other value."""

    value_range: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        bounds = validate_finite_array("value_range", self.value_range)
        if bounds.shape != (2,) or not bounds[0] < bounds[1]:
            raise ValueError(
                f"value_range is {format_value(self.value_range)}; it must be (low, high), with "
                "low < high"
            )
        self._set_fields(value_range=tuple(bounds.tolist()))

    def get_value_range(self) -> tuple[float, float]:
        return self.value_range
