"""Write the format-2 fixtures. Run it with commit 73644f4 installed, and `tests` on the path.

The fixtures record what that release wrote, and what it chose after loading each file. Never write
them again with a later version.
"""

import dataclasses
import json
from pathlib import Path

import networkx as nx
import numpy as np
from playing import ask_scripted, continue_scripted, tell_scripted
from policies import LINK_POLICIES, RATE_POLICIES, RATES

from netbandits import Poisson, Queues, load_learner, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb

DIRECTORY = Path(__file__).parent
TRAINING_SLOTS = 400
MATCHINGS = cb.Matchings(2, 3)
PATHS = cb.Paths(nx.Graph(["sa", "sb", "ab", "at", "bt", "st"]), "s", "t")


def iter_problems():
    """Yield a file name, a policy and the positional arguments of its `start`."""
    for policy in LINK_POLICIES:
        suffix = "_constant" if policy == cb.MLMR(2) else ""
        yield type(policy).__name__ + suffix, policy, [MATCHINGS]
    yield "SPUDC", cb.SPUDC(), [cb.Subsets(4)]
    for policy in (cb.CLRMR(2), cb.RCA(2), cb.KalmanThompson()):
        yield f"{type(policy).__name__}_paths", policy, [PATHS]
    yield "KalmanThompson_trees", cb.KalmanThompson(), [cb.SpanningTrees(nx.complete_graph(4))]
    yield "KLUCB_subsets", cb.KLUCB(), [cb.Subsets(list("abcde"), 2, weights=[1, 2, 1, 2, 1])]
    for policy in RATE_POLICIES:
        yield type(policy).__name__, policy, [RATES.directions]
    yield "SemiOrthogonal", cap.SemiOrthogonal(), [cap.MuMimo(3, 2).directions]
    for policy_class in (cap.LinkAdapter, cap.TableOLLA, cap.TableThompson):
        yield policy_class.__name__, policy_class(cap.NR_RATES), []


def iter_learners():
    """Yield each file's name, and a learner in the state to save."""
    for name, policy, arguments in iter_problems():
        learner = policy.start(*arguments, seed=1)
        if name in ("CLRMR", "KalmanThompson", "EpochGreedy", "StepsAndSlopes", "LinkAdapter"):
            yield f"{name}-new", learner
        continue_scripted(learner, TRAINING_SLOTS)
        yield name, learner
        if name in ("CLRMR", "UCB1", "KalmanThompson", "RobustEpochGreedy", "OLLA"):
            ask_scripted(learner)
            learner.cancel()
            yield f"{name}-cancelled", learner
        in_flight = 4 if policy.takes_late_feedback else 1
        learner = policy.start(*arguments, seed=2, in_flight=in_flight)
        continue_scripted(learner, TRAINING_SLOTS)
        for _ in range(in_flight):
            ask_scripted(learner)
        if in_flight > 1:
            learner.cancel(slot=TRAINING_SLOTS + 1)
        yield f"{name}-pending", learner
        if name in ("KalmanThompson", "CombUCB1", "StepsAndSlopes", "LinkAdapter"):
            tell_scripted(learner, learner.waiting[-1])
            yield f"{name}-reordered", learner
    learner = cb.KalmanThompson().start(MATCHINGS, seed=3)
    continue_scripted(learner, TRAINING_SLOTS)
    learner.ask(weights=np.arange(6.0), available=np.arange(6) != 5)
    yield "KalmanThompson-context", learner


def iter_results():
    """Yield each file's name, and results with a log."""
    links = cb.MarkovLinks(cb.Subsets(4), cb.two_state(0.1, 0.1), [0, 1])
    experiments = {
        "links": (links, {"SPUDC": cb.SPUDC(), "CLRMR": cb.CLRMR(2)}),
        "queues": (Queues(links, Poisson(0.1)), {"default": cb.KalmanThompson()}),
        "rates": (RATES, {"OLLA": cap.OLLA()}),
        "table": (cap.FadingLink(), {"OLLA": cap.TableOLLA(cap.NR_RATES)}),
    }
    for name, (env, policies) in experiments.items():
        yield name, simulate(env, policies, 12, runs=2, seed=4, checkpoints=2, log=True, workers=1)


def main():
    choices, tables = {}, {}
    for name, learner in iter_learners():
        learner.save(DIRECTORY / f"{name}.npz")
        choices[name] = continue_scripted(load_learner(DIRECTORY / f"{name}.npz"), 60)
    for name, results in iter_results():
        results.save(DIRECTORY / f"{name}.parquet")
        fields = {key.name: getattr(results, key.name) for key in dataclasses.fields(results)}
        tables[name] = {k: v if k == "meta" else v.to_dict("list") for k, v in fields.items()}
    for name, records in (("choices", choices), ("results", tables)):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in records.items()]
        (DIRECTORY / f"expected_{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
