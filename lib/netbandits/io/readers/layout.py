"""Infer the separator and the header of delimited text."""

import csv
import itertools
import re
from typing import NamedTuple

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import SPECIAL_VALUES
from netbandits.io.readers.headers import LINK_KEYS, get_role

_SEPARATORS = ";\t|, "  # in order of precedence, if two fit equally well
_SAMPLE_LINES = 60  # more than any title block has
_BLANK_LINE = re.compile(r'[\s,;|"#]*|"?sep=.\W*|```.*\s*')
_COMMENT_PREFIX = re.compile(r"\s*#(?![\d,;\t|]|N/A)[# ]*")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(?<!,)([eE][-+]?\d+)?\s?%?")


class Row(NamedTuple):
    """A line of text, split into cells. `line` counts from 1."""

    line: int
    cells: list[str]
    is_comment: bool


def infer_layout(text: str, names: list[str], has_header: bool) -> tuple[str, list[list[str]], int]:
    """Return the separator, the header's rows, and the number of lines above the data.

    Parameters
    ----------
    names
        The column names, if the caller gives them.
    has_header
        Whether the first line is known to be the header.
    """
    lines = enumerate((match[0] for match in re.finditer(r".*\n|.+", text)), 1)
    nonblank = ((number, line) for number, line in lines if not _BLANK_LINE.fullmatch(line))
    sample = list(itertools.islice(nonblank, _SAMPLE_LINES))
    if all(_COMMENT_PREFIX.match(line) for _, line in sample):
        raise ValueError("the file is empty")
    splits = {
        separator: [_split_line(number, line, separator) for number, line in sample]
        for separator in _SEPARATORS
        if separator == ";" or any(separator in line for _, line in sample)
    }
    separator = max(splits, key=lambda mark: _score_separator(splits[mark], mark, len(names)))
    rows = [row for row in splits[separator] if not row.is_comment]
    if names:
        if all(len(row.cells) < len(names) for row in rows):
            raise ValueError(f"columns has {len(names)} names, but no line has that many cells")
        is_same = list(map(str.casefold, rows[0].cells)) == list(map(str.casefold, names))
        is_header = is_same or _has_link_headers(rows[0])
        return separator, [names], rows[0].line if is_header else rows[0].line - 1
    roles = tuple(get_role(row.cells[0]) for row in rows)
    for key in LINK_KEYS:
        # pandas writes a row for each level of a MultiIndex, and one for the index's name.
        if len(key) > 1 and roles[: len(key)] == key:
            height = len(key) + (roles[len(key) : len(key) + 1] == ("time",))
            return separator, [row.cells for row in rows[:height]], rows[height - 1].line
    comments = [row for row in splits[separator] if row.is_comment]
    header = rows[0] if has_header else _find_header_row(rows, comments)
    return separator, [header.cells], header.line


def _split_line(number: int, line: str, separator: str) -> Row:
    comment = _COMMENT_PREFIX.match(line)
    text = line[comment.end() :] if comment else line
    text = text.strip().replace("\t", " ") if separator == " " else text
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell is over the csv module's size limit, so this is not the separator
        cells = [text]
    return Row(number, [cell.strip() for cell in cells], bool(comment))


def _score_separator(rows: list[Row], separator: str, expected_width: int) -> tuple[int, ...]:
    """Return the evidence that `separator` split `rows` correctly, strongest first."""
    data = [row.cells for row in rows if not row.is_comment]
    widths = list(map(len, data))
    width = max(reversed(widths), key=widths.count)
    if width == 1:
        return False, False, False, False, separator == ";"  # commas in one column are decimal
    return (
        width == expected_width,
        any(_has_link_headers(row) and len(row.cells) == width for row in rows),
        any(_NUMBER.fullmatch(cell) for cells in data[len(data) // 2 :] for cell in cells),
        separator != " ",  # spaces also occur in names and dates
        widths.count(width),
    )


def _is_label(cell: str) -> bool:
    """Return whether `cell` is text other than a number, a time or a special value."""
    is_time = re.match(r"\d+([-/.])\w+\1\d\d|(\d+ days? )?\d+:\d\d", cell)
    return not (_NUMBER.fullmatch(cell) or is_time or cell.lower() in SPECIAL_VALUES)


def _has_numbers(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _has_link_headers(row: Row) -> bool:
    """Return whether `row` is a header with source and target, or with user and channel."""
    roles = {get_role(cell) for cell in row.cells if len(cell) > 1}  # u and v could be nodes
    return ({"source", "target"} <= roles or {"user", "channel"} <= roles) and not _has_numbers(row)


def _find_header_row(rows: list[Row], comments: list[Row]) -> Row:
    """Return the first row with link headers, or else the first that is not a title."""
    if header := next(filter(_has_link_headers, rows), None):
        return header
    used = sorted({i for row in rows[len(rows) // 2 :] for i, cell in enumerate(row.cells) if cell})

    def is_title(row: Row) -> bool:
        # A title fills fewer cells than a header, in which only the index may be unnamed.
        filled = {i for i, cell in enumerate(row.cells) if cell}
        return not filled >= set(used[1:]) and len(filled) <= max(2, len(used) / 2)

    first, *rest = list(itertools.dropwhile(is_title, rows)) or rows
    while len(used) == 1 and rest[1:] and _is_label(rest[0].cells[0]):  # titles over one column
        first, *rest = rest
    cell_pairs = zip(first.cells, (rest[0] if rest else first).cells, strict=False)
    if any(_is_label(upper) and not _is_label(lower) for upper, lower in cell_pairs):
        return first
    # The row resembles the data below it. numpy.savetxt writes its header as a comment above.
    for comment in reversed(comments if first is rows[0] else []):
        is_aligned = comment.line < first.line and len(comment.cells) == len(first.cells)
        if is_aligned and (_has_numbers(first) or _has_link_headers(comment)):
            return comment
    labels = [row.cells[0] for row in rest]
    has_index = first is rows[0] and first.cells[0] == "" and len(set(labels)) == len(labels)
    if _has_numbers(first) and not has_index:
        raise ValueError(
            f"line {first.line} holds values, {format_items(first.cells)}; name the columns with "
            "columns=[...], such as columns=['source', 'target', 'weight'], "
            "or pass columns=True if the first line does name them"
        )
    return first
