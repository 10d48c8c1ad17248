"""Sliding-window UCB: the index rule on the most recent slots."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.baselines.links.index import IndexRule, create_index_rule
from netbandits.baselines.links.nonstationary import NonstationaryPolicy
from netbandits.core.validation import validate_integer, validate_positive
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_indices, allocate_padded
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

MAX_BUFFER_ENTRIES = 50_000_000  # limit on window × max action size


@mark_trusted
class SlidingWindow(NamedTuple):
    """The strategy of `SlidingWindowUCB`: a ring buffer with one row for each slot."""

    links: Ints  # (window, max action size)
    values: Floats  # (window, max action size)
    action_sizes: Ints  # (window,)

    def choose(self, rule: IndexRule, links: Ints) -> int:
        t = min(rule.scalars[0].t, len(self.action_sizes))
        rule.update_scores(math.sqrt(rule.L.evaluate(t) * math.log(max(t, 2))))
        return rule.call_oracle(links)

    def learn(self, rule: IndexRule, links: Ints, values: Floats) -> None:
        row = rule.scalars[0].t % len(self.action_sizes)
        for j in range(self.action_sizes[row]):  # evict the oldest slot
            link = self.links[row, j]
            rule.set_statistics(
                link, rule.play_counts[link] - 1, rule.value_sums[link] - self.values[row, j]
            )
        self.action_sizes[row] = len(links)
        for j in range(len(links)):
            self.links[row, j], self.values[row, j] = links[j], values[j]
        rule.learn(links, values)

    def get_state_dict(self) -> Arrays:
        return {"played": self.links, "values": self.values, "sizes": self.action_sizes}


@dataclass(frozen=True, kw_only=True)
class SlidingWindowUCB(NonstationaryPolicy):
    """Garivier and Moulines' rule, per link.

    The index is mean + sqrt(L ln min(t, window) / plays), over the last `window` slots with
    feedback.
    """

    window: int
    L: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            window=validate_integer("window", self.window), L=validate_positive("L", self.L)
        )

    def _build_components(
        self, actions: ActionSet, rng: RandomStream
    ) -> tuple[IndexRule, SlidingWindow]:
        shape = self.window, actions.max_size
        validate_integer("window × actions.max_size", math.prod(shape), high=MAX_BUFFER_ENTRIES)
        return create_index_rule(actions, rng, self.L, self.value_range), SlidingWindow(
            links=allocate_indices(np.zeros(shape), actions.n_links),
            values=allocate_padded(shape),
            action_sizes=allocate_indices(np.zeros(self.window), actions.max_size + 1),
        )
