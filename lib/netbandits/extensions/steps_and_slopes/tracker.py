"""Track boundaries from slot to slot, whether they are constant, drift or jump.

A boundary's level is the sum of three *terms*, of different *scopes*: a global term, one for a
group of slots, and a local one. Each term has a mean, a variance and a velocity, which each outcome
updates as in a Kalman filter. Three mechanisms follow change:

- Variances grow by a process noise, which rises while successive updates have the same sign.
- Each term has two CUSUM statistics (Page's test), for a decrease and for an increase. An alarm
  moves the term and inflates its variance, so a few consecutive alarms cover any distance.
- An increase is unobservable at a safe rate, so occasional probes are sent above the boundary.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.extensions.steps_and_slopes.hyperparameters import ALARM, PROBE, PROCESS_NOISE, TERM
from netbandits.jit.arrays import Arrays, Floats, Record, allocate_record
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

# The scopes, which are the rows of `Tracker.scopes`. GLOBAL is also the global term's row.
GLOBAL, GROUP, LOCAL = range(3)
# The columns of `Tracker.terms`.
(
    MEAN,
    VARIANCE,
    VELOCITY,
    UPDATE_SLOT,  # the slot of the last update
    NOISE_AT_UPDATE,  # the scope's CUMULATIVE_NOISE in that slot
    MOMENTUM,  # a discounted sum of the updates to the mean
    DECREASE_CUSUM,
    INCREASE_CUSUM,
    PROBE_SUCCEEDED,  # 1 if the term's last slot was a successful probe
) = range(9)
# The columns of `Tracker.scopes`.
(
    NOISE_RATE,  # the process noise: the variance added to each term in each slot
    CUMULATIVE_NOISE,  # its running sum, so that terms can be updated lazily
    TERM_COUNT,  # the terms in use
    ALARM_SLOT,  # the slot of the last alarm
) = range(4)
#: A logistic distribution of width w is close to a normal one whose variance is this times w².
LOGISTIC_VARIANCE = 2.9


@compile_inline
def compute_sigmoid(x: float) -> float:
    """Return 1 / (1 + e^-x), with `x` clipped so that the result is strictly inside (0, 1)."""
    return 1 / (1 + math.exp(-min(max(x, -30.0), 30.0)))


@compile_inline
def compute_backoff(width: float, risk_aversion: float) -> float:
    """Return how many widths below a boundary's centre to send.

    The rate is then outside the boundary with probability ``risk_aversion * width``, up to 1/2. A
    factor of 1 maximises the expected rate.
    """
    p_outside = min(risk_aversion * width, 0.5)
    return math.log((1 - p_outside) / p_outside)


@mark_trusted
class Tracker(NamedTuple):
    """The terms of all boundaries. A slot's level is global + loading * group + local.

    Attributes
    ----------
    group_is_tilt
        Whether the group term is a coefficient of the loading. It then raises no alarms.
    terms
        A row for the global term, then one for each group term, then one for each local term.
    scopes
        A row for each scope.
    scalars
        `t` and `alarm_count` count slots and alarms. `stationary_slots` counts slots too, but
        alarms reduce it. `probe_success_rate` is a moving average.
    """

    group_is_tilt: bool
    terms: Floats
    scopes: Floats
    scalars: Record

    def predict_mean(self, row: int) -> float:
        """Return a term's mean, extrapolated to the current slot."""
        term = self.terms[row]
        return term[MEAN] + term[VELOCITY] * min(
            self.scalars[0].t - term[UPDATE_SLOT], TERM.max_extrapolation_slots
        )

    def predict_variance(self, scope: int, row: int) -> float:
        """Return a term's variance, with the process noise since its last update."""
        term = self.terms[row]
        return min(
            term[VARIANCE] + (self.scopes[scope, CUMULATIVE_NOISE] - term[NOISE_AT_UPDATE]), 1.0
        )

    def predict_level(self, group_row: int, loading: float, local_row: int) -> tuple[float, float]:
        """Return the mean and the variance of the sum of a slot's three terms."""
        mean = (
            self.predict_mean(GLOBAL)
            + loading * self.predict_mean(group_row)
            + self.predict_mean(local_row)
        )
        variance = (
            self.predict_variance(GLOBAL, GLOBAL)
            + loading**2 * self.predict_variance(GROUP, group_row)
            + self.predict_variance(LOCAL, local_row)
        )
        return mean, variance

    def sample_probe_offset(self, local_row: int, width: float, rng: RandomStream) -> float:
        """Return how far above the centre to probe, or 0. A successful probe is repeated."""
        scalars, is_repeat = self.scalars[0], self.terms[local_row, PROBE_SUCCEEDED]
        p_probe = (
            PROBE.initial_rate / math.sqrt(scalars.stationary_slots + 10)
            + PROBE.min_rate
            + PROBE.success_gain
            * max(scalars.probe_success_rate - PROBE.expected_success_rate, 0.0)
        )
        if not (is_repeat or self.terms[GLOBAL, PROBE_SUCCEEDED] or rng.uniform() < p_probe):
            return 0.0
        tail = 0.0 if is_repeat else PROBE.tail_slope * max(rng.uniform() - PROBE.tail_start, 0.0)
        return PROBE.offset_widths * width + PROBE.min_offset + tail

    def advance_slot(self, local_row: int, p_inside: float, success: bool) -> None:
        """Count a slot, record its outcome if it was a probe, and accumulate the process noise."""
        scalars, is_probe = self.scalars[0], p_inside < PROBE.max_p_inside
        scalars.t += 1
        scalars.stationary_slots += 1
        self.terms[GLOBAL, PROBE_SUCCEEDED] = self.terms[local_row, PROBE_SUCCEEDED] = (
            success and is_probe
        )
        if is_probe:
            scalars.probe_success_rate += PROBE.success_smoothing * (
                success - scalars.probe_success_rate
            )
        for scope in range(len(self.scopes)):
            shared = self.scopes[scope]
            shared[CUMULATIVE_NOISE] += shared[NOISE_RATE]
            shared[NOISE_RATE] *= 1 - PROCESS_NOISE.decay_exponent / (
                scalars.t - shared[ALARM_SLOT] + ALARM.age_offset
            )

    def update_terms(
        self,
        group_row: int,
        loading: float,
        local_row: int,
        p_inside: float,
        width: float,
        sensitivity: float,
    ) -> None:
        """Update a slot's three terms and their CUSUM statistics, and raise any alarm.

        `sensitivity` is the derivative of the outcome's log likelihood with respect to `p_inside`.
        """
        # The first two derivatives of the log likelihood with respect to the boundary's centre.
        gradient = sensitivity * p_inside * (1 - p_inside) / width
        curvature = gradient * ((1 - 2 * p_inside) / width - gradient)
        # The log likelihood ratios of a decrease and of an increase, against no change.
        decrease = math.log(1 - sensitivity * p_inside * (1 - ALARM.decrease_factor))
        increase = math.log(1 + sensitivity * (1 - p_inside) * (1 - ALARM.increase_factor))
        rows = (GLOBAL, group_row, local_row)
        for scope in range(len(self.scopes)):
            coefficient = loading if scope == GROUP else 1.0
            self.update_term(scope, rows[scope], coefficient * gradient, coefficient**2 * curvature)
            if not (self.group_is_tilt and scope == GROUP):
                term = self.terms[rows[scope]]
                term[DECREASE_CUSUM] = max(term[DECREASE_CUSUM] + decrease, 0.0)
                term[INCREASE_CUSUM] = max(term[INCREASE_CUSUM] + increase, 0.0)
        for scope in range(len(self.scopes)):
            term = self.terms[rows[scope]]
            cusum = (
                DECREASE_CUSUM if term[DECREASE_CUSUM] > term[INCREASE_CUSUM] else INCREASE_CUSUM
            )
            # This constant is below every threshold, and saves a logarithm in most slots.
            if term[cusum] > math.log(ALARM.age_offset):
                threshold = ALARM.thresholds[scope] + math.log(
                    min(self.scalars[0].t, ALARM.threshold_horizon) + ALARM.age_offset
                )
                if term[cusum] > threshold:
                    # A global alarm resets every term's statistic, and any other resets the slot's.
                    self.terms[: len(self.terms) if scope == GLOBAL else 1, cusum] = 0.0
                    self.terms[group_row, cusum] = self.terms[local_row, cusum] = 0.0
                    term[cusum] = threshold - ALARM.restart_margin
                    self.apply_alarm(
                        scope, rows[scope], width, -1.0 if cusum == DECREASE_CUSUM else 1.0
                    )

    def update_term(self, scope: int, row: int, gradient: float, curvature: float) -> None:
        """Update a term and its scope's process noise, from the log likelihood's derivatives."""
        term, shared, t = self.terms[row], self.scopes[scope], self.scalars[0].t
        variance = self.predict_variance(scope, row)
        step = variance * gradient
        variance_ratio = max(1 + variance * curvature, TERM.min_variance_ratio)
        term[MEAN] = self.predict_mean(row) + step
        if variance > 0:
            bandwidth = min(shared[NOISE_RATE] / variance, 1 / TERM.min_time_constant)
            term[VELOCITY] /= 1 + TERM.velocity_damping * bandwidth * (t - term[UPDATE_SLOT])
            term[VELOCITY] += TERM.velocity_gain * bandwidth * step
            gain = min(
                PROCESS_NOISE.adaptation_gain / shared[TERM_COUNT],
                PROCESS_NOISE.max_adaptation_gain,
            )
            change = min(
                max(gain * gradient * term[MOMENTUM], -PROCESS_NOISE.max_relative_change),
                PROCESS_NOISE.max_relative_change,
            )
            shared[NOISE_RATE] = min(
                shared[NOISE_RATE] * (1 + change) + 1e-30, PROCESS_NOISE.max_value
            )
        term[MOMENTUM] = term[MOMENTUM] * min(variance_ratio, 1.0) + step
        term[VARIANCE] = variance * variance_ratio
        term[UPDATE_SLOT], term[NOISE_AT_UPDATE] = t, shared[CUMULATIVE_NOISE]

    def apply_alarm(self, scope: int, row: int, width: float, sign: float) -> None:
        """Move a term in the direction `sign`, and raise the variances and the process noise."""
        scalars, term, shared = self.scalars[0], self.terms[row], self.scopes[scope]
        added_variance = min((ALARM.deviation_widths * width) ** 2, 1.0)
        term[MEAN] += sign * min(ALARM.jump_widths * width, 1.0)
        term[VARIANCE] += added_variance
        term[MOMENTUM] = 0.0
        if scope != GLOBAL:
            shared[CUMULATIVE_NOISE] += ALARM.sibling_fraction * added_variance / shared[TERM_COUNT]
        for narrower in range(scope + 1, len(self.scopes)):
            self.scopes[narrower, CUMULATIVE_NOISE] += ALARM.narrower_fraction * added_variance
        gap = scalars.t - shared[ALARM_SLOT]
        if gap > PROCESS_NOISE.min_alarm_gap:
            added_noise = (
                PROCESS_NOISE.alarm_gain * width**2 / shared[TERM_COUNT] / (gap + ALARM.age_offset)
            )
            shared[NOISE_RATE] = PROCESS_NOISE.alarm_factor * shared[NOISE_RATE] + added_noise
        shared[ALARM_SLOT] = scalars.t
        scalars.alarm_count += 1
        scalars.stationary_slots = (
            scalars.stationary_slots * PROBE.local_alarm_decay
            if scope == LOCAL
            else min(scalars.stationary_slots, PROBE.max_slots_after_alarm)
        )

    def clear_process_noise(self) -> None:
        """Assume stationarity: zero the process noise, and fix the global term at its mean."""
        self.scopes[:, NOISE_RATE] = self.terms[GLOBAL, VARIANCE:] = 0
        self.terms[GLOBAL, NOISE_AT_UPDATE] = self.scopes[GLOBAL, CUMULATIVE_NOISE]

    def reset(self) -> None:
        """Set every term to 0, with no variance."""
        self.terms[:] = self.scalars[:] = 0
        self.scopes[:, [NOISE_RATE, CUMULATIVE_NOISE, ALARM_SLOT]] = 0

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        return {"terms": self.terms, "kinds": self.scopes, "now": self.scalars}


def create_tracker(n_groups: int, n_local_terms: int, group_is_tilt: bool) -> Tracker:
    """Create a tracker whose terms are all 0, with no variance."""
    scopes = np.zeros((LOCAL + 1, ALARM_SLOT + 1))
    scopes[:, TERM_COUNT] = 1, n_groups, n_local_terms
    return Tracker(
        group_is_tilt=group_is_tilt,
        terms=np.zeros((1 + n_groups + n_local_terms, PROBE_SUCCEEDED + 1)),
        scopes=scopes,
        # Saved whole, so the order of the fields is part of the file format.
        scalars=allocate_record(t=0, stationary_slots=0.0, probe_success_rate=0.0, alarm_count=0),
    )
