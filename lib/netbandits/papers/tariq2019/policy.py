"""The base class of policies that choose rates."""

from typing import Any

from numpy.typing import ArrayLike

from netbandits.core import policy
from netbandits.jit.arrays import Floats, Seed
from netbandits.jit.random_stream import RandomStream
from netbandits.papers.tariq2019.learner import Learner


class Policy(policy.Policy):
    """An immutable description of how to choose rates; `start` creates a learner.

    A subclass defines `build`, runs compiled, and always sends along the given direction.
    """

    action_type = "rates"

    def build(self, directions: Floats, max_rate: float, state_dim: int, rng: RandomStream) -> Any:
        """Return the learner's state: a NamedTuple of arrays and numbers with two methods.

        ``choose(channel_state, direction)`` returns the rate's magnitude, and
        ``learn(channel_state, direction, magnitude, success)`` takes the outcome. With weights,
        `choose` is called for every direction, unless ``pick(channel_state, utilities)`` returns
        one; `utilities` holds the weights times each unit vector.
        """
        raise NotImplementedError

    def start(
        self, directions: ArrayLike, max_rate: float = 1.0, seed: Seed = 0, in_flight: int = 1
    ) -> Learner:
        """Return a new learner for these unit `directions` (D, n) and rates up to `max_rate` long.

        It may have `in_flight` unanswered asks.
        """
        return Learner(self, directions, max_rate, seed, in_flight)
