import functools
import inspect
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netbandits
from netbandits import combinatorial as cb
from netbandits import simulate
from netbandits.core import sources
from netbandits.jit.fingerprint import compute_fingerprint

# Arm 0 has a regret of 1 per slot, and arm 1 has none.
ENV = cb.IIDLinks(cb.Subsets(2), [0.0, 1.0])
POLICY = """
class Policy:
    def start(self, actions, seed): return self
    def tell(self, values): pass
    def ask(self):
"""


def run_python(script, directory, **variables):
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=directory, env=os.environ | variables, text=True)


def execute_cell(source, name="Policy"):
    """Execute `source` like a notebook cell, and return the object `name`."""
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace[name]


@pytest.fixture
def run_stored(tmp_path):
    """Provide a function that returns a policy's regret, and the number of files in the store."""

    def run(policy):
        results = simulate(ENV, {"policy": policy}, 10, store=tmp_path / "store")
        return results.final().iloc[0, 0], len(list((tmp_path / "store").iterdir()))

    return run


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Provide a function that writes a file, and unloads the test's modules like a restart."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "site-packages").mkdir()

    def unload_modules():
        for name, module in list(sys.modules.items()):
            if sources.get_module_file(module).startswith(str(tmp_path)):
                del sys.modules[name]

    def write(name, source):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        unload_modules()
        monkeypatch.syspath_prepend(tmp_path)  # also invalidates the import caches
        monkeypatch.syspath_prepend(tmp_path / "site-packages")
        restart_time = max(sources.IMPORT_TIME_NS, sources.get_modification_time(path))
        monkeypatch.setattr(sources, "IMPORT_TIME_NS", restart_time)
        return path

    yield write
    unload_modules()


def test_fingerprint_depends_on_code_closures_and_values():
    def create_adder(constant):
        return lambda x: x + constant

    assert (
        compute_fingerprint(create_adder(1))
        == compute_fingerprint(create_adder(1))
        != compute_fingerprint(create_adder(2))
    )
    assert compute_fingerprint(lambda x: x + 1) != compute_fingerprint(lambda x: x - 1)
    array = np.zeros(10_000)
    assert compute_fingerprint(array) != compute_fingerprint(array + (np.arange(10_000) == 5_000))
    assert compute_fingerprint(pd.DataFrame({"a": ["x"]})) != compute_fingerprint(
        pd.DataFrame({"a": ["y"]})
    )


def test_fingerprint_covers_the_state_of_wrappers():
    class Solver:
        def __init__(self, k):
            self.k = k

        def solve(self, scores):
            return self.k

        solve.__wrapped__ = max

    def create_tagged_function(k):
        def function():
            return function.k

        function.k = k
        return function

    for create in (
        lambda k: Solver(k).solve,
        lambda k: functools.update_wrapper(functools.partial(max, k), max),
        create_tagged_function,
    ):
        assert (
            compute_fingerprint(create(1))
            == compute_fingerprint(create(1))
            != compute_fingerprint(create(2))
        )


def test_moving_a_statement_from_try_to_else_changes_the_fingerprint():
    template = "def f():\n try:\n  g(){}\n except KeyError:\n  pass{}"
    in_try = execute_cell(template.format("; h()", ""), "f")
    in_else = execute_cell(template.format("", "\n else:\n  h()"), "f")
    assert in_try.__code__.co_code == in_else.__code__.co_code
    assert compute_fingerprint(in_try) != compute_fingerprint(in_else)


def test_fingerprint_resolves_only_the_lazy_imports_in_use(write_module):
    write_module("used.py", "VALUE = 1")
    write_module("unused.py", "")
    source = "lazy import used, unused, missing\ntype A = unused.B\n"
    function = execute_cell(source + "def f(x=None): return missing if x else (used.VALUE, A)", "f")
    before = compute_fingerprint(function)
    function()
    assert compute_fingerprint(function) == before
    assert "unused" not in sys.modules


def test_store_distinguishes_closures_from_an_installed_package(write_module, run_stored):
    write_module("site-packages/schedules.py", "def power(p):\n    return lambda t: t**p")
    from schedules import power

    file_counts = [run_stored(cb.CLRMRLN(L=power(p)))[1] for p in (0.1, 0.1, 0.9)]
    assert file_counts == [1, 1, 2]


@pytest.mark.parametrize(
    "source",
    [
        "lazy import helper" + POLICY + "        return [helper.ARM]",
        "lazy from helper import ARM" + POLICY + "        return [ARM]",
        "import helper" + POLICY + "        return [getattr(helper, 'ARM')]",
        POLICY + "        import helper\n        return [helper.ARM]",
    ],
    ids=["lazy module", "lazy name", "getattr", "local import"],
)
def test_store_detects_an_edit_to_an_imported_module(source, write_module, run_stored):
    write_module("helper.py", "ARM = 0")
    policy = execute_cell(source)()
    assert [run_stored(policy), run_stored(policy)] == [(10, 1), (10, 1)]
    write_module("helper.py", "ARM = 1")
    assert run_stored(execute_cell(source)()) == (0, 2)


def test_store_follows_a_relative_import_inside_a_function(write_module, run_stored):
    # The package shadows a module of the standard library.
    write_module(
        "sched/__init__.py", POLICY + "        from . import arm\n        return [arm.ARM]"
    )
    observed = []
    for arm in (0, 0, 1):
        write_module("sched/arm.py", f"ARM = {arm}")
        with pytest.MonkeyPatch.context() as patch:
            patch.delitem(sys.modules, "sched", raising=False)
            observed.append(run_stored(__import__("sched").Policy()))
    assert observed == [(10, 1), (10, 1), (0, 2)]


def test_store_detects_a_package_reinstalled_with_the_same_version(write_module, run_stored):
    header = "__version__ = '1.0'\nfrom vendor_helper import ARM\nfrom vendor.settings import SHIFT"
    write_module(
        "site-packages/vendor/__init__.py", header + POLICY + "        return [ARM ^ SHIFT]"
    )
    observed = []
    for arm, shift in ((0, 0), (0, 0), (0, 1), (1, 1)):
        write_module("site-packages/vendor_helper.py", f"ARM = {arm}")
        write_module("site-packages/vendor/settings.py", f"SHIFT = {shift}")
        observed.append(run_stored(__import__("vendor").Policy()))
    assert observed == [(10, 1), (10, 1), (0, 2), (10, 3)]


def test_store_never_reuses_a_run_whose_source_was_edited_after_import(write_module, run_stored):
    path = write_module("site-packages/vendor.py", POLICY + "        return [0]")
    import vendor

    path.write_text(POLICY + "        return [1]")
    os.utime(path, ns=(0, sources.IMPORT_TIME_NS + 10**9))
    assert run_stored(vendor.Policy()) == (10, 1)
    vendor.__spec__.loader.exec_module(vendor)
    assert run_stored(vendor.Policy()) == (0, 2)


def test_source_digest_detects_a_write_where_ctime_is_the_creation_time(write_module, monkeypatch):
    path = write_module("site-packages/vendor.py", "ARM = 0")

    def stat_like_windows(file):
        return types.SimpleNamespace(st_mtime_ns=os.stat(file).st_mtime_ns, st_ctime_ns=0)

    monkeypatch.setattr(sources, "os", types.SimpleNamespace(stat=stat_like_windows))
    before = sources.compute_source_digest("vendor")
    path.write_text("ARM = 1")
    os.utime(path, ns=(0, sources.IMPORT_TIME_NS + 10**9))
    assert sources.compute_source_digest("vendor") not in (before, None)


NOTEBOOK = """
import dataclasses, enum, os
lazy import fractions
from netbandits import combinatorial as cb, simulate
type Links = list[int]
NAMES = {"a", "b", "c", "d"}
Mode = enum.Enum("Mode", "FIRST SECOND")
def create_env(seed):
    return cb.IIDLinks(cb.Subsets(2), [0.0, float(fractions.Fraction(1, 2))])
@dataclasses.dataclass
class Policy:
    arm: int
    mode: Mode = Mode.FIRST
    def start(self, actions, seed): return self
    def ask(self) -> Links: return [self.arm if "a" in NAMES & {"a", "e", "f"} else 0]
    def tell(self, values): pass
    def summary(self): return {"process": os.getpid()}
print(simulate(create_env, {"p": Policy(1)}, 10, store="store").runs["process"].item())
"""


def test_notebook_code_resumes_in_a_new_process(tmp_path):
    first = run_python(NOTEBOOK, tmp_path, PYTHONHASHSEED="1")
    assert run_python("\n\n" + NOTEBOOK, tmp_path, PYTHONHASHSEED="2") == first


def test_editing_the_library_invalidates_machine_code_and_stored_runs(tmp_path):
    original, package = Path(netbandits.__file__).parent, tmp_path / "netbandits"
    shutil.copytree(original, package, ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "from netbandits import combinatorial as cb, simulate;"
        "env = cb.IIDLinks(cb.Subsets(2), [0.0, 1.0]);"
        "print(simulate(env, {'p': cb.FixedAction([0])}, 10, store='store').final().iloc[0, 0])"
    )
    assert float(run_python(script, tmp_path)) == 10
    cache_files = set(package.rglob("*.nbi"))
    (package / "plots.py").write_text("")
    assert float(run_python(script, tmp_path)) == 10
    assert set(package.rglob("*.nbi")) == cache_files
    source = package / Path(inspect.getfile(cb.FixedAction)).relative_to(original)
    assert "= self.action[j]" in source.read_text()
    source.write_text(source.read_text().replace("= self.action[j]", "= 1 - self.action[j]"))
    assert float(run_python(script, tmp_path)) == 0
