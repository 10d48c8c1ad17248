"""Run one peer or NumPy baseline, in the environment that has its packages.

Reads a job as JSON on standard input, and prints its throughput and regret as JSON. Some peers run
on Python 3.11, so this file uses no later syntax, and each function imports its own peer.
"""

import contextlib
import io
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Job = dict[str, Any]
Measurement = tuple[float, float]  # elapsed seconds and regret
Oracle = Callable[[np.ndarray], np.ndarray]  # from link scores to the best action's link indices


def _run_clrmr(
    job: Job, solve: Oracle, find_action_with: Callable[[int], np.ndarray], sign: int
) -> Measurement:
    """Run a NumPy implementation of CLRMR on two-state links; `sign` is -1 for costs."""
    rng = np.random.default_rng(job["seed"])
    p01, p10, values = (np.array(job[key]) for key in ("p01", "p10", "values"))
    link_count = len(p01)
    state = rng.random(link_count) < p01 / (p01 + p10)
    zeta, counts, totals = np.full(link_count, -1), np.zeros(link_count), np.zeros(link_count)
    t2, initialized_count, stage, total_value = 1, 0, None, 0.0
    start_time = time.perf_counter()
    for _ in range(job["horizon"]):
        if stage is None and initialized_count < link_count:
            links, stage = find_action_with(initialized_count), "initialization"
            initialized_count += 1
        elif stage is None:
            bonus = np.sqrt(job["L"] * np.log(t2) / counts)
            links, stage = solve(totals / counts + sign * bonus), "SB1"
        uniforms = rng.random(link_count)
        state = np.where(state, uniforms >= p10, uniforms < p01)
        observed_states = state[links].astype(int)
        observed_values = values[observed_states]
        total_value += observed_values.sum()
        if stage == "initialization":
            zeta[links] = np.where(zeta[links] < 0, observed_states, zeta[links])
        at_zeta = (observed_states == zeta[links]).all()
        # Sub-block SB1 precedes the first visit to zeta, and SB2 is the regenerative cycle.
        if stage == "initialization" or (stage == "SB1") == at_zeta:
            counts[links] += 1
            totals[links] += observed_values
            t2 += 1
        if at_zeta:
            stage = "SB2" if stage == "SB1" else None
    elapsed = time.perf_counter() - start_time
    return elapsed, sign * (job["horizon"] * job["best_value"] - total_value)


def _make_matching_oracle(job: Job) -> Oracle:
    from scipy.optimize import linear_sum_assignment

    def solve(scores: np.ndarray) -> np.ndarray:
        users, channels = linear_sum_assignment(scores.reshape(job["shape"]), maximize=True)
        return users * job["shape"][1] + channels

    return solve


def run_numpy_clrmr_matching(job: Job) -> Measurement:
    solve, identity = _make_matching_oracle(job), np.eye(len(job["p01"]))
    return _run_clrmr(job, solve, lambda link: solve(identity[link]), 1)


def run_numpy_clrmr_path(job: Job) -> Measurement:
    import networkx as nx

    graph = nx.Graph([(*edge, {"index": index}) for index, edge in enumerate(job["edges"])])

    def get_link_indices(nodes: list[str]) -> np.ndarray:
        return np.array([graph[u][v]["index"] for u, v in nx.utils.pairwise(nodes)])

    def solve(scores: np.ndarray) -> np.ndarray:
        costs = np.maximum(scores, 0).tolist()
        nodes = nx.dijkstra_path(graph, "s", "t", lambda u, v, data: costs[data["index"]])
        return get_link_indices(nodes)

    paths = [get_link_indices(nodes) for nodes in nx.all_simple_paths(graph, "s", "t")]
    return _run_clrmr(job, solve, lambda link: next(path for path in paths if link in path), -1)


def run_numpy_thompson_matching(job: Job) -> Measurement:
    rng, solve = np.random.default_rng(job["seed"]), _make_matching_oracle(job)
    p01, p10 = np.array(job["p01"]), np.array(job["p10"])
    state = rng.random(len(p01)) < p01 / (p01 + p10)
    alpha, beta = np.ones((2, len(p01)))
    start_time = time.perf_counter()
    for _ in range(job["horizon"]):
        links = solve(rng.beta(alpha, beta))
        uniforms = rng.random(len(p01))
        state = np.where(state, uniforms >= p10, uniforms < p01)
        alpha[links] += state[links]
        beta[links] += ~state[links]
    elapsed, play_counts = time.perf_counter() - start_time, alpha + beta - 2
    return elapsed, job["horizon"] * job["best_value"] - play_counts @ (p01 / (p01 + p10))


def run_numpy_max_weight(job: Job) -> Measurement:
    """Run MaxWeight on the true two-state chains. It tracks backlogs, but not packet delays."""
    from scipy.optimize import linear_sum_assignment

    rng, (user_count, _) = np.random.default_rng(job["seed"]), job["shape"]
    p01, p10 = (np.reshape(job[name], job["shape"]) for name in ("p01", "p10"))
    belief, backlog = p01 / (p01 + p10), np.zeros(user_count)
    state, start_time = rng.random(job["shape"]) < belief, time.perf_counter()
    for _ in range(job["horizon"]):
        uniforms = rng.random(job["shape"])
        state = np.where(state, uniforms >= p10, uniforms < p01)
        belief = p01 + belief * (1 - p01 - p10)
        links = linear_sum_assignment(backlog[:, None] * belief, maximize=True)
        belief[links] = state[links]
        backlog[links[0]] -= state[links]
        backlog = np.maximum(backlog, 0) + (rng.random(user_count) < job["rate"])
    return time.perf_counter() - start_time, backlog.sum()


def _run_bandit_loop(
    job: Job,
    select_arm: Callable[[], int],
    sample_reward: Callable[[int, int], float],
    update_policy: Callable[[int, float], object],
) -> Measurement:
    play_counts = [0] * len(job["means"])
    start_time = time.perf_counter()
    for t in range(job["horizon"]):
        arm = select_arm()
        update_policy(arm, sample_reward(arm, t))
        play_counts[arm] += 1
    elapsed = time.perf_counter() - start_time
    return elapsed, job["horizon"] * max(job["means"]) - np.dot(play_counts, job["means"])


def _make_bernoulli_sampler(job: Job) -> Callable[[int, int], float]:
    uniforms = np.random.default_rng(job["seed"]).random(int(job["horizon"])).tolist()
    means = job["means"]
    return lambda arm, t: uniforms[t] < means[arm]


def run_river(job: Job) -> Measurement:
    from river import bandit, proba

    if job["policy"] == "UCB":
        policy = bandit.UCB(delta=1, seed=job["seed"])
    else:
        policy = bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=job["seed"])
    arms, sample_reward = list(range(len(job["means"]))), _make_bernoulli_sampler(job)
    return _run_bandit_loop(job, lambda: policy.pull(arms), sample_reward, policy.update)


def run_smpybandits(job: Job) -> Measurement:
    from SMPyBandits import Policies
    from SMPyBandits.Arms import Bernoulli
    from SMPyBandits.Environment.MAB import MarkovianMAB

    np.random.seed(job["seed"])
    policy = getattr(Policies, job["policy"])(len(job["means"]))
    policy.startGame()
    if "p01" not in job:
        return _run_bandit_loop(job, policy.choice, _make_bernoulli_sampler(job), policy.getReward)
    chains = [
        {(0, 0): 1 - p01, (0, 1): p01, (1, 0): p10, (1, 1): 1 - p10}
        for p01, p10 in zip(job["p01"], job["p10"], strict=True)
    ]
    parameters = {"rested": False, "transitions": chains, "steadyArm": Bernoulli}
    arms, rewards = MarkovianMAB({"arm_type": "Markovian", "params": parameters}), []

    def sample_and_record_reward(arm: int, t: int) -> float:
        rewards.append(arms.draw(arm, t))
        return rewards[-1]

    # Each of its arms has mean reward 1 - job["means"][arm]. The means are symmetric about 0.5, so
    # the problem is the same, but regret must be computed from the rewards.
    elapsed, _ = _run_bandit_loop(job, policy.choice, sample_and_record_reward, policy.getReward)
    return elapsed, job["horizon"] * max(job["means"]) - sum(rewards)


def run_vowpal_wabbit(job: Job) -> Measurement:
    import vowpalwabbit

    rates = (np.arange(20) + 1) / 20
    model = vowpalwabbit.Workspace("--cb_explore 20 --quiet")
    uniforms = np.random.default_rng(job["seed"]).random((job["horizon"], 2)).tolist()
    rows = zip(job["states"], job["directions"], job["boundaries"], uniforms, strict=True)
    regret, start_time = 0.0, time.perf_counter()
    for state, direction, boundary, (arm_uniform, outcome_uniform) in rows:
        features = f"| d{direction} " + " ".join(f"q{i}:{x:.4f}" for i, x in enumerate(state))
        arm_probabilities = model.predict(features)
        arm = min(int(np.searchsorted(np.cumsum(arm_probabilities), arm_uniform)), 19)
        load = rates[arm] / boundary
        success_probability = 1 - 0.1 * load if load <= 1 else max(0.0, 0.1 * (2 - load))
        cost = -rates[arm] * (outcome_uniform < success_probability)
        model.learn(f"{arm + 1}:{cost:.4f}:{arm_probabilities[arm]:.6f} {features}")
        regret += 0.9 * boundary - rates[arm] * success_probability
    return time.perf_counter() - start_time, regret


def main() -> None:
    job = json.load(sys.stdin)
    with contextlib.redirect_stdout(io.StringIO()):  # SMPyBandits logs to stdout
        elapsed, regret = globals()[f"run_{job['peer']}"](job)
    print(json.dumps({"throughput": job["horizon"] / elapsed, "regret": float(regret)}))


if __name__ == "__main__":
    main()
