"""KL-UCB that restarts when a generalized likelihood ratio (GLR) test detects a change."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.baselines.links.index import IndexRule, create_index_rule
from netbandits.baselines.links.nonstationary import NonstationaryPolicy
from netbandits.core.validation import validate_flag, validate_number, validate_positive
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_padded
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

_SCALE_COUNT = 40  # 2**40 slots exceeds the maximum horizon
_RANDOM_COST_EXPONENT = 4  # skews uniform costs towards 0, so that long paths are also chosen
_LOG2_TESTS_PER_SCALE = 3  # a split point 2**j plays old is tested every 2**(j - 3) plays


@mark_trusted
class ChangeDetector(NamedTuple):
    """The strategy of `GLRUCB`: forced exploration, and a restart after each detected change."""

    min_value: float
    value_span: float
    delta: float
    exploration_interval: int  # slots between forced plays
    weight: float
    restarts_all_links: bool
    # (links, _SCALE_COUNT, 2): a link's sum of values at the last two multiples of 2**j plays
    prefix_sums: Floats

    def choose(self, rule: IndexRule, links: Ints) -> int:
        slot = rule.oracle.context.clock[0].slot
        rule.update_scores(rule.compute_width())
        if slot % self.exploration_interval:
            return rule.call_oracle(links)
        forced_link = slot // self.exploration_interval % len(rule.scores)
        rule.scores[forced_link] = np.inf
        size = rule.call_oracle(links)
        for link in links[:size]:
            if link == forced_link:
                return size
        # The oracle did not select the forced link, so retry with random costs on the others.
        for link in range(len(rule.scores)):
            rule.scores[link] = (
                np.inf if link == forced_link else -(rule.rng.uniform() ** _RANDOM_COST_EXPONENT)
            )
        return rule.call_oracle(links)

    def learn(self, rule: IndexRule, links: Ints, values: Floats) -> None:
        rule.learn(links, values)
        for link in links:
            count = int(rule.play_counts[link])
            if count and self.detect_change(link, count, rule.value_sums[link]):
                for other in (
                    range(len(rule.scores)) if self.restarts_all_links else range(link, link + 1)
                ):
                    if rule.play_counts[other]:  # a link that is in no action keeps its index of 0
                        rule.set_statistics(other, 0.0, 0.0)

    def detect_change(self, link: int, count: int, total: float) -> bool:
        """Record that `link` has `count` values that sum to `total`, and run the GLR test."""
        prefix_sums = self.prefix_sums[link]
        threshold, scale = math.log(3 * count**1.5 / self.delta) / self.weight, 0
        null_likelihood = self.compute_log_likelihood(count, total)
        while (
            scale < _SCALE_COUNT
            and 1 << scale <= count
            and count % (1 << max(scale - _LOG2_TESTS_PER_SCALE, 0)) == 0
        ):
            quotient, remainder = count >> scale, count % (1 << scale)
            if remainder == 0:
                prefix_sums[scale, quotient % 2] = total
            for multiple in range(max(quotient - 1, 1), quotient + (remainder > 0)):
                split, prefix_sum = multiple << scale, prefix_sums[scale, multiple % 2]
                if (
                    self.compute_log_likelihood(split, prefix_sum)
                    + self.compute_log_likelihood(count - split, total - prefix_sum)
                    - null_likelihood
                    > threshold
                ):
                    return True
            scale += 1
        return False

    def compute_log_likelihood(self, count: int, total: float) -> float:
        """Return the maximum Bernoulli log likelihood of `count` values that sum to `total`."""
        p = (total / count - self.min_value) / self.value_span
        return count * (p * math.log(p) + (1 - p) * math.log1p(-p)) if 0 < p < 1 else 0.0

    def get_state_dict(self) -> Arrays:
        return {"marks": self.prefix_sums}


@dataclass(frozen=True, kw_only=True)
class GLRUCB(NonstationaryPolicy):
    """Besson and Kaufmann's GLR-klUCB, per link.

    A change is detected when two Bernoulli means raise the log likelihood of a link's n values by
    more than ln(3 n^1.5 / delta) over one mean. To bound time and memory, only the last two
    multiples of each power of 2 are tested as split points.

    Parameters
    ----------
    exploration
        The fraction of slots in which one link, in round-robin order, is played regardless of its
        index. Its reciprocal is rounded to an integer. If `Paths` floors its costs at zero and the
        oracle still omits that link, the other links get random costs in that slot.
    L
        The index is the largest q with plays * KL(mean, q) <= L ln t. Restarts do not reset t.
    weight
        The weight of each value in the test. Use more than 1 for values with little noise.
    everywhere
        Whether a change on one link restarts all links.
    """

    delta: float = 0.01
    exploration: float = 0.01
    L: float = 1.0
    weight: float = 1.0
    everywhere: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            delta=validate_positive("delta", self.delta, 1),
            L=validate_positive("L", self.L),
            exploration=validate_number("exploration", self.exploration, 0, 1),
            weight=validate_positive("weight", self.weight),
            everywhere=validate_flag("everywhere", self.everywhere),
        )

    def _build_components(
        self, actions: ActionSet, rng: RandomStream
    ) -> tuple[IndexRule, ChangeDetector]:
        return create_index_rule(actions, rng, self.L, self.value_range, kl=True), ChangeDetector(
            min_value=self.value_range[0],
            value_span=self.value_range[1] - self.value_range[0],
            delta=self.delta,
            exploration_interval=round(1 / max(self.exploration, 1e-15)),
            weight=self.weight,
            restarts_all_links=self.everywhere,
            prefix_sums=allocate_padded((actions.n_links, _SCALE_COUNT, 2)),
        )
