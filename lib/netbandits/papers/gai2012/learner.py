"""The learner of every policy that chooses links."""

import contextlib
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core import learner
from netbandits.core.context import SlotContext
from netbandits.core.labels import is_labelled
from netbandits.core.loop import LearnerState, PendingRequests, create_requests
from netbandits.core.validation import (
    MAX_VALUE,
    format_items,
    validate_finite_array,
    validate_integer,
)
from netbandits.jit.arrays import Arrays, Ints, Seed, allocate_indices
from netbandits.jit.dispatch import compile_native
from netbandits.jit.state_types import is_state, is_trusted, mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import NO_ACTION_MESSAGE, NullValidator, Oracle
from netbandits.papers.gai2012.value_validator import (
    MAX_STATES,
    OUT_OF_RANGE,
    ValueValidator,
    create_continuous_error,
    create_range_error,
    create_value_validator,
)
lazy from netbandits.papers.gai2012 import estimates

MAX_WAITING_LINKS = 50_000_000  # in_flight times the size of an action


@mark_trusted
class LinkPolicyAdapter(NamedTuple):
    """Calls a link policy's state for a row of `PendingRequests`."""

    state: Any
    action_validator: Any
    value_validator: ValueValidator
    context: SlotContext
    links: Ints  # the last action

    def choose(self, requests: PendingRequests, row: int) -> None:
        size = self.state.choose(self.links)
        self.action_validator.validate_action(self.links, size, self.context)
        requests.sizes[row] = size
        for j in range(size):
            requests.indices[row, j] = self.links[j]

    def learn(self, requests: PendingRequests, row: int) -> None:
        size = np.uint64(requests.sizes[row])  # an unsigned index is faster
        self.state.learn(requests.indices[row][:size], requests.feedback[row][:size])


@compile_native
def validate_and_tell(box: Sequence[LearnerState], row: int) -> int:
    """Learn from the feedback in `row`, or return the positive code of why it is invalid."""
    requests, validator = box[0].requests, box[0].adapter.value_validator
    error_code = validator.validate_values(
        requests.indices[row, : requests.sizes[row]], requests.feedback[row]
    )
    return error_code if error_code else box[0].learn(row)


class Learner(learner.Learner):
    """Call `ask` for the links to play, then `tell` their values."""

    _compiled_tell = validate_and_tell

    def __init__(self, policy: Any, actions: ActionSet, seed: Seed, in_flight: int) -> None:
        if not isinstance(actions, ActionSet):
            raise TypeError(f"actions is a {type(actions).__name__}; give Matchings, Paths, ...")
        super().__init__(policy, seed, in_flight, actions.n_links)
        self.actions, self._width = actions, policy.get_max_links(actions)
        entry_count = self.in_flight * self._width
        validate_integer("in_flight × the links in an action", entry_count, high=MAX_WAITING_LINKS)
        self.reset_state()

    def reset_state(self, dimension: int = 0) -> None:
        policy, actions = self.policy, self.actions
        state = self._build_state(actions.bind_context(self._context))
        self._supported = policy.get_supported_arguments(actions) if _has_oracle(state) else ()
        adapter = LinkPolicyAdapter(
            state=state,
            action_validator=NullValidator()
            if is_trusted(type(state))
            else actions.create_validator(),
            value_validator=create_value_validator(policy, actions),
            context=self._context,
            links=allocate_indices(np.zeros(self._width), actions.n_links),
        )
        requests = create_requests(self.in_flight, actions.n_links, self._width)
        self._set_compiled_state(adapter, requests)
        # Views are made once, since making one takes as long as a choice.
        self._sizes, self._feedback = requests.sizes.data, requests.feedback.data
        self._index_rows = list(requests.indices)

    def __repr__(self) -> str:
        return f"<learner of {self.policy!r} on {self.actions!r}>"

    def _repr_html_(self) -> str:
        text = super()._repr_html_()
        with contextlib.suppress(ValueError):  # some policies keep no estimates
            table = self.estimates().set_axis(list(map(str, self.actions.links)))
            text += table.to_html(float_format="{:,.4g}".format, max_rows=20)
        return text

    def ask(self, weights: Any = None, available: Any = None) -> Ints:
        """Return the link numbers to play in this slot. If refused, nothing changes.

        Parameters
        ----------
        weights
            The slides' a_i(τ): what each link's value is multiplied by, in this slot alone, on top
            of the action set's own weights. They are 0 or more, in link order or keyed by link
            name. `tell` still takes plain values.
        available
            The links that may be played in this slot: a collection of their names, or a boolean
            mask in link order or keyed by link name.
        """
        if weights is None and available is None:
            return self._ask(None)
        weights = 1 if weights is None else self._validate_weights(weights)
        return self._ask((weights, True if available is None else self._validate_mask(available)))

    def tell(self, values: ArrayLike, links: Any = None, slot: int | None = None) -> None:
        """Report one value for each link asked, in that order or keyed by link name or number.

        If refused, nothing changes.

        Parameters
        ----------
        links
            The default policy also takes the numbers of the links that `values` belong to,
            whichever were asked. With no ask waiting, the call is a slot of its own, even if empty.
        slot
            The number of the ask that this answers; by default, the oldest that is waiting.
        """
        if links is None:
            self._tell(values, slot)
        else:
            self._tell_links(values, links, slot)

    def _tell_links(self, values: Any, links: Any, slot: int | None) -> None:
        raise ValueError(
            f"{type(self.policy).__name__} needs a value for each link that it asked for, so "
            "it takes no links=; cancel() the ask, or use default_policy()"
        )

    def estimates(self) -> pd.DataFrame:
        """Return the learner's estimates: a row for each link, in number order. Nothing changes.

        The columns are `plays`, the `mean` value, its 95% interval from `low` to `high`, and the
        `forecast` for the next slot. They are in the units told, with no exploration in them, and
        are NaN for a link that was never observed.
        """
        with self._lock:
            return estimates.create_estimates_table(self.policy, self.state, self.actions)

    def require_argument(self, name: str) -> None:
        """Raise unless the policy supports the argument of `ask` with this `name`."""
        if name not in self._supported:
            raise ValueError(
                f"{type(self.policy).__name__} cannot take {name}= on {self.actions!r}, since it "
                "does not ask the oracle about every link in every slot; use default_policy()"
            )

    def _validate_weights(self, weights: Any) -> np.ndarray:
        self.require_argument("weights")
        if type(weights) is not np.ndarray or weights.dtype.kind not in "fiub":
            weights = validate_finite_array("weights", self.actions.align(weights, "weights"))
        if weights.shape != (self.actions.n_links,):
            raise ValueError(
                f"weights has shape {weights.shape}; give one entry per link: "
                f"{self.actions.n_links}"
            )
        is_valid = (weights >= 0) & (weights <= np.float64(MAX_VALUE))
        if not is_valid.all():
            link = int(is_valid.argmin())
            raise ValueError(f"weights[{link}] is {weights[link]:g}; each must be from 0 to 1e100")
        return weights

    def _validate_mask(self, available: Any) -> np.ndarray:
        self.require_argument("available")
        mask = self.actions.build_mask(available, "available")
        # A state may change as it chooses, so it must not find this out by choosing.
        if not self.actions.has_action_within(mask):
            raise ValueError(NO_ACTION_MESSAGE)
        return mask

    def _write_context(self, row: int, context: Any) -> None:
        if context or self._is_context_set[0]:
            self._context.weights[:], self._context.available[:] = context or (1, True)
            self._is_context_set[0] = bool(context)

    def _get_action(self, row: int) -> Ints:
        return self._index_rows[row][: self._sizes[row]].copy()

    def _apply_feedback(self, row: int, feedback: Any) -> int:
        if type(feedback) is not list and is_labelled(feedback):
            feedback = self._align_values(feedback, self._get_action(row))
        write_values(feedback, self._feedback, row, self._sizes[row])
        status = self._learn(row)
        if status > 0:
            raise self._create_value_error(status, self.compiled.requests, row)
        return status

    def _align_values(self, values: Any, links: Ints) -> list[Any]:
        """Return labelled `values` in the order of `links`, joined by name or else by number."""
        by_label = dict(values.items())
        labels = self.actions.names(links)
        if by_label.keys() != set(labels) and by_label.keys().isdisjoint(self.actions.links):
            labels = links.tolist()
        if by_label.keys() == set(labels):
            return [by_label[label] for label in labels]
        raise ValueError(
            f"values is labelled {format_items(by_label)}, but the links are "
            f"{format_items(self.actions.names(links))}; label it by link, or pass a list"
        )

    def _create_value_error(self, code: int, requests: PendingRequests, row: int) -> ValueError:
        """Return the error that explains the `code` of `validate_and_tell`."""
        validator = self.compiled.adapter.value_validator
        size = requests.sizes[row]
        links, values = requests.indices[row, :size], requests.feedback[row, :size]
        if code == OUT_OF_RANGE:
            j = int(np.argmin((validator.low <= values) & (values <= validator.high)))
            return create_range_error(self.policy, self.actions, links[j], values[j])
        pairs = zip(links, values, strict=True)
        link = next(link for link, value in pairs if validator.find_state_column(link, value) < 0)
        cause = f"link {self.actions.links[link]!r} has shown over {MAX_STATES} different values"
        return create_continuous_error(self.policy, cause)

    def get_problem(self) -> dict[str, Any]:
        return super().get_problem() | {"actions": self.actions}

    def get_identity(self) -> str:
        return self.actions.get_identity()

    def get_request_arrays(self) -> Arrays:
        return {
            "links": self.compiled.adapter.links,
            "played": self.compiled.requests.indices,
            "sizes": self.compiled.requests.sizes,
            "weights": self._context.weights,
            "available": self._context.available,
            "given": self._context.is_set,
            "distinct": self.compiled.adapter.value_validator.distinct_values,
        }


def _has_oracle(state: Any) -> bool:
    return isinstance(state, Oracle) or any(map(_has_oracle, filter(is_state, state)))


@functools.cache
def _get_packer(size: int) -> Callable[..., None]:
    return struct.Struct(f"{size}d").pack_into


def write_values(values: Any, rows: Any, row: int, size: int) -> None:
    """Write exactly `size` real numbers at the start of a `row` of the memoryview `rows`."""
    if type(values) is list:
        try:  # in a quarter of the time that NumPy takes for a short list
            return _get_packer(size)(rows, row * rows.strides[0], *values)
        except struct.error:
            pass
    if type(values) is not np.ndarray or values.dtype.kind not in "fiub" or not values.ndim:
        values = np.atleast_1d(validate_finite_array("values", values))
    if values.shape != (size,):
        raise ValueError(f"values has shape {values.shape}; give one value per link: {size}")
    rows.obj[row, :size] = values
