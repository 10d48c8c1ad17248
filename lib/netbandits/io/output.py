"""Output directories, paths and CSV text for the files that a notebook writes."""

from pathlib import Path
from typing import Any

lazy import pandas as pd

from netbandits.core.directories import PROJECT_DIRECTORY

#: The scales at which a notebook runs. The default output directory of each is ``build/<scale>``.
SCALES = ("quick", "paper", "stored")

# A spreadsheet evaluates a cell that starts with one of these, whether or not it is quoted.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def validate_output_directory(out: str | Path) -> Path:
    """Return `out` as an absolute path, unless writing there would overwrite project files."""
    directory = Path(out).expanduser().resolve()
    is_checkout = (directory / "lib" / "netbandits").is_dir()
    if is_checkout or directory in (PROJECT_DIRECTORY, PROJECT_DIRECTORY / "data"):
        raise ValueError(
            f"out is {str(out)!r}, which holds the committed results; choose another directory"
        )
    return directory


def validate_relative_path(name: str) -> str:
    """Return `name`, unless it could lead out of the directory that it is joined to."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise ValueError(f"name is {name!r}; it must be a relative path with no '..' in it")
    return name


def format_csv(table: pd.DataFrame, index: bool = True) -> bytes:
    """Return `table` as CSV, with an apostrophe before any text that looks like a formula."""
    escaped = (
        pd.DataFrame(table).apply(_escape_column).rename(index=_escape_text, columns=_escape_text)
    )
    escaped = escaped.rename_axis(index=_escape_text, columns=_escape_text)
    return escaped.to_csv(index=index).encode()


def _escape_column(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.map(_escape_text)


def _escape_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
