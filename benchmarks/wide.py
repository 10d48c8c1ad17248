"""Time every policy, action set, reader and plot, at a typical size and at ten times that size.

Arguments select sections: whole, policies, features or files. All run by default.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd

from netbandits import Poisson, Queues, Trial, read_chains, read_topology, read_trace, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.combinatorial.plots import plot_allocation, plot_fit, plot_network
from netbandits.papers.tariq2019.regions import sample_unit_vectors
from netbandits.plots import figure, plot_regret

STARTUP_SCRIPT = """
import resource, sys, time
start_time = time.perf_counter()
from netbandits import combinatorial as cb, simulate
import_seconds = time.perf_counter() - start_time
env = cb.IIDLinks(cb.Subsets(10), [i / 10 for i in range(10)])
simulate(env, {"UCB1": cb.UCB1()}, float(sys.argv[1]))
peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(import_seconds, time.perf_counter() - start_time, peak_megabytes)
"""


def time_call(function: Callable[..., object], *arguments: Any) -> float:
    """Return the seconds that `function(*arguments)` takes."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_throughputs(env: Any, policy: Any, horizon: int) -> str:
    """Return a table cell of thousands of slots per second: compiled, then through ask/tell.

    The compiled run lasts `horizon` slots, or at least 0.4 s if `horizon` is 0.
    """
    try:
        Trial(env, policy).play(6_000 if horizon else 200).step()
    except ValueError:
        return "refused"
    trial, batch_size, compiled_seconds = Trial(env, policy), horizon or 500, 0.0
    while trial.t < horizon if horizon else compiled_seconds < 0.4:
        compiled_seconds += time_call(trial.play, batch_size)
        batch_size *= 2
    compiled_throughput, ask_tell_seconds, slot_count = trial.t / compiled_seconds, 0.0, 0
    while ask_tell_seconds < 0.2:
        observation, start_time = trial.episode.get_observation(), time.perf_counter()
        action = trial.learner.ask(*observation)
        ask_tell_seconds += time.perf_counter() - start_time
        ask_tell_seconds += time_call(trial.learner.tell, trial.episode.step(action))
        slot_count += 1
    return f"{compiled_throughput / 1e3:,.0f} / {slot_count / ask_tell_seconds / 1e3:,.0f}"


def print_throughput_table(
    title: str, envs: dict[str, Any], factories: dict[str, Callable[[Any], Any]], horizon: int = 0
) -> None:
    """Print a column for each environment, and a row for each factory of a policy for it."""
    print(f"\n| {title} | {' | '.join(envs)} |\n|---|{'--:|' * len(envs)}")
    for name, make_policy in factories.items():
        cells = [measure_throughputs(env, make_policy(env), horizon) for env in envs.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def make_graph(node_count: int) -> nx.Graph:
    graph = nx.connected_watts_strogatz_graph(node_count, 6, 0.3, seed=0)
    nx.set_edge_attributes(graph, 100.0, "length")
    return graph


def make_markov_links(actions: Any) -> cb.MarkovLinks:
    p01, p10 = np.random.default_rng(0).uniform(0.1, 0.9, (2, actions.n_links))
    return cb.MarkovLinks(actions, cb.two_state(p01, p10), [0.1, 1])


def benchmark_policies() -> None:
    action_sets = {
        "3 of 10": cb.Subsets(10, 3),
        "30 of 1,000": cb.Subsets(1000, 30),
        "5 × 9": cb.Matchings(5, 9),
        "50 × 100": cb.Matchings(50, 100),
        **{f"paths, {n:,} nodes": cb.Paths(make_graph(n), 0, n // 2) for n in (8, 1000)},
        **{f"trees, {n:,} nodes": cb.SpanningTrees(make_graph(n)) for n in (20, 1000)},
    }
    print_throughput_table(
        "links",
        {name: make_markov_links(actions) for name, actions in action_sets.items()},
        {
            "CLRMR": lambda env: cb.CLRMR(2),
            "RCA": lambda env: cb.RCA(2),
            "RUCB": lambda env: cb.RUCB(2, 2),
            "LLR": lambda env: cb.LLR(),
            "LLR-K": lambda env: cb.LLRK(k=2),
            "UCB1": lambda env: cb.UCB1(),
            "KL-UCB": lambda env: cb.KLUCB(),
            "Thompson": lambda env: cb.Thompson(),
            "combinatorial Thompson": lambda env: cb.CombinatorialThompson(),
            "KalmanThompson": lambda env: cb.default_policy(),
        },
    )
    print_throughput_table(
        "rates",
        {
            "K = 4": cap.GaussianClasses(4),
            "K = 20": cap.GaussianClasses(20),
            "80-entry states": cap.GaussianClasses(4, 2, 40),
            "MU-MIMO": cap.MuMimo(),
        },
        {
            "Algorithm 5": lambda env: cap.RobustEpochGreedy(getattr(env, "n_classes", 4)),
            "StepsAndSlopes": lambda env: cap.default_policy(),
            "OLLA": lambda env: cap.OLLA(),
            "channel-blind": lambda env: cap.ChannelBlind(),
        },
        200_000,
    )


def benchmark_features() -> None:
    """Time nonstationary environments, queues, link adaptation, and queries of a learner."""
    initial, final = (
        cb.IIDLinks(cb.Matchings(5, 9), np.random.default_rng(seed).random(45)) for seed in (0, 1)
    )
    print_throughput_table(
        "links",
        {
            "drift, 5 × 9": cb.drift(initial, final, 50_000),
            "queues, 8 × 4": Queues(make_markov_links(cb.Matchings(8, 4)), Poisson(0.3)),
            "queues, 80 × 40": Queues(make_markov_links(cb.Matchings(80, 40)), Poisson(0.3)),
        },
        {
            "KalmanThompson": lambda env: cb.default_policy(),
            "discounted UCB": lambda env: cb.DiscountedUCB(discount=0.9),
        },
        20_000,
    )
    classes = cap.GaussianClasses()
    print_throughput_table(
        "rates",
        {
            "daily cycle": cap.daily_cycle(classes, classes.scaled(0.7), 20_000),
            "queues": Queues(classes, Poisson(0.1)),
            "4 users": Queues(cap.MuMimo(4, 2), Poisson(1)),
        },
        {
            "StepsAndSlopes": lambda env: cap.default_policy(),
            "Algorithm 5": lambda env: cap.RobustEpochGreedy(4),
        },
        50_000,
    )
    print_throughput_table(
        "a table",
        {
            "29 rates": cap.FadingLink(speed=15),
            "ACKs alone": cap.FadingLink(report_age=None),
            "290 rates": cap.FadingLink(speed=15, rates=np.linspace(0.1, 8, 290).tolist()),
        },
        {
            "LinkAdapter": lambda env: cap.LinkAdapter(env.rates),
            "TableOLLA": lambda env: cap.TableOLLA(env.rates),
            "TableThompson": lambda env: cap.TableThompson(env.rates),
        },
        500_000,
    )
    learner = Trial(classes, cap.default_policy()).play(50_000).learner
    rng = np.random.default_rng(0)
    print("\n| ms | usual size | ten times it |\n|---|--:|--:|")
    timers: dict[str, Callable[[int], float]] = {
        "boundary, 100 directions": lambda scale: time_call(
            learner.boundary, classes.means[0], sample_unit_vectors(rng, 100 * scale, 2)
        ),
        "classify, 10,000 states": lambda scale: time_call(
            learner.classify, classes.sample(rng, 10_000 * scale)[0]
        ),
        "estimates, 100 links": lambda scale: time_call(
            Trial(make_markov_links(cb.Subsets(100 * scale, 3)), cb.default_policy())
            .play(2_000)
            .learner.estimates
        ),
    }
    for name, time_query in timers.items():
        _warm_up, typical_ms, large_ms = (1e3 * time_query(scale) for scale in (1, 1, 10))
        print(f"| {name} | {typical_ms:.1f} | {large_ms:.1f} |")


def render_plot(plot: Callable[..., object], *arguments: Any) -> None:
    with figure() as (fig, ax):
        plot(*arguments, ax)
    fig.canvas.draw()
    plt.close(fig)


def time_readers_and_plots(directory: Path, scale: int) -> dict[str, float]:
    """Return the seconds that each takes, on inputs of `scale` times the typical size."""
    rng, row_count, graph = np.random.default_rng(0), 100_000 * scale, make_graph(100 * scale)
    wide = pd.DataFrame(rng.random((row_count, 10)).round(3)).add_prefix("link ")
    wide.to_csv(directory / "wide.csv", index_label="time")
    wide.to_csv(directory / "commas.csv", index_label="time", sep=";", decimal=",")
    slot = np.arange(row_count)
    dates = pd.Timestamp("2024-01-13") + pd.to_timedelta(slot // 100, unit="s")
    long = {"time": dates, "src": slot % 10, "dst": slot // 10 % 10 + 10, "rtt": wide["link 0"]}
    pd.DataFrame(long).to_csv(directory / "long.csv", index=False, date_format="%d/%m/%Y %H:%M:%S")
    nx.write_gml(graph, directory / "net.gml")
    nx.write_graphml(graph, directory / "net.graphml")
    cb.delay_chains(graph).to_frame().to_csv(directory / "chains.csv")
    env = make_markov_links(cb.Matchings(5 * scale, 10 * scale))
    results = simulate(env, {"random": cb.RandomChoice()}, 200, 100 * scale, progress=False)
    chains = cb.fit_chains(wide)
    return {
        "wide CSV, 100,000 rows": time_call(read_trace, directory / "wide.csv"),
        "the same with decimal commas": time_call(read_trace, directory / "commas.csv"),
        "long CSV with dates, 100,000 rows": time_call(read_trace, directory / "long.csv"),
        "GML, 100 nodes": time_call(read_topology, directory / "net.gml"),
        "GraphML, 100 nodes": time_call(read_topology, directory / "net.graphml"),
        "chain table, 300 links": time_call(read_chains, directory / "chains.csv"),
        "fit_chains, 100,000 rows": time_call(cb.fit_chains, wide),
        "plot_fit, 100,000 rows": time_call(render_plot, plot_fit, wide, chains),
        "plot_network, 100 nodes": time_call(render_plot, plot_network, graph),
        "plot_allocation, 5 users": time_call(
            lambda: render_plot(plot_allocation, env.actions, env.means, env.best_action())
        ),
        "plot_regret, 100 runs": time_call(render_plot, plot_regret, results),
    }


def benchmark_files() -> None:
    with tempfile.TemporaryDirectory() as directory:
        # The warm-up triggers the deferred imports.
        _warm_up, typical, large = (
            time_readers_and_plots(Path(directory), scale) for scale in (1, 1, 10)
        )
    print("\n| seconds | usual size | ten times it |\n|---|--:|--:|")
    for name in typical:
        print(f"| {name} | {typical[name]:.2f} | {large[name]:.2f} |")


def measure_new_process(horizon: str) -> np.ndarray:
    """Return a new process's import seconds, total seconds and peak memory in MB."""
    output = subprocess.check_output([sys.executable, "-c", STARTUP_SCRIPT, horizon])
    return np.array(output.split(), float)


def measure_speedup(env: Any, policy: Any, horizon: int, runs: int) -> float:
    """Return the time that `simulate` takes with one worker, divided by that with two."""
    serial_seconds, parallel_seconds = (
        time_call(simulate, env, {"p": policy}, horizon, runs, 0, workers) for workers in (1, 2)
    )
    return serial_seconds / parallel_seconds


def benchmark_process() -> None:
    """Measure startup time, peak memory and parallel speedup."""
    measure_new_process("1")  # fills the compilation cache
    short_run = np.median([measure_new_process("1e6") for _ in range(5)], axis=0)
    long_run = measure_new_process("1e9")
    links = make_markov_links(cb.Matchings(5, 9))
    simulate(links, {"p": cb.CLRMR(1135)}, 10)
    print(f"\nimport: {short_run[0]:.2f} s; first result, with the import: {short_run[1]:.2f} s")
    print(f"peak memory: {short_run[2]:.0f} MB at t = 1e6, {long_run[2]:.0f} MB at t = 1e9")
    print(f"two cores over one, CLRMR: {measure_speedup(links, cb.CLRMR(1135), 10**7, 20):.2f}")
    speedup = measure_speedup(cap.GaussianClasses, cap.RobustEpochGreedy(4), 200_000, 100)
    print(f"two cores over one, Algorithm 5: {speedup:.2f}")
    speedup = measure_speedup(cap.GaussianClasses, cap.default_policy(), 200_000, 40)
    print(f"two cores over one, StepsAndSlopes: {speedup:.2f}")


SECTIONS = {
    "whole": benchmark_process,
    "policies": benchmark_policies,
    "features": benchmark_features,
    "files": benchmark_files,
}


def main() -> None:
    plt.switch_backend("Agg")
    for name, run_section in SECTIONS.items():
        if not sys.argv[1:] or name in sys.argv[1:]:
            run_section()


if __name__ == "__main__":
    main()
