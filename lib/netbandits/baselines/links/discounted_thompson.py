"""Discounted Thompson sampling: Beta posteriors that decay towards the prior."""

from dataclasses import dataclass
from typing import NamedTuple

from netbandits.baselines.links.nonstationary import NonstationaryPolicy
from netbandits.baselines.links.thompson import BetaPosteriors, create_uniform_priors
from netbandits.core.validation import validate_positive
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet


@mark_trusted
class PosteriorDiscount(NamedTuple):
    """The strategy of `DiscountedThompson`."""

    discount: float
    weight: float

    def choose(self, rule: BetaPosteriors, links: Ints) -> int:
        return rule.choose(links)

    def learn(self, rule: BetaPosteriors, links: Ints, values: Floats) -> None:
        for link in range(len(rule.alphas)):
            rule.alphas[link] = 1 + self.discount * (rule.alphas[link] - 1)
            rule.betas[link] = 1 + self.discount * (rule.betas[link] - 1)
        for j in range(len(links)):
            link = links[j]
            excess_gain = rule.coefficients[link] * values[j] - rule.min_gains[link]
            success = min(max(excess_gain / rule.gain_spans[link], 0.0), 1.0)
            rule.alphas[link] += self.weight * success
            rule.betas[link] += self.weight * (1 - success)
        for link in range(len(rule.alphas)):
            rule.update_gamma_scales(link)


@dataclass(frozen=True, kw_only=True)
class DiscountedThompson(NonstationaryPolicy):
    """Raj and Kalyani's rule, per link: each slot multiplies all counts by `discount`.

    A value strictly inside `value_range` is a fractional success. Each value has the weight
    `weight`. Above 1 the policy explores less, which suits values with little noise.
    """

    discount: float
    weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            discount=validate_positive("discount", self.discount, 1),
            weight=validate_positive("weight", self.weight, 1e9),
        )

    def _build_components(
        self, actions: ActionSet, rng: RandomStream
    ) -> tuple[BetaPosteriors, PosteriorDiscount]:
        posteriors = create_uniform_priors(actions, rng, self.value_range)
        return posteriors, PosteriorDiscount(self.discount, self.weight)
