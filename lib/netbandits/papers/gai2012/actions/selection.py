"""Selection routines that the solvers share: argmax with random ties, and copying a row."""

import numpy as np

from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream

_MAX_BRANCHLESS_LENGTH = 64  # in a longer array a new maximum is rare, so a branch is predictable


@compile_inline
def update_top_two(
    top: float, second: float, best: int, score: float, i: int
) -> tuple[float, float, int]:
    """Return the two largest scores and the largest one's index, after `score` at index `i`.

    It has no branch, since in a short array the processor cannot predict a new maximum.
    """
    return max(top, score), max(second, min(top, score)), best ^ ((best ^ i) & -int(score > top))


@compile_inline
def argmax(scores: Floats, rng: RandomStream) -> int:
    """Return the index of the largest score, breaking ties uniformly at random."""
    top, second, best = -np.inf, -np.inf, 0
    if len(scores) > _MAX_BRANCHLESS_LENGTH:
        for i in range(len(scores)):
            if scores[i] >= top:
                best, second, top = i if scores[i] > top else best, top, scores[i]
    else:
        for i in range(len(scores)):
            top, second, best = update_top_two(top, second, best, scores[i], i)
    if second == top:  # reservoir sampling over the tied indices
        tie_count = 1
        for i in range(best + 1, len(scores)):
            if scores[i] == top:
                tie_count += 1
                best = i if rng.below(tie_count) == 0 else best
    return best


@compile_inline
def append_row(table: Ints, row: int, links: Ints, size: int) -> int:
    """Write the action ``table[row]`` after the first `size` `links`, and return the new size."""
    for j in range(table.shape[1]):
        if table[row, j] >= 0:
            links[size] = table[row, j]
            size += 1
    return size
