"""The solver of `Subsets` with more than one link in an action."""

from typing import NamedTuple

from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.heap import Heap, allocate_heap


@mark_trusted
class TopKSolver(NamedTuple):
    """Picks the `k` links with the largest gains, and sorts them by link number."""

    rng: RandomStream
    k: int
    heap: Heap  # the best links so far

    def solve(self, gains: Floats, links: Ints) -> int:
        for link in range(len(gains)):
            if link < self.k:
                self.heap.push(link, gains[link], self.rng.uniform(), link)
            elif gains[link] >= self.heap.keys[0]:
                self.heap.push(self.k, gains[link], self.rng.uniform(), link)
                self.heap.pop(self.k + 1)
        for i in range(self.k):  # heapsort: rebuild in place, keyed by descending link number
            self.heap.push(i, -float(self.heap.items[i]), 0.0, self.heap.items[i])
        for i in range(self.k, 0, -1):
            links[i - 1] = self.heap.pop(i)
        return self.k


def create_top_k_solver(rng: RandomStream, k: int) -> TopKSolver:
    """Return a solver that picks `k` links."""
    return TopKSolver(rng, k, allocate_heap(k + 1))
