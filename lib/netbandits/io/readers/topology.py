"""`read_topology`: a network as a NetworkX graph."""

import collections
import json
import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import pandas as pd

from netbandits.core.persistence import PathLike
from netbandits.core.validation import validate_flag
from netbandits.io.readers.files import prefix_errors, read_files
from netbandits.io.readers.geography import add_geography
from netbandits.io.readers.graph_formats import parse_graph, replace_links
from netbandits.io.readers.table import Columns


def read_topology(
    path: PathLike | Mapping[str, Any] | nx.Graph | pd.DataFrame,
    directed: bool | None = None,
    *,
    columns: Columns = None,
    encoding: str | None = None,
) -> nx.Graph:
    """Read a network. docs/data.md describes the formats.

    Parameters
    ----------
    path
        GraphML, GML, node-link JSON (a file, or topohub's dict), an edge list or a graph.
    directed
        Whether links are one-way. By default an edge list is undirected, and other formats say.
    columns
        The column names of an edge list with no header, such as "source, target, length".
    encoding
        The text encoding, such as "cp1252". By default UTF-8, or the one that GraphML declares.

    Returns
    -------
    networkx.Graph
        Nodes are named by their labels, with ``#id`` added to a repeated label. Nodes with
        coordinates have ``pos``, as (longitude, latitude). Links have ``length`` in km if the file
        gives it or both ends have coordinates. It is a multigraph only if it has parallel links.
    """
    with prefix_errors(path):
        try:
            is_loaded = isinstance(path, nx.Graph | Mapping)
            name, content = ("", path) if is_loaded else read_files(path, encoding)[0]
            graph = parse_graph(
                name, content, validate_flag("directed", directed or False), columns
            )
        except (
            nx.NetworkXError,
            json.JSONDecodeError,
            SyntaxError,
            KeyError,
            TypeError,
            AttributeError,
        ) as error:
            raise ValueError(f"not a valid graph ({type(error).__name__}: {error})") from None
        if not graph.number_of_edges():
            raise ValueError("the graph has no links")
        # NetworkX records GraphML's default values, but does not apply them.
        for domain, items in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
            for *_, data in items if (defaults := graph.graph.get(f"{domain}_default")) else ():
                data.update(defaults | data)
        add_geography(graph)
    if directed and not graph.is_directed():
        graph = graph.to_directed()
    elif directed is False and graph.is_directed():
        graph = replace_links(graph, graph.edges(data=True), directed=False)
    graph = nx.relabel_nodes(graph, _assign_node_names(graph))
    simple = nx.DiGraph(graph) if graph.is_directed() else nx.Graph(graph)
    return simple if simple.number_of_edges() == graph.number_of_edges() else graph


def _assign_node_names(graph: nx.MultiGraph) -> dict[Hashable, Hashable]:
    """Return each node's unique name, and store a renamed node's id in its ``id`` attribute."""
    labels = {}
    for node, data in graph.nodes(data=True):
        label = data.get("label", data.get("name"))
        keeps_id = label is None or label == "" or str(node).startswith(f"{label}#")
        name = node if keeps_id else str(label).strip()
        labels[node] = unicodedata.normalize("NFC", name) if isinstance(name, str) else name
        if labels[node] != node:
            data["id"] = node
    counts = collections.Counter(map(str, labels.values()))
    names = {n: label if counts[str(label)] == 1 else f"{label}#{n}" for n, label in labels.items()}
    return names if len(set(names.values())) == len(names) else {}
