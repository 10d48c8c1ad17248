"""Formulas of zero-forcing with shared power, which `MuMimo` and its rivals both use."""

import math

import numpy as np

from netbandits.jit.arrays import Floats
from netbandits.jit.dispatch import compile_inline


@compile_inline
def compute_shared_power_boundary(gains: Floats, unit: Floats) -> float:
    """Return the largest c at which users who share the power each get c * unit[i] bit/s/Hz.

    `gains` are their SNRs at full power, so c is the root of Σ (2^(c unit_i) - 1) / gain_i = 1.
    """
    nats = np.inf
    for i in range(len(unit)):
        if unit[i] > 0:
            nats = min(nats, math.log1p(gains[i]) / unit[i])
    for _ in range(50):  # the sum is convex, so Newton's method converges from above
        excess, slope = -1.0, 0.0
        for i in range(len(unit)):
            if unit[i] > 0:
                growth = math.exp(nats * unit[i])
                excess += (growth - 1) / gains[i]
                slope += unit[i] * growth / gains[i]
        if not excess > 1e-9:
            break
        nats -= excess / slope
    return nats / math.log(2)


@compile_inline
def get_pair_index(user: int, other_user: int, n_users: int) -> int:
    """Return the index of a pair of users, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    first, second = min(user, other_user), max(user, other_user)
    return first * (2 * n_users - first - 3) // 2 + second - 1
