"""A solver that compares the rows of a table of actions."""

from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.selection import append_row, argmax


@mark_trusted
class TableSolver(NamedTuple):
    """Concatenates the `k` best rows of a table of actions. It is exact for gains of any sign."""

    rng: RandomStream
    table: Ints  # (n_actions, max_size), padded with -1
    k: int
    totals: Floats  # (n_actions,)

    def solve(self, gains: Floats, links: Ints) -> int:
        for row in range(len(self.table)):
            total = 0.0
            for link in self.table[row]:
                total += gains[link] if link >= 0 else 0.0
            self.totals[row] = total
        size = 0
        for _ in range(self.k):
            row = argmax(self.totals, self.rng)
            self.totals[row] = -np.inf
            size = append_row(self.table, row, links, size)
        return size
