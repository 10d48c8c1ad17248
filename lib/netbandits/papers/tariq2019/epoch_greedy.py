"""Algorithms 1-7 of Tariq et al. (2019), a method each, in the paper's order and with its lines.

The paper's loops observe, schedule and wait. Here they are generators, so that the caller can do
that for them. In ``q, u = yield`` the algorithm observes channel states and directions, and in
``y = yield rates`` it schedules and is notified. Within a phase no choice depends on feedback, so
each may be an array for many slots at once: `ask` and `tell` send one, and `simulate` thousands.

A generator cannot be saved. So `phase` records where the algorithm is, and each method can be
entered again at that phase.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.base import clone

from netbandits.core.validation import validate_integer, validate_number, validate_positive
from netbandits.jit.arrays import Floats, Ints, Seed
from netbandits.papers.tariq2019 import bounds
from netbandits.papers.tariq2019.epoch_learner import (
    BUILD,
    CAPACITY_EXPLORE,
    CLASS_EXPLORE,
    COLLECT,
    EXPLOIT,
    EpochLearner,
)
from netbandits.papers.tariq2019.policy import Policy
from netbandits.papers.tariq2019.regions import sample_unit_vectors
from netbandits.papers.tariq2019.schedules import Schedule, SectionVI
from netbandits.papers.tariq2019.tree import Node, Tree

LOWER, MIDDLE, UPPER = range(3)  # a bracket's three test points; the paper's j is 1, 0 and -1
_MIN_WIDTH = 2**-50  # times C: a closed bracket could never reopen

type Slots = Generator[Any, Any]


class Algorithms(EpochLearner):
    """The paper's algorithms. `EpochLearner` has their variables, and runs them."""

    def algorithm_1(self) -> Slots:
        """The outline: build the classifier, then explore and exploit in epochs."""
        yield from self.algorithm_5() if self.policy.robust else self.algorithm_4()

    def algorithm_2(self) -> Slots:
        """Initialize the classifier tree."""
        if self.phase == COLLECT:
            yield from self.collect_states()  # line 1
        while len(self.tree.nodes) < self.policy.n_classes - 1:  # line 2
            yield from self.try_rate_point()  # lines 3-19

    def collect_states(self) -> Slots:
        """Algorithm 2, line 1: a tree whose root holds n0 channel states."""
        yield from self.schedule_rates(np.zeros(self.directions.shape[1]))
        self.tree, self.trials = Tree(self.get_samples()[0]), 0

    def try_rate_point(self) -> Slots:
        """Algorithm 2, lines 3-19: keep a random rate if its expert splits a leaf well."""
        if not self.slots_left:
            self.start_phase(BUILD)
        rng, n_users = self.create_phase_rng(), self.directions.shape[1]
        radius = self.max_rate * rng.random() ** (1 / n_users)  # line 3: uniform by volume
        rate = radius * sample_unit_vectors(rng, 1, n_users)[0]
        yield from self.schedule_rates(rate)  # lines 4-10
        node = self.fit_expert(Node(rate, *self.get_samples()))  # line 11
        for leaf in range(len(self.tree.nodes) + 1):  # line 12
            states = self.tree.get_leaf_anchors(leaf)
            if len(states) > 2 * self.min_leaf_size:  # or else line 14 must fail
                passing = node.predict(states)  # line 13
                if self.min_leaf_size < passing.sum() < len(states) - self.min_leaf_size:  # line 14
                    self.tree.split(leaf, node, passing)  # lines 15-16
                    break
        self.trials += 1
        self.first_tree_trials += not self.is_rebuilt

    def schedule_rates(self, rates: Floats) -> Slots:
        """Send one rate, or one for each slot, to the end of the phase, and keep each (q, y)."""
        rates = np.broadcast_to(rates, (self.phase_length, self.directions.shape[1]))
        while self.slots_left:
            q, _ = yield
            y = yield rates[self.phase_position : self.phase_position + len(q)].copy()
            self.sample_batches.append((q, y))

    def algorithm_3(self, where: Any = True) -> None:
        """Capacity explore update: halve each bracket, by what its middle showed."""
        middle, margin = (self.lower + self.upper) / 2, self.compute_success_margin(MIDDLE)
        np.copyto(self.lower, middle, where=where & (margin > 0))  # lines 2-3
        np.copyto(self.upper, middle, where=where & (margin < 0))  # lines 4-5
        self.stage += where & (margin != 0)

    def algorithm_4(self) -> Slots:
        """Online rate allocation."""
        if self.phase in (COLLECT, BUILD):
            yield from self.algorithm_2()  # line 4
            self.start_phase(CLASS_EXPLORE)
        while True:  # line 6
            if self.phase == CLASS_EXPLORE:
                yield from self.explore_classes()  # lines 7-14
                self.start_phase(CAPACITY_EXPLORE)  # line 15
            if self.phase == CAPACITY_EXPLORE:
                yield from self.explore_capacity(
                    np.full(self.phase_length, MIDDLE, np.int8)
                )  # 16-22
                self.algorithm_3()  # line 23
                self.start_phase(EXPLOIT)
            yield from self.exploit()  # lines 24-29
            self.epoch += 1  # line 30
            self.start_phase(CLASS_EXPLORE)

    def algorithm_5(self) -> Slots:
        """Robust online rate allocation."""
        while True:  # line 6
            if self.phase in (COLLECT, BUILD):
                yield from self.algorithm_6()  # line 4, and line 22, which leads to line 27
                self.start_phase(CAPACITY_EXPLORE if self.is_rebuilt else CLASS_EXPLORE)
            if self.phase == CLASS_EXPLORE:
                yield from self.explore_classes()  # lines 7-15
                if (
                    self.tree.nodes and self.tree.count_leaf_anchors().min() < self.min_leaf_size
                ):  # 16-18
                    self.lower[:], self.upper[:], self.stage[:] = 0, self.max_rate, 1  # line 21
                    self.epoch, self.is_rebuilt = 1, True  # line 23
                    self.discard_tree()  # lines 19-20
                    continue
                self.start_phase(CAPACITY_EXPLORE)  # line 27
            if self.phase == CAPACITY_EXPLORE:
                j = self.create_phase_rng().integers(
                    3, size=self.phase_length, dtype=np.int8
                )  # line 30
                yield from self.explore_capacity(j)  # lines 28-34
                self.algorithm_7()  # line 35
                self.epoch = int(self.stage.min())  # line 36
                self.start_phase(EXPLOIT)
            yield from self.exploit()  # lines 37-42
            self.epoch += 1  # line 43
            self.start_phase(CLASS_EXPLORE)

    def explore_classes(self) -> Slots:
        """Algorithm 5, lines 7-15: one more sample for each node's expert."""
        if self.tree.nodes:
            yield from self.schedule_rates(
                np.array([node.rate for node in self.tree.nodes])
            )  # 8-11
            samples = zip(self.tree.nodes, *self.get_samples(), strict=True)
            extended = [node.copy_with_sample(q, y) for node, q, y in samples]  # line 12
            self.tree.nodes[:] = [self.fit_expert(node) for node in extended]  # line 14

    def explore_capacity(self, points: NDArray[np.int8]) -> Slots:
        """Algorithm 5, lines 28-34: in each slot, test one of the bracket's three `points`."""
        while self.slots_left:
            q, u = yield  # line 29
            k, j = (
                self.tree.classify(q),
                points[self.phase_position : self.phase_position + len(q)],
            )  # line 30
            lower, upper = self.lower[k, u], self.upper[k, u]
            y = yield (lower + j / 2 * (upper - lower))[:, None] * self.directions[u]  # line 31
            np.add.at(self.test_counts, (j, k, u), 1)  # line 32
            np.add.at(self.success_counts, (j, k, u), y.astype(np.int64))

    def exploit(self) -> Slots:
        """Algorithm 5, lines 37-42: send the lower end of the bracket."""
        while self.slots_left:
            q, u = yield  # line 38
            k = self.tree.classify(q)  # line 39
            yield self.lower[k, u][:, None] * self.directions[u]  # line 40

    def algorithm_6(self) -> Slots:
        """Robust initialization of the classifier tree: start again if it takes too long."""
        policy = self.policy
        max_trials = bounds.tree_trials(policy.n_classes, policy.separation, policy.delta)
        if self.phase == COLLECT:
            yield from self.collect_states()  # lines 1-2
        while len(self.tree.nodes) < policy.n_classes - 1:  # line 3
            if self.trials > max_trials:  # line 4
                self.discard_tree()
                yield from self.collect_states()  # lines 5-6
            yield from self.try_rate_point()  # lines 8-25

    def algorithm_7(self) -> None:
        """Robust capacity explore update: widen a bracket that has lost its boundary."""
        width = np.maximum(self.upper - self.lower, _MIN_WIDTH * self.max_rate)
        # A bracket at 0 or C cannot widen past it, so what was seen there is no evidence.
        too_low = (self.compute_success_margin(UPPER) > 0) & (self.upper < self.max_rate)  # line 2
        too_high = ~too_low & (self.compute_success_margin(LOWER) < 0) & (self.lower > 0)  # line 5
        np.copyto(
            self.upper, np.minimum(self.upper + width, self.max_rate), where=too_low
        )  # line 3
        np.copyto(self.lower, np.maximum(self.lower - width, 0), where=too_high)  # line 6
        self.stage[:] = np.maximum(self.stage - (too_low | too_high), 1)  # lines 4 and 7
        self.algorithm_3(where=~too_low & ~too_high)  # lines 8-13

    def compute_success_margin(self, point: int) -> Ints:
        """Return successes less failures at `point`: positive where the mean m is above 1/2."""
        return 2 * self.success_counts[point] - self.test_counts[point]


@dataclass(frozen=True)
class EpochGreedy(Policy):
    """Algorithms 1-4: build a tree of experts, then bisect each class's boundaries by epochs.

    Parameters
    ----------
    n_classes
        K.
    classifier
        Any scikit-learn classifier; by default, k-nearest neighbours with k cross-validated.
    schedule
        `SectionVI`, `TheoremSchedule` or `ScaledSchedule`.
    beta
        β, the least class probability; 1 / K by default. A class rarer than β / 2 gets no leaf.
    separation, delta, noise
        λ, δ and ρ.
    """

    n_classes: int
    classifier: Any = None
    schedule: Schedule = field(default_factory=SectionVI)
    beta: float | None = None
    separation: float = 0.02
    delta: float = 0.01
    noise: float = 0.1

    robust: ClassVar[bool] = False
    #: Points tested in each bracket.
    n_probes: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self._set_fields(n_classes=validate_integer("n_classes", self.n_classes, high=1000))
        validate_positive("beta", self.least_share, 1 / self.n_classes)
        validate_positive("separation", self.separation, 1)
        validate_positive("delta", self.delta, 0.99)
        validate_number("noise", self.noise, 0, 0.49)
        if not isinstance(self.schedule, Schedule):
            raise TypeError(
                "schedule must be SectionVI(), TheoremSchedule(V) or ScaledSchedule(...)"
            )
        if self.classifier is not None:
            self._set_fields(classifier=clone(self.classifier))

    @property
    def least_share(self) -> float:
        """β, given or not."""
        return 1 / self.n_classes if self.beta is None else self.beta

    def start(
        self, directions: ArrayLike, max_rate: float = 1.0, seed: Seed = 0, in_flight: int = 1
    ) -> Algorithms:
        return Algorithms(self, directions, max_rate, seed, in_flight)


@dataclass(frozen=True)
class RobustEpochGreedy(EpochGreedy):
    """Algorithms 5-7: `EpochGreedy` that rebuilds a bad tree and widens a wrong bracket."""

    robust: ClassVar[bool] = True
    n_probes: ClassVar[int] = 3
