"""Forecast a link's SNR from stale reports, by recursive least squares on the latest of them.

Fading is smooth in linear power and not in dB, so the regression is in power. Reports may be
irregular, so they are interpolated linearly and resampled at a fixed *stride* back from the latest.
The regressors are the differences between consecutive resampled powers. There is one response for
each *horizon*: the slot in which the report arrives, and each of the next three strides.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from netbandits.jit.arrays import Arrays, Record, allocate_padded, allocate_record
from netbandits.jit.state_types import mark_trusted

_N_LAGS = 16
_N_HORIZONS = 4
_N_COLUMNS = _N_LAGS + _N_HORIZONS  # of a row of the regression: the regressors, then responses
_FORGETTING_FACTOR = 1 - 1 / 1_000  # per report
_SHRINKAGE_THRESHOLD = 2.5  # the F statistic below which a lag's coefficient is 0
# After so many rows the fit changes slowly, so it is solved only once in each period.
_WARMUP_ROW_COUNT, _SOLVE_PERIOD = 100, 8
_AVERAGING_WINDOW = 50  # reports over which errors and gaps are averaged
_INITIAL_AMPLITUDE_MSE, _INITIAL_POWER_MSE = 0.05, 0.5  # mean squared relative errors
_OUTLIER_RATIO = 30.0  # a squared error above this times the mean is clipped and downweighted
_MIN_OUTLIER_ERROR = 1e-6  # a smaller squared relative error is never an outlier
_MIN_FORECAST_RATIO, _MAX_FORECAST_RATIO = 0.15, 4.0  # to the latest report and to the mean power
_VARIANCE_SCALE, _MAX_VARIANCE = 13.0, 9.0  # dB²: at a relative error of 1, and the cap
_SPIKE_RATIO = 10.0  # a report this far above the recent power is ignored, unless the last was too
_MIN_GAP_RATIO, _MAX_GAP_RATIO = 0.6, 1.7  # of the mean gap to the stride; beyond, it is changed
_MAX_ABS_SNR_DB = 200.0
_EPSILON = 1e-30


@mark_trusted
class Forecaster(NamedTuple):
    """A linear predictor of the SNR.

    `forecast` only stages a slot's report. The next slot commits it, so an ask can be cancelled.

    Attributes
    ----------
    report_age
        The slots from a report's measurement to its arrival.
    reports
        A ring buffer of each report's slot, power, regressors and forecasts. Reports are numbered
        from 0, and the length is a power of 2.
    fit
        The counters, and the regression as Gentleman's square-root-free QR factorisation:
        `diagonal_factor` is D, and `triangle` is the unit upper triangular factor without its
        diagonal, followed by the rotated responses.
    """

    report_age: int
    reports: Record
    fit: Record

    def forecast(self, snr_db: float, slot: int) -> tuple[float, float]:
        """Return the SNR in `slot` in dB and its variance; the SNR is NaN until the first report.

        `snr_db` is the report that arrives in `slot`, or NaN.
        """
        fit = self.fit[0]
        if slot != fit.slot:
            self.commit_report()
            fit.slot = slot
        fit.is_staged = fit.is_spike = False
        if not np.isnan(snr_db):
            clipped_db = min(max(snr_db, -_MAX_ABS_SNR_DB), _MAX_ABS_SNR_DB)
            self.stage_report(math.exp(clipped_db * (math.log(10) / 10)))
        if not fit.report_count + fit.is_staged:
            return np.nan, 0.0
        latest = self.get_report(fit.report_count + fit.is_staged - 1)
        horizon = max((slot - latest.slot) / fit.stride, 0.0)
        k = int(min(horizon, _N_HORIZONS - 2)) & (_N_HORIZONS - 1)  # the mask bounds the index
        fraction = min(horizon - k, 1.0)
        power = (1 - fraction) * latest.forecasts[k] + fraction * latest.forecasts[k + 1]
        power = power if horizon < _N_LAGS else latest.mean_power
        # An error in amplitude adds its square to the expected power.
        error = (
            (1 - fraction) * fit.amplitude_mse[k] + fraction * fit.amplitude_mse[k + 1]
        ) * latest.mean_power
        variance = min(_VARIANCE_SCALE * error / (power + error), _MAX_VARIANCE)
        return 10 / math.log(10) * math.log(power + error), variance

    def get_report(self, index: int) -> Any:
        """Return the ring buffer's entry for report number `index`."""
        return self.reports[np.uint64(index & (len(self.reports) - 1))]

    def interpolate_power(self, index: int, slot: float) -> tuple[int, float]:
        """Return the first report from `slot` on, searching back from `index`, and the power."""
        oldest = max(self.fit[0].report_count - len(self.reports) + 1, 0)
        while index > oldest and self.get_report(index - 1).slot >= slot:
            index -= 1
        later, earlier = self.get_report(index), self.get_report(index - 1)
        if later.slot <= slot or index <= oldest:
            return index, later.power
        fraction = (later.slot - slot) / (later.slot - earlier.slot)
        return index, later.power + fraction * (earlier.power - later.power)

    def stage_report(self, power: float) -> None:
        """Write a report of `power` and its forecasts after the last committed report."""
        fit = self.fit[0]
        last, new = self.get_report(fit.report_count - 1), self.get_report(fit.report_count)
        fit.is_spike = fit.report_count > 0 and (
            power > _SPIKE_RATIO * max(last.mean_power, last.power)
        )
        if fit.is_spike and not fit.was_spike:
            return
        fit.is_staged, new.slot, new.power = True, fit.slot, power
        index, total, later = fit.report_count, power, power
        for lag in range(_N_LAGS):
            index, earlier = self.interpolate_power(index, fit.slot - (lag + 1) * fit.stride)
            new.differences[lag] = earlier - later
            total, later = total + earlier, earlier
        new.mean_power = total / (_N_LAGS + 1)
        low = _MIN_FORECAST_RATIO * min(new.mean_power, power)
        high = _MAX_FORECAST_RATIO * max(new.mean_power, power)
        for k in range(_N_HORIZONS):
            forecast = power
            for lag in range(_N_LAGS):
                forecast += fit.coefficients[lag, k] * new.differences[lag]
            new.raw_forecasts[k], new.forecasts[k] = forecast, min(max(forecast, low), high)

    def commit_report(self) -> None:
        """Commit the staged report, and train on each report whose horizons have all passed."""
        fit = self.fit[0]
        if fit.is_staged or fit.is_spike:
            fit.was_spike = fit.is_spike
        if not fit.is_staged:
            return
        if fit.report_count:
            self.update_stride(fit.slot - self.get_report(fit.report_count - 1).slot)
        fit.report_count += 1
        fit.trained_count = max(fit.trained_count, fit.report_count - len(self.reports) + 2)
        max_lead = self.report_age + (_N_HORIZONS - 1) * fit.stride
        while (
            fit.trained_count < fit.report_count
            and self.get_report(fit.trained_count).slot + max_lead <= fit.slot
        ):
            self.train_on_report(fit.trained_count)
            fit.trained_count += 1

    def update_stride(self, gap: float) -> None:
        """Keep the stride near the mean `gap` between reports. A new stride resets the fit."""
        fit = self.fit[0]
        gap = gap if fit.report_count == 1 else min(gap, _N_LAGS * fit.stride)
        fit.mean_gap += (gap - fit.mean_gap) / min(fit.report_count, _AVERAGING_WINDOW)
        if not _MIN_GAP_RATIO * fit.stride <= fit.mean_gap <= _MAX_GAP_RATIO * fit.stride:
            fit.stride, fit.row_count = max(np.floor(fit.mean_gap + 0.5), 1.0), 0.0
            fit.diagonal_factor[:], fit.triangle[:], fit.residual_squares[:] = 0.0, 0.0, 0.0
            fit.coefficients[:], fit.power_mse[:] = 0.0, _INITIAL_POWER_MSE
            fit.trained_count = fit.report_count + 1

    def train_on_report(self, index: int) -> None:
        """Score the forecasts of report `index`, and add its row to the regression."""
        fit, origin = self.fit[0], self.get_report(index)
        later = min(
            fit.report_count - 1, index + self.report_age + (_N_HORIZONS - 1) * int(fit.stride)
        )
        scale, weight = 1 / max(origin.mean_power, self.get_report(later).mean_power), 1.0
        for k in range(_N_HORIZONS - 1, -1, -1):
            later, power = self.interpolate_power(
                later, origin.slot + self.report_age + k * fit.stride
            )
            amplitude_error = min(
                (math.sqrt(power) - math.sqrt(origin.forecasts[k])) ** 2 * scale,
                _OUTLIER_RATIO * fit.amplitude_mse[k] + _MIN_OUTLIER_ERROR,
            )
            fit.amplitude_mse[k] += (amplitude_error - fit.amplitude_mse[k]) / min(
                index + 2, _AVERAGING_WINDOW
            )
            fit.row[_N_LAGS + k] = (power - origin.power) * scale
            power_error = ((power - origin.raw_forecasts[k]) * scale) ** 2
            limit = _OUTLIER_RATIO * fit.power_mse[k] + _MIN_OUTLIER_ERROR
            fit.power_mse[k] += (min(power_error, limit) - fit.power_mse[k]) / _AVERAGING_WINDOW
            weight = min(weight, limit / max(power_error, limit))
        if index >= _N_LAGS:
            for lag in range(_N_LAGS):
                fit.row[lag] = origin.differences[lag] * scale
            self.update_factorization(weight**2)
            if fit.row_count < _WARMUP_ROW_COUNT or index % _SOLVE_PERIOD == 0:
                self.solve_coefficients()

    def update_factorization(self, weight: float) -> None:
        """Add `fit.row` with `weight` to the factorisation, by Givens rotations."""
        fit = self.fit[0]
        for i in range(_N_LAGS):
            pivot = fit.row[i]
            old_diagonal = _FORGETTING_FACTOR * fit.diagonal_factor[i] + _EPSILON
            fit.diagonal_factor[i] = old_diagonal + weight * pivot**2
            weight /= fit.diagonal_factor[i]
            gain, weight = weight * pivot, weight * old_diagonal
            fit.row[i] = 0.0
            for j in range(_N_COLUMNS):  # full rows vectorise; the entries up to i stay 0
                fit.row[j] -= pivot * fit.triangle[i, j]
                fit.triangle[i, j] += gain * fit.row[j]
        for k in range(_N_HORIZONS):
            fit.residual_squares[k] = (
                _FORGETTING_FACTOR * fit.residual_squares[k] + weight * fit.row[_N_LAGS + k] ** 2
            )
        fit.row_count = _FORGETTING_FACTOR * fit.row_count + 1

    def solve_coefficients(self) -> None:
        """Apply James-Stein shrinkage to each orthogonalised lag, and back-substitute."""
        fit = self.fit[0]
        for k in range(_N_HORIZONS):
            fit.unexplained[k] = fit.residual_squares[k]
        for i in range(_N_LAGS - 1, -1, -1):
            degrees_of_freedom = fit.row_count - i - 1 if fit.row_count > i + 3 else 0.0
            for k in range(_N_HORIZONS):
                explained = fit.diagonal_factor[i] * fit.triangle[i, _N_LAGS + k] ** 2
                shrinkage = (_SHRINKAGE_THRESHOLD * fit.unexplained[k] + _EPSILON) / (
                    explained * degrees_of_freedom + _EPSILON
                )
                fit.coefficients[i, k] = fit.triangle[i, _N_LAGS + k] * max(1 - shrinkage, 0.0)
                fit.unexplained[k] += explained
        for j in range(_N_LAGS - 1, 0, -1):
            for i in range(j):
                for k in range(_N_HORIZONS):
                    fit.coefficients[i, k] -= fit.triangle[i, j] * fit.coefficients[j, k]

    def get_state_dict(self) -> Arrays:
        return {
            "reports.slot": self.reports["slot"],
            "reports.power": self.reports["power"],
            "reports.recent": self.reports["mean_power"],
            "reports.changes": self.reports["differences"],
            "reports.fitted": self.reports["raw_forecasts"],
            "reports.forecasts": self.reports["forecasts"],
            "n": self.fit["report_count"],
            "trained": self.fit["trained_count"],
            "slot": self.fit["slot"],
            "drafted": self.fit["is_staged"],
            "leaps": self.fit["is_spike"],
            "leapt": self.fit["was_spike"],
            "stride": self.fit["stride"],
            "gap": self.fit["mean_gap"],
            "rows": self.fit["row_count"],
            "errors": self.fit["amplitude_mse"],
            "misses": self.fit["power_mse"],
            "scales": self.fit["diagonal_factor"],
            "triangle": self.fit["triangle"],
            "residuals": self.fit["residual_squares"],
            "coefficients": self.fit["coefficients"],
            "row": self.fit["row"],
            "unexplained": self.fit["unexplained"],
        }


def create_forecaster(report_age: int) -> Forecaster:
    """Return an untrained forecaster for reports that are `report_age` slots old."""
    fit = allocate_record(
        report_count=0,
        trained_count=0,
        slot=0,
        is_staged=0,
        is_spike=0,
        was_spike=0,
        stride=1.0,
        mean_gap=0.0,
        row_count=0.0,  # discounted by the forgetting factor
        amplitude_mse=np.full(_N_HORIZONS, _INITIAL_AMPLITUDE_MSE),
        power_mse=np.full(_N_HORIZONS, _INITIAL_POWER_MSE),
        diagonal_factor=np.zeros(_N_LAGS),
        triangle=np.zeros((_N_LAGS, _N_COLUMNS)),
        residual_squares=np.zeros(_N_HORIZONS),
        coefficients=np.zeros((_N_LAGS, _N_HORIZONS)),
        row=np.zeros(_N_COLUMNS),
        unexplained=np.zeros(_N_HORIZONS),
    )
    report = allocate_record(
        slot=0.0,
        power=0.0,
        mean_power=0.0,
        differences=np.zeros(_N_LAGS),
        raw_forecasts=np.zeros(_N_HORIZONS),  # before clipping
        forecasts=np.zeros(_N_HORIZONS),
    )
    capacity = 2 ** (report_age + 4 * _N_LAGS).bit_length()
    return Forecaster(report_age, allocate_padded(capacity, 0, report.dtype), fit)
