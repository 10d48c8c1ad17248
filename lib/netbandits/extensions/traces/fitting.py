"""Markov chains for named links: fitted to a trace, or generated from the links' lengths."""

import warnings
import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from netbandits.core.validation import (
    format_items,
    validate_finite_array,
    validate_integer,
    validate_number,
    validate_positive,
)
from netbandits.jit.arrays import Floats, Ints, Seed
from netbandits.papers.gai2012.chains import stationary_distribution, two_state

_PROPAGATION_MS_PER_KM = 0.005  # light in optical fibre
_MAX_LLOYD_ITERATIONS = 100


class StateValues(dict[Hashable, Floats]):
    """Each state's value, by link name. `kind` is "delivery", "reward", "cost" or None."""

    def __init__(self, values: Any, kind: str | None) -> None:
        super().__init__(values)
        self.kind = kind


@dataclass(frozen=True, eq=False)
class ChainTable:
    """Transition matrices and, if known, each state's value, both keyed by link name.

    Use them as ``MarkovLinks(actions, table.transitions, table.values)``. `key` names the
    components of a link name, such as ``("source", "target")``.
    """

    transitions: dict[Hashable, Floats]
    values: dict[Hashable, Floats] | None
    key: tuple[str, ...] = ("link",)

    def __repr__(self) -> str:
        return f"ChainTable({len(self.transitions)} links named by {', '.join(self.key)})"

    def _stack_links(self) -> tuple[pd.Index, Floats, Floats]:
        """Return the link names, the matrices (links, S, S) and the values (links, S).

        If the table has no values, each state's value is its index.
        """
        names = pd.Index(list(self.transitions))
        matrices = np.array(list(self.transitions.values()))
        defaults = dict.fromkeys(self.transitions, np.arange(matrices.shape[1], dtype=float))
        values = np.array([(self.values or defaults)[name] for name in self.transitions])
        if names.nlevels == len(self.key):
            names = names.set_names(self.key)
        return names, matrices, values

    def to_frame(self) -> pd.DataFrame:
        """Return one row per link. Its ``to_csv(path)`` writes the format of `read_chains`."""
        names, matrices, values = self._stack_links()
        states = range(matrices.shape[1])
        columns = {f"p{i}{j}": matrices[:, i, j] for i in states for j in states if i != j}
        kind = getattr(self.values, "kind", None) or "value"
        value_columns = {f"{kind}{i}": values[:, i] for i in states if self.values}
        return pd.DataFrame(columns | value_columns, names)

    def sample(self, n_rows: int, seed: Seed = 0) -> pd.DataFrame:
        """Draw a trace of `n_rows` rows from the chains, started in their stationary states."""
        names, matrices, values = self._stack_links()
        rng, links = np.random.default_rng(seed), np.arange(len(names))
        distributions, rows = stationary_distribution(matrices), []
        for _ in range(validate_integer("n_rows", n_rows)):
            states = (rng.random((len(names), 1)) >= distributions.cumsum(axis=1)[:, :-1]).sum(1)
            rows.append(values[links, states])
            distributions = matrices[links, states]
        trace = pd.DataFrame(np.array(rows), columns=names)
        trace.attrs = {"kind": kind} if (kind := getattr(self.values, "kind", None)) else {}
        return trace


def fit_chains(trace: pd.DataFrame, n_states: int = 2, smoothing: float = 1.0) -> ChainTable:
    """Fit a Markov chain to each column of `trace`, with one transition per row.

    Parameters
    ----------
    n_states
        The number of clusters of a link's values. Each state's value is its cluster's mean.
    smoothing
        The pseudocount added to each row of transition counts, divided in proportion to the
        states' frequencies. It keeps the chain ergodic, as many real links never change state.
    """
    n_states = validate_integer("n_states", n_states, 2, 10)
    smoothing = validate_positive("smoothing", smoothing)
    if len(trace) < 2:
        raise ValueError(f"len(trace) is {len(trace)}; fitting transitions needs two rows or more")
    transitions, values = {}, StateValues({}, trace.attrs.get("kind"))
    for name, column in trace.items():
        samples = validate_finite_array(f"link {name!r}", column)
        states, values[name] = _quantize_samples(samples, n_states)
        pair_counts = np.bincount(states[:-1] * n_states + states[1:], minlength=n_states**2)
        frequencies = np.bincount(states, minlength=n_states) + 1e-3  # no state is unreachable
        counts = pair_counts.reshape(n_states, -1) + smoothing * frequencies / frequencies.sum()
        transitions[name] = counts / counts.sum(axis=1, keepdims=True)
    key = tuple(trace.columns.names)
    default_key = ("link",) if len(key) == 1 else ("source", "target", "channel")[: len(key)]
    return ChainTable(transitions, values, default_key if None in key else key)


def _quantize_samples(samples: Floats, state_count: int) -> tuple[Ints, Floats]:
    """Return each sample's cluster and each cluster's mean, by Lloyd's algorithm.

    In one dimension a cluster is a slice of the sorted distinct values, so prefix sums give its
    mean. The iteration stops before any cluster becomes empty.
    """
    distinct, ranks, counts = np.unique(samples, return_inverse=True, return_counts=True)
    if len(distinct) <= state_count:
        return ranks, np.pad(distinct, (0, state_count - len(distinct)), mode="edge")
    prefix_counts, prefix_sums = np.r_[0, counts.cumsum()], np.r_[0, (counts * distinct).cumsum()]
    edges = np.linspace(0, len(distinct), state_count + 1).astype(int)
    for _ in range(_MAX_LLOYD_ITERATIONS):
        means = np.diff(prefix_sums[edges]) / np.diff(prefix_counts[edges])
        new_edges = np.r_[0, np.searchsorted(distinct, (means[1:] + means[:-1]) / 2), len(distinct)]
        if (new_edges == edges).all() or not np.diff(new_edges).all():
            break
        edges = new_edges
    means = np.diff(prefix_sums[edges]) / np.diff(prefix_counts[edges])
    return np.searchsorted(edges, ranks, side="right") - 1, means.clip(distinct[0], distinct[-1])


def delay_chains(
    graph: nx.Graph, queueing_ms: float = 10.0, correlation: float = 0.9, seed: int = 0
) -> ChainTable:
    """Generate two-state delays, in ms, from each link's ``length`` in km.

    An uncongested link takes 5 µs per km, plus 0.1 ms. Each link is congested for a random 5% to
    50% of the time, in bursts with the lag-1 autocorrelation `correlation`. Congestion adds 0.5 to
    1.5 times `queueing_ms`. A link with no length gets the median length, with a warning.
    """
    queueing_ms = validate_number("queueing_ms", queueing_ms, 0)
    mixing_rate = 1 - validate_number("correlation", correlation, 0, 0.9999)
    lengths = {
        link: validate_number(f"the length of link {link}", length, 0)
        for link in graph.edges
        if (length := graph.edges[link].get("length")) is not None
    }
    if not lengths:
        raise ValueError("no link has a length; set a 'length' in km on the graph's edges")
    median = float(np.median(list(lengths.values())))
    if missing := [link for link in graph.edges if link not in lengths]:
        warnings.warn(
            f"links {format_items(missing, 3)} have no length, so get the median, {median:.0f} km",
            stacklevel=2,
        )
    transitions, values = {}, StateValues({}, "cost")
    for link in graph.edges:
        # Each link is seeded by its name, so that the order of a file's rows has no effect.
        nodes = list(map(str, link[:2])) if graph.is_directed() else sorted(map(str, link[:2]))
        rng = np.random.default_rng([seed, zlib.crc32(repr([*nodes, *link[2:]]).encode())])
        congestion, delay_factor = rng.uniform([0.05, 0.5], [0.5, 1.5])
        transitions[link] = two_state(congestion * mixing_rate, (1 - congestion) * mixing_rate)
        base_delay = 0.1 + _PROPAGATION_MS_PER_KM * lengths.get(link, median)
        values[link] = base_delay + np.r_[0, delay_factor * queueing_ms]
    return ChainTable(transitions, values, ("source", "target"))
