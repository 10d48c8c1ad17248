"""Handle missing data: gaps, which are filled, and lost probes, which take the value `lost`."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd

from netbandits.core.validation import format_items
from netbandits.io.readers.long_form import LongForm, pivot_measurements
from netbandits.jit.arrays import Floats

# A gap at either end of a link's measurements is an outage if it is longer than all of these.
_MIN_OUTAGE_SLOTS = 1  # a recording often ends part-way through a slot
_OWN_GAP_FACTOR = 2  # this multiple of the link's longest interior gap
_MAX_TRACE_FRACTION = 0.1  # the longest interior gap of any link, up to this fraction of the trace
_REMEDY = "give a lost probe's value, such as lost=1000 for a delay or lost=0 for a reward"


class GapWarning(UserWarning):
    """A trace has missing measurements."""


def issue_warning(message: str) -> None:
    """Issue a `GapWarning` that is attributed to the reader's caller."""
    warnings.warn(message, GapWarning, skip_file_prefixes=(os.path.dirname(__file__),))


def replace_lost_probes(values: pd.DataFrame, kind: str | None, lost: float | None) -> pd.DataFrame:
    """Replace with `lost` each value that is infinite, or is negative and not a reward."""
    array = values.to_numpy()
    is_lost = np.isinf(array) if kind == "reward" else (array < 0) | (array == np.inf)
    if not is_lost.any():
        return values
    if lost is None:
        row, column = np.unravel_index(is_lost.argmax(), is_lost.shape)
        is_negative = np.isfinite(array[row, column])
        cause = f"{array[row, column]:g} is negative, so" if is_negative else "the cell marks"
        hint = ", or pass kind='reward' if more is better" if is_negative and not kind else ""
        raise ValueError(
            f"{values.index.name or 'slot'} {values.index[row]}, column "
            f"{values.columns.tolist()[column]!r}: {cause} a lost probe; {_REMEDY}{hint}"
        )
    _warn_if_lost_is_better(array[~is_lost], kind, lost)
    return values.mask(is_lost, lost)


def _warn_if_lost_is_better(values: Floats, kind: str | None, lost: float) -> None:
    is_lower, is_higher = (values > lost).any(), (values < lost).any()
    if {"cost": is_lower, None: is_lower and is_higher}.get(kind, is_higher):
        issue_warning(
            f"lost={lost:g} is better than some measurements, which run from "
            f"{np.nanmin(values):g} to {np.nanmax(values):g}, "
            "so lost probes can make a link look good"
        )


def build_trace(
    measurements: LongForm, kind: str | None, period: Any, fill: bool | str, lost: float | None
) -> pd.DataFrame:
    """Return the result of `read_trace`, whose parameters these are, with ``attrs["gaps"]`` set."""
    if not len(measurements.values):
        raise ValueError("the trace has no measurements")
    # Outages are added before averaging, since a period's mean would hide one.
    if not isinstance(measurements.cells, pd.RangeIndex):
        measurements = _add_outages(measurements, kind, period, bool(fill), lost)
    trace = pivot_measurements(measurements, period, average=period is not None)
    trace = trace.tz_convert(None) if getattr(trace.index, "tz", None) else trace
    if fill == "lost" and lost is not None:
        _validate_slot_length(trace, None if period is None else len(measurements.values))
        if trace.isna().any(axis=None):
            _warn_if_lost_is_better(measurements.values, kind, lost)
        trace = trace.fillna(lost)
    counts = np.isnan(trace.to_numpy()).sum(axis=0)
    if counts.any():
        is_empty = counts == len(trace)
        worst = trace.columns[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
        total = "1 gap," if counts.sum() == 1 else f"{counts.sum():,} gaps, most"
        action = "each takes its link's previous measurement, or else its first"
        dropped = f"; never measured, so left out: {format_items(trace.columns[is_empty])}"
        issue_warning(
            f"the trace has {total} on {format_items(worst, 3)}; "
            f"{action if fill else 'they remain NaN'}"
            f"{dropped if is_empty.any() else ''}"
        )
        if fill:
            trace.ffill(inplace=True)
            trace.bfill(inplace=True)
        trace = trace.loc[:, ~is_empty]
    trace.attrs = {"gaps": int(counts.sum())}
    return trace


def _validate_slot_length(trace: pd.DataFrame, n_averaged: int | None) -> None:
    """Raise unless each row is one slot, so that every missing measurement is a gap.

    `n_averaged` is the number of measurements that were averaged over periods, if any were.
    """
    steps = np.diff(trace.index).astype(float)
    if not np.allclose(steps, steps[:1], rtol=1e-3, atol=0):
        raise ValueError("fill is 'lost', but the times are unevenly spaced; pass period= one slot")
    if n_averaged and n_averaged > trace.count().sum():
        raise ValueError(
            "fill is 'lost', but a period holds several rows of one link, so missing rows cannot "
            "be counted; read with the period of one slot, then read that result with a longer one"
        )


def _add_outages(
    measurements: LongForm, kind: str | None, period: Any, fill: bool, lost: float | None
) -> LongForm:
    """Add `lost` measurements after a link stops reporting, and before one that starts as late."""
    times, links, cells, values = measurements
    n_slots, ordered = len(times), np.sort(cells, kind="stable")
    bounds = np.unique(np.searchsorted(ordered, n_slots * np.arange(len(links) + 1)))
    starts = bounds[:-1]  # in `ordered`, of each link that has measurements
    first, last = ordered[starts], ordered[bounds[1:] - 1]
    steps = np.ediff1d(ordered, to_begin=1)  # slots since the link's previous measurement
    steps[starts] = 1
    longest_gaps = np.maximum.reduceat(steps, starts) - 1
    shared_limit = max(_MIN_OUTAGE_SLOTS, min(longest_gaps.max(), _MAX_TRACE_FRACTION * n_slots))
    limits = np.maximum(_OWN_GAP_FACTOR * longest_gaps, shared_limit)
    stopped, late = last[n_slots - 1 - last % n_slots > limits], first[first % n_slots > limits]
    if lost is None and fill and len(stopped):
        raise ValueError(
            f"links {format_items(links[stopped // n_slots])} stop reporting before the "
            "trace ends; "
            f"{_REMEDY}, or pass fill=False to leave NaN"
        )
    if lost is None or not (len(stopped) or len(late)):
        return measurements
    _warn_if_lost_is_better(values, kind, lost)
    # Links may be measured at different times. In a mean, use the shortest mean interval.
    n_intervals = np.add.reduceat(steps > 0, starts) - 1
    intervals = (last - first)[n_intervals > 0] // n_intervals[n_intervals > 0]
    stride = 1 if period is None else min(intervals, default=1)
    outages = np.concatenate(
        [cell + np.arange(stride, n_slots - cell % n_slots, stride) for cell in stopped]
        + [cell - np.arange(stride, cell % n_slots + 1, stride) for cell in late]
    )
    return LongForm(times, links, np.r_[cells, outages], np.r_[values, np.full(len(outages), lost)])
