"""Links that are Markov chains: restless, rested or i.i.d."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.validation import MAX_VALUE, validate_finite_array, validate_flag
from netbandits.jit.arrays import (
    Floats,
    Ints,
    Record,
    allocate_padded,
    allocate_record,
    copy_readonly,
)
from netbandits.jit.random_stream import RandomStream, create_stream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012 import chains
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.links import Links
from netbandits.papers.gai2012.noise import Noise, create_noise

MAX_ENTRIES = 20_000_000
_MAX_GAP_BITS = 40  # 2**40 slots exceeds the longest horizon
_MIXING_TOLERANCE = 1e-13  # a matrix power this close to π counts as stationary

type PerLink = ArrayLike | Mapping[Any, ArrayLike]


@mark_trusted
class MarkovProcess(NamedTuple):
    """The compiled process of `MarkovLinks`.

    A link is advanced only when it is played, by P^gap, where gap is the number of slots since its
    last play. The tables have a row for each link and state, at ``link * (S + 1) + state``. The
    extra state S means "unknown". Its next state is drawn from the stationary distribution or,
    after a change of chains, from `initial_distributions` advanced to the current slot.
    """

    rng: RandomStream
    weights: Floats
    n_states: int  # S
    values: Floats  # (n_rows,)
    thresholds: Floats  # (S, n_rows): the cumulative distribution of the next state
    next_means: Floats  # (n_rows,): the expected next value
    matrix_powers: Floats  # (n_powers, n_links, S, S): P, P², P⁴, ...
    mixing_time: int  # after a longer gap, every chain is stationary to rounding error
    rested: bool
    noise: Noise
    initial_distributions: Floats  # (n_links, S): each link's, in slot `scalars.change_slot`
    rows: Ints  # each link's row at its last play
    last_slots: Ints  # the slot of each link's last play
    expected_values: Floats  # each link's expectation at its last play, given the earlier plays
    observed_values: Floats  # each link's value at its last play
    distributions: Floats  # (2, S): a double buffer for `compute_distribution`
    scalars: Record  # the slot `t`, and `change_slot`, which is 0 until the chains change

    def observe(self, links: Ints, values: Floats) -> float:
        """Play one slot: write the values of `links`, and return the action's expected value."""
        t = self.scalars[0].t = self.scalars[0].t + 1
        total = 0.0
        for j in range(len(links)):
            link = np.uint64(links[j])  # an unsigned index needs no wraparound check
            gap, self.last_slots[link] = t - self.last_slots[link], t
            if gap == 1 or (self.rested and gap):
                self.advance_one_slot(link, np.uint64(self.rows[link]))
            elif gap:  # it is 0 if LLR-K plays a link twice
                self.advance_over_gap(link, gap)
            values[j] = self.observed_values[link]
            total += self.weights[link] * self.expected_values[link]
        return total

    def advance_one_slot(self, link: np.uint64, row: np.uint64) -> None:
        """Draw the state of `link` that follows `row` of the tables."""
        uniform, self.expected_values[link] = self.rng.uniform(), self.next_means[row]
        state = int(uniform >= self.thresholds[0, row])
        while self.n_states > 2 and uniform >= self.thresholds[state, row]:
            state += 1
        self.set_state(link, state)

    def advance_over_gap(self, link: np.uint64, gap: int) -> None:
        """Draw the state of `link`, `gap` slots after its last play."""
        first_row = np.int64(link) * (self.n_states + 1)
        is_unknown = self.rows[link] == first_row + self.n_states
        gap = self.scalars[0].t - self.scalars[0].change_slot if is_unknown else gap
        if gap > self.mixing_time or (is_unknown and not self.scalars[0].change_slot):
            self.advance_one_slot(link, np.uint64(first_row + self.n_states))
            return
        buffer = self.compute_distribution(link, self.rows[link] - first_row, gap)
        distribution = self.distributions[buffer]
        state, uniform, self.expected_values[link] = 0, self.rng.uniform(), 0.0
        for k in range(self.n_states):
            self.expected_values[link] += distribution[k] * self.values[first_row + k]
            if uniform >= 0 and distribution[k] > 0:
                state, uniform = k, uniform - distribution[k]
        self.set_state(link, state)

    def set_state(self, link: np.uint64, state: int) -> None:
        """Put `link` in `state`, and draw its observed value."""
        row = self.rows[link] = np.int64(link) * (self.n_states + 1) + state
        self.observed_values[link] = self.values[np.uint64(row)]
        if self.noise.is_enabled:
            self.observed_values[link] *= self.noise.sample_factor(self.rng)

    def compute_distribution(self, link: np.uint64, state: int, gap: int) -> int:
        """Compute the distribution of `link`, `gap` slots after `state`, by binary exponentiation.

        Returns the row of `distributions` that holds the result.
        """
        n_states, buffer, bit = self.n_states, 0, 0
        while not gap >> bit & 1:
            bit += 1
        for b in range(n_states):
            self.distributions[0, b] = (
                self.matrix_powers[bit, link, state, b] if state < n_states else 0.0
            )
            for a in range(n_states if state == n_states else 0):
                self.distributions[0, b] += (
                    self.initial_distributions[link, a] * self.matrix_powers[bit, link, a, b]
                )
        while gap >> (bit + 1):
            bit += 1
            if gap >> bit & 1:
                for b in range(n_states):
                    mass = 0.0
                    for a in range(n_states):
                        mass += self.distributions[buffer, a] * self.matrix_powers[bit, link, a, b]
                    self.distributions[1 - buffer, b] = mass
                buffer = 1 - buffer
        return buffer


class MarkovLinks(Links):
    """Each link is an independent, finite, irreducible and aperiodic chain, started stationary.

    Regret is t times the best fixed action's stationary value, less the value collected.

    Parameters
    ----------
    transitions
        Shape (n_links, S, S), one (S, S) matrix for all links, or matrices keyed by link name,
        whose sizes may differ.
    values
        The value of each state: shape (S,) or (n_links, S), or keyed by link name.
    rested
        If True a link changes state only when played; by default it does so in every slot.
    jitter
        Multiplies each value by log-normal noise with mean 1 and this σ, making it continuous.
    tail
        Multiplies each value by Pareto noise with mean 1 and this index, which must be above 1.
        At 2 or less the variance is infinite.
    spikes
        ``(chance, factor)``: with probability `chance`, a value is multiplied by `factor`. All
        values are scaled so that their mean is unchanged.

    Attributes
    ----------
    transitions, values, stationary
        In link order, with smaller chains padded by states that are never entered.
    means
        Each link's stationary mean.
    """

    def __init__(
        self,
        actions: ActionSet,
        transitions: PerLink,
        values: PerLink,
        rested: bool = False,
        jitter: float = 0.0,
        tail: float | None = None,
        spikes: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(actions)
        kind = getattr(values, "kind", None)
        if kind and (kind == "cost") != (actions.sign < 0):
            goal = "minimises" if actions.sign < 0 else "maximises"
            raise ValueError(
                f"the chains hold {kind} values, but {actions!r} {goal}, "
                "so would pick the worst links"
            )
        self.rested = validate_flag("rested", rested)
        self.noise = create_noise(jitter, tail, spikes)
        self.continuous = "noise makes the values continuous" if self.noise.is_continuous() else ""
        matrices, self.n_states = stack_per_link(actions, transitions, "transitions", 2)
        state_values, n_values = stack_per_link(actions, values, "values", 1)
        for link in np.flatnonzero(self.n_states != n_values)[:1]:
            raise ValueError(
                f"link {actions.links[link]!r} has {self.n_states[link]} states but "
                f"{n_values[link]} values; give one value per state"
            )
        # A padding state leads to state 0, and has its value.
        is_padding = np.arange(state_values.shape[1]) >= self.n_states[:, None]
        matrices[is_padding, 0] = 1
        self._check_transitions(matrices)
        state_values = np.where(is_padding, state_values[:, :1], state_values)
        self._set_chains(matrices, validate_finite_array("values", state_values))

    def _format_link(self, link: int) -> str:
        return f"link {self.actions.links[link]!r}"

    def _check_transitions(self, matrices: Floats) -> None:
        chains.check_rows(matrices, self._format_link, "transitions")
        chains.check_ergodic(matrices, self.n_states, self.actions.links)

    def _set_chains(self, matrices: Floats, values: Floats) -> None:
        self.transitions = copy_readonly(matrices / matrices.sum(-1, keepdims=True))
        self.values = copy_readonly(values)
        self.stationary = copy_readonly(chains.stationary_distribution(self.transitions))
        self.means = copy_readonly((self.stationary * self.values).sum(axis=1))

    def replace_chains(self, values: Floats, transitions: Floats | None = None) -> MarkovLinks:
        """Return a copy with other `values` and `transitions`, which are not validated."""
        env = copy.copy(self)
        vars(env).pop("_process_parameters", None)
        env._set_chains(self.transitions if transitions is None else transitions, values)
        return env

    def __repr__(self) -> str:
        options = f"rested={self.rested}, {self.noise.format_arguments()}"
        return f"{type(self).__name__}({self.actions!r}, {self.values.shape[1]} states, {options})"

    def best_action(self) -> Ints:
        return self.actions.best(self.means)

    def best_value(self) -> float:
        """Return the best fixed action's stationary value per slot."""
        return self.actions.compute_value(self.best_action(), self.means)

    def accumulate_benchmark(self, evaluate: Callable[[Floats], Floats], t: Floats) -> Floats:
        return t * evaluate(self.means[None])

    def extremes(self) -> Floats:
        noisy_values = self.values[..., None] * self.noise.compute_bounds()
        bounds = np.stack([noisy_values.min(axis=(1, 2)), noisy_values.max(axis=(1, 2))], axis=1)
        return bounds.clip(-MAX_VALUE, MAX_VALUE)

    def create_process(self, seed: int) -> MarkovProcess:
        n_links, n_states = self.values.shape
        unknown_rows = np.arange(n_links) * (n_states + 1) + n_states
        return MarkovProcess(
            rng=create_stream(seed),
            **self._process_parameters,
            initial_distributions=allocate_padded((n_links, n_states), self.stationary),
            rows=allocate_padded(n_links, unknown_rows, np.int64),
            last_slots=allocate_padded(n_links, 0, np.int64),
            expected_values=allocate_padded(n_links),
            observed_values=allocate_padded(n_links),
            distributions=allocate_padded((2, n_states)),
            scalars=allocate_record(t=0, change_slot=0),
        )

    def resume_process(self, process: MarkovProcess) -> MarkovProcess:
        """Return `process` with this environment's chains, and its own mutable state."""
        return process._replace(**self._process_parameters)

    @functools.cached_property
    def _process_parameters(self) -> dict[str, Any]:
        """The read-only fields of the process, which all episodes share."""
        rows = np.concatenate([self.transitions, self.stationary[:, None]], axis=1)
        cumulative = rows.cumsum(axis=-1)
        # Rounding must not let a draw pass the last state of positive probability.
        thresholds = np.where(cumulative >= cumulative[..., -1:], np.inf, cumulative)
        powers = [self.transitions]
        while (
            not self.rested
            and len(powers) <= _MAX_GAP_BITS
            and np.abs(powers[-1] - self.stationary[:, None]).max() > _MIXING_TOLERANCE
        ):
            square = powers[-1] @ powers[-1]
            powers.append(square / square.sum(-1, keepdims=True))
        return {
            "weights": self.actions.weights,
            "n_states": self.values.shape[1],
            "values": copy_readonly(np.pad(self.values, ((0, 0), (0, 1))).ravel()),
            "thresholds": copy_readonly(thresholds.reshape(-1, self.values.shape[1]).T),
            "next_means": copy_readonly((rows * self.values[:, None]).sum(axis=-1).ravel()),
            "matrix_powers": copy_readonly(powers),
            "mixing_time": 1 if self.rested else 2 ** (len(powers) - 1) - 1,
            "rested": self.rested,
            "noise": self.noise,
        }


def stack_per_link(actions: ActionSet, data: Any, name: str, ndim: int) -> tuple[Floats, Ints]:
    """Stack each link's vector (`ndim` 1) or square matrix (`ndim` 2), padding with zeros.

    `data` is one array for all links, a stack in link order, or keyed by link name. `name` is used
    in errors. Returns the stack, and each link's number of states.
    """
    if hasattr(data, "iterrows"):  # a DataFrame with a row per link
        data = dict(zip(data.index, data.to_numpy(), strict=True))
    if isinstance(data, Mapping):
        arrays = [np.asarray(item, float) for item in actions.align(data, name)]
    else:
        try:
            stack = np.asarray(data, float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be an array, or keyed by link name: {error!s:.200}"
            ) from None
        if stack.ndim != ndim and (stack.ndim != ndim + 1 or len(stack) != actions.n_links):
            expected = f"({actions.n_links}{', S' * ndim})"
            raise ValueError(f"{name} has shape {stack.shape}; it must be {expected}, one per link")
        arrays = [stack] * actions.n_links if stack.ndim == ndim else list(stack)
    for link, array in zip(actions.links, arrays, strict=True):
        if array.ndim != ndim or len(set(array.shape)) != 1 or not array.size:
            expected = "(S, S)" if ndim == 2 else "(S,)"
            raise ValueError(
                f"{name} of link {link!r} has shape {array.shape}; it must be {expected}"
            )
    n_states = np.array([len(array) for array in arrays])
    if actions.n_links * int(n_states.max()) ** 2 > MAX_ENTRIES:
        raise ValueError(f"links × states² is over the limit of {MAX_ENTRIES:,}; use fewer states")
    padded = np.zeros((actions.n_links, *[n_states.max()] * ndim))
    for target, array in zip(padded, arrays, strict=True):
        target[(slice(len(array)),) * ndim] = array
    return padded, n_states
