"""Discounted Thompson sampling on a table of rates, from ACKs alone."""

from dataclasses import dataclass
from typing import NamedTuple

from netbandits.baselines.rates.channel_blind import sample_best_arm
from netbandits.core.validation import validate_positive
from netbandits.extensions.link_adaptation.table import TablePolicy, sort_rows_by_rate
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

_MIN_COUNT = 1e-100  # keeps decayed counts from becoming subnormal numbers, which are slow


@mark_trusted
class TableThompsonState(NamedTuple):
    """Discounted counts of each row's outcomes."""

    rates: Floats
    order: Ints  # the rows by decreasing rate
    discount: float
    counts: Floats  # (n_rows, 2): failures, successes
    rng: RandomStream

    def choose(self, snr_db: float, slot: int, notes: Floats) -> int:
        return sample_best_arm(
            self.rng, self.rates, self.order, self.counts[:, 1], self.counts[:, 0], 1.0
        )

    def learn(self, row: int, ack: bool, slot: int, notes: Floats) -> None:
        for other in range(len(self.rates)):
            for outcome in range(2):
                self.counts[other, outcome] = max(
                    self.discount * self.counts[other, outcome], _MIN_COUNT
                )
        self.counts[row, 1 if ack else 0] += 1

    def get_state_dict(self) -> Arrays:
        return {"counts": self.counts}


@dataclass(frozen=True)
class TableThompson(TablePolicy):
    """Send the row that maximises rate × a sample of Beta(1 + successes, 1 + failures).

    It ignores SNR reports.

    Parameters
    ----------
    discount
        The factor by which every outcome multiplies all earlier counts.
    """

    discount: float = 0.995

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(discount=validate_positive("discount", self.discount, 1))

    def build(self, rng: RandomStream) -> TableThompsonState:
        return TableThompsonState(
            rates=copy_readonly(self.rates),
            order=sort_rows_by_rate(self.rates),
            discount=self.discount,
            counts=allocate_padded((len(self.rates), 2)),
            rng=rng,
        )
