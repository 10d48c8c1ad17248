import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

from netbandits import Trial
from netbandits import capacity as cap
from netbandits.capacity.plots import plot_regions
from netbandits.papers.tariq2019 import convex
from netbandits.papers.tariq2019.regions import create_directions, sample_unit_vectors

ENV = cap.GaussianClasses(seed=30)
UNITS = create_directions(None, 37, 2)


@pytest.fixture(scope="module", params=[cap.default_policy(), cap.RobustEpochGreedy(4)], ids=repr)
def learner(request):
    return Trial(ENV, request.param).play(100_000).learner


def test_classes_match_the_true_ones_up_to_a_permutation(learner):
    states, classes = ENV.sample(np.random.default_rng(0), 1_000)
    table = pd.crosstab(classes, learner.classify(states))
    assert table.max(axis=1).sum() > 980
    assert table.idxmax(axis=1).nunique() == 4
    assert learner.classify(states[0]).tolist() == learner.classify(states[:1]).tolist()


def test_boundaries_between_directions_are_within_two_percent(learner):
    for state, truth in zip(ENV.means, ENV.boundaries(UNITS), strict=True):
        result = learner.boundary(state, UNITS)
        assert result["estimate"].to_numpy() == pytest.approx(truth, rel=0.02)
        assert ((result["low"] <= truth) & (truth <= result["high"])).mean() > 0.85
        assert result.eval("low <= estimate <= high").all()


def test_boundary_and_classify_have_no_side_effects(learner):
    before = learner.snapshot()
    first = learner.boundary(ENV.means[0], UNITS)
    learner.classify(ENV.means)
    assert_frame_equal(first, learner.boundary(ENV.means[0], UNITS))
    assert all(
        np.array_equal(v, before[k], v.dtype == float) for k, v in learner.snapshot().items()
    )


def test_invalid_queries_are_refused(learner):
    for call, message in [
        (lambda: learner.classify(np.zeros((2, 3))), "3 entries"),
        (lambda: learner.boundary([np.nan] * 8), "NaN"),
        (lambda: learner.boundary(ENV.means[0], [[1, 1]]), "unit vector"),
        (lambda: learner.boundary(ENV.means[0], [[1.0]]), "2 users"),
        (lambda: cap.OLLA().start([[1.0]]).boundary([0]), "learns no"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("policy", [cap.default_policy(), cap.RobustEpochGreedy(2)], ids=repr)
def test_a_new_learner_has_one_class_and_wide_intervals(policy):
    learner = policy.start(ENV.directions)
    assert learner.classify(ENV.means).tolist() == [0] * 4
    assert learner.boundary([1, 2, 3]).eval("low < 0.1 and high > 0.9").all()
    assert learner.ask([1.0], 0).shape == (2,)


def test_intervals_on_mimo_cover_the_true_boundary_of_each_slot():
    env = cap.MuMimo()
    learner = Trial(env, cap.default_policy()).play(30_000).learner
    states, gains = env.sample(np.random.default_rng(0), 200)
    covered = []
    for state, gain in zip(states, gains, strict=True):
        result, truth = (
            learner.boundary(state),
            env.reach(np.tile(gain, (10, 1)), env.directions),
        )
        covered.append((result["low"] <= truth) & (truth <= result["high"]))
    assert np.mean(covered) > 0.92


def test_reconstruction_of_a_square_matches_the_closed_form():
    directions, diagonal = create_directions(None, 4, 2), np.full((1, 2), 0.5**0.5)
    boundaries = np.tile(1 / directions.max(axis=1), (3, 1))
    estimate, low, high = convex.reconstruct_boundaries(directions, boundaries, diagonal, 10)[:, 0]
    assert low == pytest.approx((1 + np.tan(3 * np.pi / 16)) / 2**0.5)
    assert estimate == high == pytest.approx(2**0.5)


@pytest.mark.parametrize("second_rate", [1, 1e-3, 1e-6, 1e-10, 0])
def test_inner_bound_of_two_axis_points_is_time_sharing(second_rate):
    units = np.vstack([sample_unit_vectors(np.random.default_rng(0), 3_000, 2), [1, 0]])
    low = convex.reconstruct_boundaries(np.eye(2), np.tile([1.0, second_rate], (3, 1)), units, 10)[
        1
    ]
    expected = second_rate / (units[:-1] @ [second_rate, 1])
    assert low == pytest.approx([*expected, 1], abs=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 12))
def test_the_bounds_hold_for_any_convex_region(seed, n_users, n_directions):
    rng = np.random.default_rng(seed)
    facets, points = (
        rng.random((3, n_users)) + 0.01,
        sample_unit_vectors(rng, n_directions + 3, n_users),
    )
    points[-1] = np.eye(n_users)[0]
    truth = 1 / (facets @ points.T).max(axis=0)
    known = truth[:-3] * np.array([[1], [0.99], [1.01]])
    estimate, low, high = convex.reconstruct_boundaries(points[:-3], known, points[-3:], 1e3)
    assert (low <= np.minimum(truth[-3:], estimate) + 1e-9).all()
    assert (np.maximum(truth[-3:], estimate) <= high + 1e-9).all()


@pytest.mark.parametrize("policy", [cap.default_policy(), cap.EpochGreedy(2), cap.OLLA()], ids=repr)
@pytest.mark.parametrize(
    ("env", "region_count"),
    [(ENV, 4), (cap.MuMimo(), 3), (cap.drift(ENV, ENV.scaled(0.5), 100), 3)],
)
def test_plot_regions_supports_any_learner_and_channels(policy, env, region_count):
    ax, learner = Figure().subplots(), Trial(env, policy).play(300).learner
    plot_regions(env, ax, learner)
    assert [len(dots.get_offsets()) for dots in ax.collections] == [10] * region_count
    assert learner.asks == 300


def test_tell_learns_from_the_rate_that_was_sent():
    learner, table = cap.default_policy().start([[1.0]]), np.linspace(0, 1, 11)
    for _ in range(3_000):
        sent = table[table <= learner.ask([0.0], 0)].max()
        learner.tell(sent < 0.55, rate=sent)
    assert 0.5 <= learner.boundary([0.0])["estimate"].item() <= 0.61


def test_a_rate_in_another_direction_updates_that_direction():
    learner = cap.ChannelBlind(4).start(np.eye(2), in_flight=2)
    learner.ask([0], 0), learner.ask([0], 0)
    learner.tell(True, slot=1, rate=[0.01, 0.52])
    learner.tell(True, rate=[0, 0])
    assert (learner.state.wins - 1).tolist() == [[0] * 4, [0, 1, 0, 0]]
    assert not learner.waiting


@pytest.mark.parametrize("rate", [0.5, [2, 0], [-0.1, 0.5], [np.nan, 0]])
def test_an_invalid_rate_is_refused_and_the_ask_stays_pending(rate):
    learner = cap.default_policy().start(np.eye(2))
    learner.ask([0], 0)
    with pytest.raises(ValueError, match="rate"):
        learner.tell(True, rate=rate)
    assert learner.waiting == [0]


def test_epoch_greedy_accepts_only_the_rate_that_it_asked_for():
    learner = cap.EpochGreedy(2).start(np.eye(2))
    asked = learner.ask([0], 0)
    with pytest.raises(ValueError, match="only from the rates"):
        learner.tell(True, rate=[0.5, 0])
    learner.tell(True, rate=asked)
    assert (learner.waiting, learner.phase_position) == ([], 1)
