"""RCA: CLRMR's blocks, with each action as an arm."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.core.validation import validate_positive
from netbandits.jit.arrays import Arrays, Floats, Ints, Record, allocate_padded
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.clrmr import RegenerativePolicy, create_blocks, quantise_value
from netbandits.papers.gai2012.per_action import PerAction, build_per_action


@mark_trusted
class ActionBlocks(NamedTuple):
    """RCA's state. An arm is at ζ when every link of its action is."""

    arms: PerAction  # its `state` is CLRMR's `Blocks`
    zeta: Floats  # (n_actions, max_size): each action has its own
    scalars: Record  # shared with that `Blocks`

    def choose(self, links: Ints) -> int:
        return self.arms.choose(links)

    def learn(self, links: Ints, values: Floats) -> None:
        arms, zeta = self.arms, self.zeta[self.arms.chosen_arm[0]]
        is_at_zeta, is_new_arm, arms.gain[0] = True, np.isnan(zeta[0]), 0.0
        for j in range(len(links)):
            state = quantise_value(values[j], arms.state.levels)
            zeta[j] = state if is_new_arm else zeta[j]
            is_at_zeta &= state == zeta[j]
            arms.gain[0] += arms.coefficients[links[j]] * values[j]
        arms.state.advance_block(arms.chosen_arm, arms.gain, is_at_zeta, is_new_arm)

    def get_state_dict(self) -> Arrays:
        return self.arms.get_state_dict() | {"zeta": self.zeta}


@dataclass(frozen=True)
class RCA(RegenerativePolicy):
    """Tekin and Liu's regenerative cycle algorithm, with the parameters of `CLRMR`.

    It plays CLRMR's blocks, but each listed action is an arm with its own mean, count and ζ.
    """

    L: float
    levels: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(L=validate_positive("L", self.L))

    def build(self, actions: ActionSet, rng: RandomStream) -> ActionBlocks:
        arms = build_per_action(
            actions, lambda arm_set: create_blocks(arm_set, rng, self.L, self.levels)
        )
        return ActionBlocks(arms, allocate_padded(arms.table.shape, np.nan), arms.state.scalars)

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return ()
