import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from netbandits import Trial, read_chains, read_topology, simulate
from netbandits import combinatorial as cb
from netbandits.core.directories import PROJECT_DIRECTORY
from netbandits.jit.dispatch import compile_native
from netbandits.jit.random_stream import create_stream

THREE_STATE_CHAIN = np.array([[0.8, 0.15, 0.05], [0.0, 0.7, 0.3], [0.25, 0.05, 0.7]])


@compile_native
def _draw_samples(rng, bits, normals, betas, a, b):
    for i in range(len(bits)):
        bits[i] = rng.draw_bits()
    for i in range(len(normals)):
        normals[i], betas[i] = rng.normal(), rng.beta(a, b)


@pytest.mark.parametrize(("a", "b"), [(1.0, 1.0), (2.0, 9.0), (4000.0, 1.5)])
def test_random_stream_draws_from_the_expected_distributions(a, b):
    bits, (normals, betas) = np.zeros(5, np.uint64), np.zeros((2, 1_000_000))
    _draw_samples(create_stream(3), bits, normals, betas, a, b)
    assert bits.tolist() == np.random.SFC64(3).random_raw(5).tolist()
    assert stats.kstest(normals, "norm").pvalue > 0.001
    assert stats.kstest(betas, stats.beta(a, b).cdf).pvalue > 0.001
    assert (np.abs(normals) > 3.7).sum() == pytest.approx(216, abs=60)  # the tail; 4 sd


def sample_first_link(env, period, n):
    """Return `n` values of link 0, played once in `period` slots; link 1 is played otherwise."""
    episode = env.start_episode(5)
    values = [episode.step([int(t % period > 0)])[0] for t in range(n * period)]
    return np.array(values[::period])


@pytest.mark.parametrize(("period", "rested"), [(1, False), (2, False), (7, False), (3, True)])
def test_observed_transitions_match_the_matrix_power_for_the_gap(period, rested):
    states = sample_first_link(
        cb.MarkovLinks(cb.Subsets(2), THREE_STATE_CHAIN, [0, 1, 2], rested), period, 15_000
    )
    counts = pd.crosstab(states[:-1], states[1:]).to_numpy()
    expected = np.linalg.matrix_power(THREE_STATE_CHAIN, 1 if rested else period)
    # Each row has over 3,000 samples, so a standard error under 0.01.
    assert counts / counts.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=0.035)
    assert (counts[expected == 0] == 0).all()


@pytest.mark.parametrize(("p01", "p10", "period"), [(0.05, 0.1, 1), (0.05, 0.1, 5), (0.9, 0.8, 3)])
def test_autocorrelation_is_the_second_eigenvalue(p01, p10, period):
    values = sample_first_link(
        cb.MarkovLinks(cb.Subsets(2), cb.two_state(p01, p10), [0, 1]), period, 15_000
    )
    measured = np.corrcoef(values[:-1], values[1:])[0, 1]
    assert measured == pytest.approx((1 - p01 - p10) ** period, abs=0.03)


def test_chains_start_stationary():
    env = cb.MarkovLinks(cb.Subsets(4000, 4000), cb.two_state(0.003, 0.001), [0, 1])
    assert env.start_episode(0).step(np.arange(4000)).mean() == pytest.approx(0.75, abs=0.03)


def test_reward_is_the_conditional_expectation_given_past_observations():
    env = cb.MarkovLinks(cb.Subsets(2, weights=[2, 1]), cb.two_state(0.1, 0.3), [0, 1])
    episode = env.start_episode(0)
    first = episode.step([0])[0]
    episode.step([1])
    episode.step([0])
    measures = episode.compute_measures()
    expected_reward = 0.5 + 0.25 + 2 * (0.25 + 0.6**2 * (first - 0.25))
    assert measures["reward"].item() == pytest.approx(expected_reward)
    assert measures["regret"].item() == pytest.approx(1.5 - expected_reward)


def test_expected_reward_is_unbiased_for_a_policy_that_depends_on_recent_states():
    env = cb.MarkovLinks(cb.Subsets(3), cb.two_state(0.1, 0.1), [0, 1], jitter=0.3)
    trial = Trial(env, cb.default_policy())
    realised = sum(trial.step()[1][0] for _ in range(20_000))
    regret, expected = trial.score()
    assert regret < -3000
    assert expected == pytest.approx(realised, abs=250)  # a martingale with sd near 60


def test_links_may_have_different_numbers_of_states():
    chains = {"a": THREE_STATE_CHAIN, "b": cb.two_state(0.2, 0.6)}
    env = cb.MarkovLinks(cb.Subsets(["b", "a"]), chains, {"a": [0, 1, 2], "b": [5, 9]})
    assert env.means == pytest.approx(
        [6, cb.stationary_distribution(THREE_STATE_CHAIN) @ [0, 1, 2]]
    )
    assert set(sample_first_link(env, 2, 500)) == {5, 9}


def test_shuffled_rows_give_the_same_optimum(tmp_path):
    rows = pd.read_csv(PROJECT_DIRECTORY / "data" / "shortest_path.csv")
    rows.sample(frac=1, random_state=1).to_csv(tmp_path / "graph.csv", index=False)
    flipped = rows.rename(columns={"source": "target", "target": "source"})
    flipped.sample(frac=1, random_state=2).to_csv(tmp_path / "chains.csv", index=False)
    actions = cb.Paths(read_topology(tmp_path / "graph.csv"), "s", "t")
    env = cb.MarkovLinks(actions, read_chains(tmp_path / "chains.csv").transitions, [1, 0.1])
    assert env.best_value() == pytest.approx(0.9925)


@pytest.mark.parametrize(
    ("transitions", "values", "message"),
    [
        ([[0.5, 0.6], [0.5, 0.5]], [0, 1], "link 0, row 0 of transitions sums to 1.1"),
        ([[1.2, -0.2], [0.5, 0.5]], [0, 1], "negative"),
        ([[1, 0], [0.5, 0.5]], [0, 1], "reducible"),
        ([[0, 1], [1, 0]], [0, 1], "periodic"),
        (np.roll(np.eye(3), 1, axis=1), [0, 1, 2], "periodic"),
        ([[np.nan, 1], [0.5, 0.5]], [0, 1], "NaN"),
        (THREE_STATE_CHAIN, [0, 1, np.nan], "NaN"),
        (THREE_STATE_CHAIN, [0, 1], "3 states but 2 values"),
        ([THREE_STATE_CHAIN] * 3, [0, 1, 2], "one per link"),
        ({0: THREE_STATE_CHAIN, 7: THREE_STATE_CHAIN}, [0, 1, 2], "nothing for links 1, and has 7"),
    ],
)
def test_invalid_chains_raise_errors_that_name_the_cause(transitions, values, message):
    with pytest.raises(ValueError, match=message):
        cb.MarkovLinks(cb.Subsets(2), transitions, values)


def test_regret_on_a_trace_is_against_the_best_action_over_the_slots_played():
    trace = pd.DataFrame({"unused": [9, 9], "b": [1.0, 5.0], "a": [2.0, 1.0]})
    env = cb.TraceLinks(cb.Subsets(["a", "b"]), trace, hold=2, kind="reward", loop=True)
    curves = simulate(env, {"a": cb.FixedAction([0])}, 6).curves
    assert curves["reward"].tolist() == [2, 4, 5, 6, 8, 10]
    assert curves["regret"].tolist() == [0, 0, 2, 6, 5, 4]


def test_routing_on_delivery_counts_transmissions():
    trace = pd.DataFrame({(0, 1): [0.5], (1, 2): [0.0]})
    env = cb.TraceLinks(cb.Paths(nx.path_graph(3), 0, 2), trace, 9000, "delivery", retry_limit=3)
    assert env.expected.tolist() == [[1.75, 3]]
    episode = env.start_episode(0)
    assert np.mean([episode.step([0, 1]) for _ in range(9000)], 0) == pytest.approx(
        [1.75, 3], abs=0.04
    )


def test_packets_arrive_at_the_delivery_ratio():
    env = cb.TraceLinks(cb.Subsets(2), pd.DataFrame([[0.2, 0], [0.9, 0]]), 4000, "delivery")
    assert sample_first_link(env, 1, 8000).reshape(2, -1).mean(axis=1) == pytest.approx(
        [0.2, 0.9], abs=0.025
    )


def create_trace(kind, data):
    trace = pd.DataFrame(data)
    trace.attrs["kind"] = kind
    return trace


LINE_PATHS, VALID_COLUMNS = cb.Paths(nx.path_graph(3), 0, 2), {"0-1": [0.5], "2 -> 1": [0.5]}


@pytest.mark.parametrize(
    ("actions", "trace", "message"),
    [
        (LINE_PATHS, create_trace("delivery", VALID_COLUMNS), "worst links.*retry_limit"),
        (LINE_PATHS, pd.DataFrame(VALID_COLUMNS), "say what the trace holds"),
        (cb.Subsets(["0-1"]), create_trace("cost", VALID_COLUMNS), "gives costs"),
        (
            LINE_PATHS,
            create_trace("cost", {"0-1": [1], "1-3": [1]}),
            r"nothing for links \(1, 2\).*'1-3'",
        ),
        (LINE_PATHS, create_trace("cost", VALID_COLUMNS | {"1-0": [1]}), "both '0-1' and '1-0'"),
        (LINE_PATHS, create_trace("cost", VALID_COLUMNS | {"0-1": [np.nan]}), "'0-1' is NaN"),
        (cb.Subsets(["a"]), create_trace("delivery", {"a": [85]}), "divide percentages"),
    ],
)
def test_a_trace_incompatible_with_the_actions_is_rejected(actions, trace, message):
    with pytest.raises(ValueError, match=message):
        cb.TraceLinks(actions, trace)


@pytest.mark.parametrize(
    ("actions", "retry_limit"), [(cb.Subsets(list(VALID_COLUMNS)), None), (LINE_PATHS, 4)]
)
def test_concatenated_loss_traces_are_rejected_until_kind_is_given(actions, retry_limit):
    first, second = create_trace("cost", VALID_COLUMNS), create_trace("cost", VALID_COLUMNS)
    second.attrs["gaps"] = 1  # pd.concat drops attrs that differ
    losses = pd.concat([first, second])
    with pytest.raises(ValueError, match="kind='cost'"):
        cb.TraceLinks(actions, losses, retry_limit=retry_limit)
    assert cb.TraceLinks(LINE_PATHS, losses, kind="cost").expected.tolist() == [[0.5, 0.5]] * 2


def test_a_retry_limit_of_zero_is_rejected():
    with pytest.raises(ValueError, match="retry_limit is 0"):
        cb.TraceLinks(LINE_PATHS, create_trace("delivery", VALID_COLUMNS), retry_limit=0)


def test_a_short_continuous_trace_is_not_treated_as_finite_states():
    trace = create_trace("reward", np.random.default_rng(0).random((20, 3)))
    with pytest.raises(ValueError, match=r"20 different values.*levels"):
        simulate(cb.TraceLinks(cb.Subsets(3), trace, hold=900), {"CLRMR": cb.CLRMR(2)}, 100)


def test_a_horizon_past_the_trace_is_rejected():
    env = cb.TraceLinks(LINE_PATHS, create_trace("cost", VALID_COLUMNS), hold=5)
    with pytest.raises(ValueError, match="past the trace's end"):
        simulate(env, {"any": cb.RandomChoice()}, 6)


def test_fitting_recovers_the_chains(tmp_path):
    true_chains = cb.ChainTable(
        {("a", "b"): THREE_STATE_CHAIN}, {("a", "b"): np.array([1.0, 5, 9])}, ("source", "target")
    )
    trace = true_chains.sample(20_000) + np.random.default_rng(0).normal(0, 0.3, (20_000, 1))
    trace["a", "c"] = 2.0
    cb.fit_chains(trace, n_states=3).to_frame().to_csv(tmp_path / "fit.csv")
    fit = read_chains(tmp_path / "fit.csv")
    assert fit.transitions["a", "b"] == pytest.approx(THREE_STATE_CHAIN, abs=0.025)
    assert fit.values["a", "b"] == pytest.approx([1, 5, 9], abs=0.02)
    actions = cb.Subsets(list(fit.transitions))
    assert cb.MarkovLinks(actions, fit.transitions, fit.values).means[1] == pytest.approx(2)


def test_delays_depend_on_lengths_and_not_on_link_order():
    edges = [("a", "b", {"length": 1000}), ("b", "c", {"length": 0}), ("c", "d", {})]
    with pytest.warns(UserWarning, match="no length"):
        forward, backward = (cb.delay_chains(nx.Graph(order)) for order in (edges, edges[::-1]))
    assert [values[0] for values in forward.values.values()] == pytest.approx([5.1, 0.1, 2.6])
    assert forward.transitions["a", "b"] == pytest.approx(backward.transitions["b", "a"])
