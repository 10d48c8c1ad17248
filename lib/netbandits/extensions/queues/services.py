"""How each family's actions serve users: what a policy is asked, and the work that is delivered.

A service wraps an episode of links or of channels. Its `compiled` state has
``write_feedback(requests, row, work)``, which plays the slot and adds each user's share to `work`.
Its `step` does the same for an action that came through `ask`.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netbandits.core.blocks import BLOCK_SLOTS
from netbandits.core.environment import Environment
from netbandits.core.loop import PendingRequests
from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.matchings import Matchings
from netbandits.papers.gai2012.links import LinkEpisode, Links
from netbandits.papers.tariq2019.channels import ChannelEpisode, Channels


def get_user_names(env: Environment) -> Sequence[Hashable]:
    """Return the users that `env` serves: rows of `Matchings`, links, or entries of a rate."""
    if isinstance(env, Channels):
        return range(env.directions.shape[1])
    if not isinstance(env, Links):
        raise TypeError("a single radio link has no users to choose among, and so takes no Queues")
    if env.sign < 0 or (env.extremes()[env.actions.usable] < 0).any():
        raise ValueError("queues need links whose values are the work served: not costs, nor < 0")
    return env.actions.users if isinstance(env.actions, Matchings) else env.actions.links


@mark_trusted
class LinkServiceSlots(NamedTuple):
    inner: Any
    users: Ints  # of each entry of the context, which is a link

    def write_feedback(self, requests: PendingRequests, row: int, work: Floats) -> None:
        self.inner.write_feedback(requests, row)
        for j in range(requests.sizes[row]):
            work[self.users[requests.indices[row, j]]] += requests.feedback[row, j]


class LinkService:
    """Each link that is played serves its value to its user."""

    def __init__(self, env: Links, episode: LinkEpisode, user_count: int) -> None:
        self.episode, link_count = episode, env.actions.n_links
        users = copy_readonly(np.arange(link_count) // (link_count // user_count), np.int64)
        self.compiled = LinkServiceSlots(episode.compiled, users)

    def prepare_batch(self) -> int:
        slot_count = self.episode.prepare_batch()  # which may replace its compiled state
        self.compiled = self.compiled._replace(inner=self.episode.compiled)
        return slot_count

    def get_observation(self, weights: Floats) -> tuple[Any, ...]:
        return (weights[self.compiled.users],)

    def step(self, action: Any, work: Floats) -> Floats:
        values = self.episode.step(action)
        np.add.at(work, self.compiled.users[np.ravel(action)], values)
        return values


@mark_trusted
class RateServiceSlots(NamedTuple):
    inner: Any
    users: Ints  # of each entry of the context, which is a user
    directions: Floats
    boundaries: Floats  # (slots, D): of each slot of the block, along every direction

    def write_feedback(self, requests: PendingRequests, row: int, work: Floats) -> None:
        direction = requests.indices[row, 0]
        self.set_direction(direction)
        self.inner.write_feedback(requests, row)
        for user in range(len(work) if requests.feedback[row, 0] else 0):
            work[user] = requests.notes[row, 0] * self.directions[direction, user]

    def set_direction(self, direction: int) -> None:
        """Replace the slot's random direction by the one that the learner picked."""
        index = self.inner.get_index()
        self.inner.directions[index] = direction
        self.inner.boundaries[index] = self.boundaries[index, direction]


class RateService:
    """A rate vector that succeeds serves each user their entry of it."""

    def __init__(self, env: Channels, episode: ChannelEpisode, user_count: int) -> None:
        self.episode, self._env, self._drawn_count = episode, env, 0
        users = copy_readonly(np.arange(user_count), np.int64)
        boundaries = allocate_padded((BLOCK_SLOTS, len(env.directions)))
        self.compiled = RateServiceSlots(
            episode.compiled, users, copy_readonly(env.directions), boundaries
        )

    def prepare_batch(self) -> int:
        slot_count = self.episode.prepare_batch()
        if self._drawn_count != self.episode.drawn_count:
            for column, unit in zip(self.compiled.boundaries.T, self._env.directions, strict=True):
                boundaries = self._env.reach(self.episode.hidden, np.tile(unit, (BLOCK_SLOTS, 1)))
                column[:] = validate_finite_array("boundaries", boundaries)
            self._drawn_count = self.episode.drawn_count
        return slot_count

    def get_observation(self, weights: Floats) -> tuple[Any, ...]:
        return self.episode.get_observation()[0], None, weights.copy()

    def step(self, action: Any, work: Floats) -> bool:
        rate = self.episode.validate_rate(action)
        self.prepare_batch()
        self.compiled.set_direction(int((self._env.directions @ rate).argmax()))
        success = bool(self.episode.send_rates(rate[None])[0])
        work[:] = rate * success
        return success
