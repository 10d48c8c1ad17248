"""Estimate each link's mean and autocorrelation with a bank of Kalman filters.

Every model is value = mean + x + noise, where x is a first-order autoregressive (AR) process with
lag-one correlation ρ and a fraction s of the link's variance. The Kalman state is (mean, x). The
link's variance is unknown and is integrated out, so covariances are in units of it.

An AR component is a *drift* if it is slow and observed under noise, and otherwise a *burst*. A
link's *level* is its mean plus any drift.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import (
    Arrays,
    Bools,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_padded,
    allocate_record,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

# (ρ, s) of each model: independent values, then bursts, then AR components under noise. The last
# five are bursts on a rested link, which moves only when played. They repeat restless models'
# correlations, so that only a value that follows a gap can favour them.
_CORRELATIONS, _AR_FRACTIONS = np.array(
    [
        (0.0, 0.0),
        *[(rho, 1.0) for rho in (-0.6, 0.3, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995)],
        *[(0.9, 0.5), (0.98, 0.6), (0.998, 0.6), (0.999, 0.15)],
        *[(0.9998, 0.5), (0.9998, 0.08)],
        *[(rho, 1.0) for rho in (0.6, 0.8, 0.9, 0.95, 0.98)],
    ]
).T.copy()
_N_MODELS = len(_AR_FRACTIONS)
_IS_RESTLESS = np.arange(_N_MODELS) < _N_MODELS - 5
_BURST_FRACTION = _AR_FRACTIONS * ((_AR_FRACTIONS == 1) | (_CORRELATIONS < 0.99))
_IS_DRIFT = (_AR_FRACTIONS > 0) & (_BURST_FRACTION == 0)

# ρ ** gap is the product of one entry for each base-128 digit of the gap. Rested models get ρ.
_POWERS = _CORRELATIONS ** (np.arange(128) * 128 ** np.arange(3)[:, None])[..., None]
_POWERS[0][:, ~_IS_RESTLESS], _POWERS[1:, :, ~_IS_RESTLESS] = _CORRELATIONS[~_IS_RESTLESS], 1
_POWERS[np.abs(_POWERS) < 1e-30] = 0  # subnormal numbers are slow
_MAX_GAP = 128**3 - 1

_PRIOR_COUNT = 2.0  # pseudo-observations of the prior variance
_PRIOR_CAP_COUNT = 8  # values after which a link's own variance caps the prior in model selection
_HALF_WEIGHT_COUNT = 100  # values at which a link's posterior has weight 1/2 in the pooled one
_MIN_POOLED_WEIGHT = 0.5  # below this total weight, any link may have bursts
_MIN_BURST_PROBABILITY = 0.3  # posterior of the burst models; the prior gives about half
_POSTERIOR_CARRYOVER = 0.5  # exponent of a link's old posterior in its prior after a change
_RESTED_MARGIN = 1.75  # lead in pooled weight at which every link is treated as rested
# Sampling the AR innovation is worthwhile only as far as it persists, here for 30 slots.
_INNOVATION_WEIGHT = 0.35 * np.abs(_CORRELATIONS) ** 30 * _IS_RESTLESS

# Offsets into a link's row of `banks`, with one entry for each model: the state; its covariance P;
# the sum of squared standardised innovations; the product of their variances; s; and ρ ** gap.
# A loop over one array at fixed offsets vectorises with no aliasing checks, hence the copy of s.
_ROW_LENGTH = 9 * _N_MODELS
MEAN, AR_COMPONENT, P_MEAN, P_CROSS, P_AR, SQUARES, DETERMINANT, AR_FRACTION, DECAY = range(
    0, _ROW_LENGTH, _N_MODELS
)


@mark_trusted
class Forecasts(NamedTuple):
    """Each link's selected filter, with one array per quantity so that loops over links vectorise.

    With d = `decay`, which is ρ to the power of the slots since the link's last value, the forecast
    has mean ``mean + d * ar_component``. Its variance is ``variance0 + d * variance1 + d² *
    variance2`` times the link's variance, ``sample_variance + prior_weight * prior_variance``.
    """

    mean: Floats
    ar_component: Floats
    correlation: Floats
    decay: Floats
    sample_variance: Floats
    prior_weight: Floats
    variance0: Floats
    variance1: Floats
    variance2: Floats


@mark_trusted
class FilterBank(NamedTuple):
    """The filters of all links. Arrays have one entry for each link unless noted."""

    banks: Floats  # (n_links, _ROW_LENGTH)
    log_determinants: Floats  # (n_links, n_models)
    posteriors: Floats  # (n_links, n_models): over models, times the link's weight in the pool
    pooled_posterior: Floats  # (n_models,): the sum of `posteriors`
    model_weights: Floats  # (n_models,): scratch space
    models: Ints  # the selected one
    counts: Ints  # values since the link's last change
    has_varied: Bools  # whether those values differ
    last_values: Floats
    checkpoints: Floats  # (n_links, 3): an earlier count, mean and sum of squared deviations
    resample_counts: Ints  # the count at which the model is next sampled
    last_slots: Ints  # of the last value
    gaps: Ints  # the gap for which DECAY was computed
    forecasts: Forecasts
    scalars: Record

    def advance_forecasts(self, slot: int) -> None:
        """Decay the AR component of every link's forecast up to `slot`."""
        scalars, forecasts = self.scalars[0], self.forecasts
        while scalars.forecast_slot < slot:
            scalars.forecast_slot += 1
            for link in range(len(forecasts.decay)):
                decay = forecasts.decay[link] * forecasts.correlation[link]
                forecasts.decay[link] = decay if abs(decay) > 1e-30 else 0.0

    def reset(self, link: int, mean: float, count: float, squares: float, max_drift: float) -> None:
        """Initialise the filters of `link` from `count` values and a flat prior on its mean.

        The values have this `mean`, and `squares` is their sum of squared deviations. A drift model
        keeps its old mean if that is within `max_drift`, and assigns the difference to the drift.
        """
        bank = self.banks[link]
        for m in range(_N_MODELS):
            bank[SQUARES + m], bank[DETERMINANT + m] = squares, 1.0
            bank[AR_FRACTION + m] = _AR_FRACTIONS[m]
            self.log_determinants[link, m] = (
                -2 * _POSTERIOR_CARRYOVER * math.log(self.posteriors[link, m] + 0.01)
            )
            if _IS_DRIFT[m] and abs(mean - bank[MEAN + m]) < max_drift:
                bank[AR_COMPONENT + m] = mean - bank[MEAN + m]
            else:
                bank[MEAN + m], bank[AR_COMPONENT + m] = mean, 0.0
                bank[P_MEAN + m] = _AR_FRACTIONS[m] + (1 - _AR_FRACTIONS[m]) / count
                bank[P_CROSS + m], bank[P_AR + m] = -_AR_FRACTIONS[m], _AR_FRACTIONS[m]
        self.counts[link] = max(int(count), 1)
        self.resample_counts[link], self.has_varied[link] = 0, False
        self.set_checkpoint(link, mean, squares)

    def set_checkpoint(self, link: int, mean: float, squares: float) -> None:
        """Record the current count of `link` with its `mean` and sum of squared deviations."""
        checkpoint = self.checkpoints[link]
        checkpoint[0], checkpoint[1], checkpoint[2] = self.counts[link], mean, squares

    def advance_checkpoint(self, link: int) -> tuple[float, float, float]:
        """Move the checkpoint of `link` to its last value.

        Returns the count, mean and sum of squared deviations of the values between the two.
        """
        bank, old, total = self.banks[link], self.checkpoints[link], self.counts[link]
        count = total - old[0]
        mean = bank[MEAN] + (bank[MEAN] - old[1]) * old[0] / count
        squares = bank[SQUARES] - old[2] - (mean - old[1]) ** 2 * count * old[0] / total
        self.set_checkpoint(link, bank[MEAN], bank[SQUARES])
        return count, mean, max(squares, 0.0)

    def compute_sample_std(self, link: int) -> float:
        """Return the standard deviation of the values of `link`, with no prior."""
        return math.sqrt(self.banks[link, SQUARES] / self.counts[link])

    def add_process_noise(self, link: int, variance: float) -> None:
        """Add `variance`, in units of the link's own, to that of its mean, but in drift models."""
        for m in range(_N_MODELS):
            self.banks[link, P_MEAN + m] += 0.0 if _IS_DRIFT[m] else variance

    def is_drifting(self, link: int) -> bool:
        """Return whether the selected model of `link` is a drift."""
        return _IS_DRIFT[self.models[link]]

    def estimate_level(self, link: int) -> float:
        """Return the current mean of `link`, including a drift but not a burst."""
        forecasts = self.forecasts
        ar_component = forecasts.decay[link] * forecasts.ar_component[link]
        return forecasts.mean[link] + ar_component * self.is_drifting(link)

    def estimate_level_variance(self, link: int, prior_variance: float) -> float:
        """Return the posterior variance of the level of `link`."""
        forecasts, bank, m = self.forecasts, self.banks[link], self.models[link]
        decay, relative_variance = forecasts.decay[link], bank[P_MEAN + m]
        if self.is_drifting(link):
            relative_variance += _AR_FRACTIONS[m] + decay * (
                forecasts.variance1[link] + decay * (bank[P_AR + m] - _AR_FRACTIONS[m])
            )
        return (
            forecasts.sample_variance[link] + forecasts.prior_weight[link] * prior_variance
        ) * max(relative_variance, 0.0)

    def compute_sensitivity(self, link: int) -> float:
        """Return the fraction of a level shift that a play would reveal; low during a burst."""
        return 1 - max(self.forecasts.decay[link], 0.0) * _BURST_FRACTION[self.models[link]]

    def compute_correlation_time(self, link: int) -> float:
        """Return the plays per independent value: 1 / (1 - ρ) on a rested network, otherwise 1."""
        m = self.models[link]
        return (
            1 / (1 - _CORRELATIONS[m]) if self.scalars[0].is_rested and not _IS_RESTLESS[m] else 1.0
        )

    def predict(self, link: int, slot: int, prior_variance: float) -> tuple[float, float, float]:
        """Prepare every filter of `link` for a value in `slot`, and predict that value.

        A drift would absorb a change, so the independent model predicts for a drifting link.

        Returns
        -------
        mean, variance
            Of the predictive distribution.
        sensitivity
            The fraction of a shift in the link's mean that would appear in the prediction error.
        """
        # A value that missed the reorder buffer's timeout has a negative gap; use its magnitude.
        bank, gap = self.banks[link], min(abs(slot - self.last_slots[link]), _MAX_GAP)
        if gap != self.gaps[link]:
            low, middle, high = (
                _POWERS[0, gap & 127],
                _POWERS[1, gap >> 7 & 127],
                _POWERS[2, gap >> 14],
            )
            for m in range(_N_MODELS):
                bank[DECAY + m] = low[m] * middle[m] * high[m]
            self.gaps[link] = gap
        m = 0 if self.is_drifting(link) else self.models[link]
        decay = bank[DECAY + m]
        ar_terms = 2 * bank[P_CROSS + m] + decay * (bank[P_AR + m] - _AR_FRACTIONS[m])
        variance = (
            (1 + bank[P_MEAN + m] + decay * ar_terms)
            * (bank[SQUARES + m] + _PRIOR_COUNT * prior_variance)
            / (self.counts[link] - 1 + _PRIOR_COUNT)
        )
        sensitivity = 1 - max(decay, 0.0) * _BURST_FRACTION[m]
        return bank[MEAN + m] + decay * bank[AR_COMPONENT + m], variance, sensitivity

    def update(self, link: int, value: float) -> None:
        """Apply the Kalman time and measurement updates of every model. Call `predict` first."""
        bank = self.banks[link]
        self.has_varied[link] |= value != self.last_values[link]
        self.counts[link], self.last_values[link] = self.counts[link] + 1, value
        for m in range(_N_MODELS):
            decay, fraction = bank[DECAY + m], bank[AR_FRACTION + m]
            ar_component, p_cross = decay * bank[AR_COMPONENT + m], decay * bank[P_CROSS + m]
            p_ar = fraction + decay * decay * (bank[P_AR + m] - fraction)
            # The covariances of the value with the two state variables.
            cov_mean, cov_ar = bank[P_MEAN + m] + p_cross, p_cross + p_ar
            variance = cov_mean + cov_ar + (1 - fraction)
            innovation, precision = value - bank[MEAN + m] - ar_component, 1 / variance
            bank[MEAN + m] += cov_mean * precision * innovation
            bank[AR_COMPONENT + m] = ar_component + cov_ar * precision * innovation
            bank[P_MEAN + m] -= cov_mean * cov_mean * precision
            bank[P_CROSS + m] = p_cross - cov_mean * cov_ar * precision
            bank[P_AR + m] = p_ar - cov_ar * cov_ar * precision
            bank[SQUARES + m] += innovation * innovation * precision
            bank[DETERMINANT + m] *= variance

    def sample_model(self, link: int, prior_variance: float, rng: RandomStream) -> None:
        """Sample the model of `link` from its posterior; the other links' form the prior."""
        bank, count, weights = self.banks[link], self.counts[link], self.model_weights
        # Soon enough that the running product of variances cannot underflow.
        self.resample_counts[link] = count + min(1 + count // 8, 128)
        prior_squares, max_log_likelihood = _PRIOR_COUNT * prior_variance, -np.inf
        # Without the cap, a link of low variance would favour the slowest model.
        if count > _PRIOR_CAP_COUNT and bank[SQUARES] > 0:
            prior_squares = min(prior_squares, bank[SQUARES])
        for m in range(_N_MODELS):
            self.log_determinants[link, m] += math.log(bank[DETERMINANT + m])
            bank[DETERMINANT + m] = 1.0
            deviance = (count - 1 + _PRIOR_COUNT) * math.log1p(bank[SQUARES + m] / prior_squares)
            # A constant link is no evidence, or it would be fitted as one long burst.
            weights[m] = -(deviance + self.log_determinants[link, m]) / 2 * self.has_varied[link]
            max_log_likelihood = max(max_log_likelihood, weights[m])
        total = 0.0
        for m in range(_N_MODELS):
            self.pooled_posterior[m] -= self.posteriors[link, m]
            prior = self.pooled_posterior[m] + (0.02 if m else 0.3)  # favours independent values
            weights[m] = math.exp(weights[m] - max_log_likelihood) * prior
            total += weights[m]
        link_weight, rested, restless = count / (count + _HALF_WEIGHT_COUNT), 0.0, 0.0
        for m in range(_N_MODELS):
            self.posteriors[link, m] = link_weight * weights[m] / total
            self.pooled_posterior[m] += self.posteriors[link, m]
            rested += 0.0 if _IS_RESTLESS[m] else self.pooled_posterior[m]
            restless += self.pooled_posterior[m] if _IS_RESTLESS[m] else 0.0
        self.scalars[0].is_rested = rested > restless
        if rested > restless + _RESTED_MARGIN:
            # A good rested link that is dropped after each failure is indistinguishable from a poor
            # restless one, so the majority decides. 1e-300 keeps the total weight positive.
            total = 0.0
            for m in range(_N_MODELS):
                weights[m] = 0.0 if _IS_RESTLESS[m] else weights[m] + 1e-300 * (m == _N_MODELS - 3)
                total += weights[m]
        remainder = rng.uniform() * total
        for m in range(_N_MODELS):
            if remainder >= 0 and weights[m] > 0:
                self.models[link], remainder = m, remainder - weights[m]

    def update_forecast(self, link: int) -> None:
        """Copy the selected filter of `link` into `forecasts`."""
        bank, m, forecasts = self.banks[link], self.models[link], self.forecasts
        forecasts.mean[link], forecasts.ar_component[link] = bank[MEAN + m], bank[AR_COMPONENT + m]
        forecasts.correlation[link] = _CORRELATIONS[m]
        # A rested link's burst does not decay while the link is idle, so only its mean counts.
        age = self.scalars[0].forecast_slot - self.last_slots[link]
        forecasts.decay[link] = _IS_RESTLESS[m] * (_CORRELATIONS[m] ** age if age else 1.0)
        weight = 1 / (self.counts[link] - 1 + _PRIOR_COUNT)
        forecasts.sample_variance[link] = bank[SQUARES + m] * weight
        forecasts.prior_weight[link] = _PRIOR_COUNT * weight
        if not _IS_RESTLESS[m]:
            # One long burst underestimates the variance, and a rested link that is dropped for it
            # never recovers. So weight the prior by the effective sample size, 1 / P_MEAN.
            forecasts.prior_weight[link] = _PRIOR_COUNT / (1 / bank[P_MEAN + m] + 1)
        innovation_variance = _INNOVATION_WEIGHT[m] * _AR_FRACTIONS[m]
        forecasts.variance0[link] = bank[P_MEAN + m] + innovation_variance
        forecasts.variance1[link] = 2 * bank[P_CROSS + m]
        forecasts.variance2[link] = bank[P_AR + m] - innovation_variance

    def can_have_bursts(self, link: int) -> bool:
        """Return whether the network has few values, or the posterior of `link` allows bursts."""
        pooled_weight = link_weight = burst_weight = 0.0
        for m in range(_N_MODELS):
            pooled_weight += self.pooled_posterior[m]
            link_weight += self.posteriors[link, m]
            burst_weight += self.posteriors[link, m] * (_BURST_FRACTION[m] > 0)
        return (
            pooled_weight < _MIN_POOLED_WEIGHT
            or burst_weight >= _MIN_BURST_PROBABILITY * link_weight
        )

    def set_provisional_value(self, link: int, value: float, slot: int) -> None:
        """Forecast a burst from `value`, observed in `slot`, until the next `update_forecast`."""
        m, forecasts = self.models[link], self.forecasts
        if (
            _AR_FRACTIONS[m] == 1 and _IS_RESTLESS[m]
        ):  # with no noise, one value determines the AR component
            self.advance_forecasts(slot)
            forecasts.ar_component[link] = value - forecasts.mean[link]
            forecasts.decay[link] = _CORRELATIONS[m] ** (self.scalars[0].forecast_slot - slot)

    def forecast_values(self, slot: int) -> Floats:
        """Return each link's expected value if it is played in `slot`; shape (n_links,)."""
        forecasts = self.forecasts
        decay = forecasts.decay * forecasts.correlation ** (slot - self.scalars[0].forecast_slot)
        decay = np.where(_IS_RESTLESS[self.models], decay, forecasts.correlation)
        return forecasts.mean + decay * forecasts.ar_component

    def get_state_dict(self) -> Arrays:
        """Return the fitted arrays. `counts` and `last_slots` are saved with the sample moments."""
        return {
            "banks": self.banks,
            "log_determinants": self.log_determinants,
            "votes": self.posteriors,
            "poll": self.pooled_posterior,
            "model": self.models,
            "varied": self.has_varied,
            "last": self.last_values,
            "review_at": self.resample_counts,
            "gaps": self.gaps,
            "marks": self.checkpoints,
            "mean": self.forecasts.mean,
            "swing": self.forecasts.ar_component,
            "correlation": self.forecasts.correlation,
            "fade": self.forecasts.decay,
            "own": self.forecasts.sample_variance,
            "borrowed": self.forecasts.prior_weight,
            "doubt0": self.forecasts.variance0,
            "doubt1": self.forecasts.variance1,
            "doubt2": self.forecasts.variance2,
            "faded_to": self.scalars["forecast_slot"],
            "rested": self.scalars["is_rested"],
        }


def create_filter_bank(n_links: int) -> FilterBank:
    """Return the filters of `n_links` unobserved links."""
    return FilterBank(
        banks=allocate_padded((n_links, _ROW_LENGTH)),
        log_determinants=allocate_padded((n_links, _N_MODELS)),
        posteriors=allocate_padded((n_links, _N_MODELS)),
        pooled_posterior=allocate_padded(_N_MODELS),
        model_weights=allocate_padded(_N_MODELS),
        models=allocate_indices(np.zeros(n_links), _N_MODELS),
        counts=allocate_indices(np.zeros(n_links), 2**62),
        has_varied=allocate_padded(n_links, False, bool),
        last_values=allocate_padded(n_links),
        checkpoints=allocate_padded((n_links, 3)),
        resample_counts=allocate_padded(n_links, 0, np.int64),
        last_slots=allocate_indices(np.zeros(n_links), 2**62),
        gaps=allocate_padded(n_links, 0, np.int64),
        forecasts=Forecasts(*allocate_padded((len(Forecasts._fields), n_links))),
        scalars=allocate_record(forecast_slot=1, is_rested=0),
    )
