"""Convert a user's selection of links to a boolean mask."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netbandits.core.labels import is_labelled
from netbandits.core.validation import format_value, validate_flag
from netbandits.jit.arrays import Bools
lazy from netbandits.papers.gai2012.actions.names import locate_links


def convert_to_mask(actions: Any, links: Any, name: str) -> Bools:
    """Return a boolean for each link of `actions`. `name` is used in errors.

    `links` is a collection of link names, or a mask. A mask is keyed by link name, or is in link
    order and has the type bool. Numbers in a list are names, since [0, 1] would be ambiguous.
    """
    has_boolean_dtype = getattr(getattr(links, "dtype", None), "kind", "") == "b"
    if isinstance(links, Mapping) or (has_boolean_dtype and is_labelled(links, actions.links)):
        entries = actions.align(links, name)
        return np.array([validate_flag(f"an entry of {name}", entry) for entry in entries])
    if not isinstance(links, np.ndarray) or not links.ndim:
        is_collection = isinstance(links, Iterable) and not isinstance(links, str)
        links = list(links) if is_collection else [links]
    if len(links) and (
        getattr(links, "dtype", None) == np.bool_
        or all(isinstance(entry, bool | np.bool_) for entry in links)
    ):
        if np.shape(links) != (actions.n_links,):
            raise ValueError(
                f"{name} has shape {np.shape(links)}; give one entry per link: {actions.n_links}"
            )
        return np.asarray(links)
    labels = [tuple(label) if isinstance(label, list | np.ndarray) else label for label in links]
    try:
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} is {format_value(labels)}, which repeats a name")
        return locate_links(actions, labels, name, allow_extra=False, allow_missing=True) >= 0
    except ValueError as error:
        raise ValueError(f"{error}; give link names, or a mask of True and False") from None
