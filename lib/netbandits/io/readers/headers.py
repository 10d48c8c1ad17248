"""Classify columns by their headers. Only a whole header matches, never a word within one."""

import functools
import re
from collections.abc import Hashable, Iterable
from typing import Any

from netbandits.core.validation import format_items

#: The sets of columns that can name a link, in order of precedence.
LINK_KEYS = (
    ("source", "target", "channel"),
    ("source", "target"),
    ("user", "channel"),
    ("link", "channel"),
    ("link",),
    ("channel",),
)
LINK_ROLES = ("source", "target", "channel", "user", "link")
#: Headers that always have their role. Others, such as u or edge, may be the name of a link.
RESERVED_HEADERS = (*LINK_ROLES, "src", "dst")
UNITS = r"%|pct|percent|[mµun]?s|sec|[kmg]?(?:bps|bits?/s)|dbm?"

_HEADERS_BY_ROLE = {
    "source": "source, src, from, sender, tx, node1, source node, from node, u",
    "target": "target, dst, dest, destination, to, receiver, rx, node2, target node, to node, v",
    "channel": "channel, channels, chan, ch",
    "user": "user",
    "link": "link, edge, link name, link id",
    "time": "time, timestamp, time stamp, datetime, date time, unix time, slot, time slot, "
    "timeslot",
    "time or link": "date, day, t, ts, step, epoch, snapshot",
    "index": ", index, idx, row, id, no, nr, unnamed 0",
}
_HEADERS_BY_KIND = {
    "cost": "cost, delay, latency, rtt, jitter, etx, loss, loss rate, packet loss, "
    "packet loss rate, error rate, ber, bler, per, plr",
    "delivery": "delivery, delivery ratio, packet delivery ratio, pdr, prr, success, success rate",
    "reward": "reward, throughput, goodput, bandwidth",
}
_ROLES = {name: role for role, names in _HEADERS_BY_ROLE.items() for name in names.split(", ")}
_KINDS = {name: kind for kind, names in _HEADERS_BY_KIND.items() for name in names.split(", ")}


@functools.lru_cache(maxsize=4096, typed=True)
def normalize_header(header: Hashable) -> str:
    """Remove a header's case, unit and punctuation: "Time_Stamp (s)" becomes "time stamp"."""
    text = str(header).strip().casefold()
    unit = r"\s*[(\[].*[)\]]$|[ _](s|ms|us|ns|sec|seconds|min|utc|km|m|mi|miles|pct|percent)$"
    return re.sub(r"[\W_]+", " ", re.sub(unit, "", text) or text).strip()


def get_role(header: Hashable) -> str | None:
    """Return the role of a column, such as "source" or "time"; None if it has no known role."""
    return _ROLES.get(normalize_header(header)) if isinstance(header, str) else None


def get_kind(header: Hashable) -> str | None:
    """Return "cost", "reward" or "delivery" for a known header of values, or else None."""
    text = re.sub(rf"[\W_]+(?:{UNITS})\W*$", "", str(header).casefold())
    return _KINDS.get(re.sub(r"[\W_]+", " ", text).strip())


def select_headers(headers: Iterable[Any], *roles: str | None) -> list[Any]:
    """Return the headers that have any of `roles`."""
    return [header for header in headers if get_role(header) in roles]


def find_header(headers: Iterable[Any], name: Any, argument: str) -> Any:
    """Return the header that equals `name`, or else the one that does when both are normalized."""
    matches = [header for header in headers if header == name] or [
        header for header in headers if normalize_header(header) == normalize_header(name)
    ]
    if len(matches) != 1:
        raise ValueError(f"{argument} is {name!r}, but the columns are {format_items(headers)}")
    return matches[0]


def validate_units(units: Iterable[str]) -> None:
    """Raise if the headers of a table's value columns state more than one unit."""
    if len(distinct := {unit.lower() for unit in units if unit}) > 1:
        raise ValueError(
            f"the columns are in different units, {format_items(sorted(distinct))}; use one"
        )
