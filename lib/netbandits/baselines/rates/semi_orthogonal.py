"""Greedy semi-orthogonal user selection, with OLLA for the rates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbandits.baselines.rates.olla import OLLA, OLLAState
from netbandits.baselines.rates.zero_forcing import get_pair_index
from netbandits.core.validation import validate_flag, validate_number
from netbandits.jit.arrays import Arrays, Bools, Floats
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted


@mark_trusted
class SemiOrthogonalState(NamedTuple):
    """OLLA's state, and scratch space for selecting users."""

    olla: OLLAState
    min_share: float
    exhaustive: bool
    is_selected: Bools  # (n_users,)
    olla_input: Floats  # (2 * n_users,): the SNRs, then each user's share in one direction

    def compute_share(self, channel_state: Floats, user: int, unit: Floats) -> float:
        """Return the share of the SNR of `user` left by zero-forcing the other users of `unit`.

        It is the product of the pairs' shares, which is exact for one other user.
        """
        n_users, share = len(unit), 1.0
        for other in range(n_users):
            if unit[other] and other != user:
                share *= channel_state[n_users + get_pair_index(user, other, n_users)]
        return share

    def choose(self, channel_state: Floats, direction: int) -> float:
        unit = self.olla.directions[direction]
        for user in range(len(unit)):
            self.olla_input[user] = channel_state[user]
            self.olla_input[len(unit) + user] = self.compute_share(channel_state, user, unit)
        return self.olla.choose(self.olla_input, direction)

    def pick(self, channel_state: Floats, direction_weights: Floats) -> int:
        """Return the direction found by adding users greedily while the weighted rate increases."""
        best_direction, best_utility, directions = 0, -1.0, self.olla.directions
        self.is_selected[:] = False
        for size in range(1, len(self.is_selected) + 1):
            previous_utility = best_utility
            for direction in range(len(directions)):
                if self.is_candidate(channel_state, direction, size):
                    utility = direction_weights[direction] * self.choose(channel_state, direction)
                    if utility > best_utility:
                        best_direction, best_utility = direction, utility
            if best_utility == previous_utility >= 0 and not self.exhaustive:
                break
            for user in range(len(self.is_selected)):
                self.is_selected[user] = best_utility >= 0 and directions[best_direction, user] > 0
        return best_direction

    def is_candidate(self, channel_state: Floats, direction: int, size: int) -> bool:
        """Return whether `direction` serves `size` users and may extend the selection.

        Unless the search is exhaustive, it must serve every selected user, and leave each new user
        at least `min_share`.
        """
        unit, served_count, is_compatible = self.olla.directions[direction], 0, True
        for user in range(len(unit)):
            served_count += unit[user] > 0
            if self.is_selected[user]:
                is_compatible &= unit[user] > 0
            elif unit[user] > 0:
                is_compatible &= self.compute_share(channel_state, user, unit) >= self.min_share
        return served_count == size and (is_compatible or self.exhaustive)

    def learn(self, channel_state: Floats, direction: int, magnitude: float, success: bool) -> None:
        self.olla.learn(channel_state, direction, magnitude, success)

    def get_state_dict(self) -> Arrays:
        return self.olla.get_state_dict()


@dataclass(frozen=True)
class SemiOrthogonal(OLLA):
    """Yoo and Goldsmith's user selection, weighted, on a `MuMimo` with more users than antennas.

    The channel state is each user's SNR in dB, and then for each pair of users the share of the
    SNR that zero-forcing keeps. `OLLA` sets the rates, and has the other parameters.

    Parameters
    ----------
    least_share
        A user is added only if it keeps at least this share of its SNR.
    exhaustive
        If True, compare every direction instead of adding users greedily.
    """

    least_share: float = 0.2
    exhaustive: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_fields(
            least_share=validate_number("least_share", self.least_share, 0, 1),
            exhaustive=validate_flag("exhaustive", self.exhaustive),
        )

    def build(  # type: ignore[override]
        self, directions: Floats, max_rate: float, state_dim: int, rng: RandomStream
    ) -> SemiOrthogonalState:
        n_users = directions.shape[1]
        if state_dim != n_users * (n_users + 1) // 2 or directions.all(axis=1).any():
            raise ValueError(
                f"SemiOrthogonal needs a state of {n_users} SNRs and a share for each pair of "
                "users, and no direction that serves them all, as MuMimo gives with fewer antennas"
            )
        return SemiOrthogonalState(
            olla=self._create_state(directions, max_rate, self.shares),
            min_share=self.least_share,
            exhaustive=self.exhaustive,
            is_selected=np.zeros(n_users, bool),
            olla_input=np.zeros(2 * n_users),
        )
