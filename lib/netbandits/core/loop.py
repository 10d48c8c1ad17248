"""The protocol in compiled code: a context arrives, an action is chosen, and feedback follows.

`ask` and `tell` run one step of it, and `run_slots` runs the same steps in a loop.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netbandits.core.context import SlotContext
from netbandits.core.policy import NEVER
from netbandits.jit.arrays import Floats, Ints, allocate_indices, allocate_padded
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

type Row = int | np.uint64

LEARNED, REFIT_DUE = 0, -1  # what `tell` returns
NO_FEEDBACK = -1  # in `FeedbackChannel.delays`


@mark_trusted
class PendingRequests(NamedTuple):
    """The asks that await feedback, a row each. A family of policies uses the fields it needs."""

    slots: Ints  # (rows,): in which each was chosen
    observations: Floats  # (rows, dimension): a channel state, or an SNR report
    indices: Ints  # (rows, width): links, a direction, or a row of a table of rates
    sizes: Ints  # (rows,): how many of the indices are in use
    notes: Floats  # (rows, note count): what `choose` keeps for `learn`, such as a rate's magnitude
    feedback: Floats  # (rows, width): a value for each index; 1 or 0 for a success or a failure


def create_requests(
    row_count: int, index_limit: int, width: int = 1, dimension: int = 0, note_count: int = 0
) -> PendingRequests:
    """Return a buffer of `row_count` requests, with indices below `index_limit`."""
    return PendingRequests(
        slots=allocate_indices(np.zeros(row_count), NEVER),
        observations=allocate_padded((row_count, dimension)),
        indices=allocate_indices(np.zeros((row_count, width)), index_limit),
        sizes=allocate_indices(np.ones(row_count), width + 1),
        notes=allocate_padded((row_count, note_count)),
        feedback=allocate_padded((row_count, width)),
    )


@mark_trusted
class DirectDelivery(NamedTuple):
    """Passes each slot's feedback to the policy as it arrives."""

    def deliver(self, adapter: Any, requests: PendingRequests, row: Row) -> None:
        adapter.learn(requests, row)

    def skip(self, slot: int) -> None:
        """Take note that the feedback of `slot` is lost."""


@mark_trusted
class LearnerState(NamedTuple):
    """All of a learner that compiled code uses.

    `adapter` holds the policy's state. Its ``choose(requests, row)`` and ``learn(requests, row)``
    call that state with the arguments of its family.
    """

    adapter: Any
    requests: PendingRequests
    delivery: Any  # `DirectDelivery`, or a buffer with the same methods
    context: SlotContext
    rng_state: NDArray[np.uint64]
    previous_rng_state: NDArray[np.uint64]  # before the last `ask`, so that it can be undone

    def start_slot(self, row: Row) -> None:
        self.context.clock[0].slot += 1
        self.requests.slots[row] = self.context.clock[0].slot

    def learn(self, row: Row) -> int:
        clock = self.context.clock[0]
        clock.feedback_slot = self.requests.slots[row]
        clock.until_refit -= 1
        self.delivery.deliver(self.adapter, self.requests, row)
        return LEARNED if clock.until_refit > 0 else REFIT_DUE


@mark_trusted
class FeedbackChannel(NamedTuple):
    """Delays a simulation's feedback by a random number of slots, or loses it."""

    rng: RandomStream
    min_delay: int
    max_delay: int
    loss: float
    delays: Ints  # of each row's feedback; ask n has row n % (max_delay + 1)

    def send(self, row: Row) -> bool:
        """Draw the delay of the feedback in `row`, and return whether it will arrive."""
        self.delays[row] = self.min_delay
        if self.max_delay > self.min_delay:
            self.delays[row] += self.rng.below(self.max_delay - self.min_delay + 1)
        if self.loss > 0 and self.rng.uniform() < self.loss:
            self.delays[row] = NO_FEEDBACK
        return self.delays[row] != NO_FEEDBACK

    def receive(self, latest_row: int, age: int) -> int:
        """Return the row `age` asks before `latest_row` if it arrives now, or else NO_FEEDBACK."""
        row = latest_row - age if latest_row >= age else latest_row - age + len(self.delays)
        if self.delays[row] != age:
            return NO_FEEDBACK
        self.delays[row] = NO_FEEDBACK
        return row


@compile_native
def ask(box: Sequence[LearnerState], row: int) -> None:
    """Choose an action into `row`."""
    learner = box[0]
    for i in range(len(learner.rng_state)):
        learner.previous_rng_state[i] = learner.rng_state[i]
    learner.start_slot(row)
    learner.adapter.choose(learner.requests, row)


@compile_native
def tell(box: Sequence[LearnerState], row: int) -> int:
    """Learn from the feedback in `row`."""
    return box[0].learn(row)


@compile_native
def run_slots(
    learner: LearnerState, episode: Any, channel: FeedbackChannel, ask_count: int, end: int
) -> int:
    """Run until there have been `end` asks or a refit is due, and return the number of asks."""
    row = (ask_count - 1) % len(channel.delays)
    while True:
        for age in range(channel.max_delay, channel.min_delay - 1, -1):
            arrived = channel.receive(row, age)
            if arrived != NO_FEEDBACK and learner.learn(np.uint64(arrived)) == REFIT_DUE:
                return ask_count
        if ask_count == end:
            return ask_count
        ask_count += 1
        row = row + 1 if row < channel.max_delay else 0
        index = np.uint64(row)
        episode.write_context(learner, index)
        learner.start_slot(index)
        learner.adapter.choose(learner.requests, index)
        episode.write_feedback(learner.requests, index)
        if not channel.send(index):
            learner.delivery.skip(learner.requests.slots[index])
