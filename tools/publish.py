"""Bring the committed figures, results, notebooks and claims up to date.

``results`` copies the results of a finished paper-scale run from build/paper. ``notebooks`` draws
every notebook from the stored results, and keeps its outputs, its figures and its claims.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from netbandits import cli, stored
from netbandits.study import MEASURED

ROOT = Path(__file__).parents[1]
PAPER_OUTPUT_DIRECTORY = ROOT / "build" / "paper"
# Without the measurements, notebook 06 runs on fitted chains; those results are not published.
IGNORE_FITTED_RESULTS = shutil.ignore_patterns("*_fitted.*")


def publish_results() -> None:
    """Replace the stored results with those of the last paper-scale run."""
    shutil.copytree(
        PAPER_OUTPUT_DIRECTORY / "results",
        stored.RESULTS_DIRECTORY,
        ignore=IGNORE_FITTED_RESULTS,
        dirs_exist_ok=True,
    )


def publish_notebooks() -> None:
    """Execute the notebooks at stored scale, and update their outputs, figures and claims."""
    measurements, claims = os.environ.get("NETBANDITS_DATA", ""), {}
    paths = cli.find_notebooks([])
    plan = cli.resolve_parameters(paths, {"measurements": measurements})
    # Without the measurements, a notebook that takes them runs at quick scale, for its claims
    # alone, and keeps its committed outputs.
    scales = {path: "quick" if plan[path] and not measurements else "stored" for path in paths}
    with tempfile.TemporaryDirectory() as directory:
        for scale in sorted(set(scales.values())):
            selected = {path: plan[path] for path in paths if scales[path] == scale}
            if cli.reproduce(selected, scale, Path(directory, scale)):
                sys.exit("a notebook failed; if a stored verdict has changed, update its text")
        shutil.copytree(Path(directory, "stored", "figures"), ROOT / "figures", dirs_exist_ok=True)
        for path, scale in scales.items():
            number = path.name[:2]
            claims_path = Path(directory, scale, "claims", f"{number}.json")
            claims[number] = path, json.loads(claims_path.read_text())
            if scale == "stored":
                store_outputs(Path(directory, scale, "notebooks", path.name), path)
    page = ROOT / "docs" / "claims.md"
    page.write_text(
        re.sub(
            r"(?s)<!-- claims: ([^>]*) -->.*?<!-- end -->",
            lambda m: format_claims_table(m[1], claims),
            page.read_text(),
        )
    )


def store_outputs(executed: Path, target: Path) -> None:
    """Write the `executed` notebook to `target`, renumbered without its injected parameters."""
    notebook = nbformat.read(executed, as_version=4)
    notebook.cells = [
        c for c in notebook.cells if "injected-parameters" not in c.metadata.get("tags", ())
    ]
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for execution_count, cell in enumerate(code_cells, 1):
        for node in (cell, *cell.outputs):
            if "execution_count" in node:
                node.execution_count = execution_count
    nbformat.write(notebook, target)


def format_claims_table(
    selection: str, claims: dict[str, tuple[Path, dict[str, list[str]]]]
) -> str:
    """Return a Markdown table of claims; "03 08:0-7" selects all of 03's and 08's first seven."""
    lines = ["| claim | verdict | measurement | notebook |", "|---|---|---|---|"]
    for part in selection.split():
        number, _, row_range = part.partition(":")
        path, notebook_claims = claims[number]
        selected = slice(*map(int, row_range.split("-"))) if row_range else slice(None)
        rows = list(notebook_claims.items())[selected]
        link = f"[{number}](../notebooks/{path.name})"
        lines += [
            f"| {claim} | {'' if verdict == MEASURED else f'**{verdict}**'} | {text} | {link} |"
            for claim, (verdict, text) in rows
        ]
    return "\n".join([f"<!-- claims: {selection} -->", *lines, "<!-- end -->"])


if __name__ == "__main__":
    {"results": publish_results, "notebooks": publish_notebooks}[sys.argv[1]]()
