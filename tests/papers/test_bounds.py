import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netbandits import combinatorial as cb
from netbandits.papers.tariq2019 import bounds

probabilities = st.floats(0.01, 0.99)


@given(probabilities, probabilities)
def test_two_state_chains_match_closed_forms(p01, p10):
    chain, total = cb.two_state(p01, p10), p01 + p10
    assert cb.stationary_distribution(chain) == pytest.approx([p10 / total, p01 / total])
    assert cb.eigenvalue_gap(chain) == pytest.approx(1 - (1 - total) ** 2)
    expected = np.array([[total / p10, 1 / p01], [1 / p10, total / p01]])
    assert cb.hitting_times(chain) == pytest.approx(expected)


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_general_chains_satisfy_their_definitions(seed, size):
    chain = np.random.default_rng(seed).dirichlet(np.ones(size), size)
    stationary, times = cb.stationary_distribution(chain), cb.hitting_times(chain)
    assert stationary @ chain == pytest.approx(stationary)
    assert times == pytest.approx(1 + chain @ (times - np.diag(np.diag(times))))
    adjoint = chain.T * stationary / stationary[:, None]
    assert cb.eigenvalue_gap(chain) == pytest.approx(
        1 - np.sort(np.linalg.eigvals(adjoint @ chain).real)[-2]
    )


def test_thresholds_of_the_instances_match_the_formula(path_env, channel_env):
    assert cb.clrmr_threshold(path_env) == pytest.approx(56 * 8 * 4 * 0.81 / 0.96) == 1512
    assert cb.clrmr_threshold(channel_env) == pytest.approx(1134)


def test_clrmr_bound_matches_a_hand_calculation():
    env = cb.IIDLinks(cb.Subsets(2), [0.5, 0.25])
    # Π_min = π_min = 1/4, π_max = 3/4, M_max = 4, M*_max = 2, and Δ = 1/4.
    block_length, count_slope, count_constant = (
        4 + 4 + 1,
        4 * 2 * 10 * 16,
        2 + math.pi * 2 * 2 / 0.75,
    )
    z5 = 0.25 * (block_length - 4 / 3) + 0.5 * 2
    z4 = 0.25 * block_length * count_constant + 0.5 * 9 + z5 * count_constant
    assert cb.clrmr_bound(env, L=10) == pytest.approx(
        ((0.25 * block_length + z5) * count_slope, z4)
    )


def test_clrmr_bound_uses_the_joint_chain_of_an_action():
    env = cb.IIDLinks(cb.Subsets(3, 2), [0.5, 0.5, 0.25])
    block_length = 8 + 8 + 1  # the rarest joint state has probability 1/8
    z5 = 0.75 * (block_length - 4 / 3) + 1 * 4
    assert cb.clrmr_bound(env, L=1).slope == pytest.approx(
        (0.25 * block_length + z5) * 4 * 3 * 4 * 16
    )


def test_classic_bounds_match_a_hand_calculation():
    assert cb.ucb1_bound([0.5, 0.25])(math.e) == pytest.approx(32 + (1 + math.pi**2 / 3) / 4)
    divergence = 0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    assert cb.lai_robbins_bound([0.5, 0.25, 0.5]).slope == pytest.approx(0.25 / divergence)


def test_tariq_constants_match_their_formulas_at_figure_3_parameters():
    assert bounds.explore_length(2, 10, 0.25) == math.ceil(32_000 * math.log(400))
    assert bounds.initial_states(4, 0.25, 0.1) == math.ceil(1536 * math.log(13210.34))
    assert bounds.tree_trials(4, 0.1) == pytest.approx(122.1, abs=0.01)
    l0 = bounds.trial_length(4, 0.25, 0.1, vc_dimension=9)
    assert bounds.node_error(l0, 9) < 1 / 64 <= bounds.node_error(l0 - 1, 9)
    assert bounds.classification_error(4, 99, 1, 4) == pytest.approx(
        3 * (0.25 + (math.log(1e6) / 50) ** 0.5)
    )
    epochs = 100 * (4 + 40_000 * math.log(1e6) + 4)
    expected = 2 * (epochs + bounds.initial_states(4, 0.25, 0.1) + l0 * bounds.tree_trials(4, 0.1))
    assert bounds.regret_bound(1000, 4, 10, 0.25, 0.1, 9, max_rate=2) == pytest.approx(expected)
