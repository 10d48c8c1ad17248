"""The paper's expert: k-nearest neighbours, with k chosen by cross-validation."""

from typing import Any, Self

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from sklearn import config_context
lazy from sklearn.neighbors import NearestNeighbors

from netbandits.jit.arrays import Bools, Floats
from netbandits.jit.dispatch import JIT_DISABLED, compile_numeric

_K_CANDIDATES = np.array([1, 3, 5, 7, 9, 11, 15, 21, 31])  # odd, so that votes never tie
_MAX_BISECTIONS = 80  # more than the bits of a float


class NearestNeighboursExpert:
    """Predicts as scikit-learn's ``KNeighborsClassifier(k)`` does, at a fraction of the cost."""

    def fit(self, states: Floats, labels: Bools) -> Self:
        """Store the samples, and choose the `k` with the least leave-one-out error.

        One search for the largest candidate's neighbours gives the votes of every candidate.
        """
        candidates = _K_CANDIDATES[: np.searchsorted(_K_CANDIDATES, len(states))]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            index = NearestNeighbors(n_neighbors=candidates[-1], algorithm="kd_tree").fit(states)
            neighbours = index.kneighbors(return_distance=False)
        votes = labels[neighbours].cumsum(axis=1)[:, candidates - 1]
        errors = ((2 * votes > candidates) != labels[:, None]).sum(axis=0)
        self.k = int(candidates[errors.argmin()])
        self._points = np.concatenate([states[labels], states[~labels]]).T.copy()
        self._n_positive = int(labels.sum())
        self._kernel: Any = None
        return self

    def predict(self, states: Floats) -> Bools:
        """Return the majority label of each state's k nearest samples."""
        arguments = np.array(states, float, order="C"), self._points, self._n_positive, self.k
        self._kernel = self._kernel or (
            vote_by_sorting if JIT_DISABLED else vote_by_bisection.bind(*arguments)
        )
        return self._kernel(*arguments)


def vote_by_sorting(states: Floats, points: Floats, n_positive: int, k: int) -> Bools:
    """Return the majority label of each state's `k` nearest points, in NumPy.

    `points` has shape (state_dim, n), and its first `n_positive` columns are labelled True. Points
    at the same distance as the one that completes a majority vote too.
    """
    by_label = np.split(cdist(states, points.T, "sqeuclidean"), [n_positive], axis=1)
    radii = [np.sort(distances)[:, k // 2] for distances in by_label if distances.shape[1] > k // 2]
    radius = np.min(radii, axis=0)[:, None]
    positive, negative = ((distances <= radius).sum(axis=1) for distances in by_label)
    return positive > negative


@compile_numeric
def vote_by_bisection(states: Floats, points: Floats, n_positive: int, k: int) -> Bools:
    """Return the same labels as `vote_by_sorting`, in compiled code.

    A label wins when some ball holds more than k / 2 of its points and not of the other label's.
    Bisection on the ball's squared radius finds one in far fewer steps than a sort.
    """
    dim, n_points = points.shape
    labels, distances = np.zeros(len(states), np.bool_), np.empty(n_points)
    for row in range(len(states)):
        distances[:] = 0.0
        for axis in range(dim):
            coordinate = states[row, axis]
            for i in range(n_points):
                distances[i] += (points[axis, i] - coordinate) ** 2
        total = 0.0
        for i in range(n_points):
            total += distances[i]
        low, high, radius = 0.0, total, 0.3 * total / n_points
        for step in range(_MAX_BISECTIONS + 1):
            radius = high if step == _MAX_BISECTIONS else radius  # only tied distances get this far
            positive = inside = 0
            for i in range(n_positive):
                positive += distances[i] <= radius
            for i in range(n_points):
                inside += distances[i] <= radius
            negative = inside - positive
            if (2 * positive > k) != (2 * negative > k):
                break
            if 2 * positive > k:
                high = radius
            else:
                low = radius
            radius = min((low + high) / 2, 2 * radius)
        labels[row] = positive > negative
    return labels
