"""``netbandits reproduce``: execute the notebooks with validated papermill parameters."""

import argparse
import asyncio
import contextlib
import difflib
import logging
import math
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy import nbformat
lazy import papermill
lazy from jupyter_client import AsyncKernelManager
lazy from jupyter_client.kernelspec import KernelSpecManager
lazy from nbclient import NotebookClient
lazy from nbclient.exceptions import CellExecutionError
lazy from papermill.iorw import load_notebook_node
lazy from papermill.parameterize import parameterize_notebook

from netbandits.core.directories import PROJECT_DIRECTORY
from netbandits.io.atomic import open_atomic
from netbandits.io.output import SCALES, validate_output_directory

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_DESCRIPTIONS = {"int": "an integer", "float": "a finite number", "bool": "true or false"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 0 on success, 1 if a notebook failed, and 130 after SIGINT."""
    parser = argparse.ArgumentParser(prog="netbandits")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "reproduce", help="run the notebooks and write their figures"
    )
    command.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a number, such as 05; all by default"
    )
    command.add_argument("--scale", choices=SCALES, default="quick")
    command.add_argument("--out", metavar="DIR", help="output directory; build/SCALE by default")
    command.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter in each notebook that declares it",
    )
    options = parser.parse_args(arguments)
    try:
        output_directory = validate_output_directory(options.out or Path("build", options.scale))
        plan = resolve_parameters(find_notebooks(options.notebooks), dict(options.parameters))
        output_directory.mkdir(parents=True, exist_ok=True)
        return reproduce(plan, options.scale, output_directory)
    except (ValueError, OSError) as error:
        command.error(str(error))
    except KeyboardInterrupt:
        print("Interrupted", file=sys.stderr)
        return 130


def find_notebooks(numbers: Sequence[str]) -> list[Path]:
    """Return the paths of the notebooks with these `numbers`, or of all if there are none."""
    paths = {
        path.name[:2]: path
        for path in sorted((PROJECT_DIRECTORY / "notebooks").glob("[0-9][0-9]_*.ipynb"))
    }
    for number in numbers:
        if number.zfill(2) not in paths:
            raise ValueError(f"there is no notebook {number!r}; there are {', '.join(paths)}")
    return list(dict.fromkeys(paths[number.zfill(2)] for number in numbers or paths))


def read_parameter_types(path: Path) -> dict[str, str]:
    """Return the name and annotation of each parameter in a notebook's parameters cell."""
    escaped_path = str(path).replace("{", "{{").replace("}", "}}")  # papermill formats the path
    try:
        parameters = papermill.inspect_notebook(escaped_path)
    except Exception as error:
        raise ValueError(f"cannot read the parameters of {path}: {error}") from error
    return {name: parameter["inferred_type_name"] for name, parameter in parameters.items()}


def resolve_parameters(paths: list[Path], overrides: dict[str, str]) -> dict[Path, dict[str, Any]]:
    """Return, for each notebook, the `overrides` that it declares, parsed as the declared types."""
    # Without overrides no notebook is read here, so an unreadable one fails alone, when it runs.
    annotations = {path: read_parameter_types(path) if overrides else {} for path in paths}
    valid_names = sorted(set().union(*annotations.values()) - {"scale", "out"})
    for name in overrides:
        if name in ("scale", "out"):
            raise ValueError(f"set {name} with --{name}, not with -p")
        if name not in valid_names:
            suggestion = "".join(
                f"did you mean {match}? "
                for match in difflib.get_close_matches(name, valid_names, 1)
            )
            raise ValueError(
                f"unknown parameter {name!r}; {suggestion}"
                f"The parameters are {', '.join(valid_names)}"
            )
    return {
        path: {
            name: _parse_parameter(name, text, types[name])
            for name, text in overrides.items()
            if name in types
        }
        for path, types in annotations.items()
    }


def _parse_parameter(name: str, text: str, annotation: str) -> Any:
    """Parse `text` as `annotation`: int, float, bool, str, or a list of one of these."""
    if annotation.startswith("list["):
        items = text.strip("[]").split(",")
        return [_parse_parameter(name, item.strip(), annotation[5:-1]) for item in items]
    if annotation == "str":
        return text
    with contextlib.suppress(ValueError, KeyError):
        if annotation == "bool":
            return _BOOLEANS[text.lower()]
        if math.isfinite(value := float(text)) and (annotation == "float" or value.is_integer()):
            return value if annotation == "float" else int(text) if text.isdigit() else int(value)
    raise ValueError(f"parameter {name} is {text!r}; it must be {_TYPE_DESCRIPTIONS[annotation]}")


def reproduce(plan: dict[Path, dict[str, Any]], scale: str, output_directory: Path) -> int:
    """Execute each notebook of `plan` with its parameters; return 1 if any failed, or else 0.

    A failure does not stop the other notebooks. SIGINT does: every kernel and its workers are
    killed, and then KeyboardInterrupt is raised.
    """
    # Below paper scale, compilation dominates, and it uses one core for each notebook.
    semaphore = asyncio.Semaphore(1 if scale == "paper" else 2)

    async def run_notebook(path: Path) -> bool:
        async with semaphore:
            start_time = time.perf_counter()
            parameters = plan[path] | {"scale": scale, "out": str(output_directory)}
            try:
                await execute_notebook(path, parameters, output_directory)
            except Exception as error:
                print(f"{path.stem}: failed: {format_error(error)}", file=sys.stderr)
                return False
            print(f"{path.stem}: done in {time.perf_counter() - start_time:.0f} s", flush=True)
            return True

    async def run_notebooks() -> bool:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run_notebook(path)) for path in plan]
        return all(task.result() for task in tasks)

    print(f"Running {len(plan)} notebook(s) at {scale} scale", flush=True)
    with asyncio.Runner() as runner:  # on SIGINT, it cancels the tasks
        succeeded = runner.run(run_notebooks())
    print(
        f"Figures are in {output_directory / 'figures'}, "
        f"and the executed notebooks in {output_directory / 'notebooks'}"
    )
    return 0 if succeeded else 1


def format_error(error: Exception) -> str:
    """Return the type and message of `error`, or of the exception in the cell that caused it."""
    if isinstance(error, CellExecutionError):
        return f"{error.ename}: {error.evalue}"
    return f"{type(error).__name__}: {error}"


async def execute_notebook(path: Path, parameters: dict[str, Any], output_directory: Path) -> None:
    """Execute a notebook and save it under `output_directory`, also if it fails part way."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    notebook = parameterize_notebook(load_notebook_node(str(path)), parameters)
    # papermill's metadata holds paths, which would differ between runs.
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
        if cell.cell_type == "code":  # after a failure, later cells must not keep stored outputs
            cell.update(outputs=[], execution_count=None)
    try:
        await _execute_cells(notebook)
    finally:
        # nbclient reports a cancellation as a dead kernel.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            # A closed progress bar leaves an output with no data.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
            for text in (output.text for output in cell.outputs if output.get("name") == "stderr"):
                print(f"{path.stem}: {text.strip()}", file=sys.stderr)
        with open_atomic(output_directory / "notebooks" / path.name) as file:
            file.write(nbformat.writes(notebook).encode() + b"\n")


async def _execute_cells(notebook: nbformat.NotebookNode) -> None:
    """Execute the cells of `notebook` in place, and leave no kernel or worker process running."""
    # With no directories to search, the only kernel is this interpreter's own.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        manager,
        record_timing=False,
        raise_on_iopub_timeout=True,
        extra_arguments=["--IPKernelApp.log_level=CRITICAL"],  # it logs its shutdown as an error
    )
    with tempfile.TemporaryDirectory() as socket_directory:
        if os.name == "posix":  # private socket files, rather than ports that other users can read
            manager.transport, manager.ip = "ipc", str(Path(socket_directory, "kernel"))
        # NotebookClient.async_execute would replace the SIGINT handler, so its steps are called.
        try:
            await client.async_start_new_kernel()
            await client.async_start_new_kernel_client()
            for index, cell in enumerate(notebook.cells):
                await client.async_execute_cell(cell, index)
            await manager.shutdown_kernel()
        finally:
            if manager.provisioner:  # kills the process group, so also a dead kernel's workers
                # A kernel that SIGINT ends before it starts its own group reports the caller's.
                manager.provisioner.pgid = manager.provisioner.pid  # type: ignore[attr-defined]
                await manager.provisioner.kill()
                await manager.shutdown_kernel(now=True)
            if client.kc:
                client.kc.stop_channels()
