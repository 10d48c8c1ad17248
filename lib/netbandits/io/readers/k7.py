"""Parse K7, the 6TiSCH simulator's trace format: a line of JSON, then one row per report."""

import json
import re
from typing import Any

import pandas as pd

from netbandits.io.readers.cells import convert_to_text, parse_numbers, reject_cells
from netbandits.io.readers.gaps import issue_warning, replace_lost_probes
from netbandits.io.readers.headers import find_header, select_headers
from netbandits.io.readers.links import parse_links
from netbandits.io.readers.long_form import (
    LongForm,
    index_rows,
    pivot_measurements,
    stack_grid,
    validate_size,
)
from netbandits.io.readers.sweeps import LINK, assign_rounds
from netbandits.io.readers.testbeds import MAX_RATIO
from netbandits.io.readers.times import find_time_headers, parse_times

_ALL_CHANNELS = ("", "none", "nan")
_CHANNELS = r"\[?\d{1,4}(\.0)?(\s*[;,]\s*\d{1,4})*\]?|\d{1,3}-\d{1,3}"  # 11, [11;12] or 11-26


def split_k7(text: str) -> tuple[list[Any], str]:
    """Return the channels that the JSON header lists, and `text` with that line left empty."""
    start = text.index("{")
    try:
        header, end = json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise ValueError(f"line 1 starts like a K7 header, but is not JSON: {error.msg}") from None
    return header.get("channels") or [], text[:start] + text[end:]


def parse_k7(
    table: pd.DataFrame,
    channels: list[Any],
    period: Any,
    dayfirst: bool | None,
    time: Any,
    lost: float | None,
    sweeps: bool | None,
) -> LongForm:
    """Return delivery ratios, with one slot per round of reports or per period.

    A sender that misses a sweep leaves a gap. Any other link with no row in a slot keeps the value
    of its previous row. `channels` is from `split_k7`; the other parameters are `read_trace`'s.
    """
    times = parse_times(table, find_time_headers(table, time, is_wide=False), dayfirst)
    reports = _parse_pairs(table).assign(time=times, pdr=_parse_ratios(table, lost))
    if sweeps is None and "tx_count" in table and table["tx_count"].nunique() > 1:
        sweeps = False  # in a sweep, every sender transmits the same number of packets
    rows = assign_rounds(_expand_channels(reports, table, channels), sweeps)
    links = rows.filter(LINK)
    measurements = index_rows(rows["round"], links, rows["pdr"], unique=False)
    grid = latest = pivot_measurements(measurements, None, average=False)
    is_missed = grid.isna() & rows.groupby(list(links))["in_sweep"].any().to_numpy()
    if period is not None:
        measurements = index_rows(rows["time"], links, rows["pdr"], unique=False)
        grid = pivot_measurements(measurements, period, average=True)
        latest = pivot_measurements(measurements, period, average=False)
        is_missed = is_missed.reindex(grid.index, method="ffill", fill_value=False)
    is_held = grid.isna().to_numpy() & ~is_missed.to_numpy()
    return stack_grid(grid.mask(is_held, latest.ffill()) if is_held.any() else grid)


def _parse_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the source and target of each row that has both."""
    pairs = parse_links(table[select_headers(table, "source", "target")].dropna())
    if pairs is None:
        raise ValueError("a K7 file needs rows that give both a src and a dst")
    if n_dropped := len(table) - len(pairs):
        issue_warning(f"{n_dropped:,} rows with no src or dst name no link, and are left out")
    return pairs


def _parse_ratios(table: pd.DataFrame, lost: float | None) -> pd.Series:
    """Return each row's delivery ratio. Early versions of the format give it in percent."""
    header = find_header(table, "pdr", "value")
    values = parse_numbers(table[[header]])
    nonzero = values[header][values[header].between(0, 100 * MAX_RATIO, inclusive="right")]
    scale = 100 if (nonzero > MAX_RATIO).mean() > 0.5 else 1
    ratios = replace_lost_probes(values / scale, "delivery", lost)[header]
    reject_cells(ratios > MAX_RATIO, table[header], "is not a ratio between 0 and 1")
    return ratios.clip(upper=1)


def _expand_channels(reports: pd.DataFrame, table: pd.DataFrame, declared: list) -> pd.DataFrame:
    """Return one row per report and channel. "single_channel" marks reports that name only one.

    If every report covers the same several channels, the result has no "channel" column.
    """
    headers = select_headers(table, "channel")
    column = table[headers[0]] if headers else pd.Series("", table.index)
    cells = convert_to_text(column.loc[reports.index]).str.lower()
    distinct = cells[~cells.isin(_ALL_CHANNELS)].drop_duplicates()
    reject_cells(~distinct.str.fullmatch(_CHANNELS), distinct, "is not a channel, list or range")
    channels = {cell: _parse_channels(cell) for cell in distinct}
    singles = [cell for cell in channels if len(channels[cell]) == 1]
    if not singles and len(channels) <= 1:
        return reports.assign(single_channel=False)
    all_channels = sorted(set(map(int, declared)).union(*channels.values()))
    channels |= dict.fromkeys(_ALL_CHANNELS, all_channels)
    validate_size(1, sum(len(channels[cell]) * n for cell, n in cells.value_counts().items()))
    codes, texts = pd.factorize(cells)
    by_code = pd.Series([channels[text] for text in texts], name="channel").explode().astype(int)
    return reports.assign(code=codes, single_channel=cells.isin(singles)).join(by_code, on="code")


def _parse_channels(cell: str) -> list[int]:
    numbers = [int(part) for part in re.findall(r"\d+", cell.replace(".0", ""))]
    return list(range(min(numbers), max(numbers) + 1)) if "-" in cell else numbers
