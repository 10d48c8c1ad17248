"""Estimate the range and scale of the values of all links, so that the policy needs no units."""

from typing import NamedTuple

import numpy as np

from netbandits.jit.arrays import Arrays, Record, allocate_record
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.state_types import mark_trusted

_PRIOR_VARIANCE_RATIO = 0.09  # a link's prior variance over the squared mean difference
_SCALE_SAMPLE_COUNT = 32  # initial plays of each link that enter the mean difference


@mark_trusted
class ValueScale(NamedTuple):
    """Statistics of the values of all links together.

    Attributes
    ----------
    sign
        1 for rewards, -1 for costs. A value times `sign` is a *gain*.
    scalars
        `minimum` and `maximum` of the values; `best_link`, which first had the best value;
        `is_bounded`, whether another link has equalled it; `is_multivalued`, whether there have
        been more than two distinct values; and `mean_difference`, the mean absolute difference
        between consecutive unequal values, with its `difference_count` and `previous_value`.
    """

    sign: int
    scalars: Record

    def update(self, link: int, value: float, play_count: int) -> None:
        """Add a `value` of `link`, which has been played `play_count` times before."""
        scalars = self.scalars[0]
        best_value = scalars.maximum if self.sign > 0 else scalars.minimum
        if self.sign * value > self.sign * best_value:
            scalars.best_link, scalars.is_bounded = link, False
        elif value == best_value and link != scalars.best_link:
            scalars.is_bounded = True  # two links share a limit, such as 1 for a delivered packet
        scalars.is_multivalued |= is_third_value(value, scalars.minimum, scalars.maximum)
        scalars.minimum, scalars.maximum = min(scalars.minimum, value), max(scalars.maximum, value)
        if (
            play_count < _SCALE_SAMPLE_COUNT or scalars.difference_count < _SCALE_SAMPLE_COUNT
        ) and value != scalars.previous_value:
            if not np.isnan(scalars.previous_value):
                scalars.difference_count += 1
                scalars.mean_difference += (
                    abs(value - scalars.previous_value) - scalars.mean_difference
                ) / scalars.difference_count
            scalars.previous_value = value

    def get_max_magnitude(self) -> float:
        """Return the largest absolute value observed, or 0 before the first."""
        return max(self.scalars[0].maximum, -self.scalars[0].minimum, 0.0)

    def compute_prior_variance(self) -> float:
        """Return the prior estimate of any link's variance."""
        scalars = self.scalars[0]
        scale = scalars.mean_difference if scalars.difference_count else self.get_max_magnitude()
        return _PRIOR_VARIANCE_RATIO * scale**2 if scale > 0 else 1.0

    def has_nonnegative_costs(self) -> bool:
        """Return whether the values are costs and none has been negative."""
        return self.sign < 0 and self.scalars[0].minimum >= 0

    def get_state_dict(self) -> Arrays:
        return {
            "lowest": self.scalars["minimum"],
            "highest": self.scalars["maximum"],
            "best_link": self.scalars["best_link"],
            "bounded": self.scalars["is_bounded"],
            "many": self.scalars["is_multivalued"],
            "previous": self.scalars["previous_value"],
            "differences": self.scalars["difference_count"],
            "typical": self.scalars["mean_difference"],
        }


@compile_inline
def is_third_value(value: float, minimum: float, maximum: float) -> bool:
    """Return whether `minimum`, `maximum` and `value` are three distinct values."""
    return (minimum < maximum) & (value != minimum) & (value != maximum)


def create_value_scale(sign: int) -> ValueScale:
    """Return the statistics of no values."""
    scalars = allocate_record(
        minimum=np.inf,
        maximum=-np.inf,
        best_link=0,
        is_bounded=0,
        is_multivalued=0,
        previous_value=np.nan,
        difference_count=0,
        mean_difference=0.0,
    )
    return ValueScale(sign, scalars)
