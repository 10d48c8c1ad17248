"""Find and parse the columns that give each row's time."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import convert_to_text, parse_numbers, reject_cells
from netbandits.io.readers.headers import find_header, get_role, select_headers

_DATE_OR_TIME = (
    r"(\d{1,4}[-/.]\w{1,3}[-/.]\d\d|(\d+ days? )?\d\d?:\d\d|(\d\d? )?[A-Za-z]{3,9},? .*\d{4})"
)
_TIME_OF_DAY = r"^(?:(\d+) days? )?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:\s*([aApP])[mM])?$"
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d\d(?:\d\d)?)\b"
_SHORT_HEADER = 2  # characters in a header, such as T, that is as likely to name a link
_INVALID_TIME = "is not a time in the format of the others; use ISO 8601"
_HOUR = pd.Timedelta(hours=1)


def has_dates(column: pd.Series) -> bool:
    """Return whether `column` starts with a date or a time of day."""
    return column.dtype.kind in "mM" or _starts_with(column, _DATE_OR_TIME)


def is_row_counter(column: pd.Series) -> bool:
    """Return whether `column` numbers the rows from 0 or 1, in any order."""
    values = np.sort(pd.to_numeric(column, errors="coerce").to_numpy(float))
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _starts_with(column: pd.Series, pattern: str) -> bool:
    return bool(re.match(pattern, str(column.iloc[0]).strip()))


def find_time_headers(table: pd.DataFrame, time: Any, is_wide: bool) -> list[Any]:
    """Return the header of the time, or those of the date and the time of day, or none.

    `time` is the argument of `read_trace`. If `is_wide`, any other column may be a link.
    """
    if time is not None:
        name = table.columns[0] if time == table.attrs.get("index") else time
        return [] if time is False else [find_header(table, name, "time")]
    certain, possible = select_headers(table, "time"), select_headers(table, "time or link")
    headers = [name for name in possible if len(name) > _SHORT_HEADER or not certain] + certain
    if not headers:
        return [name for name in table.columns[:1] if has_dates(table[name])]
    first, last = table[headers[0]], table[headers[-1]]
    if len(headers) == 2 and has_dates(first) and _starts_with(last, _TIME_OF_DAY):
        return headers
    if len(headers) > 1 or (is_wide and not certain and not _is_time_axis(table, first)):
        raise ValueError(
            f"cannot determine whether {format_items(headers)} holds the time; "
            f"pass time={headers[-1]!r} if so, or time=False if no column does"
        )
    return headers


def _is_time_axis(table: pd.DataFrame, column: pd.Series) -> bool:
    """Return whether the values of a column with a header such as t show that it is the time."""
    headers = [str(name) for name in table if get_role(name) != "index"]
    is_only_short_header = sum(len(name) <= _SHORT_HEADER for name in headers) <= 1
    is_axis = column.is_monotonic_increasing and column.is_unique and is_only_short_header
    return has_dates(column) or (column.name == headers[0] and (is_axis or is_row_counter(column)))


def parse_times(table: pd.DataFrame, headers: list[Any], dayfirst: bool | None) -> pd.Series:
    """Return each row's time from the columns `headers`, as numbers, dates or timedeltas."""
    if not headers:
        raise ValueError("the table needs a time column; name it with time=...")
    for header in headers:
        reject_cells(table[header].isna(), table[header], "gives no time")
    column = table[headers[-1]]
    if len(headers) == 1 and column.dtype.kind in "iufmM":
        return column.dt.tz_convert("UTC") if getattr(column.dtype, "tz", None) else column
    text = convert_to_text(column)
    if len(headers) == 2:
        dates = convert_to_text(table[headers[0]]).str.removesuffix(" 00:00:00")
        text = (dates + " " + text).rename(text.name)
    elif text.head(100).str.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?").mean() > 0.5:
        times = parse_numbers(table[headers])[headers[0]]
        reject_cells(~np.isfinite(times), text, _INVALID_TIME)
        return times
    if _starts_with(text, _TIME_OF_DAY):
        return _parse_times_of_day(text)
    codes = pd.factorize(text)[0]  # in order of first appearance
    is_new = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return _parse_dates(text[is_new], dayfirst).take(codes).set_axis(text.index)


def _parse_times_of_day(text: pd.Series) -> pd.Series:
    """Parse times without dates. In a sorted file, a step back of over 12 hours is midnight."""
    parts = text.astype(object).str.extract(_TIME_OF_DAY)
    reject_cells(parts[1].isna(), text, _INVALID_TIME)
    days, hours, minutes, seconds = (pd.to_numeric(parts[i]).fillna(0) for i in range(4))
    meridiem = convert_to_text(parts[4]).str.lower()
    hours = 24 * days + hours.where(meridiem == "", hours % 12 + 12 * (meridiem == "p").astype(int))
    times = pd.to_timedelta(3600 * hours + 60 * minutes + seconds, unit="s").rename(text.name)
    is_midnight = times.diff() < -12 * _HOUR
    times += 24 * _HOUR * is_midnight.cumsum()
    if not times.is_monotonic_increasing:
        reject_cells(is_midnight, text, "may be on the next day; add the dates")
    return times


def _parse_dates(text: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Parse dates: as UTC if they have offsets, and otherwise with no time zone."""
    iso = _reorder_dates(text, dayfirst) if text.str.match(_DAY_AND_MONTH).any() else text
    dates = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").dt.as_unit("ns")
    if dates.isna().any():
        iso = iso.str.replace(
            r"_(\d\d)[.:](\d\d)[.:]", r" \1:\2:", regex=True
        )  # 2024-01-02_10.00.00
        # pandas would fill in the missing parts of an incomplete date.
        is_complete = iso.str.contains(r"\d\D+\d+\D+\d|\d.*[A-Za-z]{3}.*\d|[A-Za-z]{3}.*\d{4}")
        with warnings.catch_warnings(action="ignore"):  # pandas warns whenever it infers a format
            for pattern in (guess_datetime_format(iso.iloc[0]), "mixed"):  # "mixed" is slower
                rest = iso[dates.isna() & is_complete]
                dates = dates.fillna(
                    pd.to_datetime(rest, format=pattern, utc=True, errors="coerce")
                )
    reject_cells(dates.isna(), text, _INVALID_TIME)
    has_offset = _starts_with(text, r".*:\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d)")
    return dates if has_offset else dates.dt.tz_localize(None)


def _reorder_dates(text: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Rewrite dates such as 13/01/2024 as 2024-01-13. With dots, the day is first by default."""
    dates = text[text.str.match(_DAY_AND_MONTH)].str.replace(r"[ T].*", "", regex=True)
    dates = dates.drop_duplicates()
    first, second = np.array([re.findall(r"\d+", date)[:2] for date in dates], int).T
    if dayfirst is None and max(*first, *second) <= 12 and "." not in dates.iloc[0]:
        reject_cells(
            first != second, dates, "could have the day or the month first; pass dayfirst="
        )
    dayfirst = bool(second.max() <= 12) if dayfirst is None else dayfirst
    reject_cells((second if dayfirst else first) > 12, dates, f"does not fit dayfirst={dayfirst}")
    iso = text.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if dayfirst else r"\3-\1-\2", regex=True)
    return iso.str.replace(r"^(\d\d-\d\d?-\d\d?\b)", r"20\1", regex=True)


def reject_repeated_hour(times: pd.Series, links: pd.DataFrame | None = None) -> None:
    """Raise if local `times` step back as they do at the end of daylight saving time.

    Clocks go back by an hour on a Sunday, between 01:00 and 04:00. If `links` names each row's
    link, times are compared within each link.
    """
    if is_numeric_dtype(times) or getattr(times.dtype, "tz", None) or times.is_monotonic_increasing:
        return
    steps = (times if links is None else times.groupby([links[role] for role in links])).diff()
    # Most steps go backward in a file with the newest row first.
    is_reversed = min(steps < pd.Timedelta(0), steps > pd.Timedelta(0), key=pd.Series.sum)
    sunday = pd.Timestamp("2023-01-01")  # the date for times that have none
    dates = times[is_reversed] if times.dtype.kind == "M" else sunday + times[is_reversed]
    is_transition = (dates.dt.day_of_week == sunday.day_of_week) & dates.dt.hour.between(1, 3)
    if (is_transition & (steps[is_reversed].abs() <= _HOUR)).all():
        reject_cells(
            is_reversed,
            times,
            "is out of order, as when daylight saving ends; "
            "add UTC offsets, or pass time=False to keep the file's order",
        )
