"""A small neural network for the boundary, trained by an extended Kalman filter.

From the state and the direction u, one hidden layer gives a rate r_i for each user, a power p and a
width. The boundary's level has a logistic distribution of that width. Its centre is the level c at
which the p-norm of (e^c u_i / r_i) is 1: p = 1 is time sharing, and a large p is no interference.
That region is convex, but the outputs depend on u too, so any shape can be fitted.

Where directions serve different *user sets*, different entries of the state matter to each. Each
set then adds its own linear function of the state to the centre.

The weights are one vector, in this order:

1. The slope of ln width with respect to the centre, and the two logits of the noise.
2. The output layer: a row for each ln r_i, for ln(p - 1) and for ln width.
3. The hidden layer: a row for each unit.
4. A row for each user set, if there are several.
5. A bias for each direction.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import (
    INITIAL,
    KALMAN,
    NETWORK,
    PRIOR_VARIANCE,
)
from netbandits.extensions.steps_and_slopes.kalman import KalmanFilter, compute_dot, create_filter
from netbandits.extensions.steps_and_slopes.tracker import compute_sigmoid
from netbandits.jit.arrays import Floats, Ints, copy_readonly
from netbandits.jit.state_types import mark_trusted

N_HIDDEN = 12
# Indices into the weights.
WIDTH_SLOPE, OUTSIDE_LOGIT, INSIDE_LOGIT, OUTPUT_OFFSET = range(4)


@mark_trusted
class Network(NamedTuple):
    """A slot calls `run_forward`, then `backpropagate_centre`, then `update_weights`."""

    directions: Floats  # (D, n_users)
    direction_inputs: Floats  # the same, centred and scaled
    set_offsets: Ints  # (D,): the index of the first weight of the user set; 0 if it has none
    filter: KalmanFilter
    # Work arrays, for the last slot.
    inputs: Floats  # the state's features, the direction, and 1
    activations: Floats  # of the hidden units, and 1
    activation_slopes: Floats
    outputs: Floats  # each ln r_i, ln(p - 1) and ln width
    output_gradient: Floats  # of the centre, with respect to each output but the last
    # With respect to the weights:
    centre_gradient: Floats
    direct_gradient: Floats  # of P(success), through the width and the noise
    gradient: Floats  # of P(success), in total
    cross_covariance: Floats  # the filter's covariance times the gradient

    def get_hidden_offset(self, unit: int) -> int:
        """Return the index of the first weight of a hidden unit."""
        return OUTPUT_OFFSET + len(self.outputs) * len(self.activations) + unit * len(self.inputs)

    def run_forward(self, features: Floats, direction: int) -> tuple[float, float]:
        """Return the centre and the width of the boundary's level."""
        weights, hidden, outputs = self.filter.weights, self.activations, self.outputs
        u, n_users = self.directions[direction], len(outputs) - 2
        for i in range(len(features)):
            self.inputs[i] = features[i]
        for i in range(n_users):
            self.inputs[len(features) + i] = self.direction_inputs[direction, i]
        for j in range(N_HIDDEN):
            x = compute_dot(self.inputs, weights[self.get_hidden_offset(j) :])
            root = math.sqrt(x * x + NETWORK.smoothness)
            hidden[j] = (x + root) / 2
            self.activation_slopes[j] = hidden[j] / root
        for k in range(len(outputs)):
            output = compute_dot(hidden, weights[OUTPUT_OFFSET + k * len(hidden) :])
            outputs[k] = min(max(output, -20.0), 20.0)

        # The centre is -ln Σ (u_i / r_i)^p / p. Its gradient in the ln r_i is a softmax.
        power = 1 + math.exp(min(outputs[n_users], NETWORK.max_log_power))
        total = weighted_total = 0.0
        for i in range(n_users):
            log_ratio = math.log(u[i]) - outputs[i] if u[i] else 0.0
            self.output_gradient[i] = math.exp(power * log_ratio) if u[i] else 0.0
            total += self.output_gradient[i]
            weighted_total += self.output_gradient[i] * log_ratio
        centre = -math.log(total) / power
        for i in range(n_users):
            self.output_gradient[i] /= total
        self.output_gradient[n_users] = (
            -(centre + weighted_total / total)
            * (power - 1)
            / power
            * (outputs[n_users] < NETWORK.max_log_power)
        )

        centre += weights[len(weights) - len(self.directions) + direction]
        set_offset = self.set_offsets[direction]
        centre += compute_dot(features, weights[set_offset:]) if set_offset else 0.0
        width = math.exp(outputs[n_users + 1] + weights[WIDTH_SLOPE] * (centre - INITIAL.level))
        return centre, min(width, NETWORK.max_width) + NETWORK.min_width

    def backpropagate_centre(self, direction: int) -> float:
        """Fill `centre_gradient` and its `cross_covariance`; return the centre's variance."""
        hidden, gradient = self.activations, self.centre_gradient
        for k in range(len(self.output_gradient)):
            for j in range(len(hidden)):
                gradient[OUTPUT_OFFSET + k * len(hidden) + j] = self.output_gradient[k] * hidden[j]
        for j in range(N_HIDDEN):
            delta, row = 0.0, gradient[self.get_hidden_offset(j) :]
            for k in range(len(self.output_gradient)):
                delta += (
                    self.output_gradient[k]
                    * self.filter.weights[OUTPUT_OFFSET + k * len(hidden) + j]
                )
            for i in range(len(self.inputs)):
                row[i] = delta * self.activation_slopes[j] * self.inputs[i]
        gradient[self.get_hidden_offset(N_HIDDEN) :] = self.cross_covariance[:] = 0.0
        gradient[len(gradient) - len(self.directions) + direction] = 1.0
        if self.set_offsets[direction]:
            for i in range(len(self.inputs) - self.directions.shape[1] - 1):  # the state's features
                gradient[self.set_offsets[direction] + i] = self.inputs[i]
        self.filter.add_covariance_product(gradient, self.cross_covariance)
        return max(compute_dot(gradient, self.cross_covariance), 0.0)

    def compute_noise(self) -> tuple[float, float]:
        """Return the probability of success outside the region, and inside it."""
        return (
            NETWORK.max_false_success * compute_sigmoid(self.filter.weights[OUTSIDE_LOGIT]),
            1 - NETWORK.max_false_failure * compute_sigmoid(self.filter.weights[INSIDE_LOGIT]),
        )

    def update_weights(
        self,
        centre: float,
        p_inside: float,
        centre_derivative: float,
        log_width_derivative: float,
        success: bool,
        sample_weight: float,
    ) -> None:
        """Take a filter step, given the derivatives of `p_inside` in the centre and in ln width.

        The width's gradient is not propagated to the hidden layer or through the centre.
        """
        low, high = self.compute_noise()
        # From here on, these are derivatives of P(success).
        centre_derivative *= high - low
        log_width_derivative *= high - low
        direct, width_offset = (
            self.direct_gradient,
            self.get_hidden_offset(0) - len(self.activations),
        )
        for j in range(len(self.activations)):
            direct[width_offset + j] = log_width_derivative * self.activations[j]
        direct[WIDTH_SLOPE] = log_width_derivative * (centre - INITIAL.level)
        direct[OUTSIDE_LOGIT] = (1 - p_inside) * low * (1 - low / NETWORK.max_false_success)
        direct[INSIDE_LOGIT] = -p_inside * (1 - high) * (1 - (1 - high) / NETWORK.max_false_failure)
        for i in range(len(direct)):
            self.gradient[i] = centre_derivative * self.centre_gradient[i] + direct[i]
            self.cross_covariance[i] *= centre_derivative
        self.filter.add_covariance_product(direct, self.cross_covariance)
        p_success = low + (high - low) * p_inside
        self.filter.update(self.gradient, self.cross_covariance, p_success, success, sample_weight)

    def reset(self, rng: np.random.Generator) -> None:
        """Draw new initial weights, and return to the prior covariance."""
        self.filter.reset()
        weights, hidden_offset = self.filter.weights, self.get_hidden_offset(0)
        output_rows = weights[OUTPUT_OFFSET:hidden_offset].reshape(len(self.outputs), -1)
        hidden_rows = weights[hidden_offset : self.get_hidden_offset(N_HIDDEN)].reshape(
            N_HIDDEN, -1
        )
        weights[OUTSIDE_LOGIT:OUTPUT_OFFSET] = INITIAL.noise_logit
        output_rows[:-2] = rng.normal(0, INITIAL.output_deviation, output_rows[:-2].shape)
        output_rows[:-2, -1] = INITIAL.level
        output_rows[-1, -1] = INITIAL.log_width
        hidden_rows[:] = rng.normal(
            0, INITIAL.hidden_deviation / math.sqrt(len(self.inputs)), hidden_rows.shape
        )
        hidden_rows[:, -1] = rng.normal(0, INITIAL.hidden_bias_deviation, N_HIDDEN)


def create_network(directions: Floats, state_dim: int) -> Network:
    """Allocate a network; `reset` it next."""
    n_directions, n_users = directions.shape
    n_inputs = state_dim + n_users + 1
    output_variances = np.column_stack(
        [
            np.outer(PRIOR_VARIANCE.output_rows, np.ones(N_HIDDEN) / N_HIDDEN),
            PRIOR_VARIANCE.output_biases,
        ]
    ).repeat([n_users, 1, 1], axis=0)
    shared_variances = np.r_[
        PRIOR_VARIANCE.scalars,
        output_variances.ravel(),
        np.full(N_HIDDEN * n_inputs, PRIOR_VARIANCE.hidden_row / n_inputs),
    ]
    n_shared = len(shared_variances)
    user_sets, set_indices = np.unique(directions > 0, axis=0, return_inverse=True)
    has_set_weights = 1 < len(user_sets) <= NETWORK.max_set_weights / state_dim
    n_set_weights = has_set_weights * len(user_sets) * state_dim
    variances = np.r_[
        shared_variances,
        np.full(n_set_weights, PRIOR_VARIANCE.set_row / state_dim),
        np.full(n_directions, PRIOR_VARIANCE.direction_bias),
    ]
    # The full covariance spans as many whole sections of the weights as fit. The 3 makes up for
    # the filter's rounding down to a multiple of 4.
    section_ends = n_shared + n_set_weights, n_shared, OUTPUT_OFFSET + output_variances.size + 3
    n_joint = next(
        (end for end in section_ends if end <= KALMAN.max_joint_weights), KALMAN.max_joint_weights
    )
    return Network(
        directions=directions,
        direction_inputs=copy_readonly(
            NETWORK.direction_scale * (directions - 0.9 / math.sqrt(n_users))
        ),
        set_offsets=copy_readonly(
            has_set_weights * (n_shared + set_indices.ravel() * state_dim), np.int64
        ),
        filter=create_filter(variances, n_joint),
        inputs=np.ones(n_inputs),
        activations=np.ones(N_HIDDEN + 1),
        activation_slopes=np.zeros(N_HIDDEN),
        outputs=np.zeros(n_users + 2),
        output_gradient=np.zeros(n_users + 1),
        centre_gradient=np.zeros(len(variances)),
        direct_gradient=np.zeros(len(variances)),
        gradient=np.zeros(len(variances)),
        cross_covariance=np.zeros(len(variances)),
    )
