"""An extended Kalman filter over a model's weights, for binary outcomes."""

from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import KALMAN
from netbandits.jit.arrays import Arrays, Floats, copy_readonly
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.state_types import mark_trusted


@compile_inline
def compute_dot(vector: Floats, other: Floats) -> float:
    """Return the inner product of `vector` and the first ``len(vector)`` entries of `other`."""
    total = 0.0
    for i in range(len(vector)):
        total += vector[i] * other[i]
    return total


@mark_trusted
class KalmanFilter(NamedTuple):
    """A Gaussian posterior whose covariance P is full for the first weights, and diagonal after."""

    prior_variances: Floats
    weights: Floats  # the posterior mean
    covariance: Floats  # of the first weights; its size is a multiple of 4
    variances: Floats  # of every weight, but 0 for those in `covariance`

    def add_covariance_product(self, vector: Floats, result: Floats) -> None:
        """Add P `vector` to `result`. The loop is unrolled over four rows, for speed."""
        matrix = self.covariance
        for i in range(0, len(matrix), 4):
            a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
            if a or b or c or d:
                row_a, row_b, row_c, row_d = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
                for j in range(len(matrix)):
                    result[j] += (a * row_a[j] + b * row_b[j]) + (c * row_c[j] + d * row_d[j])
        for i in range(len(result)):
            result[i] += self.variances[i] * vector[i]

    def update(
        self,
        gradient: Floats,
        cross_covariance: Floats,
        p_success: float,
        success: bool,
        sample_weight: float,
    ) -> None:
        """Condition the weights on one outcome y, whose predicted probability was p.

        With `gradient` g = dp/dw and `cross_covariance` P g, the update is
        w += P g (y - p) / S and P -= P g gᵀ P / S. The standard filter has S = p (1 - p) + gᵀ P g.
        This one departs from it in three ways:

        - p (1 - p) is divided by `sample_weight`.
        - gᵀ P g is multiplied by ``KALMAN.variance_inflation``. That is below 1, so the steps are
          longer than the standard ones.
        - In the update of P, S is raised if need be, so that gᵀ P g keeps at least
          ``KALMAN.min_variance_ratio`` of its value, and P stays positive definite.
        """
        prediction_variance = max(compute_dot(gradient, cross_covariance), 0.0)
        innovation_variance = (
            p_success * (1 - p_success) / sample_weight
            + KALMAN.variance_inflation * prediction_variance
        )
        step = (success - p_success) / innovation_variance
        precision = 1 / max(
            innovation_variance, prediction_variance / (1 - KALMAN.min_variance_ratio)
        )
        for i in range(len(cross_covariance)):
            self.weights[i] += step * cross_covariance[i]
        for i in range(len(self.covariance)):
            row, gain = self.covariance[i], precision * cross_covariance[i]
            for j in range(len(row)):
                row[j] -= gain * cross_covariance[j]
        for i in range(len(self.covariance), len(cross_covariance)):
            self.variances[i] -= precision * cross_covariance[i] * cross_covariance[i]

    def inflate_covariance(self, factor: float, prior_fraction: float) -> None:
        """Multiply P by `factor`, and add `prior_fraction` of the prior variances."""
        for i in range(len(self.covariance)):
            row = self.covariance[i]
            for j in range(len(row)):
                row[j] *= factor
            row[i] += prior_fraction * self.prior_variances[i]
        for i in range(len(self.covariance), len(self.variances)):
            self.variances[i] = (
                self.variances[i] * factor + prior_fraction * self.prior_variances[i]
            )

    def reset(self) -> None:
        """Return to the prior, whose mean is 0."""
        n_joint = len(self.covariance)
        self.weights[:] = 0
        self.variances[n_joint:] = self.prior_variances[n_joint:]
        self.covariance[:] = np.diag(self.prior_variances[:n_joint])

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        return {"weights": self.weights, "covariance": self.covariance, "variances": self.variances}


def create_filter(prior_variances: Floats, max_joint: int) -> KalmanFilter:
    """Allocate a filter with a full covariance for up to `max_joint` weights; `reset` it next."""
    n_joint = max_joint // 4 * 4
    return KalmanFilter(
        prior_variances=copy_readonly(prior_variances),
        weights=np.zeros(len(prior_variances)),
        covariance=np.zeros((n_joint, n_joint)),
        variances=np.zeros(len(prior_variances)),
    )
