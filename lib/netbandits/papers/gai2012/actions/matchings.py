"""Matchings of users to channels."""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from netbandits.core.validation import format_items, validate_integer
from netbandits.jit.arrays import Floats, Ints, allocate_padded, copy_readonly
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import (
    MAX_LINKS,
    ActionSet,
    Weights,
    create_labels,
)
from netbandits.papers.gai2012.actions.selection import argmax, update_top_two


class Matchings(ActionSet):
    """A different channel for every user, to maximise.

    Link ``user * n_channels + channel`` is named ``(user, channel)``. With more users than
    channels, every channel gets a different user, and the other users are not served.

    Parameters
    ----------
    n_users, n_channels
        Each a count, or a list of names.
    forbidden
        The ``(user, channel)`` pairs that may not be used. They keep their link numbers.
    """

    def __init__(
        self,
        n_users: int | Iterable[Hashable],
        n_channels: int | Iterable[Hashable],
        forbidden: Iterable[tuple[Hashable, Hashable]] = (),
        weights: Weights = None,
    ) -> None:
        self.users = create_labels("n_users", n_users)
        self.channels = create_labels("n_channels", n_channels)
        self.shape = len(self.users), len(self.channels)
        validate_integer("the number of links", math.prod(self.shape), high=MAX_LINKS)
        links = list(itertools.product(self.users, self.channels))
        forbidden_pairs = set(map(tuple, forbidden))
        if unknown := forbidden_pairs.difference(links):
            raise ValueError(
                f"forbidden has {format_items(unknown)}, which are not (user, channel) pairs"
            )
        usable = np.array([link not in forbidden_pairs for link in links], bool)
        # The solvers match every row of a matrix, so the smaller side must be its rows.
        self._is_transposed = self.shape[0] > self.shape[1]
        numbers = np.arange(len(links)).reshape(self.shape)
        self._link_matrix = numbers.T if self._is_transposed else numbers
        self._allowed = usable[self._link_matrix]
        if forbidden_pairs:
            self._check_matching_exists()
        super().__init__(links, 1, min(self.shape), weights, usable)

    def _check_matching_exists(self) -> None:
        """Raise if the forbidden pairs leave no action."""
        columns = csgraph.maximum_bipartite_matching(csr_array(self._allowed), perm_type="column")
        if (columns < 0).any():
            names = self.channels if self._is_transposed else self.users
            unmatched = format_items(names[row] for row in np.flatnonzero(columns < 0))
            missing = "user for channel" if self._is_transposed else "channel for user"
            raise ValueError(f"the forbidden pairs leave no {missing} {unmatched}")

    def get_arguments(self) -> dict[str, Any]:
        return {
            "n_users": self.users,
            "n_channels": self.channels,
            "forbidden": self.names(np.flatnonzero(~self.usable)),
            "weights": self.weights,
        }

    def create_solver(self, rng: RandomStream) -> Any:
        n_users, n_channels = self._allowed.shape
        solver = AssignmentSolver(
            rng=rng,
            penalties=copy_readonly(np.where(self._allowed, 0, np.inf)),
            user_prices=allocate_padded(n_users),
            channel_prices=allocate_padded(n_channels),
            distances=allocate_padded(n_channels),
            priorities=allocate_padded(n_channels),
            channel_of=allocate_padded(n_users, 0, np.int64),
            user_of=allocate_padded(n_channels, 0, np.int64),
            predecessors=allocate_padded(n_channels, 0, np.int64),
            user_order=allocate_padded(n_users, 0, np.int64),
        )
        return self.orient_solver(solver)

    def orient_solver(self, solver: Any) -> Any:
        """Adapt a `solver` for a matrix of shape ``sorted(self.shape)`` to this set's links."""
        if not self._is_transposed:
            return solver
        link_numbers = copy_readonly(self._link_matrix.ravel(), np.int64)
        return TransposedSolver(solver, link_numbers, allocate_padded(self.n_links))

    def _count_actions(self) -> float:
        # M. Hall's bound (1948) for a feasible problem; exact when no pair is forbidden.
        degrees = np.sort(self._allowed.sum(axis=1)).tolist()
        return math.prod(max(1, degree - rank) for rank, degree in enumerate(degrees))

    def _enumerate_actions(self) -> Iterable[Sequence[int]]:
        # Rows with the fewest allowed columns go first, which keeps dead ends short.
        order = np.argsort(self._allowed.sum(axis=1), kind="stable")
        numbers = self._link_matrix[order].tolist()
        choices = [np.flatnonzero(row).tolist() for row in self._allowed[order]]
        stack: list[tuple[int, ...]] = [()]
        while stack:
            columns = stack.pop()
            if len(columns) == len(numbers):
                yield sorted(row[column] for row, column in zip(numbers, columns, strict=True))
            else:
                candidates = reversed(choices[len(columns)])
                stack += [(*columns, column) for column in candidates if column not in columns]


@mark_trusted
class TransposedSolver(NamedTuple):
    """Runs `solver` with users and channels exchanged."""

    solver: Any
    link_numbers: Ints  # the action set's number for each of the solver's links
    gains: Floats  # in the solver's order

    def solve(self, gains: Floats, links: Ints) -> int:
        for i in range(len(self.link_numbers)):
            self.gains[i] = gains[np.uint64(self.link_numbers[i])]
        size = self.solver.solve(self.gains, links)
        for j in range(size):
            links[j] = self.link_numbers[links[j]]
            for i in range(j, 0, -1):  # insertion sort, which orders the links by user
                links[i - 1], links[i] = min(links[i - 1], links[i]), max(links[i - 1], links[i])
        return size


@mark_trusted
class AssignmentSolver(NamedTuple):
    """Assigns a channel to every user by shortest augmenting paths (Jonker and Volgenant, 1987).

    Each user first takes their best channel, so only users in conflict need a search. The prices
    are the dual variables.
    """

    rng: RandomStream
    penalties: Floats  # (n_users, n_channels): inf where the pair is forbidden, else 0
    user_prices: Floats
    channel_prices: Floats
    distances: Floats  # of each settled channel; inf for the others
    priorities: Floats  # minus the tentative distance of each channel; -inf once it is settled
    channel_of: Ints  # for each user; -1 if unassigned
    user_of: Ints  # for each channel; -1 if unassigned
    predecessors: Ints  # the user from which the search reached each channel
    user_order: Ints

    def solve(self, gains: Floats, links: Ints) -> int:
        n_users, n_channels = self.penalties.shape
        for channel in range(n_channels):
            self.user_of[channel], self.channel_prices[channel] = -1, 0.0
        has_conflict = False
        for user in range(n_users):
            row, top, second, best = gains[user * n_channels :], -np.inf, -np.inf, 0
            for channel in range(n_channels):
                score = row[channel] - self.penalties[user, channel]
                self.distances[channel] = score  # as a scratch array for `argmax`
                top, second, best = update_top_two(top, second, best, score, channel)
            best = argmax(self.distances, self.rng) if second == top else best
            self.user_prices[user], self.channel_of[user] = -top, best
            has_conflict |= self.user_of[best] >= 0
            self.user_of[best] = user
        if has_conflict:
            self.rng.fill_permutation(self.user_order)
            for user in self.user_order:  # of the users in conflict, a random one keeps the channel
                self.user_of[self.channel_of[user]] = user
            for user in self.user_order:
                if self.user_of[self.channel_of[user]] != user:
                    self.channel_of[user] = -1
                    self.augment_matching(gains, user)
        for user in range(n_users):
            links[user] = user * n_channels + self.channel_of[user]
        return n_users

    def augment_matching(self, gains: Floats, start_user: int) -> None:
        """Assign a channel to `start_user`, along the shortest augmenting path."""
        n_channels = len(self.distances)
        for channel in range(n_channels):
            self.distances[channel], self.priorities[channel] = np.inf, -np.inf
        user, distance, channel = start_user, 0.0, 0
        while user >= 0:  # Dijkstra's algorithm on reduced costs, until a free channel is settled
            offset, row = distance - self.user_prices[user], gains[user * n_channels :]
            top, second, channel = -np.inf, -np.inf, 0
            for i in range(n_channels):
                length = offset + (self.penalties[user, i] - row[i]) - self.channel_prices[i]
                is_shorter = (-length > self.priorities[i]) & (self.distances[i] == np.inf)
                self.priorities[i] = -length if is_shorter else self.priorities[i]
                self.predecessors[i] = user if is_shorter else self.predecessors[i]
                top, second, channel = update_top_two(top, second, channel, self.priorities[i], i)
            channel = argmax(self.priorities, self.rng) if second == top else channel
            distance = self.distances[channel] = -self.priorities[channel]
            self.priorities[channel], user = -np.inf, self.user_of[channel]
        self.user_prices[start_user] += distance
        for i in range(n_channels):  # keep the reduced costs non-negative
            if self.distances[i] < distance:
                self.channel_prices[i] -= distance - self.distances[i]
                self.user_prices[self.user_of[i]] += distance - self.distances[i]
        while channel >= 0:  # reassign the channels along the path
            user = self.predecessors[channel]
            self.user_of[channel] = user
            self.channel_of[user], channel = channel, self.channel_of[user]
