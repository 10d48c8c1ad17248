"""Ctrl-C stops a trial, which can then go on as if it had not been interrupted."""

import os
import signal
import threading

import pytest
from policies import RATE_POLICIES, RATES

from netbandits import Trial
from netbandits import combinatorial as cb
from netbandits.core.interrupts import defer_interrupt


@pytest.fixture(autouse=True)
def default_interrupt_handler():
    """A test run that was started in the background inherits an ignored SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("policy", [cb.default_policy(), RATE_POLICIES[1]], ids=repr)
def test_an_interrupted_trial_continues_exactly(policy, small_env):
    env = small_env if isinstance(policy, cb.Policy) else RATES
    trial = Trial(env, policy).play(2_000)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        trial.play(10**11)
    assert trial.t == trial.learner.asks > 2_000
    assert trial.play(100).compute_measures() == Trial(env, policy).play(trial.t).compute_measures()


@pytest.mark.parametrize(("interrupt_count", "expected"), [(1, [0]), (3, [0])])
def test_only_the_first_interrupt_is_deferred(interrupt_count, expected):
    survived = []
    with pytest.raises(KeyboardInterrupt), defer_interrupt():
        for index in range(interrupt_count):
            signal.raise_signal(signal.SIGINT)
            survived.append(index)
    assert survived == expected
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
