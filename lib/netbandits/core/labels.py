"""Join labelled data, such as a dict or a pandas Series, to the names of links or users."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from netbandits.core.validation import format_items


def is_labelled(values: Any, names: Sequence[Hashable] = ()) -> bool:
    """Whether `values` is a mapping, or a Series or DataFrame whose labels must be respected.

    The default index 0, 1, 2, ... is only an order, unless `names` are those numbers in another
    order.
    """
    if not hasattr(values, "items"):
        return False
    if isinstance(values, Mapping):
        return True
    numbers = list(range(len(values.keys())))
    return list(values.keys()) != numbers or (list(names) != numbers and set(names) == set(numbers))


def align_users(values: Any, users: Sequence[Hashable], what: str) -> Any:
    """Return labelled `values` as a list in the order of `users`; unlabelled ones as they are."""
    if not is_labelled(values, users):
        return values
    items = [item for _, item in values.items()]
    return [items[index] for index in _match_users(list(values.keys()), users, what)]


def _match_users(labels: Sequence[Hashable], users: Sequence[Hashable], what: str) -> list[int]:
    """Return the index in `labels` of each of `users`, comparing them as text.

    Users that are only numbered have no names to match, so labels that are not numbers are taken
    in their order, unless they end in numbers that are out of order.
    """
    indices = {str(label).strip(): index for index, label in enumerate(labels)}
    names = [str(user).strip() for user in users]
    if len(labels) == len(users) and indices.keys() == set(names) and len(indices) == len(users):
        return [indices[name] for name in names]
    suffixes = [int(match[0]) for label in indices if (match := re.search(r"\d+$", label))]
    is_in_order = not any(map(str.isdigit, indices)) and suffixes == sorted(suffixes)
    if list(users) == list(range(len(labels))) and is_in_order:
        return list(range(len(users)))
    raise ValueError(
        f"{what} is labelled {format_items(labels)}, but the users are {format_items(users)}; "
        "label it by user, or pass a plain array in the users' order"
    )
