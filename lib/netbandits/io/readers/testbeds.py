"""Parse testbeds that write one file per slot: TutorNet snapshots, and square matrices."""

import collections
import itertools
import re
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import parse_numbers
from netbandits.io.readers.files import prefix_errors
from netbandits.io.readers.gaps import replace_lost_probes
from netbandits.io.readers.long_form import LongForm, stack_grid, validate_size
from netbandits.io.readers.table import parse_table
from netbandits.jit.arrays import Floats, Ints

MAX_RATIO = 1.1  # duplicate packets raise real counts up to 106%; these are read as 1
_FIRST_CHANNEL = 11  # of IEEE 802.15.4's 2.4 GHz band, which TutorNet's files number from 0
_TUTORNET_LINE = re.compile(r"\nl(\d+), *(\d+) *=(.*)")


def is_tutornet(content: object) -> bool:
    """Return whether `content` is text with a line ``l<source>,<channel>=``."""
    return isinstance(content, str) and bool(_TUTORNET_LINE.search(f"\n{content[:100_000]}"))


def parse_testbed(
    files: list[tuple[str, str]], kind: str | None, lost: float | None
) -> tuple[LongForm, str]:
    """Return the measurements in `files`, which are (name, text) pairs, and their kind."""
    has_snapshots = any(is_tutornet(text) for _, text in files[:3])
    kind = kind or ("delivery" if has_snapshots else "cost")
    times = _parse_timestamps(files) if has_snapshots else None
    files = _sort_by_number(files) if times is None else [files[i] for i in times.argsort()]
    arrays: list[Floats] = []
    node_numbers: dict[str | int, int] = {}
    for name, text in files:
        with prefix_errors(name):
            if has_snapshots:
                arrays.append(_parse_snapshot(text, node_numbers))
            else:
                arrays.append(_parse_matrix(text, len(arrays[0]) if arrays else None, kind))
        validate_size(len(files), arrays[-1].size)
    grid = _combine_arrays(arrays)
    grid = grid if times is None else grid.set_axis(times.sort_values())
    return stack_grid(replace_lost_probes(grid, kind, lost)), kind


def _parse_timestamps(files: list[tuple[str, str]]) -> pd.DatetimeIndex | None:
    """Return the time in each file's ``t=`` line, or None if no file has one."""
    matches = [re.search(r"(?m)^t=(.*\S)", text[:200]) for _, text in files]
    if not any(matches):
        return None
    if untimed := [name for (name, _), match in zip(files, matches, strict=True) if not match]:
        raise ValueError(
            f"{format_items(untimed)} has no t= line, but others do, so its time is unknown"
        )
    timestamps = [match[1] for match in matches if match]
    return pd.to_datetime(timestamps, format="%Y-%m-%d_%H.%M.%S").rename("time")


def _sort_by_number(files: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Sort `files` by the numbers in their names."""
    by_number: dict[tuple[int, ...], tuple[str, str]] = {}
    for name, text in files:
        key = tuple(map(int, re.findall(r"\d+", PurePosixPath(name).name)))
        if not key and len(files) > 1:
            raise ValueError(f"{name} has no number in its name, so its slot is unknown")
        if key in by_number:
            raise ValueError(f"{by_number[key][0]} and {name} have the same number in their names")
        by_number[key] = name, text
    return [by_number[key] for key in sorted(by_number)]


def _combine_arrays(arrays: list[Floats]) -> pd.DataFrame:
    """Return one row per (source, target[, channel]) array, padded with NaN, without self-links."""
    shape = np.max([array.shape for array in arrays], axis=0)
    validate_size(len(arrays), int(shape.prod()))
    padded = np.full((len(arrays), *shape), np.nan)
    for row, array in zip(padded, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    levels = [range(a, a + size) for a, size in zip((0, 0, _FIRST_CHANNEL), shape, strict=False)]
    links = pd.MultiIndex.from_product(levels, names=["source", "target", "channel"][: len(shape)])
    is_link = links.codes[0] != links.codes[1]
    values = padded.reshape(len(arrays), -1)[:, is_link]
    return pd.DataFrame(values, columns=links[is_link], copy=False)


def _parse_snapshot(text: str, node_numbers: dict[str | int, int]) -> Floats:
    """Return a TutorNet file's delivery ratios; shape (source, target, channel).

    Its lines are ``l<source>,<channel>=<percent to node 0>,...``. The ``n=`` line is sometimes
    missing or wrong, so it is not used. `node_numbers` is updated by `_number_nodes`.
    """
    rows = _TUTORNET_LINE.findall(f"\n{text}")
    if not rows:
        raise ValueError("the file has no l<source>,<channel>= lines")
    sources, channels = (np.array([int(row[i]) for row in rows]) for i in (0, 1))
    lines = [row[2].strip().rstrip(",") for row in rows]
    lengths = np.array([line.count(",") for line in lines])
    for row in np.flatnonzero(lengths != lengths[0])[:1]:
        raise ValueError(f"line l{sources[row]},{channels[row]} differs in length from the first")
    percents = np.loadtxt(lines, delimiter=",", ndmin=2)
    for row, _ in np.argwhere(~((percents >= 0) & (percents <= 100 * MAX_RATIO)))[:1]:
        raise ValueError(f"line l{sources[row]},{channels[row]} has a value outside 0 to 100")
    n_nodes = max(int(sources.max()) + 1, percents.shape[1])
    validate_size(n_nodes, percents.shape[1] * (int(channels.max()) + 1))
    nodes = _number_nodes(text, n_nodes, node_numbers)
    sources, targets = nodes[sources], nodes[: percents.shape[1]]
    ratios = np.full((len(rows), targets.max() + 1), np.nan)
    ratios[:, targets] = np.minimum(percents / 100, 1)
    snapshot = np.full((sources.max() + 1, targets.max() + 1, channels.max() + 1), np.nan)
    snapshot[sources, :, channels] = ratios
    return snapshot


def _number_nodes(text: str, n_nodes: int, node_numbers: dict[str | int, int]) -> Ints:
    """Return the number in the trace of each node id in one file.

    `node_numbers` maps the addresses in earlier files to numbers, and gains this file's. The first
    file with addresses keeps its ids, as does any node without an address of its own.
    """
    lines = re.findall(r"\na(\d+) *= *(?:0x)?0*(\S+)", f"\n{text.lower()}")
    counts = collections.Counter(address for _, address in set(lines))
    addresses = {int(node): address for node, address in lines if counts[address] == 1}
    has_earlier_addresses = any(isinstance(key, str) for key in node_numbers)
    unused = itertools.count(max(node_numbers.values(), default=-1) + 1)
    keys = [addresses.get(node, node) for node in range(n_nodes)]
    for node, key in enumerate(keys):
        if key not in node_numbers:
            node_numbers[key] = next(unused) if has_earlier_addresses and key != node else node
    nodes = [node_numbers[key] for key in keys]
    if len(set(nodes)) < n_nodes:
        raise ValueError("nodes are renumbered, so each needs an a<id>= line with its own address")
    return np.array(nodes)


def _parse_matrix(text: str, expected_size: int | None, kind: str) -> Floats:
    """Return a square matrix of values from row to column. A cost of 0 becomes a gap."""
    if not text.strip():
        raise ValueError("the file is empty")
    separator = next((mark for mark in ";\t," if mark in text), None)
    try:
        matrix = np.loadtxt(text.split("\n"), delimiter=separator, ndmin=2)
    except ValueError:  # the slower table parser handles decimal commas, and locates errors
        width = len(text.strip("\n").partition("\n")[0].split(separator))
        values = parse_numbers(parse_table(text, [f"column {i + 1}" for i in range(width)]))
        trailing = values.iloc[:, len(values) :]  # from separators at the ends of lines
        matrix = values.drop(columns=trailing.columns[trailing.isna().all()]).to_numpy()
    size = expected_size or len(matrix)
    if matrix.shape != (size, size):
        raise ValueError(f"expected a matrix of shape {(size, size)}, got {matrix.shape}")
    return np.where(matrix == 0, np.nan, matrix) if kind == "cost" else matrix
