"""The base class of all policies."""

import dataclasses
from typing import Any, ClassVar

NEVER = 2**62  # a number of slots that no run reaches


class Serializable:
    """An object that a learner file stores as its class name and its arguments."""

    def get_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `from_arguments`."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Any:
        return cls(**arguments)


class Policy(Serializable):
    """An immutable description of how to choose.

    Each family of policies adds `start`, which creates a learner, and `build`, which creates that
    learner's compiled state.
    """

    #: What the policy chooses, such as "links" or "rates". An environment must have the same.
    action_type: ClassVar[str]
    #: Whether it can choose again before feedback arrives, and learn feedback in any order.
    takes_late_feedback = False

    def refit(self, state: Any) -> int:
        """Update `state` in plain Python, and return the number of `tell`s until the next call."""
        return NEVER

    def summary(self, state: Any) -> dict[str, float]:
        """Return a few numbers about a learner's `state`, for ``results.runs``."""
        return {}

    def _set_fields(self, **values: Any) -> None:
        """Replace fields of a frozen dataclass by their validated values."""
        for name, value in values.items():
            object.__setattr__(self, name, value)
