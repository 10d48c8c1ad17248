"""Build a routing, allocation or spanning-tree environment from a graph, a trace or chains."""

import collections
import itertools
import random
import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import pandas as pd

from netbandits.core.trial import Trial
from netbandits.core.validation import format_items
from netbandits.extensions.traces.fitting import ChainTable, StateValues, delay_chains
from netbandits.extensions.traces.replay import TraceLinks, compute_expected_transmissions
from netbandits.papers.gai2012.actions.graphs import find_node
from netbandits.papers.gai2012.actions.matchings import Matchings
from netbandits.papers.gai2012.actions.names import (
    locate_directions,
    normalize_name,
    reverse_link,
    split_name,
)
from netbandits.papers.gai2012.actions.paths import Paths
from netbandits.papers.gai2012.actions.trees import SpanningTrees
from netbandits.papers.gai2012.markov import MarkovLinks

TASKS = ("route", "allocate", "span")
_MAX_SAMPLED_SLOTS = 2_000

type LinkData = pd.DataFrame | ChainTable


def environment_for(
    task: str,
    graph: nx.Graph | None = None,
    trace: pd.DataFrame | None = None,
    chains: ChainTable | None = None,
    source: Hashable = "",
    target: Hashable = "",
    hold: int = 1,
    channel: Hashable = "",
    users: str | Sequence[Hashable] = "",
    retry_limit: int = 4,
    directed: bool = False,
) -> tuple[MarkovLinks | TraceLinks, nx.Graph | None]:
    """Return the environment for `task`, and its graph (None for "allocate").

    Values come from `trace`, or `chains`, or else the links' lengths. Chains with no values have a
    reward of 1 in state 1, or a cost of 0.1 in state 1 and 1 in state 0. With no `graph`, the links
    are those that the data name, and are directed only if `directed` or
    ``trace.attrs["directed"]`` is true. Each direction of an undirected link uses its own data, if
    there are any; for "span", a trace's two directions are averaged. Notebook 11 describes the
    other parameters.
    """
    if task not in TASKS:
        raise ValueError(f"task is {task!r}; it must be one of {TASKS}")
    if trace is not None and chains is not None:
        raise ValueError("pass trace or chains, not both")
    if graph is not None and not isinstance(graph, nx.Graph):
        raise TypeError(f"graph is a {type(graph).__name__}; pass the result of read_topology")
    data = chains if trace is None else trace
    attributes = {} if trace is None else trace.attrs
    kind = getattr(chains.values, "kind", None) if chains else attributes.get("kind")
    _validate_task_options(task, kind, channel, users)
    if task == "allocate":
        graph = None
        actions: Any = _build_matchings(_get_link_names(data), users)
    else:
        data = None if data is None else _select_channel(data, channel)
        if graph is None:
            is_directed = (directed or attributes.get("directed", False)) and task == "route"
            graph = _build_graph(_get_link_names(data), is_directed)
        if graph.is_directed():
            _warn_of_unused_directions(graph, _get_link_names(data))
        elif _get_link_names(data):
            graph, data = _assign_directions(task, graph, data)
        if task == "span":
            actions = SpanningTrees(graph)
        else:
            actions = Paths(graph, *_resolve_endpoints(graph, source, target))
    counts_transmissions = task != "allocate" and kind == "delivery"
    if isinstance(data, pd.DataFrame):
        limit = retry_limit if counts_transmissions else None
        return TraceLinks(actions, data, hold, retry_limit=limit), graph
    table = data or delay_chains(graph)
    values: Any = table.values or ((0, 1) if task == "allocate" else (1, 0.1))
    if counts_transmissions:
        values = {
            name: compute_expected_transmissions(ratios, retry_limit)
            for name, ratios in values.items()
        }
    return MarkovLinks(actions, table.transitions, values), graph


def _validate_task_options(
    task: str, kind: str | None, channel: Hashable, users: str | Sequence[Hashable]
) -> None:
    """Raise if the data's `kind`, or `channel` or `users`, does not apply to `task`."""
    if task == "allocate" and kind == "cost":
        raise ValueError(
            "task allocate seeks the largest total, but the data are costs; pass rewards or "
            "delivery ratios, such as 1 - loss"
        )
    if task != "allocate" and kind == "reward":
        raise ValueError(
            f"task {task} seeks the least total, but the data are rewards, where higher is better; "
            "pass costs such as delays, or delivery ratios"
        )
    if task == "allocate" and channel != "":
        raise ValueError(
            f"channel is {channel!r}, but task allocate uses every channel; leave channel empty"
        )
    if task != "allocate" and len(users):
        raise ValueError(f"users is for task allocate, but task is {task}")


def _get_link_names(data: LinkData | None) -> list[Hashable]:
    """Return the names of the links in a trace or a chain table, in order."""
    if data is None:
        return []
    return list(data.transitions if isinstance(data, ChainTable) else data.columns)


def _select_channel(data: LinkData, channel: Hashable) -> LinkData:
    """Return the data of one `channel`, with the channel removed from the link names."""
    if "channel" not in (data.key if isinstance(data, ChainTable) else data.columns.names):
        if channel != "":
            raise ValueError(f"channel is {channel!r}, but the data have no channels")
        return data
    if not isinstance(data, ChainTable):
        channel = _find_channel(data.columns.unique("channel").tolist(), channel)
        return data.xs(channel, level="channel", axis=1)
    parts = {name: split_name(name) for name in data.transitions}
    channel = _find_channel(list(dict.fromkeys(label for _, label in parts.values())), channel)
    old_names = {link: name for name, (link, label) in parts.items() if label == channel}
    return _select_chains(data, old_names, data.key[:-1])


def _find_channel(channels: list[Hashable], channel: Hashable) -> Hashable:
    """Return the one of `channels` that matches `channel`. An empty `channel` matches all."""
    matches = [
        name
        for name in channels
        if channel == "" or normalize_name(name) == normalize_name(channel)
    ]
    if len(matches) != 1:
        raise ValueError(
            f"channel is {channel!r}, but the data have channels {format_items(channels, 16)}; "
            "name one of them as channel"
        )
    return matches[0]


def _select_chains(
    chains: ChainTable, old_names: dict[Any, Hashable], key: tuple[str, ...]
) -> ChainTable:
    """Return a table of the chains in `old_names`, which maps new names to names in `chains`."""
    values = chains.values and StateValues(
        {new: chains.values[old] for new, old in old_names.items()},
        getattr(chains.values, "kind", None),
    )
    return ChainTable({new: chains.transitions[old] for new, old in old_names.items()}, values, key)


def _warn_of_unused_directions(graph: nx.DiGraph, names: list[Hashable]) -> None:
    """Warn if `names` includes the reverse of a one-way link."""
    normalized_names = set(map(normalize_name, names))
    absent_arcs = [(v, u) for u, v in graph.edges() if not graph.has_edge(v, u)]
    if unused := [arc for arc in absent_arcs if normalize_name(arc) in normalized_names]:
        warnings.warn(
            f"the topology is directed and has no links {format_items(unused)}, so their data are "
            "not used",
            stacklevel=3,
        )


def _assign_directions(task: str, graph: nx.Graph, data: Any) -> tuple[nx.Graph, LinkData]:
    """Match `data` that have both directions of a link to the undirected `graph`.

    For "route", each link becomes two arcs, and an arc with no data uses those of its reverse. For
    "span", a trace's two directions are averaged. Other data are returned unchanged.
    """
    names, is_trace = _get_link_names(data), isinstance(data, pd.DataFrame)
    indices = locate_directions(graph, names, "the trace" if is_trace else "the chain table")
    if (indices[:, 0] == indices[:, 1]).all() or (task == "span" and not is_trace):
        return graph, data
    if task == "span":
        forward, backward = indices[indices[:, 0] >= 0].T
        return graph, (data.iloc[:, forward] + data.iloc[:, backward].to_numpy()) / 2
    arc_indices: dict[Hashable, int] = {}
    for link, (forward, backward) in zip(graph.edges, indices.tolist(), strict=True):
        if forward >= 0:
            arc_indices |= {link: forward, reverse_link(link): backward}
    if is_trace:
        columns = data.iloc[:, list(arc_indices.values())]
        return graph.to_directed(), columns.set_axis(pd.Index(list(arc_indices)), axis=1)
    # Unmatched chains are kept, so that `MarkovLinks` reports them.
    unmatched = set(range(len(names))) - set(arc_indices.values())
    old_names = {arc: names[i] for arc, i in arc_indices.items()}
    old_names |= {names[i]: names[i] for i in unmatched}
    return graph.to_directed(), _select_chains(data, old_names, data.key)


def _build_matchings(names: list[Hashable], selection: str | Sequence[Hashable]) -> Matchings:
    """Return the matchings over the (user, channel) pairs in `names`.

    A non-empty `selection` restricts the users. It is a sequence, or a comma-separated string.
    """
    if not names:
        raise ValueError("allocation needs a trace or a table of chains, named by user and channel")
    pairs = list(map(split_name, names))
    users, channels = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    if selection:
        users_by_name = {normalize_name(user): user for user in users}
        # A comma within parentheses is part of a name.
        selected = (
            re.split(r",(?![^()]*\))", selection) if isinstance(selection, str) else selection
        )
        if unknown := [user for user in selected if normalize_name(user) not in users_by_name]:
            raise ValueError(
                f"users {format_items(unknown)} are not in the data, which has "
                f"{format_items(users)}"
            )
        users = [users_by_name[normalize_name(user)] for user in selected]
    forbidden = set(itertools.product(users, channels)) - set(pairs)
    return Matchings(users, channels, forbidden=forbidden)


def _build_graph(names: list[Hashable], is_directed: bool) -> nx.Graph:
    """Return the graph whose edges are the links in `names`."""
    if not names:
        raise ValueError("pass a topology, or data whose links are named by their two endpoints")
    digraph = nx.DiGraph(list(map(split_name, names)))
    return digraph if is_directed else nx.Graph(digraph)


def _resolve_endpoints(
    graph: nx.Graph, source: Hashable, target: Hashable
) -> tuple[Hashable, Hashable]:
    """Return `source` and `target`. An empty one becomes the node farthest from the other."""
    if source == "":
        component = max(nx.connected_components(nx.Graph(graph)), key=len)
        start = min(component, key=str) if target == "" else find_node(graph, target, "target")
        source = _find_farthest_node(graph.reverse() if graph.is_directed() else graph, start)
    source = find_node(graph, source, "source")
    return source, _find_farthest_node(graph, source) if target == "" else target


def _find_farthest_node(graph: nx.Graph, start: Hashable) -> Hashable:
    """Return the node with the most hops from `start`. Ties are broken by name."""
    hop_counts = nx.single_source_shortest_path_length(graph, start)
    return max(hop_counts, key=lambda node: (hop_counts[node], str(node)))


def in_order(actions: Any, links: Sequence[int]) -> pd.DataFrame:
    """Return an action's `links`, one per row. A path is ordered from its source to its target.

    In a multigraph, the columns ``key`` and ``link`` give each link's key and ``link`` attribute.
    """
    names = actions.names(links)
    if isinstance(actions, Matchings):
        return pd.DataFrame(names, columns=["user", "channel"])
    hops = [name[:2] for name in names]
    links_by_endpoints = {frozenset(hop): link for hop, link in zip(hops, links, strict=True)}
    if isinstance(actions, Paths):
        hops = list(
            itertools.pairwise(nx.shortest_path(nx.Graph(hops), actions.source, actions.target))
        )
    table = pd.DataFrame(hops, columns=["source", "target"])
    if len(names[0]) == 3:
        ordered_links = [links_by_endpoints[frozenset(hop)] for hop in hops]
        table["key"] = [actions.links[link][2] for link in ordered_links]
        table["link"] = pd.Series(
            [actions.get_aliases()[link] for link in ordered_links], dtype=object
        )
    return table.dropna(axis=1, how="all")


def described(actions: Any, links: Sequence[int]) -> str:
    """Format an action's `links` as one line, which also identifies each parallel link."""
    rows = in_order(actions, links).iloc[:, :2].astype(str).to_numpy().tolist()
    if isinstance(actions, Matchings):
        return ", ".join(map(" on ".join, rows))
    if isinstance(actions, Paths):
        line = " → ".join([rows[0][0], *(end for _, end in rows)])
    else:
        line = ", ".join(map("–".join, rows))
    names_by_endpoints = collections.defaultdict(list)
    for name in actions.links:
        names_by_endpoints[name[:2]].append(name)
    for link, name in zip(links, actions.names(links), strict=True):
        if len(parallel := names_by_endpoints[name[:2]]) > 1:
            alias = actions.get_aliases()[link]
            line += f"; {name[0]}–{name[1]} by link {parallel.index(name) + 1} of {len(parallel)}"
            line += "" if alias is None else f" ({alias})"
    return line


def most_played(trial: Trial, horizon: int) -> list[int]:
    """Play `trial`, and return the link numbers of its most frequent action.

    Actions are counted in a random sample of at most 2,000 slots: from the entire `horizon` for a
    trace, and otherwise from its last quarter.
    """
    start = 0 if isinstance(trial.env, TraceLinks) else 3 * horizon // 4
    slots = random.Random(0).sample(range(start, horizon), min(horizon - start, _MAX_SAMPLED_SLOTS))
    counts = collections.Counter(
        tuple(sorted(trial.play(slot - trial.t).step()[0].tolist())) for slot in sorted(slots)
    )
    return list(counts.most_common(1)[0][0])
