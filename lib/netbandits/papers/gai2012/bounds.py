"""The regret bounds for links, as functions of an instance."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import rel_entr

from netbandits.core.validation import validate_finite_array, validate_positive
from netbandits.jit.arrays import Floats
from netbandits.papers.gai2012.chains import convert_matrices, stationary_distribution
from netbandits.papers.gai2012.markov import MarkovLinks

_MAX_OPERATIONS = 2e11  # limits the sum, over actions, of the cube of the joint state count
_BATCH_ENTRIES = 10**6  # the matrix entries that are inverted at once


class LogBound(NamedTuple):
    """The regret bound ``slope * ln t + constant``. Call it with t to evaluate it."""

    slope: float
    constant: float

    def __call__(self, t: ArrayLike) -> Floats:
        return self.slope * np.log(np.asarray(t, float)) + self.constant


def _get_stationary_probabilities(env: MarkovLinks) -> Floats:
    """Return π of every state of every usable link, as a flat array without padding."""
    if not isinstance(env, MarkovLinks):
        raise TypeError("the theorem is about Markov chains; give MarkovLinks")
    is_state = np.arange(env.values.shape[1]) < env.n_states[:, None]
    return env.stationary[is_state & env.actions.usable[:, None]]


def clrmr_threshold(env: MarkovLinks) -> float:
    """Return the least L that the theorem allows: 56 (H + 1) S_max² r_max² π̂_max² / ε_min."""
    pi, usable = _get_stationary_probabilities(env), env.actions.usable
    epsilon_min = eigenvalue_gap(env.transitions[usable]).min()
    if epsilon_min < 1e-12:
        raise ValueError("a chain's multiplicative symmetrisation is reducible, so no L is enough")
    s_max, r_max = env.n_states[usable].max(), np.abs(env.values[usable]).max()
    product = s_max * r_max * np.maximum(pi, 1 - pi).max()
    return float(56 * (env.actions.max_size + 1) * product**2 / epsilon_min)


def clrmr_bound(env: MarkovLinks, L: float | None = None) -> LogBound:
    """Return the theorem's bound Z3 ln t + Z4, by default at the threshold L.

    The actions must be listable. Δ_min is over strictly worse actions, and M_max is a maximum.
    The slides state the bound for rewards; for costs, the actions' costs replace their rewards.
    """
    L = clrmr_threshold(env) if L is None else validate_positive("L", L)
    pi, actions = _get_stationary_probabilities(env), env.actions
    action_values = actions.compute_action_values(env.means)
    best = int(np.argmax(actions.sign * action_values))
    gaps = actions.sign * (action_values[best] - action_values)
    is_worse = gaps > 1e-12 * np.abs(action_values).max()
    if not is_worse.any():
        raise ValueError("all actions are equally good, so Δ_min is not defined")
    joint_pi_min, m_max = _analyse_joint_chains(env)
    n, h, s_max = actions.n_links, actions.max_size, env.n_states.max()
    block_length = 1 / joint_pi_min.min() + m_max.max() + 1
    # The theorem bounds the number of suboptimal blocks by count_slope ln t + count_constant.
    count_slope = 4 * n * L * (h * actions.weights.max() / gaps[is_worse].min()) ** 2
    count_constant = n + math.pi * n * h * s_max / (3 * pi.min())
    best_value, max_worse_value = abs(action_values[best]), np.abs(action_values[is_worse]).max()
    z1, z2 = gaps.max() * block_length * count_slope, gaps.max() * block_length * count_constant
    z5 = max_worse_value * (block_length - 1 / pi.max()) + best_value * m_max[best]
    z4 = z2 + best_value * (1 / pi.min() + m_max.max() + 1) + z5 * count_constant
    return LogBound(float(z1 + z5 * count_slope), float(z4))


def _analyse_joint_chains(env: MarkovLinks) -> tuple[Floats, Floats]:
    """Return the least π and the longest hitting time of each action's joint chain."""
    table = env.actions.listed()
    state_counts = np.append(env.n_states, 0)[table]  # 0 for the table's padding
    if (state_counts.clip(1).astype(float).prod(axis=1) ** 3).sum() > _MAX_OPERATIONS:
        raise ValueError("the actions' joint chains are too large for their hitting times")
    pi_min, m_max = np.empty((2, len(table)))
    for shape in np.unique(state_counts, axis=0):  # actions of one shape are stacked
        rows = np.flatnonzero((state_counts == shape).all(axis=1))
        batch_count = len(rows) * shape[shape > 0].prod() ** 2 // _BATCH_ENTRIES + 1
        for batch in np.array_split(rows, min(len(rows), batch_count)):
            joint = np.ones((len(batch), 1, 1))
            for links, size in zip(table[batch].T, shape[shape > 0], strict=False):
                # The Kronecker product, for each action of the batch.
                joint = np.einsum("aij,akl->aikjl", joint, env.transitions[links, :size, :size])
                joint = joint.reshape(len(batch), *[joint.shape[1] * size] * 2)
            times = hitting_times(joint)
            pi_min[batch] = 1 / np.diagonal(times, 0, 1, 2).max(axis=1)
            m_max[batch] = times.max(axis=(1, 2))
    return pi_min, m_max


def _split_means(means: ArrayLike) -> tuple[Floats, float]:
    """Validate the arms' `means`, and return the suboptimal ones and the best."""
    array = validate_finite_array("means", means)
    if array.ndim != 1 or not array.size or array.min() < 0 or array.max() > 1:
        raise ValueError("means must list one number from 0 to 1 for each arm")
    return array[array < array.max()], float(array.max())


def ucb1_bound(means: ArrayLike) -> LogBound:
    """Return Auer et al.'s bound on UCB1: 8 Σ ln t / Δ + (1 + π² / 3) Σ Δ."""
    suboptimal, best = _split_means(means)
    gaps = best - suboptimal
    return LogBound(float((8 / gaps).sum()), float((1 + math.pi**2 / 3) * gaps.sum()))


def lai_robbins_bound(means: ArrayLike) -> LogBound:
    """Return the asymptotic lower bound for Bernoulli arms: Σ Δ / KL(mean, best mean) · ln t."""
    suboptimal, best = _split_means(means)
    divergences = rel_entr(suboptimal, best) + rel_entr(1 - suboptimal, 1 - best)
    return LogBound(float(((best - suboptimal) / divergences).sum()), 0.0)


def eigenvalue_gap(transitions: ArrayLike) -> Floats:
    """Return ε: 1 minus the second eigenvalue of the multiplicative symmetrisation P* P.

    For two states it is 1 - (1 - p01 - p10)².
    """
    matrices = convert_matrices(transitions)
    root = np.sqrt(stationary_distribution(matrices))
    with np.errstate(divide="ignore"):
        inverse = np.where(root > 0, 1 / root, 0)
    centred = root[..., :, None] * (matrices * inverse[..., None, :] - root[..., None, :])
    return 1 - np.linalg.norm(centred, 2, axis=(-2, -1)) ** 2


def hitting_times(transitions: ArrayLike) -> Floats:
    """Return the mean number of slots from state i to the next visit to j; shape (..., S, S).

    The diagonal is 1 / π.
    """
    matrices = convert_matrices(transitions)
    stationary = stationary_distribution(matrices)[..., None, :]
    identity = np.eye(matrices.shape[-1])
    fundamental = np.linalg.inv(identity - matrices + stationary)
    return (identity + np.diagonal(fundamental, 0, -2, -1)[..., None, :] - fundamental) / stationary
