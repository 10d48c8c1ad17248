"""Rate vectors, capacity regions, and the probability that a rate succeeds."""

import math
from typing import Any

import numpy as np

from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import Floats, copy_readonly
from netbandits.jit.dispatch import compile_inline

MAX_USERS = 64
MAX_DIRECTIONS = 1_000
NOISE = 0.1  # of Eq. (5)
_VOLUME_SAMPLES = 20_000
_MAX_DRAWS = 3_000
_MAX_REJECTIONS = 300  # consecutive ones, after which the accepted regions are discarded


@compile_inline
def compute_success_probability(magnitude: float, boundary: float) -> float:
    """Return Eq. (5), for a rate whose own direction leaves the region at `boundary`."""
    if magnitude == 0:
        return 1.0
    if magnitude <= boundary:
        return 1 - NOISE * magnitude / boundary
    return NOISE * (2 - magnitude / boundary) if magnitude < 2 * boundary else 0.0


def validate_directions(
    directions: Any, name: str = "directions", max_rows: int = MAX_DIRECTIONS
) -> Floats:
    """Return `directions` as a read-only (D, n) array of non-negative unit vectors."""
    array = validate_finite_array(name, directions)
    if array.ndim != 2 or not (0 < len(array) <= max_rows and array.shape[1] <= MAX_USERS):
        raise ValueError(
            f"{name} has shape {array.shape}; it must have a row per direction (at most "
            f"{max_rows:,}) and a column per user (at most {MAX_USERS})"
        )
    lengths = np.linalg.norm(array, axis=1)
    for row in np.flatnonzero(np.abs(lengths - 1) > 1e-6)[:1]:
        raise ValueError(
            f"direction {row} has length {lengths[row]:.7g}; each must be a unit vector, "
            "so divide it by its length"
        )
    for row in np.flatnonzero((array < -1e-12).any(axis=1))[:1]:
        raise ValueError(f"direction {row} has a negative entry; rates cannot be negative")
    return copy_readonly(array.clip(0))


def sample_unit_vectors(rng: np.random.Generator, size: int, n_users: int) -> Floats:
    """Draw `size` unit vectors, uniformly over the non-negative part of the sphere."""
    points = np.abs(rng.standard_normal((size, n_users)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def create_directions(rng: np.random.Generator, n_directions: int, n_users: int) -> Floats:
    """Return directions that are evenly spaced for two users, and random otherwise."""
    if n_users != 2:
        return sample_unit_vectors(rng, n_directions, n_users)
    angles = (np.arange(n_directions) + 0.5) / n_directions * math.pi / 2
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def sample_regions(
    rng: np.random.Generator, n_classes: int, n_users: int, separation: float
) -> Floats:
    """Draw regions {r >= 0 : A r <= 1} in the unit ball, and return A; shape (K, n, n).

    Rejection sampling enforces Assumption 2: a Monte Carlo estimate of the volume of each symmetric
    difference must exceed `separation` by three standard errors.
    """
    units = sample_unit_vectors(rng, _VOLUME_SAMPLES, n_users).T.copy()
    regions: list[Floats] = []
    volumes: list[Floats] = []  # along each unit vector, the fraction of the ball that is inside
    rejections = 0
    for _ in range(_MAX_DRAWS):
        facets = np.diag(rng.uniform(0.5, 2, n_users))
        facets += rng.random() * rng.random((n_users, n_users))
        loads = (facets @ units).max(axis=0)
        scale = 1 / (loads.min() * rng.uniform(0.4, 1))
        volume = (scale * loads) ** -n_users
        differences = (np.abs(volume - other) for other in volumes)
        if all(
            # The first test is implied by the second, and is cheaper.
            gap.mean() >= separation and gap.mean() - 3 * gap.std() / len(gap) ** 0.5 >= separation
            for gap in differences
        ):
            regions.append(scale * facets)
            volumes.append(volume)
            rejections = 0
            if len(regions) == n_classes:
                return np.array(regions)
        elif (rejections := rejections + 1) == _MAX_REJECTIONS:
            # The regions accepted so far may be incompatible with any further one.
            regions, volumes, rejections = [], [], 0
    raise ValueError(
        f"no {n_classes} regions for {n_users} users that differ by separation (λ) = "
        f"{separation:g} were found in {_MAX_DRAWS:,} draws; it is too large, so lower it"
    )
