"""`read_trace`: measurements of links over time."""

import re
from typing import Literal

import pandas as pd

from netbandits.core.persistence import PathLike
from netbandits.core.validation import MAX_VALUE, validate_number
from netbandits.io.readers.files import prefix_errors, read_files
from netbandits.io.readers.gaps import build_trace
from netbandits.io.readers.headers import normalize_header
from netbandits.io.readers.k7 import parse_k7, split_k7
from netbandits.io.readers.table import Columns, parse_table
from netbandits.io.readers.testbeds import is_tutornet, parse_testbed
from netbandits.io.readers.trace_tables import parse_trace_table


def read_trace(
    path: PathLike | pd.DataFrame,
    kind: str | None = None,
    value: str | None = None,
    period: str | float | None = None,
    dayfirst: bool | None = None,
    fill: bool | Literal["lost"] = True,
    *,
    time: str | bool | None = None,
    columns: Columns = None,
    lost: float | None = None,
    sweeps: bool | None = None,
    link: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read measurements of links over time. docs/data.md describes the formats.

    Parameters
    ----------
    path
        A wide or long table (CSV, xlsx, Parquet or a DataFrame), a K7 file, or a directory or an
        archive of TutorNet snapshots or of one matrix per slot.
    kind
        "delivery", "reward" or "cost". It overrides the file.
    value
        The header of the column to read, if the table has several.
    period
        The length of a slot, such as "15min", or a number. Measurements within a period are
        averaged, and a period with none is a gap.
    dayfirst
        Whether 01/02/2024 is 1 February.
    fill
        If True, a gap takes the link's previous measurement, or else its first. If False, gaps
        remain NaN. Both issue a `GapWarning`. If "lost", every gap is a lost probe, as in a log
        that lists only the packets that arrived.
    time
        The header of the time column. If False, there is none, and rows keep the file's order.
    columns
        The column names of a file with no header. If True, the first line is the header.
    lost
        The value of a lost probe, in the result's unit. Without it, lost probes are refused.
    sweeps
        For K7: True if a link with no row delivered nothing, and False if it keeps its value.
        By default this is inferred from the rows.
    link
        The header of the column that names each row's link, if it is not a standard one.
    encoding
        The text encoding, such as "cp1252". By default UTF-8.

    Returns
    -------
    DataFrame
        One row per slot, in time order, and one column per link. ``attrs["gaps"]`` is the number
        of gaps, and ``attrs["kind"]`` the kind, if it is known. ``attrs["directed"]`` is set for
        formats whose links are one-way.
    """
    if kind not in (None, "delivery", "reward", "cost"):
        raise ValueError(f"kind is {kind!r}; it must be 'delivery', 'reward' or 'cost'")
    if fill not in (True, False, "lost") or (fill == "lost" and lost is None):
        raise ValueError(f"fill is {fill!r}; it must be True, False, or 'lost' together with lost=")
    lost = None if lost is None else validate_number("lost", lost, -MAX_VALUE)
    with prefix_errors(path):
        files = read_files(path, encoding, multiple=True)
        content = files[0][1]
        is_testbed = len(files) > 1 or is_tutornet(content)
        is_k7 = not is_testbed and isinstance(content, str) and bool(re.match(r"\s*\{", content))
        channels, content = split_k7(content) if is_k7 else ([], content)
        if is_testbed:
            if any(argument is not None for argument in (value, link, columns, time)):
                raise ValueError("value, link, columns and time apply only to a single table")
            measurements, kind = parse_testbed(files, kind, lost)
        elif is_k7 and link is None and normalize_header(value or "pdr") == "pdr":
            table, kind = parse_table(content, columns), kind or "delivery"
            measurements = parse_k7(table, channels, period, dayfirst, time, lost, sweeps)
        else:
            measurements, kind = parse_trace_table(
                parse_table(content, columns), kind, value, period, dayfirst, time, link, lost
            )
        trace = build_trace(measurements, kind, period, fill, lost)
    metadata = {"kind": kind, "directed": is_testbed or is_k7}
    trace.attrs |= {name: item for name, item in metadata.items() if item}
    return trace
