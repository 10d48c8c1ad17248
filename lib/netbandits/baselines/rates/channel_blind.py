"""Thompson sampling over a grid of rates, ignoring the channel state."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.core.validation import validate_integer
from netbandits.jit.arrays import Arrays, Floats, Ints, copy_readonly
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.tariq2019.policy import Policy


@compile_inline
def sample_best_arm(
    rng: RandomStream, rates: Floats, order: Ints, successes: Floats, failures: Floats, prior: float
) -> int:
    """Return the arm that maximises rate × a sample of Beta(prior + successes, prior + failures).

    `order` lists the arms by decreasing rate.
    """
    best_arm, best_goodput = order[0], 0.0
    for arm in order:
        if rates[arm] <= best_goodput:  # samples are at most 1, so no lower rate can be better
            break
        goodput = rates[arm] * rng.beta(prior + successes[arm], prior + failures[arm])
        if goodput > best_goodput:
            best_arm, best_goodput = arm, goodput
    return best_arm


@mark_trusted
class ChannelBlindState(NamedTuple):
    """A Beta posterior on the success probability of each rate in each direction."""

    rng: RandomStream
    rates: Floats  # increasing multiples of rates[0]
    order: Ints  # the arms by decreasing rate
    wins: Floats  # (n_directions, n_rates): the posterior's parameters, which include the prior
    losses: Floats

    def choose(self, channel_state: Floats, direction: int) -> float:
        arm = sample_best_arm(
            self.rng, self.rates, self.order, self.wins[direction], self.losses[direction], 0.0
        )
        return self.rates[arm]

    def learn(self, channel_state: Floats, direction: int, magnitude: float, success: bool) -> None:
        nearest_arm = min(max(round(magnitude / self.rates[0]), 1), len(self.rates)) - 1
        self.wins[direction, nearest_arm] += success
        self.losses[direction, nearest_arm] += not success

    def get_state_dict(self) -> Arrays:
        return {"wins": self.wins, "losses": self.losses}


@dataclass(frozen=True)
class ChannelBlind(Policy):
    """Thompson sampling in each direction, ignoring the channel state.

    Parameters
    ----------
    n_rates
        The number of evenly spaced rates, up to `max_rate`.
    """

    n_rates: int = 20

    takes_late_feedback = True

    def __post_init__(self) -> None:
        self._set_fields(n_rates=validate_integer("n_rates", self.n_rates, high=10_000))

    def build(
        self, directions: Floats, max_rate: float, state_dim: int, rng: RandomStream
    ) -> ChannelBlindState:
        return ChannelBlindState(
            rng,
            copy_readonly(np.linspace(0, max_rate, self.n_rates + 1)[1:]),
            copy_readonly(np.arange(self.n_rates)[::-1], np.int64),
            *np.ones((2, len(directions), self.n_rates)),
        )
