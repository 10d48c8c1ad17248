"""One run as a unit of work, and the assembly of the runs' outputs into `Results`."""

import importlib
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from threadpoolctl import threadpool_limits

from netbandits.core.environment import Environment
from netbandits.core.interrupts import iter_batch_sizes
from netbandits.core.results import Results
from netbandits.core.trial import Delay, Trial
from netbandits.jit.arrays import Arrays, Ints

#: The policy's label and the run's index.
type JobKey = tuple[str, int]

_METRIC_DTYPES = {"regret": float, "reward": float, "dynamic_regret": float, "switches": int}
_FIRST_BATCH_SLOTS = 1024


def compute_checkpoints(horizon: int, linear_count: int) -> Ints:
    """Return `linear_count` evenly spaced slots and ten per decade, including each power of ten."""
    linear = [-(-horizon * step // linear_count) for step in range(1, linear_count + 1)]
    logarithmic = np.round(10 ** (np.arange(10 * len(str(horizon))) / 10)).astype(np.int64)
    return np.union1d(linear, logarithmic[logarithmic <= horizon])


class RunOutput(NamedTuple):
    """The measurements of one run."""

    curves: Arrays  # each metric at the checkpoints
    summary: dict[str, float]
    log: pd.DataFrame | None
    imported_files: tuple[str, ...] = ()  # the user's modules that a worker process has loaded


@dataclass(frozen=True)
class Job:
    """The settings of one run. The last checkpoint is the horizon."""

    label: str
    run_index: int
    seed: int
    checkpoints: Ints
    delay: Delay
    loss: float
    log: bool

    @property
    def key(self) -> JobKey:
        return self.label, self.run_index

    def run(
        self, env: Environment, policy: Any, stop_event: threading.Event | None = None
    ) -> RunOutput:
        """Play `policy` on `env`. Raise `InterruptedError` once `stop_event` is set."""
        horizon = int(self.checkpoints[-1])
        env.check(policy, horizon)
        trial = Trial(
            env,
            policy,
            seed=self.seed,
            run=self.run_index,
            delay=self.delay,
            loss=self.loss,
            log=self.log,
            checkpoints=self.checkpoints,
        )
        trial.compute_measures()  # raises before the run if the benchmark cannot be computed
        for slot_count in iter_batch_sizes(horizon, _FIRST_BATCH_SLOTS):
            if stop_event is not None and stop_event.is_set():
                raise InterruptedError("the simulation was stopped")
            trial.advance(slot_count)
        curves = trial.episode.compute_measures(at_checkpoints=True)
        get_summary = getattr(trial.learner, "summary", None)
        summary = dict(get_summary() if callable(get_summary) else {}) | trial.episode.summary()
        summary = {name: float(value) for name, value in summary.items()}
        return RunOutput(curves, summary, trial.log() if self.log else None)


def limit_blas_threads() -> Any:
    """Return a context with one BLAS thread, so that sums have the same order on every worker."""
    importlib.import_module("scipy.linalg")  # its BLAS can be limited only once it is loaded
    return threadpool_limits(1)


def assemble_results(jobs: list[Job], outputs: list[RunOutput], meta: dict[str, Any]) -> Results:
    """Concatenate the `outputs` of `jobs`, in order. A metric that a run lacks is NaN."""
    labels = pd.Series([job.label for job in jobs]).array
    run_indices = np.array([job.run_index for job in jobs], np.int64)
    checkpoints = jobs[0].checkpoints if jobs else np.empty(0, np.int64)
    curves = {
        "policy": labels.repeat(len(checkpoints)),
        "run": run_indices.repeat(len(checkpoints)),
        "t": np.tile(checkpoints, len(jobs)),
    }
    missing_curve = np.full(len(checkpoints), np.nan)
    for name in dict.fromkeys([*_METRIC_DTYPES, *(key for run in outputs for key in run.curves)]):
        rows = [output.curves.get(name, missing_curve) for output in outputs]
        curves[name] = np.array(rows, _METRIC_DTYPES.get(name, float)).ravel()
    runs = {"policy": labels, "run": run_indices}
    for name in dict.fromkeys(key for output in outputs for key in output.summary):
        runs.setdefault(name, np.array([output.summary.get(name, np.nan) for output in outputs]))
    logs = [output.log for output in outputs if output.log is not None]
    log = pd.concat(logs, ignore_index=True) if logs else None
    if log is not None:
        row_counts = list(map(len, logs))
        log.insert(0, "run", run_indices.repeat(row_counts))
        log.insert(0, "policy", pd.Categorical(labels).repeat(row_counts))
    return Results(pd.DataFrame(curves, copy=False), pd.DataFrame(runs, copy=False), meta, log)
