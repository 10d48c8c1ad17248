"""Outer-loop link adaptation (OLLA) on a table of rates, the rule in deployed radios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.baselines.rates.olla import compute_offset_steps, update_offset
from netbandits.core.validation import validate_number, validate_positive
from netbandits.extensions.link_adaptation.table import (
    TablePolicy,
    compute_shannon_db,
    sort_rows_by_rate,
    validate_gaps,
)
from netbandits.jit.arrays import Arrays, Floats, Ints, Record, allocate_record, copy_readonly
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

_MAX_OFFSET_DB = 30.0
_RANGE_MARGIN_DB = 2.0  # how far beyond the thresholds the estimate may go, without reports


@mark_trusted
class TableOLLAState(NamedTuple):
    """The SNR offset and the latest report."""

    thresholds_db: Floats
    order: Ints  # the rows by decreasing rate
    midpoint_db: float  # of the thresholds; it replaces the report until there is one
    max_blind_offset_db: float  # the limit on the offset until then
    up_db: float
    down_db: float
    scalars: Record

    def choose(self, snr_db: float, slot: int, notes: Floats) -> int:
        scalars = self.scalars[0]
        if slot != scalars.slot:  # a repeated slot replaces the report of a cancelled ask
            scalars.slot, scalars.previous_report_db = slot, scalars.report_db
        scalars.report_db = scalars.previous_report_db if np.isnan(snr_db) else snr_db
        estimate_db = scalars.offset_db + (
            self.midpoint_db if np.isnan(scalars.report_db) else scalars.report_db
        )
        for row in self.order:
            if self.thresholds_db[row] <= estimate_db:
                return row
        return self.order[-1]

    def learn(self, row: int, ack: bool, slot: int, notes: Floats) -> None:
        scalars = self.scalars[0]
        limit_db = self.max_blind_offset_db if np.isnan(scalars.report_db) else _MAX_OFFSET_DB
        scalars.offset_db = update_offset(
            scalars.offset_db, ack, (self.up_db, self.down_db), -limit_db, limit_db
        )

    def get_state_dict(self) -> Arrays:
        return {
            "slot": self.scalars["slot"],
            "report_db": self.scalars["report_db"],
            "earlier_db": self.scalars["previous_report_db"],
            "offset_db": self.scalars["offset_db"],
        }


@dataclass(frozen=True)
class TableOLLA(TablePolicy):
    """Send the highest rate whose threshold is at most the latest report plus an offset.

    Parameters
    ----------
    target
        The fraction of blocks that should fail. It sets the offset's increase after a success.
    step_db
        The offset's decrease after a failure.
    gap_db
        A rate's threshold above the Shannon limit: one number, or one for each row.
    """

    target: float = 0.1
    step_db: float = 0.5
    gap_db: float | Sequence[float] = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            target=validate_number("target", self.target, 0.001, 0.999),
            step_db=validate_positive("step_db", self.step_db),
            gap_db=validate_gaps(self.gap_db, self.rates),
        )

    def build(self, rng: RandomStream) -> TableOLLAState:
        thresholds_db = compute_shannon_db(self.rates) + self.gap_db
        low, high = thresholds_db.min(), thresholds_db.max()
        up_db, down_db = compute_offset_steps(self.step_db, self.target)
        return TableOLLAState(
            thresholds_db=copy_readonly(thresholds_db),
            order=sort_rows_by_rate(self.rates),
            midpoint_db=(low + high) / 2,
            max_blind_offset_db=(high - low) / 2 + _RANGE_MARGIN_DB,
            up_db=up_db,
            down_db=down_db,
            scalars=allocate_record(
                slot=0, report_db=np.nan, previous_report_db=np.nan, offset_db=0.0
            ),
        )
