"""Greedy search over the step model's classes, by splitting, merging and reclustering."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage

from netbandits.extensions.steps_and_slopes.fitting import (
    MAX_CLASSES,
    Dataset,
    Fit,
    fit_discriminant,
    fit_mixture,
)
from netbandits.jit.arrays import Floats, Ints

_CLASS_PENALTY = 2.0  # nats of log evidence that each class must add
_REFINEMENT_ROUNDS = 3  # of expectation-maximisation, for the two best proposals
_MIN_UNBIASED_ROWS = 20


class SearchOptions(NamedTuple):
    """The extent of a search."""

    max_moves: int = 4
    reclusters: bool = True  # whether the first move also proposes new clusterings
    extra_clusters: int = 0  # added to k-means half of the time, for classes that are not convex


def search_structure(
    data: Dataset, current: Fit, rng: np.random.Generator, options: SearchOptions
) -> Fit:
    """Return the best fit that greedy moves reach, which is `current` itself if none helps."""
    if len(data.unbiased_rows) < _MIN_UNBIASED_ROWS:
        return current
    for move in range(options.max_moves):
        gates = [*_propose_merges(data, current), *_propose_splits(data, current, rng)]
        if options.reclusters and not move:
            added = 1 + int(rng.integers(3) + options.extra_clusters * rng.integers(2))
            gates += [
                _propose_k_means(data, min(len(current.gate) + added, MAX_CLASSES), rng),
                _propose_ward_clusters(data, rng),
            ]
        p_inside = (current.responsibilities * current.p_inside).sum(axis=1, keepdims=True)
        fits = [
            fit_mixture(data, gate, current.noise, p_inside.repeat(len(gate), axis=1), 1, 2)
            for gate in gates
        ]
        refined = [
            fit_mixture(data, fit.gate, fit.noise, fit.p_inside, _REFINEMENT_ROUNDS)
            for fit in sorted(fits, key=_score_fit)[-2:]
        ]
        best = max(refined, key=_score_fit, default=current)
        # A move that keeps the number of classes must gain one nat.
        if _score_fit(best) <= _score_fit(current) + (len(best.gate) == len(current.gate)):
            break
        current = best
    return current


def _score_fit(fit: Fit) -> float:
    """Return the log evidence, penalised by the number of classes."""
    return fit.log_evidence - _CLASS_PENALTY * len(fit.gate)


def _propose_merges(data: Dataset, current: Fit) -> Iterator[Floats]:
    """Yield a gate without a rare class, and two that merge the two most similar classes."""
    gate, n_classes = current.gate, len(current.gate)
    if n_classes == 1:
        return
    sizes = current.responsibilities[data.unbiased_rows].mean(axis=0)
    if sizes.min() < 0.2 / n_classes:
        yield np.delete(gate, sizes.argmin(), axis=0)
    low, median, high = current.get_quantiles([0.1, 0.49, 0.85])
    width = high - low + 0.005
    gaps = np.abs(median[:, :, None] - median[:, None]) / (width[:, :, None] + width[:, None])
    distances = np.log1p(gaps**2).sum(axis=0) + np.diag(np.full(n_classes, np.inf))
    kept, dropped = np.unravel_index(distances.argmin(), distances.shape)
    merged = gate.copy()
    merged[kept] = np.average(gate[[kept, dropped]], axis=0, weights=sizes[[kept, dropped]] + 1e-9)
    yield np.delete(merged, dropped, axis=0)
    responsibilities = current.responsibilities.copy()
    responsibilities[:, kept] += responsibilities[:, dropped]
    yield fit_discriminant(data, np.delete(responsibilities, dropped, axis=1))


def _propose_splits(data: Dataset, current: Fit, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield gates that split the worst-fitting class: along its residuals, and by 2-means."""
    if len(current.gate) == MAX_CLASSES:
        return
    states, (low, high) = data.features[:, :-1], current.noise
    p_success = low + (high - low) * current.p_inside
    residuals = current.responsibilities * (data.successes[:, None] - p_success)
    offsets = data.direction_offsets[:-1][np.diff(data.direction_offsets) > 0]
    splits = []
    for k, weights in enumerate(current.responsibilities.T):
        centre = weights @ states / (weights.sum() + 1e-9)
        # A score test in each direction: regions cross, so the sign may differ between directions.
        terms = residuals[:, k, None] * (states - centre)
        scores = np.add.reduceat(terms, offsets) / np.sqrt((terms**2).sum(axis=0) + 1e-9)
        _, singular_values, axes = np.linalg.svd(scores, full_matrices=False)
        splits.append((singular_values[0] * rng.uniform(0.75, 1), k, centre, axes[0]))
    _, k, centre, axis = max(splits, key=lambda split: split[0])
    weights, projections = current.responsibilities[:, k], (states - centre) @ axis
    deviation = np.sqrt(weights @ projections**2 / (weights.sum() + 1e-9)) + 1e-9
    hyperplane = np.append(axis, -centre @ axis) * 2 / deviation
    gate = np.vstack([current.gate, current.gate[k] + hyperplane])
    gate[k] -= hyperplane
    yield gate
    members = data.unbiased_rows[weights[data.unbiased_rows] > 0.5]
    if len(members) >= 8:
        labels = _assign_clusters(states, _fit_k_means(states[members], 2, rng))
        responsibilities = np.column_stack([current.responsibilities, weights * labels])
        responsibilities[:, k] *= 1 - labels
        yield fit_discriminant(data, responsibilities)


def _propose_ward_clusters(data: Dataset, rng: np.random.Generator) -> Floats:
    """Return a gate for Ward's clustering of the states, cut at the largest ratio of heights.

    Splits alone would take too many moves to reach dozens of classes.
    """
    rows = rng.permutation(data.unbiased_rows)[:500]
    dendrogram = linkage(data.features[rows, :-1], "ward")
    heights = dendrogram[::-1, 2][:MAX_CLASSES] + 1e-9
    labels = fcluster(dendrogram, 2 + np.argmax(heights[:-1] / heights[1:]), "maxclust") - 1
    responsibilities = np.zeros((len(data.roots), labels.max() + 1))
    responsibilities[rows, labels] = 1
    return fit_discriminant(data._replace(unbiased_rows=rows), responsibilities)


def _propose_k_means(data: Dataset, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Return a gate for a k-means clustering of the states."""
    states = data.features[:, :-1]
    labels = _assign_clusters(states, _fit_k_means(states[data.unbiased_rows], n_clusters, rng))
    return fit_discriminant(data, np.eye(n_clusters)[labels])


def _assign_clusters(states: Floats, centres: Floats) -> Ints:
    """Return the index of each state's nearest centre."""
    return (states @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _fit_k_means(states: Floats, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Return centres from greedy k-means++ and five Lloyd iterations on a subsample.

    They only initialise a fit, so speed matters more than convergence: this takes under 1 ms.
    """
    states = rng.permutation(states)[:400]
    centres, distances = states[:1], np.full(len(states), np.inf)
    while len(centres) < n_clusters:
        distances = np.minimum(distances, ((states - centres[-1]) ** 2).sum(axis=1) + 1e-12)
        candidates = states[rng.choice(len(states), 4, p=distances / distances.sum())]
        inertias = np.minimum(distances, ((states - candidates[:, None]) ** 2).sum(axis=2)).sum(1)
        centres = np.vstack([centres, candidates[inertias.argmin()]])
    for _ in range(5):
        members = np.eye(n_clusters)[_assign_clusters(states, centres)]
        centres = (members.T @ states + 1e-9 * centres) / (members.sum(axis=0)[:, None] + 1e-9)
    return centres
