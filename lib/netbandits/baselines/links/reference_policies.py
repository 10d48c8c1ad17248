"""Reference policies that estimate no parameters: fixed, random, and myopic with known chains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import (
    Arrays,
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.actions.oracle import Oracle
from netbandits.papers.gai2012.chains import stationary_distribution
from netbandits.papers.gai2012.markov import stack_per_link
from netbandits.papers.gai2012.policy import Policy


@mark_trusted
class FixedActionState(NamedTuple):
    """State of `FixedAction`."""

    action: Ints

    def choose(self, links: Ints) -> int:
        for j in range(len(self.action)):
            links[j] = self.action[j]
        return len(self.action)

    def learn(self, links: Ints, values: Floats) -> None:
        """Ignore the feedback."""


@dataclass(frozen=True)
class FixedAction(Policy):
    """Plays the link numbers `links` in every slot."""

    links: Sequence[int]

    takes_late_feedback = True

    def __post_init__(self) -> None:
        self._set_fields(links=tuple(np.asarray(self.links).tolist()))

    def build(self, actions: ActionSet, rng: RandomStream) -> FixedActionState:
        return FixedActionState(copy_readonly(actions.validate_action(self.links), np.int64))


@mark_trusted
class RandomChoiceState(NamedTuple):
    """State of `RandomChoice`."""

    oracle: Oracle
    rng: RandomStream
    sign: int
    gains: Floats

    def choose(self, links: Ints) -> int:
        for link in range(len(self.gains)):
            self.gains[link] = self.sign * self.rng.uniform()
        return self.oracle.solve(self.gains, links)

    def learn(self, links: Ints, values: Floats) -> None:
        """Ignore the feedback."""


@dataclass(frozen=True)
class RandomChoice(Policy):
    """Plays the best action under independent uniform values, drawn anew in each slot.

    All matchings or subsets are equally likely. Short paths are more likely than long ones.
    """

    takes_late_feedback = True

    def build(self, actions: ActionSet, rng: RandomStream) -> RandomChoiceState:
        return RandomChoiceState(
            actions.oracle(rng), rng, actions.sign, allocate_padded(actions.n_links)
        )


@mark_trusted
class Beliefs(NamedTuple):
    """State of `Myopic`: an exact Bayes filter over each link's S states.

    Links are the last axis of each array, so that the loops over them are vectorized.
    """

    oracle: Oracle
    transitions: Floats  # (S, S, links), indexed by next state, current state and link
    state_values: Floats  # (S, links)
    state_gains: Floats  # (S, links): the values, weighted, and negated for costs
    beliefs: Floats  # (S, links): each link's state distribution in slot `scalars.slot`
    previous_beliefs: Floats  # (S, links)
    expected_gains: Floats  # (links,)
    scalars: Record  # slot

    def choose(self, links: Ints) -> int:
        slot = self.oracle.context.clock[0].slot
        if self.scalars[0].slot < slot:
            for state in range(len(self.beliefs)):
                for link in range(len(self.expected_gains)):
                    self.previous_beliefs[state, link] = self.beliefs[state, link]
            for state in range(len(self.beliefs)):
                _compute_means(self.previous_beliefs, self.transitions[state], self.beliefs[state])
        self.scalars[0].slot = slot
        _compute_means(self.beliefs, self.state_gains, self.expected_gains)
        return self.oracle.solve(self.expected_gains, links)

    def learn(self, links: Ints, values: Floats) -> None:
        """Condition each belief on the possible states whose value is nearest to the observed."""
        for j in range(len(links)):
            belief, state_values = self.beliefs[:, links[j]], self.state_values[:, links[j]]
            min_distance, total = np.inf, 0.0
            for state in range(len(belief)):
                if belief[state] > 0:
                    min_distance = min(min_distance, abs(state_values[state] - values[j]))
            for state in range(len(belief)):
                belief[state] *= abs(state_values[state] - values[j]) == min_distance
                total += belief[state]
            for state in range(len(belief)):
                belief[state] /= total

    def get_state_dict(self) -> Arrays:
        return {"beliefs": self.beliefs.T, "slot": self.scalars["slot"]}


@compile_inline
def _compute_means(distributions: Floats, table: Floats, means: Floats) -> None:
    """Write ``(distributions * table).sum(axis=0)`` into `means`; both have shape (S, links)."""
    for link in range(len(means)):
        means[link] = distributions[0, link] * table[0, link]
    for state in range(1, len(distributions)):
        for link in range(len(means)):
            means[link] += distributions[state, link] * table[state, link]


@dataclass(frozen=True, eq=False, repr=False)
class Myopic(Policy):
    """Plays the action with the best expected value in each slot, given the restless chains.

    Pass an environment's own arrays: ``Myopic(env.transitions, env.values)``.
    """

    transitions: ArrayLike
    values: ArrayLike

    def __repr__(self) -> str:
        return f"Myopic(chains of shape {np.shape(self.transitions) or 'keyed by link'})"

    def build(self, actions: ActionSet, rng: RandomStream) -> Beliefs:
        transitions, state_counts = stack_per_link(actions, self.transitions, "transitions", 2)
        values, value_counts = stack_per_link(actions, self.values, "values", 1)
        link_count, state_count = values.shape
        if (state_counts != state_count).any() or (value_counts != state_count).any():
            raise ValueError(
                f"Myopic needs transitions ({link_count}, S, S), and values (S,) or "
                f"({link_count}, S), with the same number of states S for every link"
            )
        transitions = validate_finite_array("transitions", transitions)
        values = validate_finite_array("values", values).T
        return Beliefs(
            oracle=actions.oracle(rng),
            transitions=copy_readonly(transitions.T),
            state_values=copy_readonly(values),
            state_gains=copy_readonly(actions.sign * actions.weights * values),
            beliefs=allocate_padded(values.shape, stationary_distribution(transitions).T),
            previous_beliefs=allocate_padded(values.shape),
            expected_gains=allocate_padded(link_count),
            scalars=allocate_record(slot=0),
        )
