"""The base class of action sets: the feasible actions, their values, and their oracle."""

import collections
import copy
import functools
import itertools
import json
import math
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.context import SlotContext, create_context
from netbandits.core.labels import is_labelled
from netbandits.core.policy import Serializable
from netbandits.core.validation import (
    format_items,
    format_value,
    validate_finite_array,
    validate_integer,
)
from netbandits.jit.arrays import Bools, Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import RandomStream, create_stream
from netbandits.papers.gai2012.actions.oracle import Oracle
lazy from netbandits.papers.gai2012.actions.masks import convert_to_mask
lazy from netbandits.papers.gai2012.actions.names import locate_links
lazy from netbandits.papers.gai2012.actions.validator import (
    ActionValidator,
    bind_membership_test,
    create_action_validator,
)

MAX_LINKS = 2_000_000
MAX_LISTED_ACTIONS = 200_000
MAX_LISTED_ENTRIES = 20_000_000

type Weights = ArrayLike | Mapping[Any, float] | None
type SolverFactory = Callable[[RandomStream], Any]


class ActionSet(Serializable):
    """The feasible set F of Gai et al. An action's value is Σ a_i X_i over its links.

    A subclass defines `create_solver`, and `_enumerate_actions` if its actions can be listed.

    Attributes
    ----------
    links
        The link names. A link's number is its index in this list.
    weights
        The a_i: one positive number per link, 1 by default.
    sign
        1 if values are rewards to maximise, -1 if they are costs to minimise.
    max_size
        H, the size of the largest action; an upper bound if the actions cannot be listed.
    usable
        False for each link that is known to be in no action.
    """

    #: Whether the solver is optimal and compiled, which a policy needs to cache its action.
    is_exact = True
    #: Whether the solver treats negative costs as zero.
    floored = False
    #: Whether the two nodes in a link's name may be given in either order.
    undirected = False
    #: Whether the solver sums gains, and so needs finite ones, or only compares them.
    sums_gains = True
    #: Whether a user's Python function defines the actions.
    calls_python = False
    #: The learner's context, in a copy made by `bind_context`.
    context: SlotContext | None = None
    _solver_factory: SolverFactory | None = None  # set by `bind_solver`
    _unbound: ActionSet | None = None  # in a bound copy, the original, whose caches it shares

    def __init__(
        self,
        links: Sequence[Hashable],
        sign: int,
        max_size: int,
        weights: Weights,
        usable: Bools | None = None,
    ) -> None:
        self.links = list(links)
        self.n_links = validate_integer("the number of links", len(self.links), high=MAX_LINKS)
        if len(set(self.links)) < self.n_links:
            duplicates = [name for name, n in collections.Counter(self.links).items() if n > 1]
            raise ValueError(f"links {format_items(duplicates)} are named twice; names must differ")
        self.sign, self.max_size = sign, max_size
        self.usable = np.ones(self.n_links, bool) if usable is None else usable
        weights = self.align(weights, "weights", default=1.0)
        self.weights = copy_readonly(
            np.ones(self.n_links) if weights is None else validate_finite_array("weights", weights)
        )
        if self.weights.shape != (self.n_links,) or (self.weights <= 0).any():
            raise ValueError(f"weights must be {self.n_links} positive numbers, one per link")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_links} links, at most {self.max_size} at once)"

    def __getstate__(self) -> dict[str, Any]:
        compiled = "_native_solver", "_is_action"  # locks and machine code cannot be pickled
        return {name: item for name, item in vars(self).items() if name not in compiled}

    def get_aliases(self) -> Sequence[Hashable]:
        """Return each link's alternative name, or None where it has none."""
        return [None] * self.n_links

    def get_identity(self) -> str:
        """Return a string that differs between sets whose links, actions or weights differ."""
        # JSON, so that names compare as they do after a round trip through a learner file.
        arguments = self.get_arguments() | {"nodes": None, "oracle": None}
        return json.dumps(arguments, default=_encode_json)

    # Oracles for compiled policies

    def create_solver(self, rng: RandomStream) -> Any:
        """Return a compiled solver; the `oracle` module gives its contract."""
        raise NotImplementedError

    def oracle(self, rng: RandomStream) -> Oracle:
        """Return a compiled oracle for a policy's state. It applies the learner's context."""
        return Oracle(
            solver=(self._solver_factory or self.create_solver)(rng),
            context=self.context or create_context(self.n_links),
            max_size=self.max_size,
            sums_gains=self.sums_gains,
            gains=allocate_padded(self.n_links),
        )

    def create_validator(self) -> ActionValidator:
        """Return a compiled validator of a policy's choices."""
        return create_action_validator(self)

    def bind_context(self, context: SlotContext | None) -> Self:
        """Return a copy whose oracles apply a learner's `context`."""
        bound = copy.copy(self)
        bound._unbound = self._unbound or self
        bound.context = context
        return bound

    def bind_solver(self, solver_factory: SolverFactory, floored: bool = False) -> Self:
        """Return a copy whose oracles use ``solver_factory(rng)`` instead of `create_solver`.

        That solver is given finite gains, and need not be optimal. `floored` says whether it
        treats negative costs as zero. `best` and `is_feasible` still use the set's own solver.
        """
        bound = self.bind_context(self.context)
        bound._solver_factory = solver_factory
        bound.is_exact, bound.sums_gains, bound.floored = False, True, floored
        return bound

    # Optimal actions, for Python callers

    def best(self, values: ArrayLike, seed: int = 0) -> Ints:
        """Return the link numbers of the best action. `seed` breaks ties.

        `values` is in link order, or keyed by link name. They may be infinite, but not NaN.
        """
        array = validate_finite_array("values", self.align(values, "values"), or_infinite=True)
        if array.shape != (self.n_links,):
            raise ValueError(f"values has shape {array.shape}; give one per link: {self.n_links}")
        if self.floored and ((array < 0) & (array > -np.inf)).any():
            raise ValueError(f"{self!r} cannot be solved with negative costs")
        return self._solve(array[None], seed)[0]

    def has_action_within(self, available: Bools) -> bool:
        """Return whether some action uses only `available` links."""
        return bool(available[self._solve(self.sign * (available[None] - 1.0))[0]].all())

    def compute_best_values(self, rows: Floats) -> Floats:
        """Return the best action's value for each row of link values; `rows` is (n, n_links)."""
        return self._solve(rows)[1]

    def _solve(self, rows: Floats, seed: int = 0) -> tuple[Ints, Floats]:
        """Return the best action for the last row of link values, and each row's best value."""
        lock, rng, solve_rows = (self._unbound or self)._native_solver
        links, totals = np.empty(self.max_size, np.int64), np.empty(len(rows))
        gains = np.multiply(self.sign * self.weights, rows, order="C")
        with lock:
            rng.words[:] = _get_initial_words(seed)
            return links[: solve_rows(gains, links, totals)], self.sign * totals

    @functools.cached_property
    def _native_solver(self) -> tuple[threading.Lock, RandomStream, Callable[..., int]]:
        """`_solve_rows` bound to one oracle, with that oracle's lock and random stream."""
        rng = create_stream(0)
        oracle = self.oracle(rng)
        native = _solve_rows.bind(oracle, np.empty((1, 1)), np.empty(1, np.int64), np.empty(1))
        return threading.Lock(), rng, functools.partial(native, oracle)

    # Enumeration and values

    def listed(self) -> Ints:
        """Return every action as a row of link numbers, padded with -1; (n_actions, max_size)."""
        table = (self._unbound or self)._action_table
        if table is None:
            raise ValueError(
                f"{self!r} has too many actions to list (the limits are {MAX_LISTED_ACTIONS:,} "
                f"actions and {MAX_LISTED_ENTRIES:,} entries); use a policy that learns per link, "
                "such as CLRMR"
            )
        return table

    @functools.cached_property
    def _action_table(self) -> Ints | None:
        """The table that `listed` returns, or None if it would exceed the limits."""
        limit = min(MAX_LISTED_ACTIONS, MAX_LISTED_ENTRIES // self.max_size)
        if self._count_actions() > limit:
            return None
        rows = list(itertools.islice(self._enumerate_actions(), limit + 1))
        if len(rows) > limit:
            return None
        return copy_readonly([[*row, *[-1] * (self.max_size - len(row))] for row in rows], np.int64)

    def _enumerate_actions(self) -> Iterable[Sequence[int]]:
        """Yield the link numbers of each action."""
        raise NotImplementedError

    def _count_actions(self) -> float:
        """Return a lower bound on the number of actions, to refuse a large set early."""
        return 0

    def compute_value(self, links: ArrayLike, values: Floats) -> float:
        """Return Σ a_i X_i over `links`, where `values` holds X for every link."""
        chosen = np.asarray(links)
        return math.fsum(self.weights[chosen] * np.asarray(self.align(values, "values"))[chosen])

    def compute_action_values(self, values: Floats) -> Floats:
        """Return the value of every listed action; shape (n_actions,)."""
        # The table's padding, -1, indexes the appended zero.
        return np.append(self.weights * self.align(values, "values"), 0)[self.listed()].sum(axis=1)

    # Conversion and validation of arguments

    def names(self, links: ArrayLike) -> list[Hashable]:
        """Return the names of the link numbers in `links`."""
        return [self.links[link] for link in np.asarray(links)]

    def validate_links(self, links: Any, name: str = "links") -> Ints:
        """Return `links` as an array of distinct link numbers. `name` is used in errors."""
        array = np.asarray(links)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(
                f"{name} is {format_value(links)}; it must be a flat list of link numbers"
            )
        numbers = array.tolist()
        if numbers and not 0 <= min(numbers) <= max(numbers) < self.n_links:
            raise ValueError(
                f"{name} is {format_value(numbers)}; links are numbered 0 to {self.n_links - 1}"
            )
        if len(set(numbers)) < len(numbers):
            raise ValueError(f"{name} is {format_value(numbers)}; no link may be given twice")
        return array.astype(np.int64)

    def validate_action(self, links: Any, name: str = "the action") -> Ints:
        """Return `links` as an array of link numbers, or raise if they are not an action."""
        numbers = self.validate_links(links, name)
        if not self.is_feasible(numbers):
            raise ValueError(
                f"{name} is {format_value(numbers)}, which is not an action of {self!r}"
            )
        return numbers

    def is_feasible(self, links: ArrayLike) -> bool:
        """Return whether the distinct link numbers in `links` are an action."""
        numbers = self.validate_links(links)
        return 0 < len(numbers) <= self.max_size and self._is_action(numbers)

    @functools.cached_property
    def _is_action(self) -> Callable[[Ints], bool]:
        return bind_membership_test(self.create_validator())

    def align(self, values: Any, name: str, default: Any = None) -> Any:
        """Return labelled `values` as a list in link order, and unlabelled ones unchanged.

        Links in no action may be omitted. They get `default`, or else the first of the values.
        """
        if not is_labelled(values, self.links):
            return values
        labels, items = zip(*values.items(), strict=True) if len(values) else ((), ())
        if list(labels) == self.links:  # much faster than matching their spellings
            return list(items)
        indices = locate_links(self, labels, name, allow_extra=False)
        default = items[0] if default is None else default
        return [items[index] if index >= 0 else default for index in indices]

    def build_mask(self, links: Any, name: str) -> Bools:
        """Return a boolean per link, from a collection of link names or from a mask."""
        return convert_to_mask(self, links, name)


def create_labels(name: str, count_or_labels: int | Iterable[Hashable]) -> list[Hashable]:
    """Return the given labels as a list, or the labels 0 to n - 1 for a count n."""
    if isinstance(count_or_labels, Iterable) and not isinstance(count_or_labels, str):
        return [item.item() if isinstance(item, np.generic) else item for item in count_or_labels]
    return list(range(validate_integer(name, count_or_labels, high=MAX_LINKS)))


@compile_native
def _solve_rows(oracle: Oracle, gains: Floats, links: Ints, totals: Floats) -> int:
    """Write the best total of each row of `gains` to `totals`.

    The last row's action is left in `links`, and its size is returned.
    """
    size = 0
    for row in range(len(gains)):
        size, totals[row] = oracle.solve(gains[row], links), 0.0
        for j in range(size):
            totals[row] += gains[row, links[j]]
    return size


@functools.lru_cache(16)
def _get_initial_words(seed: int) -> Any:
    """Return the state of a new random stream. Seeding costs more than most solves."""
    return create_stream(seed).words


def _encode_json(value: Any) -> Any:
    """Return a JSON value for an object that `json` cannot encode, without memory addresses."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
