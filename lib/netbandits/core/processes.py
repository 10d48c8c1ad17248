"""Serialize work for other processes, and keep a reusable pool of local ones."""

import contextlib
import functools
import io
import operator
import os
import pickle
import sys
import time
import types
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeAliasType

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor

from netbandits.core import sources
from netbandits.core.job import Job, RunOutput, limit_blas_threads
from netbandits.core.trial import EnvironmentSource, create_instance

_IDLE_TIMEOUT_SECONDS = 30  # also ends the workers of a parent that was killed
# These limit the libraries that a job loads after `limit_blas_threads` was entered.
_THREAD_LIMIT_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
)


class _Pickler(cloudpickle.Pickler):
    """A cloudpickle pickler that also handles lazy imports, and a notebook's type aliases."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.LazyImportType):
            return operator.getitem, ([value.resolve()], 0)
        if isinstance(value, TypeAliasType) and value.__module__ == "__main__":
            create_alias = functools.partial(TypeAliasType, type_params=value.__type_params__)
            return create_alias, (value.__name__, value.__value__)
        return super().reducer_override(value)


def _pickle_value(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def create_remote_runner(
    env: EnvironmentSource, policies: Mapping[str, Any], verified_classes: list[type]
) -> Callable[[Job], RunOutput]:
    """Return a picklable function that runs a job, with `env` and `policies` pickled once.

    The user's modules are pickled by value, because a worker that imported them would miss any
    change in memory. The function raises if a worker has other code for `verified_classes`.
    """
    inputs = env, dict(policies)
    registered = cloudpickle.list_registry_pickle_by_value()
    payload = None
    # If a module holds an unpicklable object, such as a lock, the workers must import it instead.
    with (
        contextlib.suppress(TypeError, ImportError, pickle.PicklingError),
        contextlib.ExitStack() as cleanup,
    ):
        for module in sources.list_user_modules():
            if module.__name__ not in registered:
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        payload = _pickle_value(inputs)
    modules = {cls.__module__ for cls in verified_classes}
    packages = frozenset(m.partition(".")[0] for m in modules if not sources.is_user_module(m))
    # A digest of None needs no verification, because the store never reuses such runs.
    digest = sources.compute_source_digest(*packages) if packages else None
    return functools.partial(_run_remote_job, payload or _pickle_value(inputs), packages, digest)


def _run_remote_job(
    payload: bytes, packages: frozenset[str], digest: str | None, job: Job
) -> RunOutput:
    """Run `job` in a worker, with the environment and the policy in `payload`."""
    env, policies = pickle.loads(payload)
    if digest is not None:
        _verify_sources(packages, digest)
    with limit_blas_threads():
        output = job.run(create_instance(env, job.seed, job.run_index), policies[job.label])
    imported_files = tuple(map(sources.get_module_file, sources.list_user_modules()))
    return output._replace(imported_files=imported_files)


@functools.cache  # a worker that passed is not failed by an edit in the middle of a simulation
def _verify_sources(packages: frozenset[str], expected_digest: str) -> None:
    if sources.compute_source_digest(*packages) != expected_digest:
        raise RuntimeError(
            f"this worker's code is not the caller's, in {', '.join(sorted(packages))} or a "
            "dependency, so its result cannot be stored; install the same versions on the workers, "
            "and restart them after an edit"
        )


class _ProcessPool(ProcessPoolExecutor):
    """Worker processes, and the conditions under which they were started."""

    def __init__(self, settings: tuple[Any, ...], worker_count: int) -> None:
        limits = {name: os.environ.get(name, "1") for name in _THREAD_LIMIT_VARIABLES}
        super().__init__(worker_count, timeout=_IDLE_TIMEOUT_SECONDS, env=limits)
        self.imported_files: set[str] = set()
        self._settings = settings
        self._start_time_ns = time.time_ns()

    def kill_workers(self) -> None:
        """Discard the pending jobs, kill the workers, and shut down."""
        # loky's manager thread raises KeyError if this private queue still lists a discarded job.
        self._work_ids.queue.clear()
        self.shutdown(kill_workers=True)

    def is_reusable(self, settings: tuple[Any, ...]) -> bool:
        """Return whether these workers would behave like new ones started with `settings`."""
        try:
            self.submit(int)
        except BrokenExecutor:  # a worker was killed while idle
            return False
        files = self.imported_files | sources.list_loaded_files()
        is_modified = max(map(sources.get_modification_time, files)) > self._start_time_ns
        return settings == self._settings and not is_modified


# A pool is removed from this list while it is in use, so concurrent calls never share one.
_idle_pools: list[_ProcessPool] = []


def _acquire_pool(worker_count: int) -> _ProcessPool:
    """Return an idle pool if it is reusable, or else a new one."""
    settings = worker_count, os.getcwd(), list(sys.path), dict(os.environ)
    with contextlib.suppress(IndexError):
        pool = _idle_pools.pop()
        if pool.is_reusable(settings):
            return pool
        pool.kill_workers()
    return _ProcessPool(settings, worker_count)


@contextlib.contextmanager
def open_process_pool(worker_count: int, futures: Collection[Future[RunOutput]]) -> Iterator[Any]:
    """Provide an executor of local processes. The caller adds what it submits to `futures`.

    If all `futures` succeed, the processes are kept for the next call, with their compiled code.
    After Ctrl-C they are killed, and also after a failure, which reports no imported files.
    """
    with warnings.catch_warnings(), contextlib.ExitStack() as cleanup:
        # loky replaces a worker that is idle or has grown by 300 MB, as one does when it compiles.
        # That happens between jobs, and loses none.
        warnings.filterwarnings("ignore", "A worker stopped while", UserWarning)
        pool = _acquire_pool(worker_count)
        cleanup.callback(pool.kill_workers)
        yield pool
        if all(future.exception() is None for future in futures):
            pool.imported_files.update(*(future.result().imported_files for future in futures))
            cleanup.pop_all()
            _idle_pools.append(pool)
