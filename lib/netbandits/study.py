"""The scale, output files and claim checks of a notebook run."""

import contextlib
import functools
import io
import json
import multiprocessing
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from netbandits.core.directories import PROJECT_DIRECTORY
from netbandits.core.results import Results
from netbandits.core.simulation import simulate
from netbandits.core.trial import create_instance
from netbandits.core.validation import validate_integer
from netbandits.io.atomic import open_atomic
from netbandits.io.output import (
    SCALES,
    format_csv,
    validate_output_directory,
    validate_relative_path,
)
from netbandits.plots import GREY
from netbandits.statistics import TooFewError
from netbandits.stored import MissingResultError, StoredResults, summarize_parameters

HOLDS, IN_PART, FAILS, UNDECIDED = "holds", "holds in part", "does not hold", "undecided"
MEASURED = "measured"

_DATA_SET_PATTERNS = {
    "tutornet": "*.dat",
    "seattle": "SeattleData_*",
    "intel5300_csi": "scaled_csi.npz",
}
_BANNERS = {
    "quick": "Quick scale: a few short runs. The text describes paper scale, which may differ.",
    "paper": "Paper scale.",
    "stored": "Paper scale, drawn from the stored results.",
}

type ClaimResult = tuple[str, str]  # a verdict, and a description of the measurement
type ClaimCheck = Callable[[Mapping[str, Any]], ClaimResult]


def verdict(*parts: Any) -> str:
    """Return the verdict on a claim from its `parts`, each true, false or None (undecided)."""
    outcomes = {None if part is None else bool(part) for part in parts}
    if {True, False} <= outcomes:
        return IN_PART
    return UNDECIDED if None in outcomes else FAILS if False in outcomes else HOLDS


def always(*parts: Any) -> str:
    """Return the verdict on a universal claim, which one counterexample refutes."""
    return verdict(*parts) if all(part is None or part for part in parts) else FAILS


def _compile_policies(problem: bytes) -> None:
    """Simulate one slot of a pickled ``(env, policies)``, to populate the compilation cache."""
    env, policies = cloudpickle.loads(problem)
    simulate(env, policies, horizon=1, workers=1, progress=False)


class _RunResults(dict[str, Any]):
    """The results of the current run, by name."""

    hint = ""  # appended to the error for a missing result

    def __missing__(self, name: str) -> Any:
        raise MissingResultError(f"this run did not compute {name!r}{self.hint}")


class Study:
    """One run of one notebook.

    Parameters
    ----------
    name
        The notebook's number, which names its claims file.
    scale
        "quick" or "paper"; or "stored", which returns the committed paper-scale results after
        verifying each by a partial replay.
    out
        The output directory for figures, curves and claims; if empty, nothing is written. At paper
        scale it also holds the store of finished runs, so that an interrupted notebook resumes.
    scheduler
        A Dask scheduler's address; if empty, this machine's cores.

    Attributes
    ----------
    data
        The project's data directory.
    stored, made
        Results by name: the committed paper-scale ones, and this run's.
    """

    def __init__(
        self, name: str, scale: str, out: str = "", scheduler: str = "", seed: int = 0
    ) -> None:
        if scale not in SCALES:
            raise ValueError(f"scale is {scale!r}; it must be one of {SCALES}")
        self.name, self.scale, self._scheduler = name, scale, scheduler or None
        self.seed = validate_integer("seed", seed, low=0)
        self.out = validate_output_directory(str(out)) if out else None
        self.data = PROJECT_DIRECTORY / "data"
        self.stored, self.made = StoredResults(), _RunResults()
        self._checks: dict[str, ClaimCheck] = {}
        self._claims: dict[str, ClaimResult] = {}
        self._compiler_processes: dict[int, Any] = {}
        print(_BANNERS[scale])

    def size(self, override: Any, quick: float, paper: float, least: int = 1) -> int:
        """Return the horizon: `override`, or if that is 0, `quick` or `paper` by the scale."""
        return validate_integer("horizon", self._select_for_scale(override, quick, paper), least)

    def runs(self, override: Any, quick: int, paper: int) -> int:
        """Return the run count: `override`, or if that is 0, `quick` or `paper` by the scale."""
        return validate_integer("runs", self._select_for_scale(override, quick, paper))

    def _select_for_scale(self, override: Any, quick: float, paper: float) -> Any:
        if override and self.scale == "stored":
            raise ValueError("the stored results have their own horizon and runs; leave both at 0")
        return override or (quick if self.scale == "quick" else paper)

    def measured(self, directory: str, name: str) -> Path | None:
        """Return the path of the data set `name`, or None if it is absent or `directory` is empty.

        `directory` is the data set's directory or its parent. A data set is recognised by its
        directory name or its file names. A `directory` with no known data set is an error.
        """
        root = Path(directory).expanduser()
        if not root.is_dir():
            raise ValueError(f"measurements is {directory!r}, which is not a directory")
        paths = {
            data_set: path
            for data_set, pattern in _DATA_SET_PATTERNS.items()
            for path in ((root, root / data_set) if directory else ())
            if (path.name == data_set and path.exists()) or any(path.glob(pattern))
        }
        if directory and not paths:
            raise ValueError(
                f"measurements is {directory!r}, which holds no {name}/{_DATA_SET_PATTERNS[name]}; "
                "docs/data.md says where to get it"
            )
        if name not in paths:
            self.made.hint = f"; set measurements to a directory that holds {name}"
        return paths.get(name)

    @staticmethod
    @contextlib.contextmanager
    def rewording(replacements: Mapping[str, str]) -> Iterator[None]:
        """Apply `replacements` to a ValueError's message, so that it names notebook parameters."""
        try:
            yield
        except ValueError as error:
            pattern = "|".join(map(re.escape, replacements))
            raise ValueError(re.sub(pattern, lambda m: replacements[m[0]], str(error))) from None

    # Results.

    def prepare(self, env: Any, policies: Mapping[str, Any]) -> None:
        """Compile these policies for `env` in another process, while the next cells run."""
        # multiprocessing's own pickles would make arrays writable, and so of another type.
        problem = cloudpickle.dumps((env, policies))
        spawn = multiprocessing.get_context("spawn")
        self._compiler_processes[id(env)] = spawn.Process(
            target=_compile_policies, args=(problem,), daemon=True
        )
        self._compiler_processes[id(env)].start()

    def simulate(
        self,
        name: str,
        env: Any,
        policies: Mapping[str, Any],
        horizon: int,
        runs: int,
        **options: Any,
    ) -> Results:
        """Run `simulate` with this study's seed, store and scheduler; record it as `name`."""
        return self.keep(name, self._simulate(name, env, policies, horizon, runs, **options))

    def sweep(
        self, name: str, cases: Mapping[str, Any], horizon: int, runs: int, **options: Any
    ) -> Results:
        """Run each label's own ``(env, policy)``, and record the merged results as `name`."""
        parts = [
            self._simulate(name, env, {label: policy}, horizon, runs, **options)
            for label, (env, policy) in cases.items()
        ]
        if self.scale == "stored":
            return self.keep(name, parts[0])
        curves = pd.concat([part.curves for part in parts], ignore_index=True)
        summaries = pd.concat([part.runs for part in parts], ignore_index=True)
        meta = parts[0].meta | {
            "environment": {p.policies[0]: p.meta["environment"] for p in parts}
        }
        for key in ("policies", "environment_parameters"):
            meta[key] = {label: value for p in parts for label, value in p.meta[key].items()}
        return self.keep(name, Results(curves, summaries, meta))

    def _simulate(
        self, name: str, env: Any, policies: Any, horizon: int, runs: int, **options: Any
    ) -> Results:
        validate_relative_path(name)  # before the runs, which an error in `keep` would discard
        if id(env) in self._compiler_processes:
            self._compiler_processes.pop(id(env)).join()
        parameters = summarize_parameters(create_instance(env, self.seed, 0))

        def run_simulation(policies: Any, horizon: int, runs: int) -> Results:
            results = simulate(env, policies, horizon, runs, self.seed, **options)
            results.meta["environment_parameters"] = dict.fromkeys(policies, parameters)
            return results

        if self.scale != "stored":
            store = self.out / "store" if self.out and self.scale == "paper" else None
            options |= {"store": store, "executor": self._scheduler}
            return run_simulation(policies, horizon, runs)
        options |= {"workers": 1, "progress": False}
        for label, policy in policies.items():
            replay = functools.partial(run_simulation, {label: policy})
            self.stored.check_curves(name, label, replay, horizon, runs)
        return self.stored[name]

    def tabulate(
        self,
        name: str,
        compute_rows: Callable[[Any], Any],
        cases: Iterable[Any],
        piece: int = 1,
        timings: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Concatenate ``compute_rows(case)``, a dict or a DataFrame, and record it as `name`.

        At stored scale, only the first `piece` cases are computed. They are compared with the
        stored table in all columns except `timings`, and the stored table is returned.
        """
        cases = list(cases)[: piece if self.scale == "stored" else None]
        parts = [pd.DataFrame([p]) if isinstance(p, dict) else p for p in map(compute_rows, cases)]
        table = pd.concat(parts, ignore_index=True).round(5)
        if self.scale == "stored":
            self.stored.check_table(name, table.drop(columns=list(timings)))
            table = self.stored[name]
        return self.keep(name, table)

    def keep(self, name: str, result: Any) -> Any:
        """Record `Results` or a DataFrame for the claims, and write it to the output directory."""
        validate_relative_path(name)
        if self.scale == "stored" and result is not self.stored[name]:
            self.stored.check_table(name, result)
        self.made[name] = result
        if self.out and isinstance(result, Results):
            result.save(self.out / "results" / f"{name}.parquet")
        elif self.out:
            self.write_table(f"results/{name}.csv", result)
        return result

    def replay(self, name: str, title: str) -> tuple[Any, str]:
        """Return this run's result and `title`, or else the stored result and a marked title."""
        if name in self.made:
            return self.made[name], title
        return self.stored[name], f"{title} (stored, paper scale)"

    def save(self, fig: Figure, name: str) -> None:
        """Write `fig` as reproducible PNG and PDF files, with a label if the scale is quick."""
        validate_relative_path(name)
        if self.scale == "quick":
            fig.supxlabel("quick scale", x=0.995, ha="right", fontsize=7.5, color=GREY)
        if not self.out:
            return
        for extension, volatile_key in (("png", "Software"), ("pdf", "CreationDate")):
            buffer = io.BytesIO()
            fig.savefig(buffer, format=extension, dpi=200, metadata={volatile_key: None})
            self.write(f"figures/{name}.{extension}", buffer.getvalue())

    def write(self, name: str, data: bytes) -> None:
        """Write a file in the output directory, if there is one."""
        validate_relative_path(name)
        if self.out:
            with open_atomic(self.out / name) as file:
                file.write(data)

    def write_table(self, name: str, table: pd.DataFrame, index: bool = True) -> None:
        """Write `table` as CSV in the output directory, with spreadsheet formulas escaped."""
        self.write(name, format_csv(table, index))

    # Claims.

    def claim(self, text: str, check: ClaimCheck) -> str:
        """Evaluate a claim on the stored paper-scale results; print and return the verdict.

        `check` takes results by name, and returns a verdict and a description of the measurement.
        """
        self._checks[text] = check
        try:
            result = self._claims[text] = check(self.stored)
        except MissingResultError as error:
            result = UNDECIDED, f"{str(error).capitalize()}."
        print(f"{text}\n  stored paper-scale results: {result[0]}. {result[1]}")
        self.write(f"claims/{self.name}.json", json.dumps(self._claims, indent=1).encode())
        return result[0]

    def measure(self, text: str, describe: Callable[[Mapping[str, Any]], str]) -> None:
        """Print a measurement on the stored paper-scale results, with no verdict."""
        if __debug__:  # like the asserted claims, skipped while `make figures` replaces results
            self.claim(text, lambda results: (MEASURED, describe(results)))

    def report(self) -> None:
        """Print this run's own verdicts and numbers."""
        if self.scale == "stored":
            print("Run this notebook to see your own verdicts and numbers here.")
            return
        if not self._checks:
            print("No claim has been checked yet; run the cells above.")
            return
        print(f"This run, at {self.scale} scale.")
        for text, check in self._checks.items():
            try:
                with np.errstate(all="ignore"):
                    message = ". ".join(check(self.made))
            except (MissingResultError, TooFewError) as error:
                message = f"cannot be evaluated: {error}."
            if re.search(r"\bnan\b", message):
                message = "cannot be evaluated: the run is too short."
            print(f"{text}\n  {message}")
