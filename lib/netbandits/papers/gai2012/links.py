"""The base class of environments of links, and their episodes."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from netbandits.core.environment import Environment, Episode, MetricsAccumulator
from netbandits.core.loop import LearnerState, PendingRequests
from netbandits.jit.arrays import Arrays, Floats, Ints
from netbandits.jit.dispatch import compile_native
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import hash_action
from netbandits.papers.gai2012.policy import Policy
from netbandits.papers.gai2012.value_validator import (
    create_continuous_error,
    create_range_error,
    get_accepted_range,
)

_CACHED_ACTIONS = 4096  # of a plain Python policy, which need no second validation


class Links(Environment):
    """Random values on the links of an action set."""

    action_type = "links"
    #: Why the values are not finitely many states; empty if they are.
    continuous: str = ""

    def __init__(self, actions: ActionSet) -> None:
        if not isinstance(actions, ActionSet):
            raise TypeError(f"actions is a {type(actions).__name__}; give Matchings, Paths, ...")
        self.actions, self.sign = actions, actions.sign

    def create_process(self, seed: int) -> Any:
        """Return a compiled state, whose ``observe(links, values)`` plays one slot.

        That fills `values`, and returns the action's expected value given all earlier observations.
        """
        raise NotImplementedError

    def extremes(self) -> Floats:
        """Return the least and the greatest value of each link; shape (links, 2)."""
        raise NotImplementedError

    def best_action(self) -> Ints:
        """Return the link numbers of the best fixed action."""
        raise NotImplementedError

    def accumulate_benchmark(self, evaluate: Callable[[Floats], Floats], t: Floats) -> Floats:
        """Return `evaluate` of the links' means, summed over each number of slots in `t`.

        `evaluate` takes rows of means, and scales with them as the best action's value does.
        """
        raise NotImplementedError

    def compute_benchmarks(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the benchmarks of regret and of dynamic regret, after each number of slots."""
        best_fixed = self.accumulate_benchmark(self.actions.compute_best_values, t)
        return best_fixed, best_fixed

    def check(self, policy: Any, horizon: int) -> None:
        super().check(policy, horizon)
        link_policy, extremes = get_link_policy(policy), self.extremes()
        low, high = get_accepted_range(link_policy, self.actions)
        is_outside = ((extremes < low) | (extremes > high)) & self.actions.usable[:, None]
        for link, end in np.argwhere(is_outside)[:1]:
            raise create_range_error(link_policy, self.actions, link, extremes[link, end])
        if self.continuous and link_policy.needs_finite_states():
            raise create_continuous_error(policy, self.continuous)

    def is_native(self, policy: Any) -> bool:
        is_compiled = isinstance(policy, Policy) and not policy.calls_python()
        return is_compiled and not self.actions.calls_python

    def count_log_rows(self) -> int:
        return len(self.best_action())

    def start_learner(self, policy: Any, **options: Any) -> Any:
        return policy.start(self.actions, **options)

    def start_episode(self, seed: int, policy: Any = None, **recording_options: Any) -> LinkEpisode:
        return LinkEpisode(self, seed, get_link_policy(policy), **recording_options)


def get_link_policy(policy: Any) -> Policy:
    """Return `policy`, or for one in plain Python, a `Policy` with the default properties."""
    return policy if isinstance(policy, Policy) else Policy()


@mark_trusted
class LinkSlots(NamedTuple):
    """The compiled part of a `LinkEpisode`."""

    process: Any
    metrics: MetricsAccumulator

    def write_context(self, learner: LearnerState, row: int) -> None:
        """Links have no context."""

    def write_feedback(self, requests: PendingRequests, row: int) -> None:
        self.play_slot(
            requests.indices[row][: np.uint64(requests.sizes[row])], requests.feedback[row]
        )

    def play_slot(self, links: Ints, values: Floats) -> None:
        self.metrics.add_slot(self.process.observe(links, values), hash_action(links), 0.0)
        for j in range(len(links) if len(self.metrics.log) else 0):
            self.metrics.add_log_row(float(links[j]), values[j], 0.0)


@compile_native
def _play_slot(slots: LinkSlots, links: Ints, values: Floats) -> None:
    slots.play_slot(links, values)


class LinkEpisode(Episode):
    """One sample path of `Links`."""

    columns: ClassVar = {"t": np.int64, "link": np.int32, "value": np.float64}

    def __init__(self, env: Links, seed: int, policy: Policy, **recording_options: Any) -> None:
        super().__init__(env, policy.get_max_links(env.actions), **recording_options)
        self.compiled = LinkSlots(env.create_process(seed), self.metrics)
        self._policy = policy
        self._validate_cached = functools.lru_cache(_CACHED_ACTIONS)(self._validate_action)

    def step(self, action: Any) -> Floats:
        array = np.asarray(action)
        is_flat = array.ndim == 1 and array.dtype.kind in "iu"
        links = (
            self._validate_cached(tuple(array.tolist()))
            if is_flat
            else self._validate_action(action)
        )
        values = np.empty(len(links))
        self.prepare_batch()
        self._play_slot(self.compiled, links, values)
        return values

    def _validate_action(self, action: Any) -> Ints:
        actions, name = self._env.actions, "the policy's choice"
        if actions.max_size < self._max_rows >= np.size(action):  # LLR-K plays several actions
            actions.validate_links(np.unique(action), name)
            return np.array(action, np.int64).ravel()
        return actions.validate_action(action, name)

    @functools.cached_property
    def _play_slot(self) -> Callable[..., None]:
        return _play_slot.bind(self.compiled, np.empty(1, np.int64), np.empty(1))

    def compute_regret_benchmarks(self, t: Floats, genie_reward: Floats) -> Arrays:
        benchmarks = dict(
            zip(("regret", "dynamic_regret"), self._env.compute_benchmarks(t), strict=True)
        )
        if self._policy.regret_column:
            evaluate = functools.partial(self._policy.compute_benchmark, self._env)
            benchmarks[self._policy.regret_column] = self._env.accumulate_benchmark(evaluate, t)
        return benchmarks
