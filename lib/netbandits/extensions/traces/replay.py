"""Links that replay a trace of measurements."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from netbandits.core.validation import validate_flag, validate_integer
from netbandits.extensions.nonstationary.staged_links import StagedLinks
from netbandits.jit.arrays import (
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.random_stream import RandomStream, create_stream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.names import locate_links
from netbandits.papers.gai2012.value_validator import MAX_STATES

KINDS = ("delivery", "reward", "cost")


def compute_expected_transmissions(delivery_ratios: Floats, retry_limit: int) -> Floats:
    """Return the mean number of transmissions per packet: Σ (1 - ratio)^k for k < `retry_limit`."""
    terms = ((1 - delivery_ratios) ** k for k in range(1, retry_limit))
    return sum(terms, np.ones_like(delivery_ratios))


@mark_trusted
class ReplayProcess(NamedTuple):
    """The compiled process of `TraceLinks`."""

    rng: RandomStream
    weights: Floats  # (links,)
    measured: Floats  # (rows, links)
    expected: Floats  # (rows, links)
    slots_per_row: int
    # 0: a value is the measurement. 1: it is 1 if one transmission succeeds, and otherwise 0.
    # Above 1: it is the number of transmissions until one succeeds, up to this limit.
    max_transmissions: int
    last_observed_slots: Ints  # (links,)
    last_values: Floats  # (links,)
    scalars: Record  # t, the current row, and the slots played in that row

    def observe(self, links: Ints, values: Floats) -> float:
        scalars, total = self.scalars[0], 0.0
        if scalars.row_slots == self.slots_per_row:
            scalars.row_slots, scalars.row = 0, (scalars.row + 1) % len(self.measured)
        scalars.row_slots += 1
        scalars.t += 1
        for j in range(len(links)):
            link = links[j]
            if self.last_observed_slots[link] != scalars.t:  # LLR-K may play a link twice
                self.last_observed_slots[link] = scalars.t
                self.last_values[link] = self.sample_value(self.measured[scalars.row, link])
            values[j] = self.last_values[link]
            total += self.weights[link] * self.expected[scalars.row, link]
        return total

    def sample_value(self, measurement: float) -> float:
        """Return one slot's value for a link whose current row holds `measurement`."""
        if self.max_transmissions == 0:
            return measurement
        if self.max_transmissions == 1:
            return 1.0 if self.rng.uniform() < measurement else 0.0
        count = 1
        while count < self.max_transmissions and self.rng.uniform() >= measurement:
            count += 1
        return float(count)


class TraceLinks(StagedLinks):
    """Links that replay a table with a row per measurement and a column per link.

    Columns are matched to links by name, and extra columns are ignored. Regret is against the best
    fixed action in hindsight over the slots played. Dynamic regret is against each row's best
    action.

    Parameters
    ----------
    hold
        The number of slots for which each row lasts.
    kind
        The type of the values; by default ``trace.attrs["kind"]``. "reward" and "cost" are observed
        unchanged. "delivery" is the probability that a slot's packet arrives (1) rather than not
        (0). A table with no kind is rejected, since loss rates also lie within [0, 1].
    retry_limit
        To route on delivery ratios: a link's cost is its number of transmissions, up to this limit.
    loop
        Whether to restart after the last row. Otherwise a longer horizon is rejected.

    Attributes
    ----------
    measured, expected
        Shape (rows, links): the trace in link order, and each link's expected value in each row.
    n_slots
        The length of the trace in slots.
    """

    def __init__(
        self,
        actions: ActionSet,
        trace: pd.DataFrame,
        hold: int = 1,
        kind: str | None = None,
        retry_limit: int | None = None,
        loop: bool = False,
    ) -> None:
        super().__init__(actions)
        self.hold, self.loop = validate_integer("hold", hold), validate_flag("loop", loop)
        self.measured = self.expected = _align_columns(actions, trace)
        self.n_slots = self.period = len(self.measured) * self.hold
        self.starts = self.hold * np.arange(len(self.measured))
        self.kind = _resolve_kind(actions, kind, trace.attrs.get("kind"), retry_limit)
        is_ratio = (self.measured >= 0) & (self.measured <= 1)
        if self.kind == "delivery" and not is_ratio.all():
            row, link = np.argwhere(~is_ratio)[0]
            raise ValueError(
                f"link {actions.links[link]!r} has the delivery ratio {self.measured[row, link]:g} "
                f"in row {row}; ratios must lie between 0 and 1 (divide percentages by 100)"
            )
        self.retry_limit = 0
        if retry_limit is not None:
            self.retry_limit = validate_integer("retry_limit", retry_limit, 2, MAX_STATES)
            self.expected = copy_readonly(
                compute_expected_transmissions(self.measured, self.retry_limit)
            )

    def __repr__(self) -> str:
        options = f"hold={self.hold}, kind={self.kind!r}, retry_limit={self.retry_limit}"
        return f"TraceLinks({self.actions!r}, {len(self.measured)} rows, {options})"

    @functools.cached_property
    def continuous(self) -> str:  # type: ignore[override]
        if self.kind != "delivery":
            for name, column in zip(self.actions.links, self.measured.T, strict=True):
                count = len(pd.unique(column))
                if count > MAX_STATES or count > max(len(column) / 2, 8):  # most values never recur
                    return f"link {name!r} has {count:,} different values in {len(column):,} rows"
        return ""

    @functools.cached_property
    def _value_bounds(self) -> Floats:
        if self.kind != "delivery":
            return np.stack([self.measured.min(axis=0), self.measured.max(axis=0)], axis=1)
        bounds = (1.0, self.retry_limit) if self.retry_limit else (0.0, 1.0)
        return np.tile(bounds, (self.actions.n_links, 1))

    def best_action(self) -> Ints:
        """Return the link numbers of the best fixed action over the entire trace."""
        return self.actions.best(self.sum_means(self.n_slots))

    def check(self, policy: object, horizon: int) -> None:
        if horizon > self.n_slots and not self.loop:
            raise ValueError(
                f"the horizon {horizon:,} is past the trace's end at {self.n_slots:,} slots; "
                "reduce horizon, increase hold, or pass loop=True"
            )
        super().check(policy, horizon)

    def create_process(self, seed: int) -> ReplayProcess:
        return ReplayProcess(
            rng=create_stream(seed),
            weights=self.actions.weights,
            measured=self.measured,
            expected=self.expected,
            slots_per_row=self.hold,
            max_transmissions=self.retry_limit or int(self.kind == "delivery"),
            last_observed_slots=allocate_padded(self.actions.n_links, 0, np.int64),
            last_values=allocate_padded(self.actions.n_links),
            scalars=allocate_record(t=0, row=0, row_slots=0),
        )


def _align_columns(actions: ActionSet, trace: pd.DataFrame) -> Floats:
    """Return `trace` as a finite, read-only array of shape (rows, links), in link order."""
    if not isinstance(trace, pd.DataFrame):
        raise TypeError(
            f"trace is a {type(trace).__name__}; it must be a DataFrame whose columns are named "
            "after the links"
        )
    if trace.empty:
        raise ValueError(f"the trace is empty: its shape is {trace.shape}")
    columns = locate_links(actions, list(trace.columns), "the trace", allow_extra=True)
    # A link that is in no action is never played, so it can use any valid column.
    columns[~actions.usable] = columns[actions.usable][0]
    try:
        table = trace.iloc[:, columns].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the trace must hold numbers: {error!s:.200}") from None
    for row, link in np.argwhere(~np.isfinite(table))[:1]:
        raise ValueError(
            f"link {trace.columns[columns[link]]!r} is NaN or infinite in row {row} of the trace; "
            "fill gaps first, for example with trace.ffill().bfill()"
        )
    return copy_readonly(table)


def _resolve_kind(
    actions: ActionSet, kind: str | None, trace_kind: str | None, retry_limit: int | None
) -> str:
    """Return `kind`, or else `trace_kind`. Raise if it contradicts the objective of `actions`."""
    if kind and trace_kind and (kind == "cost") != (trace_kind == "cost"):
        raise ValueError(f"kind is {kind!r}, but trace.attrs['kind'] is {trace_kind!r}")
    kind = kind or trace_kind
    if kind not in KINDS:
        raise ValueError(
            f"kind is {kind!r}; say what the trace holds with kind='delivery', kind='reward' or "
            "kind='cost'"
        )
    if retry_limit is not None and kind != "delivery":
        raise ValueError(f"retry_limit is for delivery ratios, but the trace holds {kind}s")
    is_cost = kind == "cost" or retry_limit is not None
    if is_cost and actions.sign > 0:
        raise ValueError(f"the trace gives costs, but {actions!r} maximises rewards")
    if not is_cost and actions.sign < 0:
        remedy = "; to route on delivery ratios, pass a retry_limit" if kind == "delivery" else ""
        raise ValueError(
            f"the trace holds {kind} values, where higher is better, but {actions!r} minimises "
            f"costs and would pick the worst links{remedy}"
        )
    return kind
