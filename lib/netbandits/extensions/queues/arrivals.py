"""The work that arrives at each user's queue in each slot."""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core.labels import align_users
from netbandits.core.validation import (
    format_value,
    validate_finite_array,
    validate_flag,
    validate_number,
    validate_positive,
)
from netbandits.jit.arrays import (
    Bools,
    Floats,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

MAX_PACKETS = 10_000  # a slot's mean, for one user
_MAX_CHUNK_MEAN = 30.0  # the largest mean that is drawn by inversion in one go


@mark_trusted
class OnOffSource(NamedTuple):
    """Each user is on or off, by a two-state chain, and sends packets while on."""

    rng: RandomStream
    size: float
    is_poisson: bool
    chunk_count: int
    means: Floats  # packets in a slot while on, for each chunk
    zero_probabilities: Floats  # of no packet in a chunk
    on_probability: float  # from off
    off_probability: float  # from on
    is_on: Bools

    def draw(self, amounts: Floats) -> None:
        for user in range(len(amounts)):
            if self.off_probability:
                probability = 1 - self.off_probability if self.is_on[user] else self.on_probability
                self.is_on[user] = self.rng.uniform() < probability
            count = 0
            for _ in range(self.chunk_count if self.is_on[user] else 0):
                count += self.draw_packet_count(user)
            amounts[user] = self.size * count

    def draw_packet_count(self, user: int) -> int:
        uniform, term, count = self.rng.uniform(), self.zero_probabilities[user], 0
        if not self.is_poisson:
            return int(uniform >= term)
        while uniform >= term > 0:
            uniform, count = uniform - term, count + 1
            term *= self.means[user] / count
        return count


@mark_trusted
class ReplaySource(NamedTuple):
    table: Floats
    scalars: Record

    def draw(self, amounts: Floats) -> None:
        row = self.scalars[0].row
        for user in range(len(amounts)):
            amounts[user] = self.table[row, user]
        self.scalars[0].row = row + 1 if row + 1 < len(self.table) else 0


class Arrivals:
    """A kind of traffic. Work is in the units of the links' values, or of the rates."""

    #: The attribute whose last axis is the users.
    _per_user: str
    #: Each index on that axis by its label, if the data came with labels.
    _indices: Any = None

    def _read_labels(self, data: Any) -> Any:
        """Keep the labels of a dict, a Series or a DataFrame's columns, and return its values."""
        if hasattr(data, "keys"):
            self._indices = pd.Series(range(len(data.keys())), index=list(data.keys()))
        return list(data.values()) if isinstance(data, Mapping) else data

    def align(self, users: Sequence[Hashable]) -> Arrivals:
        """Return this traffic in the order of `users`, joined by its labels if it has any."""
        if self._indices is None:
            return self
        aligned, order = copy.copy(self), align_users(self._indices, users, "arrivals")
        setattr(aligned, self._per_user, copy_readonly(getattr(self, self._per_user)[..., order]))
        aligned._indices = None
        return aligned

    def check(self, n_users: int, horizon: int) -> None:
        """Raise unless there is traffic for `n_users` users and `horizon` slots."""
        raise NotImplementedError

    def create_source(self, n_users: int, rng: RandomStream) -> Any:
        """Return a compiled state, whose ``draw(amounts)`` writes a slot's work for each user."""
        raise NotImplementedError


class Poisson(Arrivals):
    """A Poisson number of packets in each slot, each of this `size`.

    `rates` is the mean work in a slot: one number for every user, or one each, in their order or
    keyed by their names.
    """

    _is_poisson, _max_packets, _duty, _off_probability = True, MAX_PACKETS, 1.0, 0.0
    _per_user = "rates"

    def __init__(self, rates: ArrayLike, size: float = 1.0) -> None:
        self.rates = copy_readonly(_validate_work("rates", self._read_labels(rates)))
        self.size = validate_positive("size", size)
        if self.rates.ndim > 1:
            raise ValueError(f"rates has shape {self.rates.shape}; give a number for each user")
        if self.rates.max() > self._max_packets * self.size * self._duty * (1 + 1e-12):
            raise ValueError(
                f"a rate of {self.rates.max():g} needs more packets in a slot than the limit of "
                f"{self._max_packets:,}; raise size"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({format_value(self.rates)}, size={self.size:g})"

    def check(self, n_users: int, horizon: int) -> None:
        if self.rates.shape not in ((), (n_users,)):
            raise ValueError(f"there are {len(self.rates)} arrival rates for {n_users} users")

    def create_source(self, n_users: int, rng: RandomStream) -> OnOffSource:
        means = np.broadcast_to(self.rates / self.size / self._duty, n_users)
        chunk_count = max(math.ceil(means.max() / _MAX_CHUNK_MEAN), 1)
        is_on = np.random.default_rng(rng.words).random(n_users) < self._duty
        off_probability = self._off_probability
        return OnOffSource(
            rng=rng,
            size=self.size,
            is_poisson=self._is_poisson,
            chunk_count=chunk_count,
            means=copy_readonly(means / chunk_count),
            zero_probabilities=copy_readonly(
                np.exp(-means / chunk_count) if self._is_poisson else 1 - means
            ),
            on_probability=off_probability and off_probability * self._duty / (1 - self._duty),
            off_probability=off_probability,
            is_on=allocate_padded(n_users, is_on, bool),
        )


class Bernoulli(Poisson):
    """At most one packet of this `size` in each slot. `rates` is as for `Poisson`."""

    _is_poisson, _max_packets = False, 1


class Bursty(Poisson):
    """Poisson packets, but only in bursts that last `burst` slots on average, and fill a share
    `duty` of the time. `rates` is the mean over all slots."""

    def __init__(
        self, rates: ArrayLike, size: float = 1.0, burst: float = 20.0, duty: float = 0.25
    ) -> None:
        self.burst = validate_number("burst", burst, 1)
        self._duty = self.duty = validate_positive(
            f"duty, with bursts of {self.burst:g} slots,", duty, self.burst / (self.burst + 1)
        )
        self._off_probability = 1 / self.burst
        super().__init__(rates, size)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, burst={self.burst:g}, duty={self.duty:g})"


class Recorded(Arrivals):
    """Your own work, with a row for each slot and a column for each user.

    A DataFrame's columns are joined to the users by name; an array's are in their order.
    With `loop` it starts again after the last row; otherwise a longer horizon is refused.
    """

    _per_user = "table"

    def __init__(self, table: ArrayLike, loop: bool = False) -> None:
        if isinstance(table, pd.DataFrame):  # the labels of a Series are its slots
            self._read_labels(table)
        array, self.loop = _validate_work("table", table), validate_flag("loop", loop)
        if array.ndim not in (1, 2):
            raise ValueError(f"table has shape {array.shape}; it must be (slots, users)")
        self.table = copy_readonly(array.reshape(len(array), -1))

    def __repr__(self) -> str:
        return f"Recorded({len(self.table):,} slots, loop={self.loop})"

    def check(self, n_users: int, horizon: int) -> None:
        if self.table.shape[1] != n_users:
            raise ValueError(f"the arrivals have {self.table.shape[1]} columns for {n_users} users")
        if horizon > len(self.table) and not self.loop:
            raise ValueError(
                f"the arrivals end after {len(self.table):,} slots; lower the horizon, or pass "
                "loop=True"
            )

    def create_source(self, n_users: int, rng: RandomStream) -> ReplaySource:
        return ReplaySource(self.table, allocate_record(row=0))


def _validate_work(name: str, amounts: ArrayLike) -> Floats:
    array = validate_finite_array(name, amounts)
    if not array.size or array.min() < 0:
        raise ValueError(f"{name} is {format_value(array)}; work that arrives must be 0 or more")
    return array
