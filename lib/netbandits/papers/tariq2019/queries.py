"""What a rate learner has learned: the class of a channel state, and its region's boundary."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import Ints
from netbandits.papers.tariq2019 import convex
from netbandits.papers.tariq2019.regions import validate_directions

MAX_UNITS = 10_000


def classify_states(learner: Any, channel_states: ArrayLike) -> Ints:
    """Return ``learner.classify(channel_states)``."""
    states = validate_finite_array("channel_states", channel_states)
    if states.ndim < 2:
        states = states.reshape((-1, 1) if learner.state_dim == 1 else (1, -1))
    states = states.reshape(len(states), math.prod(states.shape[1:]))
    return _get_method(learner, "classify", states.shape[1])(states)


def estimate_boundary(learner: Any, channel_state: ArrayLike, units: Any) -> pd.DataFrame:
    """Return ``learner.boundary(channel_state, units)``."""
    state = validate_finite_array("channel_state", channel_state).ravel()
    units = learner.directions if units is None else validate_finite_array("units", units)
    units = validate_directions(np.atleast_2d(units), "units", MAX_UNITS)
    if units.shape[1] != (n_users := learner.directions.shape[1]):
        raise ValueError(f"units must have a column for each of {n_users} users")
    declared = _get_method(learner, "boundaries", len(state))(state)
    boundaries = convex.reconstruct_boundaries(
        learner.directions, declared, units, learner.max_rate
    )
    return pd.DataFrame(boundaries.T, columns=["estimate", "low", "high"])


def _get_method(learner: Any, name: str, state_dim: int) -> Callable[..., Any]:
    """Return the model's ``classify(states)``, or its ``boundaries(state)`` of shape (3, D)."""
    if learner.validate_state_dim(state_dim) != learner.state_dim:
        learner = learner.policy.start(**learner.get_problem())  # nothing has been learned yet
        learner.reset_state(state_dim)
    if not hasattr(learner.get_region_model(), name):
        raise ValueError(
            f"{type(learner.policy).__name__} learns no classes or boundaries; use "
            f"default_policy() or RobustEpochGreedy, or give your state a {name}() method"
        )
    return getattr(learner.get_region_model(), name)
