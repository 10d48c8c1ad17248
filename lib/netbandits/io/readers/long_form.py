"""The form that every trace format is parsed into, and its conversion to a row per slot."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pandas.tseries.frequencies import to_offset

from netbandits.core.validation import validate_positive
from netbandits.io.readers.cells import reject_cells
from netbandits.jit.arrays import Floats, Ints

MAX_CELLS = 200_000_000  # 1.6 GB of floats; Seattle's trace has under 7,000,000


class LongForm(NamedTuple):
    """A trace with one entry per measurement. A gap has no entry.

    Attributes
    ----------
    times, links
        The time of each slot, in order, and the name of each link.
    cells
        For each measurement, ``link_index * len(times) + slot_index``. A cell may repeat.
        A RangeIndex means that every cell has exactly one measurement.
    values
        The value of each measurement.
    """

    times: pd.Index
    links: pd.Index
    cells: Ints | pd.RangeIndex
    values: Floats


def validate_size(n_slots: float, n_links: int) -> None:
    """Raise if a trace of this shape would have more than `MAX_CELLS` cells."""
    if float(n_slots) * n_links > MAX_CELLS:
        raise ValueError(
            f"{n_slots:,.0f} slots × {n_links:,} links is over the limit of {MAX_CELLS:,} cells; "
            "if links are measured at different times, group them with a longer period=..."
        )


def stack_grid(grid: pd.DataFrame) -> LongForm:
    """Convert a table with one row per slot and one column per link, sorting it by its index."""
    grid = grid.sort_index(kind="stable")
    values = grid.to_numpy().flatten(order="F")
    is_measured = ~np.isnan(values)
    if is_measured.all():
        return LongForm(grid.index, grid.columns, pd.RangeIndex(len(values)), values)
    return LongForm(grid.index, grid.columns, np.flatnonzero(is_measured), values[is_measured])


def index_rows(times: pd.Series, links: pd.DataFrame, values: pd.Series, unique: bool) -> LongForm:
    """Convert one row per measurement, sorting the times and the links.

    If `unique`, each time is a row of the trace, so a link may have only one value at each.
    """
    slots, distinct_times = pd.factorize(times, sort=True)
    by_link = values.groupby([links[role] for role in links])
    cells = by_link.ngroup().to_numpy() * len(distinct_times) + slots
    is_measured = values.notna().to_numpy()
    if unique:
        validate_size(len(distinct_times), by_link.ngroups)
        reject_cells(
            is_measured & (values != values.groupby(cells, sort=False).transform("first")),
            values,
            "is a second, different value for its link and time; average them with period=...",
        )
    index = pd.Index(distinct_times, name="time")
    return LongForm(index, by_link.size().index, cells[is_measured], values.to_numpy()[is_measured])


def pivot_measurements(measurements: LongForm, period: Any, average: bool) -> pd.DataFrame:
    """Return a table with one row per slot or per `period`, one column per link, and NaN in gaps.

    A cell with several measurements gets their mean if `average`, and otherwise the last.
    """
    times, links, cells, values = measurements
    if period is not None:
        link_indices, slots = np.divmod(np.asarray(cells), len(times))
        rows, times = _assign_periods(times, period, len(links))
        cells = link_indices * len(times) + rows[slots]
    validate_size(len(times), len(links))
    size = len(links) * len(times)
    if average:
        counts = np.bincount(cells, minlength=size)
        grid = np.bincount(cells, values, size) / np.where(counts, counts, np.nan)
    elif isinstance(cells, pd.RangeIndex):
        grid = values
    else:
        grid = np.full(size, np.nan)
        grid[cells] = values
    return pd.DataFrame(grid.reshape(len(links), -1).T, times, links, copy=False)


def _assign_periods(times: pd.Index, period: Any, n_links: int) -> tuple[Ints, pd.Index]:
    """Return the period index of each of the sorted `times`, and the start of every period."""
    if is_numeric_dtype(times) == isinstance(period, str):
        raise ValueError("period must be a number for numeric times, and like '15min' for dates")
    validate_positive("period", to_offset(period).nanos if isinstance(period, str) else period)
    if isinstance(period, str):
        origin = times[0].floor(period)
        step = origin + to_offset(period) - origin
        numbers = np.asarray((times - origin) // step)
    else:
        origin, step = 0, period
        numbers = np.floor(np.round(times.to_numpy(float) / step, 9))  # 0.3 / 0.1 is under 3
    validate_size(numbers[-1] - numbers[0] + 1, n_links)
    starts = pd.Index(np.arange(int(numbers[0]), int(numbers[-1]) + 1), name="time") * step
    return (numbers - numbers[0]).astype(int), origin + starts
