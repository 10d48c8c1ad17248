"""Migrate a snapshot of format 1, which held a learner's working arrays under their field names.

Every string here is a key of format 1 or of format 2, so none follows a renaming of the code.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netbandits.core.state_dict import add_prefix, select_prefix
from netbandits.jit.arrays import Arrays
from netbandits.jit.state_types import is_trusted

type Entries = dict[str, Any]

_BANK_MEAN, _BANK_SQUARES = 0, 100  # columns of KalmanThompson's memoryless filter


def migrate_format_1(old: Mapping[str, Any], template: Any) -> Arrays:
    """Return `old` in format 2.

    `template` is a new learner of the same policy and problem. It gives each array's shape and
    dtype, and the initial value of those that format 1 did not have.
    """
    try:
        migrate = _migrate_link_learner if "turn" in old else _migrate_rate_learner
        protocol, learned = migrate(old, template)
    except KeyError as error:
        raise ValueError(f"this is not a snapshot of such a learner: it has no {error}") from None
    snapshot = template.snapshot()
    migrated = add_prefix(protocol, "turn.") | add_prefix(learned, "learned.")
    for key in snapshot.keys() & migrated:
        array = np.asarray(migrated[key], snapshot[key].dtype)
        snapshot[key] = (
            array.reshape(snapshot[key].shape) if array.size == snapshot[key].size else array
        )
    if "anchors" in old:  # Algorithms 4 and 5, whose arrays grow
        snapshot |= add_prefix(learned, "learned.")
    # A fitted model that format 1 did not have is left out, so that it is fitted on loading.
    return {k: v for k, v in snapshot.items() if k in migrated or not k.startswith("learned.fit2.")}


def _count_asks(told_count: Any, has_choice: Any, is_asked: Any) -> Entries:
    """Return the counters. Format 1 had one request, and numbered asks as it did slots."""
    told, is_pending = int(np.sum(told_count)), bool(has_choice and is_asked)
    return {
        "slot": told + bool(has_choice),
        "slots": told + 1,
        "asks": told + is_pending,
        "waiting": told if is_pending else -1,
        "taken_back": bool(has_choice) and not is_pending,
    }


def _flatten_state(old: Mapping[str, Any], prefix: str = "state.") -> Entries:
    """Return the arrays under `prefix`, and the fields of the record `now` among them."""
    arrays = select_prefix(old, prefix)
    record = arrays.get("now", np.empty(0))
    return arrays | {name: record[name] for name in record.dtype.names or ()}


def _select_needed(state: Entries, template: Any) -> Entries:
    """Return what `template` needs of `state`. Format 1 kept no field called scratch or oracle."""
    return {
        key: state[key]
        for key in template.get_state_dict()
        if {"scratch", "oracle"}.isdisjoint(key.split("."))
        if not (key.startswith("fit2.") and "lessons.times" in state)
    }


def _migrate_link_learner(old: Mapping[str, Any], template: Any) -> tuple[Entries, Entries]:
    size, is_asked = int(old["turn"][0]) - 1, old["turn"][1]
    state, initial = _flatten_state(old), template.get_state_dict()
    # Totals were of gains: of whole actions, which they still are, or of links times their weights.
    is_per_action = "arm" in initial
    coefficients = 1 if is_per_action else template.actions.sign * template.actions.weights
    told_count = state.get("t", 0)
    if not is_trusted(type(template.state)):  # a user's, whose arrays keep their names
        state, told_count = select_prefix(old, "state."), 0
    elif "rule.opened" in state:  # CLRMR and RCA
        rule = _flatten_state(old, "state.rule.")
        state |= {
            "plays": rule["plays"],
            "totals": rule["totals"] / coefficients,
            "t2": rule["clock"],
            "last_recorded": rule["last_recorded"],
            "b": np.append(rule["opening"], len(rule["plays"]))[int(rule["opened"][0])],
            "arm": rule["arms.played"][:1],
            "size": 1 if is_per_action else state["size"],
        }
    elif "opened" in state:  # the index policies
        state |= {"totals": state["totals"] / coefficients, "t": state["clock"]}
        told_count = state["clock"] - 1
    elif "banks" in state:
        state = initial | _migrate_kalman_thompson(state)
    elif "beliefs" in initial:  # Myopic's are for the last slot that was chosen
        state["slot"] = size >= 0
    if is_per_action and "arms.played" in state:
        state["arm"] = state["arms.played"]
    protocol = {
        "rng": old["rng"],
        "rng_before": old["rng"],
        "distinct": old["distinct"],
        "links": old["links"],
        "played": old["links"],
        "sizes": max(size, 0),
    }
    return protocol | _count_asks(told_count, size >= 0, is_asked), _select_needed(state, template)


def _migrate_kalman_thompson(state: Entries) -> Entries:
    """Keep the filters. Format 1 had no change detector, which starts from their means."""
    means, squares = state["banks"][:, _BANK_MEAN], state["banks"][:, _BANK_SQUARES]
    fit = state | select_prefix(state, "forecasts.")
    fit |= {
        "faded_to": state["t"] + 1,
        "varied": squares > 0,
        "last": means,
        "marks": np.column_stack([state["counts"], means, squares]),
        "changes.anchor": means,
        "changes.until": state["seen_at"],
    }
    del fit["now"]
    statistics = {"plays": state["counts"], "means": means, "squares": squares}
    return state | add_prefix(fit, "fit2.") | statistics


def _migrate_rate_learner(old: Mapping[str, Any], template: Any) -> tuple[Entries, Entries]:
    channel_state, is_asked = np.asarray(old["channel_state"]), bool(old["asked"][0])
    protocol = {"channel_states": channel_state[None], "directions": old["direction"]}
    template.reset_state(len(channel_state))
    if "anchors" in old:  # Algorithms 4 and 5
        state = {key: old[key] for key in old.keys() - {"asked", "direction", "channel_state"}}
        return protocol | _count_asks(old["spent"], is_asked, is_asked), state
    protocol |= {"rng": old["rng.words"], "until_refit": old["until_refit"]}
    if not len(channel_state):
        return protocol, {}
    state, told_count = select_prefix(old, "state."), 1
    if "lessons.times" in state and is_trusted(type(template.state)):
        state = _migrate_steps_and_slopes(_flatten_state(old))
        told_count = state["t"]
    protocol |= {"rng_before": old["words_before"], "magnitudes": old["magnitude"]}
    return protocol | _count_asks(told_count, is_asked, is_asked), _select_needed(state, template)


def _migrate_steps_and_slopes(state: Entries) -> Entries:
    """Keep the samples and the classes. The boundaries and the network are fitted to them."""
    state |= add_prefix(select_prefix(state, "lessons."), "doubtful.")
    for table in ("recent", "doubtful"):
        roots = state[f"{table}.levels"]  # of the magnitude over C
        state |= {
            f"{table}.levels": 2 * np.log(np.where(roots > 0, roots, 1)),
            f"{table}.shifts": np.zeros(len(roots)),
            f"{table}.chances": np.full(len(roots), 0.5),
        }
    return state | {
        "centres": [state["centre"]] * 2,
        "scales": [state["scale"]] * 2,
        "logged": [False] * len(state["scale"]),
        "kept": np.count_nonzero(state["doubtful.times"]),
        "since": 0,
    }
