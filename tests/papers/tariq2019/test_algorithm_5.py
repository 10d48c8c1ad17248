import collections
import copy
import dataclasses
import math
import pickle

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from policies import RATES, SHORT
from sklearn.tree import DecisionTreeClassifier

from netbandits import Trial
from netbandits import capacity as cap


def replay_algorithm_5(trial, slot_count):
    """Run the paper's loops one slot at a time, and check every rate that is sent.

    The learner's random choices are inferred from those rates. Returns each branch's count.
    """
    policy, directions, C = trial.policy, trial.env.directions, trial.env.max_rate
    K, D, schedule = policy.n_classes, len(directions), policy.schedule
    events = collections.Counter()
    min_leaf_size = schedule.n0 / K / 2

    def play_slot():
        q, u = trial.episode.get_observation()
        return q, u, *trial.step()

    def fit_expert(node):
        states, labels = zip(*node["samples"], strict=True)
        node["expert"] = DecisionTreeClassifier(max_depth=2, random_state=0).fit(states, labels)

    def classify(nodes, states):
        leaves = np.zeros(len(states), int)
        for i, node in enumerate(nodes):
            leaves[(leaves == node["leaf"]) & node["expert"].predict(states)] = i + 1
        return leaves

    def collect_states():
        slots = [play_slot() for _ in range(schedule.n0)]
        assert not any(rate.any() for _, _, rate, _ in slots)
        return [q for q, *_ in slots]

    def algorithm_6():
        anchors, nodes, x = collect_states(), [], 0
        while len(nodes) + 1 < K:
            if x > (2 * math.log(1 / policy.delta) + K - 1) / policy.separation:
                anchors, nodes, x = collect_states(), [], 0
                events["too many trials"] += 1
            slots = [play_slot() for _ in range(schedule.l0)]
            node = {"rate": slots[0][2], "samples": [(q, y) for q, _, _, y in slots]}
            assert all((rate == node["rate"]).all() for _, _, rate, _ in slots)
            assert np.linalg.norm(node["rate"]) <= C
            fit_expert(node)
            leaves, successes = classify(nodes, anchors), node["expert"].predict(anchors)
            for j in range(len(nodes) + 1):
                if (
                    min_leaf_size
                    < (~successes[leaves == j]).sum()
                    < (leaves == j).sum() - min_leaf_size
                ):
                    nodes.append(node | {"leaf": j})
                    break
            x += 1
        return anchors, nodes

    def algorithm_7(m):
        for k, u in np.ndindex(K, D):
            (low, high), mean = bracket[k, u], {j: np.mean(m[j, k, u] or 0.5) for j in (-1, 0, 1)}
            if mean[-1] > 0.5 and high < C:
                bracket[k, u, 1], step = min(2 * high - low, C), "up"
            elif mean[1] < 0.5 and low > 0:
                bracket[k, u, 0], step = max(2 * low - high, 0), "down"
            elif mean[0] != 0.5:
                bracket[k, u, int(mean[0] < 0.5)], step = (low + high) / 2, "halved"
            else:
                continue
            stage[k, u] = max(stage[k, u] + (1 if step == "halved" else -1), 1)
            events[step] += 1

    bracket, stage, epoch = np.tile([0.0, C], (K, D, 1)), np.ones((K, D), int), 1
    anchors, nodes = algorithm_6()
    while trial.t < slot_count:
        for node in nodes:
            q, _, rate, y = play_slot()
            assert (rate == node["rate"]).all()
            node["samples"].append((q, y))
            fit_expert(node)
        if np.bincount(classify(nodes, anchors), minlength=K).min() < min_leaf_size:
            bracket[:], stage[:], epoch = [0, C], 1, 1
            anchors, nodes = algorithm_6()
            events["rebuilt"] += 1
        m = collections.defaultdict(list)
        for _ in range(math.ceil(schedule.explore * math.log(epoch**2 / policy.delta))):
            q, u, rate, y = play_slot()
            k = classify(nodes, [q])[0]
            low, high = bracket[k, u]
            points = {
                j: ((low + high) / 2 + j * (low - high) / 2) * directions[u] for j in (-1, 0, 1)
            }
            (j,) = (j for j in points if np.abs(points[j] - rate).max() < 1e-12)
            m[j, k, u].append(y)
            events[j] += 1
        algorithm_7(m)
        epoch = stage.min()
        for _ in range(math.ceil(schedule.exploit * epoch**schedule.power)):
            q, u, rate, _ = play_slot()
            assert rate == pytest.approx(bracket[classify(nodes, [q])[0], u, 0] * directions[u])
        epoch += 1
    return events


def test_every_rate_matches_the_pseudocode():
    schedule = cap.ScaledSchedule(60, 15, explore=8, exploit=3, power=1, logarithmic=True)
    expert = DecisionTreeClassifier(max_depth=2, random_state=0)
    policy, events = cap.RobustEpochGreedy(3, expert, schedule, separation=1), collections.Counter()
    for seed in range(4):
        env = cap.GaussianClasses(3, 2, 1, 2, seed=seed, max_rate=2)
        stepped = Trial(env, policy, seed, log=True)
        events += replay_algorithm_5(stepped, 2_500)
        batched = Trial(env, policy, seed, log=True).play(stepped.t)
        assert_frame_equal(batched.log(), stepped.log())
    assert set(events) == {"too many trials", "rebuilt", "up", "down", "halved", -1, 0, 1}
    probe_counts = [events[j] for j in (-1, 0, 1)]
    assert probe_counts == pytest.approx(
        [sum(probe_counts) / 3] * 3, rel=0.1
    )  # over 4 standard deviations


def test_replacing_n_classes_updates_the_default_beta():
    policy = dataclasses.replace(cap.RobustEpochGreedy(4), n_classes=2)
    assert (policy, policy.least_share) == (cap.RobustEpochGreedy(2), 0.5)
    assert dataclasses.replace(cap.EpochGreedy(4, beta=0.1), n_classes=2).least_share == 0.1


class InterruptibleClassifier(DecisionTreeClassifier):
    interrupts = False

    def fit(self, states, labels):
        if InterruptibleClassifier.interrupts:
            raise KeyboardInterrupt
        return super().fit(states, labels)


def test_an_interrupted_tell_can_be_retried(monkeypatch):
    trial, reference = (
        Trial(RATES, cap.RobustEpochGreedy(2, InterruptibleClassifier(), SHORT)) for _ in range(2)
    )
    interrupt_count = 0
    for _ in range(400):
        rate = trial.learner.ask(*trial.episode.get_observation())
        success = trial.episode.step(rate)
        monkeypatch.setattr(InterruptibleClassifier, "interrupts", True)
        try:
            trial.learner.tell(success)
        except KeyboardInterrupt:
            monkeypatch.setattr(InterruptibleClassifier, "interrupts", False)
            trial.learner = copy.deepcopy(trial.learner)
            trial.learner.tell(success)
            interrupt_count += 1
        monkeypatch.setattr(InterruptibleClassifier, "interrupts", False)
        assert reference.step()[0].tolist() == rate.tolist()
    assert interrupt_count > 3
    assert pickle.dumps(trial.learner.get_state_dict()) == pickle.dumps(
        reference.learner.get_state_dict()
    )
