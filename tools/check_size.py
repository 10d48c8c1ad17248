"""Fail if the library, or the part of it that the two papers load, has outgrown its limit.

Size is counted in statements, without imports and docstrings, so longer names and documentation
cost nothing. The limits are in pyproject.toml. Lower them when the library shrinks.
"""

import ast
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Prints the source file of each module that is loaded to run the papers' algorithms.
RUN_PAPERS = """
import sys
from netbandits import capacity as cap, combinatorial as cb, load_instance, simulate
simulate(load_instance("channel_allocation"), {"CLRMR": cb.CLRMR(2), "RCA": cb.RCA(2)}, 10)
simulate(cap.GaussianClasses(), {"Algorithm 5": cap.RobustEpochGreedy(4)}, 5_000)
for name, module in sys.modules.items():
    if name.partition(".")[0] == "netbandits":
        print(module.__file__)
"""


def count_statements(paths: Iterable[Path]) -> int:
    """Return the number of statements in these files, other than imports and docstrings."""
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    return sum(
        isinstance(node, ast.stmt)
        and not isinstance(node, ast.Import | ast.ImportFrom)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in nodes
    )


def find_files_loaded_by_papers() -> list[Path]:
    """Return the library's files that a new process loads to run CLRMR, RCA and Algorithm 5."""
    output = subprocess.check_output([sys.executable, "-c", RUN_PAPERS], text=True)
    return list(map(Path, output.splitlines()))


def main() -> int:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    limits = project["tool"]["netbandits"]["max-statements"]
    sizes = {
        "library": count_statements((ROOT / "lib").rglob("*.py")),
        "papers": count_statements(find_files_loaded_by_papers()),
    }
    for name, size in sizes.items():
        print(f"{name}: {size:,} statements; the limit is {limits[name]:,}")
    return int(any(size > limits[name] for name, size in sizes.items()))


if __name__ == "__main__":
    sys.exit(main())
