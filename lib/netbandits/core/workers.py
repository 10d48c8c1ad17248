"""Run jobs serially, or through a `concurrent.futures` executor."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Any
lazy import multiprocessing

lazy from distributed import Client

from netbandits.core.job import Job, RunOutput, limit_blas_threads
from netbandits.core.trial import EnvironmentSource, create_instance
lazy from netbandits.core.processes import create_remote_runner, open_process_pool

_MAX_SERIAL_SLOTS = 20_000  # even plain Python plays these faster than a worker process starts


def run_jobs(
    jobs: list[Job],
    env: EnvironmentSource,
    policies: Mapping[str, Any],
    worker_count: int,
    executor: Any,
    is_native: bool,
    verified_classes: list[type],
) -> Generator[tuple[Job, RunOutput | Exception]]:
    """Yield each job with its output or exception, in order of completion.

    Closing the generator cancels the remaining jobs.

    Parameters
    ----------
    executor
        The argument of `simulate`. If None, `worker_count` local threads or processes are used.
    is_native
        Whether the jobs run only machine code, which releases the GIL and so can use threads.
    verified_classes
        Classes whose packages must have the same code in a worker process as in this one.
    """
    stop_event = threading.Event()
    factory_lock = threading.Lock()

    def run_locally(job: Job) -> RunOutput:
        with factory_lock:  # a user's environment factory may use a global random state
            instance = create_instance(env, job.seed, job.run_index)
        return job.run(instance, policies[job.label], stop_event)

    is_parallel = min(worker_count, len(jobs)) > 1 and (is_native or _needs_processes(jobs))
    if not jobs or (executor is None and not is_parallel):
        with contextlib.nullcontext() if is_native else limit_blas_threads():
            yield from ((job, _catch_exception(run_locally, job)) for job in jobs)
        return

    uses_threads = executor is None and is_native
    run = run_locally if uses_threads else create_remote_runner(env, policies, verified_classes)
    futures: dict[Future[RunOutput], Job] = {}
    # Unlike `as_completed`, a callback also reports a future that its executor has cancelled.
    completed: queue.SimpleQueue[Future[RunOutput]] = queue.SimpleQueue()
    with contextlib.ExitStack() as cleanup:
        if uses_threads:
            executor = cleanup.enter_context(ThreadPoolExecutor(worker_count))
            cleanup.callback(stop_event.set)
        elif isinstance(executor, str):
            executor = cleanup.enter_context(Client(executor, set_as_default=False))
        if executor is None:
            executor = cleanup.enter_context(open_process_pool(worker_count, futures))
        else:  # a process pool is killed instead, which loky cannot do after a cancellation
            cleanup.callback(lambda: [future.cancel() for future in futures])
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        for job in jobs:
            try:
                future = executor.submit(run, job)
            except BrokenExecutor as error:  # a worker was killed during submission
                yield job, error
            else:
                futures[future] = job
                future.add_done_callback(completed.put)
        for _ in futures:
            future = completed.get()
            yield futures[future], _catch_exception(future.result)


def _catch_exception(function: Callable[..., RunOutput], *arguments: Any) -> RunOutput | Exception:
    """Return the result of a call, or the exception that it raised."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _needs_processes(jobs: list[Job]) -> bool:
    """Return whether `jobs` justify starting processes, and this process may have children."""
    is_long = len(jobs) * jobs[0].checkpoints[-1] > _MAX_SERIAL_SLOTS
    return is_long and not multiprocessing.current_process().daemon
