"""A compiled state's learned arrays, by name.

A built-in state lists them in ``get_state_dict()``. Its keys are part of the file format, so they
stay when a field is renamed. A state with arrays that derive from them also defines
``load_state_dict(state_dict)``. Of a user's state, every writable array is kept under its path.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netbandits.core.validation import format_items
from netbandits.jit.arrays import Arrays
from netbandits.jit.state_types import is_state, is_trusted


def get_state_dict(state: Any) -> Arrays:
    """Return the live arrays of `state` that a snapshot keeps."""
    state_dict: Arrays = {}
    for path, _, arrays in _iter_parts(state):
        state_dict |= add_prefix(arrays, path)
    return state_dict


def load_state_dict(state: Any, state_dict: Arrays) -> None:
    """Copy `state_dict` into a new `state`. If it is refused, `state` must be discarded."""
    if unexpected := sorted(state_dict.keys() - get_state_dict(state).keys()):
        raise ValueError(f"the snapshot is of another policy: it has {format_items(unexpected)}")
    for path, part, arrays in _iter_parts(state):
        if hasattr(part, "load_state_dict"):
            part.load_state_dict(select_prefix(state_dict, path))
        else:
            copy_arrays(add_prefix(arrays, path), state_dict)


def _iter_parts(state: Any, path: str = "") -> Iterator[tuple[str, Any, Arrays]]:
    """Yield each built-in state in `state` and each other writable array: path, part, arrays."""
    if is_trusted(type(state)):
        yield path, state, getattr(state, "get_state_dict", dict)()
        return
    for name, value in state._asdict().items():
        if is_state(value):
            yield from _iter_parts(value, f"{path}{name}.")
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            yield path + name, value, {"": value}


def add_prefix(arrays: Mapping[str, Any], prefix: str) -> Arrays:
    """Return `arrays` with `prefix` before each key."""
    return {prefix + key: array for key, array in arrays.items()}


def select_prefix(arrays: Mapping[str, Any], prefix: str) -> Arrays:
    """Return the arrays whose keys start with `prefix`, keyed without it."""
    keys = [key for key in arrays if key.startswith(prefix)]
    return {key.removeprefix(prefix): np.asarray(arrays[key]) for key in keys}


def copy_arrays(targets: Arrays, sources: Mapping[str, Any]) -> None:
    """Fill each of `targets` from the source with its key, shape and dtype.

    The fields of a record are matched by position, so that they can be renamed.
    """
    if missing := sorted(targets.keys() - sources.keys()):
        raise ValueError(f"the snapshot is of another policy: it lacks {format_items(missing)}")
    for key, target in targets.items():
        source = sources[key]
        if _get_layout(source) != _get_layout(target):
            raise ValueError(
                f"{key}: expected shape {target.shape} and dtype {target.dtype}, got "
                f"{source.shape} and {source.dtype}; use the saved policy and in_flight"
            )
        limit = target.dtype.metadata["limit"] if target.dtype.metadata else None
        if limit is not None and ((source < 0) | (source >= limit)).any():
            raise ValueError(f"{key} is out of range: expected indices from 0 to {limit - 1}")
        target[...] = source


def _get_layout(array: np.ndarray) -> tuple[Any, ...]:
    return array.shape, [array.dtype[name] for name in array.dtype.names or ()] or array.dtype
