"""The base class of all learners: a policy's state, and the asks that await feedback."""

import collections
import html
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from netbandits.core import loop, persistence
from netbandits.core.context import create_context
from netbandits.core.loop import FeedbackChannel, LearnerState, PendingRequests
from netbandits.core.persistence import PathLike
from netbandits.core.validation import format_items, validate_integer
from netbandits.jit.arrays import Arrays, Floats, Seed, allocate_padded
from netbandits.jit.dispatch import box_state
from netbandits.jit.random_stream import create_stream
from netbandits.jit.state_types import is_state
lazy from netbandits.core.state_dict import get_state_dict, load_state_dict

MAX_IN_FLIGHT = 100_000


class Learner:
    """Call `ask` for an action, then `tell` its feedback. Calls from threads are serialized.

    Each family's `ask` and `tell` validate their arguments, and then call `_ask` and `_tell`.

    Attributes
    ----------
    in_flight
        How many asks may be unanswered at once.
    asks
        How many there have been, and so the number of the next: they are numbered from 0.
    state
        The policy's own arrays.
    compiled
        That state, with the pending requests and the slot's context.
    pending_rows
        The row of ``compiled.requests`` that each unanswered ask has, oldest first.
    has_undone_ask
        Whether row 0 holds a choice that `cancel` undid, and that the same ask will repeat.
    """

    compiled: LearnerState
    _compiled_tell = loop.tell

    def __init__(self, policy: Any, seed: Seed, in_flight: int, context_size: int = 0) -> None:
        self.policy, self.asks = policy, 0
        self.in_flight = validate_integer("in_flight", in_flight, high=MAX_IN_FLIGHT)
        if self.in_flight > 1:
            require_late_feedback(policy)
        self._rng = create_stream(seed)
        self._previous_rng_state = allocate_padded(len(self._rng.words), 0, np.uint64)
        self._context = create_context(context_size)
        self._clock = self._context.clock
        self._is_context_set = self._context.is_set.data  # a memoryview is faster to index
        self.set_pending_rows({})
        self.has_undone_ask = False
        self._lock = threading.RLock()

    @property
    def waiting(self) -> list[int]:
        """The numbers of the unanswered asks, oldest first."""
        with self._lock:
            return list(self.pending_rows)

    def cancel(self, slot: int | None = None) -> None:
        """Cancel an unanswered ask: number `slot`, or the oldest. Its feedback counts as lost.

        With ``in_flight=1``, a plain ``cancel()`` undoes the ask instead, as if it had never been
        made, so that the same ask repeats the choice.
        """
        with self._lock:
            row = self._release_row(self._find_pending(slot, "cancel"))
            self.has_undone_ask = slot is None and self.in_flight == 1
            if not self.has_undone_ask:
                self.compiled.delivery.skip(self.compiled.requests.slots[row])

    def summary(self) -> dict[str, float]:
        """Return a few numbers about the run so far; `simulate` lists them in ``results.runs``."""
        return {} if self.state is None else self.policy.summary(self.state)

    def _repr_html_(self) -> str:
        counts = {"asks": self.asks, "waiting for feedback": len(self.waiting)} | self.summary()
        line = "; ".join(f"{name}: {value:,.10g}" for name, value in counts.items())
        return f"<p>{html.escape(repr(self))}<br>{html.escape(line)}</p>"

    # One slot at a time.

    def _ask(self, context: Any) -> Any:
        self._lock.acquire()  # `with` would take twice as long
        try:
            row = self.asks % self.in_flight
            if self._is_row_used[row] and (row := self._is_row_used.find(0)) < 0:
                raise RuntimeError(
                    f"ask was called with {self.in_flight} unanswered, which is all that in_flight "
                    "allows; tell an outcome first, or cancel() an ask"
                )
            undone_context = self.has_undone_ask and self._copy_context()
            self._write_context(row, context)
            if self.has_undone_ask and undone_context != self._copy_context():
                self._undo_choice()
            if not self.has_undone_ask:
                self._choose(row)
            self.pending_rows[self.asks], self._is_row_used[row] = row, True
            self.has_undone_ask = False
            self.asks += 1
            return self._get_action(row)
        finally:
            self._lock.release()

    def _tell(self, feedback: Any, slot: int | None) -> None:
        self._lock.acquire()
        try:
            slot = self._find_pending(slot, "tell")
            status = self._apply_feedback(self.pending_rows[slot], feedback)
            self._release_row(slot)
            if status == loop.REFIT_DUE:
                self._refit()
        finally:
            self._lock.release()

    def _find_pending(self, slot: Any, method: str) -> int:
        """Return the number of the unanswered ask `slot`, or of the oldest."""
        if slot is None:
            for oldest in self.pending_rows:
                return oldest
            raise RuntimeError(f"{method} was called without ask; no ask is waiting for feedback")
        if type(slot) is not int:
            slot = validate_integer("slot", slot, low=0)
        if slot not in self.pending_rows:
            cause = (
                "was answered or cancelled already" if 0 <= slot < self.asks else "was not asked"
            )
            pending = format_items(self.pending_rows)
            raise ValueError(f"slot {slot} {cause}; the asks waiting are [{pending}]")
        return slot

    def _release_row(self, slot: int) -> int:
        row = self.pending_rows.pop(slot)
        self._is_row_used[row] = False
        return row

    def set_pending_rows(self, rows: dict[int, int]) -> None:
        """Replace `pending_rows`, after a compiled loop or a snapshot has filled the requests."""
        self.pending_rows = collections.OrderedDict(rows)
        self._is_row_used = bytearray(self.in_flight)
        for row in rows.values():
            self._is_row_used[row] = True

    def _copy_context(self) -> list[bytes]:
        requests, context = self.compiled.requests, self._context
        arrays = requests.observations, requests.indices, context.weights, context.available
        return [array.tobytes() for array in (*arrays, context.is_set)]

    def _undo_choice(self) -> None:
        """Undo the last choice. What else it changed in a built-in state, the next one redoes."""
        self._rng.words[:] = self._previous_rng_state
        self._clock["slot"] -= 1
        self.has_undone_ask = False

    def _choose(self, row: int) -> None:
        box, ask, _ = self._bound_calls or self._bind_calls()
        try:
            ask(box, row)
        except Exception:
            self._undo_choice()
            raise

    def _learn(self, row: int) -> int:
        box, _, tell = self._bound_calls or self._bind_calls()
        return tell(box, row)

    def _refit(self) -> None:
        self._clock["until_refit"] = max(self.policy.refit(self.state), 1)

    # The compiled state.

    def _build_state(self, *problem: Any) -> Any:
        state = self.policy.build(*problem, self._rng)
        if not is_state(state):
            raise TypeError(f"{type(self.policy).__name__}.build must return a NamedTuple")
        return state

    def _set_compiled_state(self, adapter: Any, requests: PendingRequests) -> None:
        """Make ``adapter.state`` this learner's state."""
        rng_states = self._rng.words, self._previous_rng_state
        delivery = self._create_delivery()
        self.compiled = LearnerState(adapter, requests, delivery, self._context, *rng_states)
        self.state = adapter.state
        self._bound_calls: Any = None  # both are compiled on first use
        self._bound_loop: Any = None
        if self.state is not None:
            self._refit()

    def _create_delivery(self) -> Any:
        return loop.DirectDelivery()

    def _bind_calls(self) -> Any:
        box = box_state(self.compiled)
        self._bound_calls = box, loop.ask.bind(box, 0), self._compiled_tell.bind(box, 0)
        return self._bound_calls

    # Many slots at a time.

    def can_run(self, episode: Any, channel: FeedbackChannel) -> bool:
        """Return whether `run_slots` supports this `episode` and this `channel`."""
        return True

    def run_slots(
        self, episode: Any, channel: FeedbackChannel, slot_count: int, in_transit: dict[int, Any]
    ) -> None:
        """Run `slot_count` slots of `episode` at compiled speed; `Trial.play` calls this.

        `in_transit` holds the feedback that is in `channel`, by ask, and is kept up to date.
        """
        with self._lock:
            self._prepare_run(episode)
            for slot, feedback in in_transit.items():
                self._get_feedback(self.pending_rows[slot])[:] = feedback
            end = self.asks + slot_count
            while True:
                batch_end = min(end, self.asks + episode.prepare_batch())
                arguments = self.compiled, episode.compiled, channel, self.asks, batch_end
                self._bound_loop = self._bound_loop or loop.run_slots.bind(*arguments)
                self.asks = self._bound_loop(*arguments)
                if self._clock[0].until_refit <= 0:
                    self._refit()
                elif self.asks == end:
                    break
            recent = ((slot, slot % self.in_flight) for slot in range(end - channel.max_delay, end))
            self.set_pending_rows(
                {s: r for s, r in recent if channel.delays[r] != loop.NO_FEEDBACK}
            )
            in_transit.clear()
            for slot, row in self.pending_rows.items():
                in_transit[slot] = self._get_feedback(row).copy()

    def _get_feedback(self, row: int) -> Floats:
        return self.compiled.requests.feedback[row, : self.compiled.requests.sizes[row]]

    def _prepare_run(self, episode: Any) -> None:
        """Discard what the last `ask` left: an undone choice, and its context."""
        if self.has_undone_ask:
            self._undo_choice()
        self._context.is_set[0] = False
        self._context.available[:] = True

    # Saving.

    def save(self, path: PathLike) -> None:
        """Write the learner to `path`, atomically; `load_learner` continues from it exactly."""
        persistence.get_backend().save_learner(self, path)

    def snapshot(self) -> Arrays:
        """Return copies of what was learned, and of the asks that are waiting."""
        with self._lock:
            return persistence.get_backend().create_snapshot(self)

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """Continue from a snapshot of this policy and problem. If refused, nothing changes."""
        with self._lock:
            persistence.get_backend().restore_snapshot(self, arrays)

    def __reduce__(self) -> Any:
        arguments = self.policy, self.get_problem(), self.snapshot()
        return persistence.get_backend().resume_learner, arguments

    def get_state_dict(self) -> Arrays:
        """Return the live arrays of what was learned."""
        return {} if self.state is None else get_state_dict(self.state)

    def load_state_dict(self, state_dict: Arrays) -> None:
        """Copy what another learner had learned into the new state that `reset_state` made."""
        if self.state is not None:
            load_state_dict(self.state, state_dict)

    # What each family supplies.

    def get_problem(self) -> dict[str, Any]:
        """Return the arguments of ``policy.start``, except the seed."""
        return {"in_flight": self.in_flight} if self.in_flight > 1 else {}

    def get_identity(self) -> str:
        """Return text that differs between problems whose snapshots are not interchangeable."""
        raise NotImplementedError

    def get_request_arrays(self) -> Arrays:
        """Return the live arrays of the pending requests, by their keys in a snapshot."""
        raise NotImplementedError

    def reset_state(self, dimension: int = 0) -> None:
        """Build a new state, for observations of `dimension` entries where that matters."""
        raise NotImplementedError

    def _write_context(self, row: int, context: Any) -> None:
        """Put the arguments of `ask` where the adapter reads them."""
        raise NotImplementedError

    def _get_action(self, row: int) -> Any:
        """Return the result of `ask`."""
        raise NotImplementedError

    def _apply_feedback(self, row: int, feedback: Any) -> int:
        """Write `feedback` into `row` and return the status of `_learn`, or raise."""
        raise NotImplementedError


def require_late_feedback(policy: Any) -> None:
    """Raise unless `policy` can choose while feedback is pending."""
    if not policy.takes_late_feedback:
        raise ValueError(
            f"{type(policy).__name__} cannot take late feedback: it needs each slot's outcome "
            "before its next choice. Use in_flight=1 and no delay, or default_policy(). A policy "
            "of your own that can take it sets takes_late_feedback = True"
        )
