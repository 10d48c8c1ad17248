"""`simulate`: many runs of several policies, on threads, processes or a cluster."""

import contextlib
import functools
import importlib.metadata
import platform
import re
from collections.abc import Mapping
from typing import Any

lazy import joblib

from netbandits.core import persistence
from netbandits.core.job import Job, JobKey, RunOutput, assemble_results, compute_checkpoints
from netbandits.core.persistence import PathLike
from netbandits.core.progress import create_progress_bar
from netbandits.core.results import Results
from netbandits.core.trial import (
    Delay,
    EnvironmentSource,
    create_instance,
    validate_feedback_options,
)
from netbandits.core.validation import format_value, validate_flag, validate_integer
from netbandits.core.workers import run_jobs

_MAX_HORIZON = 10**12
_MAX_CHECKPOINTS = 10**6
_MAX_ROWS = 10**8
_MAX_REPORTED_FAILURES = 5
_RECORDED_PACKAGES = ("netbandits", "numpy", "numba", "scipy", "scikit-learn")


class RunError(RuntimeError):
    """An error raised when some runs of a simulation failed.

    Attributes
    ----------
    results
        The runs that succeeded. They are also in the store, if there is one.
    failures
        The exception of each failed run, by (policy label, run index).
    """

    def __init__(self, message: str, results: Results, failures: dict[JobKey, Exception]) -> None:
        super().__init__(message)
        self.results, self.failures = results, failures

    def __reduce__(self) -> Any:
        return RunError, (str(self), self.results, self.failures)


def simulate(
    env: EnvironmentSource,
    policies: Mapping[str, Any],
    horizon: int,
    runs: int = 1,
    seed: int = 0,
    workers: int | None = None,
    store: PathLike | None = None,
    executor: Any = None,
    checkpoints: int = 50,
    progress: bool | None = None,
    delay: Delay = 0,
    loss: float = 0.0,
    log: bool = False,
) -> Results:
    """Run each policy `runs` times for `horizon` slots, and record its regret.

    A run's result depends on `seed` and the run's index, and not on the workers, the executor, an
    interruption or the other policies.

    Parameters
    ----------
    env
        An environment of either family, or a function from a seed to one, which is called per run.
    policies
        Policies by label.
    workers
        The number of cores to use; all by default.
    store
        A directory in which each finished run is saved. A later call computes only missing runs.
    executor
        A Dask ``Client``, a Dask scheduler's address, or a ``concurrent.futures`` executor.
    checkpoints
        The number of evenly spaced slots to record, in addition to ten per decade.
    progress
        Whether to show a progress bar; by default, only in a terminal or a notebook.
    delay
        The number of further asks before a slot's feedback arrives. With ``(shortest, longest)``
        each delay is drawn uniformly, so that feedback arrives out of order.
    loss
        The probability that a slot's feedback is lost.
    log
        Whether to record every slot's action and feedback in ``results.log``.

    Raises
    ------
    RunError
        If any run fails, after all the others have finished.
    """
    horizon = validate_integer("horizon", horizon, high=_MAX_HORIZON)
    runs = validate_integer("runs", runs)
    seed = validate_integer("seed", seed, low=0)
    workers = joblib.cpu_count() if workers is None else validate_integer("workers", workers)
    progress = None if progress is None else validate_flag("progress", progress)
    log = validate_flag("log", log)
    checkpoints = validate_integer("checkpoints", checkpoints, high=_MAX_CHECKPOINTS)
    checkpoint_slots = compute_checkpoints(horizon, checkpoints)
    _validate_policies(policies)
    job_count = runs * len(policies)
    if job_count * len(checkpoint_slots) > _MAX_ROWS:
        raise ValueError(f"the curves would pass {_MAX_ROWS:,} rows; lower runs or checkpoints")
    instance = create_instance(env, seed, 0)
    if log and job_count * horizon * instance.count_log_rows() > _MAX_ROWS:
        raise ValueError(f"the log would pass {_MAX_ROWS:,} rows; lower runs or horizon")
    for policy in policies.values():
        min_delay, max_delay, loss = validate_feedback_options(policy, delay, loss)
        instance.check(policy, horizon)

    meta = {
        "environment": _format_object(instance),
        "policies": {label: _format_object(policy) for label, policy in policies.items()},
        "horizon": horizon,
        "seed": seed,
        "delay": [min_delay, max_delay],
        "loss": loss,
        "versions": dict(_get_versions()),
    }
    jobs = [
        Job(label, run_index, seed, checkpoint_slots, (min_delay, max_delay), loss, log)
        for label in policies
        for run_index in range(runs)
    ]
    run_store = (
        None if store is None else persistence.get_backend().Store(store, jobs, env, policies)
    )
    outputs: dict[JobKey, RunOutput] = run_store.load_outputs() if run_store else {}
    # In order of run index, so that an interrupted call has about as many runs of each policy.
    pending = sorted((job for job in jobs if job.key not in outputs), key=lambda job: job.run_index)
    completions = run_jobs(
        pending,
        env,
        policies,
        workers,
        executor,
        is_native=all(instance.is_native(policy) for policy in policies.values()),
        verified_classes=[Job, type(instance), *map(type, policies.values())] if run_store else [],
    )
    failures: dict[JobKey, Exception] = {}
    with contextlib.closing(completions), create_progress_bar(len(pending), progress) as bar:
        for job, output in completions:
            if isinstance(output, Exception):
                failures[job.key] = output
            else:
                outputs[job.key] = output
                if run_store:
                    run_store.save_output(job, output, meta)
            bar.update()

    succeeded = [job for job in jobs if job.key in outputs]
    results = assemble_results(succeeded, [outputs[job.key] for job in succeeded], meta)
    if failures:
        message = _format_failures(failures, seed, job_count)
        raise RunError(message, results, failures) from failures[min(failures)]
    return results


def _validate_policies(policies: Any) -> None:
    """Raise `TypeError` unless `policies` is a non-empty mapping from labels to policies."""
    if not isinstance(policies, Mapping) or not policies:
        raise TypeError('policies must be a non-empty dict, such as {"CLRMR": CLRMR(L=2)}')
    for label, policy in policies.items():
        if not isinstance(label, str):
            raise TypeError(f"the policy label {format_value(label)} must be a string")
        if isinstance(policy, type):
            raise TypeError(f"policy {label!r} is a class; call it, as in {policy.__name__}()")
        if not hasattr(policy, "start"):
            raise TypeError(f"policy {label!r} has no start method, which must return a learner")


def _format_object(value: Any) -> str:
    """Return a repr of `value` that has its parameters and no memory addresses."""
    text = repr(value)
    if type(value).__repr__ is object.__repr__:
        attributes = getattr(value, "__dict__", {}).items()
        arguments = [f"{name}={item!r}" for name, item in attributes if not name.startswith("_")]
        text = f"{type(value).__name__}({', '.join(arguments)})"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


@functools.cache
def _get_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _RECORDED_PACKAGES}
    return versions | {"python": platform.python_version()}


def _format_failures(failures: dict[JobKey, Exception], seed: int, job_count: int) -> str:
    """Return the message of a `RunError`."""
    header = f"{len(failures)} of {job_count} runs failed; the rest are in this error's .results"
    lines = [
        f"policy {label!r}, run {run_index}, seed {seed}: {type(error).__name__}: {error}"
        for (label, run_index), error in sorted(failures.items())[:_MAX_REPORTED_FAILURES]
    ]
    return "\n".join([header, *lines])
