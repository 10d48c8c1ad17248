"""A policy or an action set as JSON: the name of its class, and its arguments."""

import json
from typing import Any

import numpy as np

from netbandits.core import persistence
from netbandits.core.policy import Serializable
from netbandits.core.validation import format_value

_CODE_ARGUMENTS = ("classifier", "oracle", "L")  # which may hold the user's own code
# Any value of these could once be saved, and it acted by its truth.
_UNVALIDATED_FLAGS = {"triple", "logarithmic"}


class UsageError(ValueError):
    """The file is intact, but this call cannot load it."""


def get_stored_name(value: Any) -> str | None:
    """Return the name that a file gives the class of `value`; None unless it is built in."""
    name = type(value).__name__
    for family, namespace in persistence.namespaces.items():
        if isinstance(value, Serializable) and getattr(namespace, name, None) is type(value):
            return f"{family}.{name}"
    return None


def describe_policy(policy: Any) -> str:
    """Return JSON with the class of `policy`, and with its arguments if it is built in."""

    def encode_value(value: Any) -> Any:
        if isinstance(value, Serializable):
            return {type(value).__name__: value.get_arguments() if get_stored_name(value) else {}}
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else "user code"

    return json.dumps(policy, default=encode_value, skipkeys=True)


def encode_argument(value: Any, name: str) -> Any:
    """Return the argument `name` as a JSON value. A user's code becomes a placeholder."""
    match value.tolist() if isinstance(value, np.ndarray | np.generic) else value:
        case (None | bool() | int() | float() | str()) as scalar:
            return scalar
        case list(items):
            return [encode_argument(item, name) for item in items]
        case tuple(items):
            return {"tuple": [encode_argument(item, name) for item in items]}
        case dict(mapping):
            return {"items": [encode_argument(pair, name) for pair in mapping.items()]}
        case _ if class_name := get_stored_name(value):
            arguments = {k: encode_argument(v, k) for k, v in value.get_arguments().items()}
            return {"class": class_name, "arguments": arguments}
        case _ if name in _CODE_ARGUMENTS:
            return {"own": name, "type": type(value).__name__}
    raise TypeError(
        f"{name} holds a {type(value).__name__}, which a learner file cannot store; "
        "name nodes and links with strings, numbers or tuples of them"
    )


def decode_argument(value: Any, user_code: dict[str, Any], used_names: set[str]) -> Any:
    """Invert `encode_argument`. Placeholders are filled from `user_code`, and noted as used."""
    match value:
        case list():
            return [decode_argument(item, user_code, used_names) for item in value]
        case {"tuple": items}:
            return tuple(decode_argument(items, user_code, used_names))
        case {"items": pairs}:
            return dict(decode_argument(pairs, user_code, used_names))
        case {"own": name}:
            used_names.add(name)
            return _validate_user_code(name, user_code.get(name), value["type"])
        case dict():
            arguments = {
                key: bool(item)
                if key in _UNVALIDATED_FLAGS
                else decode_argument(item, user_code, used_names)
                for key, item in value["arguments"].items()
            }
            return _get_class(value["class"]).from_arguments(**arguments)
    return value


def _validate_user_code(name: str, code: Any, saved_type: str) -> Any:
    if code is None:
        raise UsageError(
            f"was saved with your own {name} ({saved_type}); pass it again, as "
            f"load_learner(path, {name}=...)"
        )
    if not (callable(code) or name == "classifier"):
        raise UsageError(
            f"was saved with a function as {name}, but got {name}={format_value(code)}"
        )
    return code


def _get_class(stored_name: str) -> type[Serializable]:
    family, name = stored_name.split(".")
    found = getattr(persistence.namespaces[family], name)
    if not (isinstance(found, type) and issubclass(found, Serializable)):
        raise ValueError(f"{stored_name} is not a policy, a schedule or an action set")
    return found
