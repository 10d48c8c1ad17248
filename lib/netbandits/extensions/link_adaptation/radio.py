"""One radio link with a table of rates, whose SNR fades or follows a recording."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from netbandits.core.blocks import BLOCK_SLOTS, BlockEpisode
from netbandits.core.environment import Environment, MetricsAccumulator
from netbandits.core.loop import LearnerState, PendingRequests
from netbandits.core.validation import (
    format_value,
    validate_finite_array,
    validate_flag,
    validate_integer,
    validate_number,
    validate_positive,
)
from netbandits.extensions.link_adaptation.table import (
    MAX_REPORT_AGE,
    NR_RATES,
    TablePolicy,
    compute_shannon_db,
    sort_rows_by_rate,
    validate_gaps,
    validate_rates,
)
from netbandits.jit.arrays import Floats, Generator, Ints, allocate_padded, copy_readonly
from netbandits.jit.dispatch import compile_native, compile_numeric
from netbandits.jit.random_stream import create_stream
from netbandits.jit.state_types import is_trusted, mark_trusted

_WAVE_COUNT = 32  # that add up to one branch's fading
_SPEED_OF_LIGHT = 299_792_458  # m/s
_MIN_LOG_ODDS = -36.0  # below which a probability is lost in rounding

#: From the number of a block's first_slot slot to the SNR of each of its slots, in dB.
type SnrPath = Callable[[int], Floats]


@dataclass(eq=False, kw_only=True)
class RadioLink(Environment):
    """A block at a given rate succeeds with probability 1 / (1 + exp(-margin / width_db)), where
    the margin is the slot's SNR, less Shannon's limit for that rate, less `gap_db`.

    Regret is against a genie that knows each slot's SNR. ACKs are delayed or lost by `simulate`.

    Parameters
    ----------
    rates
        In bit/s/Hz; 5G's by default.
    gap_db
        One number, or one for each row. A gap of 100 makes a rate that always fails.
    report_age
        How many slots old a report of the SNR is. With None, there are no reports.
    report_every
        The slots from one report to the next. Between them, the policy is given None.
    report_noise_db
        The standard deviation of a report's error.
    """

    rates: Sequence[float] = NR_RATES
    gap_db: float | Sequence[float] = 2.0
    width_db: float = 0.3
    report_age: int | None = 1
    report_every: int = 1
    report_noise_db: float = 0.0

    action_type = TablePolicy.action_type

    def __post_init__(self) -> None:
        self.rates = validate_rates(self.rates)
        self.gap_db = validate_gaps(self.gap_db, self.rates)
        self.width_db = validate_positive("width_db", self.width_db)
        if self.report_age is not None:
            self.report_age = validate_integer("report_age", self.report_age, 0, MAX_REPORT_AGE)
        self.report_every = validate_integer("report_every", self.report_every, high=10**12)
        self.report_noise_db = validate_number("report_noise_db", self.report_noise_db, 0, 100)

    def sample_snr_path(self, rng: Generator) -> SnrPath:
        """Return one random sample path of the SNR."""
        raise NotImplementedError

    def check(self, policy: Any, horizon: int) -> None:
        super().check(policy, horizon)
        if isinstance(policy, TablePolicy) and policy.rates != self.rates:
            name = type(policy).__name__
            raise ValueError(f"{name} has another table than the link; use {name}(env.rates)")
        is_table_policy = isinstance(policy, TablePolicy)
        if is_table_policy and self.report_age not in (
            None,
            getattr(policy, "report_age", self.report_age),
        ):
            raise ValueError(
                f"the link's reports are {self.report_age} slots old, but {type(policy).__name__} "
                f"has report_age={policy.report_age}; give it the same"
            )

    def is_native(self, policy: Any) -> bool:
        return isinstance(policy, TablePolicy) and is_trusted(type(policy.build(create_stream(0))))

    def start_learner(self, policy: Any, **options: Any) -> Any:
        self.check(policy, 0)
        return policy.start(**options)

    def start_episode(
        self, seed: int, policy: Any = None, **recording_options: Any
    ) -> RadioEpisode:
        return RadioEpisode(self, seed, **recording_options)


@dataclass(eq=False)
class FadingLink(RadioLink):
    """Rayleigh fading with Clarke's Doppler spectrum, as a sum of waves. See `RadioLink`.

    Parameters
    ----------
    snr_db
        The mean SNR.
    speed
        In m/s.
    branches
        The SNR is the mean of this many independent fades, as over antennas or a wide band.
    """

    snr_db: float = 15.0
    speed: float = 3.0
    _: KW_ONLY
    branches: int = 1
    carrier_hz: float = 3.5e9
    slot_seconds: float = 0.5e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.snr_db = validate_number("snr_db", self.snr_db, -200, 200)
        self.speed = validate_number("speed", self.speed, 0, _SPEED_OF_LIGHT)
        self.branches = validate_integer("branches", self.branches, high=256)
        self.carrier_hz = validate_positive("carrier_hz", self.carrier_hz)
        self.slot_seconds = validate_positive("slot_seconds", self.slot_seconds)

    def sample_snr_path(self, rng: Generator) -> SnrPath:
        shape = self.branches, _WAVE_COUNT
        # The Doppler frequency, in cycles per slot.
        doppler = self.speed * self.carrier_hz / _SPEED_OF_LIGHT * self.slot_seconds
        angles = np.pi * (np.arange(_WAVE_COUNT) + rng.random(shape)) / _WAVE_COUNT
        phase_steps, phases = 2 * np.pi * doppler * np.cos(angles), 2 * np.pi * rng.random(shape)

        def get_snrs_db(first_slot: int) -> Floats:
            power, block_phases = np.zeros(BLOCK_SLOTS), phase_steps * first_slot + phases
            _add_waves(
                np.cos(block_phases),
                np.sin(block_phases),
                np.cos(phase_steps),
                np.sin(phase_steps),
                power,
            )
            return self.snr_db + 10 * np.log10(power / phase_steps.size)

        return get_snrs_db


@compile_numeric
def _add_waves(x: Floats, y: Floats, cos: Floats, sin: Floats, power: Floats) -> None:
    """Add up each branch's waves (x, y) in each slot, and rotate each by its own angle."""
    for branch in range(len(x)):
        for t in range(len(power)):
            real = imaginary = 0.0
            for wave in range(_WAVE_COUNT):
                a, b, c, s = x[branch, wave], y[branch, wave], cos[branch, wave], sin[branch, wave]
                real, imaginary = real + a, imaginary + b
                x[branch, wave], y[branch, wave] = a * c - b * s, a * s + b * c
            power[t] += real**2 + imaginary**2


@dataclass(eq=False)
class RecordedLink(RadioLink):
    """Your own series of SNRs in dB, one for each slot. See `RadioLink`.

    A horizon past its end is refused, unless `loop` is True.
    """

    snr_db: Any
    loop: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        series, self.loop = (
            validate_finite_array("snr_db", self.snr_db),
            validate_flag("loop", self.loop),
        )
        if series.shape not in ((series.size,), (series.size, 1)) or not series.size:
            raise ValueError(f"snr_db has shape {series.shape}; give one SNR for each slot")
        self.snr_db = copy_readonly(series.ravel())

    def check(self, policy: Any, horizon: int) -> None:
        super().check(policy, horizon)
        if horizon > len(self.snr_db) and not self.loop:
            raise ValueError(
                f"the horizon is {horizon:,} slots, but snr_db has {len(self.snr_db):,}; "
                "shorten it, or pass loop=True"
            )

    def sample_snr_path(self, rng: Generator) -> SnrPath:
        return lambda first_slot: self.snr_db[
            (first_slot + np.arange(BLOCK_SLOTS)) % len(self.snr_db)
        ]


@mark_trusted
class RadioSlots(NamedTuple):
    """The compiled part of a `RadioEpisode`: a block of slots, drawn in advance."""

    metrics: MetricsAccumulator
    rates: Floats
    thresholds_db: Floats
    descending_rows: Ints
    width_db: float
    snrs_db: Floats
    reports: Floats
    uniforms: Floats
    failure_count: Floats  # (1,)

    def write_context(self, learner: LearnerState, row: int) -> None:
        learner.requests.observations[row, 0] = self.reports[
            self.metrics.scalars[0].t % BLOCK_SLOTS
        ]

    def write_feedback(self, requests: PendingRequests, row: int) -> None:
        requests.feedback[row, 0] = self.play_slot(requests.indices[row, 0])

    def compute_probability(self, row: int, snr_db: float) -> float:
        log_odds = (snr_db - self.thresholds_db[row]) / self.width_db
        return 1 / (1 + math.exp(-log_odds)) if log_odds > _MIN_LOG_ODDS else 0.0

    def play_slot(self, row: int) -> bool:
        index, genie_reward = self.metrics.scalars[0].t % BLOCK_SLOTS, 0.0
        snr_db = self.snrs_db[index]
        for other in self.descending_rows:
            if self.rates[other] <= genie_reward:
                break
            genie_reward = max(
                genie_reward, self.rates[other] * self.compute_probability(other, snr_db)
            )
        probability = self.compute_probability(row, snr_db)
        ack = self.uniforms[index] < probability
        self.metrics.add_slot(self.rates[row] * probability, self.rates[row], genie_reward)
        self.failure_count[0] += not ack
        if len(self.metrics.log):
            self.metrics.add_log_row(snr_db, self.rates[row], 1.0 * ack)
        return ack


@compile_native
def _play_slot(slots: RadioSlots, row: int) -> bool:
    return slots.play_slot(row)


class RadioEpisode(BlockEpisode):
    """One sample path of a `RadioLink`."""

    columns: ClassVar = {"t": np.int64, "snr_db": np.float64, "rate": np.float64, "success": bool}

    def __init__(self, env: RadioLink, seed: int, **recording_options: Any) -> None:
        super().__init__(env, **recording_options)
        self._rng = np.random.default_rng(seed)
        self._get_snrs_db = env.sample_snr_path(self._rng)
        self._delayed_reports = np.full(env.report_age or 0, np.nan)
        self._row_by_rate = {rate: row for row, rate in enumerate(env.rates)}
        self.compiled = RadioSlots(
            metrics=self.metrics,
            rates=copy_readonly(env.rates),
            thresholds_db=copy_readonly(compute_shannon_db(env.rates) + env.gap_db),
            descending_rows=sort_rows_by_rate(env.rates),
            width_db=env.width_db,
            snrs_db=allocate_padded(BLOCK_SLOTS),
            reports=allocate_padded(BLOCK_SLOTS, np.nan),
            uniforms=allocate_padded(BLOCK_SLOTS),
            failure_count=allocate_padded(1),
        )
        self.prepare_batch()

    def _draw_block(self) -> None:
        env, block = self._env, self.compiled
        block.snrs_db[:] = self._get_snrs_db(self.drawn_count)
        block.uniforms[:] = self._rng.random(BLOCK_SLOTS)
        if env.report_age is not None:
            measured = block.snrs_db + env.report_noise_db * self._rng.standard_normal(BLOCK_SLOTS)
            if env.report_every > 1:
                measured[(self.drawn_count + np.arange(BLOCK_SLOTS)) % env.report_every > 0] = (
                    np.nan
                )
            reports = np.append(self._delayed_reports, measured)
            block.reports[:], self._delayed_reports = np.split(reports, [BLOCK_SLOTS])

    def get_observation(self) -> tuple[float | None]:
        self.prepare_batch()
        report = self.compiled.reports.item(self.t % BLOCK_SLOTS)
        return (None if math.isnan(report) else report,)

    def step(self, action: Any) -> bool:
        rate = validate_finite_array("the policy's rate", action)
        if rate.size != 1 or rate.item() not in self._row_by_rate:
            raise ValueError(
                f"the policy's rate is {format_value(action)}; it must be one of env.rates"
            )
        self.prepare_batch()
        return bool(self._play_slot(self.compiled, self._row_by_rate[rate.item()]))

    @functools.cached_property
    def _play_slot(self) -> Callable[[RadioSlots, int], bool]:
        return _play_slot.bind(self.compiled, 0)

    def summary(self) -> dict[str, float]:
        slot_count = max(self.t, 1)
        return {
            "goodput": self.metrics.scalars[0].reward / slot_count,
            "error_rate": self.compiled.failure_count[0] / slot_count,
        }
