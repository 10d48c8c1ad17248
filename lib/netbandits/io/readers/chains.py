"""`read_chains`: a table of Markov chains, with one row per link."""

import collections
import re
from typing import Any

import numpy as np
import pandas as pd

from netbandits.core.persistence import PathLike
from netbandits.core.validation import format_items
from netbandits.extensions.traces.fitting import ChainTable, StateValues
from netbandits.io.readers.cells import parse_names, parse_numbers, reject_cells
from netbandits.io.readers.files import prefix_errors, read_files
from netbandits.io.readers.headers import get_kind, normalize_header, select_headers, validate_units
from netbandits.io.readers.links import parse_links
from netbandits.io.readers.table import parse_table
from netbandits.papers.gai2012.chains import check_rows


def read_chains(path: PathLike | pd.DataFrame, *, encoding: str | None = None) -> ChainTable:
    """Read a table of Markov chains.

    Parameters
    ----------
    path
        A file or a DataFrame with the columns p01 and p10, and optionally value0 and value1. Value
        columns such as cost0 or delivery0 also give the values' kind. More states add columns, up
        to p99; the diagonal may be omitted. Links are named by source and target (and channel), by
        user and channel, or by link.
    encoding
        The text encoding, such as "cp1252". By default UTF-8.
    """
    with prefix_errors(path):
        table = parse_table(read_files(path, encoding)[0][1])
        links = parse_links(table)
        if links is None:
            raise ValueError("expected the columns source and target, user and channel, or link")
        aliases = select_headers(table, "link")
        if aliases and len(set(map(frozenset, links.to_numpy().tolist()))) < len(links):
            links = parse_names(table[aliases[0]]).to_frame("link")  # parallel links share ends
        reject_cells(links.duplicated(), links.iloc[:, 0], "names a link that an earlier line did")
        headers, kind = _find_columns(select_headers(table, None))
        n_states = max((int(d) + 1 for key in headers for d in re.findall(r"\d", key)), default=2)
        states = range(n_states)
        transition_keys = [f"p{i}{j}" for i in states for j in states if i != j]
        value_keys = [f"value{i}" for i in states if any("value" in key for key in headers)]
        if missing := [key for key in transition_keys + value_keys if key not in headers]:
            raise ValueError(f"the table has no column {missing[0]}")
        numbers = parse_numbers(table[list(headers.values())]).set_axis(list(headers), axis=1)
        for key, header in headers.items():
            reject_cells(~np.isfinite(numbers[key]), table[header], "is not a finite number")
        entries = numbers.reindex(columns=[f"p{i}{j}" for i in states for j in states])
        given = entries.to_numpy().reshape(-1, n_states, n_states)  # NaN for an omitted diagonal
        rest = 1 - np.nansum(given, axis=2, keepdims=True)
        matrices = np.where(np.isnan(given), np.where(rest > -1e-9, rest.clip(0), rest), given)
        check_rows(matrices, lambda row: f"{links.index.name} {links.index[row]}", "the chain")
    names = links.set_index(list(links)).index.tolist()
    values = StateValues(zip(names, numbers[value_keys].to_numpy(), strict=True), kind)
    transitions = dict(zip(names, matrices, strict=True))
    return ChainTable(transitions, values if value_keys else None, tuple(links.columns))


def _find_columns(headers: list[Any]) -> tuple[dict[str, Any], str | None]:
    """Return the headers by standard name, such as "p01" or "value0", and the values' kind."""
    columns = {}
    by_stem: dict[str, dict[str, re.Match]] = collections.defaultdict(dict)
    for header in map(str, headers):
        if re.fullmatch(r"p\d\d", key := normalize_header(header).replace(" ", "")):
            columns[key] = header
        # A stem, a state and an optional unit: delay0, Delay 1 (ms) or delay0_ms.
        elif match := re.fullmatch(r"(\D+?)[\W_]*(\d)(?:[\W_][\s(\[]*(\D*?)[\s)\]]*)?", header):
            by_stem[match[1].casefold()][f"value{match[2]}"] = match
    known = [stem for stem in by_stem if stem == "value" or get_kind(stem)]
    stems = [
        stem for stem in by_stem if stem in known or {"value0", "value1"} <= set(by_stem[stem])
    ]
    if len(stems) > 1 or stems != known:
        raise ValueError(
            f"the table has columns for {format_items(stems)}; name them value0, value1, ..."
        )
    matches = by_stem[stems[0]] if stems else {}
    validate_units(match[3] for match in matches.values())
    columns |= {key: match.string for key, match in matches.items()}
    return columns, get_kind(stems[0]) if stems else None
