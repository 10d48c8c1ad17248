import collections
import math
import random

import networkx as nx
import numpy as np
import pytest

from netbandits import Trial, load_learner, simulate
from netbandits import combinatorial as cb


def test_stages_and_counts_match_a_hand_worked_trace():
    """Two links, one at a time, with L = 1. Each row: link asked, value, stage, t2 afterwards."""
    learner = cb.CLRMR(L=1).start(cb.Subsets(2, 1))
    trace = [
        (0, 1, "opening", 2),  # ζ = 1
        (1, 0, "opening", 3),  # ζ = 0
        # Indices: 1 + sqrt(ln 3) = 2.05 against 1.05.
        (0, 0, "SB1", 3),
        (0, 1, "SB2", 4),
        (0, 0, "SB2", 5),
        (0, 0, "SB2", 6),
        (0, 1, "SB3", 6),
        # 2/4 + sqrt(ln 6 / 4) = 1.17 against sqrt(ln 6) = 1.34.
        (1, 0, "SB2", 7),
        (1, 0, "SB3", 7),
        # 2/4 + sqrt(ln 7 / 4) = 1.20 against sqrt(ln 7 / 2) = 0.99.
        (0, 1, "SB2", 8),
        (0, 1, "SB3", 8),
    ]
    for link, value, stage, t2 in trace:
        assert learner.ask().tolist() == [link]
        learner.tell([value])
        summary = learner.summary()
        assert (cb.STAGES[summary["stage"]], summary["recorded_slots"] + 1) == (stage, t2)
    assert learner.state.m2.tolist() == [5, 2]
    assert learner.state.totals.tolist() == [3, 0]


MATCHINGS = cb.Matchings(2, 3, forbidden=[(0, 0)], weights=[1, 2, 1, 0.5, 1, 1])
PATHS = cb.Paths(nx.Graph([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4)]), 0, 3)
for_both_action_sets = pytest.mark.parametrize(
    "actions", [MATCHINGS, PATHS], ids=["matchings", "paths"]
)


def create_two_state_links(actions):
    p01, p10 = np.random.default_rng(0).uniform(0.1, 0.9, (2, actions.n_links))
    return cb.MarkovLinks(actions, cb.two_state(p01, p10), [0.1, 1])


def list_actions(actions):
    return [tuple(sorted(link for link in row if link >= 0)) for row in actions.listed().tolist()]


def run_algorithm_1(actions, L, per_action, horizon, play):
    """Run the slide's nested loops in plain Python, and return the number of blocks.

    `play(candidates)` plays one of the candidate actions for a slot, and returns it with a dict of
    its links' values. `L` is a function of t. If `per_action`, each action is an arm, as in RCA.
    """
    all_actions, a = list_actions(actions), actions.weights.tolist()
    zeta, m2, totals = {}, collections.Counter(), collections.Counter()
    t, t2, last_recorded_slot = 0, 1, 0

    def play_slot(candidates):
        nonlocal t
        t += 1
        action, values = play(candidates)
        owner = action if per_action else None
        states = {link: zeta.setdefault((owner, link), value) for link, value in values.items()}
        return action, values, values == states

    def record_slot(action, values):
        nonlocal t2, last_recorded_slot
        t2, last_recorded_slot = t2 + 1, t
        weighted = {link: a[link] * value for link, value in values.items()}
        for arm, value in ({action: sum(weighted.values())} if per_action else weighted).items():
            m2[arm] += 1
            totals[arm] += value

    def compute_index(action):
        exploration = L(last_recorded_slot) * math.log(t2)
        scales = {action: 1} if per_action else {link: a[link] for link in action}
        return sum(
            actions.sign * totals[arm] / m2[arm] + scale * math.sqrt(exploration / m2[arm])
            for arm, scale in scales.items()
        )

    for b in all_actions if per_action else np.flatnonzero(actions.usable):  # the opening
        candidates = [b] if per_action else [action for action in all_actions if b in action]
        is_at_zeta = False
        while not is_at_zeta:
            action, values, is_at_zeta = play_slot(candidates)
            record_slot(action, values)
            candidates = [action]
    block_count = 0
    while t < horizon:
        indices = {action: compute_index(action) for action in all_actions}
        threshold = max(indices.values()) - 1e-11
        action, values, is_at_zeta = play_slot([x for x in indices if indices[x] >= threshold])
        while not is_at_zeta:  # SB1
            _, values, is_at_zeta = play_slot([action])
        is_at_zeta = False
        while not is_at_zeta:  # SB2, whose last iteration plays SB3
            record_slot(action, values)
            _, values, is_at_zeta = play_slot([action])
        block_count += 1
    return block_count


@pytest.mark.parametrize(
    ("policy", "L"),
    [
        (cb.CLRMR(0.7), lambda t: 0.7),
        (cb.CLRMR(300), lambda t: 300),
        (cb.CLRMRLN(), lambda t: 1 + math.log(1 + math.log(t))),
        (cb.CLRMRLN(L=lambda t: t**0.3), lambda t: t**0.3),
        (cb.RCA(2), lambda t: 2),
    ],
    ids=["small L", "large L", "LN", "custom L(t)", "RCA"],
)
@for_both_action_sets
def test_every_choice_matches_algorithm_1(policy, L, actions):
    trial = Trial(create_two_state_links(actions), policy)

    def play(candidates):
        links, values = trial.step()
        action = tuple(sorted(links.tolist()))
        assert action in candidates
        return action, dict(zip(links.tolist(), values.tolist(), strict=True))

    assert run_algorithm_1(actions, L, isinstance(policy, cb.RCA), 15_000, play) > 500


def simulate_reference_regret(env, L, per_action, horizon, seed):
    """Return the realised regret of `run_algorithm_1`, with every chain advanced in every slot."""
    rng, actions, rewards = random.Random(seed), env.actions, []
    p01, p10 = env.transitions[:, 0, 1], env.transitions[:, 1, 0]
    stationary = p01 / (p01 + p10)  # the probability of state 1
    means = env.values[:, 0] * (1 - stationary) + env.values[:, 1] * stationary
    a, state_values = actions.weights.tolist(), env.values.tolist()
    to_state_1 = env.transitions[:, :, 1].tolist()
    states = [rng.random() < probability for probability in stationary.tolist()]

    def play(candidates):
        states[:] = [rng.random() < row[s] for row, s in zip(to_state_1, states, strict=True)]
        action = rng.choice(candidates)
        values = {link: state_values[link][states[link]] for link in action}
        rewards.append(sum(a[link] * value for link, value in values.items()))
        return action, values

    run_algorithm_1(actions, lambda t: L, per_action, horizon, play)
    best_gain = max(
        actions.sign * sum(a[link] * means[link] for link in action)
        for action in list_actions(actions)
    )
    return horizon * best_gain - actions.sign * sum(rewards[:horizon])


@pytest.mark.parametrize("policy", [cb.CLRMR(100), cb.RCA(100)], ids=repr)
@for_both_action_sets
def test_regret_agrees_with_an_independent_implementation(policy, actions):
    env, horizon, per_action = create_two_state_links(actions), 10_000, isinstance(policy, cb.RCA)
    expected = np.array(
        [simulate_reference_regret(env, policy.L, per_action, horizon, seed) for seed in range(30)]
    )
    actual = simulate(env, {"policy": policy}, horizon, 100).final().to_numpy().ravel()
    variance = sum(sample.var(ddof=1) / len(sample) for sample in (expected, actual))
    tolerance = 4 * math.sqrt(variance)  # four standard errors of the difference
    assert tolerance < 0.1 * expected.mean()  # or the comparison would have no power
    assert actual.mean() == pytest.approx(expected.mean(), abs=tolerance)


def test_recorded_means_are_unbiased():
    env = cb.MarkovLinks(cb.Matchings(1, 1), cb.two_state(0.2, 0.6), [0, 1])
    for seed in range(6):  # both regenerative states occur
        state = Trial(env, cb.CLRMR(1), seed).play(400_000).learner.state
        assert state.totals / state.m2 == pytest.approx(0.25, abs=0.006)


def test_clrmr_learns_a_graph_whose_paths_cannot_be_listed():
    actions = cb.Paths(nx.complete_graph(14), 0, 1)
    is_cheap = np.array([link in [(0, 5), (1, 5)] for link in actions.links])
    p01 = np.where(is_cheap, 0.9, 0.2) * [link != (0, 1) for link in actions.links] + 0.01
    env = cb.MarkovLinks(actions, cb.two_state(p01, 1 - p01), [1, 0.1])
    regret = simulate(env, {"CLRMR": cb.CLRMR(0.5)}, 200_000, 3).table("CLRMR").mean(axis=1)
    assert actions.floored
    assert regret[200_000] - regret[100_000] < 0.1 * regret[100_000]


def test_continuous_values_are_rejected_or_quantised(small_env):
    learner, rng = cb.CLRMR(1).start(small_env.actions), np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"different values.*levels"):
        for _ in range(100):
            learner.tell(rng.random(len(learner.ask())))
    noisy_env = cb.MarkovLinks(small_env.actions, small_env.transitions, [1, 3], jitter=0.05)
    with pytest.raises(ValueError, match="levels"):
        simulate(noisy_env, {"RCA": cb.RCA(1)}, 10)
    results = simulate(noisy_env, {"CLRMR": cb.CLRMR(4, levels=[2])}, 100_000)
    assert results.runs["blocks"].item() > 1_000
    assert results.final().mean().item() < 2_000


def test_custom_weight_function_is_validated_and_required_on_loading(small_env, tmp_path):
    with pytest.raises(ValueError, match=r"L\(\d+\) is -1"):
        Trial(small_env, cb.CLRMRLN(L=lambda t: -1)).play(1_000)
    with pytest.raises(TypeError, match="by name"):
        cb.CLRMRLN(np.log)
    trial = Trial(small_env, cb.CLRMRLN(L=np.sqrt)).play(1_000)
    trial.learner.save(tmp_path / "learner")
    with pytest.raises(ValueError, match=r"L=\.\.\."):
        load_learner(tmp_path / "learner")
    assert load_learner(tmp_path / "learner", L=np.sqrt).summary() == trial.learner.summary()
