"""The index rule: play the action with the largest sum of upper confidence bounds on its links.

A link's *gain* is its value times its weight, negated for costs, so that the rule always maximizes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.state_dict import copy_arrays
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream, create_stream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import Oracle
from netbandits.papers.gai2012.exploration import WeightFunction, create_exploration_weight

_MAX_NEWTON_STEPS = 50
_NEWTON_TOLERANCE = 1e-10


@mark_trusted
class IndexRule(NamedTuple):
    """State of the index rule. Each array has shape (links,).

    A link's index, or score, is mean + span * width / sqrt(plays), where the confidence width is
    sqrt(L ln t). With `uses_kl` it is KL-UCB's bound for the divergence width² / plays. It is
    infinite until the link has been observed. t is 1 + the number of slots with feedback.
    """

    oracle: Oracle
    rng: RandomStream
    tie_rng: RandomStream  # the stream from which the oracle breaks ties
    L: Any
    uses_kl: bool
    coefficients: Floats  # a_i, negative for costs
    min_gains: Floats
    gain_spans: Floats  # maximum gain - minimum gain
    play_counts: Floats
    value_sums: Floats
    mean_gains: Floats
    bonus_scales: Floats  # span / sqrt(plays)
    last_update_slots: Ints
    scores: Floats
    scalars: Record  # t

    def choose(self, links: Ints) -> int:
        self.update_scores(self.compute_width())
        return self.call_oracle(links)

    def compute_width(self) -> float:
        """Return the confidence width sqrt(L ln t)."""
        t = self.scalars[0].t
        return math.sqrt(self.L.evaluate(t - 1) * math.log(max(t, 2)))

    def compute_score(self, link: int, width: float) -> float:
        """Return the index of `link` at the confidence `width`."""
        if not self.uses_kl or self.play_counts[link] == 0:
            return self.mean_gains[link] + width * self.bonus_scales[link]
        low, span = self.min_gains[link], self.gain_spans[link]
        return low + span * compute_kl_upper_bound(
            (self.mean_gains[link] - low) / span, width**2 / self.play_counts[link]
        )

    def update_scores(self, width: float) -> None:
        """Write each link's index at the confidence `width` into `scores`."""
        if self.uses_kl:
            for link in range(len(self.scores)):
                self.scores[link] = self.compute_score(link, width)
        else:  # `compute_score` without its branch, so that the loop is vectorized
            for link in range(len(self.scores)):
                self.scores[link] = self.mean_gains[link] + width * self.bonus_scales[link]

    def call_oracle(self, links: Ints) -> int:
        """Write the best action under `scores` into `links`, and return its size."""
        # Tie-breaking depends only on the seed and the slot, so `ActionCache` can skip calls.
        self.tie_rng.reseed(self.rng.words[0] + np.uint64(self.oracle.context.clock[0].slot))
        return self.oracle.solve(self.scores, links)

    def learn(self, links: Ints, values: Floats) -> None:
        t = self.scalars[0].t = self.scalars[0].t + 1
        for j in range(len(links)):
            link = np.uint64(links[j])  # an unsigned index needs no wraparound check
            if self.last_update_slots[link] != t:  # LLR-K's actions may share a link
                self.last_update_slots[link] = t
                self.play_counts[link] += 1
                self.value_sums[link] += values[j]
                self.update_estimate(link)

    def update_estimate(self, link: Any) -> None:
        """Recompute the mean gain and the bonus scale of a `link` whose play count is positive."""
        play_count = self.play_counts[link]
        self.mean_gains[link] = self.coefficients[link] * self.value_sums[link] / play_count
        self.bonus_scales[link] = self.gain_spans[link] / math.sqrt(play_count)

    def set_statistics(self, link: int, play_count: float, value_sum: float) -> None:
        """Overwrite the statistics of `link`. A `play_count` of 0 marks it as unobserved."""
        self.play_counts[link], self.value_sums[link] = play_count, value_sum if play_count else 0.0
        self.mean_gains[link], self.bonus_scales[link] = np.inf, 0.0
        if play_count:
            self.update_estimate(link)

    def get_state_dict(self) -> Arrays:
        return {"plays": self.play_counts, "totals": self.value_sums, "t": self.scalars["t"]}

    def load_state_dict(self, state_dict: Arrays) -> None:
        copy_arrays(self.get_state_dict(), state_dict)
        for link in np.flatnonzero(self.play_counts):
            self.update_estimate(link)


def compute_gain_arrays(actions: ActionSet, value_range: tuple[float, float]) -> Arrays:
    """Return the state fields `coefficients`, `min_gains` and `gain_spans`; shape (links,) each."""
    coefficients = actions.sign * actions.weights
    gain_bounds = np.outer(value_range, coefficients)
    return {
        "coefficients": copy_readonly(coefficients),
        "min_gains": copy_readonly(gain_bounds.min(axis=0)),
        "gain_spans": copy_readonly(np.ptp(gain_bounds, axis=0)),
    }


def create_index_rule(
    actions: ActionSet,
    rng: RandomStream,
    L: float | WeightFunction | None,
    value_range: tuple[float, float] = (0.0, 1.0),
    kl: bool = False,
) -> IndexRule:
    """Create the initial state of the index rule, with KL-UCB's index if `kl` is true."""
    link_count, tie_rng = actions.n_links, create_stream(0)
    return IndexRule(
        oracle=actions.oracle(tie_rng),
        rng=rng,
        tie_rng=tie_rng,
        L=create_exploration_weight(L),
        uses_kl=kl,
        **compute_gain_arrays(actions, value_range),
        play_counts=allocate_padded(link_count),
        value_sums=allocate_padded(link_count),
        mean_gains=allocate_padded(link_count, np.where(actions.usable, np.inf, 0.0)),
        bonus_scales=allocate_padded(link_count),
        last_update_slots=allocate_padded(link_count, 0, np.int64),
        scores=allocate_padded(link_count),
        scalars=allocate_record(t=1),
    )


@compile_inline
def compute_kl_upper_bound(mean: float, max_divergence: float) -> float:
    """Return the largest q with KL(Bernoulli(mean), Bernoulli(q)) <= `max_divergence`.

    With z = -ln(1 - q), q solves (1 - mean) z - mean ln q = `max_divergence` + entropy(mean). The
    left side is convex in z, so Newton's method converges monotonically from an upper bound.
    """
    if mean >= 1 or max_divergence <= 0:
        return mean
    if mean <= 0:
        return -math.expm1(-max_divergence)
    cross_entropy = max_divergence - mean * math.log(mean) - (1 - mean) * math.log1p(-mean)
    z = cross_entropy / (1 - mean)
    pinsker_bound = mean + math.sqrt(max_divergence / 2)
    if pinsker_bound < 1:
        z = min(z, -math.log1p(-pinsker_bound))
    for _ in range(_MAX_NEWTON_STEPS):
        q = -math.expm1(-z)
        step = ((1 - mean) * z - mean * math.log(q) - cross_entropy) / (1 - mean / q)
        if not step > _NEWTON_TOLERANCE:
            break
        z -= step
    return -math.expm1(-z)
