"""Validate the link values that a learner is told, and create the errors for invalid ones."""

import math
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.validation import MAX_VALUE
from netbandits.jit.arrays import Floats, Ints
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

MAX_STATES = 64
VALID, OUT_OF_RANGE, TOO_MANY_STATES = range(3)


@mark_trusted
class ValueValidator(NamedTuple):
    """Checks a slot's values before the policy learns from any of them."""

    low: float
    high: float
    # (n_links, MAX_STATES): each link's distinct values so far, padded with NaN. It has no columns
    # if the policy accepts continuous values.
    distinct_values: Floats

    def find_state_column(self, link: int, value: float) -> int:
        """Return the column that holds `value` for `link`, or else a free column, or else -1."""
        for i in range(self.distinct_values.shape[1]):
            if self.distinct_values[link, i] == value or np.isnan(self.distinct_values[link, i]):
                return i
        return -1

    def validate_values(self, links: Ints, values: Floats) -> int:
        """Return an error code and change nothing, or store the new values and return `VALID`."""
        for j in range(len(links)):
            if not self.low <= values[j] <= self.high:
                return OUT_OF_RANGE
        if self.distinct_values.shape[1]:
            for j in range(len(links)):
                if self.find_state_column(links[j], values[j]) < 0:
                    return TOO_MANY_STATES
            for j in range(len(links)):
                self.distinct_values[links[j], self.find_state_column(links[j], values[j])] = (
                    values[j]
                )
        return VALID


def create_value_validator(policy: Any, actions: ActionSet) -> ValueValidator:
    """Return the value validator of a new learner."""
    shape = actions.n_links, MAX_STATES if policy.needs_finite_states() else 0
    return ValueValidator(*get_accepted_range(policy, actions), np.full(shape, np.nan))


def get_accepted_range(policy: Any, actions: ActionSet) -> tuple[float, float]:
    """Return the range of values that both the policy and the oracle accept."""
    low, high = policy.get_value_range()
    return max(low, 0.0) if actions.floored else low, high


def create_range_error(policy: Any, actions: ActionSet, link: int, value: float) -> ValueError:
    """Return the error for a `value` of `link` that is outside the accepted range."""
    prefix = f"link {actions.links[link]!r} has the value"
    if not abs(value) <= MAX_VALUE:
        text = "NaN" if math.isnan(value) else f"{value:g}"
        return ValueError(f"{prefix} {text}; values must be finite and within ±{MAX_VALUE:g}")
    if actions.floored and value < 0:
        return ValueError(f"{prefix} {value:g}; {actions!r} cannot be solved with negative costs")
    low, high = policy.get_value_range()
    return ValueError(
        f"{prefix} {value:g}, outside the range [{low:g}, {high:g}] that {type(policy).__name__} "
        "assumes; give the true range as value_range=(low, high)"
    )


def create_continuous_error(policy: Any, cause: str) -> ValueError:
    """Return the error for continuous values given to a policy that needs finite states."""
    return ValueError(
        f"{cause}, but {type(policy).__name__} waits for a link's first value to recur, and "
        "needs finite states; quantise continuous values by giving cut points as levels=[...]"
    )
