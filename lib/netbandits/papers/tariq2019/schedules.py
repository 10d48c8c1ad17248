"""Schedules, which set the length of each phase of Algorithms 4 and 5."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from netbandits.core.policy import Serializable
from netbandits.core.validation import validate_flag


class PhaseLengths(NamedTuple):
    """The number of slots in each phase of one epoch."""

    n0: int  # channel states collected for the tree's leaves
    l0: int  # slots for which each random rate point is tried
    explore: int  # capacity-explore slots
    exploit: int  # s(l)


class Schedule(Serializable):
    """A rule for the lengths of the phases."""

    def compute_lengths(self, policy: Any, n_directions: int, epoch: int) -> PhaseLengths:
        """Return the phase lengths of `epoch` (l, from 1) for an `EpochGreedy` `policy`."""
        raise NotImplementedError


@dataclass(frozen=True)
class SectionVI(Schedule):
    """The paper's simulations: n0 = 1000K, l0 = 50K, α = 40KD and s(l) = 200 l².

    Algorithm 5 as printed explores for 3α slots, which ``triple=True`` follows. By default it
    explores for α, which agrees with the 25,000 exploring slots that the paper reports.
    """

    triple: bool = False

    def __post_init__(self) -> None:
        validate_flag("triple", self.triple)

    def compute_lengths(self, policy: Any, n_directions: int, epoch: int) -> PhaseLengths:
        n_classes = policy.n_classes
        explore = 40 * n_classes * n_directions * (policy.n_probes if self.triple else 1)
        return PhaseLengths(1000 * n_classes, 50 * n_classes, explore, 200 * epoch**2)
