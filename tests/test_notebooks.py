"""The notebooks' parameters, files and stored outputs. nbval tests their default execution."""

import ast
import asyncio
import os
import posixpath
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import nbformat
import networkx as nx
import pandas as pd
import pytest
from nbclient.exceptions import CellExecutionError

from netbandits import Trial, cli
from netbandits import combinatorial as cb

ROOT = Path(__file__).parents[1]
NOTEBOOKS = cli.find_notebooks([])


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_stored_executed_and_clean(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [out for out in outputs if out.output_type == "error" or out.get("name") == "stderr"]
    assert not re.search(r"(?<![\w.])/\w+/\w+/", "".join(out.get("text", "") for out in outputs))
    assert any(re.search(r"assert[ (\n]+study.claim", cell.source) for cell in cells)
    assert "Paper scale" in "".join(out.get("text", "") for out in outputs)
    assert {"scale", "out", "scheduler", "seed"} <= set(cli.read_parameter_types(path))


def test_parameters_take_their_declared_types():
    parameters = {"horizon": "1e6", "sizes": "[2, 3]", "directed": "false", "source": "007"}
    first, second = cli.resolve_parameters(cli.find_notebooks(["3", "11"]), parameters).values()
    assert repr(first) == "{'horizon': 1000000, 'sizes': [2, 3]}"
    assert repr(second) == "{'horizon': 1000000, 'directed': False, 'source': '007'}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["05", "-p", "horizn", "5"], "did you mean horizon"),
        (["05", "-p", "horizon", "1.5"], "an integer"),
        (["05", "-p", "scale", "paper"], "--scale"),
        (["77"], "no notebook"),
        (["05", "--out", str(ROOT)], "committed results"),
    ],
)
def test_invalid_arguments_exit_with_a_message(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["reproduce", *arguments])
    assert message in capsys.readouterr().err


def test_notebook_11_runs_on_user_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = 'it\'s "$x_{1}$" {a}'
    pd.DataFrame({"source": [name, name, "b"], "target": ["b", "c", "c"]}).to_csv("net.csv")
    delays = {f"{name}-b": [1, 2] * 30, f"{name}-c": [9, 8] * 30, "b-c": [1, 1] * 30}
    pd.DataFrame(delays).to_csv("delays {0}.csv", sep=";")
    parameters = {
        "topology": "net.csv",
        "trace": "delays {0}.csv",
        "kind": "cost",
        "source": name,
        "target": "c",
    }
    options = [argument for pair in parameters.items() for argument in ("-p", *pair)]
    assert cli.main(["reproduce", "11", "--out", "out {x}", *options]) == 0
    curves = pd.read_csv("out {x}/your_network_curves.csv")
    assert (curves["cost"] - curves["regret"]).iloc[-1] == pytest.approx(150)
    learned = pd.read_csv("out {x}/your_network_learned.csv")
    assert learned.to_numpy().tolist() == [[name, "b"], ["b", "c"]]
    assert Path("out {x}/figures/your_network.pdf").exists()


def test_a_failing_notebook_fails_the_command(tmp_path, capsys):
    assert cli.main(["reproduce", "11", "--out", str(tmp_path), "-p", "task", "fly"]) == 1
    assert "task is 'fly'" in capsys.readouterr().err


def run_notebook(number, output_directory, **parameters):
    """Execute a notebook with `parameters`; return its printed text, or its error if it fails."""
    path = cli.find_notebooks([number])[0]
    try:
        asyncio.run(cli.execute_notebook(path, parameters, output_directory))
    except CellExecutionError as error:
        return cli.format_error(error)
    cells = nbformat.read(output_directory / "notebooks" / path.name, 4).cells
    return "".join(o.get("text", "") for c in cells for o in c.get("outputs", ()))


def test_notebook_11_reports_the_route_and_writes_nothing_without_out(tmp_path, monkeypatch):
    (working_directory := tmp_path / "work").mkdir()
    monkeypatch.chdir(working_directory)
    intro = nbformat.read(cli.find_notebooks(["11"])[0], 4).cells[0].source
    (tmp_path / "delays.csv").write_text(re.search(r"(?s)```\n(time,.*?)```", intro)[1])
    parameters = {
        "trace": "../delays.csv",
        "kind": "cost",
        "source": "C",
        "target": "A",
        "hold": 100,
    }
    text = run_notebook("11", tmp_path, **parameters)
    assert "best fixed action: C → A" in text
    assert "learned: C → A" in text
    assert "stored" not in text
    assert "300 slots are few to learn from; raise hold" in text
    assert re.search(r"It is ahead of the best other, [\w ]+, by \d", text)
    text = run_notebook("11", tmp_path, trace="../delays.csv", kind="cost")  # three slots
    assert re.search(r"It is behind the best other, [\w ]+, by \d", text)
    assert not list(working_directory.iterdir())
    assert run_notebook("11", tmp_path, **parameters, horizon=301).endswith(
        "reduce horizon, or increase hold"
    )


def test_notebook_11_errors_name_notebook_parameters(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("days.csv").write_text("time,A-B,B-C\n01/02/2024,1,2\n01/03/2024,,3\n01/04/2024,2,2\n")
    Path("net.csv").write_text("source,target\nA,B\nB,C\n")
    assert "dates=dayfirst" in run_notebook("11", tmp_path, trace="days.csv", kind="cost")
    assert "a length column" in run_notebook("11", tmp_path, topology="net.csv")
    text = run_notebook(
        "11", tmp_path, trace="~/days.csv", kind="cost", dates="dayfirst", out="~/x"
    )
    assert "set source and target to choose" in text
    assert "11_your_network: Note: the trace has 1 gap, on 'A-B'" in capsys.readouterr().err
    assert len(pd.read_csv(tmp_path / "x" / "your_network_learned.csv")) == 2


@pytest.mark.parametrize(("number", "horizon"), [("01", 500), ("02", 10_000), ("02", 1_000)])
def test_a_short_horizon_gives_a_result(number, horizon, tmp_path):
    text = run_notebook(number, tmp_path, horizon=horizon, runs=1)
    assert "This run, at quick scale" in text
    assert "nan" not in text


def test_a_notebook_takes_measurements(measurements, tmp_path):
    parameters = {
        "measurements": str(measurements),
        "horizon": 2_000,
        "runs": 2,
        "out": str(tmp_path),
    }
    assert "Replaying the measurements" in run_notebook("06", tmp_path, **parameters)
    assert (tmp_path / "figures" / "tutornet_regret_replay.png").exists()


def test_a_notebook_takes_a_scheduler(tmp_path):
    from distributed import Client, LocalCluster, get_task_stream

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "protocol": "tcp",
        "processes": False,
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        get_task_stream(client) as stream,
    ):
        text = run_notebook(
            "05", tmp_path, scheduler=cluster.scheduler_address, horizon=500, runs=1
        )
    assert "This run, at quick scale" in text
    assert len(stream.data) == 6  # one for each policy


def test_make_lab_serves_every_relative_link(tmp_path):
    pytest.importorskip("jupyterlab")
    arguments = re.search(r"jupyter lab (.*)", (ROOT / "Makefile").read_text())[1].split()
    command = [sys.executable, "-m", "jupyterlab", *arguments, "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--IdentityProvider.token=test"]
    jupyter_directories = {
        f"JUPYTER_{kind}_DIR": str(tmp_path) for kind in ("RUNTIME", "CONFIG", "DATA")
    }
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | jupyter_directories, stderr=subprocess.PIPE, text=True
    ) as lab:
        try:
            matches = (re.search(r"(http://127.0.0.1:\d+)/lab", line) for line in lab.stderr)
            address = next(filter(None, matches))[1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            text = "".join(
                cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells
            )
            for link in set(re.findall(r"\]\((?!http)([\w./-]+\.(?:md|ipynb))", text)):
                path = posixpath.normpath(f"notebooks/{link}")
                with opener.open(f"{address}/api/contents/{path}?content=0&token=test") as reply:
                    assert reply.status == 200
        finally:
            lab.kill()


@pytest.mark.parametrize("weights", [None, [1, 1, 9]])
def test_notebook_12s_compiled_policy_matches_the_plain_one_on_costs(weights):
    cells, namespace = nbformat.read(cli.find_notebooks(["12"])[0], 4).cells, {}
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    for node in ast.parse("\n".join(sources)).body:
        if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef):
            exec(ast.unparse(node), namespace)
    actions = cb.Paths(nx.cycle_graph("sat"), "s", "t", weights=weights)
    env = cb.IIDLinks(actions, [0.1, 0.9, 0.1], values=[1, 2])
    for name in ("NoisyMeans", "FastNoisyMeans"):
        trial = Trial(env, namespace[name]()).play(500)
        played = [trial.step()[0].tolist() for _ in range(100)]
        assert played.count(env.best_action().tolist()) > 90
