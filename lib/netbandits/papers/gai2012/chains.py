"""Finite Markov chains. `transitions` is one (S, S) matrix, or a stack or a dict of them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netbandits.core.labels import is_labelled
from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import Floats


def two_state(p01: ArrayLike, p10: ArrayLike) -> Any:
    """Return transition matrices (..., 2, 2) from the probabilities of 0 → 1 and 1 → 0.

    If either is labelled by link, as a dict or a Series is, the result is a dict of matrices.
    """
    columns: Any = p01, p10
    labelled = [column for column in columns if is_labelled(column)]
    if labelled:
        labels = list(labelled[0].keys())
        if len(set(labels)) < len(labels) or set(labelled[-1].keys()) != set(labels):
            raise ValueError("p01 and p10 must have the same labels, each of them once")
        p01, p10 = (
            [column[label] for label in labels] if hasattr(column, "keys") else column
            for column in columns
        )
    p01, p10 = np.broadcast_arrays(
        validate_finite_array("p01", p01), validate_finite_array("p10", p10)
    )
    matrices = np.stack([np.stack([1 - p01, p01], -1), np.stack([p10, 1 - p10], -1)], -2)
    return dict(zip(labels, matrices, strict=True)) if labelled else matrices


def convert_matrices(transitions: Any) -> Floats:
    """Return `transitions` as a finite array, stacking the values of a dict."""
    matrices = list(transitions.values()) if isinstance(transitions, dict) else transitions
    return validate_finite_array("transitions", matrices)


def stationary_distribution(transitions: ArrayLike) -> Floats:
    """Return the distribution π with π P = π; shape (..., S)."""
    matrices = convert_matrices(transitions)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"transitions has shape {matrices.shape}; it must be (..., S, S)")
    check_rows(matrices.reshape(-1, *matrices.shape[-2:]), "chain {}".format, "transitions")
    identity = np.eye(matrices.shape[-1])
    # Building P - I from the off-diagonal entries avoids cancellation when the diagonal is near 1.
    off_diagonal = matrices * (1 - identity)
    generator = off_diagonal - identity * off_diagonal.sum(-1, keepdims=True)
    system = np.swapaxes(generator, -1, -2).copy()
    system[..., -1, :] = 1  # Σ π = 1 replaces one redundant balance equation
    solution = np.linalg.solve(system, identity[-1]).clip(0)
    return solution / solution.sum(-1, keepdims=True)


def check_rows(rows: Floats, format_link: Callable[[int], str], name: str) -> None:
    """Raise unless every row of `rows`, of shape (n_links, n_rows, S), is a distribution.

    The error names the link by ``format_link(index)``, and the argument by `name`.
    """
    sums = rows.sum(-1)
    checks = (
        (np.isnan(sums), "has NaN; probabilities must be finite"),
        ((rows < 0).any(-1), "has a negative entry, or its others pass 1; each lies from 0 to 1"),
        (np.abs(sums - 1) > 1e-6, "sums to {:.7g}; each row must sum to 1"),
    )
    for is_invalid, message in checks:
        if is_invalid.any():
            link, row = np.argwhere(is_invalid)[0]
            location = f"{format_link(link)}, row {row} of {name}"
            raise ValueError(f"{location} {message.format(sums[link, row])}")


def check_ergodic(transitions: Floats, n_states: ArrayLike, names: Sequence[Hashable]) -> None:
    """Raise unless each chain, on its first `n_states` states, is irreducible and aperiodic."""
    size = transitions.shape[-1]
    is_state = np.arange(size) < np.reshape(n_states, (-1, 1))
    is_pair = is_state[:, :, None] & is_state[:, None, :]
    # P is irreducible if a power of P + I is positive, and also aperiodic if a power of P is.
    checks = (
        (np.eye(size), "reducible: state {1} cannot be reached from state {0}"),
        (0, "periodic: it returns to a state only at multiples of some period"),
    )
    for self_loops, message in checks:
        reachable = (transitions + self_loops > 0).astype(np.float32)
        for _ in range(2 * size.bit_length()):  # by Wielandt's bound, the power S² is enough
            if (reachable[is_pair] > 0).all():
                break
            reachable = np.minimum(reachable @ reachable, 1)
        for link, *states in np.argwhere(is_pair & (reachable == 0))[:1]:
            raise ValueError(
                f"the chain of link {names[link]!r} is {message.format(*states)}; "
                "each chain must be irreducible and aperiodic"
            )
