"""An environment of either family, with a queue for each user and a scheduler that weights them."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netbandits.core.environment import Environment, Episode, MetricsAccumulator
from netbandits.core.loop import LearnerState, PendingRequests
from netbandits.core.validation import format_value, validate_integer, validate_number
from netbandits.extensions.queues.arrivals import Arrivals
from netbandits.extensions.queues.buffers import BACKLOG, QueueBuffers, create_buffers
from netbandits.extensions.queues.services import LinkService, RateService, get_user_names
from netbandits.jit.arrays import Floats, allocate_padded
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import create_stream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.learner import Learner as LinkLearner
from netbandits.papers.gai2012.links import Links

MAX_USERS = 10_000
SCHEDULERS = ("MaxWeight", "proportional fair")
# A throughput counts as at least this share of the mean, so that an unreachable user cannot hold a
# channel for ever.
_MIN_THROUGHPUT_SHARE = 0.01
_MIN_THROUGHPUT = 1e-30  # so that its reciprocal is finite


class Queues(Environment):
    """Links or channels that serve traffic.

    In each slot the policy is given a weight for each user, and what its action delivers leaves
    their queues. A user is a row of `Matchings`, a link of any other action set, or an entry of a
    rate vector. In the results, `reward` is the work served and `regret` is the work still waiting.
    `Results.users` gives each user's backlog, throughput and delay.

    Parameters
    ----------
    arrivals
        `Bernoulli`, `Poisson`, `Bursty` or `Recorded`.
    scheduler
        With "MaxWeight" (Tassiulas and Ephremides), a user's weight is their backlog. With
        "proportional fair", it is 1 over their throughput in about the last `window` slots, or 0
        while their queue is empty.
    """

    def __init__(
        self,
        env: Environment,
        arrivals: Arrivals,
        scheduler: str = "MaxWeight",
        window: float = 1_000.0,
    ) -> None:
        if not isinstance(env, Environment) or isinstance(env, Queues):
            raise TypeError(
                f"env is {format_value(env)}; give links or channels, such as MarkovLinks"
            )
        if not isinstance(arrivals, Arrivals):
            raise TypeError(
                f"arrivals is {format_value(arrivals)}; give Poisson(rates), Recorded, ..."
            )
        if scheduler not in SCHEDULERS:
            raise ValueError(
                f"scheduler is {format_value(scheduler)}; it must be one of {SCHEDULERS}"
            )
        users = get_user_names(env)
        self.env, self.arrivals, self.scheduler = env, arrivals.align(users), scheduler
        self.window = validate_number("window", window, 1)
        self.n_users = validate_integer("the number of users", len(users), high=MAX_USERS)
        self.arrivals.check(self.n_users, 0)

    def __repr__(self) -> str:
        window = f", window={self.window:g}" * (self.scheduler != "MaxWeight")
        return f"Queues({self.env!r}, {self.arrivals!r}, {self.scheduler!r}{window})"

    def check(self, policy: Any, horizon: int) -> None:
        self.env.check(policy, horizon)
        self.arrivals.check(self.n_users, horizon)

    def start_learner(self, policy: Any, **options: Any) -> Any:
        learner = self.env.start_learner(policy, **options)
        if isinstance(learner, LinkLearner):
            learner.require_argument("weights")
            if learner.policy.get_max_links(learner.actions) > learner.actions.max_size:
                raise ValueError(f"{type(policy).__name__} plays several actions in a slot")
        return learner

    def start_episode(
        self, seed: int, policy: Any = None, **recording_options: Any
    ) -> QueueEpisode:
        return QueueEpisode(self, seed, policy, **recording_options)

    def is_native(self, policy: Any) -> bool:
        return self.env.is_native(policy)

    def count_log_rows(self) -> int:
        return self.env.count_log_rows()


@mark_trusted
class Scheduler(NamedTuple):
    """The queues, their arrivals, and the weights that follow from them."""

    source: Any
    buffers: QueueBuffers
    metrics: MetricsAccumulator
    smoothing: float  # 1 / window; 0 for MaxWeight
    throughputs: Floats
    weights: Floats  # for the next slot
    work: Floats  # what the slot's action could deliver to each user, and then what arrives

    def finish_slot(self, action_id: float) -> None:
        """Serve `work`, admit the slot's arrivals, and set the next weights."""
        total_served, total_throughput = 0.0, 0.0
        for user in range(len(self.work)):
            served = self.buffers.serve(user, self.work[user]) if self.work[user] > 0 else 0.0
            self.throughputs[user] += self.smoothing * (served - self.throughputs[user])
            total_served += served
            total_throughput += self.throughputs[user]
        self.source.draw(self.work)
        # The benchmark is all the work that has arrived.
        self.metrics.add_slot(total_served, action_id, self.buffers.enqueue_arrivals(self.work))
        for user in range(len(self.work)):
            weight = self.buffers.sums[BACKLOG, user]
            if self.smoothing:
                self.throughputs[user] = max(self.throughputs[user], _MIN_THROUGHPUT)
                floor = _MIN_THROUGHPUT_SHARE * total_throughput / len(self.work)
                weight = (weight > 0) / max(self.throughputs[user], floor)
            self.weights[user], self.work[user] = weight, 0.0


@mark_trusted
class QueueSlots(NamedTuple):
    """The compiled part of a `QueueEpisode`."""

    service: Any
    scheduler: Scheduler

    def write_context(self, learner: LearnerState, row: int) -> None:
        self.service.inner.write_context(learner, row)
        learner.context.is_set[0] = True
        for i in range(len(self.service.users)):
            learner.context.weights[i] = self.scheduler.weights[np.uint64(self.service.users[i])]

    def write_feedback(self, requests: PendingRequests, row: int) -> None:
        self.service.write_feedback(requests, row, self.scheduler.work)
        self.scheduler.finish_slot(self.service.inner.metrics.scalars[0].action_id)


@compile_native
def _finish_slot(scheduler: Scheduler, action_id: float) -> None:
    scheduler.finish_slot(action_id)


class QueueEpisode(Episode):
    """One sample path of `Queues`."""

    is_open_loop = False

    def __init__(
        self, env: Queues, seed: int, policy: Any, log: bool = False, **recording_options: Any
    ) -> None:
        super().__init__(env, **recording_options)
        service_class: Any = LinkService if isinstance(env.env, Links) else RateService
        self.service = service_class(
            env.env, env.env.start_episode(seed, policy, log=log), env.n_users
        )
        rng = create_stream(np.random.SeedSequence(seed, spawn_key=(1,)))
        self.scheduler = Scheduler(
            source=env.arrivals.create_source(env.n_users, rng),
            buffers=create_buffers(env.n_users),
            metrics=self.metrics,
            smoothing=0.0 if env.scheduler == "MaxWeight" else 1 / env.window,
            throughputs=allocate_padded(env.n_users),
            weights=allocate_padded(env.n_users),
            work=allocate_padded(env.n_users),
        )

    def prepare_batch(self) -> int:
        slot_count = self.service.prepare_batch()
        self.compiled = QueueSlots(self.service.compiled, self.scheduler)
        return slot_count

    def get_observation(self) -> tuple[Any, ...]:
        return self.service.get_observation(self.scheduler.weights)

    def step(self, action: Any) -> Any:
        feedback = self.service.step(action, self.scheduler.work)
        self._finish_slot(self.scheduler, self.service.episode.metrics.scalars["action_id"].item())
        return feedback

    @functools.cached_property
    def _finish_slot(self) -> Any:
        return _finish_slot.bind(self.scheduler, 0.0)

    def summary(self) -> dict[str, float]:
        users = self.scheduler.buffers.compute_statistics()
        served = users["throughput"].sum()
        delay = np.nansum(users["delay"] * users["throughput"]) / served if served else np.nan
        totals = {name: users[name].sum() for name in ("arrivals", "throughput", "backlog")}
        per_user = {
            f"user {user} {name}": value
            for name, values in users.items()
            for user, value in enumerate(values.tolist())
        }
        return totals | {"delay": delay, "stable": float(users["stable"].all())} | per_user

    def get_log(self) -> pd.DataFrame:
        return self.service.episode.get_log()
