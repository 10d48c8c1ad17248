"""A random number generator for compiled code, whose state is one array.

A NumPy ``Generator`` costs about 10 µs to pass to compiled code, which is more than one slot.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netbandits.jit.arrays import Floats, Ints, Seed, allocate_padded
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.state_types import mark_trusted

_LAYER_COUNT = 256
_TAIL_START = 3.6541528853610088  # the right edge of the lowest of 256 layers of equal area


def _build_ziggurat() -> tuple[Floats, Floats]:
    """Return each layer's width x, from the lowest layer up, and the density exp(-x²/2) there."""
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    widths = [area / height, _TAIL_START]
    while len(widths) < _LAYER_COUNT:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    edges = np.array([*widths, 0.0])
    return edges, np.array([math.exp(-(edge**2) / 2) for edge in edges])


_WIDTHS, _HEIGHTS = _build_ziggurat()


@compile_inline
def compute_gamma_scale(shape: float) -> float:
    """Return Marsaglia and Tsang's c, which costs more than the rest of a gamma draw."""
    return 1 / math.sqrt(9 * (shape - 1 / 3))


@mark_trusted
class RandomStream(NamedTuple):
    """NumPy's SFC64 generator. Its methods are for compiled code.

    As in ``numpy.random.Generator``, a sampling method is named after its distribution.
    """

    words: NDArray[np.uint64]  # SFC64's a, b, c and counter

    def draw_bits(self) -> np.uint64:
        """Return the next 64 random bits."""
        a, b, c, counter = self.words[0], self.words[1], self.words[2], self.words[3]
        result = a + b + counter
        self.words[0] = b ^ (b >> np.uint64(11))
        self.words[1] = c + (c << np.uint64(3))
        self.words[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + result
        self.words[3] = counter + np.uint64(1)
        return result

    def reseed(self, key: np.uint64) -> None:
        """Reset the state from `key`, with SFC64's reference seeding procedure."""
        self.words[0] = self.words[1] = self.words[2] = key
        self.words[3] = 1
        for _ in range(12):
            self.draw_bits()

    def uniform(self) -> float:
        """Draw uniformly from [0, 1)."""
        return float(np.int64(self.draw_bits() >> np.uint64(11))) * 2.0**-53

    def below(self, n: int) -> int:
        """Draw uniformly from 0, ..., n - 1."""
        return int(self.uniform() * n)

    def fill_permutation(self, order: Ints) -> None:
        """Fill `order` with a random permutation of its indices."""
        for i in range(len(order)):
            j = self.below(i + 1)
            order[i] = order[j]
            order[j] = i

    def normal(self) -> float:
        """Draw from the standard normal distribution, by Marsaglia and Tsang's ziggurat."""
        while True:
            bits = self.draw_bits()
            layer = bits & np.uint64(_LAYER_COUNT - 1)
            next_layer = layer + np.uint64(1)
            x = float(np.int64(bits) >> 11) * 2.0**-52 * _WIDTHS[layer]
            if abs(x) < _WIDTHS[next_layer]:
                return x
            if layer == 0:
                while True:
                    excess = -math.log1p(-self.uniform()) / _TAIL_START
                    if -2 * math.log1p(-self.uniform()) > excess * excess:
                        return math.copysign(_TAIL_START + excess, x)
            height = _HEIGHTS[layer] + self.uniform() * (_HEIGHTS[next_layer] - _HEIGHTS[layer])
            if height < math.exp(-x * x / 2):
                return x

    def gamma(self, shape: float) -> float:
        """Draw from Gamma(`shape`, 1) for `shape` >= 1, by Marsaglia and Tsang's method."""
        return self.draw_gamma_with_scale(shape, compute_gamma_scale(shape))

    def draw_gamma_with_scale(self, shape: float, c: float) -> float:
        """Draw as `gamma` does, given a precomputed ``c = compute_gamma_scale(shape)``."""
        d = shape - 1 / 3
        while True:
            x = self.normal()
            v = 1 + c * x
            if v > 0:
                cube, u, square = v * v * v, self.uniform(), x * x
                # A squeeze from Taylor's remainder; unlike the paper's, it tightens as d grows.
                if square * square < 108 * d * (1 - u) * min(v, 1.0):
                    return d * cube
                if math.log(u) < square / 2 + d * (1 - cube + math.log(cube)):
                    return d * cube

    def beta(self, a: float, b: float) -> float:
        """Draw from Beta(`a`, `b`) for `a`, `b` >= 1."""
        x = self.gamma(a)
        return x / (x + self.gamma(b))


def create_stream(seed: Seed) -> RandomStream:
    """Return a stream with the same bits as ``numpy.random.SFC64(seed)``."""
    return RandomStream(
        allocate_padded(4, np.random.SFC64(seed).state["state"]["state"], np.uint64)
    )
