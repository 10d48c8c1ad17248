import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from playing import play_on

from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits import load_learner, load_results

FIXTURES = Path(__file__).parents[1] / "format_1"
# What release 0.1.0 chose next, in `play_on`, after it had loaded each file.
EXPECTED_CHOICES = json.loads((FIXTURES / "played_on.json").read_text())
TIE_BREAKING = {"Approximate", "KLUCB", "MLMR", "UCB1"}  # which are now broken from another stream
CHANGE_DETECTING = {"KalmanThompson", "KalmanThompson-paths-asked"}  # which now also detect changes
REFITTED = {"StepsAndSlopes", "StepsAndSlopes-early-asked"}  # whose models are new


def test_every_fixture_has_expected_choices():
    assert {path.stem for path in FIXTURES.glob("*.npz")} == set(EXPECTED_CHOICES)


@pytest.mark.parametrize(
    "name", sorted(set(EXPECTED_CHOICES) - TIE_BREAKING - CHANGE_DETECTING - REFITTED)
)
def test_a_learner_continues_as_the_release_did(name, tmp_path):
    learner = load_learner(FIXTURES / f"{name}.npz")
    assert type(learner.policy).__name__ == name.split("-")[0]
    assert len(learner.waiting) >= name.endswith("asked")
    learner.save(tmp_path / "again")
    for loaded in (learner, load_learner(tmp_path / "again")):
        assert play_on(loaded, 150) == EXPECTED_CHOICES[name]


@pytest.mark.parametrize("name", sorted(TIE_BREAKING))
def test_an_index_policy_keeps_its_counts_and_diverges_only_at_a_tie(name):
    learner, old = load_learner(FIXTURES / f"{name}.npz"), np.load(FIXTURES / f"{name}.npz")
    for key in ("plays", "totals"):
        assert learner.snapshot()[f"learned.{key}"].tolist() == old[f"state.{key}"].tolist()
    rule = learner.state
    while not hasattr(rule, "update_scores"):
        rule = rule[0]
    for t, expected in enumerate(EXPECTED_CHOICES[name]):
        rule.update_scores(rule.compute_width())
        totals = (
            learner.actions.compute_action_values(rule.scores) if name == "MLMR" else rule.scores
        )
        tied = len(np.unique(totals.round(12))) < len(totals)
        if play_on(learner, 1, t) != [expected]:
            assert tied
            break


@pytest.mark.parametrize("name", sorted(CHANGE_DETECTING))
def test_the_default_link_learner_keeps_all_its_filters(name, tmp_path):
    learner, old = load_learner(FIXTURES / f"{name}.npz"), np.load(FIXTURES / f"{name}.npz")
    for key in ("banks", "log_determinants", "votes", "poll", "model", "review_at", "gaps"):
        assert learner.snapshot()[f"learned.fit2.{key}"].tolist() == old[f"state.{key}"].tolist()
    actual = learner.estimates()
    assert actual["plays"].tolist() == old["state.counts"].tolist()
    for key in ("mean", "swing", "fade"):
        kept = learner.snapshot()[f"learned.fit2.{key}"]
        assert kept.tolist() == old[f"state.forecasts.{key}"].tolist()
    learner.save(tmp_path / "again")
    played = play_on(learner, 150)
    assert played == play_on(load_learner(tmp_path / "again"), 150)
    assert played[0] == EXPECTED_CHOICES[name][0] or not name.endswith("asked")


@pytest.mark.parametrize("name", sorted(REFITTED))
def test_the_default_rate_learner_keeps_its_slots(name, tmp_path):
    learner, old = load_learner(FIXTURES / f"{name}.npz"), np.load(FIXTURES / f"{name}.npz")
    assert len(learner.waiting) == name.endswith("asked")
    kept = learner.snapshot()
    for table, old_table in (("recent", "recent"), ("doubtful", "lessons")):
        for key in ("states", "directions", "successes", "times"):
            assert (
                kept[f"learned.{table}.{key}"].tolist() == old[f"state.{old_table}.{key}"].tolist()
            )
        roots = np.exp(kept[f"learned.{table}.levels"] / 2) * (kept[f"learned.{table}.times"] > 0)
        assert roots == pytest.approx(old[f"state.{old_table}.levels"])
    learner.save(tmp_path / "again")
    played = play_on(learner, 150)
    assert played == play_on(load_learner(tmp_path / "again"), 150)


def test_a_trained_rate_learner_keeps_its_classes_and_boundaries():
    # Release 0.1.0 played 3,000 slots of this.
    env, learner = cap.LinearPartitions(), load_learner(FIXTURES / "trained" / "StepsAndSlopes.npz")
    states, classes = env.sample(np.random.default_rng(0), 50)
    actual = np.array([learner.boundary(state)["estimate"] for state in states])
    assert np.median(np.abs(actual / env.boundaries()[classes] - 1)) < 0.01
    assert learner.summary() == {"classes": 3, "steps_lead": 1}


def test_a_waiting_ask_can_still_be_told():
    learner = load_learner(FIXTURES / "CombUCB1-paths-asked.npz")
    before, asked = learner.snapshot()["learned.plays"], EXPECTED_CHOICES["CombUCB1-paths-asked"][0]
    learner.tell([1.0] * len(asked))
    assert np.flatnonzero(learner.snapshot()["learned.plays"] - before).tolist() == sorted(asked)


class Counts(NamedTuple):
    oracle: Any
    opened: np.ndarray
    scratch: np.ndarray

    def choose(self, links):
        return self.oracle.solve(self.opened, links)

    def learn(self, links, values):
        self.opened[links[0]] = values[0]


class CustomPolicy(cb.Policy):
    def build(self, actions, rng):
        return Counts(actions.oracle(rng), np.zeros(3), np.zeros(1))


def test_a_snapshot_of_a_custom_policy_is_restored():
    old = {"rng": np.arange(4, dtype=np.uint64), "links": np.array([0]), "turn": np.array([0, 0])}
    old |= {"distinct": np.empty((3, 0)), "state.opened": np.array([0.0, 5, 1])}
    learner = CustomPolicy().start(cb.Subsets(3))
    learner.restore(old)
    assert learner.ask().tolist() == [1]
    with pytest.raises(ValueError, match="not a snapshot"):
        learner.restore({"turn": old["turn"]})


def test_results_of_format_1_open_whole():
    results = load_results(FIXTURES / "results.parquet")
    assert results.curves["regret"].tolist() == [1, 2, 3]
    assert (results.policies, results.meta["seed"]) == (["worse"], 4)
    assert results.log is None
