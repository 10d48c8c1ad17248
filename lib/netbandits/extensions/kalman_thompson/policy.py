"""Thompson sampling on Kalman filters, with change detection and probing of idle links."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from netbandits.core.state_dict import add_prefix
from netbandits.extensions.kalman_thompson.changes import ChangeDetector, create_change_detector
from netbandits.extensions.kalman_thompson.filters import (
    MEAN,
    SQUARES,
    FilterBank,
    create_filter_bank,
)
from netbandits.extensions.kalman_thompson.learner import KalmanLearner
from netbandits.extensions.kalman_thompson.probes import ProbeScheduler, create_probe_scheduler
from netbandits.extensions.kalman_thompson.scale import ValueScale, create_value_scale
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_padded,
    allocate_record,
)
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import Oracle
from netbandits.papers.gai2012.policy import Policy

_POSTERIOR_SCALE = 0.67  # multiplies every standard deviation; 1 is exact Thompson sampling
# Links are refreshed round-robin: the maximum slots between a link's samples, and its bonuses.
_SAMPLE_PERIOD, _BONUS_PERIOD = 16, 48
_UNOBSERVED_GAIN = 1e3  # the gain of a link with no value, relative to the largest value
_RETRY_BACKOFF = 1.1  # a link with no feedback is retried when the time has grown by this factor
_CONFIDENCE_LEVEL = 0.95  # of the intervals in `estimates`

_ALARM_ODDS = 100.0  # odds of a change at which a link's filters are reset
_NEGLIGIBLE_ODDS = 1e-3  # below these, a link that is played in every slot gets no adjustment
# Between the two, the forecast is adjusted for the suspected change.
_DEGRADATION_WEIGHT = 0.06  # of a suspected drop; small, so that the link is played until an alarm
_SHIFT_VARIANCE_WEIGHT = 0.4  # of the variance of the suspected shift
_SHIFT_SHRINKAGE = 1.1  # pseudo-observations of no shift
_MAX_DRIFT_Z_SCORE = 4.0  # a larger shift is not a drift, unless the links are two-valued

# The process noise after a gap; see `_compute_process_noise`. It is skipped below a probability of
# change, and capped in units of the predictive variance.
_PROCESS_NOISE_SCALE, _PROCESS_NOISE_KNEE = 1.1, 0.073
_MIN_CHANGE_PROBABILITY, _MAX_PROCESS_NOISE = 0.01, 100.0

# The test for a cold start compares a link's first value with the next 3, and after that its values
# so far with an equal number of later ones, if there are at least 32.
_FIRST_WINDOW, _MIN_WINDOW = 3, 32
_COLD_START_Z_SCORE = 15.0  # in standard deviations of the later values
_MIN_RELATIVE_STD = 1e-9  # of those values, so that rounding error is not significant


@compile_inline
def _compute_process_noise(p_change: Any, prior_variance: float) -> Any:
    """Return the variance to add to a mean that has changed with probability `p_change`.

    It is linear in a large probability and quadratic in a small one, which the detectors handle.
    """
    return _PROCESS_NOISE_SCALE * p_change**2 / (p_change + _PROCESS_NOISE_KNEE) * prior_variance


@mark_trusted
class KalmanThompsonState(NamedTuple):
    """The state of `KalmanThompson`. Arrays have one entry for each link unless noted."""

    oracle: Oracle
    rng: RandomStream
    weights: Floats
    scale: ValueScale
    filters: FilterBank
    detector: ChangeDetector
    probes: ProbeScheduler
    play_counts: Ints
    shifts: Floats  # the expected shift of the mean, from a suspected change
    shift_variances: Floats
    gain_offsets: Floats  # the shift as a gain, plus the exploration bonus
    normal_samples: Floats
    action_size: Ints  # (1,): of the last action
    gains: Floats  # the oracle's input
    scalars: Record

    def choose(self, links: Ints) -> int:
        """Sample each link's gain, write the best action into `links`, and return its size."""
        n_links, forecasts, sign = len(self.play_counts), self.filters.forecasts, self.scale.sign
        slot = self.oracle.context.clock[0].slot
        prior_variance = self.scale.compute_prior_variance()
        self.filters.advance_forecasts(slot)
        if slot != self.scalars[0].choice_slot:
            self.mark_unanswered(links, slot)
        link = (slot - 1) * (n_links // _SAMPLE_PERIOD + 1) % n_links
        for _ in range(n_links // _SAMPLE_PERIOD + 1):
            self.normal_samples[link] = self.rng.normal()
            link = link + 1 if link + 1 < n_links else 0
        link = (slot - 1) * (n_links // _BONUS_PERIOD + 1) % n_links
        for _ in range(n_links // _BONUS_PERIOD + 1):
            if link == 0:
                self.probes.update_network_estimates(slot, self.filters, self.detector, self.scale)
            if self.play_counts[link]:
                self.update_bonus(link, slot)
            link = link + 1 if link + 1 < n_links else 0
        # No sampled cost is negative unless an observed one was. Unobserved links get `max_gain`.
        large_gain = _UNOBSERVED_GAIN * (self.scale.get_max_magnitude() + math.sqrt(prior_variance))
        max_gain = 0.0 if self.scale.has_nonnegative_costs() else large_gain
        for link in range(n_links):
            decay = forecasts.decay[link]
            relative_variance = forecasts.variance0[link] + decay * (
                forecasts.variance1[link] + decay * forecasts.variance2[link]
            )
            variance = (
                forecasts.sample_variance[link] + forecasts.prior_weight[link] * prior_variance
            ) * max(relative_variance, 0.0) + self.shift_variances[link]
            mean = forecasts.mean[link] + decay * forecasts.ar_component[link]
            noise = _POSTERIOR_SCALE * self.normal_samples[link] * math.sqrt(variance)
            gain = min(sign * mean + self.gain_offsets[link] + noise, max_gain)
            is_retry_due = slot > _RETRY_BACKOFF * self.probes.unanswered_slots[link] + 0.5
            unobserved_gain = max_gain if is_retry_due else -large_gain
            self.gains[link] = self.weights[link] * (
                gain if self.play_counts[link] else unobserved_gain
            )
        self.action_size[0] = self.oracle.solve(self.gains, links)
        return self.action_size[0]

    def mark_unanswered(self, links: Ints, slot: int) -> None:
        """Remove the bonus of the last action's `links` that await feedback, to probe them once."""
        for link in links[: self.action_size[0]]:
            if self.filters.last_slots[link] < self.scalars[0].choice_slot:
                self.probes.unanswered_slots[link] = self.scalars[0].choice_slot
                self.gain_offsets[link] = self.scale.sign * self.shifts[link]
        self.scalars[0].choice_slot = slot

    def update_bonus(self, link: int, slot: int) -> None:
        """Recompute the exploration bonus of `link` for `slot`."""
        sign = self.scale.sign
        self.detector.update_link_hazard(link, slot)
        self.probes.update_best_level(link, self.filters, self.scale)
        level = sign * (self.filters.estimate_level(link) + self.shifts[link])
        age = self.detector.compute_effective_age(link, sign)
        self.gain_offsets[link] = sign * self.shifts[link] + self.probes.compute_bonus(
            link, slot, level, age, self.filters, self.detector
        )

    def learn(self, links: Ints, values: Floats) -> None:
        """Update the scale, filters, detectors and bonuses with the `values` of `links`."""
        slot, filters = self.oracle.context.clock[0].feedback_slot, self.filters
        filters.advance_forecasts(slot)
        for j in range(len(links)):
            self.scale.update(links[j], values[j], self.play_counts[links[j]])
        prior_variance = self.scale.compute_prior_variance()
        for j in range(len(links)):
            link: Any = np.uint64(links[j])  # unsigned, so that indexing needs no wraparound
            value, is_steady = values[j], False
            if self.play_counts[link]:
                is_steady = self.update_link(link, value, slot, prior_variance)
            else:
                self.reset_link(link, slot, value, 1.0, 0.0, 0.0)
                filters.last_values[link] = value
                self.detector.minima[link] = self.detector.maxima[link] = value
            self.play_counts[link], filters.last_slots[link] = self.play_counts[link] + 1, slot
            if filters.counts[link] >= filters.resample_counts[link]:
                filters.sample_model(link, prior_variance, self.rng)
            filters.update_forecast(link)
            if not is_steady:
                self.update_bonus(link, filters.scalars[0].forecast_slot)

    def depends_on_order(self, links: Ints) -> bool:
        """Return whether any of `links` can have bursts, so needs its values in slot order."""
        can_have_bursts = False
        for link in links:
            can_have_bursts |= self.filters.can_have_bursts(link)
        return can_have_bursts

    def set_provisional_value(self, link: int, value: float, slot: int) -> None:
        """Forecast from a `value` that cannot be learned until earlier ones have arrived."""
        if self.play_counts[link]:
            self.filters.set_provisional_value(link, value, slot)

    def update_link(self, link: Any, value: float, slot: int, prior_variance: float) -> bool:
        """Learn a `value` of a link that has been observed before.

        Returns whether the link is steady: played in consecutive slots, with negligible odds of a
        change. A steady link needs no bonus.
        """
        filters, detector, sign = self.filters, self.detector, self.scale.sign
        prediction = filters.predict(link, slot, prior_variance)
        predicted_mean, predicted_variance, sensitivity = prediction
        p_change = detector.accumulate_hazard(link, slot)
        if filters.scalars[0].is_rested:  # or long bursts would often raise false alarms
            p_change /= filters.compute_correlation_time(link) ** 3
            detector.cumulative_hazards[link] = p_change
        if p_change > _MIN_CHANGE_PROBABILITY:
            noise = _compute_process_noise(p_change, prior_variance) / predicted_variance
            filters.add_process_noise(link, min(noise, _MAX_PROCESS_NOISE))
        odds = detector.update(
            link, value, prediction, filters.counts[link], self.probes.best_levels[link], self.scale
        )
        if filters.gaps[link] > 1 or self.probes.is_recovering[link]:
            self.probes.check_recovery(link, value, filters, sign)
        filters.update(link, value)
        self.shifts[link] = self.shift_variances[link] = self.gain_offsets[link] = 0.0
        checkpoint_count = filters.checkpoints[link, 0]
        if odds > _ALARM_ODDS:
            self.handle_change(link, slot)
        elif filters.counts[link] >= checkpoint_count + max(checkpoint_count, _FIRST_WINDOW):
            self.discard_cold_start(link, slot)
        elif (
            odds < _NEGLIGIBLE_ODDS
            and filters.gaps[link] == 1
            and filters.counts[link] > _BONUS_PERIOD
        ):
            return True
        elif odds > 0 and not filters.is_drifting(link):
            count, mean, _ = detector.estimate_post_change_moments(link)
            shift = (mean - predicted_mean) * sensitivity * count / (count + _SHIFT_SHRINKAGE)
            p = odds / (1 + odds)
            self.shifts[link] = p * shift * (1.0 if sign * shift > 0 else _DEGRADATION_WEIGHT)
            self.shift_variances[link] = _SHIFT_VARIANCE_WEIGHT * p * (1 - p) * shift**2
        return False

    def discard_cold_start(self, link: Any, slot: int) -> None:
        """Discard the values before the checkpoint if they are far worse than those after it.

        The detectors can miss a cold start, because the filters fit it as one long burst.
        """
        early_mean = self.filters.checkpoints[link, 1]
        count, mean, squares = self.filters.advance_checkpoint(link)
        std = math.sqrt(squares / count) + _MIN_RELATIVE_STD * abs(mean)
        if (
            (count >= _MIN_WINDOW or self.play_counts[link] == _FIRST_WINDOW)
            and self.scale.scalars[0].is_multivalued
            and self.scale.sign * (mean - early_mean) > _COLD_START_Z_SCORE * std
        ):
            self.scale.scalars[0].difference_count = 0  # those values biased the scale too
            self.reset_link(link, slot, mean, count, squares, 0.0)

    def handle_change(self, link: Any, slot: int) -> None:
        """Record an alarm on `link`, and keep only its values since the change."""
        count, mean, variance = self.detector.estimate_post_change_moments(link)
        low, high = self.detector.get_binary_support(link, self.scale)
        level = (mean * count + (low + high) / 2) / (count + 1) if low < high else mean
        sign, is_multivalued = self.scale.sign, self.scale.scalars[0].is_multivalued
        self.probes.record_change(link, sign * self.filters.forecasts.mean[link], sign * level)
        max_drift = _MAX_DRIFT_Z_SCORE * math.sqrt(variance) if is_multivalued else np.inf
        self.reset_link(link, slot, level, count, variance * count, max_drift)
        self.detector.record_change(link, slot)

    def reset_link(
        self, link: Any, slot: int, mean: float, count: float, squares: float, max_drift: float
    ) -> None:
        """Restart `link` in `slot`. The other arguments are those of `FilterBank.reset`."""
        self.filters.reset(link, mean, count, squares, max_drift)
        self.detector.reset(link, mean, slot)
        self.probes.is_recovering[link] = False

    def estimates(self) -> Arrays:
        """Return each link's play count, level with a Student's t interval, and next forecast."""
        filters, prior_variance = self.filters, self.scale.compute_prior_variance()
        links = range(len(self.play_counts))
        mean = np.array([filters.estimate_level(link) for link in links]) + self.shifts
        variance = (
            np.array([filters.estimate_level_variance(link, prior_variance) for link in links])
            + self.shift_variances
            + _compute_process_noise(self.detector.cumulative_hazards.clip(max=1), prior_variance)
        )
        error = np.sqrt(variance) * scipy.special.stdtrit(
            filters.counts + 1, (1 + _CONFIDENCE_LEVEL) / 2
        )
        forecast = filters.forecast_values(self.oracle.context.clock[0].slot + 1) + self.shifts
        columns = {"mean": mean, "low": mean - error, "high": mean + error, "forecast": forecast}
        values = self.scale.scalars[0]
        limits = (
            (values.minimum, values.maximum)
            if values.is_bounded and not values.is_multivalued and values.difference_count
            else (0 if self.scale.has_nonnegative_costs() else -np.inf, np.inf)
        )
        return {"plays": self.play_counts} | {
            name: column.clip(*limits) for name, column in columns.items()
        }

    def get_state_dict(self) -> Arrays:
        fit = {
            **self.filters.get_state_dict(),
            "shift": self.shifts,
            "doubt": self.shift_variances,
            "lift": self.gain_offsets,
            "draw": self.normal_samples,
            "size": self.action_size,
            "now": self.scalars,
            **add_prefix(self.detector.get_state_dict(), "changes."),
            **add_prefix(self.probes.get_state_dict(), "probes."),
        }
        return {
            "plays": self.play_counts,
            "seen_at": self.filters.last_slots,
            "counts": self.filters.counts,
            # Model 0 has independent values, so its statistics are the sample moments.
            "means": self.filters.banks[:, MEAN],
            "squares": self.filters.banks[:, SQUARES],
            **self.scale.get_state_dict(),
            **add_prefix(fit, "fit2."),
        }


@dataclass(frozen=True)
class KalmanThompson(Policy):
    """Learn each link's mean and autocorrelation, and play the action with the best forecast.

    Each link has 20 Kalman filters, for values that are independent, bursty, drifting under noise
    or rested. The policy samples a filter from its posterior, samples the link's next value from
    that filter, and passes the samples to the oracle. It resets a link's filters when it detects a
    change in the mean, and probes idle links at a rate that follows the recent rate of changes. It
    has no parameters, is independent of units, and has no proved regret bound.
    """

    learner_class = KalmanLearner
    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> KalmanThompsonState:
        n_links = actions.n_links
        return KalmanThompsonState(
            oracle=actions.oracle(rng),
            rng=rng,
            weights=actions.weights,
            scale=create_value_scale(actions.sign),
            filters=create_filter_bank(n_links),
            detector=create_change_detector(n_links),
            probes=create_probe_scheduler(n_links),
            play_counts=allocate_indices(np.zeros(n_links), 2**62),
            shifts=allocate_padded(n_links),
            shift_variances=allocate_padded(n_links),
            gain_offsets=allocate_padded(n_links),
            normal_samples=allocate_padded(
                n_links, np.random.default_rng(rng.words).standard_normal(n_links)
            ),
            action_size=allocate_indices([0], actions.max_size + 1),
            gains=allocate_padded(n_links),
            scalars=allocate_record(choice_slot=0),
        )


def default_policy() -> KalmanThompson:
    """Return the recommended link policy, `KalmanThompson`."""
    return KalmanThompson()
