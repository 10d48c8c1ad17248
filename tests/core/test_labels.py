"""Labelled data is joined to links and users by its labels, or refused."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netbandits import Bernoulli, Bursty, Poisson, Queues, Recorded, load_learner, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb

REVERSED = pd.Series([9.0, 2.0, 1.0])[::-1]
NAMED_USERS = cb.IIDLinks(cb.Matchings(["a", "b"], 2), [1.0] * 4)


def get_arrivals(env, arrivals):
    results = simulate(Queues(env, arrivals), {"random": cb.RandomChoice()}, 50)
    return results.users()["arrivals"].tolist()


@pytest.mark.parametrize(
    ("names", "values", "expected"),
    [
        ([0, 1, 2], REVERSED, 0),
        ([2, 1, 0], REVERSED[::-1], 2),
        (list("abc"), pd.Series({"c": 9.0, "a": 2.0, "b": 1.0}), 2),
        (list("abc"), REVERSED[::-1], 0),  # a default index is only an order
    ],
)
def test_a_series_is_joined_to_links_by_label(names, values, expected):
    actions = cb.Subsets(names)
    learner = cb.Myopic(cb.two_state([0.5] * 3, 0.5), [0, 1]).start(actions)
    assert learner.ask(weights=values).tolist() == actions.best(values).tolist() == [expected]
    assert cb.Subsets(names, weights=values).weights[expected] == 9
    assert (
        actions.compute_value([expected], values)
        == actions.compute_action_values(values)[expected]
        == 9
    )
    for env in (
        cb.IIDLinks(actions, values / 10),
        cb.IIDLinks(actions, pd.concat([1 - values / 10, values / 10], axis=1)),
    ):
        assert env.means[expected] == pytest.approx(0.9)


def test_labels_that_name_no_link_are_refused():
    with pytest.raises(ValueError, match="name no link"):
        cb.Subsets(list("abc")).best(REVERSED)


def test_two_state_keeps_labels(tmp_path):
    chains = cb.two_state(pd.Series({"b": 0.1, "a": 0.3}), {"a": 0.1, "b": 0.4})
    env = cb.MarkovLinks(cb.Subsets(["a", "b"]), chains, [0, 1])
    assert env.means == pytest.approx([0.75, 0.2])
    assert cb.stationary_distribution(chains)[:, 1] == pytest.approx([0.2, 0.75])
    cb.Myopic(chains, [0, 1]).start(env.actions).save(tmp_path / "learner.npz")
    assert load_learner(tmp_path / "learner.npz").ask().tolist() == [0]
    with pytest.raises(ValueError, match="same labels"):
        cb.two_state({"a": 0.1}, {"b": 0.1})


@pytest.mark.parametrize("values", [{"b": 0.0, "a": 1.0}, {1: 0.0, 0: 1.0}])
def test_told_values_are_joined_by_name_or_number(values):
    learner = cb.default_policy().start(cb.Subsets(["a", "b"], 2))
    learner.ask()
    with pytest.raises(ValueError, match="values is labelled 'a', 'c'"):
        learner.tell(pd.Series({"a": 1.0, "c": 0.0}))
    learner.tell(pd.Series(values))
    learner.tell(values, links=[0, 1])
    assert learner.estimates()["mean"].tolist() == [1, 0]


@pytest.mark.parametrize(
    "arrivals",
    [
        Recorded(pd.DataFrame({"b": [0], "a": [1]}), loop=True),
        Bernoulli(pd.Series({"b": 0, "a": 1})),
        Poisson({"b": 0, "a": 1}),
        Bursty({"b": 0, "a": 1}, burst=2),
    ],
    ids=repr,
)
def test_arrivals_are_joined_to_users_by_name(arrivals):
    first, second = get_arrivals(NAMED_USERS, arrivals)
    assert first > second == 0
    with pytest.raises(ValueError, match="labelled 'b', 'a', but the users are 'a', 'c'"):
        Queues(cb.IIDLinks(cb.Subsets(["a", "c"]), [1, 1]), arrivals)


def test_numbered_users_are_joined_by_number_or_else_taken_in_order():
    env = cb.IIDLinks(cb.Subsets(2), [1.0, 1.0])
    assert get_arrivals(env, Bernoulli(pd.Series([1, 0])[::-1])) == [1, 0]
    for columns, expected in ((["1", "0"], [0, 1]), (["y", "x"], [1, 0])):
        table = pd.DataFrame([[1, 0]], columns=columns)
        assert get_arrivals(env, Recorded(table, loop=True)) == expected
    for rates in ({1: 0.1, 2: 0.2}, {"user1": 0.1, "user0": 0.2}):
        with pytest.raises(ValueError, match="but the users are 0, 1"):
            Queues(env, Poisson(rates))


def test_another_links_name_is_not_taken_for_a_link_number():
    learner = cb.default_policy().start(cb.Subsets([1, 2, 3]))
    learner.ask(available=[2])
    with pytest.raises(ValueError, match="values is labelled 1, but the links are 2"):
        learner.tell({1: 1.0})


def test_weights_on_rates_are_joined_by_user_number():
    rate = cap.ChannelBlind().start(np.eye(2)).ask([0.0], weights=pd.Series([1, 0])[::-1])
    assert rate[0] > rate[1] == 0


@pytest.mark.parametrize(
    ("names", "available", "expected"),
    [
        (2, [0, 1], [True, True]),
        (2, np.array([1]), [False, True]),
        (2, [False, True], [False, True]),
        (2, pd.Series([False, True])[::-1], [False, True]),
        (2, pd.Series([False, True]), [False, True]),
        (["ab", "c"], "ab", [True, False]),
        ([1, 0], pd.Series([False, True], dtype="boolean"), [True, False]),
        (["ab", "c"], pd.Series(["ab", "c"])[1:], [False, True]),
        (["ab", "c"], {"c"}, [False, True]),
        (["ab", "c"], {"c": 1, "ab": 0}, [False, True]),
    ],
)
def test_available_is_a_boolean_mask_or_names(names, available, expected):
    learner, played = cb.RandomChoice().start(cb.Subsets(names)), np.zeros(2, bool)
    for _ in range(30):
        played[learner.ask(available=available)] = True
        learner.tell([1])
    assert played.tolist() == expected


def test_available_names_an_undirected_link_in_either_order():
    actions = cb.Paths(nx.cycle_graph("sat"), "s", "t")
    links = cb.RandomChoice().start(actions).ask(available=[("a", "s"), ["t", "a"]])
    assert actions.names(links) == [("s", "a"), ("a", "t")]


@pytest.mark.parametrize(
    "available", [[1, 0, 1], np.ones(3), [3], [], [True], {0: "no", 1: 1, 2: 1}]
)
def test_available_that_is_neither_is_refused(available):
    with pytest.raises(ValueError, match="available"):
        cb.RandomChoice().start(cb.Subsets(3)).ask(available=available)
