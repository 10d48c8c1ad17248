"""Run a classic bandit policy on an action set, with each listed action as an independent arm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.context import SlotContext, create_context
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    allocate_indices,
    allocate_padded,
    copy_readonly,
)
from netbandits.jit.dispatch import compile_native
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import hash_action
from netbandits.papers.gai2012.actions.selection import append_row
from netbandits.papers.gai2012.actions.subsets import Subsets


@mark_trusted
class PerAction(NamedTuple):
    """Adapts a `state` built for ``Subsets(n_actions, 1)``. An arm's value is its action's gain."""

    state: Any
    table: Ints  # (n_actions, max_size), padded with -1
    coefficients: Floats  # a_i, negative for costs
    sorted_hashes: Floats  # of the actions
    sorted_arms: Ints  # the arm of each of those hashes
    link_context: SlotContext
    arm_context: SlotContext
    chosen_arm: Ints  # (1,)
    observed_arm: Ints  # (1,): differs from `chosen_arm` if feedback is delayed
    gain: Floats  # (1,): the observed arm's value

    def choose(self, links: Ints) -> int:
        self.arm_context.is_set[0] = self.link_context.is_set[0]
        for arm in range(len(self.table) if self.link_context.is_set[0] else 0):
            # Weights are supported only if each action is one link.
            self.arm_context.weights[arm] = self.link_context.weights[self.table[arm, 0]]
            self.arm_context.available[arm] = True
            for link in self.table[arm]:
                self.arm_context.available[arm] &= link < 0 or self.link_context.available[link]
        self.state.choose(self.chosen_arm)
        return append_row(self.table, self.chosen_arm[0], links, 0)

    def learn(self, links: Ints, values: Floats) -> None:
        action_hash, low, high = hash_action(links), 0, len(self.sorted_hashes)
        while high - low > 1:  # binary search for the arm whose action is `links`
            middle = (low + high) // 2
            is_above = self.sorted_hashes[middle] <= action_hash
            low, high = (middle, high) if is_above else (low, middle)
        self.observed_arm[0], self.gain[0] = self.sorted_arms[low], 0.0
        for j in range(len(links)):
            self.gain[0] += self.coefficients[links[j]] * values[j]
        self.state.learn(self.observed_arm, self.gain)

    def get_state_dict(self) -> Arrays:
        return self.state.get_state_dict() | {"arm": self.chosen_arm}


@compile_native
def _hash_actions(table: Ints, hashes: Floats) -> None:
    """Write the hash of each row of `table`, without its padding, to `hashes`."""
    for arm in range(len(table)):
        size = table.shape[1]
        while table[arm, size - 1] < 0:
            size -= 1
        hashes[arm] = hash_action(table[arm, :size])


def build_per_action(actions: ActionSet, build_state: Callable[[ActionSet], Any]) -> PerAction:
    """Return ``build_state(arms)``, adapted to play `actions`; `arms` has a link per action."""
    table = actions.listed()
    hashes = np.empty(len(table))
    _hash_actions(table, hashes)
    link_context = actions.context or create_context(actions.n_links)
    arm_context = create_context(len(table), link_context.clock)
    return PerAction(
        state=build_state(Subsets(len(table)).bind_context(arm_context)),
        table=table,
        coefficients=copy_readonly(actions.sign * actions.weights),
        sorted_hashes=copy_readonly(np.sort(hashes)),
        sorted_arms=copy_readonly(np.argsort(hashes), np.int64),
        link_context=link_context,
        arm_context=arm_context,
        chosen_arm=allocate_indices([0], len(table)),
        observed_arm=allocate_padded(1, 0, np.int64),
        gain=allocate_padded(1),
    )
