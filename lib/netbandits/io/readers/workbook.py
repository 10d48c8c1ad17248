"""Convert an xlsx workbook to text, so that it is read exactly as its CSV export is."""

import io
import itertools
import re
from decimal import Decimal
from typing import Any

import pandas as pd
lazy import openpyxl

from netbandits.core.validation import format_items


def convert_workbook(data: bytes) -> str:
    """Return the only sheet that has data, as tab-separated text."""
    sheets = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(data), True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some writers store a wrong size
        rows = [list(map(_format_cell, row)) for row in sheet.rows]
        if any(value not in (None, "") for row in rows for value in row):
            sheets[sheet.title] = rows
    if len(sheets) != 1:
        raise ValueError(
            f"the workbook has {len(sheets)} sheets with data ({format_items(sheets)}); "
            "pass one as pandas.read_excel(path, sheet_name=...)"
        )
    columns = dict(enumerate(itertools.zip_longest(*sheets.popitem()[1])))
    return pd.DataFrame(columns, dtype=object).to_csv(sep="\t", header=False, index=False)


def _format_cell(cell: Any) -> Any:
    """Return a cell's value, as text with a percent sign if the sheet displays one."""
    if cell.value is None or cell.data_type != "n" or "%" not in cell.number_format:
        return cell.value
    # A quoted or escaped % is a literal, which does not multiply the value by 100.
    is_scaled = "%" in re.sub(r'"[^"]*"|[\\_].', "", cell.number_format)
    return f"{Decimal(str(cell.value)).scaleb(2 if is_scaled else 0):f}%"
