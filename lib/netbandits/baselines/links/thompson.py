"""Thompson sampling with Beta posteriors, per action or per link."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from netbandits.baselines.links.arms import build_bounded_per_action, get_per_action_arguments
from netbandits.baselines.links.index import compute_gain_arrays
from netbandits.core.state_dict import copy_arrays
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_padded
from netbandits.jit.random_stream import RandomStream, compute_gamma_scale
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import Oracle
from netbandits.papers.gai2012.policy import Bounded


@mark_trusted
class BetaPosteriors(NamedTuple):
    """Plays the best action under one sample from each link's Beta(alpha, beta) posterior.

    A gain counts as a success with probability (gain - minimum) / span (Agrawal and Goyal, 2012).
    """

    oracle: Oracle
    rng: RandomStream
    coefficients: Floats  # a_i, negative for costs
    min_gains: Floats
    gain_spans: Floats  # maximum gain - minimum gain
    alphas: Floats  # 1 + successes
    betas: Floats  # 1 + failures
    sampled_gains: Floats
    gamma_scales: Floats  # (links, 2): `compute_gamma_scale` of alpha and of beta

    def choose(self, links: Ints) -> int:
        for link in range(len(self.alphas)):
            # If x ~ Gamma(alpha) and y ~ Gamma(beta), then x / (x + y) ~ Beta(alpha, beta).
            x = self.rng.draw_gamma_with_scale(self.alphas[link], self.gamma_scales[link, 0])
            y = self.rng.draw_gamma_with_scale(self.betas[link], self.gamma_scales[link, 1])
            self.sampled_gains[link] = self.min_gains[link] + self.gain_spans[link] * (x / (x + y))
        return self.oracle.solve(self.sampled_gains, links)

    def learn(self, links: Ints, values: Floats) -> None:
        for j in range(len(links)):
            link = links[j]
            excess_gain = self.coefficients[link] * values[j] - self.min_gains[link]
            is_success = self.rng.uniform() * self.gain_spans[link] < excess_gain
            self.alphas[link] += is_success
            self.betas[link] += not is_success
            self.update_gamma_scales(link)

    def update_gamma_scales(self, link: int) -> None:
        """Recompute the sampler's constants after the posterior of `link` has changed."""
        self.gamma_scales[link, 0] = compute_gamma_scale(self.alphas[link])
        self.gamma_scales[link, 1] = compute_gamma_scale(self.betas[link])

    def get_state_dict(self) -> Arrays:
        return {"wins": self.alphas, "losses": self.betas}

    def load_state_dict(self, state_dict: Arrays) -> None:
        copy_arrays(self.get_state_dict(), state_dict)
        for link in range(len(self.alphas)):
            self.update_gamma_scales(link)


def create_uniform_priors(
    actions: ActionSet, rng: RandomStream, value_range: tuple[float, float]
) -> BetaPosteriors:
    """Create the initial state: Beta(1, 1) for each link, scaled to `value_range`."""
    return BetaPosteriors(
        oracle=actions.oracle(rng),
        rng=rng,
        **compute_gain_arrays(actions, value_range),
        alphas=allocate_padded(actions.n_links, 1),
        betas=allocate_padded(actions.n_links, 1),
        sampled_gains=allocate_padded(actions.n_links),
        gamma_scales=allocate_padded((actions.n_links, 2), compute_gamma_scale(1.0)),
    )


@dataclass(frozen=True)
class Thompson(Bounded):
    """Thompson sampling with each enumerated action as an arm."""

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return build_bounded_per_action(
            actions, self.value_range, lambda arms, bounds: create_uniform_priors(arms, rng, bounds)
        )

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return get_per_action_arguments(actions)


@dataclass(frozen=True)
class CombinatorialThompson(Bounded):
    """Wang and Chen (2018): a Beta posterior per link, and the oracle on the samples."""

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> BetaPosteriors:
        return create_uniform_priors(actions, rng, self.value_range)
