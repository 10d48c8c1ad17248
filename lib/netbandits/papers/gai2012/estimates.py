"""The table of a learner's estimates for each link."""

from typing import Any

import numpy as np
lazy import pandas as pd

from netbandits.jit.arrays import Arrays, Floats
from netbandits.jit.state_types import is_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

_Z_95 = 1.959964  # the 97.5% quantile of the standard normal distribution


def create_estimates_table(policy: Any, state: Any, actions: ActionSet) -> pd.DataFrame:
    """Return the columns of ``state.estimates()``, or else the state's sample means."""
    columns = (
        state.estimates()
        if hasattr(state, "estimates")
        else _compute_sample_means(policy, state, actions)
    )
    frame = pd.DataFrame(columns, copy=True).rename_axis("link")
    frame.loc[frame["plays"] == 0, frame.columns != "plays"] = np.nan
    return frame


def _compute_sample_means(policy: Any, state: Any, actions: ActionSet) -> Arrays:
    """Return each link's play count, mean and interval, from a built-in state's state dict."""
    arrays: Arrays = getattr(state, "get_state_dict", dict)() if is_trusted(type(state)) else {}
    # A wrapper such as `Approximate` has the range in its inner policy.
    low, high = getattr(getattr(policy, "policy", policy), "value_range", None) or (np.nan, np.nan)
    if "arm" in arrays and actions.max_size == 1 and (actions.weights == 1).all():
        arrays = _map_arms_to_links(arrays, state, actions)
    if "wins" in arrays:  # Beta posteriors, which include the prior's one win and one loss
        weight = getattr(state, "weight", 1)
        plays = np.maximum(arrays["wins"] + arrays["losses"] - 2, 0) / weight
        high_counts = (arrays["wins" if actions.sign > 0 else "losses"] - 1) / weight
        arrays = arrays | {"plays": plays, "totals": low * plays + (high - low) * high_counts}
    if "arm" in arrays or "plays" not in arrays:
        raise ValueError(
            f"{type(policy).__name__} keeps no mean for each link; use default_policy(), or give "
            "a state of your own a method estimates() that returns a dict of columns"
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = arrays["totals"] / arrays["plays"]
        lower, upper = _compute_wilson_interval(mean, arrays["plays"], low, high)
    return {
        "plays": arrays["plays"],
        "mean": mean,
        "low": np.minimum(lower, mean),
        "high": np.maximum(upper, mean),
        "forecast": mean,
    }


def _compute_wilson_interval(mean: Floats, counts: Floats, low: float, high: float) -> list[Floats]:
    """Return the two bounds of Wilson's 95% interval for a mean of values in [low, high].

    It assumes that every value is `low` or `high`, which is the case of greatest variance.
    """
    p, shrinkage = ((mean - low) / (high - low)).clip(0, 1), _Z_95**2 / counts
    margin = np.sqrt(shrinkage * p * (1 - p) + shrinkage**2 / 4)
    return [
        low + (high - low) * (p + shrinkage / 2 + offset) / (1 + shrinkage)
        for offset in (-margin, margin)
    ]


def _map_arms_to_links(arrays: Arrays, state: Any, actions: ActionSet) -> Arrays:
    """Return a per-action state's statistics in link order. Each action must be one link."""
    links = (state if hasattr(state, "table") else state.arms).table[:, 0]
    per_link = {}
    for name in arrays.keys() & {"plays", "totals", "wins", "losses"}:
        per_link[name] = np.zeros(actions.n_links)
        per_link[name][links] = arrays[name] * (actions.sign if name == "totals" else 1)
    return per_link
