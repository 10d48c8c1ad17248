"""The classifier, phases and recovery of Algorithms 1-7 of Tariq et al."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

from netbandits import Trial, simulate
from netbandits import capacity as cap
from netbandits.capacity.plots import leaf_classes
from netbandits.papers.tariq2019.neighbours import (
    NearestNeighboursExpert,
    vote_by_bisection,
    vote_by_sorting,
)


def sample_noisy_dataset(seed, size, dim):
    """Return states, their labels with 20% flipped, and query states."""
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(size, dim))
    return states, (states[:, 0] > 0.3) ^ (rng.random(size) < 0.2), 2 * rng.normal(size=(300, dim))


@given(st.integers(0, 10**6), st.integers(5, 250), st.integers(1, 12))
def test_the_knn_expert_matches_scikit_learn(seed, size, dim):
    states, labels, queries = sample_noisy_dataset(seed, size, dim)
    expert = NearestNeighboursExpert().fit(states, labels)
    reference = KNeighborsClassifier(expert.k).fit(states, labels)
    assert expert.predict(queries).tolist() == reference.predict(queries).tolist()


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([1, 3, 9]))
def test_the_compiled_vote_matches_the_reference_when_distances_tie(seed, size, k):
    rng = np.random.default_rng(seed)
    states, columns = rng.integers(4, size=(30, 2)) * 1.0, rng.integers(4, size=(2, size + k)) * 1.0
    arguments = states, columns, int(rng.integers(1, size + k)), k
    assert vote_by_bisection(*arguments).tolist() == vote_by_sorting(*arguments).tolist()


def test_k_matches_a_leave_one_out_grid_search():
    states, labels, _ = sample_noisy_dataset(1, 40, 2)
    grid = {"n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31]}
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=LeaveOneOut()).fit(states, labels)
    assert NearestNeighboursExpert().fit(states, labels).k == search.best_params_["n_neighbors"]


def start_scalar_learner(policy):
    """Return a learner with one class and one direction, in its first capacity-explore phase."""
    learner = policy(1, schedule=cap.ScaledSchedule(1, 1, explore=30, exploit=1, power=1)).start(
        [[1.0]]
    )
    assert learner.ask([0.0], 0).tolist() == [0]
    learner.tell(True)
    return learner


def finish_epoch(learner, is_success):
    """Play one epoch, and return the bracket, its stage and the number of exploitation slots."""
    for _ in range(learner.slots_left):
        learner.tell(is_success(learner.ask([0.0], 0)[0]))
    exploit_slots = learner.slots_left
    for _ in range(exploit_slots):
        assert learner.ask([0.0], 0)[0] == learner.lower.item()
        learner.tell(True)
    return learner.lower.item(), learner.upper.item(), learner.stage.item(), exploit_slots


def test_algorithm_3_halves_the_bracket_unless_outcomes_tie():
    learner = start_scalar_learner(cap.EpochGreedy)
    epochs = [finish_epoch(learner, lambda rate: rate < 0.3) for _ in range(3)]
    assert epochs == [(0, 0.5, 2, 1), (0.25, 0.5, 3, 2), (0.25, 0.375, 4, 3)]
    outcomes = iter([True, False] * 15)
    assert finish_epoch(learner, lambda rate: next(outcomes))[:2] == (0.25, 0.375)


def test_algorithm_7_widens_a_bracket_that_excludes_the_boundary():
    learner = start_scalar_learner(cap.RobustEpochGreedy)
    epochs = [
        finish_epoch(learner, lambda rate, c=c: rate < c) for c in (0.3, 0.3, 0.9, 0.1, 0.1, 2)
    ]
    halved, widened = [(0, 0.5, 2, 2), (0.25, 0.5, 3, 3)], [(0.25, 0.75, 2, 2), (0, 0.75, 1, 1)]
    assert epochs == [*halved, *widened, (0, 0.375, 2, 2), (0, 0.75, 1, 1)]


def test_a_boundary_at_the_largest_rate_is_approached():
    learner = start_scalar_learner(cap.RobustEpochGreedy)
    assert [finish_epoch(learner, lambda rate: True)[0] for _ in range(3)] == [0.5, 0.75, 0.875]


def test_phases_follow_section_vi():
    learner = Trial(cap.GaussianClasses(), cap.RobustEpochGreedy(4)).play(40_000).learner
    starts, names = zip(*learner.timeline, strict=True)
    lengths, first = np.diff(starts).tolist(), names.index("class explore")
    assert lengths[:first] == [4000] + [200] * learner.trials
    assert lengths[first : first + 3] == [3, 1600, 800]
    assert sum(learner.phase_slots.values()) == 40_000
    robust, plain = cap.RobustEpochGreedy(4, separation=0.1), cap.EpochGreedy(4, separation=0.1)
    assert cap.SectionVI(triple=True).compute_lengths(robust, 10, 1).explore == 4800
    theorem = [cap.TheoremSchedule(9).compute_lengths(policy, 10, 10) for policy in (plain, robust)]
    assert theorem[0][2:] == (294_731, 4)
    assert theorem[1].explore == 3 * 294_731


def compute_boundary_error(trial):
    """Return the largest distance from a bracket's lower end to the true boundary."""
    boundaries = trial.env.boundaries()[leaf_classes(trial.env, trial.learner.tree)]
    return np.abs(trial.learner.lower - boundaries).max()


def play_two_epochs(policy):
    """Return a trial at the start of the exploitation phase of epoch 3."""
    trial = Trial(cap.GaussianClasses(3, seed=1), policy(3))
    while trial.learner.epoch < 3 or cap.PHASES[trial.learner.phase] != "exploit":
        trial.play(trial.learner.slots_left)
    return trial


@pytest.mark.parametrize("bracket", [(0.0, 0.0625), (0.9375, 1.0)])
def test_only_algorithm_5_recovers_from_a_corrupted_bracket(bracket):
    errors = []
    for policy in (cap.EpochGreedy, cap.RobustEpochGreedy):
        trial = play_two_epochs(policy)
        trial.learner.lower[0, 0], trial.learner.upper[0, 0] = bracket
        errors.append(compute_boundary_error(trial.play(150_000)))
    assert errors[0] > 0.1
    assert errors[1] < 0.01


def test_only_algorithm_5_rebuilds_a_corrupted_tree():
    plain, robust = (play_two_epochs(policy) for policy in (cap.EpochGreedy, cap.RobustEpochGreedy))
    for trial in (plain, robust):
        node = trial.learner.tree.nodes[-1]
        node.rate, node.successes = node.rate * 0, np.ones_like(node.successes)  # splits nothing
        trial.play(150_000)
    assert (plain.learner.restarts, plain.learner.tree.count_leaf_anchors().min()) == (0, 0)
    assert robust.learner.restarts == 1
    assert sorted(leaf_classes(robust.env, robust.learner.tree)) == [0, 1, 2]
    assert compute_boundary_error(robust) < 0.01


def test_algorithm_6_restarts_when_no_rate_splits():
    schedule, summaries = cap.ScaledSchedule(50, 20, 10), []
    for policy in (cap.EpochGreedy, cap.RobustEpochGreedy):
        learner = policy(2, schedule=schedule, separation=1).start([[1.0]])
        for t in range(50 + 11 * 20 + 5):  # Lemma 3 allows 10.2 trials
            learner.ask([t], 0)
            learner.tell(True)
        summaries.append((learner.restarts, learner.phase_slots["collect"]))
    assert summaries == [(0, 50), (1, 55)]


def test_any_classifier_can_be_the_expert():
    policy = cap.RobustEpochGreedy(3, LogisticRegression())
    trial = Trial(cap.GaussianClasses(3, seed=1), policy).play(100_000)
    assert isinstance(trial.learner.tree.nodes[0].expert, LogisticRegression)
    assert compute_boundary_error(trial) < 0.01


def test_regret_matches_equations_4_and_5_applied_to_the_log():
    env = cap.GaussianClasses(1)  # with one class, the direction determines the boundary
    trial = Trial(env, cap.RobustEpochGreedy(1), log=True).play(5_000)
    log = trial.log()
    rates, boundaries = log["rate"].to_numpy(), env.boundaries()[0, log["direction"]]
    loads = rates / boundaries
    assert (loads > 1).any()
    p_success = np.where(loads <= 1, 1 - 0.1 * loads, 0.1 * np.maximum(2 - loads, 0))
    expected_reward = (rates * p_success).sum()
    expected_regret = 0.9 * boundaries.sum() - expected_reward  # the genie sends the boundary
    assert trial.score() == pytest.approx((expected_regret, expected_reward))


def test_exploration_at_figure_3_settings_is_as_long_as_the_paper_reports():
    horizon, reported_slots = 200_000, 25_000
    results = simulate(cap.GaussianClasses, {"5": cap.RobustEpochGreedy(4)}, horizon, 6, workers=1)
    # The paper's figure is approximate, and its instance is unpublished.
    assert (horizon - results.runs["exploit"]).mean() == pytest.approx(reported_slots, rel=0.2)
    # The genie earns about 0.5 per slot, which bounds the loss in an exploring slot. Exploitation
    # must add little to that.
    assert results.final().mean().item() < 0.5 * reported_slots
