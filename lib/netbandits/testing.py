"""The contract test for policies, built-in or user-defined: ``check_policy(policy, env)``."""

import contextlib
import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from netbandits.core.environment import Environment
from netbandits.core.learner import Learner
from netbandits.core.simulation import simulate
from netbandits.core.trial import Trial
from netbandits.io.learner_files import can_save, load_learner

_UNRELIABLE_FEEDBACK: dict[str, Any] = {"delay": (0, 5), "loss": 0.1}


def check_policy(policy: Any, env: Environment, slots: int = 300, **load_options: Any) -> None:
    """Check that `policy` satisfies the policy contract on `env`.

    Every policy must choose valid actions, take all randomness from its seed, share no state
    between its learners, and earn the same reward through `simulate` as through `ask` and `tell`.
    If it takes late feedback, the rewards must also agree under delay and loss. The learner of a
    `Policy` subclass must be unchanged by rejected calls, cancellation, copying and saving.

    Parameters
    ----------
    slots
        The length of each run.
    **load_options
        Passed to `load_learner`.

    Raises
    ------
    AssertionError
        With a description of the first violation.
    """
    # `unrelated` gets other feedback, which affects the other two only if they share its state.
    reference, replica, unrelated = (Trial(env, policy, seed) for seed in (1, 1, 2))
    for trial in (reference, replica, unrelated):
        # Trial starts a copy of the policy, which would hide state kept on the policy object.
        trial.learner = env.start_learner(policy, seed=7)
    for t in range(slots):
        expected = _play_slot(reference)
        _play_slot(unrelated)
        if isinstance(replica.learner, Learner) and t % (slots // 4 + 1) == 0:
            replica.learner = _apply_neutral_operations(replica, load_options)
        if not np.array_equal(_play_slot(replica), expected):
            raise AssertionError(
                f"two learners with the same seed and feedback differ in slot {t + 1}: they share "
                "state, use randomness that is not from the seed, or keep state outside their "
                "arrays"
            )
    _check_simulate_matches_steps(policy, env, slots)
    if getattr(policy, "takes_late_feedback", False):
        _check_simulate_matches_steps(policy, env, slots, **_UNRELIABLE_FEEDBACK)


def _check_simulate_matches_steps(
    policy: Any, env: Environment, slots: int, **options: Any
) -> None:
    """Raise AssertionError unless `simulate` and `Trial.step` earn the same reward."""
    trial = Trial(env, policy, seed=3, **options)
    for _ in range(slots):
        _play_slot(trial)
    results = simulate(env, {"policy": policy}, slots, seed=3, progress=False, **options)
    if not np.isclose(results.final("reward").iloc[0, 0], trial.score()[1], rtol=1e-9):
        raise AssertionError("simulate and ask/tell give different rewards for the same seed")


def _play_slot(trial: Trial) -> np.ndarray:
    """Play one slot and return the action; an invalid action raises AssertionError."""
    try:
        return np.array(trial.step()[0])
    except ValueError as error:
        raise AssertionError(f"in slot {trial.t + 1}: {error}") from error


def _assert_raises(error_type: type[Exception], description: str, call: Callable[[], Any]) -> None:
    with contextlib.suppress(error_type):
        call()
        raise AssertionError(f"{description} did not raise {error_type.__name__}")


def _apply_neutral_operations(trial: Trial, load_options: dict[str, Any]) -> Any:
    """Return the learner after invalid calls, a copy, a save and load, and a cancelled `ask`."""
    learner, observation = trial.learner, trial.episode.get_observation()
    _assert_raises(RuntimeError, "tell without ask", lambda: learner.tell(1))
    action = learner.ask(*observation)
    _assert_raises(RuntimeError, "a second ask", lambda: learner.ask(*observation))
    # On links the NaN comes last, to detect a learner that applies the values before it.
    feedback = np.nan if observation else np.append(np.zeros(len(action) - 1), np.nan)
    _assert_raises(ValueError, "NaN feedback", lambda: learner.tell(feedback))
    restored = copy.deepcopy(learner)
    if can_save(restored.policy):
        with tempfile.TemporaryDirectory() as directory:
            restored.save(Path(directory, "learner"))
            restored = load_learner(Path(directory, "learner"), **load_options)
    restored.cancel()
    return restored
