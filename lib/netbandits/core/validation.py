"""Validation of arguments, with errors that name the parameter, the value and the remedy."""

import math
import numbers
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from netbandits.jit.arrays import Floats

MAX_VALUE = 1e100  # so that sums, squares and products stay finite

_SHORT_REPR = reprlib.Repr(maxlevel=2, maxstring=80, maxother=80)


def _is_in_range(value: Any, low: float, high: float) -> bool:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_real and math.isfinite(value) and low <= value <= high


def validate_integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int in [low, high]. A float such as 1e6 is accepted."""
    if not _is_in_range(value, low, high) or value != int(value):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {int(high):,}"
        raise ValueError(f"{name} is {format_value(value)}; it must be a whole number {span}")
    return int(value)


def validate_number(name: str, value: Any, low: float, high: float = MAX_VALUE) -> float:
    """Return `value` as a finite float in [low, high]."""
    if not _is_in_range(value, low, high):
        raise ValueError(
            f"{name} is {format_value(value)}; it must be a number from {low:g} to {high:g}"
        )
    return float(value)


def validate_positive(name: str, value: Any, high: float = MAX_VALUE) -> float:
    """Return `value` as a finite float in (0, high]."""
    if isinstance(value, numbers.Real) and float(value) <= 0:
        raise ValueError(f"{name} is {format_value(value)}; it must be positive")
    return validate_number(name, value, 0, high)


def validate_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool. Text is refused, since "no" would count as true."""
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} is {format_value(value)}; it must be True or False")
    return bool(value)


def validate_outcome(name: str, value: Any) -> bool:
    """Return whether a transmission succeeded, from a bool, a number or an array of one."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        text = "NaN" if array.dtype.kind == "f" and np.isnan(array).any() else format_value(value)
        raise ValueError(f"{name} is {text}; it must be True or False, or 1 or 0")
    return bool(array.item())


def validate_finite_array(name: str, values: Any, or_infinite: bool = False) -> Floats:
    """Return a float copy of `values`, which must be within ±`MAX_VALUE`, or else infinite."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex; give real and imaginary parts as separate entries")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of real numbers: {error!s:.200}"
        ) from None
    is_valid = np.abs(array) <= MAX_VALUE
    if or_infinite:
        is_valid |= np.isinf(array)
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        text = f"{array[*index]:g}".replace("nan", "NaN")
        allowed = "infinite, or" if or_infinite else "finite, and"
        raise ValueError(f"{name}{index or ''} is {text}; it must be {allowed} within ±1e100")
    return array


def format_items(items: Iterable[Any], max_count: int = 6) -> str:
    """Return the first `max_count` of `items`, for a message."""
    listed = list(items)
    remainder = f" and {len(listed) - max_count:,} more" if len(listed) > max_count else ""
    return ", ".join(map(format_value, listed[:max_count])) + remainder


def format_value(value: Any) -> str:
    """Return ``repr(value)``, truncated for a message."""
    return _SHORT_REPR.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
