"""Deliver feedback to a policy's state in slot order.

A filter that models how a link's value carries over from slot to slot is biased by values that
arrive out of order. Dropping the late ones is no remedy, since failures are often reported last.
"""

from typing import Any, NamedTuple

import numpy as np

from netbandits.core.loop import PendingRequests, Row
from netbandits.core.policy import NEVER
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_padded,
    allocate_record,
    get_record_fields,
)
from netbandits.jit.state_types import mark_trusted

_INITIAL_TIMEOUT_SLOTS = 16  # until longer delays are observed
# A few slow asks can be overtaken by far more than `in_flight` others, so the buffer has at least
# this many slots, if they fit in this many entries.
_MIN_CAPACITY, _MAX_SPARE_ENTRIES = 1_024, 2**20


@mark_trusted
class ReorderBuffer(NamedTuple):
    """Holds a slot's feedback until that of every earlier slot has arrived or timed out.

    The timeout is the longest delay observed so far. Meanwhile the newest held value of each link
    goes to ``state.set_provisional_value(link, value, slot)``, which may use it in forecasts but
    learns nothing. Holding delays the detection of a change, so feedback is held only while
    ``state.depends_on_order(links)``.
    """

    clock: Record
    slots: Ints  # (capacity,): a ring, with slot s at index s % capacity
    sizes: Ints
    links: Ints  # (capacity, largest action size)
    values: Floats
    newest_slots: Ints  # (links,): of each link's newest held value
    newest_values: Floats
    counters: Record  # `released` and `newest` are slots; `timeout` is a number of slots

    def deliver(self, adapter: Any, requests: PendingRequests, row: Row) -> None:
        """Take the feedback of ``clock.feedback_slot``, and release all that is now in order."""
        state, size = adapter.state, np.uint64(requests.sizes[row])
        links, values = requests.indices[row][:size], requests.feedback[row][:size]
        clock, counters, slot = self.clock[0], self.counters[0], self.clock[0].feedback_slot
        capacity, width = self.links.shape
        counters.timeout = min(max(counters.timeout, clock.slot - slot), capacity - 1)
        # Feedback on more links than an action has cannot be held, so it waits for nothing.
        expired = max(clock.slot - counters.timeout, slot if len(links) > width else 0) - 1
        if counters.released >= counters.newest:  # nothing is held
            counters.released = max(counters.released, expired)
        counters.newest, is_delivered = max(counters.newest, slot), False
        may_overtake = slot > counters.released + 1 and not state.depends_on_order(links)
        while counters.released < counters.newest or not is_delivered:
            next_slot, index = counters.released + 1, (counters.released + 1) % capacity
            if not is_delivered and slot <= next_slot:
                next_slot, next_links, next_values, is_delivered = slot, links, values, True
                counters.released = max(counters.released, slot)
            elif self.slots[index] == next_slot or next_slot <= expired:
                size = np.uint64(self.sizes[index] if self.slots[index] == next_slot else 0)
                next_links, next_values = self.links[index][:size], self.values[index][:size]
                counters.released = next_slot
            elif may_overtake and not is_delivered:
                next_slot, next_links, next_values, is_delivered = slot, links, values, True
                self.skip(slot)
            else:
                break
            if len(next_links):
                clock.feedback_slot = next_slot
                state.learn(next_links, next_values)
                self.preview_newest(state, next_links)
        if not is_delivered:
            self.buffer_feedback(slot, links, values)
            self.preview_newest(state, links)

    def skip(self, slot: int) -> None:
        """Record that no later feedback need wait for `slot`."""
        index = slot % len(self.slots)
        if self.slots[index] <= self.counters[0].released:  # or its entry is still held
            self.slots[index], self.sizes[index] = slot, 0

    def buffer_feedback(self, slot: int, links: Ints, values: Floats) -> None:
        index = slot % len(self.slots)
        self.slots[index], self.sizes[index] = slot, len(links)
        for j in range(len(links)):
            self.links[index, j], self.values[index, j] = links[j], values[j]
            if slot > self.newest_slots[links[j]]:
                self.newest_slots[links[j]], self.newest_values[links[j]] = slot, values[j]

    def preview_newest(self, state: Any, links: Ints) -> None:
        for link in links:
            if self.newest_slots[link] > self.counters[0].released:
                state.set_provisional_value(link, self.newest_values[link], self.newest_slots[link])

    def has_held_feedback(self) -> bool:
        return self.counters[0]["released"] < self.counters[0]["newest"]

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps: none, if no feedback can be held."""
        names = "slots", "sizes", "links", "values", "newest_slots", "newest_values"
        arrays = {name: getattr(self, name) for name in names}
        arrays |= get_record_fields(self.counters, "released", "newest", "timeout")
        return {f"held.{name}": array for name, array in arrays.items() if len(self.slots) > 1}


def create_reorder_buffer(clock: Record, in_flight: int, n_links: int, width: int) -> ReorderBuffer:
    """Return an empty buffer for `in_flight` pending asks of up to `width` links each."""
    spare_slots = min(_MIN_CAPACITY, _MAX_SPARE_ENTRIES // width) if in_flight > 1 else 0
    capacity = max(in_flight, spare_slots)
    return ReorderBuffer(
        clock=clock,
        slots=allocate_indices(np.zeros(capacity), NEVER),
        sizes=allocate_indices(np.zeros(capacity), width + 1),
        links=allocate_indices(np.zeros((capacity, width)), n_links),
        values=allocate_padded((capacity, width)),
        newest_slots=allocate_indices(np.zeros(n_links), NEVER),
        newest_values=allocate_padded(n_links),
        counters=allocate_record(
            released=0, newest=0, timeout=min(in_flight - 1, _INITIAL_TIMEOUT_SLOTS)
        ),
    )
