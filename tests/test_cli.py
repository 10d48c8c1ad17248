"""How `netbandits reproduce` handles failures and SIGINT, as a subprocess on tiny notebooks."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

TIMEOUT_SECONDS = 120
# SIGINT is ignored in a shell's background jobs, so the launcher restores Python's own handler.
LAUNCHER = """
import pathlib, signal, sys
from netbandits import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.PROJECT_DIRECTORY = pathlib.Path.cwd()
{setup}
sys.exit(cli.main())
"""
START_WORKERS = """
import joblib, os, pathlib
assert os.getpid() not in joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in range(2))
"""
# Like a compiled loop, this does not respond to SIGINT.
BLOCK = """
import signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
pathlib.Path(f"{os.getpid()}.blocked").touch()
time.sleep(3600)
"""


def write_notebook(directory, name, *sources):
    cells = [new_code_cell('scale: str = ""\nout: str = ""', metadata={"tags": ["parameters"]})]
    cells += [
        new_code_cell(source, execution_count=9, outputs=[new_output("stream", text="stale")])
        for source in sources
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    (directory / "notebooks").mkdir(exist_ok=True)
    notebook = new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
    nbformat.write(notebook, directory / "notebooks" / f"{name}.ipynb")


def read_printed_text(directory, name):
    cells = nbformat.read(directory / "out" / "notebooks" / f"{name}.ipynb", 4).cells
    return "".join(output.get("text", "") for cell in cells for output in cell.outputs)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def find_processes(directory):
    """Return the running processes that inherited `directory` as their working directory."""
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(directory.resolve())]


@pytest.fixture
def start_command(tmp_path):
    def start(*arguments, setup=""):
        launcher = LAUNCHER.format(setup=setup)
        return subprocess.Popen(
            [sys.executable, "-c", launcher, "reproduce", "--out", "out", *arguments],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    yield start
    for process in find_processes(tmp_path):
        process.kill()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("os.kill(os.getpid(), 9)", "DeadKernelError: Kernel died"),
        ("raise KeyError(5)", "KeyError: 5"),
    ],
)
def test_failed_notebook_is_saved_and_the_others_run(source, message, tmp_path, start_command):
    write_notebook(tmp_path, "01_bad", START_WORKERS, "print('before')", source, "print('after')")
    write_notebook(tmp_path, "02_good", "print(scale)")
    process = start_command("--scale", "paper")
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, stderr) == (1, f"01_bad: failed: {message}\n")
    assert "02_good: done" in stdout
    assert read_printed_text(tmp_path, "01_bad") == "before\n"
    assert read_printed_text(tmp_path, "02_good") == "paper\n"
    wait_until(lambda: not find_processes(tmp_path))


@pytest.mark.parametrize(
    ("executable", "message"), [("false", "Kernel died"), ("./missing", "No such file")]
)
def test_kernel_that_cannot_start_fails_each_notebook(executable, message, tmp_path, start_command):
    names = ["01_first", "02_second", "03_third"]
    for name in names:
        write_notebook(tmp_path, name, "print(1)")
    process = start_command(setup=f"sys.executable = {executable!r}")
    lines = sorted(process.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines())
    assert process.returncode == 1
    assert [line.partition(": failed: ")[0] for line in lines] == names
    assert all(message in line for line in lines)
    assert read_printed_text(tmp_path, "03_third") == ""


def test_unreadable_or_unwritable_notebook_fails_alone(tmp_path, start_command):
    write_notebook(tmp_path, "02_unwritable", "print(2)")
    write_notebook(tmp_path, "03_good", "print(3)")
    (tmp_path / "notebooks" / "01_unreadable.ipynb").write_text("{")
    (tmp_path / "out" / "notebooks" / "02_unwritable.ipynb").mkdir(parents=True)
    process = start_command()
    unreadable, unwritable = process.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines()
    assert process.returncode == 1
    assert unreadable.startswith("01_unreadable: failed: NotJSONError")
    assert unwritable.startswith("02_unwritable: failed: IsADirectoryError")
    assert read_printed_text(tmp_path, "03_good") == "3\n"
    process = start_command("-p", "seed", "1")
    assert "01_unreadable.ipynb: " in process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == 2


def test_cleanup_does_not_kill_the_callers_process_group(tmp_path, start_command):
    write_notebook(tmp_path, "01_bad", "raise KeyError(5)")
    process = start_command(setup="import os; os.getpgid = lambda pid: os.getpgrp()")
    stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert (process.returncode, stderr) == (1, "01_bad: failed: KeyError: 5\n")


def test_installed_python3_kernel_is_not_used(tmp_path, start_command, monkeypatch):
    (kernel_directory := tmp_path / "kernels" / "python3").mkdir(parents=True)
    kernelspec = {"argv": ["false"], "display_name": "Other", "language": "python"}
    (kernel_directory / "kernel.json").write_text(json.dumps(kernelspec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    write_notebook(tmp_path, "01_prefix", "import sys; print(sys.prefix)")
    process = start_command()
    stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert (process.returncode, stderr) == (0, "")
    assert Path(read_printed_text(tmp_path, "01_prefix").strip()).samefile(sys.prefix)


@pytest.mark.parametrize("send_signal", ["kill", "killpg"])
@pytest.mark.parametrize(
    ("scale", "blocked_count"),
    [("quick", 2), ("paper", 1), pytest.param("stored", 0, id="during-kernel-startup")],
)
def test_sigint_stops_every_process(scale, blocked_count, send_signal, tmp_path, start_command):
    for name in ("01_first", "02_second"):
        write_notebook(tmp_path, name, START_WORKERS, BLOCK)
    write_notebook(tmp_path, "03_queued", "open('queued', 'w').close()")
    process = start_command("--scale", scale)
    assert process.stdout.readline().startswith("Running 3 notebook(s)")
    wait_until(psutil.Process(process.pid).children)
    wait_until(lambda: len(list(tmp_path.glob("*.blocked"))) >= blocked_count)
    assert len(find_processes(tmp_path)) > 3 * blocked_count  # each kernel has two workers
    getattr(os, send_signal)(process.pid, signal.SIGINT)
    assert process.communicate(timeout=TIMEOUT_SECONDS) == ("", "Interrupted\n")
    assert process.returncode == 130
    assert not (tmp_path / "queued").exists()
    wait_until(lambda: not find_processes(tmp_path))
