"""Simple paths from a source to a target."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from netbandits.core.validation import validate_flag
from netbandits.jit.arrays import Bools, Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.dispatch import compile_numeric
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import (
    MAX_LISTED_ACTIONS,
    MAX_LISTED_ENTRIES,
    Weights,
)
from netbandits.papers.gai2012.actions.graphs import (
    Adjacency,
    GraphActionSet,
    GraphSearch,
    create_search,
    find_node,
)
from netbandits.papers.gai2012.actions.table_solver import TableSolver

MAX_EXACT_PATHS = 2_000
_MAX_STEPS_PER_PATH = 500  # bounds the time that enumeration spends in dead ends


class Paths(GraphActionSet):
    """Simple paths from `source` to `target`, to minimise.

    The graph may be directed, and may have parallel links.

    Optimistic costs can be negative. Up to 2,000 paths are then compared exactly. With more, or
    with ``floor=True``, negative costs count as zero, which is still optimistic.
    """

    def __init__(
        self,
        graph: nx.Graph,
        source: Hashable,
        target: Hashable,
        weights: Weights = None,
        floor: bool = False,
    ) -> None:
        links = self._read_graph(graph)
        self.source = find_node(graph, source, "source")
        self.target = find_node(graph, target, "target")
        if self.source == self.target:
            raise ValueError(f"source and target are both {source!r}; they must differ")
        if not nx.has_path(graph, self.source, self.target):
            raise ValueError(
                f"target {target!r} is unreachable: no path leads there from {source!r}"
            )
        self._terminals = self.nodes.index(self.source), self.nodes.index(self.target)
        usable = self._find_candidate_links()
        self._arcs = self._build_adjacency(usable)
        self._exact_table = self._list_paths(MAX_EXACT_PATHS)
        self.floored = validate_flag("floor", floor) or self._exact_table is None
        if self._exact_table is None:
            max_size = len(np.unique(self._endpoints[usable])) - 1
        else:
            max_size = self._exact_table.shape[1]
            usable = np.isin(np.arange(len(links)), self._exact_table)
            self._arcs = self._build_adjacency(usable)
        super().__init__(links, -1, max_size, weights, usable)

    def _find_candidate_links(self) -> Bools:
        """Return a mask of the links on some simple path; in a directed graph, a superset."""
        source, target = self._terminals
        tails, heads = self._endpoints.T
        mask = tails != heads
        if not self.undirected:
            mask &= (heads != source) & (tails != target)
            digraph = nx.DiGraph(self._endpoints[mask].tolist())
            mask &= np.isin(tails, [source, *nx.descendants(digraph, source)])
            mask &= np.isin(heads, [target, *nx.ancestors(digraph, target)])
        # A link is on a simple path if it shares a cycle with an added edge (source, target).
        closed_graph = nx.Graph([*self._endpoints[mask].tolist(), (source, target)])
        component = next(
            nodes for nodes in nx.biconnected_components(closed_graph) if {source, target} <= nodes
        )
        return mask & np.isin(self._endpoints, list(component)).all(axis=1)

    def _list_paths(self, limit: int) -> Ints | None:
        """Return the table of all paths, or None if there are more than `limit`."""
        arguments = self._arcs, *self._terminals, limit
        path_count, max_length = _enumerate_paths(*arguments, np.empty((0, 0), np.int64))
        if path_count > limit or path_count * max_length > MAX_LISTED_ENTRIES:
            return None
        table = np.full((path_count, max_length), -1)
        _enumerate_paths(*arguments, table)
        return copy_readonly(table, np.int64)

    @functools.cached_property
    def _action_table(self) -> Ints | None:
        table = self._exact_table
        return self._list_paths(MAX_LISTED_ACTIONS) if table is None else table

    def get_arguments(self) -> dict[str, Any]:
        arguments = {"source": self.source, "target": self.target, "floor": self.floored}
        return super().get_arguments() | arguments

    def create_solver(self, rng: RandomStream) -> Any:
        table = copy_readonly(np.empty((0, 0)), np.int64) if self.floored else self.listed()
        fallback = TableSolver(rng, table, 1, allocate_padded(len(table)))
        return ShortestPathSolver(create_search(rng, self._arcs), *self._terminals, fallback)


@compile_numeric
def _enumerate_paths(
    arcs: Adjacency, source: int, target: int, limit: int, table: Ints
) -> tuple[int, int]:
    """Find the simple paths by depth-first search, and write them to `table` if it has rows.

    Returns their number and their maximum length. The number is ``limit + 1`` if there are more
    than `limit`, or if the search runs out of steps.
    """
    offsets, heads, links = arcs
    is_on_path = np.zeros(len(offsets), np.bool_)
    node_stack, arc_stack = np.zeros(len(offsets), np.int64), np.zeros(len(offsets), np.int64)
    node_stack[0], arc_stack[0], is_on_path[source] = source, offsets[source] - 1, True
    depth = path_count = max_length = 0
    for _ in range(limit * _MAX_STEPS_PER_PATH + 2 * len(heads)):
        arc_stack[depth] += 1
        if arc_stack[depth] == offsets[node_stack[depth] + 1]:  # no arc is left, so backtrack
            if depth == 0:
                return path_count, max_length
            is_on_path[node_stack[depth]] = False
            depth -= 1
        elif heads[arc_stack[depth]] == target:
            if path_count == limit:
                break
            for i in range(depth + 1 if len(table) else 0):
                table[path_count, i] = links[arc_stack[i]]
            path_count, max_length = path_count + 1, max(max_length, depth + 1)
        elif not is_on_path[heads[arc_stack[depth]]]:
            node, depth = heads[arc_stack[depth]], depth + 1
            node_stack[depth], arc_stack[depth], is_on_path[node] = node, offsets[node] - 1, True
    return limit + 1, max_length


@mark_trusted
class ShortestPathSolver(NamedTuple):
    """Finds the shortest path, and writes its links in order from source to target.

    Dijkstra's algorithm is incorrect for negative costs. If there are any, `fallback` searches the
    table of paths. If that table is empty, they are floored at zero.
    """

    search: GraphSearch
    source: int
    target: int
    fallback: TableSolver

    def solve(self, gains: Floats, links: Ints) -> int:
        if len(self.fallback.table):
            has_negative_cost = False
            for link in self.search.arcs.links:
                has_negative_cost |= gains[link] > 0
            if has_negative_cost:
                return self.fallback.solve(gains, links)
        self.search.grow_tree(gains, self.source, self.target)
        size, node = 0, self.target
        while node != self.source:
            size, node = size + 1, self.search.parents[node]
        node = self.target
        for i in range(size - 1, -1, -1):
            links[i], node = self.search.parent_links[node], self.search.parents[node]
        return size
