"""Let compiled code call the methods of a *state*: a NamedTuple of arrays, numbers and states.

Each class of state gets a Numba tuple type of its own, with its methods attached by
`overload_method`. The option `_nrt` below, and `inlining.py`, use Numba's private API.
"""

import functools
import inspect
import numbers
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

from netbandits.jit.fingerprint import compute_fingerprint
from netbandits.jit.inlining import InlineOnlyCompiler

#: Disables reference counting, which costs more than a slot's arithmetic, and so also allocation.
NO_ALLOCATION_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
ALLOCATING_OPTIONS = NO_ALLOCATION_OPTIONS | {"_nrt": True}
INLINE_OPTIONS = NO_ALLOCATION_OPTIONS | {"forceinline": True, "pipeline_class": InlineOnlyCompiler}
_BOUNDS_CHECKED_OPTIONS = ALLOCATING_OPTIONS | {"boundscheck": True, "forceinline": True}


def is_state(value: Any) -> bool:
    """Return whether `value` is a NamedTuple."""
    return isinstance(value, tuple) and hasattr(value, "_fields")


def mark_trusted[T](cls: type[T]) -> type[T]:
    """Mark a state class as tested.

    Its methods are compiled without reference counting or bounds checks and are cached on disk, and
    the actions that they choose are not validated.
    """
    cls._trusted = True  # type: ignore[attr-defined]
    return cls


def is_trusted(cls: type) -> bool:
    """Return whether `mark_trusted` was applied to `cls` itself; the mark is not inherited."""
    return "_trusted" in vars(cls)


class BoxedState(np.ndarray):
    """A buffer that compiled code types as an array of one state; see `dispatch.box_state`."""

    state: Any


def describe_type(value: Any, name: str = "") -> Any:
    """Return a hashable descriptor of the type of `value`. `name` is used in the error message.

    This is much faster than building the Numba type, which `get_numba_type` does on a cache miss.
    """
    if isinstance(value, BoxedState):
        return BoxedState, describe_type(value.state)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        layout = "C" if value.flags.c_contiguous else "A"
        return value.dtype, value.ndim, layout, not value.flags.writeable
    if is_state(value):
        cls = type(value)
        fields = [
            describe_type(item, f"{cls.__name__}.{key}") for key, item in value._asdict().items()
        ]
        # Numba freezes globals, so a user's class is compiled again if one that it reads changes.
        return cls, "" if is_trusted(cls) else compute_fingerprint(cls), *fields
    if isinstance(value, bool | np.bool_):
        return numba.boolean
    if isinstance(value, numbers.Real):
        return numba.int64 if isinstance(value, numbers.Integral) else numba.float64
    raise TypeError(
        f"{name} is a {type(value).__name__}; a compiled state holds only numbers, "
        "NumPy arrays, and NamedTuples of these"
    )


def get_numba_type(descriptor: Any) -> Any:
    """Return the Numba type for a descriptor from `describe_type`."""
    if not isinstance(descriptor, tuple):
        return descriptor
    if descriptor[0] is BoxedState:
        return numba.types.Array(get_numba_type(descriptor[1]), 1, "C")
    if isinstance(descriptor[0], np.dtype):
        return numba.types.Array(numba.from_dtype(descriptor[0]), *descriptor[1:])
    return _create_state_type(
        descriptor[0], descriptor[1], tuple(map(get_numba_type, descriptor[2:]))
    )


class StateType(numba.types.NamedTuple):
    """The Numba type of a state. `classes` lists its class and those of its nested states."""

    def __init__(self, cls: Any, version: str, fields: tuple[Any, ...]) -> None:
        super().__init__(fields, cls)
        self._arguments = cls, version, fields
        self.classes = [cls, *(inner for f in fields for inner in getattr(f, "classes", ()))]
        self.name = (
            f"{cls.__name__}_{compute_fingerprint(cls.__module__, version, str(fields))[:12]}"
        )

    def __bool__(self) -> bool:
        return True  # otherwise Numba treats a state with no fields as a missing `self`

    def __reduce__(self) -> Any:
        return _create_state_type, self._arguments


def _create_state_type(cls: type, version: str, fields: tuple[Any, ...]) -> StateType:
    return _register_type_class(cls, version)(cls, version, fields)


@functools.cache
def _register_type_class(cls: type, version: str) -> Any:
    """Return a subclass of `StateType` that has the methods of `cls`, one per `version`."""
    type_class = type(cls.__name__, (StateType,), {})
    extending.register_model(type_class)(extending.models.TupleModel)
    # A call would copy every array of the state, so methods are inlined.
    options = INLINE_OPTIONS if is_trusted(cls) else _BOUNDS_CHECKED_OPTIONS
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("__") and name not in ("_asdict", "_replace"):
            extending.overload_method(type_class, name, jit_options=options, strict=False)(
                _create_overload(method)
            )
    return type_class


def _create_overload(method: types.FunctionType) -> Callable[..., Any]:
    """Return a Numba overload that selects `method` for all argument types."""
    return functools.wraps(method)(lambda *arguments, **keywords: method)
