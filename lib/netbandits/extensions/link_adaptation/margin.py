"""Estimate the error of the SNR forecast from ACKs, with a bank of assumed-density filters.

In dB, every model is SNR = forecast + level + x + slope × deviation, where x is a first-order
autoregressive (AR) process and `deviation` is the forecast less its running mean. The state is
(level, x, slope). A block is decoded with a probability that is logistic in the SNR less its row's
threshold, unless the slot is *blocked*, which a two-state Markov chain decides regardless of rate.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import Record, allocate_record
from netbandits.jit.state_types import mark_trusted

# Each model: the AR process's lag-one correlation and standard deviation in dB; the stationary
# probability of blockage and its lag-one correlation.
_CORRELATIONS, _STDS_DB, _BLOCKAGE_RATES, _BLOCKAGE_CORRELATIONS = np.array(
    [
        *product([0], (0, 0.7, 2, 3.3, 5, 8), [0], [0]),
        *product((0.7, 0.93, 0.99), (0.7, 2, 5), [0], [0]),
        *product([0], [0], (0.12, 0.35, 0.65), [0]),
        *((0.999, 3, 0, 0), (0.97, 15, 0, 0), (0.99, 5, 0.2, 0), (0.99, 5, 0.55, 0)),
        *((0, 0.7, 0.3, 0.85), (0.99, 3, 0.2, 0.85)),
    ]
).T.copy()
_N_MODELS = len(_CORRELATIONS)
# Each correlation to the power of a gap of 0 to 255 slots; shape (256, _N_MODELS).
_DECAYS, _BLOCKAGE_DECAYS = (
    np.array([_CORRELATIONS, _BLOCKAGE_CORRELATIONS])[:, None] ** np.arange(256)[:, None]
)
_SWITCH_PROBABILITY = 3e-4  # per update, that the true model is redrawn
_MAX_BLOCKAGE_PROBABILITY = 0.999

LOGISTIC_VARIANCE_RATIO = 1 / 3  # the squared scale of a logistic that matches a unit normal
_WATERFALL_VARIANCE = 0.25  # dB², of a code's transition from failure to success
_BLIND_LEVEL_VARIANCE = 100.0  # dB², of the level's prior without reports
_SLOPE_VARIANCE = 0.02  # of the slope's prior
_LEVEL_PROCESS_NOISE, _SLOPE_PROCESS_NOISE = 3e-4, 1e-5  # variances per slot

_LEVEL, _AR, _SLOPE = range(3)


@mark_trusted
class MarginFilter(NamedTuple):
    """A Gaussian filter for each model, weighted by the likelihood of the ACKs.

    `bank` is one record, so that the compiler knows the arrays' sizes and that they do not overlap.
    The last axis of each array is the model.
    """

    bank: Record

    def reset(self, level_db: float, level_variance: float) -> None:
        """Set every filter to its prior, and give the models equal weights."""
        bank = self.bank[0]
        bank.means[:], bank.covariances[:], bank.weights[:] = 0.0, 0.0, 1 / _N_MODELS
        for m in range(_N_MODELS):
            bank.means[_LEVEL, m], bank.covariances[_LEVEL, _LEVEL, m] = level_db, level_variance
            bank.covariances[_AR, _AR, m] = _STDS_DB[m] ** 2
            bank.covariances[_SLOPE, _SLOPE, m] = _SLOPE_VARIANCE

    def predict_model(self, m: int, gap: int, deviation_db: float) -> tuple[float, float]:
        """Return the mean and variance of the forecast's error in `gap` slots, under model `m`."""
        bank, decay = self.bank[0], _DECAYS[min(gap, len(_DECAYS) - 1), m]
        loadings = 1.0, decay, deviation_db
        mean, variance = 0.0, _WATERFALL_VARIANCE + (1 - decay**2) * _STDS_DB[m] ** 2
        for i in range(3):
            mean += loadings[i] * bank.means[i, m]
            for j in range(3):
                variance += loadings[i] * loadings[j] * bank.covariances[i, j, m]
        return mean, variance

    def predict_average(self, gap: int, deviation_db: float) -> tuple[float, float]:
        """Return the weighted averages of the models' means and of their variances."""
        weights, mean, variance = self.bank[0].weights, 0.0, 0.0
        for m in range(_N_MODELS):
            model_mean, model_variance = self.predict_model(m, gap, deviation_db)
            mean, variance = mean + weights[m] * model_mean, variance + weights[m] * model_variance
        return mean, variance

    def find_model(self, quantile: float) -> int:
        """Return the model at which the cumulative weight exceeds `quantile`."""
        weights, m = self.bank[0].weights, 0
        while m + 1 < _N_MODELS and quantile >= weights[m]:
            m, quantile = m + 1, quantile - weights[m]
        return m

    def advance(self, gap: int, jump_variance: float) -> None:
        """Apply the time update for `gap` slots, adding `jump_variance` to that of the level."""
        bank, index = self.bank[0], min(gap, len(_DECAYS) - 1)
        for m in range(_N_MODELS):
            decay, level_variance = _DECAYS[index, m], bank.covariances[_LEVEL, _LEVEL, m]
            slope_variance = bank.covariances[_SLOPE, _SLOPE, m]
            # Process noise stops once a variance has reached that of the widest prior.
            bank.covariances[_SLOPE, _SLOPE, m] = max(
                min(slope_variance + _SLOPE_PROCESS_NOISE * gap, _SLOPE_VARIANCE), slope_variance
            )
            bank.p_blocked[m] = _BLOCKAGE_RATES[m] + _BLOCKAGE_DECAYS[index, m] * (
                bank.p_blocked[m] - _BLOCKAGE_RATES[m]
            )
            bank.means[_AR, m] *= decay
            for i in range(3):
                bank.covariances[i, _AR, m] *= decay
                bank.covariances[_AR, i, m] *= decay
            bank.covariances[_AR, _AR, m] += (1 - decay**2) * _STDS_DB[m] ** 2
            bank.covariances[_LEVEL, _LEVEL, m] += (_LEVEL_PROCESS_NOISE * gap + jump_variance) * (
                level_variance < _BLIND_LEVEL_VARIANCE
            )

    def update(
        self, margin_db: float, margin_variance: float, deviation_db: float, ack: bool
    ) -> tuple[float, float, float]:
        """Condition every filter on `ack` by moment matching, and reweight the models.

        Parameters
        ----------
        margin_db, margin_variance
            The forecast less the row's threshold, and the variance of that difference.

        Returns
        -------
        likelihood
            The predictive probability of `ack`.
        score, information
            The first and the negated second derivative of the log-likelihood in the margin,
            averaged over the models.
        """
        bank, loadings = self.bank[0], (1.0, 1.0, deviation_db)
        for m in range(_N_MODELS):
            mean, variance = margin_db, margin_variance + _WATERFALL_VARIANCE
            for i in range(3):
                gain = 0.0  # the covariance of state variable i with the margin
                for j in range(3):
                    gain += loadings[j] * bank.covariances[i, j, m]
                mean += loadings[i] * bank.means[i, m]
                variance += loadings[i] * gain
                bank.gains[i, m] = gain
            bank.steepness[m] = 1 / math.sqrt(LOGISTIC_VARIANCE_RATIO * variance)
            bank.odds[m] = min(max(mean * bank.steepness[m], -30.0), 30.0)
        for m in range(_N_MODELS):  # separate, so that the loops around it vectorise
            bank.odds[m] = math.exp(bank.odds[m])
        for m in range(_N_MODELS):
            p_error, steepness = 1 / (1 + bank.odds[m]), bank.steepness[m]
            p_blocked = min(bank.p_blocked[m], _MAX_BLOCKAGE_PROBABILITY)
            p_ack = (1 - p_blocked) * bank.odds[m] * p_error
            bank.likelihoods[m] = p_ack if ack else p_blocked + (1 - p_blocked) * p_error
            bank.p_blocked[m] = 0.0 if ack else p_blocked / bank.likelihoods[m]
            score = (p_ack if ack else -p_ack) * p_error * steepness / bank.likelihoods[m]
            information = max(score * (score + (1 - 2 * p_error) * steepness), 0.0)
            bank.scores[m], bank.information[m] = score, information
            for i in range(3):
                bank.means[i, m] += score * bank.gains[i, m]
                for j in range(3):
                    bank.covariances[i, j, m] -= information * (bank.gains[i, m] * bank.gains[j, m])
        likelihood = total_score = total_information = 0.0
        for m in range(_N_MODELS):
            bank.weights[m] = weight = bank.weights[m] * bank.likelihoods[m]
            likelihood += weight
            total_score += weight * bank.scores[m]
            total_information += weight * bank.information[m]
        for m in range(_N_MODELS):
            bank.weights[m] = (
                (1 - _SWITCH_PROBABILITY) / likelihood * bank.weights[m]
            ) + _SWITCH_PROBABILITY / _N_MODELS
        return likelihood, total_score / likelihood, total_information / likelihood


def create_margin_filter(level_db: float) -> MarginFilter:
    """Return the filters of a link with no reports, whose SNR has prior mean `level_db`."""
    per_model = "weights", "p_blocked", "steepness", "odds", "likelihoods", "scores", "information"
    margin = MarginFilter(
        allocate_record(
            means=np.zeros((3, _N_MODELS)),
            gains=np.zeros((3, _N_MODELS)),
            **dict.fromkeys(per_model, np.zeros(_N_MODELS)),
            covariances=np.zeros((3, 3, _N_MODELS)),
        )
    )
    margin.reset(level_db, _BLIND_LEVEL_VARIANCE)
    return margin
