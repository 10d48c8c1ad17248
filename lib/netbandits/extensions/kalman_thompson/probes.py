"""Schedule probes of idle links, through an exploration bonus.

Suppose that a link is probed every a slots at a regret of Δ per probe, and that with probability h
per slot it becomes better than its replacement, by G on average. Probing then costs Δ / a per slot
and detection delay costs h G a / 2, so the optimal a satisfies Δ = W G, where W = h a² / 2.

Only the oracle knows Δ. So a link gets the bonus x that solves this equation for Δ = x, and the
oracle selects the link exactly when its probe is due. After a timeout value, Δ is so large that the
probe would never be due. So a link is also probed regardless of Δ at exponentially growing
intervals: when it has been idle for longer than its level had lasted at its last value.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.kalman_thompson.changes import (
    LINK_AGE_OFFSET,
    START_AGE_OFFSET,
    ChangeDetector,
)
from netbandits.extensions.kalman_thompson.filters import FilterBank
from netbandits.extensions.kalman_thompson.scale import ValueScale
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

# Coefficients of the network's h / 2, over the slots since the start and since recent changes.
_START_HAZARD, _NETWORK_HAZARD = 0.027, 0.027
_RECOVERY_HAZARD = 0.08  # the same for a return to the best level, if every degraded link recovers
_PRIOR_RECOVERY_COUNT, _PRIOR_DEGRADATION_COUNT = 0.09, 0.9
_RECOVERY_TOLERANCE = 0.4  # a recovery ends within this fraction of the drop from the best level
_DRIFT_DISCOUNT = 0.2  # multiplies W, since posterior sampling already explores a drifting link
_SMALL_SAMPLE_RISK = 0.016  # over count³: the probability that a link's sample is misleading
_MAX_SMALL_SAMPLE_RISK = 4.0  # that probability, summed over idle slots, that forces a probe
_PROBE_TIMEOUT_SLOTS = 500  # added to the age of a link's level, for the forced probes
_REPROBE_Z_SCORE = 3.0  # a probe this many standard deviations above the level is repeated
_MAX_BURST_PLAYS = 100.0  # plays of a rested link that may be one burst, so count as one value
_SENSITIVITY_EXPONENT = 4  # the bonus is multiplied by `compute_sensitivity` to this power
_CORRELATION_TIME_EXPONENT = 3  # W is divided by `compute_correlation_time` to this power
# `level_upper_bound` exceeds the best level, or the limit of bounded values, by these fractions of
# the range of the links' means.
_UNBOUNDED_MARGIN, _BOUNDED_MARGIN = 0.32, 0.018
# A best level needs more than this many values, and is a lower confidence bound at this z-score.
_MIN_LEVEL_COUNT, _LEVEL_Z_SCORE = 10, 1.5


@mark_trusted
class ProbeScheduler(NamedTuple):
    """The probing state of all links. Levels are gains, so costs are negative."""

    best_levels: Floats  # the best level that each link is known to have had
    best_level_slots: Ints  # when it was last within a standard error of that level
    unanswered_slots: Ints  # when it was last played without feedback arriving in that slot
    # Whether every value since an outlying probe was at least halfway to `level_upper_bound`.
    is_recovering: Bools
    scalars: Record

    def update_network_estimates(
        self, slot: int, filters: FilterBank, detector: ChangeDetector, scale: ValueScale
    ) -> None:
        """Update the shared hazard rates and `level_upper_bound`, the best level after a change."""
        scalars, n_observed = self.scalars[0], 0
        max_gain, min_gain, best_level = -np.inf, np.inf, -np.inf
        for link in range(len(self.best_levels)):
            if filters.counts[link]:
                gain = scale.sign * filters.forecasts.mean[link]
                max_gain, min_gain = max(max_gain, gain), min(min_gain, gain)
                best_level = max(best_level, self.best_levels[link])
                n_observed += 1
        if n_observed:
            values = scale.scalars[0]
            span = max_gain - min_gain + math.sqrt(scale.compute_prior_variance())
            bound = (
                (values.maximum if scale.sign > 0 else -values.minimum) + _BOUNDED_MARGIN * span
                if values.is_bounded
                else max(max_gain, best_level) + _UNBOUNDED_MARGIN * span
            )
            scalars.level_upper_bound = min(bound, 0.0) if scale.has_nonnegative_costs() else bound
            scalars.half_hazard = (
                _START_HAZARD / (slot + START_AGE_OFFSET)
                + _NETWORK_HAZARD * detector.scalars[0].change_rate
            ) / n_observed
        detector.update_network_hazard(slot, max(n_observed, 1))

    def update_best_level(self, link: int, filters: FilterBank, scale: ValueScale) -> None:
        """Raise the best level of `link` to the lower confidence bound on its current level."""
        if filters.counts[link] > _MIN_LEVEL_COUNT:
            level = scale.sign * filters.estimate_level(link)
            error = math.sqrt(filters.estimate_level_variance(link, scale.compute_prior_variance()))
            if level >= self.best_levels[link] - error:
                lower_bound = (
                    min(level, scale.sign * filters.forecasts.mean[link]) - _LEVEL_Z_SCORE * error
                )
                self.best_levels[link] = max(self.best_levels[link], lower_bound)
                self.best_level_slots[link] = filters.last_slots[link]

    def record_change(self, link: int, old_level: float, new_level: float) -> None:
        """Count degradations and recoveries, to estimate the probability of recovery."""
        scalars, best_level = self.scalars[0], self.best_levels[link]
        scalars.degradation_count += new_level < old_level
        scalars.recovery_count += abs(new_level - best_level) < _RECOVERY_TOLERANCE * (
            best_level - old_level
        )

    def check_recovery(self, link: int, value: float, filters: FilterBank, sign: int) -> None:
        """Update `is_recovering` with a `value` that `filters` has not yet been given."""
        level = sign * filters.estimate_level(link)
        excess = sign * value - level
        is_outlier = filters.counts[link] > _MIN_LEVEL_COUNT and (
            excess > _REPROBE_Z_SCORE * filters.compute_sample_std(link)
        )
        self.is_recovering[link] = (self.is_recovering[link] or is_outlier) and (
            2 * excess > self.scalars[0].level_upper_bound - level > 0
        )

    def compute_bonus(
        self,
        link: int,
        slot: int,
        level: float,
        age: float,
        filters: FilterBank,
        detector: ChangeDetector,
    ) -> float:
        """Return the bonus x of `link` at `level`. `age` is a, from `compute_effective_age`."""
        scalars, idle_slots = self.scalars[0], slot - filters.last_slots[link]
        is_pending = self.unanswered_slots[link] > filters.last_slots[link]
        if is_pending:
            idle_slots = slot - self.unanswered_slots[link]
            age = min(age, idle_slots)
        correlation_time = filters.compute_correlation_time(link)
        squared_age = age * age * (_DRIFT_DISCOUNT if filters.is_drifting(link) else 1.0)
        squared_age /= correlation_time**_CORRELATION_TIME_EXPONENT
        sample_size = filters.counts[link] / (_MAX_BURST_PLAYS if correlation_time > 1 else 1.0)
        small_sample_risk = _SMALL_SAMPLE_RISK * idle_slots / max(sample_size, 1.0) ** 3
        level_age = slot - idle_slots - max(detector.change_slots[link], 0.0)
        headroom, drop = scalars.level_upper_bound - level, self.best_levels[link] - level
        if (
            idle_slots > level_age + _PROBE_TIMEOUT_SLOTS
            or small_sample_risk > _MAX_SMALL_SAMPLE_RISK
            or (self.is_recovering[link] and not is_pending)
        ):
            return max(headroom, drop, 0.0)
        # If the new level is uniform over the headroom d, then G = (d - x)² / 2d.
        W = scalars.half_hazard * squared_age + small_sample_risk
        bonus = max(headroom, 0.0) * (1 - 2 / (1 + math.sqrt(1 + 2 * W)))
        if drop > 0:  # if the link returns to its best level, then G = drop - x
            p_recovery = (_PRIOR_RECOVERY_COUNT + scalars.recovery_count) / (
                _PRIOR_DEGRADATION_COUNT + scalars.degradation_count
            )
            W = (_RECOVERY_HAZARD * p_recovery * squared_age) / (
                abs(slot - self.best_level_slots[link]) + LINK_AGE_OFFSET
            )
            bonus = max(bonus, drop * W / (1 + W))
        return bonus * filters.compute_sensitivity(link) ** _SENSITIVITY_EXPONENT

    def get_state_dict(self) -> Arrays:
        return {
            "best": self.best_levels,
            "best_at": self.best_level_slots,
            "asked_at": self.unanswered_slots,
            "hot": self.is_recovering,
            "now": self.scalars,
        }


def create_probe_scheduler(n_links: int) -> ProbeScheduler:
    """Return the probing state of `n_links` unobserved links."""
    return ProbeScheduler(
        best_levels=allocate_padded(n_links, -np.inf),
        best_level_slots=allocate_padded(n_links, 0, np.int64),
        unanswered_slots=allocate_padded(n_links, 0, np.int64),
        is_recovering=allocate_padded(n_links, False, bool),
        scalars=allocate_record(
            level_upper_bound=0.0, half_hazard=0.0, degradation_count=0, recovery_count=0
        ),
    )
