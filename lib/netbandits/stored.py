"""The committed paper-scale results, and checks that the current code reproduces them.

A mismatch is an error on every machine. Results are compared exactly, except for those that
`ROUNDING_SENSITIVE_CURVES` and `ROUNDING_SENSITIVE_TABLES` name.
"""

import functools
import io
import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from netbandits.core.directories import PROJECT_DIRECTORY
from netbandits.core.environment import Environment
from netbandits.core.policy import Serializable
from netbandits.core.results import Results
from netbandits.core.validation import format_items
from netbandits.io.result_files import load_results

RESULTS_DIRECTORY = PROJECT_DIRECTORY / "data" / "results"

# Another processor or NumPy can round a last digit differently. In these results that can change
# one choice of a default learner, and so the rest of its run.
#: Curves, as patterns of "result name/policy label".
ROUNDING_SENSITIVE_CURVES = ("*/StepsAndSlopes*", "tutornet_*/KalmanThompson")
#: Tables: the learner whose rows or column are affected, and how far the mean of its values in a
#: column may be from the stored mean, relatively and absolutely. That is about four standard
#: deviations of the difference between runs that differ only in the learner's seed.
ROUNDING_SENSITIVE_TABLES = {
    "better_holds": ("KalmanThompson", 0, 0.015),
    "queues_bursty": ("KalmanThompson", 0.05, 0.01),
    "queues_tutornet": ("KalmanThompson", 0.3, 0.01),
}

_MAX_REPLAY_SLOTS = 10**7  # of one run
_REPLAY_BUDGET_SLOTS = 2 * 10**6  # of one result, up to which further runs are replayed
_SAMPLE_SLOTS, _SAMPLE_RUNS = 20_000, 8  # of a statistical comparison
_MAX_STANDARD_ERRORS = 4
_TABLE_ROUNDING = 2e-5  # tables are stored to five decimals


class MissingResultError(LookupError):
    """A result that a check needs was not computed, or is not stored."""


class StoredResults(dict[str, Any]):
    """Results and tables by name, loaded on first access."""

    def __missing__(self, name: str) -> Any:
        path = RESULTS_DIRECTORY / f"{name}.parquet"
        if path.exists():
            self[name] = load_results(path)
        elif path.with_suffix(".csv").exists():
            self[name] = pd.read_csv(path.with_suffix(".csv"), index_col=0)
        else:
            raise MissingResultError(f"no paper-scale result is stored as {name!r}")
        return self[name]

    def check_curves(
        self, name: str, label: str, replay: Callable[[int, int], Results], horizon: int, runs: int
    ) -> None:
        """Raise unless the stored curves of the policy `label` are what `replay` makes.

        ``replay(horizon, runs)`` simulates that policy. Its first runs are replayed whole, up to
        1e7 slots. If it is sensitive to rounding, 20,000 slots of one run are, and if those differ,
        the mean regret of eight runs must be within four standard errors of the stored one.
        """
        stored = self[name]
        is_sensitive = any(fnmatchcase(f"{name}/{label}", key) for key in ROUNDING_SENSITIVE_CURVES)
        slot_count = min(horizon, _SAMPLE_SLOTS if is_sensitive else _MAX_REPLAY_SLOTS)
        run_count = 0 if is_sensitive else _REPLAY_BUDGET_SLOTS // (horizon * len(stored.policies))
        actual = replay(slot_count, min(max(run_count, 1), runs))
        if actual.meta["seed"] != stored.meta["seed"]:
            raise ValueError(
                f"the stored results have their own seed; leave it at {stored.meta['seed']}"
            )
        if (stored.meta["horizon"], stored.runs["run"].nunique()) != (horizon, runs):
            raise _create_mismatch_error(name, "the horizon or the number of runs differs")
        if stored.meta["policies"].get(label) != actual.meta["policies"][label]:
            raise _create_mismatch_error(name, f"the policy {label!r} differs")
        parameters = (results.meta["environment_parameters"][label] for results in (stored, actual))
        if keys := _find_different_keys(*parameters):
            raise _create_mismatch_error(name, f"the environment differs in {format_items(keys)}")
        expected, replayed = stored.table(label).align(actual.table(label), "inner", axis=0)
        if np.allclose(replayed, expected[replayed.columns], rtol=1e-6, atol=1e-6):
            return
        if not is_sensitive:
            raise _create_mismatch_error(name, f"the regret of {label!r} differs")
        final = expected.iloc[-1]
        sample = replay(int(expected.index[-1]), min(runs, _SAMPLE_RUNS)).final()[label]
        difference, standard_error = (sample - final).mean(), final.std() * (2 / len(sample)) ** 0.5
        if not abs(difference) <= _MAX_STANDARD_ERRORS * standard_error:
            raise _create_mismatch_error(
                name, f"the mean regret of {label!r} differs by {difference:g}"
            )

    def check_table(self, name: str, head: pd.DataFrame) -> None:
        """Raise unless the rows of `head` are the first rows of the stored table."""
        tables = self[name][: len(head)], head
        expected, actual = (pd.read_csv(io.StringIO(table.to_csv())) for table in tables)
        expected = expected.reindex(columns=actual.columns)
        if name in ROUNDING_SENSITIVE_TABLES and expected.shape == actual.shape:
            learner, rtol, atol = ROUNDING_SENSITIVE_TABLES[name]
            for column in actual.select_dtypes(float):
                rows = (expected == learner).any(axis=1) | (column == learner)
                if np.isclose(
                    actual[column][rows].mean(), expected[column][rows].mean(), rtol, atol
                ):
                    actual.loc[rows, column] = expected[column]
        try:
            pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=_TABLE_ROUNDING)
        except AssertionError as error:
            raise _create_mismatch_error(name, str(error).splitlines()[0]) from None


def summarize_parameters(value: Any, path: str = "") -> dict[str, Any]:
    """Return an environment's public attributes, at any depth, as JSON values by their paths.

    A numeric array becomes its shape and two checksums, which rounding barely changes.
    """
    if isinstance(value, Serializable):
        children = value.get_arguments()
    elif isinstance(value, Environment):
        cached = vars(type(value)).items()
        skipped = {name for name, item in cached if isinstance(item, functools.cached_property)}
        children = {k: v for k, v in vars(value).items() if k[0] != "_" and k not in skipped}
    elif isinstance(value, list) and value and isinstance(value[0], Environment):
        children = {str(index): stage for index, stage in enumerate(value)}
    else:
        return {path: _summarize_value(value)}
    summary = {path: type(value).__name__}
    for name, child in children.items():
        summary |= summarize_parameters(child, f"{path}.{name}")
    return summary


def _summarize_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | float | np.floating):
        array: Any = np.ravel(value)
        entries = (array.real + array.imag).astype(float).clip(-1e100, 1e100)
        weights = np.sqrt(np.arange(2, entries.size + 2))  # so that the order counts
        return [*np.shape(value), float(np.abs(entries).sum()), float(entries @ weights)]
    return "function" if callable(value) else json.dumps(value, default=str)


def _find_different_keys(expected: dict[str, Any], actual: dict[str, Any]) -> list[str]:
    def is_equal(first: Any, second: Any) -> bool:
        if isinstance(first, list) and isinstance(second, list):
            return len(first) == len(second) and np.allclose(first, second, rtol=1e-9, atol=1e-9)
        return first == second

    return [
        key.lstrip(".") or "class"
        for key in expected | actual
        if not is_equal(expected.get(key), actual.get(key))
    ]


def _create_mismatch_error(name: str, cause: str) -> ValueError:
    return ValueError(
        f"the stored result {name!r} is not what these parameters and this code make: {cause}. "
        'For your own results, use scale "quick" or "paper"'
    )
