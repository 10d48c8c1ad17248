"""The variables of the paper's algorithms, and the code that runs, reports and saves them."""

from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.loop import LEARNED, FeedbackChannel
from netbandits.core.policy import NEVER
from netbandits.jit.arrays import Arrays, Bools, Floats, Ints, Seed, allocate_indices
from netbandits.papers.tariq2019.learner import Learner
from netbandits.papers.tariq2019.schedules import PhaseLengths
from netbandits.papers.tariq2019.tree import Node, Tree
lazy from netbandits.papers.tariq2019.state_dict import get_state_dict, load_state_dict

PHASES = ("collect", "build tree", "class explore", "capacity explore", "exploit")
COLLECT, BUILD, CLASS_EXPLORE, CAPACITY_EXPLORE, EXPLOIT = range(5)
_MAX_TIMELINE_PHASES = 2_000


class EpochLearner(Learner):
    """A learner whose policy is the generator ``algorithm_1()``.

    Attributes
    ----------
    tree
        The classifier π; print it, or call ``tree.classify(states)``.
    lower, upper, stage
        Shape (K, D): the bracket C[0], C[1] on each leaf's boundary, and its stage Ŝ.
    test_counts, success_counts
        Shape (3, K, D): this epoch's tests of each bracket's three points. Their ratio is m.
    phase, epoch, trials, restarts
        An index in `PHASES`; l; the rate points tried for this tree; the trees discarded.
    phase_length, phase_position
        The slots in this phase, and how many of them have been played.
    first_tree_trials
        The rate points tried until a tree was first complete, restarts included.
    """

    tree: Tree
    _generator: Any

    def __init__(
        self, policy: Any, directions: ArrayLike, max_rate: float, seed: Seed, in_flight: int
    ) -> None:
        super().__init__(policy, directions, max_rate, seed, in_flight)
        self._entropy = np.random.default_rng(seed).integers(2**32, size=4)
        shape = (policy.n_classes, len(self.directions))
        self.lower, self.upper = np.zeros(shape), np.full(shape, self.max_rate)
        self.stage = allocate_indices(np.ones(shape), NEVER)
        self.test_counts, self.success_counts = np.zeros((2, 3, *shape), np.int64)
        self.epoch, self.is_rebuilt = 1, False
        self.trials = self.first_tree_trials = self.restarts = self.phase_count = 0
        self._phase_slots = np.zeros(len(PHASES), np.int64)
        self._timeline = np.zeros((_MAX_TIMELINE_PHASES, 2), np.int64)
        self.start_phase(COLLECT)

    @property
    def slots_left(self) -> int:
        """The number of slots until the present phase ends."""
        return self.phase_length - self.phase_position

    @property
    def min_leaf_size(self) -> float:
        """n0 β / 2."""
        return self._get_lengths().n0 * self.policy.least_share / 2

    @property
    def phase_slots(self) -> dict[str, int]:
        """The number of slots played so far in each phase."""
        return dict(zip(PHASES, self._phase_slots.tolist(), strict=True))

    @property
    def timeline(self) -> list[tuple[int, str]]:
        """The slots played before each of the first 2,000 phases, and its name."""
        rows = self._timeline[: self.phase_count].tolist()
        return [(start, PHASES[phase]) for start, phase in rows]

    def summary(self) -> dict[str, float]:
        return {
            **self.phase_slots,
            "leaves": len(self.tree.nodes) + 1,
            "trials": self.trials,
            "restarts": self.restarts,
            "first tree": self.first_tree_trials,
            "epoch": self.epoch,
        }

    def get_region_model(self) -> Any:
        return SimpleNamespace(classify=self.tree.classify, boundaries=self._get_brackets)

    def _get_brackets(self, state: Floats) -> Floats:
        leaf = self.tree.classify(state[None])[0]
        lower, upper = self.lower[leaf], self.upper[leaf]
        return np.array([(lower + upper) / 2, lower, upper])

    def _tell_other_rate(self, success: bool, slot: int, rate: Floats) -> None:
        raise ValueError(
            "the paper's algorithms learn only from the rates that they ask for; leave rate= out "
            "to credit the outcome to that rate, cancel(slot=) the ask, or use default_policy()"
        )

    def algorithm_1(self) -> Generator[Any, Any]:
        raise NotImplementedError

    # For the algorithms.

    def start_phase(self, phase: int) -> None:
        """Start a phase, of the length that the schedule gives it."""
        n0, l0, explore, exploit = self._get_lengths()
        self.phase, self.phase_position = phase, 0
        self.phase_length = (n0, l0, self.policy.n_classes - 1, explore, exploit)[phase]
        self.sample_batches: list[tuple[Floats, Bools]] = []
        self.test_counts[:] = self.success_counts[:] = 0
        if self.phase_length:
            if self.phase_count < _MAX_TIMELINE_PHASES:
                self._timeline[self.phase_count] = self._phase_slots.sum(), phase
            self.phase_count += 1

    def discard_tree(self) -> None:
        """Discard the tree, and start to collect states for another."""
        self.tree = Tree(self.tree.anchors[:0])
        self.restarts += 1
        self.start_phase(COLLECT)

    def create_phase_rng(self) -> np.random.Generator:
        """Return the phase's generator, which depends on the seed and the phase's number alone."""
        return np.random.default_rng([*self._entropy, self.phase_count])

    def get_samples(self) -> tuple[Floats, Bools]:
        """Return the channel states and the notifications that this phase has kept."""
        empty = np.zeros((0, self.state_dim)), np.zeros(0, bool)
        states, successes = map(np.concatenate, zip(empty, *self.sample_batches, strict=True))
        return states, successes

    def fit_expert(self, node: Node) -> Node:
        """Fit the expert of `node` to its samples, and return `node`."""
        node.fit(self.policy.classifier, int(self._entropy[0]))
        return node

    def _get_lengths(self) -> PhaseLengths:
        return self.policy.schedule.compute_lengths(self.policy, len(self.directions), self.epoch)

    # Running them.

    def reset_state(self, dimension: int = 0) -> None:
        super().reset_state(dimension)
        self.tree = Tree(np.zeros((0, dimension)))
        self._is_observing = False  # whether the generator waits for a channel state

    def _create_adapter(self, state_dim: int) -> Any:
        return SimpleNamespace(state=None)  # nothing is compiled

    def _plan_rates(self, states: Floats, directions: Ints) -> Floats:
        """Return the rates of the next slots, of which there are at most `slots_left`."""
        if not self._is_observing:  # at the start, after loading, or after an ask with no answer
            self._generator = self.algorithm_1()
            next(self._generator)
        self._is_observing = False
        return self._generator.send((states, directions))

    def _apply_outcomes(self, successes: Bools) -> None:
        """Give the algorithm the outcomes of the slots that were last planned."""
        phase, phase_count, batch_count = self.phase, self.phase_count, len(self.sample_batches)
        self.phase_position += len(successes)
        self._phase_slots[phase] += len(successes)
        try:
            self._generator.send(successes)
        except BaseException:  # an expert could not be fitted, or Ctrl-C was pressed
            if self.phase_count == phase_count:  # so the phase has not ended
                self.phase_position -= len(successes)
                self._phase_slots[phase] -= len(successes)
                del self.sample_batches[batch_count:]
            raise
        self._is_observing = True

    def _choose(self, row: int) -> None:
        self._plan_request()
        self.compiled.start_slot(row)

    def _plan_request(self) -> None:
        states, directions = self.compiled.requests.observations, self.compiled.requests.indices[0]
        if self._context.is_set[0]:
            directions[0] = self._pick_direction(states, self._context.weights)
        self._rate = self._plan_rates(states.copy(), directions.copy())[0]

    def _pick_direction(self, states: Floats, weights: Floats) -> int:
        """Return the direction for these `weights`, which the paper does not have.

        An epoch needs every direction, so they are taken round-robin until it exploits. Then the
        largest weighted rate is sent.
        """
        if self.phase != EXPLOIT:
            return self.phase_position % len(self.directions)
        magnitudes = self.lower[self.tree.classify(states)[0]]
        return int((magnitudes * (self.directions @ weights)).argmax())

    def _get_action(self, row: int) -> Floats:
        return self._rate.copy()

    def _learn(self, row: int) -> int:
        if self._generator.gi_frame is None:  # the last attempt raised an error
            self._plan_request()
        self._apply_outcomes(self.compiled.requests.feedback[0] != 0)
        return LEARNED

    def can_run(self, episode: Any, channel: FeedbackChannel) -> bool:
        return episode.is_open_loop and not channel.loss

    def run_slots(
        self, episode: Any, channel: FeedbackChannel, slot_count: int, in_transit: dict[int, Any]
    ) -> None:
        with self._lock:
            self._prepare_run(episode)
            end = self.asks + slot_count
            while self.asks < end:
                states, directions = episode.get_observations(min(end - self.asks, self.slots_left))
                self._apply_outcomes(episode.send_rates(self._plan_rates(states, directions)))
                self.asks += len(states)
                self._clock["slot"] += len(states)

    # Saving them.

    def get_state_dict(self) -> Arrays:
        return get_state_dict(self)

    def load_state_dict(self, state_dict: Arrays) -> None:
        load_state_dict(self, state_dict)
        if self.pending_rows or self.has_undone_ask:
            self._plan_request()
