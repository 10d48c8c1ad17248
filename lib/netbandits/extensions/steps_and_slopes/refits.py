"""The work of `StepsAndSlopes` between slots: rescale the states, and refit the step model.

The *window* is the slots after the last change point, ``scalars.window_start``.
"""

import numpy as np

from netbandits.extensions.steps_and_slopes.ensemble import Ensemble
from netbandits.extensions.steps_and_slopes.fitting import Dataset, Fit, fit_mixture
from netbandits.extensions.steps_and_slopes.hyperparameters import REFIT, SCALING
from netbandits.extensions.steps_and_slopes.replay_buffer import SlotTable
from netbandits.extensions.steps_and_slopes.scaler import GATE_ROW
from netbandits.extensions.steps_and_slopes.structure_search import SearchOptions, search_structure
from netbandits.extensions.steps_and_slopes.tracker import (
    ALARM_SLOT,
    GLOBAL,
    LOCAL,
    MEAN,
    TERM_COUNT,
)
from netbandits.jit.dispatch import compile_native


def refit_if_due(ensemble: Ensemble) -> int:
    """Refit after enough new slots or an alarm burst; return the slots until the next check."""
    scalars, tracker = ensemble.scalars[0], ensemble.steps.tracker
    t = ensemble.buffer.get_slot_count()
    new_slots = t - scalars.fit_slot
    fits_badly = int(max(scalars.log_ratio, scalars.log_ratio_at_fit) < -REFIT.decisive_log_ratio)
    interval = min(
        max(REFIT.min_check_interval, REFIT.new_fractions[fits_badly] * (t - scalars.window_start)),
        REFIT.max_intervals[fits_badly],
    )
    new_alarms = int(tracker.scalars[0].alarm_count - scalars.alarm_count_at_fit)
    is_burst = (
        new_alarms
        > REFIT.burst_alarms + REFIT.burst_alarms_per_boundary * tracker.scopes[LOCAL, TERM_COUNT]
        and not fits_badly
        and new_slots >= REFIT.max_check_interval
    )
    if is_burst or new_slots >= interval:
        rng = np.random.default_rng([*ensemble.rng.words, t])
        all_entries = SCALING.growth_factor * scalars.rescale_slot <= t <= SCALING.last_full_slot
        _rescale_states(ensemble, rng, all_entries)
        _refit_steps(ensemble, rng, new_alarms > 0, is_burst)
        scalars.log_ratio_at_fit = scalars.log_ratio
    return min(
        max(REFIT.min_check_interval, int(REFIT.check_fraction * t)), REFIT.max_check_interval
    )


def refit_from_buffer(ensemble: Ensemble) -> None:
    """Fit the boundaries and the network of a state that has only its buffer, scaler and gate."""
    if t := ensemble.buffer.get_slot_count():
        rng = np.random.default_rng(ensemble.rng.words)
        _rescale_states(ensemble, rng, all_entries=True)
        _refit_steps(ensemble, rng, has_alarms=False, is_burst=False, force=True)
        ensemble.play_counts[:] = np.bincount(
            ensemble.buffer.get_latest().directions, minlength=len(ensemble.play_counts)
        )
        counters = ensemble.steps.tracker.scalars[0]
        counters.t = counters.stationary_slots = t


def _rescale_states(ensemble: Ensemble, rng: np.random.Generator, all_entries: bool) -> None:
    """Refit the scaler. If it changes, transform the gate to match, and retrain the slope model."""
    scaler, gate, t = ensemble.scaler, ensemble.steps.gate, ensemble.buffer.get_slot_count()
    slots = ensemble.buffer.get_latest(t - ensemble.scalars[0].window_start, REFIT.sample_size)
    old_centres, old_scales = scaler.centres[GATE_ROW].copy(), scaler.scales[GATE_ROW].copy()
    if scaler.fit_scales(slots.states, all_entries) or all_entries:
        gate[:, -1] += gate[:, :-1] @ ((scaler.centres[GATE_ROW] - old_centres) * old_scales)
        gate[:, :-1] *= old_scales / np.where(old_scales > 0, scaler.scales[GATE_ROW], 1)
        ensemble.scalars[0].rescale_slot = t
        ensemble.slopes.reset(rng)
        _replay_slots(ensemble, ensemble.buffer.get_latest())


@compile_native
def _replay_slots(ensemble: Ensemble, slots: SlotTable) -> None:
    """Train the slope model on `slots`, in order."""
    for i in range(len(slots.levels)):
        ensemble.train_slopes(
            slots.states[i], slots.directions[i], slots.levels[i], slots.successes[i] > 0
        )


def _refit_steps(
    ensemble: Ensemble,
    rng: np.random.Generator,
    has_alarms: bool,
    is_burst: bool,
    force: bool = False,
) -> None:
    """Fit the step model to the window. Apply the fit if it beats the tracker, or with `force`."""
    scalars, steps, t = ensemble.scalars[0], ensemble.steps, ensemble.buffer.get_slot_count()
    data = _select_window(ensemble, has_alarms, is_burst)
    if len(data.unbiased_rows):
        window_length, is_active = t - int(scalars.window_start), ensemble.is_step_model_active()
        fit = initial_fit = _fit_current_gate(ensemble, data, n_rounds=2)
        # Searches back off while they change nothing.
        if t >= REFIT.min_search_slot and (
            is_burst or not is_active or scalars.skipped_searches >= scalars.failed_searches // 2
        ):
            options = _choose_search_options(scalars.log_ratio, t, window_length)
            fit = search_structure(data, fit, rng, options)
            scalars.failed_searches = scalars.failed_searches + 1 if fit is initial_fit else 0
            scalars.skipped_searches = 0
        else:
            scalars.skipped_searches += 1
        if force or not is_active:
            scalars.tracker_advantage = 0.0
        else:
            # A fit assumes constant boundaries. While they move, the tracker predicts the latest
            # outcomes better than the fit explains them, and is kept.
            gain = np.log(fit.likelihoods / data.tracker_likelihoods)[data.unbiased_rows].sum()
            gain -= REFIT.velocity_penalty * (has_alarms and window_length > REFIT.mature_window)
            scalars.tracker_advantage = min(
                max(scalars.tracker_advantage - gain, 0), REFIT.max_tracker_advantage
            )
        if fit is not initial_fit and not is_active:
            # The apparent change over time was the error of the old classes.
            steps.tracker.clear_process_noise()
        if not scalars.tracker_advantage:
            steps.apply_fit(fit, window_length)
    scalars.fit_slot = t
    scalars.alarm_count_at_fit = steps.tracker.scalars[0].alarm_count


def _choose_search_options(log_ratio: float, t: int, window_length: int) -> SearchOptions:
    """Return the options of a search, which is widest while neither model is decisively better."""
    if t <= REFIT.max_check_interval:
        return SearchOptions()
    if log_ratio > REFIT.decisive_log_ratio:
        return SearchOptions(reclusters=window_length < REFIT.recluster_window)
    if log_ratio < -REFIT.decisive_log_ratio:
        return SearchOptions(max_moves=2)
    return SearchOptions(extra_clusters=8)


def _select_window(ensemble: Ensemble, has_alarms: bool, is_burst: bool) -> Dataset:
    """Return the slots to fit, after two tests of the marginal likelihood.

    The first decides whether old levels are shifted by the change in the global term. The second
    decides whether there was a change point, before which slots are dropped permanently.
    """
    scalars, buffer, tracker = ensemble.scalars[0], ensemble.buffer, ensemble.steps.tracker
    t, start, fit_slot = buffer.get_slot_count(), int(scalars.window_start), int(scalars.fit_slot)
    shift = tracker.terms[GLOBAL, MEAN]
    old_shifts = buffer.uncertain.shifts[buffer.uncertain.times > start]
    is_shifted = bool((abs(old_shifts - shift) > REFIT.min_shift).any())
    # Alarms of a step model that fits badly mean little, unless the slope model has had one too.
    is_reliable = (
        ensemble.is_step_model_active()
        or scalars.log_ratio_at_fit > REFIT.decisive_log_ratio
        or ensemble.slopes.tracker.scalars[0].stationary_slots < t - fit_slot + REFIT.burst_window
    )
    tests_change = is_reliable and t - start > (
        REFIT.max_check_interval if has_alarms else REFIT.mature_window
    )
    data = _build_dataset(ensemble, start, t, is_shifted=False)
    evidence = _fit_current_gate(ensemble, data).log_evidence if is_shifted or tests_change else 0.0

    if is_shifted:
        shifted_data = _build_dataset(ensemble, start, t, is_shifted=True)
        shifted_evidence = _fit_current_gate(ensemble, shifted_data).log_evidence
        is_shifted = shifted_evidence > evidence
        if is_shifted:
            data, evidence = shifted_data, shifted_evidence
        else:
            for table in (buffer.recent, buffer.uncertain):
                table.shifts[~np.isnan(table.shifts)] = shift

    if tests_change:
        change_points = {fit_slot}
        if has_alarms:
            change_points |= {
                min(int(tracker.scopes[GLOBAL, ALARM_SLOT]), t - REFIT.min_window),
                (start + t) // 2,
                t - REFIT.burst_window if is_burst else start,
            }
        evidence += REFIT.change_point_penalty
        for change_point in sorted(point for point in change_points if point > start):
            before = _build_dataset(ensemble, start, change_point, is_shifted)
            after = _build_dataset(ensemble, change_point, t, is_shifted)
            split_evidence = (
                _fit_current_gate(ensemble, before).log_evidence
                + _fit_current_gate(ensemble, after).log_evidence
            )
            if split_evidence > evidence:
                data, evidence = after, split_evidence
                scalars.window_start = change_point
    return data


def _build_dataset(ensemble: Ensemble, start: int, end: int, is_shifted: bool) -> Dataset:
    """Collect the stored slots with times in (`start`, `end`], except those of unknown shift."""
    buffer, t = ensemble.buffer, ensemble.buffer.get_slot_count()
    latest = buffer.get_latest(min(REFIT.sample_size, t - start))
    is_older = (buffer.uncertain.times > start) & (buffer.uncertain.times < latest.times[0])
    slots = latest.append_rows(buffer.uncertain.select_rows(np.flatnonzero(is_older)))
    # An unknown shift gives NaN, even if `is_shifted` is false.
    offsets = (ensemble.steps.tracker.terms[GLOBAL, MEAN] - slots.shifts) * is_shifted
    roots = np.exp(np.minimum(slots.levels + offsets, 0) / 2)
    order = np.lexsort((roots, slots.directions))
    order = order[(slots.times[order] <= end) & ~np.isnan(roots[order])]
    return Dataset(
        features=np.column_stack(
            [ensemble.scaler.transform_batch(slots.states[order]), np.ones(len(order))]
        ),
        direction_offsets=np.searchsorted(
            slots.directions[order], np.arange(len(ensemble.play_counts) + 1)
        ),
        roots=roots[order],
        successes=slots.successes[order],
        unbiased_rows=np.flatnonzero(order < len(latest.times)),
        prior_deviation=max(1.0, REFIT.gate_prior_scale * (t - start) ** REFIT.gate_prior_exponent),
        tracker_likelihoods=slots.likelihoods[order],
    )


def _fit_current_gate(ensemble: Ensemble, data: Dataset, n_rounds: int = 0) -> Fit:
    """Fit `data`, starting from the step model's gate and from uninformative boundaries."""
    gate = ensemble.steps.get_gate()
    p_inside = np.full((len(data.roots), len(gate)), 0.5)
    return fit_mixture(data, gate, ensemble.steps.noise, p_inside, n_rounds, n_first_sweeps=2)
