"""RUCB: a policy for restless arms, with epochs of geometrically increasing length."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
from netbandits.papers.gai2012.per_action import PerAction, build_per_action
from netbandits.papers.gai2012.policy import Policy


@mark_trusted
class GeometricEpochs(NamedTuple):
    """State of `RUCB`. Arrays have shape (arms,) unless stated otherwise."""

    rng: RandomStream
    L: float
    D: float
    exploration_order: Ints
    cursor: Ints  # (1,): the next index into `exploration_order`; 0 between exploration epochs
    play_counts: Floats
    gain_sums: Floats
    scores: Floats
    scalars: Record  # t, the current arm's remaining slots, and the number of epochs of each type

    def choose(self, arms: Ints) -> int:
        """Select an arm if the current one has no slots remaining; otherwise `arms` holds it."""
        scalars = self.scalars[0]
        if scalars.remaining_slots > 0:
            return 1
        explored_slots = (4.0**scalars.exploration_epochs - 1) / 3  # per arm
        if self.cursor[0] > 0 or explored_slots <= self.D * math.log(scalars.t + 1):
            arms[0] = self.exploration_order[self.cursor[0]]
            scalars.remaining_slots = 4**scalars.exploration_epochs
            self.cursor[0] = (self.cursor[0] + 1) % len(self.exploration_order)
            scalars.exploration_epochs += self.cursor[0] == 0
        else:
            for arm in range(len(self.play_counts)):
                bonus = math.sqrt(self.L * math.log(scalars.t + 1) / self.play_counts[arm])
                self.scores[arm] = self.gain_sums[arm] / self.play_counts[arm] + bonus
            arms[0] = argmax(self.scores, self.rng)
            scalars.remaining_slots = 2 * 4**scalars.exploitation_epochs
            scalars.exploitation_epochs += 1
        return 1

    def learn(self, arms: Ints, gains: Floats) -> None:
        self.scalars[0].t += 1
        self.scalars[0].remaining_slots -= 1
        self.play_counts[arms[0]] += 1
        self.gain_sums[arms[0]] += gains[0]

    def get_state_dict(self) -> Arrays:
        return {
            "order": self.exploration_order,
            "turn": self.cursor,
            "plays": self.play_counts,
            "totals": self.gain_sums,
            "t": self.scalars["t"],
            "left": self.scalars["remaining_slots"],
            "explorations": self.scalars["exploration_epochs"],
            "exploitations": self.scalars["exploitation_epochs"],
        }


@dataclass(frozen=True)
class RUCB(Policy):
    """Liu, Liu and Zhao's restless UCB, with each enumerated action as an arm.

    Exploration epoch n plays each arm 4^(n-1) times. While each arm has been explored more than
    D ln t times, exploitation epoch n plays the arm with the largest mean + sqrt(L ln t / plays)
    for 2 * 4^(n-1) slots.
    """

    L: float
    D: float

    def __post_init__(self) -> None:
        self._set_fields(L=validate_positive("L", self.L), D=validate_positive("D", self.D))

    def build(self, actions: ActionSet, rng: RandomStream) -> PerAction:
        def create_state(arms: ActionSet) -> GeometricEpochs:
            order = np.random.default_rng(rng.words).permutation(arms.n_links)
            return GeometricEpochs(
                rng=rng,
                L=self.L,
                D=self.D,
                exploration_order=allocate_indices(order, arms.n_links),
                cursor=allocate_indices([0], arms.n_links),
                play_counts=allocate_padded(arms.n_links),
                gain_sums=allocate_padded(arms.n_links),
                scores=allocate_padded(arms.n_links),
                scalars=allocate_record(
                    t=0, remaining_slots=0, exploration_epochs=0, exploitation_epochs=0
                ),
            )

        return build_per_action(actions, create_state)
