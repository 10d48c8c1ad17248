"""Multiplicative noise with mean 1 on a link's value."""

import math
from typing import NamedTuple

import numpy as np

from netbandits.core.validation import format_value, validate_number
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted

_UNBOUNDED_FACTOR = 1e200  # finite, so that its product with a value of 0 is not NaN


@mark_trusted
class Noise(NamedTuple):
    """The product of log-normal, Pareto and spike noise; `MarkovLinks` gives the parameters."""

    is_enabled: bool
    jitter: float
    tail: float  # 0 for no Pareto noise
    spike_probability: float
    spike_factor: float

    def sample_factor(self, rng: RandomStream) -> float:
        """Draw the factor for one value."""
        factor = math.exp(self.jitter * (rng.normal() - self.jitter / 2)) if self.jitter else 1.0
        if self.tail:
            factor *= (1 - 1 / self.tail) * (1 - rng.uniform()) ** (-1 / self.tail)
        if self.spike_probability:
            is_spike = rng.uniform() < self.spike_probability
            factor *= self.compute_base_factor() * (self.spike_factor if is_spike else 1)
        return factor

    def compute_base_factor(self) -> float:
        """Return the factor between spikes, which makes the mean 1."""
        return 1 / (1 + self.spike_probability * (self.spike_factor - 1))

    def is_continuous(self) -> bool:
        return bool(self.jitter or self.tail)

    def compute_bounds(self) -> tuple[float, float]:
        """Return the lower and upper bounds of the factor."""
        base = self.compute_base_factor()
        return (
            (0.0, _UNBOUNDED_FACTOR) if self.is_continuous() else (base, base * self.spike_factor)
        )

    def format_arguments(self) -> str:
        """Format the parameters as arguments of `MarkovLinks`."""
        tail = f", tail={self.tail:g}" if self.tail else ""
        spikes = f", spikes=({self.spike_probability:g}, {self.spike_factor:g})"
        return f"jitter={self.jitter:g}{tail}{spikes if self.spike_probability else ''}"


def create_noise(jitter: float, tail: float | None, spikes: tuple[float, float] | None) -> Noise:
    """Validate the noise arguments of `MarkovLinks`, and return their `Noise`."""
    if spikes is not None and np.array(spikes, object).shape != (2,):
        raise ValueError(
            f"spikes is {format_value(spikes)}; give (chance, factor), such as (0.01, 100)"
        )
    probability, factor = (0.0, 1.0) if spikes is None else spikes
    parameters = (
        validate_number("jitter", jitter, 0, 5),
        0.0 if tail is None else validate_number("tail", tail, 1.01, 1e6),
        validate_number("the chance of a spike", probability, 0, 1),
    )
    factor = validate_number("a spike's factor", factor, 1, 1e12)
    return Noise(any(parameters), *parameters, factor if probability else 1.0)
