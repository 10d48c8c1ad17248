"""SPUDC: UCB over the two myopic policies for identical two-state channels."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from netbandits.core.validation import validate_positive
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_indices,
    allocate_padded,
    allocate_record,
)
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.selection import argmax
from netbandits.papers.gai2012.actions.subsets import Subsets
from netbandits.papers.gai2012.policy import Bounded

MAX_SPUDC_CHANNELS = 16  # the benchmark solves a linear system with 2**channels unknowns


@mark_trusted
class MyopicPolicySelector(NamedTuple):
    """State of `SPUDC`. Both myopic policies play the head of a queue of channels.

    Policy 0, for positive correlation, moves the head to the back after a bad slot. Policy 1, for
    negative correlation, reverses the queue in every slot, but keeps the head after a bad slot.
    """

    rng: RandomStream
    L: float
    threshold: float  # a value above it is the good state
    queue: Ints  # (channels,)
    active_policy: Ints  # (1,)
    block_counts: Floats  # (2,), by policy
    block_mean_sums: Floats  # (2,)
    scores: Floats  # (2,)
    scalars: Record  # t, and the current block's length and remaining slots

    def choose(self, links: Ints) -> int:
        scalars = self.scalars[0]
        if scalars.remaining_slots <= 0:
            for policy in range(2):
                count = self.block_counts[policy]
                bonus = math.sqrt(self.L * math.log(scalars.t + 1) / count)
                self.scores[policy] = (
                    self.block_mean_sums[policy] / count + bonus if count else np.inf
                )
            self.active_policy[0] = argmax(self.scores, self.rng)
            self.block_counts[self.active_policy[0]] += 1
            # The offset keeps rounding error from raising the root of a perfect cube.
            scalars.block_length = scalars.remaining_slots = math.ceil(
                (self.block_counts[0] + self.block_counts[1]) ** (1 / 3) - 1e-9
            )
        links[0] = self.queue[0]
        return 1

    def learn(self, links: Ints, values: Floats) -> None:
        scalars, queue, is_good = self.scalars[0], self.queue, values[0] > self.threshold
        scalars.t += 1
        scalars.remaining_slots -= 1
        self.block_mean_sums[self.active_policy[0]] += is_good / scalars.block_length
        if self.active_policy[0] == 1:
            first, last = 0 if is_good else 1, len(queue) - 1
            for i in range((last - first + 1) // 2):
                queue[first + i], queue[last - i] = queue[last - i], queue[first + i]
        elif not is_good:
            for i in range(len(queue) - 1):
                queue[i], queue[i + 1] = queue[i + 1], queue[i]

    def get_state_dict(self) -> Arrays:
        return {
            "queue": self.queue,
            "current": self.active_policy,
            "blocks": self.block_counts,
            "totals": self.block_mean_sums,
            "t": self.scalars["t"],
            "left": self.scalars["remaining_slots"],
            "length": self.scalars["block_length"],
        }


@dataclass(frozen=True)
class SPUDC(Bounded):
    """Dai et al. (2011), for choosing one of several identical two-state channels.

    Block n lasts ⌈n^(1/3)⌉ slots, and runs the myopic policy with the larger
    mean + sqrt(L ln t / blocks). The column ``myopic_regret`` is its paper's regret, against the
    long-run reward of the better of the two. That is NaN unless there are at most 16 identical,
    restless, two-state links.
    """

    L: float = 3.0

    regret_column = "myopic_regret"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(L=validate_positive("L", self.L))

    def build(self, actions: ActionSet, rng: RandomStream) -> MyopicPolicySelector:
        if not isinstance(actions, Subsets) or actions.max_size != 1 or np.ptp(actions.weights):
            raise ValueError(
                f"SPUDC chooses one of several equally weighted channels, but actions is "
                f"{actions!r}; use Subsets(n, 1)"
            )
        queue = np.random.default_rng(rng.words).permutation(actions.n_links)
        return MyopicPolicySelector(
            rng=rng,
            L=self.L,
            threshold=sum(self.value_range) / 2,
            queue=allocate_indices(queue, actions.n_links),
            active_policy=allocate_indices([0], 2),
            block_counts=allocate_padded(2),
            block_mean_sums=allocate_padded(2),
            scores=allocate_padded(2),
            scalars=allocate_record(t=0, remaining_slots=0, block_length=1),
        )

    def compute_benchmark(self, env: Any, means: Floats) -> Floats:
        transitions = getattr(env, "transitions", np.empty((0, 0, 0)))
        if (
            transitions.shape[1] != 2
            or np.ptp(transitions, axis=0).any()
            or np.ptp(env.values, axis=0).any()
            or env.rested
            or len(transitions) > MAX_SPUDC_CHANNELS
        ):
            return np.full(len(means), np.nan)
        order = np.argsort(env.values[0])
        low, high = env.values[0][order]
        if not low <= sum(self.value_range) / 2 < high:
            raise ValueError(
                f"the midpoint of value_range={self.value_range} does not separate the links' two "
                f"values; pass value_range=({low:g}, {high:g})"
            )
        matrix = transitions[0][np.ix_(order, order)]
        throughput = max(
            _compute_myopic_throughput(matrix, len(transitions), policy) for policy in range(2)
        )
        return np.full(len(means), env.actions.weights[0] * (low + throughput * (high - low)))


def _compute_myopic_throughput(matrix: Floats, channel_count: int, policy: int) -> float:
    """Return the stationary probability that myopic `policy` (0 or 1) plays a good channel.

    The channels' states, in queue order, form a Markov chain with 2**channel_count states. Each
    channel has the (2, 2) transition `matrix`, in which state 1 is good.
    """
    states = np.array(list(itertools.product((0, 1), repeat=channel_count)))
    if policy == 1:
        reordered = np.where(states[:, :1], states[:, ::-1], np.roll(states[:, ::-1], 1, axis=1))
    else:
        reordered = np.where(states[:, :1], states, np.roll(states, -1, axis=1))
    successors = reordered @ 2 ** np.arange(channel_count)[::-1]

    def apply_operator(distribution: Floats) -> Floats:
        """Return p - p P + mean(p), which is uniform if and only if p is stationary."""
        advanced: Any = np.bincount(successors, distribution, len(states))
        for _ in range(channel_count):  # advance the first channel, and rotate it to the last axis
            advanced = (advanced.reshape(2, -1).T @ matrix).ravel()
        return distribution - advanced + distribution.mean()

    operator = LinearOperator((len(states), len(states)), apply_operator, dtype=float)
    stationary, _ = gmres(operator, np.full(len(states), 1 / len(states)), rtol=1e-12, restart=100)
    return float(stationary[states[:, 0] == 1].sum())
