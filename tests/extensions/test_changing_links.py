"""Links with multiplicative noise, and links whose chains change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from netbandits import Trial
from netbandits import combinatorial as cb

TWO_LINKS = cb.Subsets(2)
BERNOULLI = cb.IIDLinks(TWO_LINKS, [0.2, 0.8])
SWAPPED = cb.IIDLinks(TWO_LINKS, [0.9, 0.1])


def create_constant_links(*values):
    """Return links with these constant `values`."""
    return cb.IIDLinks(cb.Subsets(len(values)), np.ones((len(values), 1)), np.c_[list(values)])


def sample_noise(**noise):
    """Return 100,000 samples of the noise factor, and their environment."""
    env = cb.IIDLinks(cb.Subsets(100, 100), np.ones(100), **noise)
    episode = env.start_episode(1)
    return np.concatenate([episode.step(np.arange(100)) for _ in range(1000)]), env


@pytest.mark.parametrize(
    ("noise", "distribution"),
    [
        ({"tail": 1.5}, stats.pareto(1.5, scale=1 / 3)),
        ({"tail": 4}, stats.pareto(4, scale=3 / 4)),
        ({"jitter": 0.5}, stats.lognorm(0.5, scale=np.exp(-0.125))),
    ],
)
def test_continuous_noise_has_the_specified_distribution(noise, distribution):
    assert distribution.mean() == pytest.approx(1)
    assert stats.kstest(sample_noise(**noise)[0], distribution.cdf).pvalue > 0.001


def test_spikes_have_the_specified_probability_and_factor():
    samples, env = sample_noise(spikes=(0.1, 11))
    assert np.unique(samples).tolist() == [0.5, 5.5]
    assert (samples > 1).mean() == pytest.approx(0.1, abs=0.004)  # 4 sd
    assert env.extremes()[0].tolist() == [0, 5.5]
    assert not env.continuous


def test_combined_noise_preserves_the_mean():
    samples, env = sample_noise(jitter=0.3, tail=5, spikes=(0.05, 4))
    assert samples.mean() == pytest.approx(1, abs=0.01)  # 4 sd
    assert "jitter=0.3, tail=5, spikes=(0.05, 4)" in repr(env)


def test_spikes_with_zero_probability_do_not_widen_the_range():
    assert cb.IIDLinks(TWO_LINKS, [0.2, 0.8], spikes=(0, 100)).extremes().tolist() == [
        [0, 1],
        [0, 1],
    ]


def test_regret_matches_a_worked_example():
    env = cb.ChangingLinks({3: create_constant_links(0, 2), 0: create_constant_links(1, 0)})
    trial = Trial(env, cb.FixedAction([0]))
    assert [trial.step()[1][0] for _ in range(4)] == [1, 1, 1, 0]
    assert trial.compute_measures() == {
        "regret": 0,
        "reward": 3,
        "dynamic_regret": 2,
        "switches": 0,
    }
    assert trial.play(6).compute_measures() == {
        "regret": 11,
        "reward": 3,
        "dynamic_regret": 14,
        "switches": 0,
    }
    assert env.best_action().tolist() == [1]


def test_stages_repeat_after_the_period():
    env = cb.ChangingLinks(
        {0: create_constant_links(1, 0), 3: create_constant_links(0, 2)}, period=4
    )
    log = Trial(env, cb.FixedAction([1]), log=True).play(9).log()
    assert log["value"].tolist() == [0, 0, 0, 2, 0, 0, 0, 2, 0]
    assert env.best_action().tolist() == [0]
    assert repr(env).endswith("2 stages, period=4)")


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.booleans(), st.integers(0, 99))
def test_benchmarks_match_slot_by_slot_sums(lengths, is_periodic, seed):
    means = np.random.default_rng(seed).random((len(lengths), 2))
    starts = np.cumsum([0, *lengths]).tolist()
    stages = {start: cb.IIDLinks(TWO_LINKS, row) for start, row in zip(starts, means, strict=False)}
    env = cb.ChangingLinks(stages, starts[-1] if is_periodic else None)
    cycle_means = np.repeat(means, lengths, axis=0)
    slots = np.array(
        [
            cycle_means[t % len(cycle_means) if is_periodic else min(t, len(cycle_means) - 1)]
            for t in range(70)
        ]
    )
    assert env.means_at(np.arange(1, 71)) == pytest.approx(slots)
    assert env.sum_means(70) == pytest.approx(slots.sum(axis=0))
    for horizon in (2, 9, 70, 5):  # stages are solved as they are reached
        fixed, dynamic = env.compute_benchmarks(np.arange(1.0, horizon + 1))
        assert fixed == pytest.approx(slots.cumsum(axis=0).max(axis=1)[:horizon])
        assert dynamic == pytest.approx(slots.max(axis=1).cumsum()[:horizon])


def test_means_at_of_a_trace_accepts_any_shape():
    trace = pd.DataFrame({"a": [2, 3], "b": [5, 7]})
    env = cb.TraceLinks(cb.Subsets(["a", "b"]), trace, hold=2, kind="reward")
    assert env.means_at(3.0).tolist() == [3, 7]
    assert env.means_at(np.uint8([[1, 2], [3, 4]]))[..., 0].tolist() == [[2, 2], [3, 3]]
    assert env.means_at([]).shape == (0, 2)


@pytest.mark.parametrize("rested", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_play_counts_at_its_conditional_expectation(seed, rested):
    rng, actions, values = np.random.default_rng(seed), cb.Subsets(4), np.arange(3.0)
    persistence = rng.choice([0, 0.5, 0.95], (3, 1, 1, 1))
    matrices = persistence * np.eye(3) + (1 - persistence) * rng.dirichlet(np.ones(3), (3, 4, 3))
    stages = [cb.MarkovLinks(actions, matrix, values, rested) for matrix in matrices]
    episode = cb.ChangingLinks(dict(zip([0, 5, 6], stages, strict=True)), period=13).start_episode(
        seed
    )
    distributions, total = stages[0].stationary.copy(), 0.0
    for t in range(400):
        link = t if t < 4 and rested else rng.choice(4, p=[0.6, 0.3, 0.08, 0.02])
        for advanced in [link] if rested else range(4):
            distributions[advanced] = (
                distributions[advanced] @ matrices[(t % 13 >= 5) + (t % 13 >= 6), advanced]
            )
        total += distributions[link] @ values
        distributions[link] = values == episode.step([link])
        assert episode.compute_measures()["reward"].item() == pytest.approx(total, abs=1e-8)


def test_link_states_persist_across_a_change():
    actions, links = cb.Subsets(4000, 4000), np.arange(4000)
    before = cb.MarkovLinks(actions, cb.two_state(0.5, 0.5), [0, 1])
    after = cb.MarkovLinks(actions, cb.two_state(0.01, 0.1), [10, 11])
    episode = cb.ChangingLinks({0: before, 1: after}).start_episode(0)
    previous, current = episode.step(links), episode.step(links) - 10
    assert current[previous == 1].mean() == pytest.approx(0.9, abs=0.03)
    assert current[previous == 0].mean() == pytest.approx(0.01, abs=0.01)


def test_a_batched_run_matches_single_steps():
    noisy = cb.MarkovLinks(TWO_LINKS, cb.two_state(0.1, 0.2), [1, 2], tail=2, spikes=(0.1, 5))
    env = cb.ChangingLinks({0: BERNOULLI, 7: noisy, 8: SWAPPED}, period=20)
    batched, single = (Trial(env, cb.FixedAction([1]), log=True) for _ in range(2))
    batched.play(7).play(93)
    assert batched.log()["value"].tolist() == [single.step()[1][0] for _ in range(100)]
    assert batched.compute_measures() == single.compute_measures()


def test_drift_is_linear_and_then_constant():
    env = cb.drift(create_constant_links(0, 8), create_constant_links(4, 0), slots=8, steps=4)
    assert env.means_at(np.arange(1, 12))[:, 0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4]
    assert env.means_at(1e12).tolist() == [4, 0]
    assert len(cb.drift(BERNOULLI, SWAPPED, slots=3).stages) == 4


def test_drift_interpolates_transitions_rather_than_means():
    endpoints = [
        cb.MarkovLinks(TWO_LINKS, cb.two_state(*p), [0, 1]) for p in [(0.1, 0.1), (0.1, 0.7)]
    ]
    assert cb.drift(*endpoints, slots=2).means_at([1, 2, 3])[:, 0] == pytest.approx(
        [0.5, 0.2, 0.125]
    )


def test_interpolated_values_stay_between_the_endpoints():
    endpoints = (
        create_constant_links(0.7, 1),
        create_constant_links(0.1, 1),
    )  # 0.7 + (0.1 - 0.7) is under 0.1
    for env in (cb.drift(*endpoints, 10), cb.daily_cycle(*endpoints, 10)):
        assert env.extremes().tolist() == [[0.1, 0.7], [1, 1]]


def test_daily_cycle_follows_a_cosine():
    env = cb.daily_cycle(
        create_constant_links(0, 3), create_constant_links(4, 3), period=12, steps=6
    )
    assert env.means_at(np.arange(1, 25))[:, 0] == pytest.approx(
        np.repeat([0, 1, 3, 4, 3, 1] * 2, 2)
    )
    assert env.sum_means(1200) == pytest.approx([2400, 3600])


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(1, 9)), max_size=6))
def test_a_link_is_down_in_the_union_of_its_spells(intervals):
    spells = [(link, start, start + length) for link, start, length in intervals]
    expected = np.tile(BERNOULLI.means, (35, 1))
    for link, start, end in spells:
        expected[start:end, link] = -1
    assert cb.outages(BERNOULLI, iter(spells), -1).means_at(np.arange(1, 36)) == pytest.approx(
        expected
    )


def test_a_link_may_never_be_repaired():
    env = cb.outages(BERNOULLI, cb.random_spells(2, 1000, mean_up=5, mean_down=1e30), 0)
    assert env.means_at(10**12).tolist() == [0, 0]
    assert cb.outages(BERNOULLI, [(1, 5, 1e30)], 0).best_action().tolist() == [0]


def test_random_spells_have_the_specified_mean_durations():
    spells = cb.random_spells(2, 100_000, mean_up=40, mean_down=10, seed=3)
    assert spells == cb.random_spells(2, 100_000, 40, 10, seed=3)
    assert spells != cb.random_spells(2, 100_000, 40, 10, seed=4)
    for link in range(2):
        starts, ends = np.array([spell[1:] for spell in spells if spell[0] == link]).T
        up_times, down_times = starts - np.r_[0, ends[:-1]], ends - starts
        assert (up_times.min(), down_times.min()) == (1, 1)
        assert (up_times.mean(), down_times.mean()) == pytest.approx((40, 10), rel=0.09)  # 4 sd
        assert starts.max() < 100_000


def test_policies_are_checked_against_every_stage():
    with pytest.raises(ValueError, match="link 1 has the value 9, outside the range"):
        cb.outages(BERNOULLI, [(1, 50, 60)], 9).check(cb.UCB1(), 100)
    with pytest.raises(ValueError, match="values drift"):
        cb.drift(create_constant_links(0, 1), create_constant_links(1, 0), 1000, steps=64).check(
            cb.CLRMR(L=1), 100
        )
    assert not cb.drift(
        create_constant_links(0, 1), create_constant_links(1, 0), 1000, steps=63
    ).continuous
    heavy_tailed = cb.IIDLinks(TWO_LINKS, [0.2, 0.8], tail=2)
    with pytest.raises(ValueError, match="continuous"):
        cb.ChangingLinks({0: BERNOULLI, 5: heavy_tailed}).check(cb.CLRMR(L=1), 100)


def create_bernoulli_links(**options):
    return cb.IIDLinks(options.pop("actions", TWO_LINKS), [0.2, 0.8], **options)


def create_many_links():
    return cb.IIDLinks(cb.Subsets(1000), np.ones(1000))


RESTED = cb.MarkovLinks(TWO_LINKS, cb.two_state(0.1, 0.1), [0, 1], rested=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_bernoulli_links(tail=1), "tail is 1"),
        (lambda: create_bernoulli_links(jitter=np.nan), "jitter is nan"),
        (lambda: create_bernoulli_links(spikes=0.1), r"give \(chance, factor\)"),
        (lambda: create_bernoulli_links(spikes=(2, 10)), "chance of a spike is 2"),
        (lambda: create_bernoulli_links(spikes=(0.1, 0.5)), "factor is 0.5"),
        (lambda: create_bernoulli_links(spikes=(0.1, (2, 3))), r"factor is \(2, 3\)"),
        (lambda: cb.ChangingLinks([BERNOULLI]), "must be a dict"),
        (lambda: cb.ChangingLinks({5: BERNOULLI}), "starts at slot 0"),
        (lambda: cb.ChangingLinks({0: BERNOULLI, 2.5: BERNOULLI}), "first slot is 2.5"),
        (lambda: cb.ChangingLinks({0: BERNOULLI, 5: BERNOULLI}, period=5), "period is 5"),
        (
            lambda: cb.ChangingLinks({0: BERNOULLI, 5: create_constant_links(0, 1)}),
            "number of states",
        ),
        (lambda: cb.ChangingLinks({0: BERNOULLI, 5: RESTED}), "same value of rested"),
        (
            lambda: cb.drift(BERNOULLI, create_bernoulli_links(actions=cb.Subsets(2, 2)), 9),
            "same action set",
        ),
        (
            lambda: cb.drift(
                BERNOULLI, create_bernoulli_links(actions=cb.Subsets(2, weights=[1, 2])), 9
            ),
            "same action",
        ),
        (lambda: cb.drift(BERNOULLI, create_bernoulli_links(jitter=1), 9), "different noise"),
        (lambda: cb.daily_cycle(create_bernoulli_links(tail=2), BERNOULLI, 9), "different noise"),
        (lambda: cb.drift(BERNOULLI, SWAPPED, 0), "slots is 0"),
        (lambda: cb.drift(BERNOULLI, SWAPPED, 10**6, 10**5), "100,001 stages are too many"),
        (lambda: cb.daily_cycle(BERNOULLI, SWAPPED, 9, steps=0), "steps is 0"),
        (
            lambda: cb.daily_cycle(create_many_links(), create_many_links(), 5001, 5001),
            "5,001 stages are too many",
        ),
        (lambda: cb.outages(BERNOULLI, [(0, 1), (2, 1), (4, 5)], 0), "each spell"),
        (lambda: cb.outages(BERNOULLI, [(0, 5, 5)], 0), "each spell"),
        (lambda: cb.outages(BERNOULLI, [(0, -1, 5)], 0), "each spell"),
        (lambda: cb.outages(BERNOULLI, [(0, 1.5, 5)], 0), "each spell"),
        (lambda: cb.outages(BERNOULLI, [(2, 1, 5)], 0), "numbered 0 to 1"),
        (lambda: cb.outages(BERNOULLI, [], np.inf), "value is inf"),
        (lambda: cb.random_spells(2, 100, 0.5, 5), "mean_up is 0.5"),
        (lambda: cb.random_spells(100, 10**6, 50, 5), "over 100,000 changes"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("t", [0, [3, -1], 1.5, np.nan, np.inf, "3", None])
def test_slots_are_counted_from_one(t):
    with pytest.raises(ValueError, match="counted from 1"):
        cb.ChangingLinks({0: BERNOULLI}).means_at(t)


@pytest.mark.parametrize(
    "call",
    [
        lambda other: cb.ChangingLinks({0: BERNOULLI, 5: other}),
        lambda other: cb.drift(other, BERNOULLI, 9),
        lambda other: cb.daily_cycle(BERNOULLI, other, 9),
        lambda other: cb.outages(other, [(0, 1, 2)], 0),
    ],
)
def test_stages_must_be_markov_links(call):
    with pytest.raises(TypeError, match="a stage is a ChangingLinks; pass MarkovLinks"):
        call(cb.ChangingLinks({0: BERNOULLI}))
