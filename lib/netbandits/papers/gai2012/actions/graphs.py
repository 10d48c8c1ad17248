"""The base class of action sets on a NetworkX graph, and the graph search that solves them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from netbandits.core.validation import format_items, format_value
from netbandits.jit.arrays import Bools, Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.heap import Heap, allocate_heap

NO_TARGET = -1


@mark_trusted
class Adjacency(NamedTuple):
    """A graph's arcs in compressed sparse rows. An undirected link has an arc in each direction."""

    offsets: Ints  # (n_nodes + 1,): the arcs that leave node u are offsets[u]:offsets[u + 1]
    heads: Ints  # the node that each arc enters
    links: Ints  # the link number of each arc


@mark_trusted
class GraphSearch(NamedTuple):
    """Dijkstra's and Prim's algorithms, which differ only in whether distances accumulate.

    Each array has an entry per node.
    """

    rng: RandomStream
    arcs: Adjacency
    frontier: Heap
    distances: Floats  # -inf once the node is settled
    tie_breakers: Floats
    parents: Ints
    parent_links: Ints  # the link from the node's parent

    def grow_tree(self, gains: Floats, source: int, target: int) -> None:
        """Grow shortest paths until `target` is settled, or for `NO_TARGET` a spanning tree."""
        self.distances[:] = np.inf
        self.distances[source], self.tie_breakers[source] = 0.0, 0.0
        self.frontier.push(0, 0.0, 0.0, source)
        frontier_size = 1
        while frontier_size > 0:
            node = self.frontier.pop(frontier_size)
            frontier_size -= 1
            if node == target:
                break
            distance, self.distances[node] = self.distances[node], -np.inf
            if distance == -np.inf:  # a stale heap entry
                continue
            for arc in range(self.arcs.offsets[node], self.arcs.offsets[node + 1]):
                head, cost = self.arcs.heads[arc], -gains[self.arcs.links[arc]]
                length = cost if target < 0 else distance + max(cost, 0.0)
                if length > self.distances[head]:
                    continue
                # Tied paths are ordered by hop count, then at random. Where many costs are floored,
                # a long random path would be tied too, and CLRMR's blocks on it would never end.
                hop_penalty = 0.0 if target < 0 else self.tie_breakers[node] + len(self.distances)
                tie_breaker = hop_penalty + self.rng.uniform()
                if length < self.distances[head] or tie_breaker < self.tie_breakers[head]:
                    self.distances[head], self.tie_breakers[head] = length, tie_breaker
                    self.parents[head], self.parent_links[head] = node, self.arcs.links[arc]
                    self.frontier.push(frontier_size, length, tie_breaker, head)
                    frontier_size += 1


def create_search(rng: RandomStream, arcs: Adjacency) -> GraphSearch:
    """Return a search over `arcs`, with its working arrays."""
    n_nodes = len(arcs.offsets) - 1
    return GraphSearch(
        rng=rng,
        arcs=arcs,
        frontier=allocate_heap(len(arcs.heads) + 1),
        distances=allocate_padded(n_nodes),
        tie_breakers=allocate_padded(n_nodes),
        parents=allocate_padded(n_nodes, 0, np.int64),
        parent_links=allocate_padded(n_nodes, 0, np.int64),
    )


class GraphActionSet(ActionSet):
    """An action set whose link i is the i-th of ``graph.edges``, and has that edge as its name."""

    def _read_graph(self, graph: nx.Graph) -> list[Hashable]:
        """Store the structure of `graph`, and return the link names."""
        if not isinstance(graph, nx.Graph):
            raise TypeError(f"graph is a {type(graph).__name__}; it must be a NetworkX graph")
        self.nodes = list(graph)
        self.undirected, self._is_multigraph = not graph.is_directed(), graph.is_multigraph()
        node_indices = {node: i for i, node in enumerate(self.nodes)}
        endpoints = [(node_indices[edge[0]], node_indices[edge[1]]) for edge in graph.edges]
        self._endpoints = np.array(endpoints, np.int64).reshape(-1, 2)
        self._aliases = [alias for *_, alias in graph.edges(data="link")]
        return list(graph.edges)

    def get_aliases(self) -> Sequence[Hashable]:
        return self._aliases

    def get_arguments(self) -> dict[str, Any]:
        return {
            "directed": not self.undirected,
            "parallel": self._is_multigraph,
            "nodes": self.nodes,
            "links": self.links,
            "weights": self.weights,
        }

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Any:
        graph_classes = [[nx.Graph, nx.MultiGraph], [nx.DiGraph, nx.MultiDiGraph]]
        graph = graph_classes[arguments.pop("directed")][arguments.pop("parallel")]()
        graph.add_nodes_from(arguments.pop("nodes"))
        for link in arguments.pop("links"):  # adding nodes and then edges keeps the link numbers
            graph.add_edge(*link)
        return cls(graph, **arguments)  # type: ignore[call-arg]

    def _build_adjacency(self, usable: Bools) -> Adjacency:
        """Return the arcs of the `usable` links."""
        links = np.flatnonzero(usable)
        tails, heads = self._endpoints[links].T
        if self.undirected:
            tails, heads, links = np.r_[tails, heads], np.r_[heads, tails], np.r_[links, links]
        order = np.argsort(tails, kind="stable")
        offsets = np.searchsorted(tails[order], np.arange(len(self.nodes) + 1))
        arrays = offsets, heads[order], links[order]
        return Adjacency(*(copy_readonly(array, np.int64) for array in arrays))


def find_node(graph: nx.Graph, name: Hashable, role: str) -> Hashable:
    """Return the node `name`, or else the node whose text, label, name or id matches it.

    Matching ignores case. `role` names the argument in errors.
    """
    if name in graph:
        return name
    query = str(name).strip().casefold()
    for field in (None, "label", "name", "id"):
        texts = {node: data.get(field) if field else node for node, data in graph.nodes(data=True)}
        matches = [
            node
            for node, text in texts.items()
            if text is not None and str(text).casefold() == query
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(
                f"{role} {format_value(name)} is the label of nodes {format_items(matches)}; "
                "name one"
            )
    raise ValueError(
        f"{role} {format_value(name)} is not a node of the graph, which has {format_items(graph)}"
    )
