"""Compression, text encodings and workbook cell formats, for every reader."""

import bz2
import gzip
import json
import lzma
import unicodedata

import networkx as nx
import openpyxl
import pandas as pd
import pytest

from netbandits import read_chains, read_topology, read_trace

pytest_plugins = ["sample_files"]

TABLE = pd.DataFrame(
    {"time": [1], "source": "Zürich", "target": "Genève", "rtt": 5, "p01": 0.25, "p10": 0.5}
)
LINK = ("Zürich", "Genève")


def read_links(path, **arguments):
    """Return the link names that each of the three readers finds in `path`."""
    return [
        *read_trace(path, **arguments),
        *read_topology(path, **arguments).edges,
        *read_chains(path, **arguments).transitions,
    ]


@pytest.mark.parametrize(("codec", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
@pytest.mark.parametrize(("method", "name"), [("to_parquet", "a.parquet"), ("to_excel", "a.xlsx")])
def test_compressed_binary_tables(write_file, tmp_path, codec, suffix, method, name):
    getattr(TABLE, method)(tmp_path / name)
    path = write_file(codec.compress((tmp_path / name).read_bytes()), f"{name}.{suffix}")
    assert read_links(path) == [LINK] * 3


@pytest.mark.parametrize("name", ["a.parquet.gzip", "a.parquet.gz"])
def test_internally_compressed_parquet(tmp_path, name):
    TABLE.to_parquet(tmp_path / name, compression="gzip")
    assert read_links(tmp_path / name) == [LINK] * 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("reader", [read_trace, read_topology, read_chains])
def test_other_encodings_require_the_argument(write_file, encoding, reader):
    path = write_file(TABLE.to_csv().encode(encoding))
    with pytest.raises(ValueError, match=r"not UTF-8 text.*encoding='cp1252'"):
        reader(path)
    with pytest.raises(ValueError, match="encoding is 'ansi-9'"):
        reader(path, encoding="ansi-9")
    assert read_links(path, encoding=encoding) == [LINK] * 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(nx.node_link_data(nx.Graph([LINK])), ensure_ascii=False),
        'graph [ node [ id 0 label "Zürich" ] node [ id 1 label "Genève" ]\n'
        "edge [ source 0 target 1 ] ]",
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph>'
        '<edge source="Zürich" target="Genève"/></graph></graphml>',
        "Zürich Genève {}\n",
    ],
)
def test_encoding_applies_to_every_graph_format(write_file, encoding, text):
    assert list(read_topology(write_file(text.encode(encoding)), encoding=encoding).edges) == [LINK]


@pytest.mark.parametrize(
    "text", ['{"site": "é"}\ndatetime,src,dst,pdr\n2024-05-01,0,1,0.5\n', "l0,0=0,50\n"]
)
def test_encoding_applies_to_testbed_formats(write_file, text):
    trace = read_trace(write_file(text.encode("utf-16")), encoding="utf-16")
    assert trace.to_numpy().tolist() == [[0.5]]


def test_decomposed_accents_in_a_graph_are_composed():
    graph = nx.Graph([[unicodedata.normalize("NFD", node) for node in LINK]])
    assert list(read_topology(graph).edges) == [LINK]


@pytest.mark.parametrize("header", ["PDR (%)", "PDR"])
@pytest.mark.parametrize(
    ("values", "number_format"),
    [((0.85, 1), "0%"), ((0.85, 1), "0.00%"), ((85, 100), '0"%"'), ((85, 100), r"0\%")],
)
def test_percent_cells_read_as_displayed(tmp_path, header, values, number_format):
    workbook = openpyxl.Workbook()
    for row in (["time", "link", header], [1, "a", values[0]], [2, "a", values[1]]):
        workbook.active.append(row)
    workbook.active["C2"].number_format = workbook.active["C3"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    assert read_trace(tmp_path / "a.xlsx")["a"].tolist() == [0.85, 1]


def test_a_percent_header_applies_to_cells_without_the_sign(write_file):
    assert read_trace(write_file("a (%)\n85%\n80\n"))["a"].tolist() == [0.85, 0.8]


def test_names_escaped_for_spreadsheets_read_back(write_file):
    assert (
        read_links(write_file("time,source,target,rtt,p01,p10\n1,'=1+1,'s,5,.1,.2\n"))
        == [("=1+1", "'s")] * 3
    )
    assert list(read_trace(write_file("time,'=1+1,'@b\n1,2,3\n"))) == ["=1+1", "@b"]
