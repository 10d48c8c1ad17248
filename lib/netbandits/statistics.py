"""Estimates with 95% intervals, from independent runs.

Every interval uses Student's t, with n - 1 degrees of freedom for n runs. A percentile interval
cannot leave the range of the runs, and with five of them covers only 84%.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import scipy.special
lazy import scipy.stats

from netbandits.jit.arrays import Floats

_CONFIDENCE = 0.95
_RESAMPLES = 1_000


class TooFewError(ValueError):
    """A run is too short, or has too few cases, for the estimate that was asked for."""


class Estimate(NamedTuple):
    """A value and its interval. Format specs apply to all three: ``f"{estimate:.2f}"``."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if np.isnan(self.low):  # a single run has no interval
            return format(self.value, spec)
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def within(self, minimum: float, maximum: float) -> bool | None:
        """Return True if the interval is inside the range, False if outside, and otherwise None."""
        if minimum < self.low and self.high < maximum:
            return True
        return False if self.high <= minimum or self.low >= maximum else None

    def below(self, threshold: float) -> bool | None:
        """Return whether the interval is below `threshold`, or None if it contains it."""
        return self.within(-np.inf, threshold)

    def above(self, threshold: float) -> bool | None:
        """Return whether the interval is above `threshold`, or None if it contains it."""
        return self.within(threshold, np.inf)


def compute_half_width(deviation: Any, run_count: int) -> Any:
    """Return half the width of a mean's interval, given the runs' sample standard `deviation`."""
    return scipy.special.stdtrit(run_count - 1, (1 + _CONFIDENCE) / 2) * deviation / run_count**0.5


def _align_runs(sample: Any, reference: Any) -> Any:
    """Return `sample` in the order of `reference`, if both are labelled by the same runs."""
    is_labelled = all(isinstance(item, pd.Series | pd.DataFrame) for item in (sample, reference))
    is_permuted = (
        is_labelled and sample.index.is_unique and set(sample.index) == set(reference.index)
    )
    return sample.loc[reference.index] if is_permuted else sample


def _convert_paired(*samples: ArrayLike) -> list[Floats]:
    """Return `samples` as float arrays in which equal row indices belong to the same run."""
    reference: Any = samples[0]
    arrays = [np.asarray(_align_runs(sample, reference), float) for sample in samples]
    if not len(arrays[0]):
        raise TooFewError("an estimate needs one run or more")
    if len({len(array) for array in arrays}) != 1:
        raise ValueError("paired samples must have the same number of runs")
    return arrays


def bootstrap(statistic: Callable[..., Any], *samples: ArrayLike) -> Estimate:
    """Estimate ``statistic(*samples)``, with a standard error from resampling the runs.

    Samples have a row per run, and are resampled together, so comparisons are paired.
    """
    arrays = _convert_paired(*samples)
    run_count = len(arrays[0])

    def evaluate_statistic(rows: Any) -> float:
        return float(statistic(*(array[rows] for array in arrays)))

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        value, runs = evaluate_statistic(slice(None)), (np.arange(run_count),)
        if run_count == 1:  # the variance cannot be estimated
            return Estimate(value, np.nan, np.nan)
        options = {"n_resamples": _RESAMPLES, "method": "percentile", "rng": 0}
        error = scipy.stats.bootstrap(runs, evaluate_statistic, **options).standard_error
    # The bootstrap variance of a mean is s² (n - 1) / n²; solve for s, whatever the statistic.
    half_width = float(compute_half_width(error * run_count / (run_count - 1) ** 0.5, run_count))
    return Estimate(value, value - half_width, value + half_width)


def mean(sample: ArrayLike) -> Estimate:
    """Estimate the mean over runs, which are the rows of `sample`."""
    runs = _convert_paired(sample)[0].reshape(np.shape(sample)[0], -1).mean(axis=1)
    deviation = runs.std(ddof=1) if len(runs) > 1 else np.nan
    value, half_width = float(runs.mean()), float(compute_half_width(deviation, len(runs)))
    return Estimate(value, value - half_width, value + half_width)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Estimate:
    """Estimate the ratio of two means over the same runs, with Fieller's interval.

    The interval contains each r for which a t-test does not reject a zero mean of
    ``numerator - r * denominator``. It is unbounded if the denominator's interval contains zero.
    """
    runs = np.array(_convert_paired(numerator, denominator))
    runs = runs.reshape(2, runs.shape[1], -1).mean(axis=2)
    numerator_mean, denominator_mean = runs.mean(axis=1)
    with np.errstate(all="ignore"):
        value = numerator_mean / denominator_mean
    if runs.shape[1] == 1 or not np.isfinite(value):
        return Estimate(float(value), np.nan, np.nan)
    covariance = (
        np.cov(runs[0] - value * runs[1], runs[1]) * compute_half_width(1, runs.shape[1]) ** 2
    )
    # The ends are value + d, for the roots of a d² + 2 b d = c.
    a, b, c = denominator_mean**2 - covariance[1, 1], covariance[0, 1], covariance[0, 0]
    if a <= 0:
        return Estimate(float(value), -np.inf, np.inf)
    offsets = (np.array([-1, 1]) * np.sqrt(b * b + a * c) - b) / a
    return Estimate(float(value), *(value + offsets).tolist())


def exponent(table: pd.DataFrame) -> Estimate:
    """Estimate b in mean ≈ a x^b, from a table with x as its index and a column per run."""
    log_x = np.log(table.index.to_numpy(float))
    if len(log_x) < 2:
        raise TooFewError("an exponent needs two points or more")
    centred_log_x = log_x - log_x.mean()

    def fit_slope(runs: Floats) -> float:
        return centred_log_x @ np.log(runs.mean(axis=0)) / (centred_log_x @ centred_log_x)

    return bootstrap(fit_slope, table.to_numpy().T)
