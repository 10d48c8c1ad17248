"""The hyperparameters of `StepsAndSlopes`, in one record for each mechanism.

Compiled code reads the records as constants. Log likelihoods and their thresholds are in nats.
"""

from collections import namedtuple
from typing import Any


def _create_record(**values: Any) -> Any:
    """Return `values` as a named tuple, which compiled code can read from a global."""
    return namedtuple("Hyperparameters", values)(**values)


#: Model selection, in `ensemble`.
SELECTION = _create_record(
    min_level=-16.0,  # the lowest level ever sent
    max_log_ratio=80.0,  # bounds the log likelihood ratio of the step model to the slope model
    hysteresis=3.0,  # added in favour of a model when it becomes the active one
    # Above this ratio, the slope model learns from only one slot in `subsampling_period`, and
    # from every slot whose p_inside is below `informative_probability`.
    subsampling_log_ratio=30.0,
    subsampling_period=8,
    informative_probability=0.5,
    inactive_model_rate=0.15,  # the inactive model chooses with probability this / √(t + 1)
    max_shift_variance=0.01,  # from this variance of the global term, its value counts as unknown
)

#: The choice of a direction under weights, in `ensemble`.
DIRECTION = _create_record(
    # The exploration bonus, in levels, is (bonus + noise_scale * N(0, 1)) / √(plays + 1).
    bonus=1.0,
    noise_scale=1.0,
    count_decay=0.9,  # multiplies the play counts every `count_decay_period` slots
    count_decay_period=4_096,
    # Subtracted from the level of a direction in outage, except in one slot per retry period.
    outage_penalty=10.0,
    outage_retry_period=8,
)

#: The credible intervals that `Ensemble.boundaries` reports.
INTERVAL = _create_record(
    # A filter's errors have heavier tails than its variance implies, so widths are inflated.
    step_inflation=1.5,
    slope_inflation=1.3,
    min_width=5e-4,
    min_sample_weight=0.2,  # the slope model's width is divided by its sample weight, or by this
    # Few rates are sent above the slope model's centre. So on a sharp boundary that centre is too
    # high by `centre_bias` widths, and the interval's upper half is stretched by `upper_stretch`.
    centre_bias=0.3,
    upper_stretch=4.0,
)

#: Probes above the boundary, in `tracker`.
PROBE = _create_record(
    # P(probe) = initial_rate / √(stationary slots + 10) + min_rate
    #            + success_gain * max(recent success rate of probes - expected_success_rate, 0)
    initial_rate=0.12,
    min_rate=1 / 1500,
    success_gain=0.25,
    expected_success_rate=0.22,
    success_smoothing=0.05,  # the weight of the last probe in that recent success rate
    max_p_inside=0.15,  # any rate with a lower p_inside counts as a probe
    # The offset above the centre is offset_widths * width + min_offset
    #                                + tail_slope * max(Uniform(0, 1) - tail_start, 0).
    offset_widths=3.2,
    min_offset=0.0035,
    tail_slope=1.5,
    tail_start=0.4,
    max_slots_after_alarm=200.0,  # a global or group alarm caps the stationary slots at this
    local_alarm_decay=0.7,  # a local alarm multiplies them by this
)

#: CUSUM change detection, in `tracker`.
ALARM = _create_record(
    # The alternative hypotheses: a decrease multiplies p_inside by `decrease_factor`, and an
    # increase multiplies 1 - p_inside by `increase_factor`.
    decrease_factor=0.7,
    increase_factor=0.075,
    # The threshold is thresholds[scope] + ln(min(t, threshold_horizon) + age_offset), so that
    # false alarms become rarer with time.
    thresholds=(3.2, 2.0, 0.8),
    threshold_horizon=100_000,
    age_offset=100,  # slots added to t here, and to an alarm's age in `PROCESS_NOISE`
    restart_margin=0.9,  # after an alarm, the statistic restarts this far below its threshold
    jump_widths=12.0,  # the term's mean moves by this many widths
    deviation_widths=6.3,  # its variance grows by the square of this many widths
    sibling_fraction=0.3,  # of that variance is divided among the terms of the same scope
    narrower_fraction=4e-4,  # of that variance is added to each term of a narrower scope
)

#: The adaptive process noise (variance added per slot), in `tracker`.
PROCESS_NOISE = _create_record(
    # It changes by min(adaptation_gain / terms in the scope, max_adaptation_gain) times the
    # correlation of successive updates.
    adaptation_gain=7.3,
    max_adaptation_gain=0.375,
    max_relative_change=0.3,
    max_value=0.01,
    # An alarm multiplies it by `alarm_factor`, and adds alarm_gain * width² / (the slots since the
    # previous alarm), unless that alarm was within `min_alarm_gap` slots.
    alarm_factor=2.3,
    alarm_gain=3.0,
    min_alarm_gap=30,
    decay_exponent=0.8,  # it decays as this power of the last alarm's age
)

#: The update of a term's velocity and variance, in `tracker`.
TERM = _create_record(
    velocity_gain=0.18,  # per time constant of the filter
    velocity_damping=0.022,  # likewise
    min_time_constant=333,  # slots
    max_extrapolation_slots=2_000,
    min_variance_ratio=0.3,  # one outcome leaves at least this fraction of a variance
)

#: The step model, in `steps`.
STEPS = _create_record(
    prior_mean=-1.0,  # of a boundary's level
    prior_variance=0.7,
    min_log_odds=-9.0,  # against the likeliest class; a class below this is not a candidate
    min_class_probability=0.05,  # a candidate below this does not learn from the slot
    min_width=1e-4,
    saturated_level=0.02,  # of a boundary fitted at max_rate, so that max_rate itself is sent
    risk_aversion=3.5,  # see `compute_backoff`
    # With probability test_rate * width, a boundary is tested at a normally distributed number of
    # widths below its centre, to narrow it.
    test_rate=55.0,
    test_backoff_mean=0.7,
    test_backoff_deviation=0.4,
    noise_certainty=0.97,  # an outcome updates the noise if one side has this probability
    # For outside the region, and for inside it:
    noise_windows=(300.0, 3_000.0),  # outcomes in the moving average
    min_noise=(0.01, 0.3),
    max_noise=(0.15, 0.99),
    # Three quantiles of a fitted boundary, and the standard deviations between them.
    fit_quantiles=(0.04, 0.49, 0.85),
    fit_quantile_gaps=(1.67, 1.18),
)

#: The slope model, in `slopes`.
SLOPES = _create_record(
    max_loading=3.0,  # of the tilt term
    full_weight_range=1.0,  # outcomes more than this below the mean level are down-weighted
    level_window=200,  # slots in the moving average of the level
    risk_aversion=1.6,  # above 1, since real boundaries have shorter tails than the logistic
    # Rates are dithered by dither_widths / (1 + t / dither_decay_slots)^(1/4) widths, so that the
    # width is identifiable.
    dither_widths=0.75,
    dither_decay_slots=3_000,
    variance_smoothing=0.05,  # the weight of a slot in the mean variance of the network's centre
    max_variance_ratio=4.0,  # a slot's variance is clipped at this multiple of that mean
    # The filter forgets its early, badly linearised updates. With age = t + age_offset, each slot
    # multiplies its covariance by 1 + forgetting_rate / age, and adds process_noise / age² times
    # the prior variances. Both are applied once in `inflation_period` slots.
    forgetting_rate=0.3,
    process_noise=6.0,
    age_offset=500,
    inflation_period=16,
    # An alarm adds alarm_inflation * min(width, max_alarm_width)² times the prior variances.
    alarm_inflation=2.6,
    max_alarm_width=0.1,
)

#: The slope model's network, in `network`.
NETWORK = _create_record(
    smoothness=1.2,  # the activation is squareplus: (x + √(x² + smoothness)) / 2
    direction_scale=0.7,  # of the direction as an input
    min_width=0.001,
    max_width=0.5,
    max_log_power=2.0,  # of ln(p - 1)
    max_set_weights=4_000,  # of all user sets together; with more, they have none
    max_false_success=0.3,  # the most that rates outside the region may succeed
    max_false_failure=0.4,  # the most that rates inside it may fail
)

#: The prior variances of the network's weights. A row's variance is divided among its weights.
PRIOR_VARIANCE = _create_record(
    scalars=(0.03, 0.06, 0.06),  # the width's slope, and the two logits of the noise
    hidden_row=1.8,
    set_row=0.01,
    direction_bias=4e-4,
    output_rows=(0.7, 0.25, 0.4),  # for each ln r_i, for ln(p - 1), and for ln width
    output_biases=(0.9, 0.6, 0.15),  # likewise
)

#: The network's initial weights, or their standard deviations where they are random.
INITIAL = _create_record(
    level=-1.0,
    log_width=-3.15,
    noise_logit=-1.1,
    hidden_deviation=1.4,  # divided by √(inputs)
    hidden_bias_deviation=0.3,
    output_deviation=0.07,
)

#: The network's extended Kalman filter, in `kalman`.
KALMAN = _create_record(
    max_joint_weights=400,  # with a full covariance, whose update takes quadratic time
    variance_inflation=0.2,  # see `KalmanFilter.update`
    min_variance_ratio=0.23,  # one outcome leaves at least this fraction of a prediction's variance
)

#: Outage detection, in `outages`.
OUTAGE = _create_record(
    surprisal_threshold=10.0,  # of a run of failures
    min_backoff=0.5,  # levels by which a low rate is under the normal one
    low_successes=3,  # this many, with no success at a normal rate, mean that the boundary fell
    cooldown_successes=10,  # after such a fall, before another outage can be declared
)

#: The standardisation of states, in `scaler`.
SCALING = _create_record(
    winsorised_fraction=0.04,  # of the values at each end
    max_scores=(8.0, 4.0),  # for the gate and for the network, to limit the effect of outliers
    min_log_skewness=0.7,  # from this skewness, a positive entry may be log-transformed
    max_deviation_in_iqrs=3.0,  # a larger standard deviation is replaced by the IQR
    # All entries are rescaled each time t grows by `growth_factor`, up to slot `last_full_slot`.
    growth_factor=4,
    last_full_slot=2_000,
)

#: When and on what the step model is refitted, in `refits`.
REFIT = _create_record(
    # The slots between checks for a refit are a fraction of t, within bounds.
    check_fraction=0.1,
    min_check_interval=20,
    max_check_interval=500,
    # A refit is due when this fraction of the window is new, or after this many slots. The second
    # of each pair applies while the log likelihood ratio is below -decisive_log_ratio.
    new_fractions=(0.2, 0.4),
    max_intervals=(16_384, 65_536),
    decisive_log_ratio=50,
    # An alarm burst, of more than burst_alarms + burst_alarms_per_boundary * boundaries, triggers
    # a refit early.
    burst_alarms=3,
    burst_alarms_per_boundary=0.25,
    sample_size=1_536,  # the most recent slots, which are fitted whether uncertain or not
    # The prior standard deviation of the gate's weights is max(1, scale * window^exponent).
    gate_prior_scale=0.04,
    gate_prior_exponent=0.6,
    min_search_slot=60,  # the first t at which the classes are searched
    recluster_window=6_000,  # a decisively better step model is reclustered only in a shorter one
    min_window=100,  # slots left by a change point at the last global alarm
    burst_window=400,  # slots left by the change point that is tried after an alarm burst
    mature_window=2_000,  # a longer window is tested for a change point even with no alarm
    change_point_penalty=3.0,
    max_tracker_advantage=40.0,  # the most that fits must make up to replace the tracker's terms
    velocity_penalty=30.0,  # on a fit after an alarm, since it discards the tracker's velocities
    min_shift=1e-4,  # a smaller change of the global term is ignored
)
