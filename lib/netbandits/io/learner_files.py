"""A learner's file: a snapshot, with a JSON header that names its policy and its problem."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from netbandits.core.persistence import PathLike
from netbandits.core.validation import format_items
from netbandits.io.arguments import UsageError, decode_argument, encode_argument, get_stored_name
from netbandits.io.atomic import open_atomic
from netbandits.io.snapshots import VERSION, resume_learner
from netbandits.jit.arrays import Arrays

FORMAT = "netbandits learner"
MAX_FILE_BYTES = 2**33  # unpacked; the default learner on the most links allowed needs 5.3 GB

_CORRUPT_FILE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def can_save(policy: Any) -> bool:
    """Return whether a file can name the class of `policy`."""
    return get_stored_name(policy) is not None


def save_learner(learner: Any, path: PathLike) -> None:
    """Write `learner` to `path`, atomically."""
    if not can_save(learner.policy):
        raise TypeError(
            f"{type(learner.policy).__name__} is not a built-in policy, and a learner file holds "
            "no code; store learner.snapshot() and pass it to a new learner's restore()"
        )
    header = {
        "format": FORMAT,
        "version": VERSION,
        "policy": encode_argument(learner.policy, "policy"),
        "problem": {k: encode_argument(v, k) for k, v in learner.get_problem().items()},
    }
    with open_atomic(path) as file:
        np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **learner.snapshot())
        _check_size(file)  # so that no file is replaced by one that cannot be loaded


def load_learner(path: PathLike, actions: Any = None, **user_code: Any) -> Any:
    """Read a learner that ``learner.save`` wrote. Nothing in the file is run.

    Parameters
    ----------
    actions
        Your own action set, for the learner to use. It must be the one that was saved, with its
        links in the same order.
    user_code
        A file cannot hold your own code, so pass that again under the name that it was given by:
        ``classifier=``, ``oracle=`` or ``L=``.
    """
    user_code = {name: code for name, code in user_code.items() if code is not None}
    cause = "is truncated, damaged or not a netbandits learner"
    with Path(path).expanduser().open("rb") as file:
        try:
            header, snapshot = _read_file(file)
            if user_code:
                cause = f"cannot be loaded with this {' and '.join(user_code)}"
            return resume_learner(*_decode_header(header, actions, user_code), snapshot)
        except UsageError as error:
            raise ValueError(f"{path} {error}") from None
        except _CORRUPT_FILE_ERRORS as error:
            raise ValueError(f"{path} {cause} ({type(error).__name__}: {error})") from None


def _check_size(file: BinaryIO) -> None:
    size = sum(item.file_size for item in zipfile.ZipFile(file).infolist())
    if size > MAX_FILE_BYTES:
        raise UsageError(
            f"exceeds the limit of {MAX_FILE_BYTES:,} unpacked bytes for a learner file: {size:,}"
        )


def _read_file(file: BinaryIO) -> tuple[dict[str, Any], Arrays]:
    _check_size(file)
    file.seek(0)
    snapshot = dict(np.load(file, allow_pickle=False))
    header = json.loads(snapshot.pop("header").item())
    snapshot.pop("policy", None)  # that is for `restore`; here the header gives the policy
    if header["format"] != FORMAT:
        raise ValueError("it has another format's header")
    if header["version"] > VERSION:
        raise UsageError(f"has format version {header['version']}; upgrade netbandits")
    return header, snapshot


def _decode_header(
    header: dict[str, Any], actions: Any, user_code: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return the policy, and the arguments of its `start`."""
    used_names: set[str] = set()
    code = {"oracle": getattr(actions, "function", None)} | user_code
    problem = {k: decode_argument(v, code, used_names) for k, v in header["problem"].items()}
    policy = decode_argument(header["policy"], code, used_names)
    if unused := sorted(user_code.keys() - used_names):
        raise UsageError(f"has no use for {format_items(unused)}; leave that out")
    if actions is None:
        return policy, problem
    saved: Any = problem.get("actions")
    if not isinstance(actions, type(saved)) or actions.get_identity() != saved.get_identity():
        raise UsageError(
            "was not saved with these actions: their kind, links, order of links or weights "
            "differ. Leave actions= out, and find the saved ones in learner.actions"
        )
    return policy, problem | {"actions": actions}
