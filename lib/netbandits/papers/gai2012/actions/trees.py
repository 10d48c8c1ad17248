"""Spanning trees of a graph."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
lazy from scipy.sparse import csgraph, csr_array, linalg

from netbandits.core.validation import format_items
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import Weights
from netbandits.papers.gai2012.actions.graphs import (
    NO_TARGET,
    GraphActionSet,
    GraphSearch,
    create_search,
)


class SpanningTrees(GraphActionSet):
    """Spanning trees of a connected, undirected graph, to minimise."""

    def __init__(self, graph: nx.Graph, weights: Weights = None) -> None:
        links = self._read_graph(graph)
        if not self.undirected:
            raise ValueError("spanning trees need an undirected graph; use graph.to_undirected()")
        if len(graph) < 2:
            raise ValueError("spanning trees need a graph of at least two nodes")
        if not nx.is_connected(graph):
            largest_component = max(nx.connected_components(graph), key=len)
            unreachable = format_items(node for node in graph if node not in largest_component)
            raise ValueError(
                f"the graph is not connected: {unreachable} cannot be reached from the rest; "
                "take one component with graph.subgraph"
            )
        usable = self._endpoints[:, 0] != self._endpoints[:, 1]  # no tree has a self-loop
        super().__init__(links, -1, len(graph) - 1, weights, usable)
        self._arcs = self._build_adjacency(usable)

    def create_solver(self, rng: RandomStream) -> Any:
        return SpanningTreeSolver(create_search(rng, self._arcs))

    def _count_actions(self) -> float:
        # Kirchhoff's theorem: the count is the determinant of the Laplacian's minor.
        tails = np.repeat(np.arange(len(self.nodes)), np.diff(self._arcs.offsets))
        adjacency = csr_array((np.ones(len(tails)), (tails, self._arcs.heads)))
        minor = csgraph.laplacian(adjacency).tocsc()[1:, 1:]
        log_count = np.log(np.abs(linalg.splu(minor).U.diagonal())).sum()
        return round(np.exp(min(log_count, 100)))

    def _enumerate_actions(self) -> Iterable[Sequence[int]]:
        endpoints = self._endpoints.tolist()
        # An entry is the set of trees whose links numbered below `start` are exactly `forest`.
        stack: list[tuple[tuple[int, ...], int]] = [((), 0)]
        while stack:
            forest, start = stack.pop()
            tree = (*forest, *_extend_forest(endpoints, forest, start, len(self.nodes)))
            if len(tree) == self.max_size:
                yield tree
                stack += [(tree[:i], tree[i] + 1) for i in range(len(forest), len(tree))]


def _extend_forest(
    endpoints: list[list[int]], forest: tuple[int, ...], start: int, n_nodes: int
) -> Iterator[int]:
    """Yield the lowest-numbered links from `start` on that extend `forest` without a cycle."""
    parents = list(range(n_nodes))  # union-find
    for link in (*forest, *range(start, len(endpoints))):
        tail, head = endpoints[link]
        while parents[tail] != tail:
            tail = parents[tail]
        while parents[head] != head:
            head = parents[head]
        if tail != head:
            parents[tail] = head
            if link >= start:
                yield link


@mark_trusted
class SpanningTreeSolver(NamedTuple):
    """Finds the minimum spanning tree, and writes each node's link towards node 0."""

    search: GraphSearch

    def solve(self, gains: Floats, links: Ints) -> int:
        self.search.grow_tree(gains, 0, NO_TARGET)
        size = len(self.search.parent_links) - 1
        for i in range(size):
            links[i] = self.search.parent_links[i + 1]
        return size
