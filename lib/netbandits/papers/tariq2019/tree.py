"""The classifier π: a tree of binary experts, each trained on one rate point's successes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from netbandits.jit.arrays import Bools, Floats, Ints
from netbandits.papers.tariq2019.neighbours import NearestNeighboursExpert


@dataclass(eq=False)
class Node:
    """The paper's triple: a `rate`, its samples S, and the `expert` trained on them.

    The node splits the leaf with index `leaf`. States that it predicts to fail keep that index.
    """

    rate: Floats
    states: Floats
    successes: Bools
    leaf: int = 0
    expert: Any = field(default=None, repr=False)

    def copy_with_sample(self, state: Floats, success: bool) -> Node:
        """Return a copy with one more sample, and no expert yet."""
        states = np.vstack([self.states, state])
        return Node(self.rate, states, np.append(self.successes, success), self.leaf)

    def fit(self, classifier: Any, seed: int) -> None:
        """Train a clone of `classifier`, or cross-validated k-nearest neighbours if it is None.

        `seed` replaces each ``random_state`` of the classifier that is None.
        """
        if self.successes.all() or not self.successes.any():
            self.expert = None  # most classifiers refuse a single label
        elif classifier is None:
            self.expert = NearestNeighboursExpert().fit(self.states, self.successes)
        else:
            expert = clone(classifier)
            seeds = {
                name: seed
                for name, value in expert.get_params().items()
                if name.endswith("random_state") and value is None
            }
            expert.set_params(**seeds)
            self.expert = expert.fit(self.states, self.successes.astype(int))

    def predict(self, states: Floats) -> Bools:
        """Return whether the node's rate is predicted to succeed in each state."""
        if self.expert is None or not len(states):
            return np.full(len(states), self.successes[0])
        return np.asarray(self.expert.predict(states), bool)


@dataclass(eq=False)
class Tree:
    """Node i splits one of the leaves 0 to i, and sends predicted successes to the new leaf i + 1.

    `anchors` are the n0 channel states that were collected at the root.
    """

    anchors: Floats
    nodes: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._anchor_leaves = self.classify(self.anchors)

    def classify(self, states: Floats) -> Ints:
        """Return π, the index of the leaf of each state."""
        leaves = np.zeros(len(states), np.int64)
        for i, node in enumerate(self.nodes):
            if len(states) == 1:  # as in `ask`, where selecting rows costs more than predicting
                if leaves[0] == node.leaf and node.predict(states)[0]:
                    leaves[0] = i + 1
            else:
                rows = np.flatnonzero(leaves == node.leaf)
                leaves[rows[node.predict(states[rows])]] = i + 1
        return leaves

    def count_leaf_anchors(self) -> Ints:
        """Return how many anchors reach each leaf under the current experts."""
        return np.bincount(self.classify(self.anchors), minlength=len(self.nodes) + 1)

    def get_leaf_anchors(self, leaf: int) -> Floats:
        """Return the anchors that reached `leaf` when the tree was built."""
        return self.anchors[self._anchor_leaves == leaf]

    def split(self, leaf: int, node: Node, successes: Bools) -> None:
        """Split `leaf` with `node`. Its anchors with predicted `successes` go to the new leaf."""
        node.leaf = leaf
        self.nodes.append(node)
        rows = np.flatnonzero(self._anchor_leaves == leaf)
        self._anchor_leaves[rows[successes]] = len(self.nodes)

    def __str__(self) -> str:
        return "\n".join(self._format_subtree(0, 0, self.count_leaf_anchors()))

    def _format_subtree(self, leaf: int, first_node: int, leaf_sizes: Ints) -> list[str]:
        """Return the lines that describe how the nodes from `first_node` on split `leaf`."""
        for i, node in enumerate(self.nodes[first_node:], first_node):
            if node.leaf == leaf:
                lines = [f"does the rate ({', '.join(f'{r:.2f}' for r in node.rate)}) succeed?"]
                for answer, child in (("yes", i + 1), ("no", leaf)):
                    head, *tail = self._format_subtree(child, i + 1, leaf_sizes)
                    lines += [f"  {answer}: {head}", *(f"  {line}" for line in tail)]
                return lines
        return [f"leaf {leaf}, {leaf_sizes[leaf]} states"]
