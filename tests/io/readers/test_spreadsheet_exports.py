"""Spreadsheet exports and hand-written files give the same result as plain CSV."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import read_trace

pytest_plugins = ["sample_files"]

WIDE = "time,a-b,b-c\n2,3.5,4\n1,1.5,2\n10,5.25,1234.5\n"
EXPECTED = [[1.5, 2], [3.5, 4], [5.25, 1234.5]]


def format_with_dates(*dates):
    rows = zip(dates, ("3.5,4", "1.5,2", "5.25,1234.5"), strict=True)
    return "Date,a-b,b-c\n" + "".join(f"{date},{row}\n" for date, row in rows)


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "\ufeff" + WIDE.replace("\n", "\r\n"),
        WIDE.replace("\n", "\r"),
        WIDE.replace(",", "\t"),
        WIDE.replace(",", "  "),
        WIDE.replace(",", " , "),
        WIDE.replace(",", ";").replace(".", ","),
        "sep=;\n" + WIDE.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        WIDE.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
        WIDE.replace("1234.5", '"1,234.5"'),
        "Delays of week 12\n\n" + WIDE.replace("\n1,", "\n\n,,\n1,") + "\n\n",
        "Delays,,\nExported,2024,\n,,\n" + WIDE,
        WIDE.replace("\n", ",\n").replace("time", "Time (s)"),
        ",TIME,a-b,b-c\n0,2,3.5,4\n1,1,1.5,2\n2,10,5.25,1234.5\n",
        ",a-b,b-c\n0,1.5,2\n1,3.5,4\n2,5.25,1234.5\n",
        format_with_dates("2024-02-01", "2024-01-02", "2024-02-10 00:00:01"),
        format_with_dates("01/02/2024", "13/01/2024", "10/02/2024"),
        format_with_dates("2/1/2024 1:00 PM", "1/13/2024 2:00 AM", "2/10/2024 1:00 AM"),
        format_with_dates("01.02.2024", "02.01.2024", "10.02.2024"),
        format_with_dates("1 Feb 2024", "2 Jan 2024", "10 Feb 2024").replace("Date", ""),
        format_with_dates("2024-01-02_10.00.00", "2024-01-02_09.00.00", "2024-01-02_11.00.00"),
        format_with_dates("9:30", "9:05", "10:00"),
        format_with_dates("12:30 PM", "11:05 AM", "1:00 PM"),
        "time,a-b,b-c\n23:58,1.5,2\n23:59,3.5,4\n00:00,5.25,1234.5\n",
        "# " + WIDE.replace(",", " "),
        "# Delays of week 12\n#" + WIDE + "# the end\n",
        "# Delays in ms\n" + WIDE.replace(",", " "),
        "No,a-b,b-c\n1,1.5,2\n2,3.5,4\n3,5.25,1234.5\n",
        "#,a-b,b-c\n1,1.5,2\n2,3.5,4\n3,5.25,1234.5\n",
        format_with_dates("1/2/24 9:00", "1/13/24 0:00", "2/10/24 1:00").replace(
            "1/2/24", "2/1/24"
        ),
        format_with_dates(
            "2024-10-27 02:10+01:00", "2024-10-27 02:40+02:00", "2024-10-27 02:40+01:00"
        ),
        format_with_dates("2024-01-02,9:00", "2024-01-01,23:00", "2024-01-02,10:00").replace(
            "e,", "e,Time,"
        ),
        WIDE.replace("a-b,b-c", "a-b (ms),b-c [ms]"),
    ],
)
def test_export_matches_plain_csv(write_file, text):
    trace = read_trace(write_file(text))
    assert (list(trace), trace.to_numpy().tolist()) == (["a-b", "b-c"], EXPECTED)


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_compressed_text_is_read_unless_truncated(write_file, codec):
    name = "trace.csv." + {gzip: "gz", bz2: "bz2", lzma: "xz"}[codec]
    compressed = codec.compress(WIDE.encode())
    assert read_trace(write_file(compressed, name)).to_numpy().tolist() == EXPECTED
    with pytest.raises(ValueError, match="truncated"):
        read_trace(write_file(compressed[:-12], name))


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=2), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")]),
    st.booleans(),
)
def test_what_pandas_writes_reads_back(tmp_path_factory, rows, dialect, index):
    path = tmp_path_factory.mktemp("round") / "trace.csv"
    pd.DataFrame(rows, columns=["x", "y"]).to_csv(
        path, sep=dialect[0], decimal=dialect[1], index=index
    )
    assert read_trace(path, "reward").to_numpy() == pytest.approx(np.array(rows), rel=1e-11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,a\n", "no rows"),
        ("0,1\n1,1\n1,0\n0,0\n", "line 1 holds values.*columns="),
        ("2024-01-01,1.5,2\n2024-01-02,1,2\n", "line 1 holds values.*columns="),
        ("1,a,b,5\n2,a,b,6\n", "line 1 holds values.*columns="),
        ("NA,1\n2,3\n", "line 1 holds values.*columns="),
        ("a b c\n1 2 3\n4  6\n7 8 9\n", "line 3.*could belong to any column"),
        ("time,name,rtt\n1,x,2\n1,y,3\n", "line 3.*link="),
        ("0.5,0.7\n0.1,0.2\n", "line 1 holds values.*columns="),
        ("time,a,a\n1,2,3\n", "'a' more than once"),
        ("time,a,,c\n1,2,3,4\n", "column 3.* has no name"),
        ("Title\n\ntime,a,b\n1,2,3\n\n2,x,3\n", "line 6, column 'a': 'x' is not a number"),
        ("time,a,b\n1,2,3\n2,3,4\n3,2,5,6\n4,1,1\n5,1,1\n", "line 4, column 4.*no name"),
        ("time,a\n1,2\n2,inf\n", "line 3.*lost="),
        ("time,a,b\n1,2,3\n,3,4\n", "line 3.*no time"),
        ('time,a\n1,"1,234"\n2,5\n', "line 2.*thousands"),
        ("time;a;b\n1;1,5;1.25\n2;2,5;1.500\n", "line 2.*decimal mark"),
        (format_with_dates("01/02/2024", "02/01/2024", "03/01/2024"), "line 2.*dayfirst"),
        (format_with_dates("2024-01-01", "soon", "2024-01-03"), "line 3.*'soon'"),
        ("time,src,dst,rtt\n1,a,b,2\n1,a,b,3\n", "line 3.*second, different value"),
        ("time,src,dst,x,y\n1,a,b,2,3\n", "value=..."),
        ("time,src,dst,rtt\n1,Bern,b,2\n2,bern,b,3\n", "line 3.*'bern' is nearly"),
        ("time,src,rtt\n1,0,2\n", "not both a source and a target"),
        (",a,b\n0,1,2\n1,1,2\nTotal,2,4\n", "line 4.*total"),
        ("time;a;b\n1;1.200;950\n2;1.100;870\n", "line 2.*thousands"),
        ("time,a\n1,2\n2,3\nAverage,2.5\n", "line 4"),
        ("time,a (ms),b (s)\n1,2,3\n", "different units"),
        ("src,dst,value\na,b,2\n", "time column"),
        ("time,Zürich\n1,2\n".encode("cp1252"), "line 1 is not UTF-8"),
    ],
)
def test_errors_name_the_line_and_the_cause(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        read_trace(write_file(text))
