"""The learner of `KalmanThompson`, which takes feedback on any links and learns it in order."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from netbandits.core.labels import is_labelled
from netbandits.core.loop import PendingRequests, create_requests
from netbandits.extensions.kalman_thompson.reordering import ReorderBuffer, create_reorder_buffer
from netbandits.jit.arrays import Arrays
from netbandits.jit.dispatch import box_state
from netbandits.papers.gai2012.learner import Learner, validate_and_tell, write_values


class KalmanLearner(Learner):
    """A link learner with a `ReorderBuffer`, and with ``tell(values, links=...)``."""

    def reset_state(self, dimension: int = 0) -> None:
        super().reset_state()
        self._scratch_request: Any = None

    def _create_delivery(self) -> ReorderBuffer:
        return create_reorder_buffer(self._clock, self.in_flight, self.actions.n_links, self._width)

    def get_request_arrays(self) -> Arrays:
        return super().get_request_arrays() | self.compiled.delivery.get_state_dict()

    def estimates(self) -> pd.DataFrame:
        with self._lock:
            if not self.compiled.delivery.has_held_feedback():
                return super().estimates()
            flushed = copy.copy(self)
        # Empty feedback on a later slot, with no timeout, releases everything before it.
        flushed.compiled.delivery.counters["timeout"] = 0
        flushed._learn_links([], [], self._clock[0].slot + 1)
        return Learner.estimates(flushed)

    def _tell_links(self, values: Any, links: Any, slot: int | None) -> None:
        links = self.actions.validate_links(links)
        with self._lock:
            if self.pending_rows or slot is not None:
                slot = self._find_pending(slot, "tell")
                self._learn_links(
                    values, links, self.compiled.requests.slots[self.pending_rows[slot]]
                )
                self._release_row(slot)
            else:
                next_slot = self._clock[0].slot + (not self.has_undone_ask)  # that ask's is free
                self._learn_links(values, links, next_slot)
                self._clock["slot"], self.has_undone_ask = next_slot, False

    def _learn_links(self, values: Any, links: Any, slot: int) -> None:
        """Learn through a spare request, so that invalid `values` leave the ask's own intact."""
        request, tell = self._scratch_request or self._create_scratch_request()
        request.slots[0], request.sizes[0], request.indices[0, : len(links)] = (
            slot,
            len(links),
            links,
        )
        values = self._align_values(values, links) if is_labelled(values) else values
        write_values(values, request.feedback.data, 0, len(links))
        if (status := tell(0)) > 0:
            raise self._create_value_error(status, request, 0)

    def _create_scratch_request(self) -> tuple[PendingRequests, Callable[[int], int]]:
        request = create_requests(1, self.actions.n_links, width=self.actions.n_links)
        box = box_state(self.compiled._replace(requests=request))
        self._scratch_request = request, functools.partial(validate_and_tell.bind(box, 0), box)
        return self._scratch_request
