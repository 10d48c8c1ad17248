"""What a learner knows of the present slot, besides what it has learned."""

from typing import NamedTuple

from netbandits.core.policy import NEVER
from netbandits.jit.arrays import Bools, Floats, Record, allocate_padded, allocate_record
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class SlotContext(NamedTuple):
    """The weights and the availability that `ask` was given for this slot alone, and the time.

    Both arrays have an entry for each link, or for each user of a rate vector.
    """

    weights: Floats
    available: Bools
    is_set: Bools  # (1,): if False, the two arrays above are not to be read
    clock: Record


def create_clock() -> Record:
    """Return the clock of a new learner.

    `slot` counts slots from 1, `feedback_slot` is the one whose feedback is being learned, and
    `until_refit` is the number of `tell` calls before the next `Policy.refit`.
    """
    return allocate_record(slot=0, feedback_slot=0, until_refit=NEVER)


def create_context(size: int, clock: Record | None = None) -> SlotContext:
    """Return a context of `size` entries that changes no choice."""
    weights, available = allocate_padded(size, 1.0), allocate_padded(size, True, bool)
    clock = create_clock() if clock is None else clock
    return SlotContext(weights, available, allocate_padded(1, False, bool), clock)
