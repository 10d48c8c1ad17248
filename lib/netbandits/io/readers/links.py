"""Find and parse the columns that name each row's link."""

import re

import pandas as pd

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import parse_names, reject_cells
from netbandits.io.readers.headers import (
    LINK_KEYS,
    LINK_ROLES,
    RESERVED_HEADERS,
    get_role,
    normalize_header,
    select_headers,
)


def parse_links(table: pd.DataFrame) -> pd.DataFrame | None:
    """Return the columns that name each row's link, headed by their roles; None if it has none."""
    candidates = [name for name in select_headers(table, *LINK_ROLES) if _has_names(table[name])]
    headers = {get_role(name): name for name in candidates}
    key = next((key for key in LINK_KEYS if set(key) <= set(headers)), ())
    if len(selected := select_headers(candidates, *key)) > len(key):
        raise ValueError(
            f"columns {format_items(selected)} name the same part of a link twice; keep one"
        )
    ends = [h for h in select_headers(candidates, "source", "target") if _is_reserved(h)]
    if ends and key in ((), ("channel",)):
        raise ValueError(
            f"the table has the column {ends[0]!r}, but not both a source and a target"
        )
    if not key:
        return None
    links = pd.DataFrame({role: parse_names(table[headers[role]]) for role in key})
    if "source" in key and not links["source"].dtype == links["target"].dtype == int:
        if links["source"].dtype != links["target"].dtype:
            links = links.astype({"source": str, "target": str})
        nodes = pd.concat([links[end].drop_duplicates() for end in ("source", "target")])
        nodes = nodes.sort_index(kind="stable").drop_duplicates().rename("source or target")
        reject_cells(
            nodes.str.normalize("NFKC").str.casefold().str.rstrip(".\0").duplicated(),
            nodes,
            "is nearly another node's name; use one spelling for one node, or more distinct names",
        )
    return links


def _is_reserved(header: str) -> bool:
    return normalize_header(header) in RESERVED_HEADERS


def _has_names(column: pd.Series) -> bool:
    """Return False if `column` is empty, or holds the fractional values of a link such as u."""
    sample = column.dropna().head(100).tolist()
    fractions = (re.fullmatch(r"-?\d*[.,]0*[1-9]\d*", str(cell)) for cell in sample)
    return bool(sample) and (_is_reserved(column.name) or not any(fractions))
