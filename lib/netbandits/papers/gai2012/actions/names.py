"""Match the names in a file or a mapping to an action set's links."""

import collections
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
lazy import networkx as nx

from netbandits.core.validation import format_items
from netbandits.jit.arrays import Ints

_SEPARATORS = re.compile(r"(?:<?-+>|[-–—→↔_,;:|/\s()\[\]'\"])+")


def _flatten_name(name: Any) -> tuple[str, ...]:
    """Return the parts of a name, which may be nested tuples, as strings."""
    if isinstance(name, tuple):
        return tuple(part for item in name for part in _flatten_name(item))
    return (str(name).strip(),)


def normalize_name(name: Any) -> str:
    """Map ``("A", 1)``, ``"a-1"``, ``"A -> 1"`` and ``"('A', 1)"`` to the same string."""
    text = unicodedata.normalize("NFC", " ".join(_flatten_name(name)))
    return _SEPARATORS.sub(" ", text).strip().casefold()


def split_name(name: Hashable) -> tuple[Hashable, Hashable]:
    """Split a link's name in two; the first part of (source, target, channel) is a pair."""
    if isinstance(name, tuple):
        return (name[0] if len(name) == 2 else name[:-1]), name[-1]
    for separator in (r"<?-+>|[→↔]", r"[-–—]+", r"[,;:|/]", "_", r"\s+"):
        parts = [part.strip(" '\"") for part in re.split(separator, str(name).strip("()[] "))]
        if len(parts) == 2:
            return parts[0], parts[1]
    raise ValueError(f"{name!r} does not name a link by two parts, as 'A-B' does")


def locate_links(
    actions: Any,
    names: Sequence[Hashable],
    description: str,
    allow_extra: bool,
    allow_missing: bool = False,
) -> Ints:
    """Return the index in `names` of each link of `actions`, or -1 where it is absent.

    Names are matched exactly, then as text, then ignoring case and punctuation. A name that
    matches two links is an error, and so are two names for one link.

    Parameters
    ----------
    description
        Names the data in errors.
    allow_extra
        Whether `names` may include some that match no link.
    allow_missing
        Whether any link may be absent. By default only links that are in no action may be.
    """
    candidates = []
    for link, alias in zip(actions.links, actions.get_aliases(), strict=True):
        spellings = _list_spellings(link) if hasattr(actions, "nodes") else [link]
        if actions.undirected:
            spellings += _list_spellings(reverse_link(link))
        candidates.append(spellings if alias is None else [*spellings, alias])
    indices = _match_names(actions.links, candidates, names, description)
    missing = [] if allow_missing else actions.names(np.flatnonzero((indices < 0) & actions.usable))
    extra = [names[i] for i in np.setdiff1d(np.arange(len(names)), indices).tolist()]
    if missing or (extra and not allow_extra):
        problems = [f"has nothing for links {format_items(missing)}"] if missing else []
        problems += [f"has {format_items(extra)}, which name no link"] if extra else []
        raise ValueError(f"{description} {', and '.join(problems)}")
    return indices


def locate_directions(graph: nx.Graph, names: Sequence[Hashable], description: str) -> Ints:
    """Return the index in `names` of each direction of each edge of an undirected `graph`.

    The shape is (n_edges, 2): the direction in ``graph.edges``, then its reverse. A direction with
    no name of its own takes that of the edge's ``link`` attribute, or else of the other direction.
    An edge with no name has -1.
    """
    links, candidates = [], []
    for link, (*_, alias) in zip(graph.edges, graph.edges(data="link"), strict=True):
        reverse = reverse_link(link)
        links += [link, reverse, link]
        spellings = _list_spellings(link), [] if reverse == link else _list_spellings(reverse)
        is_distinct = alias is not None and normalize_name(alias) not in map(
            normalize_name, spellings[1]
        )
        candidates += [*spellings, [alias] if is_distinct else []]
    indices = _match_names(links, candidates, names, description).reshape(-1, 3)
    indices = np.where(indices[:, :2] < 0, indices[:, 2:], indices[:, :2])
    return np.where(indices < 0, indices[:, ::-1], indices)


def reverse_link(link: Any) -> tuple[Hashable, ...]:
    """Swap an edge's source and target, and keep its multigraph key."""
    return link[1], link[0], *link[2:]


def _list_spellings(link: Any) -> list[Hashable]:
    """Return an edge's valid names. Its multigraph key may be omitted if that is unambiguous."""
    return [link, link[:2]] if len(link) == 3 else [link]


def _match_names(
    links: Sequence[Hashable],
    candidates: Sequence[Iterable[Hashable]],
    names: Sequence[Hashable],
    description: str,
) -> Ints:
    """Return the index in `names` of one of each link's `candidates`, or -1."""
    indices = np.full(len(links), -1)
    unmatched = dict(enumerate(names))
    normalizers: list[Callable[[Any], Hashable]] = [
        lambda name: name,
        _flatten_name,
        normalize_name,
    ]
    for normalize in normalizers:
        if not unmatched or (indices >= 0).all():
            break
        links_by_name = collections.defaultdict(set)
        for link in np.flatnonzero(indices < 0).tolist():
            for spelling in candidates[link]:
                links_by_name[normalize(spelling)].add(link)
        for index, name in list(unmatched.items()):
            matches = sorted(links_by_name.get(normalize(name), ()))
            if len({links[link] for link in matches}) > 1:
                ambiguous = format_items(links[link] for link in matches)
                raise ValueError(f"{name!r} in {description} could be links {ambiguous}")
            for link in matches[:1]:
                if indices[link] >= 0:
                    raise ValueError(
                        f"{description} has both {names[indices[link]]!r} and {name!r} for link "
                        f"{links[link]!r}; keep one, or route on graph.to_directed()"
                    )
                indices[link] = index
                del unmatched[index]
    return indices
