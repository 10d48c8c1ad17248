"""Call a user's Python function from compiled code."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numba

from netbandits.jit.arrays import Floats, allocate_padded
from netbandits.jit.state_types import ALLOCATING_OPTIONS, mark_trusted


@mark_trusted
class Callback(NamedTuple):
    """A handle to a Python function, with buffers for its argument and its result."""

    key: int
    inputs: Floats
    outputs: Floats

    def call(self) -> int:
        """Call the function on `inputs`, write its result to `outputs`, and return its length."""
        return _call_in_object_mode(self.key)


class _Registry(dict[int, Any]):
    """The function and the buffers of each live `Callback`, by its key."""

    def __reduce__(self) -> Any:  # the entries must not affect the fingerprint of compiled code
        return _Registry, ()


_REGISTRY = _Registry()


def create_callback(
    function: Callable[[Floats], Any], input_size: int, max_output_size: int
) -> Callback:
    """Wrap a function from an array to a sequence of at most `max_output_size` numbers."""
    inputs, outputs = allocate_padded(input_size), allocate_padded(max_output_size)
    _REGISTRY[id(inputs)] = function, weakref.ref(inputs), outputs
    weakref.finalize(inputs, _REGISTRY.pop, id(inputs))
    return Callback(id(inputs), inputs, outputs)


def _call_function(key: int) -> int:
    function, inputs_reference, outputs = _REGISTRY[key]
    numbers = function(inputs_reference())
    outputs[: len(numbers)] = numbers
    return len(numbers)


@numba.extending.register_jitable(**ALLOCATING_OPTIONS)
def _call_in_object_mode(key: int) -> int:
    with numba.objmode(size="int64"):
        size = _call_function(key)
    return size
