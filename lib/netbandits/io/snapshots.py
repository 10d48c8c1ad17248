"""A snapshot: a learner's state as named arrays.

``learned.*`` is its state dict, and ``turn.*`` its random stream, its clock and its pending asks.
``problem`` and ``policy`` identify what it can be restored into.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from netbandits.core.learner import Learner
from netbandits.core.policy import NEVER
from netbandits.core.state_dict import add_prefix, copy_arrays, select_prefix
from netbandits.core.validation import format_items, format_value
from netbandits.io.arguments import describe_policy
from netbandits.jit.arrays import Arrays, allocate_indices, get_record_fields
lazy from netbandits.io.format_1 import migrate_format_1

VERSION = 2


def create_snapshot(learner: Learner) -> Arrays:
    """Return ``learner.snapshot()``."""
    arrays = {
        "version": np.array(VERSION),
        "problem": np.frombuffer(_hash_problem(learner), np.uint8),
        "policy": np.frombuffer(describe_policy(learner.policy).encode(), np.uint8),
    }
    arrays |= add_prefix(_get_protocol_arrays(learner), "turn.")
    arrays |= add_prefix(learner.get_state_dict(), "learned.")
    # The copies have no dtype metadata, which NumPy's file format cannot store.
    return {
        key: array.astype(array.dtype.str if array.dtype.metadata else array.dtype)
        for key, array in arrays.items()
    }


def restore_snapshot(learner: Learner, snapshot: Mapping[str, Any]) -> None:
    """Load `snapshot` into `learner`, or raise and leave it unchanged."""
    if not isinstance(snapshot, Mapping):
        raise TypeError(f"restore takes what snapshot() gave, not {format_value(snapshot)}")
    resume_learner(learner.policy, learner.get_problem(), snapshot)  # which may fail half-way
    _load_snapshot(learner, snapshot)


def resume_learner(policy: Any, problem: dict[str, Any], snapshot: Mapping[str, Any]) -> Learner:
    """Return a learner of `policy` that continues from `snapshot`."""
    learner = policy.start(**problem, seed=0)
    _load_snapshot(learner, snapshot)
    return learner


def _load_snapshot(learner: Learner, snapshot: Mapping[str, Any]) -> None:
    if "version" not in snapshot:
        snapshot = migrate_format_1(snapshot, learner.policy.start(**learner.get_problem()))
    _check_compatible(learner, snapshot)
    saved = select_prefix(snapshot, "turn.")
    learner.reset_state(saved.get("channel_states", np.empty(0)).shape[-1])
    arrays = _get_protocol_arrays(learner)
    if unexpected := sorted(saved.keys() - arrays.keys()):
        raise ValueError(f"the snapshot is of another policy: it has {format_items(unexpected)}")
    # A snapshot without `held.*` keys has no feedback in its reorder buffer.
    copy_arrays(arrays, add_prefix(select_prefix(arrays, "held."), "held.") | saved)
    learner.asks, learner.has_undone_ask = arrays["asks"].item(), arrays["taken_back"].item()
    pending = sorted((ask, row) for row, ask in enumerate(arrays["waiting"].tolist()) if ask >= 0)
    learner.set_pending_rows(dict(pending))
    learner.load_state_dict(select_prefix(snapshot, "learned."))


def _check_compatible(learner: Learner, snapshot: Mapping[str, Any]) -> None:
    if snapshot["version"] > VERSION:
        raise ValueError(
            f"the snapshot has format version {snapshot['version']}; upgrade netbandits"
        )
    if np.asarray(snapshot["problem"], np.uint8).tobytes() != _hash_problem(learner):
        raise ValueError(
            "the snapshot is of another problem: its links, their order or their weights differ "
            "from this learner's, or its directions, max_rate or table of rates do"
        )
    if "policy" in snapshot:  # older snapshots do not name it
        saved = np.asarray(snapshot["policy"], np.uint8).tobytes().decode()
        if json.loads(saved) != json.loads(policy := describe_policy(learner.policy)):
            raise ValueError(
                f"the snapshot is of another policy, {saved:.200}; this is {policy:.200}"
            )


def _hash_problem(learner: Learner) -> bytes:
    return hashlib.sha256(learner.get_identity().encode()).digest()


def _get_protocol_arrays(learner: Learner) -> Arrays:
    """Return the arrays under ``turn.``. The first three are copies, and the others are live."""
    compiled, ask_numbers = learner.compiled, np.full(learner.in_flight, -1)
    ask_numbers[list(learner.pending_rows.values())] = list(learner.pending_rows)
    return {
        "asks": allocate_indices([learner.asks], NEVER),
        "waiting": ask_numbers,
        "taken_back": np.array([learner.has_undone_ask]),
        "rng": compiled.rng_state,
        "rng_before": compiled.previous_rng_state,
        "slots": compiled.requests.slots,
        **get_record_fields(compiled.context.clock, "slot", "until_refit"),
        **learner.get_request_arrays(),
    }
