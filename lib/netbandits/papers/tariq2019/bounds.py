"""The constants and bounds of Tariq et al., as functions of the problem.

`beta` is the least class probability (Assumption 1), `separation` is λ (Assumption 2), `noise` is
ρ (Assumption 3), `vc_dimension` is V (Assumption 5), and `delta` is the confidence parameter δ.
"""

import bisect
import math

import numpy as np
from numpy.typing import ArrayLike

from netbandits.jit.arrays import Floats


def tree_trials(n_classes: int, separation: float, delta: float = 0.01) -> float:
    """Return Lemma 3's bound on the rate points tried for a tree, with probability 1 - δ."""
    return (2 * math.log(1 / delta) + n_classes - 1) / separation


def initial_states(n_classes: int, beta: float, separation: float, delta: float = 0.01) -> int:
    """Return Lemma 1's n0, the number of channel states to collect at the root."""
    log_argument = (2 * math.log(1 / delta) + n_classes) / (delta * separation)
    return math.ceil(24 * n_classes / beta**2 * math.log(log_argument))


def node_error(
    samples: float, vc_dimension: float, noise: float = 0.1, delta: float = 0.01
) -> float:
    """Return Eq. (7)'s ε, the bound on the error of one expert trained on `samples` slots."""
    vc_term = math.sqrt(vc_dimension / samples) / (1 - 2 * noise)
    return vc_term + math.sqrt(2 * math.log(samples**2 / delta) / samples)


def trial_length(
    n_classes: int,
    beta: float,
    separation: float,
    vc_dimension: float,
    noise: float = 0.1,
    delta: float = 0.01,
) -> int:
    """Return Lemma 1's l0: the least length with ε < β / 4K and l0² > Lemma 3's trials / K."""
    for_error = bisect.bisect_left(
        range(2**62),
        True,
        lo=2,
        key=lambda length: node_error(length, vc_dimension, noise, delta) < beta / (4 * n_classes),
    )
    for_trials = math.floor(math.sqrt(tree_trials(n_classes, separation, delta) / n_classes)) + 1
    return max(for_error, for_trials)


def classification_error(
    n_classes: int,
    l0: int,
    epoch: int,
    vc_dimension: float,
    noise: float = 0.1,
    delta: float = 0.01,
) -> float:
    """Return Lemma 2's bound on the whole tree's error in `epoch`."""
    return (n_classes - 1) * node_error(l0 + epoch, vc_dimension, noise, delta)


def explore_length(
    epoch: int, n_directions: int, beta: float, noise: float = 0.1, delta: float = 0.01
) -> int:
    """Return the theorem's α(l, δ), the number of capacity-explore slots in `epoch`."""
    per_bracket = (16 / (1 - 2 * noise)) ** 2 * math.log(epoch**2 / delta)
    return math.ceil(2 * n_directions / beta * per_bracket)


def regret_bound(
    horizon: ArrayLike,
    n_classes: int,
    n_directions: int,
    beta: float,
    separation: float,
    vc_dimension: float,
    noise: float = 0.1,
    delta: float = 0.01,
    max_rate: float = 1.0,
) -> Floats:
    """Return the regret bound at each `horizon`: the last explicit form of Eq. (19).

    The sum starts at l = 1, and `max_rate` (C) multiplies the n0 and l0 terms too.
    """
    t = np.asarray(horizon, float)
    explore = 1000 * n_directions / beta * np.log(t ** (4 / 3) / delta)
    per_epoch = n_classes + explore + 4 / 3 * math.sqrt(vc_dimension)
    l0 = trial_length(n_classes, beta, separation, vc_dimension, noise, delta)
    n0 = initial_states(n_classes, beta, separation, delta)
    return max_rate * (
        t ** (2 / 3) * per_epoch + n0 + l0 * tree_trials(n_classes, separation, delta)
    )
