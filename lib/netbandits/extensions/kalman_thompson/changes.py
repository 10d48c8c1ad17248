"""Detect change points in each link's mean, and estimate their rate from all links together.

Each link has eight Shiryaev detectors, four for a decrease and four for an increase. Each monitors
a binary event: on a two-valued link, observing the low or the high value; on any other link, a
prediction error beyond a threshold. Its alternative hypothesis is that the event's probability has
risen from p to p + e (1 - p), where e is the detector's *effect size*. Its statistic, the posterior
odds of a change, grows by the hazard rate in every slot and is multiplied by the likelihood ratio
at every value. That ratio depends only on the event, so one outlier cannot raise an alarm.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.kalman_thompson.scale import ValueScale, is_third_value
from netbandits.jit.arrays import (
    Arrays,
    Bools,
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
)
from netbandits.jit.state_types import mark_trusted

_N_DETECTORS = 8
_DIRECTIONS = np.repeat([-1.0, 1.0], 4)
_BINARY_EFFECT_SIZES = np.tile([0.15, 0.4, 0.7, 0.95], 2)
_EFFECT_SIZES = np.tile([0.4, 0.5, 0.7, 0.9], 2)
# In standard deviations. None is 0, since one outlier would put all later values below the mean.
_THRESHOLDS = np.tile([0.2, 1.0, 2.5, 8.0], 2)
# Event probabilities are empirical frequencies, with pseudo-counts from a normal distribution.
_PRIOR_EVENT_COUNTS, _PRIOR_SAMPLE_COUNT = np.tile([1.85, 0.84, 0.28, 0.204], 2), 4.4
# On a link below its best level, the threshold of the last detector of improvement is this
# fraction of the distance to that level.
_RECOVERY_FRACTION = 0.7
# Small improvements have little weight, since they would not make the link the best.
_IMPROVEMENT_WEIGHTS = 4 * _BINARY_EFFECT_SIZES**5 / (_BINARY_EFFECT_SIZES[:4] ** 5).sum()

# The hazard rate has three terms of the form coefficient / (age + offset), for the slots since the
# start, since the recent changes of any link, and since the link's own last change.
_START_HAZARD, _NETWORK_HAZARD, _LINK_HAZARD = 0.2, 0.8, 0.02
START_AGE_OFFSET, _NETWORK_AGE_OFFSET, LINK_AGE_OFFSET = 3_500, 300, 100
_HISTORY_LENGTH = 8  # recent changes from which the rate is estimated
_SHORT_HISTORY_EXPONENT = 2 / 3  # inflates the rate from few changes, since others go undetected
# If two links change together, the probability that any other did; and how fast that decays with
# the interval between the two changes, relative to the mean interval.
_COMMON_CHANGE_PROBABILITY, _COMMON_CHANGE_DECAY = 0.25, 150.0

# Offsets into a link's row of `detector_statistics`, with one entry for each detector: the odds of
# a change; the count, sum and sum of squares of the values since it, each times those odds; the
# number of events; and the latest event's probability, negated if the event did not occur.
_ODDS, _COUNT, _SUM, _SQUARES, _EVENTS, _PROBABILITY = range(0, 6 * _N_DETECTORS, _N_DETECTORS)


@mark_trusted
class ChangeDetector(NamedTuple):
    """The detectors of all links. Arrays have one entry for each link unless noted."""

    detector_statistics: Floats  # (n_links, 6 * _N_DETECTORS)
    sample_counts: Floats  # values compared with the thresholds since the link's last change
    reference_levels: Floats  # the level at that change, which is the origin of _SUM and _SQUARES
    minima: Floats
    maxima: Floats
    is_multivalued: Bools  # whether the link has had more than two distinct values
    hazards: Floats  # the probability of a change in one slot
    cumulative_hazards: Floats  # the sum of `hazards` from the last value to `accumulated_slots`
    accumulated_slots: Ints
    change_slots: Floats  # of the last detected change
    improvement_probabilities: Floats  # that a change would be an improvement
    change_history: Floats  # (_HISTORY_LENGTH,): a ring buffer of the slots of any link's changes
    scalars: Record

    def update_network_hazard(self, slot: int, n_observed_links: int) -> None:
        """Estimate the hazard rate that all links share, from the ages of the recent changes."""
        scalars, count = self.scalars[0], min(self.scalars[0].change_count, _HISTORY_LENGTH)
        scalars.change_rate = 0.0
        for j in range(1, count + 1):
            change_slot = self.change_history[(scalars.change_count - j) % _HISTORY_LENGTH]
            scalars.change_rate += j / (slot - change_slot + _NETWORK_AGE_OFFSET)
        scalars.change_rate *= (
            (_HISTORY_LENGTH / count) ** _SHORT_HISTORY_EXPONENT / count if count else 0.0
        )
        scalars.hazard = (
            _START_HAZARD / (slot + START_AGE_OFFSET) + _NETWORK_HAZARD * scalars.change_rate
        ) / n_observed_links

    def update_link_hazard(self, link: int, slot: int) -> None:
        """Recompute the hazard rate of `link`, and accumulate it up to `slot`."""
        self.hazards[link] = self.scalars[0].hazard + _LINK_HAZARD / (
            slot - self.change_slots[link] + LINK_AGE_OFFSET
        )
        self.accumulate_hazard(link, slot)

    def accumulate_hazard(self, link: int, slot: int) -> float:
        """Return the prior probability that `link` changed between its last value and `slot`."""
        self.cumulative_hazards[link] += self.hazards[link] * max(
            slot - self.accumulated_slots[link], 0
        )
        self.accumulated_slots[link] = max(slot, self.accumulated_slots[link])
        return min(self.cumulative_hazards[link], 1.0)

    def update(
        self,
        link: int,
        value: float,
        prediction: tuple[float, float, float],
        count: int,
        best_level: float,
        scale: ValueScale,
    ) -> float:
        """Update the Shiryaev statistics of `link` with `value`, and return the odds of a change.

        Parameters
        ----------
        prediction
            The result of `FilterBank.predict`, which is based on `count` values.
        best_level
            The best level that the link has had, as a gain.
        """
        row, (mean, variance, sensitivity) = self.detector_statistics[link], prediction
        prior_odds = min(self.cumulative_hazards[link], 1.0) / 4  # shared by a direction's four
        self.cumulative_hazards[link] = 0.0
        self.is_multivalued[link] |= is_third_value(value, self.minima[link], self.maxima[link])
        self.minima[link] = min(self.minima[link], value)
        self.maxima[link] = max(self.maxima[link], value)
        low, high = self.get_binary_support(link, scale)
        if low < high:
            p_high = (min(max((mean - low) / (high - low), 0.0), 1.0) * count + 0.5) / (count + 1)
            effect_sizes, side = _BINARY_EFFECT_SIZES, 1.0 if value == high else -1.0
            for k in range(_N_DETECTORS):
                row[_PROBABILITY + k] = side * (p_high if _DIRECTIONS[k] > 0 else p_high - 1)
            self.improvement_probabilities[link] = 1 - p_high if scale.sign > 0 else p_high
        else:
            effect_sizes, std = _EFFECT_SIZES, math.sqrt(variance)
            distance = _RECOVERY_FRACTION * (best_level - scale.sign * mean)
            recovery_threshold = (
                min(max(distance, std / 2), _THRESHOLDS[-1] * std) if distance > 0 else -1.0
            )
            weight, error = 1 / (self.sample_counts[link] + _PRIOR_SAMPLE_COUNT), value - mean
            for k in range(_N_DETECTORS):
                tests_recovery = (recovery_threshold > 0) & (k == (7 if scale.sign > 0 else 3))
                is_event = _DIRECTIONS[k] * error > (
                    recovery_threshold if tests_recovery else _THRESHOLDS[k] * std
                )
                row[_PROBABILITY + k] = (row[_EVENTS + k] + _PRIOR_EVENT_COUNTS[k]) * (
                    weight if is_event else -weight
                )
                row[_EVENTS + k] += is_event
            self.sample_counts[link] += 1
            self.improvement_probabilities[link] = 0.5
        offset = value - self.reference_levels[link]
        for k in range(_N_DETECTORS):
            probability = row[_PROBABILITY + k]
            odds = row[_ODDS + k] + prior_odds * (1 - abs(probability))
            # The likelihood ratio, without a branch: 1 + e (1 / p - 1) at an event, else 1 - e.
            ratio = 1 + sensitivity * effect_sizes[k] * (max(1 / probability, 0.0) - 1)
            row[_ODDS + k], row[_COUNT + k] = odds * ratio, (row[_COUNT + k] + odds) * ratio
            row[_SUM + k] = (row[_SUM + k] + odds * offset) * ratio
            row[_SQUARES + k] = (row[_SQUARES + k] + odds * offset * offset) * ratio
        return self.sum_statistic(link, _ODDS)

    def get_binary_support(self, link: int, scale: ValueScale) -> tuple[float, float]:
        """Return the two values that `link` takes, or two equal numbers if it is not two-valued."""
        if not scale.scalars[0].is_multivalued:
            return scale.scalars[0].minimum, scale.scalars[0].maximum
        return self.minima[link], (
            self.minima[link] if self.is_multivalued[link] else self.maxima[link]
        )

    def sum_statistic(self, link: int, offset: int) -> float:
        """Sum the statistic at `offset` over the detectors of `link`, pairwise to vectorise."""
        row = self.detector_statistics[link, offset : offset + _N_DETECTORS]
        return ((row[0] + row[4]) + (row[2] + row[6])) + ((row[1] + row[5]) + (row[3] + row[7]))

    def estimate_post_change_moments(self, link: int) -> tuple[float, float, float]:
        """Return the count, mean and variance of the values since a change, given one occurred."""
        weighted_count = self.sum_statistic(link, _COUNT)
        offset = self.sum_statistic(link, _SUM) / weighted_count
        return (
            weighted_count / self.sum_statistic(link, _ODDS),
            self.reference_levels[link] + offset,
            max(self.sum_statistic(link, _SQUARES) / weighted_count - offset**2, 0.0),
        )

    def compute_effective_age(self, link: int, sign: int) -> float:
        """Return the probability that `link` has improved greatly, expressed in slots.

        This is the idle time over which the hazard rate would accumulate to that probability,
        times the square root of the probability that a change is an improvement.
        """
        evidence, p_improvement = 0.0, self.improvement_probabilities[link]
        for k in range(4 if sign > 0 else 0, 8 if sign > 0 else 4):
            evidence += _IMPROVEMENT_WEIGHTS[k] * self.detector_statistics[link, _ODDS + k]
        evidence /= (1 + self.sum_statistic(link, _ODDS)) * p_improvement
        probability = min(evidence + self.cumulative_hazards[link], 1.0)
        return probability / self.hazards[link] * math.sqrt(p_improvement)

    def reset(self, link: int, level: float, slot: int) -> None:
        """Clear the statistics of `link`, which is at `level` in `slot`."""
        self.detector_statistics[link, :], self.sample_counts[link] = 0.0, 0.0
        self.cumulative_hazards[link], self.accumulated_slots[link] = 0.0, slot
        self.reference_levels[link] = level

    def record_change(self, link: int, slot: int) -> None:
        """Record a change of `link`. Soon after another link's, it raises every link's hazard."""
        scalars = self.scalars[0]
        if scalars.change_count and scalars.last_link != link:
            interval = abs(slot - self.change_history[(scalars.change_count - 1) % _HISTORY_LENGTH])
            proximity = 1 / (
                1 + _COMMON_CHANGE_DECAY * interval * (scalars.change_count + 1) / slot
            )
            for other in range(len(self.cumulative_hazards)):
                self.cumulative_hazards[other] += (
                    _COMMON_CHANGE_PROBABILITY * proximity * (other != link)
                )
        self.change_history[scalars.change_count % _HISTORY_LENGTH] = self.change_slots[link] = slot
        scalars.change_count, scalars.last_link = scalars.change_count + 1, link

    def get_state_dict(self) -> Arrays:
        return {
            "bets": self.detector_statistics,
            "watched": self.sample_counts,
            "anchor": self.reference_levels,
            "low": self.minima,
            "high": self.maxima,
            "many": self.is_multivalued,
            "hazard": self.hazards,
            "unseen": self.cumulative_hazards,
            "until": self.accumulated_slots,
            "changed_at": self.change_slots,
            "room": self.improvement_probabilities,
            "times": self.change_history,
            "now": self.scalars,
        }


def create_change_detector(n_links: int) -> ChangeDetector:
    """Return the detectors of `n_links` unobserved links."""
    hazard = _START_HAZARD / START_AGE_OFFSET / n_links
    return ChangeDetector(
        detector_statistics=allocate_padded((n_links, 6 * _N_DETECTORS)),
        sample_counts=allocate_padded(n_links),
        reference_levels=allocate_padded(n_links),
        minima=allocate_padded(n_links, np.inf),
        maxima=allocate_padded(n_links, -np.inf),
        is_multivalued=allocate_padded(n_links, False, bool),
        hazards=allocate_padded(n_links, hazard),
        cumulative_hazards=allocate_padded(n_links),
        accumulated_slots=allocate_padded(n_links, 0, np.int64),
        change_slots=allocate_padded(n_links, -np.inf),
        improvement_probabilities=allocate_padded(n_links, 0.5),
        change_history=allocate_padded(_HISTORY_LENGTH),
        scalars=allocate_record(change_count=0, last_link=0, change_rate=0.0, hazard=hazard),
    )
