"""Upper-confidence-bound policies: UCB1, KL-UCB, LLR, LLR-K, CombUCB1 and MLMR."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from netbandits.baselines.links.action_cache import add_action_cache
from netbandits.baselines.links.arms import build_bounded_per_action, get_per_action_arguments
from netbandits.baselines.links.index import IndexRule, create_index_rule
from netbandits.core.validation import validate_integer, validate_positive
from netbandits.jit.arrays import Floats, allocate_padded
from netbandits.jit.random_stream import RandomStream
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.subsets import Subsets
from netbandits.papers.gai2012.actions.table_solver import TableSolver
from netbandits.papers.gai2012.exploration import WeightFunction
from netbandits.papers.gai2012.policy import Bounded, Policy


def _create_index_state(
    actions: ActionSet,
    rng: RandomStream,
    L: float | WeightFunction | None,
    value_range: tuple[float, float] = (0, 1),
    kl: bool = False,
) -> Any:
    """Return the state for the index mean + sqrt(L ln t / plays), or KL-UCB's index if `kl`.

    It caches its action if the oracle is exact.
    """
    return add_action_cache(create_index_rule(actions, rng, L, value_range, kl), actions)


@dataclass(frozen=True)
class UCB1(Bounded):
    """Auer et al. (2002), with each listed action as an arm.

    The index is mean + sqrt(2 ln t / plays), on values scaled to [0, 1].
    """

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return build_bounded_per_action(
            actions,
            self.value_range,
            lambda arms, gain_range: _create_index_state(arms, rng, 2, gain_range),
        )

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return get_per_action_arguments(actions)


@dataclass(frozen=True)
class KLUCB(Bounded):
    """The index is the largest q with plays * KL(mean, q) <= ln t; each listed action is an arm.

    It substitutes for Lai and Robbins' policy. On `Subsets` it plays the links of best index, and
    substitutes for Anantharam et al.'s policy for multiple plays.
    """

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        def build_state(arms: ActionSet, gain_range: tuple[float, float]) -> Any:
            return _create_index_state(arms, rng, 1, gain_range, kl=True)

        if isinstance(actions, Subsets):
            return build_state(actions, self.value_range)
        return build_bounded_per_action(actions, self.value_range, build_state)

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return (
            super().get_supported_arguments(actions)
            if isinstance(actions, Subsets)
            else get_per_action_arguments(actions)
        )


@dataclass(frozen=True)
class LLR(Bounded):
    """Gai, Krishnamachari and Jain, for i.i.d. links: mean + sqrt((H + 1) ln t / plays)."""

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return _create_index_state(actions, rng, actions.max_size + 1, self.value_range)


@dataclass(frozen=True)
class CombUCB1(Bounded):
    """Kveton et al. (2015), for i.i.d. links: mean + sqrt(1.5 ln t / plays)."""

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return _create_index_state(actions, rng, 1.5, self.value_range)


@dataclass(frozen=True)
class MLMR(Policy):
    """Gai, Krishnamachari and Liu, for rested links: mean + sqrt(L ln t / plays) in every slot.

    `L` is a number or a function of t; by default, L(t) = 1 + ln(1 + ln t).
    """

    L: float | WeightFunction | None = None

    takes_late_feedback = True

    def __post_init__(self) -> None:
        if self.L is not None and not callable(self.L):
            self._set_fields(L=validate_positive("L", self.L))

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        return _create_index_state(actions, rng, self.L)

    def calls_python(self) -> bool:
        return callable(self.L)


@dataclass(frozen=True, kw_only=True)
class LLRK(Bounded):
    """LLR that plays the `k` listed actions of best index in each slot.

    `ask` concatenates their links, so a shared link appears more than once, but counts as one
    observation. Its paper's regret, against the best `k` actions, is the column
    ``top_k_regret``.
    """

    k: int

    takes_late_feedback = True
    regret_column = "top_k_regret"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(k=validate_integer("k", self.k))

    def get_max_links(self, actions: ActionSet) -> int:
        return self.k * actions.max_size

    def build(self, actions: ActionSet, rng: RandomStream) -> IndexRule:
        table = actions.listed()
        if self.k > len(table):
            raise ValueError(f"k is {self.k}, but there are only {len(table)} actions")

        def create_solver(solver_rng: RandomStream) -> TableSolver:
            return TableSolver(solver_rng, table, self.k, allocate_padded(len(table)))

        return create_index_rule(
            actions.bind_solver(create_solver), rng, actions.max_size + 1, self.value_range
        )

    def compute_benchmark(self, env: Any, means: Floats) -> Floats:
        gains = (env.actions.sign * env.actions.compute_action_values(row) for row in means)
        return env.actions.sign * np.array([np.sort(row)[-self.k :].sum() for row in gains])
