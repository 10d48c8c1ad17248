"""The state dict of Algorithms 4 and 5. Experts are not saved, but refitted to their samples."""

from typing import Any

import numpy as np

from netbandits.core.policy import NEVER
from netbandits.core.state_dict import add_prefix, copy_arrays
from netbandits.core.validation import validate_integer
from netbandits.jit.arrays import Arrays, allocate_indices
from netbandits.papers.tariq2019.tree import Node, Tree

_PHASE_COUNT = 5
#: The learner's attribute that each key holds.
_ARRAYS = {
    "lower": "lower",
    "upper": "upper",
    "stage": "stage",
    "tries": "test_counts",
    "wins": "success_counts",
    "entropy": "_entropy",
    "spent": "_phase_slots",
    "timeline": "_timeline",
}
_COUNTERS = {
    "phase": "phase",
    "length": "phase_length",
    "done": "phase_position",
    "n_phases": "phase_count",
    "epoch": "epoch",
    "trials": "trials",
    "restarts": "restarts",
    "rebuilt": "is_rebuilt",
    "first_tree": "first_tree_trials",
}


def get_state_dict(learner: Any) -> Arrays:
    """Return the arrays of an `EpochLearner`."""
    arrays = {key: getattr(learner, name) for key, name in _ARRAYS.items()}
    arrays |= {key: np.array(int(getattr(learner, name))) for key, name in _COUNTERS.items()}
    arrays["seen_states"], arrays["seen_successes"] = learner.get_samples()
    arrays["anchors"] = learner.tree.anchors
    arrays["splits"] = np.array([node.leaf for node in learner.tree.nodes], int)
    for i, node in enumerate(learner.tree.nodes):
        arrays |= _get_node_arrays(node, i)
    return arrays


def load_state_dict(learner: Any, state_dict: Arrays) -> None:
    """Copy `state_dict`, whose shapes are validated, into a new `EpochLearner`."""
    sample_count = len(state_dict.get("seen_states", ()))
    states, successes = np.zeros((sample_count, learner.state_dim)), np.zeros(sample_count, bool)
    counters = {key: allocate_indices(0, NEVER) for key in _COUNTERS}
    targets = {key: getattr(learner, name) for key, name in _ARRAYS.items()} | counters
    copy_arrays(targets | {"seen_states": states, "seen_successes": successes}, state_dict)
    vars(learner).update({name: int(counters[key]) for key, name in _COUNTERS.items()})
    validate_integer("phase", learner.phase, 0, _PHASE_COUNT - 1)
    validate_integer("done", learner.phase_position, 0, learner.phase_length - 1)
    learner.sample_batches = [(states, successes)] if sample_count else []
    learner.tree = _load_tree(learner, state_dict)


def _get_node_arrays(node: Node, index: int) -> Arrays:
    arrays = {"rate": node.rate, "states": node.states, "successes": node.successes}
    return add_prefix(arrays, f"node{index}.")


def _load_tree(learner: Any, state_dict: Arrays) -> Tree:
    anchors = np.zeros((len(state_dict["anchors"]), learner.state_dim))
    node_count = len(state_dict["splits"])
    split_leaves = allocate_indices(np.zeros(node_count), node_count)
    copy_arrays({"anchors": anchors, "splits": split_leaves}, state_dict)
    nodes = []
    for i, leaf in enumerate(split_leaves.tolist()):
        size = len(state_dict[f"node{i}.states"])
        rate = np.zeros(learner.directions.shape[1])
        node = Node(rate, np.zeros((size, learner.state_dim)), np.zeros(size, bool), leaf)
        copy_arrays(_get_node_arrays(node, i), state_dict)
        nodes.append(learner.fit_expert(node))
    return Tree(anchors, nodes)
