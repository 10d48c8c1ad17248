"""CLRMR: Algorithm 1 of Gai, Krishnamachari and Liu (2012). Line numbers are the slide's.

The slide is a loop that plays and waits. Here the caller plays, so `choose` has the lines that pick
an action, `learn` those that follow each play, and `stage` records which loop is running::

    opening    lines 4-13     play an action with link b; record, until its links are all at ζ
    SB1        lines 16-23    play the action of best index; wait until its links are all at ζ
    SB2        lines 24-31    from that slot on, record
    SB3                       the next slot at ζ is not recorded, and ends the block

ζ is a link's regenerative state: the first that it was observed in. Only complete cycles from ζ
back to ζ are recorded. Concatenated, they are distributed as one uninterrupted run of the chain.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.validation import validate_finite_array, validate_positive
from netbandits.jit.arrays import (
    Arrays,
    Bools,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import Oracle
from netbandits.papers.gai2012.exploration import WeightFunction, create_exploration_weight
from netbandits.papers.gai2012.policy import Policy

OPENING, SB1, SB2, SB3 = range(4)
STAGES = ("opening", "SB1", "SB2", "SB3")
MAX_LEVELS = 1_000


@mark_trusted
class Blocks(NamedTuple):
    """CLRMR's state, in the slide's symbols. An array has an entry per link unless noted."""

    oracle: Oracle
    a: Floats  # the links' weights
    sign: int  # -1 for costs, whose bonus is subtracted
    L: Any  # the exploration weight
    levels: Floats  # (n_levels,): cut points that quantise values; empty if values are states
    needs_opening: Bools
    zeta: Floats  # NaN until the link is first observed
    m2: Floats  # the number of slots recorded
    totals: Floats  # the sum of the recorded values, so the slide's z̄2 is totals / m2
    scores: Floats  # the indices of line 18
    size: Ints  # (1,): the size of the block's action
    b: Ints  # (1,): the next link of the opening
    scalars: Record  # see `create_blocks`

    def choose(self, links: Ints) -> int:
        """Pick an action at the start of a block; within one, `links` still holds it."""
        if self.scalars[0].is_between_blocks and not self.choose_opening_action(links):
            self.choose_best_action(links)
        return self.size[0]

    def choose_opening_action(self, links: Ints) -> bool:
        """Pick any action that contains link b (lines 4-6). Return False if the opening is over."""
        while self.b[0] < len(self.a):
            if self.needs_opening[self.b[0]]:
                self.scores[:] = 0.0
                self.scores[self.b[0]] = 1.0
                self.size[0] = self.oracle.solver.solve(self.scores, links)
                for j in range(self.size[0]):
                    if links[j] == self.b[0]:
                        return True
            self.b[0] += 1  # no action contains link b
        return False

    def choose_best_action(self, links: Ints) -> None:
        """Pick the action with the largest Σ a_i (z̄2_i + sqrt(L ln t2 / m2_i)) (line 18)."""
        scalars = self.scalars[0]
        exploration = self.L.evaluate(scalars.last_recorded_slot) * math.log(scalars.t2)
        for i in range(len(self.a)):
            mean, bonus = self.totals[i] / self.m2[i], np.sqrt(exploration / self.m2[i])
            self.scores[i] = self.a[i] * (self.sign * mean + bonus) if self.m2[i] else np.inf
        self.size[0] = self.oracle.solve(self.scores, links)

    def learn(self, links: Ints, values: Floats) -> None:
        """Observe the links' states, and set ζ for any new link (lines 6-7 and 19)."""
        is_at_zeta, has_new_link = True, False
        for j in range(len(links)):
            i, state = np.uint64(links[j]), quantise_value(values[j], self.levels)
            if np.isnan(self.zeta[i]):
                self.zeta[i], has_new_link = state, True
            is_at_zeta &= state == self.zeta[i]
        self.advance_block(links, values, is_at_zeta, has_new_link)

    def advance_block(
        self, links: Ints, values: Floats, is_at_zeta: bool, has_new_link: bool
    ) -> None:
        """Advance the slide's loops by one slot."""
        scalars = self.scalars[0]
        if scalars.is_between_blocks:
            is_opening = self.b[0] < len(self.a)
            self.b[0] += is_opening  # line 4
            scalars.stage = OPENING if is_opening or has_new_link else SB1
            scalars.is_between_blocks, scalars.block_start = False, scalars.t
            scalars.block_count += 1
        scalars.t += 1
        if scalars.stage == SB1 and is_at_zeta:  # line 20 ends
            scalars.stage = SB2
        elif scalars.stage == SB2 and is_at_zeta:  # line 27 ends
            scalars.stage = SB3
        if scalars.stage == OPENING or scalars.stage == SB2:
            self.record_slot(links, values)
        if scalars.stage == SB3 or (scalars.stage == OPENING and is_at_zeta):  # line 8 ends
            scalars.is_between_blocks = True
            scalars.longest_block = max(scalars.longest_block, scalars.t - scalars.block_start)

    def record_slot(self, links: Ints, values: Floats) -> None:
        """Count this slot in t2 and in the means (lines 7, 9-11, 25-26 and 28-30)."""
        scalars = self.scalars[0]
        scalars.t2, scalars.last_recorded_slot = scalars.t2 + 1, scalars.t
        for j in range(len(links)):
            i = np.uint64(links[j])  # an unsigned index needs no wraparound check
            self.totals[i] += values[j]
            self.m2[i] += 1

    def get_state_dict(self) -> Arrays:
        return {
            "zeta": self.zeta,
            "plays": self.m2,
            "totals": self.totals,
            "stage": self.scalars["stage"],
            "between_blocks": self.scalars["is_between_blocks"],
            "began": self.scalars["block_start"],
            "blocks": self.scalars["block_count"],
            "longest": self.scalars["longest_block"],
            "t": self.scalars["t"],
            "t2": self.scalars["t2"],
            "last_recorded": self.scalars["last_recorded_slot"],
            "size": self.size,
            "b": self.b,
        }


@compile_inline
def quantise_value(value: float, levels: Floats) -> float:
    """Return a link's state: the number of `levels` up to `value`, or without levels `value`."""
    level_count = 0.0
    for level in levels:
        level_count += level <= value
    return level_count if len(levels) else value


def create_blocks(
    actions: ActionSet, rng: RandomStream, L: Any, levels: Sequence[float] | None
) -> Blocks:
    """Return the initial state (lines 2-3)."""
    return Blocks(
        oracle=actions.oracle(rng),
        a=actions.weights,
        sign=actions.sign,
        L=create_exploration_weight(L),
        levels=copy_readonly(levels or ()),
        # An oracle that floors costs cannot be forced to include link b. It picks unobserved links
        # for their infinite index instead, and a block with one counts as an opening block.
        needs_opening=copy_readonly(actions.usable & (not actions.floored), bool),
        zeta=allocate_padded(actions.n_links, np.nan),
        m2=allocate_padded(actions.n_links),
        totals=allocate_padded(actions.n_links),
        scores=allocate_padded(actions.n_links),
        size=allocate_indices([0], actions.max_size + 1),
        b=allocate_indices([0], actions.n_links + 1),
        scalars=allocate_record(
            t=0,  # the number of slots played
            t2=1,  # one more than the number of slots recorded
            last_recorded_slot=0,
            stage=OPENING,
            is_between_blocks=1,
            block_start=0,
            block_count=0,
            longest_block=0,
        ),
    )


class RegenerativePolicy(Policy):
    """A policy that plays in blocks, and so needs each slot's feedback before the next slot."""

    L: Any
    levels: Sequence[float] | None

    def __post_init__(self) -> None:
        if self.levels is not None:
            levels = validate_finite_array("levels", self.levels)
            if levels.ndim != 1 or not 0 < len(levels) <= MAX_LEVELS:
                raise ValueError(f"levels must list from 1 to {MAX_LEVELS:,} cut points")
            self._set_fields(levels=tuple(np.unique(levels).tolist()))

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return create_blocks(actions, rng, self.L, self.levels)

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return ("weights",)  # those of a block's first slot; a block cannot drop a link

    def needs_finite_states(self) -> bool:
        return self.levels is None

    def calls_python(self) -> bool:
        return callable(self.L)

    def summary(self, state: Any) -> dict[str, float]:
        """Return the block statistics. `stage` is the last slot's, as an index into `STAGES`."""
        scalars = state.scalars[0]
        current_length = 0 if scalars.is_between_blocks else scalars.t - scalars.block_start
        return {
            "blocks": int(scalars.block_count),
            "longest_block": int(max(scalars.longest_block, current_length)),
            "recorded_slots": int(scalars.t2 - 1),
            "stage": int(scalars.stage),
        }


@dataclass(frozen=True)
class CLRMR(RegenerativePolicy):
    """Gai, Krishnamachari and Liu (2012), for restless links. Its state is O(N).

    Each block plays the action with the best Σ a_i (mean_i ± sqrt(L ln t2 / count_i)).

    Parameters
    ----------
    L
        The exploration weight. The theorem needs `clrmr_threshold` or more.
    levels
        Cut points that quantise continuous values into states. The means still use the values.
    """

    L: float
    levels: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(L=validate_positive("L", self.L))


@dataclass(frozen=True)
class CLRMRLN(RegenerativePolicy):
    """CLRMR-LN: CLRMR with a growing weight L(t), which needs no knowledge of the chains.

    Parameters
    ----------
    levels
        As for `CLRMR`.
    L
        A function from t, the number of the last recorded slot, to a positive number. The slides
        require it to be non-decreasing and unbounded. By default, 1 + ln(1 + ln t).
    """

    levels: Sequence[float] | None = None
    L: WeightFunction | None = None

    def __post_init__(self) -> None:
        if callable(self.levels) or not (self.L is None or callable(self.L)):
            raise TypeError("give a function of t by name, as in CLRMRLN(L=lambda t: t**0.1)")
        super().__post_init__()
