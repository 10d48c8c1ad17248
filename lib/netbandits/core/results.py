"""What `simulate` returns."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netbandits.core import persistence
from netbandits.core.persistence import PathLike
from netbandits.core.validation import format_items, format_value

LABELS = ["policy", "run"]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Regret curves of several policies.

    Attributes
    ----------
    curves
        One row per policy, run and checkpoint: ``policy``, ``run``, ``t``, and four sums over slots
        1 to t. They are ``regret``; the expected ``reward``, which is the cost where links are
        costs; ``dynamic_regret``, against the best action for each slot; and ``switches``, the
        slots whose action was not the one before. Files of format 1 lack the last two.
        Every policy's regret has the same benchmark. A policy whose paper uses another adds a
        column, which is NaN for the other policies.
    runs
        One row per policy and run: ``policy``, ``run``, and what the learner reported at the end.
        For `Queues`, it also has the figures of `users`, for each and for all together.
    meta
        The environment, the policies' parameters, the horizon, the seed and package versions.
    log
        With ``log=True``, every slot: ``policy``, ``run``, ``t``, and then ``link`` and ``value``
        for each link played, or ``direction``, ``rate`` and ``success``.
    """

    curves: pd.DataFrame
    runs: pd.DataFrame
    meta: dict[str, Any]
    log: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Results({format_items(self.policies)}; {self.runs['run'].nunique()} runs)"

    def _repr_html_(self) -> str:
        if self.curves.empty:
            return html.escape(repr(self))
        caption = f"After {self.curves['t'].max():,} slots of {self.meta.get('environment')}"
        table = self.summary().to_html(float_format="{:,.1f}".format, max_rows=60)
        return f"<p>{html.escape(textwrap.shorten(caption, 300))}</p>{table}"

    def summary(self) -> pd.DataFrame:
        """Return each policy's run count, and its mean, least and greatest final regret."""
        names = {"count": "runs", "mean": "mean regret", "min": "best run", "max": "worst run"}
        return self.final().agg(list(names)).T.rename(columns=names).astype({"runs": int})

    @property
    def policies(self) -> list[str]:
        return list(self.runs["policy"].unique())

    def table(self, policy: str, column: str = "regret") -> pd.DataFrame:
        """Return one policy's curves: a row per checkpoint, and a column per run."""
        if policy not in self.policies:
            labels = format_items(self.policies, 20)
            raise KeyError(f"there is no policy {format_value(policy)}; there are {labels}")
        rows = self.curves[self.curves["policy"] == policy]
        return rows.pivot(index="t", columns="run", values=column)

    def final(self, column: str = "regret", t: int | None = None) -> pd.DataFrame:
        """Return the values at the horizon or at checkpoint `t`, by run and by policy."""
        times = self.curves["t"]
        rows = self.curves[times == (times.max() if t is None else t)]
        if rows.empty:
            nearest = times.iloc[np.abs(times - t).argmin()]
            raise KeyError(f"t = {t} is not a checkpoint; the nearest is {nearest}")
        wide = rows.pivot(index="run", columns="policy", values=column)
        return wide[[policy for policy in self.policies if policy in wide]]

    def users(self) -> pd.DataFrame:
        """Return, for `Queues`, a row for each policy, run and user, who is numbered from 0.

        `arrivals`, `throughput` and `backlog` are means over slots. `delay` is the mean, in slots,
        of the work that was served, and `delay_95` and `delay_99` are its percentiles. `stable` is
        False where the backlog was still growing at the end, so that the delays mean little.
        """
        table = self.runs.set_index(LABELS).filter(regex=r"^user \d+ ")
        if table.empty:
            raise ValueError("these results have no users; simulate Queues(env, arrivals)")
        pairs = [(int(user), name) for _, user, name in table.columns.str.split(" ")]
        table.columns = pd.MultiIndex.from_tuples(pairs, names=["user", None])
        return table.stack("user").reset_index().astype({"stable": bool})

    def save(self, path: PathLike) -> None:
        """Write one Parquet file, atomically, which `load_results` and pandas can read."""
        persistence.get_backend().save_results(self, path)
