"""Compile plain Python with Numba, with a disk cache keyed by a fingerprint of the code.

With ``NUMBA_DISABLE_JIT=1`` nothing is compiled, and the same functions are interpreted.
"""

import contextlib
import functools
import gc
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import extending

from netbandits.jit.fingerprint import compute_fingerprint
from netbandits.jit.state_types import (
    ALLOCATING_OPTIONS,
    INLINE_OPTIONS,
    NO_ALLOCATION_OPTIONS,
    BoxedState,
    describe_type,
    get_numba_type,
    is_state,
    is_trusted,
)

JIT_DISABLED = bool(numba.config.DISABLE_JIT)
_COMPILE_LOCK = threading.RLock()


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call this plain function, which must not allocate."""
    return extending.register_jitable(**INLINE_OPTIONS)(function)


class NativeFunction:
    """A function compiled on first use for each signature of numbers, arrays and states."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._entry_points: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.bind(*arguments)(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def bind(self, *arguments: Any) -> Callable[..., Any]:
        """Return the entry point for the types of `arguments`. For speed, it checks no types."""
        if JIT_DISABLED:  # machine code does not warn of overflow or division by zero
            return np.errstate(all="ignore")(self._function)
        descriptors = tuple(map(describe_type, arguments))
        if descriptors not in self._entry_points:
            with _COMPILE_LOCK, _disable_garbage_collection():
                if descriptors not in self._entry_points:
                    self._entry_points[descriptors] = self._compile(
                        tuple(map(get_numba_type, descriptors))
                    )
        return self._entry_points[descriptors]

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        """Load the machine code for `signature` from the disk cache, or compile it."""
        unboxed_types = [getattr(numba_type, "dtype", numba_type) for numba_type in signature]
        classes = [cls for unboxed in unboxed_types for cls in getattr(unboxed, "classes", ())]
        source: Any = self._function
        copy = types.FunctionType(source.__code__, source.__globals__, source.__name__)
        # Numba names cache files after the function and detects edits only in its file. One name
        # per version of the code and signature also stops two processes from mixing up entries.
        version = compute_fingerprint(
            source, classes, str(signature), self._options, get_numba_type, np.__version__
        )
        copy.__qualname__ = f"{source.__name__}_{version}"
        compiled = numba.njit(nogil=True, **self._options)(copy)
        try:
            if all(map(is_trusted, classes)):
                compiled.enable_caching()
            return compiled.compile(signature)
        except RuntimeError, OSError:  # no cache directory is writable, or the disk is full
            return numba.njit(nogil=True, **self._options)(copy).compile(signature)


@contextlib.contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Suspend the cyclic garbage collector, which otherwise takes a tenth of compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_native(function: Callable[..., Any]) -> NativeFunction:
    """Compile a function that Python calls and that does not allocate."""
    return NativeFunction(function, NO_ALLOCATION_OPTIONS)


def compile_numeric(function: Callable[..., Any]) -> NativeFunction:
    """Compile a function that Python calls and that may allocate, and reorder its sums."""
    return NativeFunction(
        function, ALLOCATING_OPTIONS | {"fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    )


def box_state(state: Any) -> Any:
    """Return an array whose one element is `state`, for a function that Python calls in every slot.

    Numba converts every array of a state on every call, which takes longer than a slot's work. A
    boxed state is converted only once.
    """
    if JIT_DISABLED:
        return [state]
    box = np.zeros(_count_words(state), np.int64).view(BoxedState)
    box.state = state  # this reference also keeps its arrays alive
    _write_state(box, state)
    return box


def _count_words(value: Any) -> int:
    """Return twice the 64-bit words that Numba needs: per array, five plus shape and strides."""
    return 1 + sum(map(_count_words, value)) if is_state(value) else 10 + 4 * np.ndim(value)


@compile_native
def _write_state(box: Any, state: Any) -> None:
    box[0] = state
