"""Environments that `environment_for` builds from the readers' results."""

import pandas as pd
import pytest

from netbandits import Trial, read_chains, read_topology, read_trace
from netbandits import combinatorial as cb
from netbandits.combinatorial.tasks import described, environment_for, in_order, most_played

pytest_plugins = ["sample_files"]


def test_tasks_find_their_links_in_the_data(write_file):
    trace = read_trace(write_file("time,a-b,b-c,a-c\n1,1,1,3\n2,1,2,5\n"), kind="cost")
    for task in ("route", "span"):
        env, _ = environment_for(task, trace=trace, source="a", target="c")
        assert sorted(map(sorted, env.actions.names(env.best_action()))) == [["a", "b"], ["b", "c"]]
    trace = read_trace(
        write_file("t,src,dst,ch,pdr\n1,0,1,11,.2\n1,0,1,12,.9\n1,2,3,12,.8\n1,2,3,11,.7\n")
    )
    env, _ = environment_for("allocate", trace=trace, users="2-3,0-1")
    assert env.actions.names(env.best_action()) == [((2, 3), 11), ((0, 1), 12)]
    with pytest.raises(ValueError, match="name one of them as channel"):
        environment_for("route", trace=trace)


def test_chains_fitted_to_delivery_never_route_over_the_worst_links(write_file):
    rows = [
        f"{t},{ends},11,{pdr - t / 100}"
        for t in (1, 2)
        for ends, pdr in (("a,b", 0.9), ("b,c", 0.9), ("a,c", 0.1))
    ]
    trace = read_trace(write_file("\n".join(["t,src,dst,ch,pdr", *rows])))
    chains = read_chains(write_file(cb.fit_chains(trace).to_frame().to_csv()))
    env, graph = environment_for("route", chains=chains, source="a", target="c")
    assert env.actions.names(env.best_action()) == [("a", "b"), ("b", "c")]
    assert env.actions.best(pd.Series({"c-a": 1, "b-c": 5, "a-b": 5})).tolist() == [1]
    with pytest.raises(ValueError, match="worst links"):
        cb.MarkovLinks(cb.Paths(graph, "a", "c"), chains.transitions, chains.values)


def test_spanning_averages_the_two_directions(write_file):
    env, _ = environment_for(
        "span", trace=read_trace(write_file("t,src,dst,rtt\n1,a,b,1\n1,b,a,3\n"))
    )
    assert env.expected.tolist() == [[2]]


@pytest.mark.parametrize(
    ("task", "kind", "options", "message"),
    [
        ("allocate", "cost", {}, "task allocate seeks the largest total"),
        ("route", "reward", {}, "task route seeks the least total"),
        ("route", "cost", {"users": "a"}, "users is for task allocate"),
        ("route", "cost", {"channel": "11"}, "the data have no channels"),
        ("allocate", "reward", {"channel": "11"}, "leave channel empty"),
    ],
)
def test_data_or_options_incompatible_with_the_task_are_refused(
    task, kind, options, message, write_file
):
    trace = read_trace(write_file("time,a-b,b-c,a-c\n1,1,1,3\n2,1,2,5\n"), kind=kind)
    with pytest.raises(ValueError, match=message):
        environment_for(task, trace=trace, **options)


DELAYS = {("A", "B"): 1, ("B", "A"): 2, ("C", "B"): 1, ("A", "C"): 5}
TOPOLOGY = "source,target\nA,B\nC,B\nA,C\n"


def format_delays(layout):
    """Return `DELAYS` as a wide trace, a long trace or a chain table."""
    rows = [f"{u},{v},{delay}" for (u, v), delay in DELAYS.items()]
    return {
        "wide": "A-B,B-A,C-B,A-C\n1,2,1,5\n",
        "long": "time,from,to,rtt\n" + "".join(f"0,{row}\n" for row in rows),
        "chains": "from,to,cost0,cost1,p01,p10\n" + "".join(f"{r},{r[-1]},.5,.5\n" for r in rows),
    }[layout]


@pytest.mark.parametrize("layout", ["wide", "long", "chains"])
@pytest.mark.parametrize("has_topology", [False, True])
@pytest.mark.parametrize(("route", "delay"), [("A → B → C", 2), ("C → B → A", 3)])
def test_each_direction_uses_its_own_data_or_else_the_reverse(
    write_file, layout, has_topology, route, delay
):
    graph = read_topology(write_file(TOPOLOGY)) if has_topology else None
    path = write_file(format_delays(layout))
    data = (None, read_chains(path)) if layout == "chains" else (read_trace(path, "cost"), None)
    env, _ = environment_for("route", graph, *data, route[0], route[-1])
    means = env.means if layout == "chains" else env.expected[0]
    assert described(env.actions, env.best_action()) == route
    assert env.actions.compute_value(env.best_action(), means) == pytest.approx(delay)


def test_spanning_averages_the_two_directions_of_a_wide_trace(write_file):
    env, _ = environment_for("span", trace=read_trace(write_file(format_delays("wide")), "cost"))
    assert sorted(env.expected[0]) == [1, 1.5, 5]


def test_directed_links_stay_one_way(write_file):
    trace = read_trace(write_file(format_delays("long")))
    env, _ = environment_for("route", None, trace, None, "A", "C", directed=True)
    assert described(env.actions, env.best_action()) == "A → C"
    with pytest.warns(UserWarning, match=r"no links \('B', 'A'\)"):
        environment_for("route", read_topology(write_file(TOPOLOGY), True), trace, None, "A", "C")


def test_k7_links_are_one_way(write_file):
    rows = [f"2024-05-01,{u},{v},{1 / delay}\n" for (u, v), delay in DELAYS.items()]
    trace = read_trace(write_file("{}\ndatetime,src,dst,pdr\n" + "".join(rows)))
    env, _ = environment_for("route", None, trace, None, "A", "C")
    assert described(env.actions, env.best_action()) == "A → C"


def test_the_chosen_parallel_link_is_identified(write_file):
    graph = read_topology(write_file("source,target,link\nA,B,radio\nA,B,fibre\nB,C,last\n"))
    trace = read_trace(write_file("radio,fibre,B-C,C-B\n9,1,2,3\n"), "cost")
    env, _ = environment_for("route", graph, trace, None, "A", "C")
    assert described(env.actions, env.best_action()) == "A → B → C; A–B by link 2 of 2 (fibre)"
    rows = in_order(env.actions, env.best_action()).to_numpy().tolist()
    assert rows == [["A", "B", 1, "fibre"], ["B", "C", 0, "last"]]


def test_the_most_played_route_covers_the_whole_trace(write_file):
    trace = read_trace(write_file("A-B,B-C,A-C\n" + "1,1,9\n" * 6 + "2,2,1\n" * 2), "cost")
    env, _ = environment_for("route", None, trace, None, "A", "C", hold=5_000)
    links = most_played(Trial(env, cb.default_policy()), env.n_slots)
    assert described(env.actions, links) == "A → B → C"
