"""Channels that change in steps, by drift and periodically."""

import numpy as np
import pytest

from netbandits import Trial
from netbandits import capacity as cap

ENV = cap.GaussianClasses(1, n_directions=1)
BOUNDARY = ENV.boundaries().item()


def measure_scales(env, slots):
    """Return the boundary in each of `slots`, counted from 1, as a multiple of `BOUNDARY`."""
    trial, scales = Trial(env, cap.ChannelBlind()), []
    for t in slots:
        before = sum(trial.play(t - 1 - trial.t).score())
        after = sum(trial.play(1).score())
        # Regret plus reward is the genie's reward, which is 0.9 of the boundary.
        scales.append((after - before) / 0.9 / BOUNDARY)
    return scales


def test_steps_start_at_their_slots_and_repeat():
    env = cap.ChangingChannels({0: ENV, 10: ENV.scaled(0), 5_000: ENV.scaled(2)}, period=6_000)
    assert measure_scales(env, [10, 11, 5_000, 5_001, 6_001, 6_011]) == pytest.approx(
        [1, 0, 0, 2, 1, 0]
    )
    assert env.max_rate == 2


def test_drift_and_daily_cycle_interpolate_linearly():
    half = ENV.scaled(0.5)
    assert measure_scales(cap.drift(ENV, half, 100), [1, 51, 101, 9_000]) == pytest.approx(
        [1, 0.75, 0.5, 0.5]
    )
    assert measure_scales(cap.daily_cycle(ENV, half, 100), [26, 51, 76, 101]) == pytest.approx(
        [0.75, 0.5, 0.75, 1]
    )


def test_drift_uses_common_random_numbers():
    before, after = cap.GaussianClasses(seed=1), cap.GaussianClasses(seed=1)
    after.means = before.means + 10
    drifting = cap.drift(before, after, 1_000).sample_block(np.random.default_rng(0), 500, 0)[0]
    stationary = before.sample(np.random.default_rng(0), 500)[0]
    assert drifting - stationary == pytest.approx(np.outer(np.arange(500) / 100, np.ones(8)))


def test_a_single_stage_matches_its_environment_even_off_the_given_direction():
    base = cap.GaussianClasses()
    scores = [
        Trial(env, cap.RobustEpochGreedy(4)).play(9_000).score()
        for env in (base, cap.ChangingChannels({0: base}))
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_interference_and_a_ceiling_do_not_change_the_state():
    base, noisy, capped = (
        cap.MuMimo(**options).sample(np.random.default_rng(0), 50)
        for options in ({}, {"interference_db": 10}, {"ceiling_db": 20})
    )
    assert base[0].tolist() == noisy[0].tolist() == capped[0].tolist()
    assert noisy[1] == pytest.approx(base[1] / 10)
    assert capped[1] == pytest.approx(100 * base[1] / (100 + base[1]))


def test_olla_multiplies_each_snr_by_its_share():
    for policy, snr in ((cap.OLLA(), 25), (cap.OLLA(shares=False), 100)):
        assert policy.start([[1.0]], 20).ask([20, 0.25], 0) == pytest.approx(np.log2(1 + snr))
    with pytest.raises(ValueError, match="shares=False"):
        cap.OLLA().start([[1.0]]).ask([20, 3], 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cap.ChangingChannels({5: ENV}), "slot 0"),
        (lambda: cap.ChangingChannels({0: ENV, 5: cap.MuMimo()}), "same directions"),
        (lambda: cap.ChangingChannels({0: ENV, 5: ENV}, period=5), "period"),
        (lambda: cap.drift(ENV, cap.drift(ENV, ENV, 5), 5), "do not change"),
        (lambda: cap.drift(ENV, ENV, 5).scaled(2), "each stage"),
        (lambda: ENV.scaled(-1), "factor"),
    ],
)
def test_invalid_stages_are_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
