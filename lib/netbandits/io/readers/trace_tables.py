"""Parse a trace from a wide table (a column per link) or a long one (a row per measurement)."""

import re
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import (
    PERCENT,
    SPECIAL_VALUES,
    convert_to_text,
    parse_numbers,
    reject_cells,
)
from netbandits.io.readers.gaps import replace_lost_probes
from netbandits.io.readers.headers import (
    LINK_KEYS,
    RESERVED_HEADERS,
    UNITS,
    find_header,
    get_kind,
    get_role,
    normalize_header,
    select_headers,
    validate_units,
)
from netbandits.io.readers.links import parse_links
from netbandits.io.readers.long_form import LongForm, index_rows, stack_grid
from netbandits.io.readers.times import (
    find_time_headers,
    has_dates,
    is_row_counter,
    parse_times,
    reject_repeated_hour,
)

_UNIT_SUFFIX = re.compile(rf"(?i)(?<=\S)\s*[(\[]({UNITS})[)\]]$")


def parse_trace_table(
    table: pd.DataFrame,
    kind: str | None,
    value: str | None,
    period: Any,
    dayfirst: bool | None,
    time: Any,
    link: str | None,
    lost: float | None,
) -> tuple[LongForm, str | None]:
    """Return the measurements in `table`, and their kind. The parameters are `read_trace`'s."""
    kind = kind or table.attrs.get("kind")
    if link is not None:
        names = table.pop(find_header(table, link, "link"))
        overridden = select_headers(table, "source", "target", "user", "link")
        table = table.drop(columns=overridden).assign(link=names)
    # If no other column could hold values, headers such as u and v are the names of links.
    may_be_long = any(get_role(h) is None or normalize_header(h) in RESERVED_HEADERS for h in table)
    links = parse_links(table) if value or may_be_long else None
    time_headers = find_time_headers(table, time, is_wide=links is None)
    times = None
    if time_headers or period is not None or (links is not None and time is not False):
        times = parse_times(table, time_headers, dayfirst)
        reject_repeated_hour(times, links)
    if links is not None:
        header, kind = _find_value_column(table.drop(columns=time_headers), value, kind)
        values = replace_lost_probes(parse_numbers(table[[header]]), kind, lost)[header]
        times = (
            values.groupby([links[role] for role in links]).cumcount() if times is None else times
        )
        return index_rows(times, links, values, unique=period is None), kind
    if times is not None and not times.is_unique:
        _validate_repeated_times(table.drop(columns=time_headers), times, period)
    if value is not None:
        table = table[[find_header(table, value, "value")]]
        kind = kind or get_kind(table.columns[0])
    grid = _parse_link_columns(_select_link_columns(table, time_headers, time))
    index = pd.RangeIndex(len(grid)) if times is None else pd.Index(times, name="time")
    return stack_grid(replace_lost_probes(grid, kind, lost).set_axis(index)), kind


def _find_value_column(table: pd.DataFrame, value: str | None, kind: str | None) -> tuple[Any, str]:
    """Return the header of a long table's values, and their kind."""
    others = select_headers(table, None)
    headers = [name for name in others if normalize_header(name) == "value" or get_kind(name)]
    header_kind = get_kind(headers[0]) if headers else None
    if value is not None:
        headers = [find_header(table, value, "value")]
    elif not headers or (kind and header_kind and (kind == "cost") != (header_kind == "cost")):
        headers = others  # `kind` may describe a column with an unknown header
    if len(headers) != 1:
        raise ValueError(
            f"select the column of values with value=...; there are {format_items(others)}"
        )
    if not (kind := kind or get_kind(headers[0])):
        raise ValueError(
            f"the header {headers[0]!r} does not say whether more is better; "
            "pass kind='cost', kind='reward' or kind='delivery'"
        )
    return headers[0], kind


def _validate_repeated_times(table: pd.DataFrame, times: pd.Series, period: Any) -> None:
    """Raise unless `period` averages a wide table's repeated times and no column may name links."""
    # Link names recur at every time, and distinguish the rows that share one.
    keys = table.loc[:, (table.nunique() <= times.value_counts().max()) & (table.columns != "")]
    has_key = table.shape[1] > 1 and not pd.concat([times, keys], axis=1).duplicated().any()
    repeats = table[times.duplicated(keep=False)]
    is_long = has_key or any(_is_text_column(c) and c.nunique() > 1 for _, c in repeats.items())
    reject_cells(
        times.duplicated() & (is_long or period is None),
        times,
        "repeats an earlier time; if each row measures one link, call its column link or pass "
        f"link=...; otherwise pass time=False{'' if is_long else ' or period=...'}",
    )


def _is_text_column(column: pd.Series) -> bool:
    """Return whether `column` holds text with no digit or special value in it."""
    if is_numeric_dtype(column):
        return False
    text = convert_to_text(column).str.lower()
    return not (text.str.contains(r"\d") | text.isin(set(SPECIAL_VALUES) - {""})).any()


def _select_link_columns(table: pd.DataFrame, time_headers: list[Any], time: Any) -> pd.DataFrame:
    """Return a wide table without its index and time columns, and with NaN in text columns."""
    headers = [name for name in table if name not in time_headers]
    first_named = next((name for name in table if name != ""), "")
    for name in select_headers(headers[:2], "index"):  # pandas writes its index before any other
        is_number = pd.to_numeric(table[name], errors="coerce").notna()
        is_total = ~is_number & is_number.any() & (name == "")
        reject_cells(is_total, table[name], "may be a row of totals")
        if name == "" or (
            name == first_named and time is not False and is_row_counter(table[name])
        ):
            headers.remove(name)
    for name in table[headers].select_dtypes(exclude=["number", "bool"]):
        if time is not None and has_dates(table[name]):
            headers.remove(name)
        elif _is_text_column(table[name]):
            table[name] = float("nan")  # so that it is reported as never measured
    if not headers:
        raise ValueError("the table has no column for any link")
    return table[headers]


def _parse_link_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as numbers, with the units removed from its headers."""
    texts = [name for name in table if isinstance(name, str)]
    validate_units(match[1] for match in map(_UNIT_SUFFIX.search, texts) if match)
    names = {name: PERCENT.sub("", _UNIT_SUFFIX.sub("", name)).strip() or name for name in texts}
    links = pd.Index([names.get(name, name) for name in table])
    # From to_csv(), only levels with known names read back; a single level of tuples always does.
    roles = tuple(map(get_role, table.attrs["levels"]))
    is_known = roles in LINK_KEYS and len(roles) == links.nlevels
    links = links.set_names(roles) if is_known else links.to_flat_index()
    return parse_numbers(table).set_axis(links, axis=1)
