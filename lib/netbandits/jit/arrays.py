"""Array types, and the kinds of array that a compiled state is made of."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Record = NDArray[Any]
type Arrays = dict[str, NDArray[Any]]
type AnyArray = NDArray[Any]
type OptionalArrayLike = ArrayLike | None
type Generator = np.random.Generator
type Seed = int | np.random.SeedSequence | None

_PADDING_BYTES = 128  # two cache lines, which processors fetch together


def allocate_padded(
    shape: int | tuple[int, ...], value: Any = 0, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """Return an array of `value` that shares no cache line, to avoid false sharing by threads."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    margin = _PADDING_BYTES // np.dtype(dtype).itemsize + 1
    array = np.zeros(size + 2 * margin, dtype)[margin : margin + size].reshape(shape)
    array[...] = value
    return array


def allocate_record(**initial: Any) -> Record:
    """Return named, mutable scalars for compiled code: ``state.scalars[0].t += 1``.

    Small float arrays may be among them. The compiler then knows their sizes and that they do not
    overlap, and so can vectorize loops over them.
    """
    fields = [
        (name, "f8" if isinstance(value, float | np.ndarray) else "i8", getattr(value, "shape", ()))
        for name, value in initial.items()
    ]
    return allocate_padded(1, tuple(initial.values()), np.dtype((np.record, fields), align=True))


def get_record_fields(record: Record, *names: str) -> Arrays:
    """Return some fields of `record` by name, each as a writable view with one entry."""
    return {name: record[name] for name in names}


def copy_readonly(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a read-only copy of `values`."""
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def allocate_indices(values: ArrayLike, limit: int) -> Ints:
    """Return indices below `limit`. Compiled code does not check them, so loading a state does."""
    return allocate_padded(np.shape(values), values, np.dtype(np.int64, metadata={"limit": limit}))
