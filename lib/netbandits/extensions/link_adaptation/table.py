"""One user and a table of rates: the base class of its policies, and their learner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core import learner, policy
from netbandits.core.loop import PendingRequests, create_requests
from netbandits.core.validation import (
    MAX_VALUE,
    format_value,
    validate_finite_array,
    validate_outcome,
)
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    Seed,
    allocate_indices,
    copy_readonly,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

MAX_RATES = 1_024
MAX_REPORT_AGE = 10_000
_MAX_STREAM_BITS = 12  # per symbol, with 4096-QAM
_NOTE_COUNT = 3
_CODE_RATES = {  # times 1024, by the bits in a symbol
    2: (120, 157, 193, 251, 308, 379, 449, 526, 602, 679),
    4: (340, 378, 434, 490, 553, 616, 658),
    6: (438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948),
}
#: 5G's rates in bit/s/Hz, by MCS index: Table 5.1.3.1-1 of 3GPP TS 38.214.
NR_RATES = tuple(bits * code / 1024 for bits, codes in _CODE_RATES.items() for code in codes)


def validate_rates(rates: ArrayLike) -> tuple[float, ...]:
    """Return a table of positive rates, which may be in any order and may repeat."""
    table = validate_finite_array("rates", rates)
    if table.ndim != 1 or not 0 < len(table) <= MAX_RATES:
        raise ValueError(f"rates has shape {table.shape}; give a list of 1 to {MAX_RATES:,} rates")
    if table.min() <= 0:
        raise ValueError(f"rates[{table.argmin()}] is {table.min():g}; a rate must be positive")
    return tuple(table.tolist())


def validate_gaps(gap_db: ArrayLike, rates: Sequence[float]) -> float | tuple[float, ...]:
    """Return the SNR that `rates` need above Shannon's limit: one number, or one for each row."""
    gaps = validate_finite_array("gap_db", gap_db)
    if gaps.ndim == 0:
        return gaps.item()
    if gaps.shape != (len(rates),):
        raise ValueError(f"gap_db has shape {gaps.shape}; give one number, or {len(rates)}")
    if len(set(zip(rates, gaps.tolist(), strict=True))) > len(set(rates)):
        raise ValueError("gap_db differs between rows with the same rate; make those gaps equal")
    return tuple(gaps.tolist())


def compute_shannon_db(rates: Sequence[float]) -> Floats:
    """Return the least SNR for each rate, in dB.

    A table that goes beyond what one stream can carry is taken to be shared among several.
    """
    bits = np.array(rates) / max(max(rates) / _MAX_STREAM_BITS, 1)
    return 10 * np.log10(np.expm1(np.maximum(bits, 1e-9) * math.log(2)))


def sort_rows_by_rate(rates: Sequence[float]) -> Ints:
    """Return the table's rows, from the highest rate down."""
    return copy_readonly(np.argsort(np.negative(rates), kind="stable"), np.int64)


@dataclass(frozen=True)
class TablePolicy(policy.Policy):
    """An immutable description of how to choose among `rates`; `start` creates a learner."""

    rates: Sequence[float]

    action_type = "a row of a table of rates"
    takes_late_feedback = True

    def __post_init__(self) -> None:
        self._set_fields(rates=validate_rates(self.rates))

    def build(self, rng: RandomStream) -> Any:
        """Return the learner's state: a NamedTuple of arrays and numbers with two methods.

        ``choose(snr_db, slot, notes)`` returns a row; `snr_db` is NaN if there is no report.
        ``learn(row, ack, slot, notes)`` takes the outcome of that slot. `notes` are three numbers
        that `choose` may write, and that are kept until the outcome arrives.
        """
        raise NotImplementedError

    def start(self, seed: Seed = 0, in_flight: int = 1) -> TableLearner:
        """Return a new learner, which may have `in_flight` unanswered asks."""
        return TableLearner(self, seed, in_flight)


@mark_trusted
class TablePolicyAdapter(NamedTuple):
    """Calls a table policy's state for a row of `PendingRequests`."""

    state: Any
    clock: Record
    rate_count: int
    latest: Ints  # (1,): the index of the rate that was chosen last

    def choose(self, requests: PendingRequests, row: int) -> None:
        index = self.state.choose(
            requests.observations[row, 0], self.clock[0].slot, requests.notes[row]
        )
        if not 0 <= index < self.rate_count:
            raise ValueError("choose must return a row number of rates")
        requests.indices[row, 0] = self.latest[0] = index

    def learn(self, requests: PendingRequests, row: int) -> None:
        ack = requests.feedback[row, 0] != 0
        self.state.learn(
            requests.indices[row, 0], ack, self.clock[0].feedback_slot, requests.notes[row]
        )


class TableLearner(learner.Learner):
    """Call `ask` once in every slot for its rate, then `tell` whether the block succeeded."""

    def __init__(self, policy: TablePolicy, seed: Seed, in_flight: int) -> None:
        super().__init__(policy, seed, in_flight)
        self.rates = policy.rates
        self.reset_state()

    def reset_state(self, dimension: int = 0) -> None:
        count = len(self.rates)
        adapter = TablePolicyAdapter(
            self._build_state(), self._clock, count, allocate_indices([0], count)
        )
        self._set_compiled_state(adapter, create_requests(self.in_flight, count, 1, 1, _NOTE_COUNT))

    def __repr__(self) -> str:
        return f"<learner of {type(self.policy).__name__} on {len(self.rates)} rates>"

    @property
    def row(self) -> int | None:
        """The table's row that the latest `ask` chose, or None before the first."""
        return self.compiled.adapter.latest.item() if self.asks else None

    def ask(self, snr_db: float | None = None) -> float:
        """Return the rate to send, given this slot's SNR report. If refused, nothing changes."""
        if snr_db is None:
            return self._ask(math.nan)
        if not (isinstance(snr_db, float) and abs(snr_db) <= MAX_VALUE):
            snr_db = _validate_report(snr_db)
        return self._ask(snr_db)

    def tell(self, ack: bool, slot: int | None = None) -> None:
        """Report the ACK of ask number `slot`, or of the oldest. If refused, nothing changes."""
        self._tell(ack, slot)

    def _write_context(self, row: int, context: Any) -> None:
        self.compiled.requests.observations[row, 0] = context

    def _get_action(self, row: int) -> float:
        return self.rates[self.compiled.requests.indices.item(row)]

    def _apply_feedback(self, row: int, feedback: Any) -> int:
        ack = feedback if type(feedback) is bool else validate_outcome("ack", feedback)
        self.compiled.requests.feedback[row, 0] = ack
        return self._learn(row)

    def get_identity(self) -> str:
        return repr(self.rates)

    def get_request_arrays(self) -> Arrays:
        return {
            "reports": self.compiled.requests.observations[:, 0],
            "rows": self.compiled.requests.indices[:, 0],
            "notes": self.compiled.requests.notes,
            "latest": self.compiled.adapter.latest,
        }


def _validate_report(snr_db: Any) -> float:
    array = np.asarray(snr_db)
    if (
        array.size != 1
        or array.dtype.kind not in "iuf"
        or not abs(float(array.item())) <= MAX_VALUE
    ):
        raise ValueError(
            f"snr_db is {format_value(snr_db)}; give one finite number in dB, or None if there is "
            "no report"
        )
    return float(array.item())
