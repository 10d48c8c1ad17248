"""Discounted UCB: the index rule on exponentially discounted statistics."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from netbandits.baselines.links.index import IndexRule, create_index_rule
from netbandits.baselines.links.nonstationary import NonstationaryPolicy
from netbandits.core.validation import validate_positive
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

_MIN_PLAY_COUNT = 1e-100  # a smaller discounted count is set to 0, before it can underflow


@mark_trusted
class IndexDiscount(NamedTuple):
    """The strategy of `DiscountedUCB`."""

    discount: float

    def choose(self, rule: IndexRule, links: Ints) -> int:
        t = rule.scalars[0].t
        discounted_t = (1 - self.discount**t) / (1 - self.discount) if self.discount < 1 else t
        rule.update_scores(math.sqrt(rule.L.evaluate(t) * math.log(max(discounted_t, 2))))
        for link in range(len(rule.scores)):
            rule.scores[link] = min(rule.scores[link], rule.min_gains[link] + rule.gain_spans[link])
        return rule.call_oracle(links)

    def learn(self, rule: IndexRule, links: Ints, values: Floats) -> None:
        counts = rule.play_counts
        for link in range(len(counts) if self.discount < 1 else 0):
            if counts[link]:
                count = self.discount * counts[link] * (counts[link] > _MIN_PLAY_COUNT)
                rule.set_statistics(link, count, self.discount * rule.value_sums[link])
        rule.learn(links, values)


@dataclass(frozen=True, kw_only=True)
class DiscountedUCB(NonstationaryPolicy):
    """Discounted UCB, per link, which Yang, Srikant and Ying combine with MaxWeight.

    Each slot's feedback multiplies all play counts and sums by `discount`. The index is
    mean + sqrt(L ln n / plays), where n is the discounted number of slots. It is capped at the best
    value in `value_range`, so that an uncertain link does not outweigh a long queue. A `discount`
    of 1 gives undiscounted UCB.
    """

    discount: float
    L: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            discount=validate_positive("discount", self.discount, 1),
            L=validate_positive("L", self.L),
        )

    def _build_components(
        self, actions: ActionSet, rng: RandomStream
    ) -> tuple[IndexRule, IndexDiscount]:
        return create_index_rule(actions, rng, self.L, self.value_range), IndexDiscount(
            self.discount
        )
