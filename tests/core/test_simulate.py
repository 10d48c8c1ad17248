import concurrent.futures
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import process_executor
from pandas.testing import assert_frame_equal

from netbandits import RunError, load_results, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.core.trial import derive_seeds

TIMEOUT_SECONDS = 120
TWO_ARMS = cb.IIDLinks(cb.Subsets(2), [0.0, 1.0])
POLICIES = {"CLRMR": cb.CLRMR(2), "Thompson": cb.CombinatorialThompson()}


def create_random_links(seed):
    return cb.IIDLinks(cb.Matchings(2, 3), np.random.default_rng(seed).random(6))


def test_results_are_in_long_form_and_round_trip(tmp_path, small_env):
    results = simulate(small_env, POLICIES, 12_345.0, 2, seed=5)
    assert list(results.curves) == [
        "policy",
        "run",
        "t",
        "regret",
        "reward",
        "dynamic_regret",
        "switches",
    ]
    assert {1, 10, 1_000, 10_000, 12_345} <= set(results.curves["t"])
    total = results.curves["regret"] + results.curves["reward"]
    assert total.to_numpy() == pytest.approx(results.curves["t"] * small_env.best_value())
    results.save(tmp_path / "results")
    loaded, frame = load_results(tmp_path / "results"), pd.read_parquet(tmp_path / "results")
    assert_frame_equal(loaded.curves, results.curves)
    assert_frame_equal(loaded.runs, results.runs)
    assert_frame_equal(frame, results.curves)
    assert frame.attrs == loaded.meta == results.meta
    assert (frame.attrs["seed"], frame.attrs["policies"]["CLRMR"]) == (
        5,
        "CLRMR(L=2.0, levels=None)",
    )
    (tmp_path / "truncated").write_bytes((tmp_path / "results").read_bytes()[:-20])
    with pytest.raises(ValueError, match="is truncated"):
        load_results(tmp_path / "truncated")


def test_results_depend_on_the_seed_and_run_index_only():
    both = simulate(create_random_links, POLICIES, 5_000, 4, workers=2)
    alone = simulate(create_random_links, {"Thompson": POLICIES["Thompson"]}, 5_000, 3, workers=1)
    assert_frame_equal(alone.table("Thompson"), both.table("Thompson").iloc[:, :3])
    other = simulate(create_random_links, POLICIES, 5_000, 4, seed=1)
    assert len({*both.final().to_numpy().ravel(), *other.final().to_numpy().ravel()}) == 16


def test_processes_agree_with_one_core(tmp_path):
    policies = {"5": cap.RobustEpochGreedy(4), "ours": cap.default_policy()}
    serial, parallel = (
        simulate(cap.GaussianClasses, policies, 101_000, 2, workers=n, store=tmp_path / str(n))
        for n in (1, 2)
    )
    assert_frame_equal(serial.curves, parallel.curves, check_exact=True)


def test_a_local_class_runs_on_other_processes(small_env):
    class Local:
        def start(self, actions, seed):
            return self

        def ask(self):
            return [1, 5]

        def tell(self, values):
            pass

        def summary(self):
            return {"process": os.getpid()}

    results = simulate(
        small_env, {"plain": Local(), "ours": cb.FixedAction([1, 5])}, 10_000, 2, workers=2
    )
    assert results.table("plain").to_numpy() == pytest.approx(results.table("ours").to_numpy())
    assert os.getpid() not in results.runs["process"].tolist()


ARM = 0


class PythonPolicy:
    def start(self, actions, seed):
        return self

    def ask(self):
        return [ARM]

    def tell(self, values):
        pass


def test_workers_see_a_module_as_it_is_in_memory(monkeypatch):
    monkeypatch.setitem(globals(), "ARM", 1)
    results = simulate(TWO_ARMS, {"p": PythonPolicy()}, 11_000, 2, workers=2)
    assert results.final()["p"].tolist() == [0, 0]


class Constant(NamedTuple):
    def choose(self, links):
        links[0] = ARM + np.zeros(3, np.int64).sum()
        return 1

    def learn(self, links, values):
        pass


class Compiled(cb.Policy):
    def build(self, actions, rng):
        return Constant()


def test_compiled_policy_is_recompiled_after_an_edit_and_validated(tmp_path, monkeypatch):
    for arm, regret in ((0, 10), (1, 0)):
        monkeypatch.setitem(globals(), "ARM", arm)
        assert (
            simulate(TWO_ARMS, {"mine": Compiled()}, 10, store=tmp_path).final().iloc[0, 0]
            == regret
        )
    monkeypatch.setitem(globals(), "ARM", 2)
    with pytest.raises(RunError, match="out of range"):
        simulate(TWO_ARMS, {"mine": Compiled()}, 10)


def test_memory_does_not_grow_with_the_horizon(small_env):
    def measure_peak_memory(horizon):
        tracemalloc.start()
        simulate(small_env, {"CLRMR": cb.CLRMR(2)}, horizon)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    simulate(small_env, {"CLRMR": cb.CLRMR(2)}, 10)
    assert measure_peak_memory(10**7) < 2 * measure_peak_memory(10**4)


def test_failed_run_is_reported_and_the_others_are_kept(tmp_path):
    def create_or_raise(seed):
        if seed == derive_seeds(7, 1).instance:
            raise KeyError("no such instance")
        return create_random_links(seed)

    with pytest.raises(RunError, match="policy 'CLRMR', run 1, seed 7: KeyError") as caught:
        simulate(create_or_raise, {"CLRMR": cb.CLRMR(2)}, 100, 3, seed=7, store=tmp_path)
    assert caught.value.results.runs["run"].tolist() == [0, 2]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 1e30}, "horizon"),
        ({"runs": 2.5}, "runs"),
        ({"runs": 10**9}, "rows"),
        ({"seed": -1}, "seed"),
        ({"policies": [cb.LLR()]}, "dict"),
        ({"policies": {"LLR": cb.LLR}}, "call it"),
        ({"policies": {"OLLA": cap.OLLA()}}, "chooses rates"),
        ({"env": cb.Subsets(2)}, "must be an environment"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(arguments, message, small_env):
    with pytest.raises((TypeError, ValueError), match=message):
        simulate(**{"env": small_env, "policies": POLICIES, "horizon": 10} | arguments)


def get_write_times(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("*.parquet")}


def test_store_reuses_only_runs_with_equal_inputs(tmp_path):
    simulate(create_random_links, POLICIES, 1_000, 2, store=tmp_path)
    before = get_write_times(tmp_path)
    more = simulate(create_random_links, POLICIES, 1_000, 3, store=tmp_path)
    fresh = simulate(create_random_links, POLICIES, 1_000, 3)
    assert_frame_equal(more.curves, fresh.curves, check_exact=True)
    assert_frame_equal(more.runs, fresh.runs)
    assert before.items() < get_write_times(tmp_path).items()
    assert len(pd.read_parquet(tmp_path)) == len(fresh.curves)
    call = {"env": create_random_links, "policies": {"CLRMR": cb.CLRMR(2)}, "horizon": 1_000}
    changes = {"env": lambda s: create_random_links(s + 1), "policies": {"CLRMR": cb.CLRMR(3)}}
    for count, change in enumerate((changes | {"horizon": 999, "seed": 1}).items(), 7):
        simulate(**call | dict([change]), store=tmp_path)
        assert len(get_write_times(tmp_path)) == count


def test_store_recovers_from_a_full_disk_and_a_corrupt_file(tmp_path, monkeypatch):
    calls, fsync = iter(range(100)), os.fsync

    def fail_third_fsync(descriptor):
        if next(calls) == 2:
            raise OSError("No space left on device")
        fsync(descriptor)

    monkeypatch.setattr("os.fsync", fail_third_fsync)
    with pytest.raises(OSError, match="No space"):
        simulate(create_random_links, POLICIES, 1_000, 3, store=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    next(tmp_path.iterdir()).write_bytes(b"PAR1")
    resumed = simulate(create_random_links, POLICIES, 1_000, 3, store=tmp_path)
    assert_frame_equal(resumed.curves, simulate(create_random_links, POLICIES, 1_000, 3).curves)


SWEEP = """
import signal, sys
from netbandits import combinatorial as cb, simulate
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
env = cb.IIDLinks(cb.Matchings(2, 3), [0.2, 0.7, 0.5, 0.6, 0.3, 0.65])
results = simulate(env, {"CLRMR": cb.CLRMR(2)}, 2e6, 16, store=sys.argv[1] or None)
print(results.curves["regret"].sum().hex())
"""


def start_sweep(store):
    command = [sys.executable, "-c", SWEEP, str(store)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes_in_two_processes(tmp_path, signal_number):
    first = start_sweep(tmp_path)
    wait_until(lambda: get_write_times(tmp_path))
    first.send_signal(signal_number)
    assert first.communicate()[0] == ""
    before = get_write_times(tmp_path)
    outputs = {process.communicate()[0] for process in map(start_sweep, [tmp_path, tmp_path, ""])}
    assert len(outputs) == 1
    assert "0x" in outputs.pop()
    assert before.items() < get_write_times(tmp_path).items()
    assert len(get_write_times(tmp_path)) == 16


def test_dask_survives_a_killed_worker(tmp_path):
    from distributed import Client, LocalCluster

    class SelfKilling:
        def start(self, actions, seed):
            (tmp_path / str(os.getpid())).touch()
            if len(list(tmp_path.iterdir())) == 2 and os.getpid() != parent_pid:
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return cb.CLRMR(2).start(actions, seed)

    parent_pid, policies = os.getpid(), {"CLRMR": SelfKilling()}
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        remote = simulate(create_random_links, policies, 10**6, 6, executor=client)
        by_address = simulate(
            create_random_links,
            {"CLRMR": cb.CLRMR(2)},
            10**6,
            6,
            executor=cluster.scheduler_address,
        )
    assert (tmp_path / "killed").exists()
    local = simulate(create_random_links, {"CLRMR": cb.CLRMR(2)}, 10**6, 6)
    assert_frame_equal(remote.curves, local.curves, check_exact=True)
    assert_frame_equal(by_address.curves, local.curves, check_exact=True)


def test_pool_restarts_when_a_module_the_directory_or_a_variable_changes(tmp_path, monkeypatch):
    class Reader(PythonPolicy):
        def summary(self):
            import edited

            from_file = float(Path("number").read_text())
            return {"total": from_file + float(os.environ["NUMBER"]) + edited.NUMBER}

    def run_reader():
        env = cb.IIDLinks(cb.Subsets(2), [0.0, 1.0])
        return simulate(env, {"p": Reader()}, 11_000, 2, workers=2).runs["total"].tolist()

    def enter_directory(number):
        (tmp_path / number).mkdir()
        (tmp_path / number / "number").write_text(number)
        monkeypatch.chdir(tmp_path / number)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBER", "0")
    (tmp_path / "edited.py").write_text("NUMBER = 0")
    enter_directory("0")
    assert run_reader() == [0, 0]
    (tmp_path / "edited.py").write_text("NUMBER = 100")
    assert run_reader() == [100, 100]
    enter_directory("1")
    assert run_reader() == [101, 101]
    monkeypatch.setenv("NUMBER", "10")
    assert run_reader() == [111, 111]


def test_a_killed_worker_is_reported(small_env):
    class SelfKilling(PythonPolicy):
        def ask(self):
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(RunError, match="2 of 2 runs failed"):
        simulate(small_env, {"p": SelfKilling()}, 11_000, 2, workers=2)


def test_leaking_worker_is_replaced_without_a_warning(recwarn):
    class Growing(PythonPolicy):
        def start(self, actions, seed):
            if multiprocessing.parent_process():  # loky now treats this worker as leaking memory
                process_executor._MAX_MEMORY_LEAK_SIZE = -math.inf
                process_executor._MEMORY_LEAK_CHECK_DELAY = -1
            return super().start(actions, seed)

        def summary(self):
            return {"process": os.getpid()}

    results = simulate(cb.IIDLinks(cb.Subsets(2), [0, 1]), {"p": Growing()}, 4_000, 6, workers=2)
    assert results.runs["process"].nunique() > 2
    assert results.final()["p"].tolist() == [4_000] * 6
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_pool_is_reused_until_an_idle_worker_is_killed():
    class Reporting(PythonPolicy):
        def summary(self):
            return {"process": os.getpid()}

    def list_worker_pids():
        return {process.pid for process in multiprocessing.active_children()}

    def run_reporting():
        results = simulate(TWO_ARMS, {"p": Reporting()}, 11_000, 2, workers=2)
        return set(results.runs["process"].astype(int))

    killed_pid = run_reporting().pop()
    pool_pids = list_worker_pids()
    assert run_reporting() <= pool_pids
    os.kill(killed_pid, signal.SIGKILL)
    wait_until(lambda: len(list_worker_pids() & pool_pids) <= len(pool_pids) - 2)
    assert run_reporting().isdisjoint(pool_pids)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_ctrl_c_kills_the_worker_processes(tmp_path):
    parent_pid = os.getpid()

    class Blocking(PythonPolicy):
        def ask(self):
            (tmp_path / str(os.getpid())).touch()
            time.sleep(TIMEOUT_SECONDS)

    def interrupt_parent():
        wait_until(lambda: any(tmp_path.iterdir()))
        os.kill(parent_pid, signal.SIGINT)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_parent).start()
    with pytest.raises(KeyboardInterrupt):
        simulate(TWO_ARMS, {"p": Blocking()}, 11_000, 20, workers=2)
    signal.signal(signal.SIGINT, previous_handler)
    alive = {str(process.pid) for process in multiprocessing.active_children()}
    assert alive.isdisjoint(path.name for path in tmp_path.iterdir())


NOTEBOOK_CELL = """
lazy import math
type Links[T] = list[T]
class Lazy(PythonPolicy):
    def ask(self) -> Links[int]:
        return [math.isqrt(1)]
"""


def test_notebook_class_with_a_lazy_import_and_a_type_alias_is_sent_to_an_executor():
    namespace = {"__name__": "__main__", "PythonPolicy": PythonPolicy}
    exec(NOTEBOOK_CELL, namespace)
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        results = simulate(TWO_ARMS, {"p": namespace["Lazy"]()}, 10, executor=executor)
    assert results.final()["p"].tolist() == [0]


def test_a_worker_with_other_code_cannot_write_to_the_store(tmp_path, monkeypatch):
    digests = iter(["caller", "worker"])
    monkeypatch.setattr("netbandits.io.store.compute_source_digest", lambda *_: "caller")
    monkeypatch.setattr("netbandits.core.sources.compute_source_digest", lambda *_: next(digests))
    with (
        concurrent.futures.ThreadPoolExecutor(1) as executor,
        pytest.raises(RunError, match="not the caller's"),
    ):
        simulate(TWO_ARMS, {"p": PythonPolicy()}, 10, store=tmp_path, executor=executor)
    assert not list(tmp_path.iterdir())
