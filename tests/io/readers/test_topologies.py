"""Graphs and edge lists."""

import json
import warnings
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import topohub

from netbandits import combinatorial as cb
from netbandits import read_topology
from netbandits.combinatorial.tasks import environment_for

pytest_plugins = ["sample_files"]

GML = """graph [
node [ id 0 label "A" Longitude 0 Latitude 0 ] node [ id 1 label "B" Longitude 90 Latitude 0 ]
node [ id 2 label "B" ] node [ id 3 label "Lone" ]
edge [ source 0 target 1 ] edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]"""


def test_repeated_labels_and_parallel_links_are_kept_in_every_format(write_file, tmp_path):
    original = nx.parse_gml(GML.replace("graph [", "graph [ multigraph 1"), label="id")
    nx.write_graphml(original, tmp_path / "net.graphml")
    as_json = json.dumps(nx.node_link_data(original, edges="links"))
    for path in (
        write_file(GML, "net.gml"),
        tmp_path / "net.graphml",
        write_file(as_json, "net.json"),
    ):
        graph = read_topology(path)
        assert list(graph) == ["A", "B#1", "B#2", "Lone"]
        lengths = [km for *_, km in graph.edges(data="length")]
        assert lengths == [pytest.approx(10_007.5, abs=0.1)] * 2 + [None]
        assert len(cb.Paths(graph, "a", 2).listed()) == 2
        with pytest.raises(ValueError, match="label of nodes 'B#1', 'B#2'"):
            cb.Paths(graph, "A", "B")


def test_edge_list_keeps_attributes_and_omits_empty_cells(write_file):
    graph = read_topology(
        write_file("My net;;\nFrom;To;Length (km);Owner\n1;x;2,5;me\n\n1;2;;\n"), directed=True
    )
    assert list(graph.edges(data=True)) == [
        ("1", "x", {"length": 2.5, "owner": "me"}),
        ("1", "2", {}),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gml", GML[:-30], "not a valid graph"),
        ("a.graphml", "<graphml><graph>", "not a valid graph"),
        ("a.json", '{"nodes": []}', "not a valid graph"),
        ("a.csv", "a,b\nc,d\n", "source and target"),
        ("a.csv", "source,target\na,b\nc,\n", "line 3, column 'target'"),
        ("a.csv", "source,target,length\na,b,-1\n", "length"),
    ],
)
def test_invalid_topology_errors_name_the_cause(write_file, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_topology(write_file(text, name))


def matches_dijkstra(graph):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # missing lengths
        env, _ = environment_for("route", graph)
    weighted = nx.MultiGraph()
    weighted.add_weighted_edges_from(
        (*link[:2], mean) for link, mean in zip(env.actions.links, env.means, strict=True)
    )
    shortest = nx.dijkstra_path_length(weighted, env.actions.source, env.actions.target)
    return env.best_value() == pytest.approx(shortest)


def test_every_topohub_network_loads_and_routes():
    paths = sorted((Path(topohub.__file__).parent / "data").rglob("*.json"))
    assert len(paths) > 500
    assert [path.name for path in paths if not matches_dijkstra(read_topology(path))] == []


def test_topology_zoo_gml_and_graphml_agree(measurements):
    paths = sorted((measurements / "topology_zoo").glob("*.gml"))
    assert paths
    for path in paths:
        graph, from_graphml = read_topology(path), read_topology(path.with_suffix(".graphml"))
        assert graph.number_of_edges() == path.read_text().count("edge [")
        assert nx.utils.edges_equal(graph.edges(), from_graphml.edges())
        assert matches_dijkstra(graph)


@pytest.mark.parametrize(
    "text",
    [
        "# source target length\n0 1 5\n1 2 6\n",
        "#source,target,Length (m)\n0,1,5000\n1,2,6000\n",
        "# source target length\n0.000e+00 1.000e+00 5.000e+00\n1.000e+00 2.000e+00 6.000e+00\n",
        "0 1 {'length': 5}\n1 2 {'length': np.float64(6.0)}\n",
    ],
)
def test_numpy_and_networkx_edge_lists_are_read(write_file, text):
    assert list(read_topology(write_file(text)).edges(data="length")) == [(0, 1, 5), (1, 2, 6)]


@pytest.mark.parametrize("preamble", ["", "# made by hand\n", "src dst w\n"])
@pytest.mark.parametrize(
    "nodes", ["Oslo Bergen Molde", "Oslo,+NO1 Bergen,+NO2 Molde,+NO3", "s u v"]
)
def test_an_edge_list_with_no_header_needs_its_columns_named(write_file, preamble, nodes):
    a, b, c = nodes.split()
    text = f"{a} {b} 7\n{b} {c} 4\n{a} {c} 12\n"
    with pytest.raises(ValueError, match="columns="):
        read_topology(write_file(text))
    graph = read_topology(write_file(preamble + text), columns=["source", "target", "weight"])
    assert list(graph.edges(data="weight")) == [(a, b, 7), (a, c, 12), (b, c, 4)]


@pytest.mark.parametrize("data", [True, False, ["weight"]])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_what_networkx_writes_reads_back(tmp_path, data, delimiter):
    graph = nx.Graph([("NA", "b"), ("b", "no", {"weight": 2}), ("no", "T", {"weight": 0.5})])
    nx.write_edgelist(graph, tmp_path / "net.gz", delimiter=delimiter, data=data)
    actual = read_topology(tmp_path / "net.gz", columns="source, target" + ", weight" * bool(data))
    assert list(actual.edges(data=bool(data))) == list(graph.edges(data=bool(data)))


def test_a_graph_is_read_like_its_file_and_left_unchanged(write_file):
    graph = nx.parse_gml(GML.replace("graph [", "graph [ multigraph 1"), label="id")
    before, actual = graph.copy(), read_topology(graph)
    assert nx.utils.graphs_equal(graph, before)
    assert nx.utils.graphs_equal(actual, read_topology(write_file(GML, "net.gml")))
    assert nx.utils.graphs_equal(actual, read_topology(actual))


def test_directed_overrides_the_file():
    assert list(read_topology(nx.Graph([(0, 1)]), True).edges) == [(0, 1), (1, 0)]
    arcs = nx.DiGraph([(0, 1, {"length": 1}), (1, 0, {"length": 2})])
    assert list(read_topology(arcs, False).edges(data="length")) == [(0, 1, 1), (0, 1, 2)]


def test_attributes_are_never_evaluated(write_file):
    with pytest.raises(ValueError, match="line 2 is not two nodes and a dict"):
        read_topology(write_file("a b {}\nb c {'weight': int('3')}\n"))


def test_no_attribute_of_a_link_is_lost(write_file):
    expected = {"id": 4, "time": 3, "source": "survey", "Link_Speed": "10", "distance": None}
    assert read_topology(write_file(f"a b {expected}\n")).edges["a", "b"] == expected
    table = write_file("source,target,id,time,delay_ms,delay_s\na,b,7,3,5,6\n")
    for source in (table, pd.read_csv(table)):
        attributes = read_topology(source).edges["a", "b"]
        assert attributes == {"id": 7, "time": 3, "delay_ms": 5, "delay_s": 6}


def test_tabs_and_spaces_may_be_mixed(write_file):
    graph = read_topology(write_file("a\tb 1\nb c\t2\n"), columns="source, target, weight")
    assert list(graph.edges(data="weight")) == [("a", "b", 1), ("b", "c", 2)]


@pytest.mark.parametrize("domain", ['for="edge"', 'for="all"', ""])
def test_graphml_defaults_apply_to_nodes_and_links(write_file, domain):
    path = write_file(
        f"""<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="a" {domain} attr.name="length" attr.type="double"><default>100</default></key>
        <key id="b" for="node" attr.name="lat" attr.type="double"><default>45</default></key>
        <key id="c" for="node" attr.name="lon" attr.type="double"/>
        <graph edgedefault="undirected">
        <node id="A"><data key="c">3</data></node><node id="B"/><node id="C"/>
        <edge source="A" target="B"><data key="a">7</data></edge><edge source="B" target="C"/>
        </graph></graphml>"""
    )
    graph = read_topology(path)
    assert list(graph.edges(data="length")) == [("A", "B", 7), ("B", "C", 100)]
    assert graph.nodes["A"]["pos"] == (3, 45)


def test_a_dash_in_an_edge_list_is_a_missing_value(write_file):
    graph = read_topology(write_file("source,target,length\na,b,-\nb,c,4\n"))
    assert list(graph.edges(data="length")) == [("a", "b", None), ("b", "c", 4)]
