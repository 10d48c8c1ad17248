"""Fit the step model, a mixture of experts whose experts are constant boundaries.

A linear softmax gate gives each state's class, and each class has a posterior over its boundary
in each direction. Rates are represented by *roots*, √(magnitude / max_rate), on which the prior is
uniform. Shapes use N for slots, K for classes and D for directions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import cho_factor, cho_solve

from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.dispatch import compile_numeric

MAX_CLASSES = 32
_MIN_LOG_ODDS = -14.0  # against the likeliest class; a class below this gets probability 0
_MAX_SYSTEM_SIZE = 700  # equations in a step on the gate, which bounds its time
#: The probabilities at which a boundary's posterior is tabulated.
QUANTILES = np.r_[0, 1 / (1 + np.exp(-np.linspace(-12, 12, 49))), 1]


class Dataset(NamedTuple):
    """The slots to fit, sorted by direction and then by root."""

    features: Floats  # (N, state_dim + 1): the standardised state, then 1
    direction_offsets: Ints  # (D + 1,): the first row of each direction, then N
    roots: Floats
    successes: Floats
    unbiased_rows: Ints  # the slots that were kept regardless of their uncertainty
    prior_deviation: float  # of the gate's weights
    tracker_likelihoods: Floats  # of each outcome, as the tracker predicted it


class Fit(NamedTuple):
    """A fitted step model. `p_inside` and `likelihoods` are leave-one-out estimates."""

    gate: Floats  # (K, state_dim + 1)
    noise: Floats  # (2,)
    responsibilities: Floats  # (N, K): the posterior probability of each class
    p_inside: Floats  # (N, K)
    root_quantiles: Floats  # (D, K, len(QUANTILES)): of each boundary's posterior
    log_evidence: float  # the approximate log marginal likelihood
    likelihoods: Floats  # (N,)

    def get_quantiles(self, probabilities: ArrayLike) -> Floats:
        """Return the first tabulated quantile at or above each probability; shape (-1, D, K)."""
        return np.moveaxis(
            self.root_quantiles[..., np.searchsorted(QUANTILES, probabilities)], 2, 0
        )


def fit_mixture(
    data: Dataset,
    gate: Floats,
    noise: Floats,
    p_inside: Floats,
    n_rounds: int,
    n_first_sweeps: int = 1,
) -> Fit:
    """Run expectation-maximisation from the initial `gate`, `noise` and `p_inside`.

    An E step is one sweep of belief propagation, or `n_first_sweeps` at first. Each of the
    `n_rounds` M steps re-estimates the noise and takes one Fisher scoring step on the gate.
    """
    quantiles = np.empty((len(data.direction_offsets) - 1, len(gate), len(QUANTILES)))
    p_inside = np.array(p_inside, order="C")
    p_class, penalty = _apply_softmax(data.features @ gate.T), 0.0
    for round_index in range(n_rounds + 1):
        for _ in range(1 if round_index else n_first_sweeps):
            log_evidence = _propagate_beliefs(
                data.direction_offsets,
                data.roots,
                data.successes,
                p_class,
                noise,
                p_inside,
                quantiles,
            )
        if_outside, if_inside = np.where(data.successes, noise[:, None], 1 - noise[:, None])
        class_likelihoods, likelihoods, responsibilities = _compute_responsibilities(
            p_class, p_inside, if_outside, if_inside
        )
        if round_index == n_rounds:
            break
        # The posterior means of the noise, under Beta(2, 18) and Beta(18, 2) priors.
        inside = np.einsum("ik,ik->i", p_class, p_inside) * if_inside / likelihoods
        noise = np.array(
            [
                np.clip(
                    ((1 - inside) @ data.successes + 2) / ((1 - inside).sum() + 20), 0.005, 0.3
                ),
                np.clip((inside @ data.successes + 18) / (inside.sum() + 20), 0.35, 0.995),
            ]
        )
        if len(gate) > 1:
            gate, p_class, penalty = _update_gate(
                data, gate, responsibilities, p_class, class_likelihoods, likelihoods
            )
    return Fit(
        gate, noise, responsibilities, p_inside, quantiles, log_evidence - penalty, likelihoods
    )


@compile_numeric
def _apply_softmax(logits: Floats) -> Floats:
    """Overwrite each row of `logits` with its softmax, and return the array."""
    for i in range(len(logits)):
        row, largest, total = logits[i], -np.inf, 0.0
        for k in range(len(row)):
            largest = max(largest, row[k])
        for k in range(len(row)):
            row[k] = math.exp(row[k] - largest) if row[k] - largest > _MIN_LOG_ODDS else 0.0
            total += row[k]
        for k in range(len(row)):
            row[k] /= total
    return logits


@compile_numeric
def _propagate_beliefs(
    direction_offsets: Ints,
    roots: Floats,
    successes: Floats,
    p_class: Floats,
    noise: Floats,
    p_inside: Floats,
    quantiles: Floats,
) -> float:
    """Run one sweep of belief propagation between the slots and the boundaries.

    A slot's message to a boundary is one number, the likelihood ratio of the boundary being above
    its root. So a boundary's posterior is piecewise constant between the roots, and is computed
    exactly. The message back to the slot is that posterior without the slot's own message.

    Updates `p_inside` and `quantiles` in place, and returns the Bethe estimate of the log
    likelihood with the boundaries integrated out.
    """
    n_slots, n_classes = p_class.shape
    ratios, log_density, cdf = np.empty(n_slots), np.empty(n_slots + 1), np.empty(n_slots + 2)
    marginal_inside, log_evidence = np.zeros(n_slots), 0.0
    for i in range(n_slots):
        for k in range(n_classes):
            marginal_inside[i] += p_class[i, k] * p_inside[i, k]
    for direction in range(len(direction_offsets) - 1):
        first = direction_offsets[direction]
        size = direction_offsets[direction + 1] - first
        edges = np.empty(size + 2)
        edges[0], edges[-1] = 0.0, 1.0
        for j in range(size):
            edges[j + 1] = roots[first + j]
        for k in range(n_classes):
            # Messages from the slots, and the log density on each interval between edges.
            log_density[0] = peak = 0.0
            for j in range(size):
                i = first + j
                ratios[j], log_density[j + 1] = 1.0, log_density[j]
                if p_class[i, k] > 1e-5:
                    # P(success), if this boundary is below the root and if it is above.
                    below = noise[0] + (noise[1] - noise[0]) * (
                        marginal_inside[i] - p_class[i, k] * p_inside[i, k]
                    )
                    above = below + (noise[1] - noise[0]) * p_class[i, k]
                    ratios[j] = above / below if successes[i] else (1 - above) / (1 - below)
                    log_density[j + 1] += math.log(ratios[j])
                    peak = max(peak, log_density[j + 1])
            # The unnormalised distribution function at each edge.
            cdf[0] = density = 0.0
            for j in range(size + 1):
                if j == 0 or ratios[j - 1] != 1:
                    density = (
                        math.exp(log_density[j] - peak) if log_density[j] - peak > -60 else 0.0
                    )
                cdf[j + 1] = cdf[j] + density * (edges[j + 1] - edges[j] + 1e-15)
            mass, product = cdf[size + 1], 1.0
            log_evidence += peak + math.log(mass)
            # Messages to the slots. Their normalisers are multiplied, to save logarithms.
            for j in range(size):
                i, mass_below = first + j, cdf[j + 1]
                if ratios[j] == 1:  # most slots are certainly of another class
                    p_inside[i, k] = 1 - mass_below / mass
                    continue
                mass_above = (mass - mass_below) / ratios[j]
                marginal_inside[i] += p_class[i, k] * (
                    mass_above / (mass_above + mass_below) - p_inside[i, k]
                )
                p_inside[i, k] = mass_above / (mass_above + mass_below)
                product *= (mass_above + mass_below) / mass
                if not 1e-100 < product < 1e100:
                    log_evidence, product = log_evidence + math.log(product), 1.0
            log_evidence += math.log(product)
            # Quantiles, by linear interpolation.
            j = 0
            for q in range(1, len(QUANTILES) - 1):
                while cdf[j + 1] < QUANTILES[q] * mass:
                    j += 1
                fraction = (QUANTILES[q] * mass - cdf[j]) / (cdf[j + 1] - cdf[j])
                quantiles[direction, k, q] = edges[j] + fraction * (edges[j + 1] - edges[j])
            quantiles[direction, k, 0], quantiles[direction, k, -1] = 0.0, 1.0
    for i in range(n_slots):
        p_success = noise[0] + (noise[1] - noise[0]) * marginal_inside[i]
        log_evidence += math.log(p_success if successes[i] else 1 - p_success)
    return log_evidence


@compile_numeric
def _compute_responsibilities(
    p_class: Floats, p_inside: Floats, if_outside: Floats, if_inside: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each outcome's likelihood by class and overall, and the responsibilities.

    `if_outside` and `if_inside` are each outcome's likelihood on either side of the boundary.
    """
    by_class, responsibilities = np.empty_like(p_inside), np.empty_like(p_inside)
    likelihoods = np.zeros(len(p_inside))
    for i in range(len(p_inside)):
        total = 0.0
        for k in range(p_inside.shape[1]):
            by_class[i, k] = if_outside[i] + (if_inside[i] - if_outside[i]) * p_inside[i, k]
            total += p_class[i, k] * by_class[i, k]
        for k in range(p_inside.shape[1]):
            responsibilities[i, k] = p_class[i, k] * by_class[i, k] / total
        likelihoods[i] = total
    return by_class, likelihoods, responsibilities


def fit_discriminant(data: Dataset, responsibilities: Floats) -> Floats:
    """Return the gate of a regularised linear discriminant analysis.

    It is exact for well-separated clusters of states, so it serves as the gate's prior mean.
    """
    states, weights = data.features[data.unbiased_rows, :-1], responsibilities[data.unbiased_rows]
    n_states, dim = states.shape
    sizes = weights.sum(axis=0) + 0.5
    means = weights.T @ states / sizes[:, None]
    scatter = states.T @ states - means.T @ (sizes[:, None] * means)
    ridge = (0.1 * np.trace(scatter) / n_states + 1e-3 * n_states / dim + 1) * np.eye(dim)
    slopes = np.linalg.solve((scatter + ridge) / n_states, means.T).T
    return np.column_stack([slopes, np.log(sizes / sizes.sum()) - (slopes * means).sum(axis=1) / 2])


def _update_gate(
    data: Dataset,
    gate: Floats,
    responsibilities: Floats,
    p_class: Floats,
    class_likelihoods: Floats,
    likelihoods: Floats,
) -> tuple[Floats, Floats, float]:
    """Take one Fisher scoring step on the gate, with a backtracking line search.

    Returns the gate, its class probabilities, and the Laplace approximation's complexity penalty.
    """
    prior_mean, precision = fit_discriminant(data, responsibilities), data.prior_deviation**-2
    residuals = responsibilities - p_class
    information = np.einsum("ik,ik->i", residuals, residuals) * likelihoods / (1 - likelihoods)
    rows = np.flatnonzero(information > 1e-5)
    scaled = residuals[rows] * np.sqrt(likelihoods[rows] / (1 - likelihoods[rows]))[:, None]
    gradient = residuals.T @ data.features - precision * (gate - prior_mean)
    step, half_log_det = _solve_scoring_system(
        scaled * data.prior_deviation, data.features[rows], gradient / precision
    )

    def compute_prior_penalty(weights: Floats) -> float:
        return precision * ((weights - prior_mean) ** 2).sum() / 2

    objective = np.log(likelihoods).sum() - compute_prior_penalty(gate)
    for step_size in (1, 0.3, 0.1):
        new_gate = gate + step_size * step
        new_p_class = _apply_softmax(data.features @ new_gate.T)
        log_likelihood = np.log(np.einsum("ik,ik->i", new_p_class, class_likelihoods)).sum()
        if log_likelihood - compute_prior_penalty(new_gate) > objective:
            return new_gate, new_p_class, half_log_det + compute_prior_penalty(new_gate)
    return gate, p_class, half_log_det + compute_prior_penalty(gate)


def _solve_scoring_system(
    residuals: Floats, features: Floats, gradient: Floats
) -> tuple[Floats, float]:
    """Solve (I + JᵀJ) step = `gradient`; return the step, and half of ln det(I + JᵀJ).

    Row i of J is the outer product of row i of `residuals` and row i of `features`.
    """
    if gradient.size <= min(len(residuals), _MAX_SYSTEM_SIZE):
        jacobian = (residuals[:, :, None] * features[:, None, :]).reshape(len(residuals), -1)
        factor = cho_factor(jacobian.T @ jacobian + np.eye(gradient.size), check_finite=False)
        step = cho_solve(factor, gradient.ravel(), check_finite=False).reshape(gradient.shape)
    else:  # Woodbury's identity gives one equation per slot; keep the most informative slots.
        order = np.argsort(-np.einsum("ik,ik->i", residuals, residuals), kind="stable")
        residuals, features = (
            residuals[order[:_MAX_SYSTEM_SIZE]],
            features[order[:_MAX_SYSTEM_SIZE]],
        )
        gram = (residuals @ residuals.T) * (features @ features.T) + np.eye(len(features))
        factor = cho_factor(gram, check_finite=False)
        dual = cho_solve(factor, np.einsum("ik,ik->i", residuals, features @ gradient.T))
        step = gradient - (residuals * dual[:, None]).T @ features
    return step, float(np.log(np.diag(factor[0])).sum())
