"""Schedules with the form of Theorem 1: with its own constants, or with smaller ones."""

import math
from dataclasses import dataclass
from typing import Any

from netbandits.core.validation import validate_flag, validate_integer, validate_positive
from netbandits.papers.tariq2019 import bounds
from netbandits.papers.tariq2019.schedules import PhaseLengths, Schedule


@dataclass(frozen=True)
class TheoremSchedule(Schedule):
    """Theorem 1: Lemma 1's n0 and l0, the theorem's α (3α in Algorithm 5), and s(l) = ⌈√l⌉."""

    vc_dimension: float

    def __post_init__(self) -> None:
        validate_positive("vc_dimension", self.vc_dimension)

    def compute_lengths(self, policy: Any, n_directions: int, epoch: int) -> PhaseLengths:
        n_classes, beta, delta = policy.n_classes, policy.least_share, policy.delta
        alpha = bounds.explore_length(epoch, n_directions, beta, policy.noise, delta)
        return PhaseLengths(
            n0=bounds.initial_states(n_classes, beta, policy.separation, delta),
            l0=bounds.trial_length(
                n_classes, beta, policy.separation, self.vc_dimension, policy.noise, delta
            ),
            explore=policy.n_probes * alpha,
            exploit=math.ceil(math.sqrt(epoch)),
        )


@dataclass(frozen=True)
class ScaledSchedule(Schedule):
    """Custom constants: each epoch l explores for `explore` slots, then exploits for
    ⌈exploit * l ** power⌉.

    With `logarithmic`, `explore` is multiplied by ln(l² / δ), as the theorem's α is.
    """

    n0: int
    l0: int
    explore: int
    exploit: float = 1.0
    power: float = 0.5
    logarithmic: bool = False

    def __post_init__(self) -> None:
        for name in ("n0", "l0", "explore"):
            object.__setattr__(self, name, validate_integer(name, getattr(self, name)))
        validate_positive("exploit", self.exploit)
        validate_positive("power", self.power, 10)
        validate_flag("logarithmic", self.logarithmic)

    def compute_lengths(self, policy: Any, n_directions: int, epoch: int) -> PhaseLengths:
        growth = math.log(epoch**2 / policy.delta) if self.logarithmic else 1
        explore, exploit = self.explore * growth, self.exploit * epoch**self.power
        return PhaseLengths(self.n0, self.l0, math.ceil(explore), math.ceil(exploit))
