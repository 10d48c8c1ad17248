"""Parse cells as names or numbers, in any spreadsheet locale. Ambiguous cells are refused."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from netbandits.jit.arrays import Floats, Ints

DASHES = ("-", "--", "–", "—")  # fping writes a dash for a lost probe
#: Text that stands for a number: NaN for a gap, and infinity for a lost probe.
SPECIAL_VALUES = (
    {"true": "1", "false": "0"}
    | dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "none"), "nan")
    | dict.fromkeys(("inf", "+inf", "-inf", "infinity", "∞", "*", "lost", "unreachable"), "inf")
    | dict.fromkeys(
        ("timeout", "time out", "timed out", "request timeout", "request timed out", *DASHES), "inf"
    )
)
PERCENT = re.compile(r"(?i)[ _]*[(\[]?(%|(?<![a-z])(pct|percent)\b)[)\]]?")
#: The apostrophe that stops a spreadsheet from evaluating text as a formula.
FORMULA_ESCAPE = re.compile(r"^'(?= *[-+=@\t\r])")
# Numbers that are invalid if the decimal mark and the thousands separator are swapped.
_UNAMBIGUOUS_NUMBER = (
    r"[-+]?(0?{decimal}\d+|\d+{decimal}(\d\d?|\d{{4,}})|\d{{4,}}{decimal}\d+"
    r"|\d+({thousands}\d{{3}})+{decimal}\d+|\d+({thousands}\d{{3}}){{2,}})(e[-+]?\d+)?%?"
)
_GROUPED_NUMBER = r"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?%?"
# 007 is a name; 7, 7.0 and numpy.savetxt's 7.000e+00 are integers.
_INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0+)?|\d\.\d+e\+0\d")


def reject_cells(is_invalid: Any, cells: pd.Series, problem: str) -> None:
    """Raise for the first invalid cell, with its line, column and contents, and then `problem`.

    `cells` is a column indexed by line, or has a (line, column) index.
    """
    if is_invalid.any():
        first = int(np.argmax(np.asarray(is_invalid, bool)))
        label, cell = cells.index[first], cells.iloc[first]
        line, column = label if isinstance(label, tuple) else (label, cells.name)
        text = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:60])
        raise ValueError(f"{cells.index.names[0]} {line}, column {column!r}: {text} {problem}")


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped strings, with "" for a missing cell."""
    return column.astype("string[pyarrow]").fillna("").str.strip()


def parse_names(column: pd.Series) -> pd.Series:
    """Return a column of names: integers if all of them are, and otherwise strings."""
    codes, distinct = pd.factorize(column)
    texts = [
        FORMULA_ESCAPE.sub("", unicodedata.normalize("NFC", str(name))).strip()
        for name in distinct.tolist()
    ]
    is_blank = np.array([*(not text for text in texts), True])  # a missing cell's code is -1
    reject_cells(is_blank[codes], column, "is not a valid name")
    is_integer = all(_INTEGER.fullmatch(text) and Decimal(text) % 1 == 0 for text in texts)
    names = pd.Index([int(Decimal(text)) for text in texts] if is_integer else texts)
    return pd.Series(names[codes], column.index, name=column.name)


def parse_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Return columns of a table as floats, with NaN for gaps and infinity for lost probes.

    A cell is divided by 100 once if it or its header has a percent sign.
    """
    is_numeric = np.array([is_numeric_dtype(dtype) for dtype in cells.dtypes], bool)
    is_percent = np.array([isinstance(name, str) and bool(PERCENT.search(name)) for name in cells])
    values = (cells if is_numeric.all() else cells.loc[:, is_numeric]).astype(float)
    if not is_numeric.all():
        unparsed = cells.loc[:, ~is_numeric]
        codes, text = _factorize_text(unparsed)
        decimal = cells.attrs.get("decimal") or _infer_decimal_mark(text, values)
        has_own_sign = text.str.endswith("%").to_numpy(bool)[codes] & ~is_percent[~is_numeric]
        parsed = _parse_text(text, decimal)[codes] / np.where(has_own_sign, 100, 1)
        parts = [values, pd.DataFrame(parsed, cells.index, unparsed.columns)]
        values = pd.concat(parts, axis=1)[cells.columns]
    return values / np.where(is_percent, 100, 1) if is_percent.any() else values


def _factorize_text(columns: pd.DataFrame) -> tuple[Ints, pd.Series]:
    """Return each cell's code, and each code's normalized text by its first (line, column)."""
    cells = convert_to_text(pd.concat([column for _, column in columns.items()], ignore_index=True))
    text = cells.drop_duplicates().str.lower().str.replace("−", "-")
    text = text.str.replace("[ \u00a0\u202f]+%", "%", regex=True)
    text = text.str.replace("(\\d)[ \u00a0\u202f'’](\\d{3})", r"\1\2", regex=True)
    column_indices, row_indices = np.divmod(text.index, len(columns))
    text.index = [columns.index[row_indices], columns.columns.astype(str)[column_indices]]
    return pd.factorize(cells)[0].reshape(columns.shape, order="F"), text


def _infer_decimal_mark(text: pd.Series, parsed: pd.DataFrame) -> str:
    """Return the decimal mark of `text`, given the table's columns that were `parsed` with "."."""
    has_point = text.str.fullmatch(_UNAMBIGUOUS_NUMBER.format(decimal="[.]", thousands=",")).any()
    if has_point or (parsed % 1 > 0).any(axis=None):
        return "."
    # Spreadsheets separate cells with semicolons in locales where the decimal mark is a comma.
    has_semicolons = parsed.attrs.get("separator") == ";"
    comma = ".*,.*" if has_semicolons else _UNAMBIGUOUS_NUMBER.format(decimal=",", thousands="[.]")
    if text.str.fullmatch(rf"{comma}|[-+]?\d+(\.\d{{3}}){{2,}}%?").any():
        return ","
    if not has_semicolons or text.str.fullmatch(r"\d{3}").any():
        thousands, decimal = ".," if has_semicolons else ",."
        reject_cells(
            text.str.fullmatch(_GROUPED_NUMBER.format(decimal=decimal, thousands=thousands)),
            text,
            f"could have a decimal mark or a thousands separator; remove the {thousands!r}",
        )
    return "."


def _parse_text(text: pd.Series, decimal: str) -> Floats:
    """Convert normalized `text` to floats, ignoring percent signs."""
    thousands = "." if decimal == "," else ","
    is_grouped = text.str.fullmatch(_GROUPED_NUMBER.format(decimal=decimal, thousands=thousands))
    digits = text.mask(is_grouped, text.str.replace(thousands, "")).str.removesuffix("%")
    is_special = text.isin(list(SPECIAL_VALUES))
    is_number = digits.str.fullmatch(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?")
    reject_cells(~(is_number | is_special), text, f"is not a number with decimal mark {decimal!r}")
    digits = digits.str.replace(decimal, ".").mask(is_special, text[is_special].map(SPECIAL_VALUES))
    return digits.astype("float64[pyarrow]").to_numpy(float)
