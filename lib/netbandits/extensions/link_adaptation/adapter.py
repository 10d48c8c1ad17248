"""Link adaptation with no training, no error-rate tables and no tuning.

`Forecaster` extrapolates the stale SNR reports to the current slot. `MarginFilter` estimates that
forecast's error from the ACKs. `LinkAdapterState` sends the row with the largest expected goodput,
which is its rate times its probability of success.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.baselines.rates.olla import update_offset
from netbandits.core.state_dict import add_prefix
from netbandits.core.validation import validate_integer, validate_number
from netbandits.extensions.link_adaptation.forecaster import Forecaster, create_forecaster
from netbandits.extensions.link_adaptation.margin import (
    LOGISTIC_VARIANCE_RATIO,
    MarginFilter,
    create_margin_filter,
)
from netbandits.extensions.link_adaptation.table import (
    MAX_REPORT_AGE,
    TablePolicy,
    compute_shannon_db,
    sort_rows_by_rate,
)
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

# Estimation. Variances are in dB².
_PRIOR_GAP_DB, _PRIOR_GAP_VARIANCE = 3.0, 2.0  # of the codes' gap to the Shannon limit
_THRESHOLD_VARIANCE = 0.15  # of the prior on a row's threshold
_THRESHOLD_PROCESS_NOISE = 3e-5  # per use of the row
_FORECAST_WINDOW = 1_000  # outcomes over which the forecasts are averaged
_JUMP_VARIANCE = 10.0  # added to the level's variance when an outcome suggests a jump in the SNR
_RECOVERY_VARIANCE = 60.0  # the same at the end of an outage, if there are no reports
_OUTAGE_FAILURE_COUNT = 20  # consecutive failures that are an outage rather than a burst

# Exploration.
_MODEL_SAMPLING_PROBABILITY = 0.1  # that a slot uses one sampled model instead of their average
_OPTIMISM_Z_SCORE = 0.6  # lowers each threshold by this many standard deviations
_MIN_SUCCESS_PROBABILITY = 0.03  # below this, fall back to the lowest rate
_FALLBACK_STEP_PROBABILITY = 0.1  # of each step up from there, in case the lowest row is faulty
_PROBE_SUCCESS_COUNT, _PROBE_PROBABILITY = 30, 0.01  # after so many successes, try the next rate
_SKIP_FAILURE_COUNT, _SKIP_PROBABILITY = 3, 0.5  # after so many failures, skip to the next rate

# A row is faulty, and is suspended, once its failures have this total surprisal in nats.
_FAULT_SURPRISAL = 7.0
_MIN_SURPRISAL = 0.3  # of one failure
_MIN_SUSPENSION_SLOTS, _MAX_SUSPENSION_SLOTS = 20.0, 1_000.0  # each further nat doubles it

# The outer loop that meets a target error rate, in standard deviations of the SNR.
_BIAS_STEP, _MIN_BIAS, _MAX_BIAS = 0.15, -5.0, 8.0
_DELAYED_BIAS_STEP = 3.0  # over the ACK's delay, caps the step so that it does not overshoot

_FORECAST, _FORECAST_VARIANCE, _P_SUCCESS = range(3)  # indices into `notes`


@mark_trusted
class LinkAdapterState(NamedTuple):
    """The state of `LinkAdapter`. Arrays have one entry for each row of the table.

    A row's *rank* is its index in `order`, so rank 0 has the highest rate.
    """

    forecaster: Forecaster
    margin: MarginFilter
    rates: Floats
    order: Ints  # the rows by decreasing rate
    thresholds_db: Floats  # initially the Shannon limits
    threshold_variances: Floats
    failure_counts: Floats  # since the row's last success, while other rows succeeded
    surprisals: Floats  # the total of those failures
    suspension_ends: Floats  # the slot from which the row may be chosen again
    target: float  # 0 for none
    probe_probability: float
    scalars: Record
    rng: RandomStream

    def choose(self, snr_db: float, slot: int, notes: Floats) -> int:
        """Return the row to send, and write what `learn` needs into `notes`."""
        scalars = self.scalars[0]
        forecast_db, forecast_variance = self.forecaster.forecast(snr_db, slot)
        if np.isnan(forecast_db):
            mean, variance = self.predict_error(slot, 0.0)
        elif scalars.forecast_count:
            mean, variance = self.predict_error(slot, forecast_db - scalars.mean_forecast_db)
            mean, variance = mean + forecast_db, variance + forecast_variance
        else:  # no outcome has been compared with a forecast yet
            mean, variance = forecast_db - _PRIOR_GAP_DB, _PRIOR_GAP_VARIANCE + forecast_variance
        mean += scalars.bias * math.sqrt(variance)
        steepness = 1 / math.sqrt(LOGISTIC_VARIANCE_RATIO * variance)
        rank = self.find_best_rank(mean, steepness, slot)
        p_success = self.predict_success(self.order[rank], mean, steepness)
        row = self.order[self.explore_ranks(rank, p_success)]
        notes[_FORECAST], notes[_FORECAST_VARIANCE] = forecast_db, forecast_variance
        notes[_P_SUCCESS] = self.predict_success(row, mean, steepness)
        return row

    def predict_error(self, slot: int, deviation_db: float) -> tuple[float, float]:
        """Return the mean and variance of the forecast's error in `slot`."""
        gap = max(slot - self.scalars[0].update_slot, 0)
        if self.rng.uniform() < _MODEL_SAMPLING_PROBABILITY:
            model = self.margin.find_model(self.rng.uniform())
            return self.margin.predict_model(model, gap, deviation_db)
        return self.margin.predict_average(gap, deviation_db)

    def predict_success(self, row: int, snr_db: float, steepness: float) -> float:
        """Return an optimistic probability that `row` succeeds, so that every row is tried."""
        threshold_db = self.thresholds_db[row] - _OPTIMISM_Z_SCORE * math.sqrt(
            self.threshold_variances[row]
        )
        return 1 / (1 + math.exp(min((threshold_db - snr_db) * steepness, 99.0)))

    def find_best_rank(self, snr_db: float, steepness: float, slot: int) -> int:
        """Return the rank of the row with the largest expected goodput that is not suspended."""
        best_rank, best_goodput = len(self.order) - 1, 0.0
        for rank, row in enumerate(self.order):
            if self.rates[row] <= best_goodput:
                break
            goodput = self.rates[row] * self.predict_success(row, snr_db, steepness)
            if goodput > best_goodput and self.suspension_ends[row] <= slot:
                best_rank, best_goodput = rank, goodput
        return best_rank

    def explore_ranks(self, rank: int, p_success: float) -> int:
        """Return the greedy `rank`, or occasionally one whose outcome could refute the models."""
        if p_success < _MIN_SUCCESS_PROBABILITY:
            rank = len(self.order) - 1
            while rank and self.rng.uniform() < _FALLBACK_STEP_PROBABILITY:
                rank = self.find_faster_rank(rank)
            return rank
        if (
            self.scalars[0].success_streak >= _PROBE_SUCCESS_COUNT
            and self.rng.uniform() < self.probe_probability
        ):
            rank = self.find_faster_rank(rank)
        while (
            rank
            and self.failure_counts[self.order[rank]] >= _SKIP_FAILURE_COUNT
            and self.rng.uniform() < _SKIP_PROBABILITY
        ):
            rank = self.find_faster_rank(rank)
        return rank

    def find_faster_rank(self, rank: int) -> int:
        """Return the nearest rank with a higher rate than `rank`, or 0 if there is none."""
        rate = self.rates[self.order[rank]]
        while rank and self.rates[self.order[rank]] == rate:
            rank -= 1
        return rank

    def learn(self, row: int, ack: bool, slot: int, notes: Floats) -> None:
        """Update the margin, the threshold of `row` and the bias with the outcome of `slot`."""
        scalars = self.scalars[0]
        forecast_db = forecast_variance = deviation_db = 0.0
        if not np.isnan(notes[_FORECAST]):
            if not scalars.forecast_count:  # the level becomes relative to the forecast
                self.margin.reset(-_PRIOR_GAP_DB, _PRIOR_GAP_VARIANCE)
            forecast_db, forecast_variance = notes[_FORECAST], notes[_FORECAST_VARIANCE]
            scalars.forecast_count += 1
            scalars.mean_forecast_db += (forecast_db - scalars.mean_forecast_db) / min(
                scalars.forecast_count, _FORECAST_WINDOW
            )
            deviation_db = forecast_db - scalars.mean_forecast_db
        elif scalars.forecast_count:
            return  # a late outcome, from before the first report
        likelihood = 1 / math.e  # a failure that the filters skip has a surprisal of 1 nat
        expected_failure = notes[_P_SUCCESS] < _MIN_SUCCESS_PROBABILITY
        is_outage = scalars.failure_streak >= _OUTAGE_FAILURE_COUNT
        # A failure is uninformative on a faulty row, or if it was expected during an outage.
        if ack or not (
            self.surprisals[row] >= _FAULT_SURPRISAL or (expected_failure and is_outage)
        ):
            jump_variance = 0.0
            if ack and expected_failure:  # the SNR rose
                is_blind_recovery = is_outage and not scalars.forecast_count
                jump_variance = _RECOVERY_VARIANCE if is_blind_recovery else _JUMP_VARIANCE
            elif is_outage and not ack:  # the SNR fell: no blockage lasts this long
                jump_variance = _JUMP_VARIANCE
                self.margin.bank[0].p_blocked[:] = 0.0
            self.margin.advance(max(slot - scalars.update_slot, 0), jump_variance)
            scalars.update_slot = max(slot, scalars.update_slot)
            variance = self.threshold_variances[row]
            likelihood, score, information = self.margin.update(
                forecast_db - self.thresholds_db[row],
                forecast_variance + variance,
                deviation_db,
                ack,
            )
            self.thresholds_db[row] -= variance * score
            self.threshold_variances[row] = min(
                variance + _THRESHOLD_PROCESS_NOISE - variance**2 * information, _THRESHOLD_VARIANCE
            )
        self.update_suspension(row, ack, likelihood, slot)
        if self.target:
            self.update_bias(row, ack, self.forecaster.fit[0].slot - slot)
        scalars.success_streak = scalars.success_streak + 1 if ack else 0
        scalars.failure_streak = 0 if ack else scalars.failure_streak + 1

    def update_suspension(self, row: int, ack: bool, likelihood: float, slot: int) -> None:
        """Suspend `row`, with exponential backoff, if it keeps failing while other rows succeed."""
        if ack:
            self.failure_counts[row] = self.surprisals[row] = self.suspension_ends[row] = 0.0
        elif self.scalars[0].success_streak or self.surprisals[row] >= _FAULT_SURPRISAL:
            self.failure_counts[row] += 1
            self.surprisals[row] += max(-math.log(likelihood), _MIN_SURPRISAL)
            excess = min(self.surprisals[row] - _FAULT_SURPRISAL, _FAULT_SURPRISAL)
            if excess >= 0:
                self.suspension_ends[row] = slot + min(
                    _MIN_SUSPENSION_SLOTS * 2**excess, _MAX_SUSPENSION_SLOTS
                )

    def update_bias(self, row: int, ack: bool, delay: int) -> None:
        """Apply OLLA's update to the bias, except at the top rate or in an outage (anti-windup)."""
        scalars = self.scalars[0]
        is_saturated = scalars.bias > 0 and self.rates[row] == self.rates[self.order[0]]
        if not (is_saturated if ack else scalars.failure_streak >= _OUTAGE_FAILURE_COUNT):
            step = min(_BIAS_STEP, _DELAYED_BIAS_STEP / (delay + 1))
            steps = step * self.target, step * (1 - self.target)
            scalars.bias = update_offset(scalars.bias, ack, steps, _MIN_BIAS, _MAX_BIAS)

    def get_state_dict(self) -> Arrays:
        return {
            "thresholds_db": self.thresholds_db,
            "row_variances": self.threshold_variances,
            "strikes": self.failure_counts,
            "surprises": self.surprisals,
            "banned_until": self.suspension_ends,
            "means": self.margin.bank["means"],
            "covariances": self.margin.bank["covariances"],
            "weights": self.margin.bank["weights"],
            "blocked": self.margin.bank["p_blocked"],
            **add_prefix(self.forecaster.get_state_dict(), "forecaster."),
            "slot": self.scalars["update_slot"],
            "reported": self.scalars["forecast_count"],
            "successes": self.scalars["success_streak"],
            "failures": self.scalars["failure_streak"],
            "usual_db": self.scalars["mean_forecast_db"],
            "bias": self.scalars["bias"],
        }


@dataclass(frozen=True)
class LinkAdapter(TablePolicy):
    """Choose a rate for each slot, from stale SNR reports and ACKs, or from ACKs alone.

    Parameters
    ----------
    rates
        The table, in bit/s/Hz, in any order and with any repeats. `NR_RATES` is 5G's.
    report_age
        How many slots before an `ask` its report was measured.
    target
        The fraction of blocks that should fail, such as 0.1. By default, goodput is maximised.
    """

    report_age: int = 1
    target: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            report_age=validate_integer("report_age", self.report_age, 0, MAX_REPORT_AGE)
        )
        if self.target is not None:
            self._set_fields(target=validate_number("target", self.target, 0.001, 0.9))

    def build(self, rng: RandomStream) -> LinkAdapterState:
        n_rows, shannon_db = len(self.rates), compute_shannon_db(self.rates)
        return LinkAdapterState(
            forecaster=create_forecaster(self.report_age),
            margin=create_margin_filter(shannon_db.mean()),
            rates=copy_readonly(self.rates),
            order=sort_rows_by_rate(self.rates),
            thresholds_db=allocate_padded(n_rows, shannon_db),
            threshold_variances=allocate_padded(n_rows, _THRESHOLD_VARIANCE),
            failure_counts=allocate_padded(n_rows),
            surprisals=allocate_padded(n_rows),
            suspension_ends=allocate_padded(n_rows),
            target=self.target or 0.0,
            # Failed probes may use at most half of the target.
            probe_probability=min(_PROBE_PROBABILITY, (self.target or 1) / 2),
            scalars=allocate_record(
                update_slot=0,
                forecast_count=0,
                success_streak=0,
                failure_streak=0,
                mean_forecast_db=0.0,
                bias=0.0,
            ),
            rng=rng,
        )
