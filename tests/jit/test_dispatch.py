import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba

import netbandits
from netbandits.jit.state_types import INLINE_OPTIONS

PLAY_ALL_POLICIES = """
import json, sys, warnings
from pathlib import Path
import networkx as nx
from netbandits import Trial, capacity as cap, combinatorial as cb
from policies import CHAIN, LINK_POLICIES, RATE_POLICIES, RATES
warnings.simplefilter("error")
graph = nx.complete_graph(4)
action_sets = cb.Paths(graph, 0, 1), cb.Paths(graph, 0, 1, floor=True)
action_sets += cb.SpanningTrees(graph), cb.Subsets(6, 2)
cases = [(cb.MarkovLinks(cb.Matchings(2, 3), CHAIN, [0, 1]), p) for p in LINK_POLICIES]
cases += [(cb.MarkovLinks(actions, CHAIN, [1, 0.1]), cb.CLRMR(2)) for actions in action_sets]
cases += [(cases[0][0], cb.CLRMRLN(L=lambda t: t**0.1))]
cases += [(RATES, p) for p in RATE_POLICIES if not isinstance(p, cap.StepsAndSlopes)]
cases += [(cap.MuMimo(), RATE_POLICIES[1])]  # whose states repeat, so that distances tie
called = set()
def record_call(frame, event, argument):
    called.add(Path(frame.f_code.co_filename).name + ':' + frame.f_code.co_name)
for env, policy in cases:
    trial = Trial(env, policy, log=True).play(600)
    sys.settrace(record_call)
    for _ in range(20):
        trial.step()
    sys.settrace(None)
    print(json.dumps(trial.log().round(9).to_dict("list")))
print("clrmr.py:choose" in called)
"""


def run_python(script, directory, **variables):
    command, environment = [sys.executable, "-c", script], os.environ | variables
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).splitlines()


def test_interpreted_code_makes_the_same_choices_and_can_be_traced():
    directory = Path(__file__).parents[1]
    *compiled, is_compiled_traced = run_python(PLAY_ALL_POLICIES, directory, NUMBA_DISABLE_JIT="0")
    *interpreted, is_interpreted_traced = run_python(
        PLAY_ALL_POLICIES, directory, NUMBA_DISABLE_JIT="1"
    )
    assert [
        i for i, pair in enumerate(zip(compiled, interpreted, strict=True)) if pair[0] != pair[1]
    ] == []
    assert (is_compiled_traced, is_interpreted_traced) == ("False", "True")


def test_read_only_installation_runs_without_a_cache(tmp_path):
    package, ignored = tmp_path / "netbandits", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(netbandits.__file__).parent, package, ignore=ignored)
    # Permissions do not apply to root, so a file blocks each cache directory instead.
    for directory in (package, *filter(Path.is_dir, package.rglob("*"))):
        (directory / "__pycache__").touch()
    invalid_home = str(package / "__pycache__" / "home")
    script = (
        "from netbandits import combinatorial as cb; print(cb.CLRMR(1).start(cb.Subsets(2)).ask())"
    )
    assert run_python(
        script, tmp_path, HOME=invalid_home, XDG_CACHE_HOME=invalid_home, NUMBA_CACHE_DIR=""
    ) == ["[0]"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_second_process_loads_all_code_from_the_cache(tmp_path):
    script = "from netbandits import combinatorial as cb; cb.CLRMR(1).start(cb.Subsets(2)).ask()"
    run_python(script, tmp_path)
    lines = run_python(script, tmp_path, NUMBA_DEBUG_CACHE="1")
    assert lines
    assert all("loaded" in line for line in lines)


def test_inline_only_function_has_no_machine_code_and_can_print(capsys):
    @numba.njit(no_cpython_wrapper=True, **INLINE_OPTIONS)
    def inner(x):
        print(x + 0.5)
        return 2 * x

    assert numba.njit(lambda x: inner(x) + 1)(3) == 7
    assert capsys.readouterr().out == "3.5\n"
    assert "define available_externally" in inner.inspect_llvm(inner.signatures[0])


KERNELS = """
from constants import SCALE
from netbandits.jit.dispatch import compile_inline
import constants
@compile_inline
def transform(x):
    return SCALE * x + constants.OFFSET
"""
CALL_KERNEL = """
from typing import NamedTuple
from kernels import transform
from netbandits.jit.dispatch import compile_native
from netbandits.jit.state_types import mark_trusted
@mark_trusted
class State(NamedTuple):
    x: int
    def compute(self):
        return transform(self.x)
@compile_native
def compute(state):
    return state.compute()
print(compute(State(10)))
"""


def test_cache_is_invalidated_by_the_kernels_and_constants_in_use_and_by_nothing_else(tmp_path):
    (tmp_path / "caller.py").write_text(CALL_KERNEL)

    def run_with(constants, kernels=KERNELS):
        """Return the result, and the number of versions in the cache."""
        (tmp_path / "constants.py").write_text(constants)
        (tmp_path / "kernels.py").write_text(kernels)
        variables = {"NUMBA_DISABLE_JIT": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        (result,) = run_python("import caller", tmp_path, NUMBA_CACHE_DIR="cache", **variables)
        return int(result), len(list(tmp_path.rglob("*.nbi")))

    assert run_with("SCALE, OFFSET = 1, 0") == (10, 1)
    assert run_with("SCALE, OFFSET, UNUSED = 1, 0, 5") == (10, 1)
    assert run_with("SCALE, OFFSET = 2, 0") == (20, 2)
    assert run_with("SCALE, OFFSET = 2, 1") == (21, 3)
    assert run_with("SCALE, OFFSET = 2, 1", KERNELS.replace("+", "-")) == (19, 4)
