"""A bounded sample of past slots, to which the models are refitted."""

from typing import NamedTuple

import numpy as np

from netbandits.core.state_dict import add_prefix
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_record,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

RECENT_CAPACITY = 16_384
UNCERTAIN_CAPACITY = 8_192
_UNCERTAIN_VARIANCE = 0.04  # a slot with at least this p_inside (1 - p_inside) is always uncertain


@mark_trusted
class SlotTable(NamedTuple):
    """A table with a row for each slot."""

    states: Floats
    directions: Ints
    levels: Floats
    successes: Floats
    times: Ints  # counted from 1; 0 marks an empty row
    shifts: Floats  # the step model's global term in that slot, or NaN if it was unknown
    likelihoods: Floats  # of the outcome, as the step model predicted it

    def select_rows(self, rows: Ints) -> SlotTable:
        """Return a copy of `rows`."""
        return SlotTable._make(column[rows] for column in self)

    def append_rows(self, other: SlotTable) -> SlotTable:
        """Return a new table of these rows followed by those of `other`."""
        return SlotTable._make(map(np.concatenate, zip(self, other, strict=True)))

    def write_row(
        self, row: int, state: Floats, values: tuple[int, float, bool, int, float, float]
    ) -> None:
        """Write `state`, and the `values` of the other columns in their order, to `row`."""
        for i in range(len(state)):
            self.states[row, i] = state[i]
        (
            self.directions[row],
            self.levels[row],
            self.successes[row],
            self.times[row],
            self.shifts[row],
            self.likelihoods[row],
        ) = values

    def get_state_dict(self) -> Arrays:
        """Return the columns, under their keys in a snapshot."""
        keys = "states", "directions", "levels", "successes", "times", "shifts", "chances"
        return dict(zip(keys, self, strict=True))


@mark_trusted
class ReplayBuffer(NamedTuple):
    """All recent slots, and a longer-lived sample of the slots whose outcome was uncertain."""

    rng: RandomStream
    recent: SlotTable  # a ring buffer
    uncertain: SlotTable
    scalars: Record  # `t` and `uncertain_count` count the slots ever added to each table

    def add_slot(
        self,
        state: Floats,
        direction: int,
        level: float,
        success: bool,
        shift: float,
        likelihood: float,
        p_inside: float,
    ) -> None:
        """Store a slot as recent and, depending on `p_inside`, as uncertain too."""
        scalars = self.scalars[0]
        scalars.t += 1
        values = direction, level, success, scalars.t, shift, likelihood
        self.recent.write_row((scalars.t - 1) % RECENT_CAPACITY, state, values)
        # The selection does not depend on the outcome, so the likelihood stays unbiased.
        variance = p_inside * (1 - p_inside)
        if p_inside < 0.5 or self.rng.uniform() < (variance / _UNCERTAIN_VARIANCE) ** 2:
            # Eviction is random, so that no part of the history is lost all at once.
            count = scalars.uncertain_count
            row = count if 0 <= count < UNCERTAIN_CAPACITY else self.rng.below(UNCERTAIN_CAPACITY)
            self.uncertain.write_row(row, state, values)
            scalars.uncertain_count += 1

    def get_slot_count(self) -> int:
        """Return t, the number of slots ever added."""
        return int(self.scalars[0]["t"])

    def get_latest(
        self, count: int = RECENT_CAPACITY, max_rows: int = RECENT_CAPACITY
    ) -> SlotTable:
        """Return up to `count` of the last slots, evenly subsampled to at most `max_rows`."""
        t, count = self.get_slot_count(), min(count, RECENT_CAPACITY)
        indices = np.arange(max(t - count, 0), t, -(-count // max_rows))
        return self.recent.select_rows(indices % RECENT_CAPACITY)

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        return (
            add_prefix(self.recent.get_state_dict(), "recent.")
            | add_prefix(self.uncertain.get_state_dict(), "doubtful.")
            | {"t": self.scalars["t"], "kept": self.scalars["uncertain_count"]}
        )


def create_replay_buffer(n_directions: int, state_dim: int, rng: RandomStream) -> ReplayBuffer:
    """Create an empty buffer."""
    recent, uncertain = (
        SlotTable(
            states=np.zeros((capacity, state_dim)),
            directions=allocate_indices(np.zeros(capacity), n_directions),
            levels=np.zeros(capacity),
            successes=np.zeros(capacity),
            times=np.zeros(capacity, np.int64),
            shifts=np.zeros(capacity),
            likelihoods=np.zeros(capacity),
        )
        for capacity in (RECENT_CAPACITY, UNCERTAIN_CAPACITY)
    )
    return ReplayBuffer(rng, recent, uncertain, allocate_record(t=0, uncertain_count=0))
