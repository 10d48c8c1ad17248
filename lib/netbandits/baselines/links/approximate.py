"""Run any per-link policy with an approximation oracle, by default greedy matching."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.context import SlotContext
from netbandits.core.validation import validate_number
from netbandits.jit.arrays import Floats, Ints, allocate_padded
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.matchings import Matchings
from netbandits.papers.gai2012.actions.selection import argmax
from netbandits.papers.gai2012.policy import Policy
lazy from netbandits.papers.gai2012.actions.custom import OracleActions


@mark_trusted
class GreedyAssignmentSolver(NamedTuple):
    """Repeatedly takes the best remaining (user, channel) pair; `n_users` <= `n_channels`.

    For non-negative gains its total is at least half the optimum.
    """

    rng: RandomStream
    n_users: int
    n_channels: int
    remaining_gains: Floats  # -inf once the link's user or channel is taken

    def solve(self, gains: Floats, links: Ints) -> int:
        n_users, n_channels = self.n_users, self.n_channels
        for link in range(len(gains)):
            self.remaining_gains[link] = gains[link]
        for _ in range(n_users):
            link = argmax(self.remaining_gains, self.rng)
            user, channel = divmod(link, n_channels)
            links[user] = link
            self.remaining_gains[user * n_channels : (user + 1) * n_channels] = -np.inf
            self.remaining_gains[channel::n_channels] = -np.inf
        return n_users


@mark_trusted
class FallbackSolver(NamedTuple):
    """Runs the approximate solver, and then the exact one if the result is not available."""

    approximate_solver: Any
    exact_solver: Any
    context: SlotContext

    def solve(self, gains: Floats, links: Ints) -> int:
        size = self.approximate_solver.solve(gains, links)
        for j in range(size if self.context.is_set[0] else 0):
            if not self.context.available[links[j]]:
                return self.exact_solver.solve(gains, links)
        return size


@dataclass(frozen=True)
class Approximate(Policy):
    """`policy` with a β-approximation oracle; ``Approximate(LLR())`` is the slides' variant.

    The column ``beta_regret`` is regret against 1/β of the best action's reward, or β times its
    cost, and so is often negative.

    Parameters
    ----------
    policy
        A policy that learns per link, and calls the oracle.
    oracle
        A function as for `OracleActions`. By default, greedy matching, for which β = 2.
    beta
        The oracle's approximation ratio, at least 1.
    """

    policy: Policy
    oracle: Callable[[Floats], ArrayLike] | None = None
    beta: float = 2.0

    regret_column = "beta_regret"

    def __post_init__(self) -> None:
        self._set_fields(beta=validate_number("beta", self.beta, 1))

    @property
    def takes_late_feedback(self) -> bool:  # type: ignore[override]
        return self.policy.takes_late_feedback

    @property
    def learner_class(self) -> Any:  # type: ignore[override]
        return self.policy.learner_class

    def build(self, actions: ActionSet, rng: RandomStream) -> Any:
        solvers = []

        def create_solver(solver_rng: RandomStream) -> FallbackSolver:
            solvers.append(self._create_approximate_solver(actions, solver_rng))
            exact_oracle = actions.oracle(solver_rng)
            return FallbackSolver(solvers[-1], exact_oracle.solver, exact_oracle.context)

        floored = self.oracle is not None and actions.sign < 0
        state = self.policy.build(actions.bind_solver(create_solver, floored), rng)
        if not solvers:
            raise ValueError(
                f"{type(self.policy).__name__} never calls the oracle, so cannot approximate it"
            )
        return state

    def _create_approximate_solver(self, actions: ActionSet, rng: RandomStream) -> Any:
        """Return a solver that calls `oracle`, or else the greedy solver."""
        if self.oracle is not None:
            custom = OracleActions(actions.links, self.oracle, actions.sign > 0, actions.max_size)
            return custom.create_solver(rng, feasible_set=actions)
        if isinstance(actions, Matchings) and actions.usable.all():
            n_users, n_channels = sorted(actions.shape)
            return actions.orient_solver(
                GreedyAssignmentSolver(rng, n_users, n_channels, allocate_padded(actions.n_links))
            )
        raise ValueError(
            "the built-in greedy oracle is for Matchings with no forbidden pairs; "
            f"for {actions!r} give your own as oracle="
        )

    def get_supported_arguments(self, actions: ActionSet) -> Collection[str]:
        return self.policy.get_supported_arguments(actions)

    def calls_python(self) -> bool:
        return self.oracle is not None or self.policy.calls_python()

    def get_value_range(self) -> tuple[float, float]:
        low, high = self.policy.get_value_range()
        return max(low, 0.0), high  # an approximation ratio needs non-negative values

    def needs_finite_states(self) -> bool:
        return self.policy.needs_finite_states()

    def compute_benchmark(self, env: Any, means: Floats) -> Floats:
        return env.actions.compute_best_values(means) / self.beta**env.actions.sign

    def summary(self, state: Any) -> dict[str, float]:
        return self.policy.summary(state)
