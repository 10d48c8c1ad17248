"""Plots of networks, allocations, CLRMR's blocks, and fitted chains."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from netbandits.core.validation import format_value
from netbandits.extensions.traces.fitting import ChainTable
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.matchings import Matchings
from netbandits.papers.gai2012.chains import stationary_distribution
from netbandits.papers.gai2012.clrmr import STAGES
from netbandits.plots import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, escape_label, legend

_MAX_LABELS = 30
# The description, colour and marker of each of CLRMR's `STAGES`.
_STAGE_STYLES = (
    ("recorded", PINK, "s"),
    ("waiting for ζ", ORANGE, "s"),
    ("recorded", BLUE, "s"),
    ("back at ζ", BLACK, "|"),
)


def _compute_layout(graph: nx.Graph) -> dict[Hashable, Any]:
    """Return each node's ``pos`` attribute, or else the mean position of its neighbours.

    If no node has that attribute, the layout is force-directed.
    """
    positions = {
        node: np.array(pos, float) for node, pos in graph.nodes(data="pos") if pos is not None
    }
    simple_graph = nx.Graph(graph.edges())
    simple_graph.add_nodes_from(graph)
    if not positions:
        if len(simple_graph) <= 100 and nx.is_connected(simple_graph):
            return nx.kamada_kawai_layout(simple_graph)
        return nx.spring_layout(simple_graph, iterations=20, seed=0)
    centroid = np.mean(list(positions.values()), axis=0)
    for layer in list(nx.bfs_layers(simple_graph, list(positions)))[1:]:
        for node in layer:
            positions[node] = np.mean(
                [positions[other] for other in simple_graph[node] if other in positions], axis=0
            )
    return {node: positions.get(node, centroid) for node in graph}


def plot_network(
    graph: nx.Graph,
    ax: Axes,
    chosen: Sequence[Any] = (),
    pos: Mapping[Hashable, Any] | None = None,
    label: str = "chosen",
) -> None:
    """Plot `graph`, and highlight the links named in `chosen`.

    In a graph of more than 30 nodes, only the nodes of `chosen` are labelled, if they are at most
    30.
    """
    for link in chosen:
        if not isinstance(link, tuple) or not graph.has_edge(*link[:2]):
            raise ValueError(
                f"chosen has {format_value(link)}; pass links' names, as actions.names(links) "
                "returns them"
            )
    positions = pos or _compute_layout(graph)
    segments = [(positions[u], positions[v]) for u, v in graph.edges()]
    ax.add_collection(LineCollection(segments, colors=GREY, linewidths=0.7, alpha=0.6))
    segments = [(positions[link[0]], positions[link[1]]) for link in chosen]
    if segments:
        ax.add_collection(
            LineCollection(segments, colors=GREEN, linewidths=3, label=escape_label(label))
        )
        legend(ax)
    x, y = np.transpose([positions[node] for node in graph])
    ax.scatter(x, y, s=min(30, 1500 / len(graph)), c=BLUE, zorder=3)
    labelled_nodes = (
        graph
        if len(graph) <= _MAX_LABELS
        else dict.fromkeys(node for link in chosen for node in link[:2])
    )
    for node in labelled_nodes if len(labelled_nodes) <= _MAX_LABELS else ():
        ax.annotate(
            escape_label(node),
            positions[node],
            (4, 4),
            textcoords="offset points",
            size=7.5,
            bbox={"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.7},
            zorder=1,
        )
    ax.margins(0.1)
    ax.set_axis_off()


def plot_allocation(actions: Matchings, means: ArrayLike, chosen: ArrayLike, ax: Axes) -> None:
    """Plot the bipartite graph of users and channels.

    Links with higher `means` are darker, and the link numbers in `chosen` are green.
    """
    (user_count, channel_count), means = actions.shape, np.asarray(means, float)
    user_xs, channel_xs = np.linspace(0.1, 0.9, user_count), np.linspace(0, 1, channel_count)
    segments = np.array([((top, 1), (bottom, 0)) for top in user_xs for bottom in channel_xs])
    scaled_means = (means - means.min()) / (np.ptp(means) or 1)
    colors = [(0.2, 0.2, 0.2, 0.04 + 0.45 * mean**2) for mean in scaled_means[actions.usable]]
    ax.add_collection(LineCollection(list(segments[actions.usable]), colors=colors, linewidths=0.8))
    ax.add_collection(
        LineCollection(
            list(segments[actions.validate_links(chosen, "chosen")]), colors=GREEN, linewidths=3
        )
    )
    for xs, y, names, title, color in (
        (user_xs, 1, actions.users, "user", BLUE),
        (channel_xs, 0, actions.channels, "channel", ORANGE),
    ):
        ax.scatter(xs, np.full(len(xs), y), s=25, c=color, zorder=3)
        stride = len(xs) // _MAX_LABELS + 1
        for x, name in zip(xs[::stride], names[::stride], strict=True):
            text = "→".join(map(str, name)) if isinstance(name, tuple) else name
            ax.text(x, y * 1.14 - 0.07, escape_label(text), ha="center", va="center", size=8)
        ax.text(0.5, y * 1.34 - 0.17, title, ha="center", va="center")
    ax.set(xlim=(-0.05, 1.05), ylim=(-0.24, 1.24))
    ax.set_axis_off()


def plot_blocks(actions: ActionSet, played: Sequence[Any], stages: ArrayLike, ax: Axes) -> None:
    """Plot the links `played` in each slot, coloured by `stages`, which are indices of `STAGES`."""
    plays = [
        (t, link, stage)
        for t, (links, stage) in enumerate(zip(played, np.asarray(stages), strict=True), 1)
        for link in links
    ]
    slots, links, stage_indices = np.array(plays).T
    distinct_links, rows = np.unique(links, return_inverse=True)
    for index, (description, color, marker) in enumerate(_STAGE_STYLES):
        if (mask := stage_indices == index).any():
            label = f"{STAGES[index]}: {description}"
            ax.scatter(slots[mask], rows[mask], s=28, c=color, marker=marker, label=label)
    names = [
        alias or name for alias, name in zip(actions.get_aliases(), actions.links, strict=True)
    ]
    ax.set_yticks(
        range(len(distinct_links)), [escape_label(names[link]) for link in distinct_links]
    )
    ax.set(xlabel="slot in the interval", ylabel="link played")
    legend(ax, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))


def plot_fit(
    trace: pd.DataFrame, chains: ChainTable, ax: Axes, lags: int = 20, label: str = "the trace"
) -> None:
    """Plot the autocorrelation of `trace` and of the fitted `chains`, up to `lags` rows.

    Both curves are means over the links that vary. If the trace's curve stays higher, it has long
    memory or drift. If it drops at lag 1 and then levels off, the states are observed with noise.
    """
    varying = trace.loc[:, trace.max() > trace.min()]
    if varying.empty or chains.values is None:
        raise ValueError("plot_fit needs a trace with links that vary, and chains with values")
    centered = (varying - varying.mean()).to_numpy()
    lag_range = range(min(lags, len(trace) - 1) + 1)
    covariances = np.array(
        [np.einsum("ti,ti->i", centered[lag:], centered[: len(trace) - lag]) for lag in lag_range]
    )
    empirical = covariances / covariances[0]
    matrices = np.array([chains.transitions[name] for name in varying])
    values = np.array([chains.values[name] for name in varying])
    stationary = stationary_distribution(matrices)
    # With d the deviations from the mean, the covariance at lag k is Σ stationary * d * (P^k d).
    forecasts = deviations = values - (stationary * values).sum(axis=1, keepdims=True)
    fitted = []
    for _ in lag_range:
        fitted.append(
            (stationary * deviations * forecasts).sum(axis=1)
            / (stationary * deviations**2).sum(axis=1)
        )
        forecasts = np.einsum("lij,lj->li", matrices, forecasts)
    quartiles = np.percentile(empirical, [25, 75], axis=1)
    ax.fill_between(lag_range, *quartiles, color=BLUE, alpha=0.17, lw=0)
    ax.plot(lag_range, empirical.mean(axis=1), "o-", color=BLUE, ms=3, label=escape_label(label))
    ax.plot(lag_range, np.mean(fitted, axis=1), "--", color=ORANGE, label="fitted chains")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="lag (rows of the trace)", ylabel="autocorrelation")
    legend(ax, title=f"mean of {varying.shape[1]} links; band: interquartile range")
