"""The base class and the state of the policies for links whose means change.

Each such policy is a stationary rule (`IndexRule` or `BetaPosteriors`) plus a *strategy* that
discards old observations: a sliding window, a discount or a change detector.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from netbandits.core.state_dict import copy_arrays, get_state_dict
from netbandits.core.validation import MAX_VALUE, validate_flag
from netbandits.jit.arrays import Arrays, Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.policy import Bounded


@mark_trusted
class NonstationaryState(NamedTuple):
    """Clips the feedback to `value_range`, and runs `rule` through `strategy`.

    A strategy is a state with ``choose(rule, links)`` and ``learn(rule, links, values)``. If it has
    learned arrays, it also defines ``get_state_dict()``.
    """

    rule: Any
    strategy: Any
    value_range: Floats  # (2,)
    clipped_values: Floats  # (max action size,)

    @property
    def weight(self) -> float:
        """The strategy's weight for each observation, which `estimates()` divides out."""
        return getattr(self.strategy, "weight", 1.0)

    def choose(self, links: Ints) -> int:
        return self.strategy.choose(self.rule, links)

    def learn(self, links: Ints, values: Floats) -> None:
        for j in range(len(links)):
            self.clipped_values[j] = min(max(values[j], self.value_range[0]), self.value_range[1])
        self.strategy.learn(self.rule, links, self.clipped_values)

    def get_state_dict(self) -> Arrays:
        return self.rule.get_state_dict() | get_state_dict(self.strategy)

    def load_state_dict(self, state_dict: Arrays) -> None:
        copy_arrays(self.get_state_dict(), state_dict)
        self.rule.load_state_dict(state_dict)


@dataclass(frozen=True, kw_only=True)
class NonstationaryPolicy(Bounded):
    """A policy for values in a known range, whose means change.

    Parameters
    ----------
    clip
        If True, a value outside `value_range` is clipped to it rather than rejected. Heavy-tailed
        values need this.
    """

    clip: bool = False

    takes_late_feedback = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(clip=validate_flag("clip", self.clip))

    def get_value_range(self) -> tuple[float, float]:
        return (-MAX_VALUE, MAX_VALUE) if self.clip else self.value_range

    def build(self, actions: ActionSet, rng: RandomStream) -> NonstationaryState:
        return NonstationaryState(
            *self._build_components(actions, rng),
            value_range=copy_readonly(self.value_range),
            clipped_values=allocate_padded(actions.max_size),
        )

    def _build_components(self, actions: ActionSet, rng: RandomStream) -> tuple[Any, Any]:
        """Return the initial states of the rule and of the strategy."""
        raise NotImplementedError
