import json
import pickle
import signal
import zipfile
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from playing import play_on
from policies import RATE_POLICIES, RATES, Wrapping
from sklearn.tree import DecisionTreeClassifier

from netbandits import Trial, load_learner
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.io import learner_files as saving
from netbandits.papers.gai2012.actions.action_set import MAX_LINKS
from netbandits.testing import check_policy


def replace_arrays(path, **changes):
    arrays = dict(np.load(path))
    with path.open("wb") as file:
        np.savez(file, **arrays | changes)


def test_damaged_and_foreign_files_are_refused(tmp_path, small_env):
    path, learner = tmp_path / "learner", Trial(small_env, cb.CLRMR(1)).play(50).learner
    learner.save(path)
    intact, header = path.read_bytes(), json.loads(np.load(path)["header"].item())
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(path).namelist())
    for content in (b"", intact[:-9], intact[: len(intact) // 2], pickle.dumps(learner)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a netbandits learner"):
            load_learner(path)
    for changes, message in (
        ({"turn.links": np.array([0, 99])}, "out of range"),
        ({"links": np.array([print, print])}, "allow_pickle"),
        ({"header": np.bytes_(json.dumps(header | {"version": 3}))}, "upgrade"),
        ({"header": np.bytes_(json.dumps(header | {"policy": {"class": "os.system"}}))}, "damaged"),
    ):
        path.write_bytes(intact)
        replace_arrays(path, **changes)
        with pytest.raises(ValueError, match=message):
            load_learner(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, small_env, monkeypatch):
    def fail_fsync(descriptor):
        raise OSError("No space left on device")

    learner = cb.CLRMR(1).start(small_env.actions)
    (tmp_path / "learner").write_text("old")
    monkeypatch.setattr("os.fsync", fail_fsync)
    with pytest.raises(OSError, match="No space"):
        learner.save(tmp_path / "learner")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_holds_what_was_learned_and_no_working_arrays(small_env):
    def get_learned_keys(policy):
        snapshot = Trial(small_env, policy).play(500).learner.snapshot()
        return {name.removeprefix("learned.") for name in snapshot if name.startswith("learned.")}

    assert get_learned_keys(cb.LLR()) == {"plays", "totals", "t"}
    assert get_learned_keys(cb.CombinatorialThompson()) == {"wins", "losses"}
    assert not {"scores", "means", "spreads"} & get_learned_keys(cb.CLRMR(2))


@pytest.mark.parametrize(
    "policy", [cb.UCB1(), cb.KLUCB(), cb.CombUCB1(), cb.MLMR(), cb.default_policy()], ids=repr
)
def test_a_copy_continues_exactly_with_feedback_in_flight(policy, small_env, tmp_path):
    for slots in (3, 40, 3_000):
        trial, loaded = (Trial(small_env, policy, delay=(0, 6), loss=0.1).play(slots) for _ in "ab")
        loaded.learner.save(tmp_path / "learner")
        loaded.learner = load_learner(tmp_path / "learner")
        assert loaded.learner.waiting == trial.learner.waiting
        assert loaded.play(3_000).compute_measures() == trial.play(3_000).compute_measures()


@pytest.mark.parametrize("prefix", ["turn", "learned"])
def test_a_snapshot_with_an_unknown_key_is_refused(prefix, small_env):
    learner = cb.CombUCB1().start(small_env.actions)
    with pytest.raises(ValueError, match="it has 'unknown'"):
        learner.restore(learner.snapshot() | {f"{prefix}.unknown": np.zeros(1)})


def test_a_snapshot_with_an_unknown_fit_is_refused(small_env):
    learner = Trial(small_env, cb.default_policy()).play(50).learner
    renamed = {key.replace(".fit2", ".fit0"): array for key, array in learner.snapshot().items()}
    with pytest.raises(ValueError, match="it has 'fit0"):
        learner.restore(renamed)


class Fields(NamedTuple):
    oracle: np.ndarray
    scratch: np.ndarray
    index: np.ndarray
    count: int

    def choose(self, links):
        links[0] = int(self.oracle[0] + self.scratch[0] + self.index[0]) % self.count
        return 1

    def learn(self, links, values):
        self.oracle[0] += 1
        self.scratch[0] += 2
        self.index[0] += 4


class Named(cb.Policy):
    def build(self, actions, rng):
        return Fields(np.zeros(1), np.zeros(1), np.zeros(1), actions.n_links)


def test_an_own_field_is_saved_whatever_its_name(tmp_path):
    learner, other = (Named().start(cb.Subsets(50)) for _ in "ab")
    play_on(learner, 3)
    np.savez(tmp_path / "snapshot.npz", **learner.snapshot())
    other.restore(np.load(tmp_path / "snapshot.npz"))
    assert other.ask().tolist() == [21]
    with pytest.raises(TypeError, match="snapshot"):
        learner.save(tmp_path / "learner")


EDGES = [("s", "a"), ("a", "t"), ("s", "t")]


@pytest.mark.parametrize(
    "other",
    [
        cb.Paths(nx.Graph(EDGES[::-1]), "s", "t"),
        cb.Paths(nx.Graph(EDGES), "s", "a"),
        cb.Paths(nx.Graph(EDGES), "s", "t", weights=[1, 2, 3]),
        cb.SpanningTrees(nx.Graph(EDGES)),
    ],
    ids=["order", "target", "weights", "kind"],
)
def test_another_problem_is_refused_and_the_same_one_honoured(other, tmp_path):
    learner, other_learner = (
        cb.LLR().start(a) for a in (cb.Paths(nx.Graph(EDGES), "s", "t"), other)
    )
    play_on(learner, 20)
    before = pickle.dumps(other_learner)
    with pytest.raises(ValueError, match="another problem"):
        other_learner.restore(learner.snapshot())
    assert pickle.dumps(other_learner) == before
    learner.save(tmp_path / "learner")
    with pytest.raises(ValueError, match="not saved with these actions"):
        load_learner(tmp_path / "learner", actions=other)
    same = cb.Paths(nx.Graph(EDGES), "s", "t")
    assert load_learner(tmp_path / "learner", actions=same).actions is same
    with pytest.raises(ValueError, match="no use for 'oracle'"):
        load_learner(tmp_path / "learner", oracle=max)


def test_a_refused_snapshot_changes_nothing():
    learner = Trial(RATES, cap.OLLA()).play(50).learner
    before = pickle.dumps(learner)
    for other, message in (
        (cap.ChannelBlind().start(RATES.directions), "another policy"),
        (cap.OLLA().start(RATES.directions[::-1]), "another problem"),
        (cap.OLLA().start(RATES.directions, in_flight=2), "in_flight"),
    ):
        play_on(other, 5)
        with pytest.raises(ValueError, match=message):
            learner.restore(other.snapshot())
        assert pickle.dumps(learner) == before


@pytest.mark.parametrize("policy", [cb.CombUCB1(), cb.CLRMR(1), *RATE_POLICIES[1:3]], ids=repr)
@pytest.mark.parametrize("slots", [0, 100])
def test_restoring_rewinds_a_used_learner(policy, slots, small_env):
    learner = Trial(small_env if isinstance(policy, cb.Policy) else RATES, policy).learner
    play_on(learner, slots)
    snapshot, expected = learner.snapshot(), play_on(learner, 300)
    learner.restore(snapshot)
    assert play_on(learner, 300) == expected


@pytest.mark.parametrize("name", [np.int64, lambda n: (np.int32(n), np.str_("a")), signal.Signals])
def test_names_that_a_file_simplifies_are_still_the_same_problem(name, tmp_path):
    actions = cb.Paths(nx.cycle_graph(map(name, range(1, 5))), name(1), name(3))
    learner = cb.LLR().start(actions)
    play_on(learner, 10)
    learner.save(tmp_path / "learner")
    loaded = [load_learner(tmp_path / "learner", given) for given in (None, actions)]
    assert play_on(loaded[0], 20) == play_on(loaded[1], 20) == play_on(learner, 20)


@pytest.mark.parametrize("inner", [cb.LLR(), cb.default_policy()], ids=repr)
def test_a_built_in_state_inside_an_own_one_continues_exactly(inner, small_env):
    check_policy(Wrapping(inner), small_env)


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (cb.CombUCB1(), cb.LLR()),
        (cb.CombUCB1(), cb.KLUCB()),
        (cb.CLRMR(2), cb.CLRMR(2, levels=[0.5])),
        (cb.Thompson(), cb.Thompson(value_range=(0, 2))),
        (cb.LLR(), Wrapping(cb.LLR())),
    ],
    ids=repr,
)
def test_a_snapshot_of_another_policy_is_refused(saved, other, tmp_path):
    saved.start(cb.Subsets(3)).save(tmp_path / "learner.npz")
    snapshot = np.load(tmp_path / "learner.npz")
    with pytest.raises(ValueError, match=f"another policy.*{type(saved).__name__}"):
        other.start(cb.Subsets(3)).restore(snapshot)


def test_the_largest_default_learner_is_within_the_file_limit():
    learner = cb.default_policy().start(cb.Subsets(1_000))
    bytes_per_link = sum(array.nbytes for array in learner.snapshot().values()) / 1_000
    assert bytes_per_link * MAX_LINKS < saving.MAX_FILE_BYTES


def test_a_file_that_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    path = tmp_path / "learner.npz"
    cb.LLR().start(cb.Subsets(2)).save(path)
    monkeypatch.setattr(saving, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(ValueError, match="limit of 10,000 unpacked bytes"):
        cb.LLR().start(cb.Subsets(1_000)).save(path)
    assert load_learner(path).actions.n_links == 2
    monkeypatch.setattr(saving, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match=r"learner\.npz exceeds the limit"):
        load_learner(path)


@pytest.mark.parametrize(
    ("learner", "argument", "message"),
    [
        (cb.CLRMRLN(L=abs).start(cb.Subsets(2)), {"L": 2}, "function as L, but got L=2"),
        (cb.MLMR(L=abs).start(cb.Subsets(2)), {"L": 2}, "function as L, but got L=2"),
        (cb.LLR().start(cb.OracleActions(2, max)), {"oracle": "x"}, "function as oracle"),
        (
            cap.EpochGreedy(2, DecisionTreeClassifier()).start(RATES.directions),
            {"classifier": 2},
            "cannot be loaded with this classifier",
        ),
    ],
)
def test_a_bad_argument_is_not_blamed_on_the_file(learner, argument, message, tmp_path):
    learner.save(tmp_path / "learner.npz")
    with pytest.raises(ValueError, match=message):
        load_learner(tmp_path / "learner.npz", **argument)
