"""Outer-loop link adaptation (OLLA), the rule in deployed radios."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netbandits.baselines.rates.zero_forcing import compute_shared_power_boundary
from netbandits.core.validation import validate_flag, validate_number, validate_positive
from netbandits.jit.arrays import Arrays, Floats
from netbandits.jit.dispatch import compile_inline
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.tariq2019.policy import Policy

_MAX_OFFSET_DB = 40.0
_INVALID_SHARE_MESSAGE = (
    "OLLA reads a channel state of 2n entries as n SNRs and then n shares from 0 to 1; "
    "if the last n entries are not shares, use OLLA(shares=False)"
)


def compute_offset_steps(step_db: float, target: float) -> tuple[float, float]:
    """Return OLLA's steps up and down, which cancel when a fraction `target` of blocks fail."""
    return step_db * target / (1 - target), step_db


@compile_inline
def update_offset(
    offset: float, success: bool, steps: tuple[float, float], low: float, high: float
) -> float:
    """Return `offset` after OLLA's update by `steps`, (up, down), clipped to [`low`, `high`]."""
    return min(max(offset + (steps[0] if success else -steps[1]), low), high)


@mark_trusted
class OLLAState(NamedTuple):
    """An SNR offset for each direction."""

    directions: Floats
    max_rate: float
    has_shares: bool
    up_db: float
    down_db: float
    offsets_db: Floats  # (n_directions,)
    snrs: Floats  # (n_users,): scratch space, on a linear scale

    def choose(self, channel_state: Floats, direction: int) -> float:
        for user in range(len(self.snrs)):
            # The clipping here and below keeps every SNR positive and finite.
            snr_db = min(max(channel_state[user] + self.offsets_db[direction], -300), 300)
            self.snrs[user] = 10 ** (snr_db / 10)
            if self.has_shares:
                share = channel_state[len(self.snrs) + user]
                if not 0 <= share <= 1:
                    raise ValueError(_INVALID_SHARE_MESSAGE)
                self.snrs[user] *= max(share, 1e-30)
        return min(
            compute_shared_power_boundary(self.snrs, self.directions[direction]), self.max_rate
        )

    def learn(self, channel_state: Floats, direction: int, magnitude: float, success: bool) -> None:
        self.offsets_db[direction] = update_offset(
            self.offsets_db[direction],
            success,
            (self.up_db, self.down_db),
            -_MAX_OFFSET_DB,
            _MAX_OFFSET_DB,
        )

    def get_state_dict(self) -> Arrays:
        return {"offsets_db": self.offsets_db}


@dataclass(frozen=True)
class OLLA(Policy):
    """Outer-loop link adaptation on the users' SNRs, with an offset for each direction.

    The channel state is that of `MuMimo`: its first n entries are single-user SNRs in dB. The
    policy adds the offset, and sends the Shannon rates of those SNRs with the power shared.

    Parameters
    ----------
    target
        The fraction of slots that should fail. It sets the offset's increase after a success.
    step_db
        The offset's decrease after a failure.
    shares
        If True and the state has exactly 2n entries, each SNR is multiplied by its entry among the
        last n, which is the share of it that zero-forcing keeps.
    """

    target: float = 0.25
    step_db: float = 0.1
    shares: bool = True

    takes_late_feedback = True

    def __post_init__(self) -> None:
        self._set_fields(
            target=validate_number("target", self.target, 0.001, 0.999),
            step_db=validate_positive("step_db", self.step_db),
            shares=validate_flag("shares", self.shares),
        )

    @classmethod
    def from_arguments(cls, **arguments: Any) -> OLLA:
        """Rebuild a saved policy. Format 1 has no `shares`, and its policy read none."""
        return cls(**{"shares": False} | arguments)

    def build(
        self, directions: Floats, max_rate: float, state_dim: int, rng: RandomStream
    ) -> OLLAState:
        n_users = directions.shape[1]
        if state_dim < n_users:
            raise ValueError(
                f"OLLA needs a channel state that starts with {n_users} SNRs in dB, "
                f"got {state_dim} entries"
            )
        has_shares = self.shares and state_dim == 2 * n_users
        if has_shares and n_users == 3 and not directions.all(axis=1).any():
            raise ValueError(
                "no direction serves all 3 users, so the state's shares may be those of pairs; "
                "use SemiOrthogonal, or OLLA(shares=False)"
            )
        return self._create_state(directions, max_rate, has_shares)

    def _create_state(self, directions: Floats, max_rate: float, has_shares: bool) -> OLLAState:
        return OLLAState(
            directions,
            max_rate,
            has_shares,
            *compute_offset_steps(self.step_db, self.target),
            offsets_db=np.zeros(len(directions)),
            snrs=np.zeros(directions.shape[1]),
        )
