"""Time netbandits and its peers on the same workloads, on one core, in one run.

The peers are installed in their own environments under build/peers; one that cannot be installed is
skipped. The implementations are timed alternately, several times, at the same horizon, and the
median throughput is reported. Arguments select the rows whose names contain them.
"""

import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from peer_environments import PEERS, InstallationError, install_peer

from netbandits import Bernoulli, Queues, load_instance, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.papers.tariq2019.regions import compute_success_probability

PEERS_DIRECTORY = Path(__file__).parents[1] / "build" / "peers"
REPETITION_COUNT = 5

type Job = dict[str, Any]  # the JSON input of peers.py


class Workload(NamedTuple):
    """The netbandits side of a row. `measure_throughput(seed, horizon)` is in slots per second."""

    env: Any
    policy: Any
    measure_throughput: Callable[[int, int], float]


@functools.cache
def get_interpreter(peer: str) -> Path | None:
    """Return the interpreter that runs `peer`, or None if the peer cannot be installed."""
    if peer not in PEERS:  # a NumPy baseline
        return Path(sys.executable)
    try:
        return install_peer(PEERS[peer], PEERS_DIRECTORY / peer)
    except InstallationError as error:
        print(f"Skipping {peer}, which cannot be installed: {error}", file=sys.stderr)
        return None


def run_peer(job: Job, seed: int) -> dict[str, float]:
    command = [str(get_interpreter(job["peer"])), str(Path(__file__).with_name("peers.py"))]
    request = json.dumps(job | {"seed": seed})
    process = subprocess.run(command, input=request, capture_output=True, text=True, check=True)
    return json.loads(process.stdout)


def make_simulate_workload(env: Any, policy: Any) -> Workload:
    """Time a whole `simulate` call for one run, including its setup and result tables."""

    def measure_throughput(seed: int, horizon: int) -> float:
        start_time = time.perf_counter()
        simulate(env, {"ours": policy}, horizon, 1, seed, workers=1, progress=False)
        return horizon / (time.perf_counter() - start_time)

    return Workload(env, policy, measure_throughput)


def make_link_ask_tell_workload(env: Any, policy: Any) -> Workload:
    """Time the same loop as the peers', in which the caller samples the rewards."""

    def measure_throughput(seed: int, horizon: int) -> float:
        learner, means = policy.start(env.actions, seed), env.means.tolist()
        uniforms = np.random.default_rng(seed).random(horizon).tolist()
        start_time = time.perf_counter()
        for uniform in uniforms:
            learner.tell([uniform < means[learner.ask()[0]]])
        return horizon / (time.perf_counter() - start_time)

    return Workload(env, policy, measure_throughput)


def sample_contexts(env: Any, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each slot's channel state, direction index, and boundary along that direction."""
    rng = np.random.default_rng(0)
    states, classes = env.sample(rng, horizon)
    directions = rng.integers(len(env.directions), size=horizon)
    return states, directions, env.reach(classes, env.directions[directions])


def make_rate_ask_tell_workload(env: Any, policy: Any) -> Workload:
    def measure_throughput(seed: int, horizon: int) -> float:
        states, directions, boundaries = sample_contexts(env, horizon)
        learner = policy.start(env.directions, seed=seed)
        uniforms = np.random.default_rng(seed).random(horizon).tolist()
        rows = zip(states, directions.tolist(), boundaries.tolist(), uniforms, strict=True)
        start_time = time.perf_counter()
        for state, direction, boundary, uniform in rows:
            rate = learner.ask(state, direction)
            learner.tell(uniform < compute_success_probability(rate.dot(rate) ** 0.5, boundary))
        return horizon / (time.perf_counter() - start_time)

    return Workload(env, policy, measure_throughput)


def serialize_chains(env: Any) -> Job:
    return {
        "p01": env.transitions[:, 0, 1].tolist(),
        "p10": env.transitions[:, 1, 0].tolist(),
        "values": env.values[0].tolist(),
        "best_value": env.best_value(),
    }


def generate_cases() -> Iterator[tuple[str, Workload, list[Job], list[int]]]:
    """Yield each row's name, netbandits workload, peer jobs and horizons."""
    short_horizon, both_horizons = [50_000], [50_000, 10**6]
    means = np.linspace(0.1, 0.9, 10)

    def make_arm_jobs(policy: str, peers: tuple[str, ...] = ("river", "smpybandits")) -> list[Job]:
        return [{"means": means.tolist(), "policy": policy, "peer": peer} for peer in peers]

    bernoulli = cb.IIDLinks(cb.Subsets(10), means)
    workload = make_simulate_workload(bernoulli, cb.UCB1())
    yield "UCB1, 10 arms", workload, make_arm_jobs("UCB"), both_horizons
    workload = make_simulate_workload(bernoulli, cb.Thompson())
    yield "Thompson, 10 arms", workload, make_arm_jobs("Thompson"), both_horizons
    restless = cb.MarkovLinks(cb.Subsets(10), cb.two_state(means / 2, (1 - means) / 2), [0, 1])
    workload = make_simulate_workload(restless, cb.UCB1())
    jobs = [job | serialize_chains(restless) for job in make_arm_jobs("UCB", ("smpybandits",))]
    yield "UCB1, 10 restless chains", workload, jobs, short_horizon
    workload = make_link_ask_tell_workload(bernoulli, cb.UCB1())
    yield "UCB1, ask/tell", workload, make_arm_jobs("UCB", ("river",)), short_horizon

    fig3 = cap.GaussianClasses(separation=0.1)
    fields = ("states", "directions", "boundaries")
    contexts = zip(fields, sample_contexts(fig3, 50_000), strict=True)
    jobs = [{name: array.tolist() for name, array in contexts} | {"peer": "vowpal_wabbit"}]
    yield "Algorithm 5", make_simulate_workload(fig3, cap.RobustEpochGreedy(4)), jobs, short_horizon
    yield "StepsAndSlopes", make_simulate_workload(fig3, cap.default_policy()), jobs, short_horizon
    workload = make_rate_ask_tell_workload(fig3, cap.default_policy())
    yield "StepsAndSlopes, ask/tell", workload, jobs, short_horizon

    # These algorithms have no published code, so their peers are the NumPy loops in peers.py.
    path, channels = load_instance("shortest_path"), load_instance("channel_allocation")
    matching = serialize_chains(channels) | {"shape": [5, 9]}
    jobs = [matching | {"peer": "numpy_clrmr_matching", "L": 1135}]
    yield "CLRMR, 5 × 9", make_simulate_workload(channels, cb.CLRMR(1135)), jobs, short_horizon
    routing = serialize_chains(path) | {"edges": path.actions.links}
    jobs = [routing | {"peer": "numpy_clrmr_path", "L": 1512}]
    yield "CLRMR, path", make_simulate_workload(path, cb.CLRMR(1512)), jobs, short_horizon
    workload = make_simulate_workload(channels, cb.default_policy())
    jobs = [matching | {"peer": "numpy_thompson_matching"}]
    yield "KalmanThompson, 5 × 9", workload, jobs, short_horizon
    link_means = np.random.default_rng(0).uniform(0.2, 0.8, 32)
    transitions = cb.two_state(link_means / 10, (1 - link_means) / 10)
    links = cb.MarkovLinks(cb.Matchings(8, 4), transitions, [0, 1])
    myopic = cb.Myopic(links.transitions, links.values)
    workload = make_simulate_workload(Queues(links, Bernoulli(0.4)), myopic)
    jobs = [serialize_chains(links) | {"peer": "numpy_max_weight", "shape": [8, 4], "rate": 0.4}]
    yield "MaxWeight, 8 × 4", workload, jobs, short_horizon


def measure_row(workload: Workload, jobs: list[Job], horizon: int) -> str:
    """Return the table cells that compare `workload` with the fastest peer of `jobs`."""
    env, policy, measure_throughput = workload
    results = simulate(env, {"ours": policy}, horizon, REPETITION_COUNT, workers=1, progress=False)
    skipped_peers = [job["peer"] for job in jobs if get_interpreter(job["peer"]) is None]
    jobs = [job for job in jobs if job["peer"] not in skipped_peers]
    throughputs = []
    peer_results: dict[str, list[dict[str, float]]] = {job["peer"]: [] for job in jobs}
    for seed in range(REPETITION_COUNT if horizon < 10**6 else 3):
        measure_throughput(seed, 1_000)  # warms the CPU caches after a peer's process
        throughputs.append(measure_throughput(seed, horizon))
        for job in jobs:
            peer_results[job["peer"]].append(run_peer(job | {"horizon": horizon}, seed))
    throughput = np.median(throughputs)
    peer_labels = [f"{peer} skipped" for peer in skipped_peers]
    peer_throughput = peer_regret = ratio = "n/a"
    if jobs:
        medians = {
            peer: np.median([run["throughput"] for run in runs])
            for peer, runs in peer_results.items()
        }
        fastest = max(medians, key=lambda peer: medians[peer])
        peer_labels.insert(0, fastest)
        peer_throughput = f"{medians[fastest] / 1e3:,.0f}k"
        peer_regret = f"{np.mean([run['regret'] for run in peer_results[fastest]]):,.0f}"
        ratio = f"{throughput / medians[fastest]:.1f}"
        # A skipped peer may be the fastest, so the ratio is then only an upper bound.
        ratio = f"at most {ratio}" if skipped_peers else f"**{ratio}**"
    return (
        f"{horizon:,} | {'; '.join(peer_labels)} | {peer_throughput} | {throughput / 1e3:,.0f}k "
        f"| {ratio} | {peer_regret} | {results.final().mean().item():,.0f}"
    )


def main() -> None:
    if hasattr(os, "sched_setaffinity"):  # the peers' processes inherit the affinity
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| work | slots | peer | its slots/s | ours | ratio | its regret | ours |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name, workload, jobs, horizons in generate_cases():
        if not sys.argv[1:] or any(pattern in name for pattern in sys.argv[1:]):
            for horizon in horizons:
                print(f"| {name} | {measure_row(workload, jobs, horizon)} |", flush=True)


if __name__ == "__main__":
    main()
