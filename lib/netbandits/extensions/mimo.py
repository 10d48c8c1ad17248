"""Zero-forcing MU-MIMO: the physical problem that motivates Tariq et al."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from netbandits.baselines.rates.zero_forcing import compute_shared_power_boundary
from netbandits.core.validation import (
    validate_finite_array,
    validate_integer,
    validate_number,
    validate_positive,
)
from netbandits.jit.arrays import Floats, Generator, OptionalArrayLike, Seed, copy_readonly
from netbandits.jit.dispatch import compile_native
from netbandits.papers.tariq2019.channels import Channels
from netbandits.papers.tariq2019.learner import MAX_STATE_DIM
from netbandits.papers.tariq2019.regions import (
    MAX_DIRECTIONS,
    MAX_USERS,
    NOISE,
    compute_success_probability,
    create_directions,
    validate_directions,
)

_MAX_CANDIDATE_RATES = 100


@compile_native
def _fill_boundaries(gains: Floats, units: Floats, boundaries: Floats) -> None:
    """Write each slot's boundary along its row of `units`."""
    for t in range(len(gains)):
        boundaries[t] = compute_shared_power_boundary(gains[t], units[t])


@compile_native
def _compute_best_reward(boundaries: Floats) -> float:
    """Return the highest total reward of one rate over slots with these sorted `boundaries`."""
    best, n_candidates = 0.0, min(len(boundaries), _MAX_CANDIDATE_RATES)
    for i in range(n_candidates):
        rate, reward = boundaries[i * len(boundaries) // n_candidates], 0.0
        for boundary in boundaries:
            reward += rate * compute_success_probability(rate, boundary)
        best = max(best, reward)
    return best


class MuMimo(Channels):
    """A base station that zero-forces its users, and shares its power among them.

    In each slot user i has a Rayleigh channel h_i and a random path loss. Zero-forcing leaves it
    the SNR g_i = 1 / [(H H*)^-1]_ii, so the region is Σ (2^r_i - 1) / g_i <= 1, in bit/s/Hz.
    Feedback follows Eq. (5). The channel state is quantised: first each user's own SNR |h_i|² in
    dB, then the share g_i / |h_i|² of it that zero-forcing keeps.

    With more users than antennas, a direction's nonzero entries are the users served, and only they
    are zero-forced. The state's SNRs are then followed by the share that each pair of users would
    keep, in the order (0, 1), (0, 2), ..., (1, 2), ...

    Parameters
    ----------
    n_directions
        10 by default. With more users than antennas, each user alone has one, and each larger set
        that can be served has an equal part of the rest, rounded down, or three by default.
    snr_db, path_loss_db
        A user's mean SNR is uniform over a range of `path_loss_db`, centred on `snr_db`.
    snr_step_db, share_bits
        The resolution of the feedback.
    channels
        Complex channel matrices, shape (..., users, antennas), to sample from instead of Rayleigh
        fading and path loss. They are scaled to a mean SNR of `snr_db`.
    interference_db
        Lowers every SNR by this much, without changing the channel state.
    ceiling_db
        Distortion in the radio, which adds noise in proportion to the signal: each g_i becomes
        1 / (1 / g_i + 1 / ceiling). Shannon's formula on the reported SNRs is then wrong.
    """

    def __init__(
        self,
        n_users: int = 2,
        n_antennas: int = 2,
        n_directions: int | None = None,
        seed: Seed = 0,
        snr_db: float = 15.0,
        path_loss_db: float = 20.0,
        snr_step_db: float = 2.0,
        share_bits: int = 3,
        channels: OptionalArrayLike = None,
        interference_db: float = 0.0,
        ceiling_db: float | None = None,
    ) -> None:
        self.channels = None if channels is None else _normalise_channels(channels)
        if self.channels is not None:
            n_users, n_antennas = self.channels.shape[1:]
        self.n_users = validate_integer("n_users", n_users, high=MAX_USERS)
        self.n_antennas = validate_integer("n_antennas", n_antennas, high=1024)
        self.selects = self.n_users > self.n_antennas
        self.snr_db = validate_number("snr_db", snr_db, -50, 100)
        self.path_loss_db = validate_number("path_loss_db", path_loss_db, 0, 100)
        self.snr_step_db = validate_positive("snr_step_db", snr_step_db)
        self.share_bits = validate_integer("share_bits", share_bits, 0, 32)
        self.interference_db = validate_number("interference_db", interference_db, -100, 100)
        self.ceiling_db = (
            None if ceiling_db is None else validate_number("ceiling_db", ceiling_db, -50, 100)
        )
        self.state_dim = math.comb(self.n_users + 1, 2) if self.selects else 2 * self.n_users
        if self.state_dim > MAX_STATE_DIM:
            raise ValueError(
                f"n_users is {n_users}; with more users than antennas, the limit is 31"
            )
        if n_directions is not None:
            n_directions = validate_integer("n_directions", n_directions, high=MAX_DIRECTIONS)
        rng = np.random.default_rng(seed)
        self.directions = validate_directions(
            _create_subset_directions(rng, n_directions, self.n_users, self.n_antennas)
            if self.selects
            else create_directions(rng, n_directions or 10, self.n_users)
        )
        # `reach` clips at `max_rate`, which is 10% above the largest boundary in a sample.
        self.max_rate = np.inf
        gains = self.sample(rng, 4096)[1]
        units = self.directions[np.arange(len(gains)) % len(self.directions)]
        self.max_rate = float(1.1 * self.reach(gains, units).max())

    def __repr__(self) -> str:
        source = "Rayleigh" if self.channels is None else f"{len(self.channels):,} given"
        return f"MuMimo({self.n_users} × {self.n_antennas}, {source} channels, {self.snr_db:g} dB)"

    def sample(self, rng: Generator, size: int) -> tuple[Floats, Floats]:
        """Draw channel states, and their SNRs g_i or, if users are selected, Gram matrices."""
        level_db = np.full((size, self.n_users), self.snr_db)
        if self.channels is None:
            parts = rng.standard_normal((size, self.n_users, 2 * self.n_antennas))
            fading = parts.view(complex) / np.sqrt(2 * self.n_antennas)
            level_db += self.path_loss_db * rng.uniform(-0.5, 0.5, level_db.shape)
        else:
            fading = self.channels[rng.integers(len(self.channels), size=size)]
        gram = np.einsum("tia,tja->tij", fading, fading.conj()) + 1e-12 * np.eye(self.n_users)
        powers = np.einsum("tii->ti", gram).real
        gains = 10 ** ((level_db - self.interference_db) / 10)
        if self.selects:
            i, j = np.triu_indices(self.n_users, 1)
            shares = 1 - np.abs(gram[:, i, j]) ** 2 / (powers[:, i] * powers[:, j])
            hidden = gram * np.sqrt(gains[:, :, None] * gains[:, None])
        else:
            projected = _compute_zero_forcing_gains(gram)
            shares, hidden = projected / powers, self._apply_distortion(projected * gains)
        snr_db = np.round((level_db + 10 * np.log10(powers)) / self.snr_step_db) * self.snr_step_db
        n_bins = 2**self.share_bits
        quantised_shares = (np.floor(shares * n_bins).clip(0, n_bins - 1) + 0.5) / n_bins
        return np.hstack([snr_db, quantised_shares]), hidden

    def _apply_distortion(self, gains: Floats) -> Floats:
        """Return the SNRs after the distortion that `ceiling_db` sets."""
        return gains if self.ceiling_db is None else 1 / (1 / gains + 10 ** (-self.ceiling_db / 10))

    def reach(self, hidden: Floats, units: Floats) -> Floats:
        """Return each slot's boundary along its row of `units`, up to `max_rate`."""
        gains = self._compute_served_gains(hidden, units) if self.selects else hidden
        boundaries = np.empty(len(hidden))
        _fill_boundaries(gains, np.ascontiguousarray(units), boundaries)
        return np.minimum(boundaries, self.max_rate)

    def _compute_served_gains(self, grams: np.ndarray, units: Floats) -> Floats:
        """Return the SNRs if only users with a rate are zero-forced; 0 if they exceed antennas."""
        gains, bitmasks = np.zeros(units.shape), (units > 0) @ 2 ** np.arange(self.n_users)
        for bitmask in np.unique(bitmasks):
            rows = np.flatnonzero(bitmasks == bitmask)[:, None]
            users = np.flatnonzero(units[rows[0, 0]] > 0)
            if len(users) <= self.n_antennas:
                blocks = grams[rows[..., None], users[:, None], users]
                gains[rows, users] = self._apply_distortion(_compute_zero_forcing_gains(blocks))
        return gains

    def feedback_limit(self, size: int = 500_000, seed: int = 0) -> float:
        """Estimate the share of the genie's reward that the best rate for each state earns.

        Rates are fitted and scored on the same `size` channels, so the estimate is biased upwards,
        strongly so when there are nearly as many distinct states as channels.
        """
        rewards, genie_reward = self._compute_best_rewards(size, seed)
        return rewards.sum() / genie_reward

    def service_limit(self, weights: ArrayLike, size: int = 500_000, seed: int = 0) -> float:
        """Estimate the mean weighted rate of the best direction and rate for each state.

        It is biased upwards, as `feedback_limit` is.
        """
        direction_weights = self.directions @ validate_finite_array("weights", weights)
        rewards, _ = self._compute_best_rewards(size, seed)
        return (direction_weights[:, None] * rewards).max(axis=0).sum() / size

    def _compute_best_rewards(self, size: int, seed: int) -> tuple[Floats, float]:
        """Return the best total reward by direction and distinct state, and the genie's total."""
        states, hidden = self.sample(np.random.default_rng(seed), size)
        state_indices = np.unique(states, axis=0, return_inverse=True)[1].ravel()
        offsets = np.cumsum(np.bincount(state_indices))[:-1]
        rewards, genie_reward = [], 0.0
        for unit in self.directions:
            boundaries = self.reach(hidden, np.tile(unit, (size, 1)))
            groups = np.split(boundaries[np.lexsort((boundaries, state_indices))], offsets)
            rewards.append([_compute_best_reward(group) for group in groups])
            genie_reward += (1 - NOISE) * boundaries.sum()
        return np.array(rewards), genie_reward


def _compute_zero_forcing_gains(grams: np.ndarray) -> Floats:
    """Return the reciprocal of the diagonal of each Gram matrix's inverse."""
    powers = np.einsum("tii->ti", grams).real
    if powers.shape[1] == 2:  # the closed form takes a tenth of the time
        return (powers - np.abs(grams[:, 0, 1:]) ** 2 / powers[:, ::-1]).clip(1e-300)
    return powers if powers.shape[1] == 1 else 1 / np.einsum("tii->ti", np.linalg.inv(grams)).real


def _create_subset_directions(
    rng: Generator, n_directions: int | None, n_users: int, n_antennas: int
) -> Floats:
    """Return a direction for each user alone, and some for each larger set that can be served."""
    sizes = range(2, n_antennas + 1)
    n_sets = sum(math.comb(n_users, size) for size in sizes)
    per_set = 3 if n_directions is None else max((n_directions - n_users) // max(n_sets, 1), 1)
    if n_users + per_set * n_sets > (n_directions or MAX_DIRECTIONS):
        raise ValueError(
            f"{n_users} users on {n_antennas} antennas need {n_users + n_sets:,} directions at "
            f"least; give fewer users, or n_directions= from that to {MAX_DIRECTIONS:,}"
        )
    blocks = [np.eye(n_users)]
    for size in sizes:
        for users in itertools.combinations(range(n_users), size):
            blocks.append(np.zeros((per_set, n_users)))
            blocks[-1][:, users] = create_directions(rng, per_set, size)
    return np.concatenate(blocks)


def _normalise_channels(channels: ArrayLike) -> np.ndarray:
    """Validate `channels`; return shape (matrices, users, antennas), with a mean row power of 1."""
    array = np.asarray(channels)
    if array.ndim < 3 or not array.size:
        raise ValueError(f"channels has shape {array.shape}; it must be (..., users, antennas)")
    real, imaginary = (validate_finite_array("channels", part) for part in (array.real, array.imag))
    matrices = real + 1j * imaginary
    power = (np.abs(matrices) ** 2).sum(axis=-1).mean()
    if power == 0:
        raise ValueError("channels is all zeros; its mean power must be positive")
    return copy_readonly(matrices.reshape(-1, *array.shape[-2:]) / np.sqrt(power), complex)
