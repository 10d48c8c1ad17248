"""Parse each topology format into a multigraph, without merging parallel links."""

import ast
import copy
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
from pandas.api.types import is_numeric_dtype

from netbandits.core.validation import format_items
from netbandits.io.readers.cells import DASHES, parse_names, parse_numbers
from netbandits.io.readers.geography import LENGTH_NAMES, get_km_per_unit
from netbandits.io.readers.headers import LINK_ROLES, get_role, normalize_header, select_headers
from netbandits.io.readers.links import parse_links
from netbandits.io.readers.table import Columns, parse_table


def parse_graph(name: str, content: Any, directed: bool, columns: Columns) -> nx.MultiGraph:
    """Return a new multigraph from text, a DataFrame, a node-link mapping or a graph.

    `name` is the file's name. `directed` and `columns` apply only to an edge list.
    """
    if isinstance(content, nx.Graph):
        keys = {"keys": True} if content.is_multigraph() else {}
        return replace_links(content, content.edges(data=True, **keys), content.is_directed())
    start = content[:10_000].lstrip() if isinstance(content, str) else ""
    if isinstance(content, Mapping) or start.startswith("{"):
        return _parse_node_link(json.loads(content) if start else content)
    if start.startswith("<"):
        return _parse_graphml(content)
    if ".gml" in name.lower() or re.search(r"(?m)^\s*graph\s*\[", start):
        # Files with parallel links often do not declare a multigraph, or repeat their keys.
        text = re.sub(r"(?m)^\s*(multigraph|key)\s+\S+\s*$|\bmultigraph\s+\d", "", content)
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        return nx.parse_gml(text, label="id")
    has_dicts = re.match(r"(#.*\n)*[^\0\n{]+[ ,;\t]\{(\}|'.*\})\s", f"{start}\n")
    table, attributes = _split_dicts(content) if has_dicts else (parse_table(content, columns), [])
    ends = parse_links(table)
    if ends is None or "source" not in ends:
        raise ValueError(
            f"an edge list needs the columns source and target, but the header is "
            f"{format_items(table)}; "
            "if the file has no header, name the columns, as columns=['source', 'target']"
        )
    attributes = attributes or _parse_attributes(table)
    links = zip(ends["source"].tolist(), ends["target"].tolist(), attributes, strict=True)
    return replace_links(nx.Graph(), links, directed)


def replace_links(graph: nx.Graph, links: Iterable[Any], directed: bool) -> nx.MultiGraph:
    """Return a multigraph with `links`, and with copies of the nodes and attributes of `graph`."""
    result = nx.MultiDiGraph() if directed else nx.MultiGraph()
    result.graph.update(graph.graph)
    result.add_nodes_from(graph.nodes(data=True))
    result.add_edges_from(links)
    return result


def _drop_key(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Remove a link's "key", since NetworkX merges parallel links that have the same one."""
    return {name: value for name, value in attributes.items() if name != "key"}


def _parse_node_link(data: Mapping[str, Any]) -> nx.MultiGraph:
    edges = list(map(_drop_key, data["links" if "links" in data else "edges"]))
    graph = nx.node_link_graph({**data, "multigraph": True, "edges": edges}, edges="edges")
    if len(graph) > len(data["nodes"]):
        raise ValueError("some links name nodes that are not in the list of nodes")
    return graph


def _parse_graphml(text: str) -> nx.MultiGraph:
    root = ElementTree.fromstring(text.lstrip())
    for key in root.findall("{*}key"):
        if key.get("for", "all") == "all":  # NetworkX keeps defaults only for "node" and "edge"
            root.insert(0, node_key := copy.deepcopy(key))
            node_key.attrib |= {"for": "node", "id": f"{key.get('id')} for nodes"}
            key.set("for", "edge")
    ids = []
    for index, edge in enumerate(root.iterfind(".//{*}edge")):
        ids.append({"id": edge.get("id")} if edge.get("id") else {})
        edge.set("id", str(index))  # NetworkX uses the id as the key, so it must be unique
    graph = nx.parse_graphml(ElementTree.tostring(root), force_multigraph=True)
    links = [
        (u, v, ids[i] | _drop_key(data)) for u, v, i, data in graph.edges(keys=True, data=True)
    ]
    return replace_links(graph, links, graph.is_directed())


def _split_dicts(text: str) -> tuple[pd.DataFrame, list[dict]]:
    """Return the ends and attributes in `networkx.write_edgelist` lines: two nodes and a dict."""
    pairs, attributes = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            ends, brace, rest = line.partition("{")
            literal = re.sub(r"\bnp\.\w+\(([-+.\w]+)\)", r"\1", brace + rest)  # np.float64(6.0)
            try:
                source, target = ends[:-1].split(ends[-1:])  # the separator precedes the dict
                attributes.append(dict(ast.literal_eval(literal)))
            except ValueError, SyntaxError:
                raise ValueError(f"line {number} is not two nodes and a dict of values") from None
            pairs.append((source, target))
    return parse_table(pd.DataFrame(pairs, columns=["source", "target"])), attributes


def _parse_attributes(table: pd.DataFrame) -> list[dict]:
    """Return the attributes of each row of an edge list, without its empty cells."""
    headers = [header for header in table if header != "" and get_role(header) not in LINK_ROLES]
    names = list(map(normalize_header, headers))
    columns = {}
    for header, name in zip(headers, names, strict=True):
        name = header if names.count(name) > 1 else name  # such as delay_ms and delay_s
        cells = table[[header]]
        if not is_numeric_dtype(table[header]):  # in a topology, a dash is a missing value
            cells = cells.replace(rf"^\s*({'|'.join(DASHES)})\s*$", "", regex=True)
        try:
            scale = get_km_per_unit(header) if name in LENGTH_NAMES else 1
            columns[name] = parse_numbers(cells)[header] * scale
        except ValueError:
            if name in (*LENGTH_NAMES, "weight"):
                raise
            columns[name] = table[header].map(lambda x: x.strip() if isinstance(x, str) else x)
    for header in select_headers(table.dropna(axis=1, how="all"), "link", "channel"):
        columns[str(get_role(header))] = parse_names(table[header])
    records = pd.DataFrame(columns).to_dict("records") if columns else [{}] * len(table)
    return [{key: x for key, x in row.items() if pd.notna(x) is not False} for row in records]
