"""Reconstruct a convex region from its boundary in a few directions, as Tariq et al. propose.

A capacity region is convex and downward closed. So the downward-closed hull of the points known to
be inside is an inner bound. An outer bound follows because that hull, extended by a new boundary
point, must exclude every point known to be outside.
"""

import numpy as np
lazy from scipy import optimize, sparse
lazy from scipy.spatial import KDTree

from netbandits.jit.arrays import Floats

_DIRECTION_TOLERANCE = 1e-6  # a unit vector this close to a declared direction is that direction
# An estimate exceeds the hull by at most this fraction per radian to the nearest declared
# direction: between declared directions, and beyond the outermost ones.
_INTERPOLATION_SLOPE, _EXTRAPOLATION_SLOPE = 1.2, 4.0
_MIN_RELATIVE_RATE = 1e-7  # the solver cannot distinguish much smaller rates from 0
_LP_BATCH_ENTRIES = 10_000  # per linear program, to balance start-up cost against solving time


def reconstruct_boundaries(
    directions: Floats, boundaries: Floats, units: Floats, max_rate: float
) -> Floats:
    """Return the boundary's estimate, lower bound and upper bound along `units`; shape (3, rows).

    `boundaries`, of shape (3, D), holds the same three along the declared `directions`.
    """
    estimate_points, low_points, high_points = boundaries[:, :, None] * directions
    distances, nearest = KDTree(directions).query(units)
    result = boundaries[:, nearest].astype(float)
    rows = np.flatnonzero(distances >= _DIRECTION_TOLERANCE)
    estimates = _compute_inner_bounds(estimate_points, units[rows])
    lows = _compute_inner_bounds(low_points, units[rows])
    for row, unit, estimate, low in zip(rows, units[rows], estimates, lows, strict=True):
        high = max(min(_compute_outer_bound(low_points, high_points, unit), max_rate), estimate)
        if len(unit) == 2:  # the outer bound is exact for a polygon, and close for a curve
            is_between = directions[:, 0].min() < unit[0] < directions[:, 0].max()
            slope = _INTERPOLATION_SLOPE if is_between else _EXTRAPOLATION_SLOPE
            outer = max(_compute_outer_bound(estimate_points, estimate_points, unit), estimate)
            estimate = min(outer, estimate * (1 + slope * distances[row]), high)
        result[:, row] = estimate, min(low, estimate), high
    return result


def _compute_inner_bounds(points: Floats, units: Floats) -> Floats:
    """Return the boundary of the downward-closed hull of `points` along each of `units`."""
    bounds, scale = np.zeros(len(units)), points.max()
    unserved_users = points.max(axis=0) <= _MIN_RELATIVE_RATE * scale
    rows = np.flatnonzero(~units[:, unserved_users].any(axis=1))
    batch_size = _LP_BATCH_ENTRIES // points.size + 1
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        # Minimise the total time in which time sharing between the points delivers each unit.
        rates = sparse.kron(sparse.eye(len(batch)), points.T / scale)
        times = optimize.linprog(np.ones(rates.shape[1]), -rates, -units[batch].ravel()).x
        bounds[batch] = scale / times.reshape(len(batch), -1).sum(axis=1)
    return bounds


def _compute_outer_bound(inside: Floats, outside: Floats, unit: Floats) -> float:
    """Return the least boundary along `unit` that would put a point of `outside` in the region."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # The boundary point would dominate the outside point.
        bound = np.where(outside > 0, outside / unit, 0).max(axis=1).min()
        if len(unit) == 2:  # or the outside point would lie between it and a point of `inside`
            origins = np.concatenate([inside, np.diag(inside.max(axis=0))])[:, None]
            rays = outside - origins
            normal = np.array([unit[1], -unit[0]])
            ray_multiples = -(origins @ normal) / (rays @ normal)
            crossings = origins @ unit + ray_multiples * (rays @ unit)
            bound = crossings[(ray_multiples > 1) & (crossings > 0)].min(initial=bound)
    return float(bound)
