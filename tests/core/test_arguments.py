"""An argument that cannot be honoured is refused, and a refused call changes nothing."""

import pickle

import networkx as nx
import numpy as np
import pytest
from playing import continue_scripted
from policies import LINK_POLICIES

from netbandits import Recorded, Trial, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.plots import plot_regret

ENV = cb.IIDLinks(cb.Matchings(2, 3), [0.5] * 6)
POLICIES = {"random": cb.RandomChoice()}
FLAG_CALLS = [
    ("triple", lambda **flag: cap.SectionVI(**flag)),
    ("logarithmic", lambda **flag: cap.ScaledSchedule(1, 1, 1, **flag)),
    ("shares", lambda **flag: cap.OLLA(**flag)),
    ("exhaustive", lambda **flag: cap.SemiOrthogonal(**flag)),
    ("loop", lambda **flag: cap.RecordedLink([1.0], **flag)),
    ("loop", lambda **flag: Recorded([1.0], **flag)),
    ("maximise", lambda **flag: cb.OracleActions(2, max, **flag)),
    ("floor", lambda **flag: cb.Paths(nx.path_graph(2), 0, 1, **flag)),
    ("clip", lambda **flag: cb.GLRUCB(**flag)),
    ("everywhere", lambda **flag: cb.GLRUCB(**flag)),
    ("rested", lambda **flag: cb.MarkovLinks(ENV.actions, ENV.transitions, [0, 1], **flag)),
    ("log", lambda **flag: Trial(ENV, cb.RandomChoice(), **flag)),
    ("log", lambda **flag: simulate(ENV, POLICIES, 5, **flag)),
    ("progress", lambda **flag: simulate(ENV, POLICIES, 5, **flag)),
    ("log", lambda **flag: plot_regret(simulate(ENV, POLICIES, 5), **flag)),
]


@pytest.mark.parametrize(("name", "call"), FLAG_CALLS)
def test_text_is_refused_as_a_flag(name, call):
    call(**{name: False})
    with pytest.raises(ValueError, match=f"{name} is 'false'; it must be True or False"):
        call(**{name: "false"})


@pytest.mark.parametrize(
    "call",
    [
        lambda chain: cb.Myopic([chain] * 6, [0, 1]).start(ENV.actions),
        cb.stationary_distribution,
        cb.eigenvalue_gap,
        cb.hitting_times,
    ],
)
@pytest.mark.parametrize(("row", "message"), [([7, 0.3], "sums to 7.3"), ([-1, 2], "negative")])
def test_a_row_that_is_no_distribution_is_refused(call, row, message):
    with pytest.raises(ValueError, match=f"row 1 of transitions.* {message}"):
        call([[0.5, 0.5], row])


@pytest.mark.parametrize("checkpoints", [[0, 10, 20], [20, 10], [10, 10], [2.5], 10, [np.nan]])
def test_checkpoints_that_cannot_be_reached_in_order_are_refused(checkpoints):
    with pytest.raises(ValueError, match="checkpoints"):
        Trial(ENV, cb.RandomChoice(), checkpoints=checkpoints)


def test_each_checkpoint_is_recorded():
    trial = Trial(ENV, cb.RandomChoice(), checkpoints=[1, 10, 20]).play(25)
    assert trial.episode.compute_measures(at_checkpoints=True)["reward"].tolist() == [1, 10, 20]


@pytest.mark.parametrize(
    "policy",
    [p for p in LINK_POLICIES if p.takes_late_feedback and not isinstance(p, cb.FixedAction)],
    ids=repr,
)
def test_a_refused_ask_changes_nothing(policy):
    learner = policy.start(ENV.actions, in_flight=2)
    continue_scripted(learner, 30)
    learner.ask()
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match="no action can be made"):
        learner.ask(available=np.arange(6) < 3)
    assert pickle.dumps(learner) == before


def test_a_greedy_oracle_at_a_dead_end_still_finds_the_available_action():
    known = cb.Myopic(cb.two_state([0.9, 0.5, 0.5, 0.5], 0.5), [0, 1])
    learner = cb.Approximate(known).start(cb.Matchings(2, 2))
    assert learner.ask(available=[True, True, True, False]).tolist() == [1, 2]
