"""First-come, first-served queues and their statistics, in bounded memory.

Work that arrives in slot t can be served from slot t + 1, which counts as a delay of 1. The backlog
is counted between slots, so that Little's law holds: mean backlog = throughput × mean delay.
"""

import math
from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import (
    Arrays,
    Bools,
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
)
from netbandits.jit.state_types import mark_trusted

_MAX_TOTAL_BATCHES = 2**21
_MIN_USER_BATCHES, _MAX_USER_BATCHES = 64, 4096
# The histogram of delays has a bin for each short delay, and logarithmic bins up to any horizon.
_EXACT_BINS, _BINS_PER_E_FOLD = 128, 32
_BIN_COUNT = _EXACT_BINS + 25 * _BINS_PER_E_FOLD
_CHECKPOINT_COUNT, _CHECKPOINT_RATIO = 6, 2**0.25  # the latest backlogs kept, at geometric times
_TOLERANCE = 1e-9  # relative, for what rounding leaves of a batch
#: The columns of a batch.
ARRIVAL_TIME, AMOUNT = range(2)
#: The rows of `QueueBuffers.sums`. SQUARES is of the arrivals, and EMPTY_AT is the last such slot.
BACKLOG, ARRIVED, SQUARES, SERVED, DELAY_SUM, BACKLOG_SUM, EMPTY_AT = range(7)


@mark_trusted
class QueueBuffers(NamedTuple):
    sums: Floats  # (7, users)
    batches: Floats  # (users, 2**k, 2): a ring buffer of the work that arrived in each slot
    heads: Ints
    tails: Ints
    histogram: Floats  # (users, _BIN_COUNT): the work served, by its delay
    checkpoints: Floats  # (_CHECKPOINT_COUNT, 3, users): a ring buffer of t, BACKLOG and SQUARES
    scalars: Record

    def serve(self, user: int, offered: float) -> float:
        """Serve up to `offered` of a queue in the present slot, and return the amount served."""
        ring, remaining, t = self.batches[user], offered, self.scalars[0].t
        while remaining > 0 and self.heads[user] < self.tails[user]:
            batch = ring[self.heads[user] & (len(ring) - 1)]
            is_finished = batch[AMOUNT] * (1 - _TOLERANCE) <= remaining
            served, delay = batch[AMOUNT] if is_finished else remaining, t - batch[ARRIVAL_TIME]
            position = (
                delay
                if delay < _EXACT_BINS
                else _EXACT_BINS + _BINS_PER_E_FOLD * math.log(delay / _EXACT_BINS)
            )
            self.histogram[user, int(position + 0.5)] += served
            self.sums[DELAY_SUM, user] += served * delay
            self.heads[user] += is_finished
            batch[AMOUNT], remaining = batch[AMOUNT] - served, remaining - served
        is_empty = self.heads[user] == self.tails[user]
        self.sums[BACKLOG, user] = (
            0.0 if is_empty else self.sums[BACKLOG, user] - (offered - remaining)
        )
        self.sums[SERVED, user] += offered - remaining
        return offered - remaining

    def enqueue_arrivals(self, amounts: Floats) -> float:
        """End the slot with these arrivals, and return their total."""
        scalars, sums, mask = self.scalars[0], self.sums, self.batches.shape[1] - 1
        total, are_all_empty = 0.0, True
        for user in range(len(amounts)):
            are_all_empty &= sums[BACKLOG, user] == 0
            if self.tails[user] - self.heads[user] > mask:
                self.merge_batches(user)
            amount, batch = amounts[user], self.batches[user, self.tails[user] & mask]
            batch[ARRIVAL_TIME], batch[AMOUNT] = scalars.t, amount
            self.tails[user] += amount > 0
            sums[EMPTY_AT, user] = sums[EMPTY_AT, user] if sums[BACKLOG, user] else scalars.t
            sums[BACKLOG, user] += amount
            sums[ARRIVED, user] += amount
            sums[SQUARES, user] += amount * amount
            sums[BACKLOG_SUM, user] += sums[BACKLOG, user]
            total += amount
        scalars.empty_at = scalars.t if are_all_empty else scalars.empty_at
        scalars.t += 1
        if scalars.t >= scalars.next_checkpoint:
            checkpoint = self.checkpoints[scalars.checkpoint_count % _CHECKPOINT_COUNT]
            scalars.checkpoint_count += 1
            scalars.next_checkpoint = _CHECKPOINT_RATIO * scalars.t
            for user in range(len(amounts)):
                checkpoint[0, user], checkpoint[1, user] = scalars.t, sums[BACKLOG, user]
                checkpoint[2, user] = sums[SQUARES, user]
        return total

    def merge_batches(self, user: int) -> None:
        """Free a full ring buffer: merge small neighbouring batches, at their mean arrival time."""
        ring, mask, last_kept = self.batches[user], self.batches.shape[1] - 1, self.heads[user]
        max_amount = 4 * self.sums[BACKLOG, user] / len(ring)
        for index in range(last_kept + 1, self.tails[user]):
            merged, batch = ring[last_kept & mask], ring[index & mask]
            total = merged[AMOUNT] + batch[AMOUNT]
            if total <= max_amount:
                merged[ARRIVAL_TIME] += (
                    (batch[ARRIVAL_TIME] - merged[ARRIVAL_TIME]) * batch[AMOUNT] / total
                )
                merged[AMOUNT] = total
            else:
                last_kept += 1
                kept = ring[last_kept & mask]
                kept[ARRIVAL_TIME], kept[AMOUNT] = batch[ARRIVAL_TIME], batch[AMOUNT]
        self.tails[user] = last_kept + 1

    def compute_statistics(self) -> Arrays:
        """Return each user's statistics so far; see `Results.users`."""
        sums, t = self.sums, max(int(self.scalars[0].t), 1)
        served = np.where(sums[SERVED] > 0, sums[SERVED], np.nan)
        cdf, bins = self.histogram.cumsum(axis=1) / served[:, None], np.arange(_BIN_COUNT)
        delays = np.where(
            bins < _EXACT_BINS, bins, _EXACT_BINS * np.exp((bins - _EXACT_BINS) / _BINS_PER_E_FOLD)
        )
        percentiles = {  # NaN for a user who was never served
            f"delay_{percent}": delays[(cdf >= percent / 100 - _TOLERANCE).argmax(axis=1)]
            + 0 * served
            for percent in (95, 99)
        }
        return {
            "arrivals": sums[ARRIVED] / t,
            "throughput": sums[SERVED] / t,
            "backlog": sums[BACKLOG_SUM] / t,
            "delay": sums[DELAY_SUM] / served,
            **percentiles,
            "stable": ~self.find_growing(t),
        }

    def find_growing(self, t: int) -> Bools:
        """Return whether each queue's backlog was growing over about the last half of the run.

        A backlog is growing if it was never empty, and grew by more than the arrivals' own spread
        would explain. An overload that many users share shows only in their total, so each queue is
        tested alone, then with all the queues that were never empty, and then with all queues.
        """
        start, backlog, squares = self.checkpoints[
            np.abs(self.checkpoints[:, 0, 0] - t / 2).argmin()
        ]
        growth, variance = self.sums[BACKLOG] - backlog, self.sums[SQUARES] - squares
        is_busy = self.sums[EMPTY_AT] < start
        is_growing = is_busy & (growth > np.sqrt(variance))
        if growth[is_busy].sum() > np.sqrt(variance[is_busy].sum()):
            return is_busy & (growth > 0)
        is_total_growing = self.scalars[0].empty_at < start[0] and growth.sum() > np.sqrt(
            variance.sum()
        )
        return growth > 0 if is_total_growing and not is_growing.any() else is_growing


def create_buffers(n_users: int) -> QueueBuffers:
    """Return `n_users` empty queues."""
    length = 2 ** int(math.log2(_MAX_TOTAL_BATCHES / n_users))
    return QueueBuffers(
        sums=allocate_padded((7, n_users)),
        batches=allocate_padded(
            (n_users, min(max(length, _MIN_USER_BATCHES), _MAX_USER_BATCHES), 2)
        ),
        heads=allocate_padded(n_users, 0, np.int64),
        tails=allocate_padded(n_users, 0, np.int64),
        histogram=allocate_padded((n_users, _BIN_COUNT)),
        checkpoints=allocate_padded((_CHECKPOINT_COUNT, 3, n_users)),
        scalars=allocate_record(t=0, empty_at=0, checkpoint_count=0, next_checkpoint=0.0),
    )
