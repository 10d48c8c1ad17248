"""What a notebook writes stays inside its output directory, and formulas are escaped."""

import csv

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from netbandits import combinatorial as cb
from netbandits.study import Study


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "\t=a", " =a"])
@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_spreadsheet_formulas_are_escaped(text, dtype, tmp_path):
    table = pd.DataFrame({text: [text, "a=b"], "value": [-1.5, 2], "count": [-3, 4]})
    table = table.astype({text: dtype}).set_axis(pd.Index([text, "b"], name=text))
    recorded = Study("test", "quick", tmp_path).keep("table", table)
    assert read_rows(tmp_path / "results" / "table.csv") == [
        [f"'{text}", f"'{text}", "value", "count"],
        [f"'{text}", f"'{text}", "-1.5", "-3"],
        ["b", "a=b", "2.0", "4"],
    ]
    assert recorded.iloc[0, 0] == text


def test_every_level_of_an_index_is_escaped(tmp_path):
    table = pd.DataFrame({"source": ["=a"], "channel": [-1], "value": [1]})
    Study("test", "quick", tmp_path).write_table("t.csv", table.set_index(["source", "channel"]))
    assert read_rows(tmp_path / "t.csv")[1] == ["'=a", "-1", "1"]


@pytest.mark.parametrize("name", ["../../x", "a/../../../x", "{directory}/x"])
def test_a_name_cannot_leave_the_output_directory(name, tmp_path, small_env):
    name, study = name.format(directory=tmp_path), Study("test", "quick", tmp_path / "out")
    for write in (
        lambda: study.keep(name, pd.DataFrame({"a": [1]})),
        lambda: study.simulate(name, small_env, {"CLRMR": cb.CLRMR(2)}, 10, 1),
        lambda: study.write(name, b""),
        lambda: study.save(plt.Figure(), name),
    ):
        with pytest.raises(ValueError, match="must be a relative path"):
            write()
    assert not list(tmp_path.iterdir())
    assert not study.made
