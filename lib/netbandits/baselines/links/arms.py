"""Classic bandit policies on any action set, with each listed action as an arm."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from netbandits.core.state_dict import copy_arrays
from netbandits.jit.arrays import (
    Arrays,
)
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.subsets import Subsets
from netbandits.papers.gai2012.per_action import PerAction, build_per_action


def build_bounded_per_action(
    actions: ActionSet,
    value_range: tuple[float, float],
    build_state: Callable[[ActionSet, Any], Any],
) -> Any:
    """Return ``build_state(arms, gain_range)``, adapted to play `actions`.

    `gain_range` bounds the gain of every action, given that each link is in `value_range`.
    """
    if isinstance(actions, Subsets) and actions.max_size == 1 and (actions.weights == 1).all():
        return build_state(actions, value_range)  # the links are the arms already
    bounds = np.outer(
        value_range, actions.sign * actions.compute_action_values(np.ones(actions.n_links))
    )
    gain_range = bounds.min(), bounds.max()
    return LoadablePerAction(*build_per_action(actions, lambda arms: build_state(arms, gain_range)))


def get_per_action_arguments(actions: ActionSet) -> Collection[str]:
    """Return the arguments of `ask` that a per-action policy supports.

    An action's mean cannot be split among its links, so `weights` needs actions of one link.
    """
    return ("weights", "available") if actions.max_size == 1 else ("available",)


@mark_trusted
class LoadablePerAction(PerAction):
    """A `PerAction` whose inner state has arrays that derive from its state dict."""

    def load_state_dict(self, state_dict: Arrays) -> None:
        copy_arrays(self.get_state_dict(), state_dict)
        if hasattr(self.state, "load_state_dict"):
            self.state.load_state_dict(state_dict)
