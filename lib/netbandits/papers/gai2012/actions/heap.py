"""A binary heap for compiled solvers."""

from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import Floats, Ints, allocate_padded
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class Heap(NamedTuple):
    """A binary min-heap of items, ordered by key and then by tie-breaker.

    The caller keeps the number of entries, and passes it as `size`.
    """

    keys: Floats
    tie_breakers: Floats
    items: Ints

    def is_before(self, key: float, tie_breaker: float, i: int) -> bool:
        """Return whether `key` and `tie_breaker` sort before entry `i`."""
        return key < self.keys[i] or (key == self.keys[i] and tie_breaker < self.tie_breakers[i])

    def set_entry(self, i: int, key: float, tie_breaker: float, item: int) -> None:
        self.keys[i], self.tie_breakers[i], self.items[i] = key, tie_breaker, item

    def push(self, size: int, key: float, tie_breaker: float, item: int) -> None:
        """Add `item` to a heap of `size` entries."""
        i = size
        while i > 0 and self.is_before(key, tie_breaker, (i - 1) >> 1):
            parent = (i - 1) >> 1
            self.set_entry(i, self.keys[parent], self.tie_breakers[parent], self.items[parent])
            i = parent
        self.set_entry(i, key, tie_breaker, item)

    def pop(self, size: int) -> int:
        """Remove and return the smallest item of a heap of `size` entries."""
        smallest, size = self.items[0], size - 1
        key, tie_breaker, item = self.keys[size], self.tie_breakers[size], self.items[size]
        i, child = 0, 1
        while child < size:
            if child + 1 < size and self.is_before(
                self.keys[child + 1], self.tie_breakers[child + 1], child
            ):
                child += 1
            if self.is_before(key, tie_breaker, child):
                break
            self.set_entry(i, self.keys[child], self.tie_breakers[child], self.items[child])
            i, child = child, 2 * child + 1
        self.set_entry(i, key, tie_breaker, item)
        return smallest


def allocate_heap(capacity: int) -> Heap:
    """Return an empty heap for at most `capacity` entries."""
    return Heap(
        allocate_padded(capacity), allocate_padded(capacity), allocate_padded(capacity, 0, np.int64)
    )
