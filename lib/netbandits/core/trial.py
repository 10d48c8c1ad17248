"""One run of one policy: its seeds, the delays of its feedback, and its scores."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core.environment import Environment
from netbandits.core.interrupts import defer_interrupt, iter_batch_sizes
from netbandits.core.learner import MAX_IN_FLIGHT, Learner, require_late_feedback
from netbandits.core.loop import NO_FEEDBACK, FeedbackChannel
from netbandits.core.policy import Policy
from netbandits.core.validation import (
    format_value,
    validate_finite_array,
    validate_flag,
    validate_integer,
    validate_number,
)
from netbandits.jit.arrays import allocate_padded
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import create_stream

type EnvironmentSource = Environment | Callable[[int], Environment]
type Delay = int | tuple[int, int]


class Seeds(NamedTuple):
    instance: int
    environment: int
    policy: int
    channel: int


def derive_seeds(seed: int, run: int) -> Seeds:
    """Return the seeds of a run's independent random streams."""
    sequences = (np.random.SeedSequence(seed, spawn_key=(run, index)) for index in range(4))
    words = [int(sequence.generate_state(1, np.uint64)[0]) for sequence in sequences]
    # Users pass two of these to libraries that take 32 bits at most.
    return Seeds(words[0] >> 32, words[1], words[2] >> 32, words[3])


def create_instance(env: EnvironmentSource, seed: int, run: int) -> Environment:
    """Return the environment of one run."""
    instance = _call_with_seed(env, derive_seeds(seed, run).instance) if callable(env) else env
    if not isinstance(instance, Environment):
        raise TypeError(
            f"env gives a {type(instance).__name__}; it must be an environment, such as "
            "MarkovLinks or GaussianClasses, or a function from a seed to one"
        )
    return instance


def _call_with_seed(factory: Callable[..., Any], seed: int) -> Any:
    """Pass `seed` by keyword if possible, so that `factory` may be a class or a partial of one."""
    parameter = inspect.signature(factory).parameters.get("seed")
    is_keyword = parameter is not None and parameter.kind is not parameter.POSITIONAL_ONLY
    return factory(seed=seed) if is_keyword else factory(seed)


def validate_feedback_options(policy: Any, delay: Delay, loss: float) -> tuple[int, int, float]:
    """Return the least delay, the greatest delay and the loss, if `policy` supports them."""
    bounds = tuple(delay) if isinstance(delay, tuple | list) else (delay, delay)
    if len(bounds) != 2:
        raise ValueError(f"delay is {format_value(delay)}; give slots, or (shortest, longest)")
    min_delay = validate_integer("delay", bounds[0], 0, MAX_IN_FLIGHT - 1)
    max_delay = validate_integer("the longest delay", bounds[1], min_delay, MAX_IN_FLIGHT - 1)
    loss = validate_number("loss", loss, 0, 1)
    if max_delay and isinstance(policy, Policy):
        require_late_feedback(policy)
    elif (max_delay or loss) and "in_flight" not in inspect.signature(policy.start).parameters:
        raise ValueError(
            f"{type(policy).__name__} cannot take late or lost feedback; for that, its start must "
            "take in_flight=, and its learner needs tell(feedback, slot=) and cancel(slot=)"
        )
    return min_delay, max_delay, loss


def _validate_checkpoints(checkpoints: ArrayLike) -> np.ndarray:
    slots = validate_finite_array("checkpoints", checkpoints)
    if slots.ndim != 1 or (slots % 1).any() or (np.diff(slots, prepend=0) <= 0).any():
        raise ValueError(
            f"checkpoints is {format_value(checkpoints)}; it must list whole numbers of slots, "
            "from 1 and in increasing order"
        )
    return slots


@compile_native
def _send_feedback(channel: FeedbackChannel, row: int) -> bool:
    return channel.send(row)


class Trial:
    """One of `simulate`'s runs, played step by step so that its `learner` can be inspected.

    The parameters are those of `simulate`, but `run` is the run's number, and `checkpoints` lists
    the slots for ``episode.compute_measures(at_checkpoints=True)``.

    Attributes
    ----------
    env, learner, episode, t
        The run's instance, its learner, its sample path, and the number of slots played.
    """

    def __init__(
        self,
        env: EnvironmentSource,
        policy: Any,
        seed: int = 0,
        run: int = 0,
        delay: Delay = 0,
        loss: float = 0.0,
        log: bool = False,
        checkpoints: ArrayLike = (),
    ) -> None:
        seeds = derive_seeds(seed, run)
        min_delay, max_delay, loss = validate_feedback_options(policy, delay, loss)
        recording_options = {
            "log": validate_flag("log", log),
            "checkpoints": _validate_checkpoints(checkpoints),
        }
        self.env, self.policy, self.t = create_instance(env, seed, run), policy, 0
        delays = allocate_padded(max_delay + 1, NO_FEEDBACK, np.int64)
        self._channel = FeedbackChannel(
            create_stream(seeds.channel), min_delay, max_delay, loss, delays
        )
        self._is_immediate = not (max_delay or loss)
        self._in_transit: dict[int, Any] = {}  # the feedback in the channel, by ask
        options = {} if self._is_immediate else {"in_flight": max_delay + 1}
        # A policy that keeps state in itself must not carry it from run to run.
        self.learner = self.env.start_learner(copy.deepcopy(policy), seed=seeds.policy, **options)
        self.episode = self.env.start_episode(seeds.environment, policy, **recording_options)

    def play(self, slots: int) -> Trial:
        """Play `slots` more slots. After Ctrl-C, `t` is the slots played, and play can go on."""
        slots = validate_integer("slots", slots, low=0)
        self.env.check(self.policy, self.t + slots)
        for slot_count in iter_batch_sizes(slots, 1):
            with defer_interrupt():
                self.advance(slot_count)
        return self

    def advance(self, slot_count: int) -> None:
        """Play one or more slots, at compiled speed if possible. The horizon is not checked."""
        if isinstance(self.learner, Learner) and self.learner.can_run(self.episode, self._channel):
            self._check_in_sync()
            self.learner.run_slots(self.episode, self._channel, slot_count, self._in_transit)
            self.t += slot_count
        else:
            for _ in range(slot_count):
                self.step()

    def step(self) -> tuple[Any, Any]:
        """Play one slot through `ask` and `tell`; return the action and its feedback."""
        if not self._is_immediate:
            self._check_in_sync()
        action = self.learner.ask(*self.episode.get_observation())
        feedback = self.episode.step(action)
        if self._is_immediate:
            self.learner.tell(feedback)
        else:
            self._transmit_feedback(feedback)
        self.t += 1
        return action, feedback

    def _transmit_feedback(self, feedback: Any) -> None:
        """Send this slot's feedback into the channel, and tell the learner all that arrives now."""
        channel, row = self._channel, self.t % len(self._channel.delays)
        if self._send_feedback(channel, row):
            self._in_transit[self.t] = feedback
        else:
            self.learner.cancel(slot=self.t)
        for age in range(channel.max_delay, channel.min_delay - 1, -1):
            if channel.receive(row, age) != NO_FEEDBACK:
                self.learner.tell(self._in_transit.pop(self.t - age), slot=self.t - age)

    @functools.cached_property
    def _send_feedback(self) -> Callable[[FeedbackChannel, int], bool]:
        return _send_feedback.bind(self._channel, 0)

    def _check_in_sync(self) -> None:
        learner = self.learner
        if isinstance(learner, Learner) and (
            learner.waiting != list(self._in_transit)
            or not (self._is_immediate or learner.asks == self.t)
        ):
            raise RuntimeError(
                "the trial's learner was asked by hand; answer or cancel that ask first, and in a "
                "trial with a delay or a loss, use trial.step() instead"
            )

    def score(self) -> tuple[float, float]:
        """Return the regret and the expected reward so far."""
        measures = self.compute_measures()
        return measures["regret"], measures["reward"]

    def compute_measures(self) -> dict[str, float]:
        """Return the present value of each column of `Results.curves`."""
        return {name: value.item() for name, value in self.episode.compute_measures().items()}

    def log(self) -> pd.DataFrame:
        """Return every slot's action and feedback so far, if the trial has ``log=True``."""
        return self.episode.get_log()
