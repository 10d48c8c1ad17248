"""Subsets of the links that have a fixed size."""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from netbandits.core.validation import validate_integer
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet, Weights, create_labels
from netbandits.papers.gai2012.actions.selection import argmax
lazy from netbandits.papers.gai2012.actions.top_k import create_top_k_solver


class Subsets(ActionSet):
    """Any `size` of the links, to maximise; size 1 is the classic bandit.

    `n_links` is a count, or a list of names.
    """

    sums_gains = False

    def __init__(
        self, n_links: int | Iterable[Hashable], size: int = 1, weights: Weights = None
    ) -> None:
        links = create_labels("n_links", n_links)
        super().__init__(links, 1, validate_integer("size", size, high=max(len(links), 1)), weights)

    def get_arguments(self) -> dict[str, Any]:
        return {"n_links": self.links, "size": self.max_size, "weights": self.weights}

    def create_solver(self, rng: RandomStream) -> Any:
        if self.max_size == 1:
            return ArgmaxSolver(rng)
        return create_top_k_solver(rng, self.max_size)

    def _count_actions(self) -> float:
        # Capping k at 20 keeps the arithmetic cheap, and still exceeds the limit for listing.
        return math.comb(self.n_links, min(self.max_size, self.n_links - self.max_size, 20))

    def _enumerate_actions(self) -> Iterable[Sequence[int]]:
        return itertools.combinations(range(self.n_links), self.max_size)


@mark_trusted
class ArgmaxSolver(NamedTuple):
    """Picks the link with the largest gain."""

    rng: RandomStream

    def solve(self, gains: Floats, links: Ints) -> int:
        links[0] = argmax(gains, self.rng)
        return 1
