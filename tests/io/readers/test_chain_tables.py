"""Tables of Markov chains."""

import pandas as pd
import pytest

from netbandits import read_chains

pytest_plugins = ["sample_files"]


def test_spreadsheet_export_is_read_and_invalid_rows_are_located(write_file):
    table = read_chains(write_file("Chains\n;USER;Channel;P01;P10\n0;1;2;0,25;50%\n"))
    assert table.transitions[1, 2].tolist() == [[0.75, 0.25], [0.5, 0.5]]
    for text, message in (
        ("link,p01,p10\na,0.5,0.5\nb,1.5,0.5\n", "line 3, row 0"),
        ("link,p01,p10\na,0.5,0.5\na,0.5,0.5\n", "line 3.*names a link"),
        ("link,p01,p10\na,0.5,0.5\nb,,0.5\n", "line 3, column 'p01'"),
        ("link,p01\na,0.5\n", "no column p10"),
    ):
        with pytest.raises(ValueError, match=message):
            read_chains(write_file(text))


def test_headers_give_the_kind_and_the_unit(write_file):
    chains = read_chains(write_file("link,p01 (%),p10 (%),Delay0,Delay1\na,1,50,2,9\n"))
    assert chains.transitions["a"][:, 1].tolist() == [0.01, 0.5]
    assert (chains.values["a"].tolist(), chains.values.kind) == ([2, 9], "cost")
    with pytest.raises(ValueError, match="value0"):
        read_chains(write_file("link,p01,p10,x0,x1\na,0.5,0.5,2,9\n"))


@pytest.mark.parametrize(
    "headers",
    ["delay0 (ms),delay1 (s)", "delay0_ms,delay1_s", "goodput0_kbps,goodput1_mbps"],
)
def test_mixed_units_are_refused(write_file, headers):
    with pytest.raises(ValueError, match="different units"):
        read_chains(write_file(f"link,p01,p10,{headers}\na,0.1,0.2,5,1\n"))


@pytest.mark.parametrize("headers", ["delay0 (ms),Delay 1 [MS]", "goodput0_mbps,goodput1_mbps"])
def test_one_unit_is_accepted(write_file, headers):
    chains = read_chains(write_file(f"link,p01,p10,{headers}\na,0.1,0.2,5,1\n"))
    assert chains.values["a"].tolist() == [5, 1]


@pytest.mark.parametrize("headers", ["delay0,cost1", "delay0,note"])
def test_an_incomplete_set_of_values_is_refused(write_file, headers):
    with pytest.raises(ValueError, match="value1"):
        read_chains(write_file(f"link,p01,p10,{headers}\na,0.1,0.2,5,1\n"))


def test_a_dataframe_is_read_like_its_file(write_file):
    path = write_file("source,target,p01,p10,cost0,cost1\na,b,0.25,0.5,5,1\n")
    expected = read_chains(path).to_frame()
    for frame in (pd.read_csv(path), expected):
        pd.testing.assert_frame_equal(read_chains(frame).to_frame(), expected)
