"""The benchmarks are too slow to run here, so the library names that they use are resolved."""

import importlib
import re
from pathlib import Path

import pytest

from netbandits import capacity as cap
from netbandits import combinatorial as cb

SCRIPTS = [
    Path(__file__).parents[1] / "benchmarks" / f"{name}.py"
    for name in ("compare", "wide", "on_linkgym")
]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_every_library_name_in_a_benchmark_exists(script):
    source, namespaces = script.read_text(), {"cap": cap, "cb": cb}
    references = [
        (namespaces[alias], name) for alias, name in re.findall(r"\b(cap|cb)\.(\w+)", source)
    ]
    for module_name, names in re.findall(r"(?m)^from (netbandits\S*) import ([\w, ]+)$", source):
        module = importlib.import_module(module_name)
        references += [(module, name.split()[0]) for name in names.split(",")]
    assert references
    assert [name for module, name in references if not hasattr(module, name)] == []
