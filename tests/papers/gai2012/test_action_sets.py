import collections
import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from netbandits import combinatorial as cb

seeds = st.integers(0, 10**6)
GRAPH_CLASSES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


def draw_values(rng, n):
    """Return `n` values of both signs, either with many ties or with none."""
    return rng.integers(-2, 3, n).astype(float) if rng.random() < 0.5 else rng.normal(size=n)


def list_sorted_actions(actions):
    return sorted(sorted(link for link in row if link >= 0) for row in actions.listed().tolist())


def assert_matches_enumeration(actions, all_actions, values):
    assert list_sorted_actions(actions) == sorted(map(sorted, all_actions))
    best = actions.best(values)
    assert sorted(best) in list_sorted_actions(actions)
    assert actions.is_feasible(best)
    gains = [actions.sign * actions.compute_value(list(links), values) for links in all_actions]
    assert actions.sign * actions.compute_value(best, values) == pytest.approx(max(gains))


@given(seeds, st.integers(1, 4), st.integers(0, 2))
def test_matching_oracle_matches_enumeration(seed, n_users, n_extra_channels):
    rng, n_channels = np.random.default_rng(seed), n_users + n_extra_channels
    forbidden = {pair for pair in np.ndindex(n_users, n_channels) if rng.random() < 0.25}
    all_actions = [
        [user * n_channels + channel for user, channel in enumerate(channels)]
        for channels in itertools.permutations(range(n_channels), n_users)
        if not forbidden & set(enumerate(channels))
    ]
    if not all_actions:
        with pytest.raises(ValueError, match="leave no channel"):
            cb.Matchings(n_users, n_channels, forbidden)
        return
    actions = cb.Matchings(n_users, n_channels, forbidden, rng.integers(1, 3, n_users * n_channels))
    assert_matches_enumeration(actions, all_actions, draw_values(rng, actions.n_links))


@given(seeds)
def test_large_matchings_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(50, 70)) + 3 * rng.normal(size=70)).round(int(rng.integers(3)))
    best = cb.Matchings(50, 70).best(values.ravel(), seed)
    assert len(set(best % 70)) == 50
    assert values.ravel()[best].sum() == pytest.approx(values[linear_sum_assignment(-values)].sum())


@given(seeds, st.integers(1, 7), st.integers(1, 7))
def test_subset_oracle_matches_enumeration(seed, n, size):
    assume(size <= n)
    values = draw_values(np.random.default_rng(seed), n)
    assert_matches_enumeration(
        cb.Subsets(n, size), list(itertools.combinations(range(n), size)), values
    )


@given(seeds, st.sampled_from(GRAPH_CLASSES))
def test_path_oracle_matches_enumeration(seed, graph_class):
    rng = np.random.default_rng(seed)
    graph = graph_class(rng.integers(6, size=(14, 2)).tolist())
    assume(0 in graph and 5 in graph and nx.has_path(graph, 0, 5))
    link_numbers = {edge: i for i, edge in enumerate(graph.edges)}
    link_numbers = {(e[1], e[0], *e[2:]): i for e, i in link_numbers.items()} | link_numbers
    all_actions = [
        [link_numbers[edge] for edge in path] for path in nx.all_simple_edge_paths(graph, 0, 5)
    ]
    actions = cb.Paths(graph, 0, 5)
    assert actions.links == list(graph.edges)
    assert actions.max_size == max(map(len, all_actions))
    values = draw_values(rng, actions.n_links)
    assert_matches_enumeration(actions, all_actions, values)
    assert_matches_enumeration(cb.Paths(graph, 0, 5, floor=True), all_actions, np.abs(values))


@given(seeds)
def test_tree_oracle_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    graph = nx.MultiGraph(rng.integers(5, size=(9, 2)).tolist())
    assume(len(graph) > 1 and nx.is_connected(graph))
    edges = [edge[:2] for edge in graph.edges]
    all_actions = [
        links
        for links in itertools.combinations(range(len(edges)), len(graph) - 1)
        if nx.is_tree(nx.MultiGraph([edges[i] for i in links]))
    ]
    assert_matches_enumeration(cb.SpanningTrees(graph), all_actions, draw_values(rng, len(edges)))


@pytest.mark.parametrize(
    "actions",
    [
        cb.Subsets(4, 1),
        cb.Subsets(100, 1),
        cb.Subsets(4, 2),
        cb.Matchings(2, 3),
        cb.Paths(nx.complete_bipartite_graph(2, 3), 0, 1),
        cb.SpanningTrees(nx.cycle_graph(4)),
    ],
    ids=repr,
)
def test_ties_are_broken_at_random(actions):
    n, ones = len(actions.listed()), np.ones(actions.n_links)
    counts = collections.Counter(frozenset(actions.best(ones, s).tolist()) for s in range(100 * n))
    assert len(counts) == n
    assert min(counts.values()) > 40  # 100 each if uniform; Prim's algorithm is slightly biased


def test_path_instance_has_the_documented_size_optimum_and_gap(path_env):
    actions = path_env.actions
    assert (len(actions.listed()), actions.max_size) == (260, 7)
    assert [actions.get_aliases()[i] for i in path_env.best_action()] == [
        "e4",
        "e10",
        "e13",
        "e16",
        "e18",
    ]
    best, second = np.sort(actions.compute_action_values(path_env.means))[:2]
    assert (best, second - best) == pytest.approx((0.9925, 0.32), abs=0.005)


@pytest.mark.parametrize(
    "actions",
    [
        cb.Matchings(20, 40),
        cb.Subsets(1000, 500),
        cb.Paths(nx.grid_2d_graph(12, 12), (0, 0), (11, 11)),
        cb.SpanningTrees(nx.complete_graph(12)),
    ],
    ids=repr,
)
def test_rca_rejects_action_sets_that_cannot_be_listed(actions):
    with pytest.raises(ValueError, match="too many actions to list"):
        cb.RCA(2).start(actions)


def test_action_counts_match_closed_forms():
    assert len(cb.SpanningTrees(nx.complete_graph(6)).listed()) == 6**4  # Cayley's formula
    assert len(cb.Matchings(5, 9).listed()) == math.perm(9, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cb.Matchings(2, 2, [(0, 7)]), "not .user, channel. pairs"),
        (lambda: cb.Matchings(10**5, 10**5), "number of links"),
        (lambda: cb.Subsets(3, 4), "size is 4"),
        (lambda: cb.Subsets(["a", "a"]), "named twice"),
        (lambda: cb.Subsets(2, weights=[1, 0]), "positive"),
        (lambda: cb.Paths(nx.DiGraph([(0, 1), (2, 1)]), 0, 2), "unreachable"),
        (lambda: cb.Paths(nx.path_graph(3), 0, 9), "not a node"),
        (lambda: cb.Paths(nx.path_graph(3), 1, 1), "must differ"),
        (lambda: cb.SpanningTrees(nx.Graph([(0, 1), (2, 3)])), "not connected"),
        (lambda: cb.SpanningTrees(nx.DiGraph([(0, 1)])), "undirected"),
        (lambda: cb.Paths(nx.path_graph(3), 0, 2, floor=True).best([-1, 1]), "negative costs"),
        (lambda: cb.Paths(nx.path_graph(3), 2, 0).best([1e308, 1e308]), "within"),
        (lambda: cb.Approximate(cb.UCB1()).start(cb.Matchings(2, 2)), "never calls"),
        (lambda: cb.Approximate(cb.LLRK(k=2)).start(cb.Matchings(2, 2)), "never calls"),
        (lambda: cb.OracleActions(3, lambda scores: [7]).best([1, 2, 3]), "numbered 0 to 2"),
    ],
)
def test_invalid_arguments_raise_errors_that_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
