"""Convert delimited text or a DataFrame to a table that is indexed by line or row number."""

import io
import re
from collections.abc import Sequence

import pandas as pd

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import FORMULA_ESCAPE, parse_names, reject_cells
from netbandits.io.readers.headers import LINK_ROLES, get_role, select_headers
from netbandits.io.readers.layout import infer_layout

type Columns = Sequence[str] | bool | None

# A point that cannot be a thousands separator.
_DECIMAL_POINT = r"(?<![\d.])(0|\d{4,})?\.\d|\.(\d\d?|\d{4,})(?![\d.])"


def parse_table(content: str | pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """Return the table in `content`. Columns of plain numbers are parsed; others remain text.

    Parameters
    ----------
    columns
        The column names, as a sequence or a comma-separated string. True says that the first line
        is the header.

    Returns
    -------
    DataFrame
        An unnamed index column has the header "". ``attrs["levels"]`` names the parts of tuple
        headers. Text adds the attrs "separator" and "decimal"; a DataFrame adds "index", the name
        of its index, and "kind".
    """
    columns = re.split(r"\s*,\s*", columns.strip()) if isinstance(columns, str) else columns
    names = [] if columns is None or isinstance(columns, bool) else list(map(str, columns))
    if isinstance(content, str):
        table = _parse_text(content, names, has_header=columns is True)
    else:
        table = _flatten_frame(content.set_axis(names, axis=1) if names else content)
    if len(duplicates := table.columns[table.columns.duplicated()]):
        raise ValueError(f"the header has {format_items(duplicates.unique())} more than once")
    if table.empty:
        raise ValueError("the table has no rows below the header")
    return table


def _flatten_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `frame` with its index among the columns, and one level of headers."""
    index, name = frame.index.to_frame(index=False), frame.index.name
    if frame.index.nlevels == 1 and (get_role(name) is None or name in frame):
        index.columns = [""]
    table = frame.reset_index(drop=True).set_axis(frame.columns.to_flat_index(), axis=1)
    table = pd.concat([index, table], axis=1).rename_axis(index="row", columns=None)
    table.attrs = {"levels": frame.columns.names, "index": name, "kind": frame.attrs.get("kind")}
    return table


def _parse_text(text: str, names: list[str], has_header: bool) -> pd.DataFrame:
    separator, header_rows, n_skipped = infer_layout(text, names, has_header)
    headers, levels = _combine_header_rows(header_rows)
    body = "".join(text.split("\n", n_skipped)[n_skipped:])
    decimal = "," if separator == ";" and "." not in body else None
    cells = _read_cells(body, separator, decimal, headers, n_skipped)
    if separator == " " and not select_headers(headers, "source"):
        last = cells[len(headers) - 1].rename(headers[-1])
        reject_cells(last.isna(), last, "between spaces could belong to any column; write NA there")
    named = [i for i, header in enumerate(headers) if header != ""]
    unnamed = [i for i in cells.columns.difference(named) if cells[i].notna().any()]
    if named and unnamed and unnamed[-1] > named[0]:  # only an index column may be unnamed
        extra = cells[unnamed[-1]].rename(unnamed[-1] + 1)
        reject_cells(extra.notna(), extra, "has no name in the header, or in columns")
    table = cells[unnamed[-1:] + named]
    table.columns = pd.Index([headers[i] for i in table], tupleize_cols=False)
    table.attrs = {"levels": levels, "separator": separator, "decimal": decimal}
    return table


def _combine_header_rows(rows: list[list[str]]) -> tuple[list, list]:
    """Return the headers and their levels' names. Several rows give a tuple for each link."""
    if len(rows) == 1:
        return [FORMULA_ESCAPE.sub("", header) for header in rows[0]], [None]
    levels = {row[0]: row[1:] for row in rows if get_role(row[0]) != "time"}
    parts = pd.DataFrame({level: pd.Series(cells) for level, cells in levels.items()})
    parts = parts.mask(parts == "").ffill()  # a workbook merges repeated cells
    links = zip(*(parse_names(parts[level]).tolist() for level in levels), strict=True)
    return ["time" if len(rows) > len(levels) else "", *links], list(levels)


def _read_cells(
    body: str, separator: str, decimal: str | None, headers: list, n_skipped: int
) -> pd.DataFrame:
    """Return the nonempty rows of `body`, indexed by line, with columns numbered from 0."""
    if "#" in body or "`" in body:
        body = re.sub(r"(?m)^(#( .*)?|```)$", "", body)
    is_ambiguous = separator == ";" and not decimal and not re.search(_DECIMAL_POINT, body)
    text_columns = [i for i, h in enumerate(headers) if is_ambiguous or get_role(h) in LINK_ROLES]
    try:
        cells = pd.read_csv(
            # Without the empty first line, pandas would truncate a first row that is too long.
            io.BytesIO(f"\n{body}".encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal or ".",
            names=range(len(headers) + 2),  # allows trailing separators
            index_col=False,
            dtype=dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + n_skipped - 1), str(error))
        cause = re.sub(r".*Expected \d+ fields in (line \d+).*", r"\1 has too many cells", cause)
        raise ValueError(f"the table is malformed: {cause.strip()}") from None
    cells.index = pd.RangeIndex(n_skipped, n_skipped + len(cells), name="line")
    return cells.copy().dropna(how="all")  # copy() consolidates blocks, which speeds up wide tables
