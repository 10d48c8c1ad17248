"""Set node positions and link lengths from a graph's attributes."""

import math
import re

import networkx as nx

from netbandits.io.readers.headers import normalize_header

LENGTH_NAMES = ("length", "dist", "distance", "km")
_KM_PER_UNIT = {"km": 1.0, "m": 0.001, "mi": 1.609344, "miles": 1.609344}
_EARTH_RADIUS_KM = 6371.0


def get_km_per_unit(header: str) -> float:
    """Return the size in km of the unit in a header such as "Length (m)"; 1 if it has none."""
    words = re.sub(r"[\W_]+", " ", header.casefold()).split()[1:] or ["km"]
    if words[-1] not in _KM_PER_UNIT:
        raise ValueError(f"column {header!r} is in an unknown unit; give lengths in km")
    return _KM_PER_UNIT[words[-1]]


def add_geography(graph: nx.MultiGraph) -> None:
    """Set each node's ``pos``, as (longitude, latitude), and each link's ``length`` in km."""
    positions = {}
    for node, data in graph.nodes(data=True):
        fields = {str(key).casefold(): value for key, value in data.items()}
        position = [fields.get(name, fields.get(name[:3])) for name in ("longitude", "latitude")]
        if None not in position:
            data["pos"] = positions[node] = tuple(map(float, position))  # type: ignore[arg-type]
    for u, v, data in graph.edges(data=True):
        keys = [k for k in data if normalize_header(k) in LENGTH_NAMES and data[k] is not None]
        if keys:
            key = "length" if "length" in keys else keys[0]
            data["length"] = float(data[key]) * get_km_per_unit(key)
            if not 0 <= data["length"] < math.inf:
                raise ValueError(f"link {(u, v)} has the length {data[key]!r}")
        elif u in positions and v in positions:
            data["length"] = _compute_distance(*map(math.radians, positions[u] + positions[v]))


def _compute_distance(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> float:
    """Return the great-circle distance in km between two points in radians, by haversines."""
    longitude_term = math.cos(lat_a) * math.cos(lat_b) * math.sin((lon_b - lon_a) / 2) ** 2
    haversine = math.sin((lat_b - lat_a) / 2) ** 2 + longitude_term
    return 2 * _EARTH_RADIUS_KM * math.asin(min(haversine, 1) ** 0.5)
