"""Every policy's regret in one table has the same benchmark; a paper's own is a further column."""

import numpy as np
import pandas as pd
import pytest

from netbandits import Trial, load_results, simulate
from netbandits import combinatorial as cb

TRACE = pd.DataFrame([[1.0, 0.5, 0.0], [0.0, 0.25, 1.0]])
POLICIES = {
    "random": cb.RandomChoice(),
    "top 2": cb.LLRK(k=2),
    "approximate": cb.Approximate(cb.LLR(), lambda scores: [scores.argmax()], beta=4),
    "SPUDC": cb.SPUDC(),
}


def get_benchmarks(results, column):
    return (results.final(column) + results.final("reward")).iloc[0].tolist()


def test_the_policy_that_earns_more_has_less_regret():
    env = cb.MarkovLinks(cb.Subsets(4, 1), cb.two_state(0.1, 0.1), [0, 1])
    results = simulate(env, {"SPUDC": cb.SPUDC(), "random": cb.RandomChoice()}, 20_000)
    assert get_benchmarks(results, "regret") == pytest.approx([10_000, 10_000])
    assert results.summary()["mean regret"].idxmin() == "SPUDC"
    assert Trial(env, cb.SPUDC()).play(20_000).score()[0] == results.final().iloc[0, 0]


@pytest.mark.parametrize(
    ("env", "fixed", "dynamic", "top_two"),
    [
        (cb.IIDLinks(cb.Subsets(3), [0.2, 0.9, 0.5]), 1.8, 1.8, 2.8),
        (cb.TraceLinks(cb.Subsets(3), TRACE, kind="reward"), 1, 2, 2),
    ],
    ids=["chains", "trace"],
)
def test_a_papers_own_regret_is_a_further_column(env, fixed, dynamic, top_two):
    results = simulate(env, POLICIES, 2)
    for column, expected in {
        "regret": [fixed] * 4,
        "dynamic_regret": [dynamic] * 4,
        "top_k_regret": [np.nan, top_two, np.nan, np.nan],
        "beta_regret": [np.nan, np.nan, fixed / 4, np.nan],
        "myopic_regret": [np.nan] * 4,  # defined for identical chains only
    }.items():
        assert get_benchmarks(results, column) == pytest.approx(expected, nan_ok=True)


def test_the_further_column_is_kept_by_stores_and_files(tmp_path):
    env = cb.IIDLinks(cb.Subsets(3), [0.2, 0.9, 0.5])
    policies = {label: POLICIES[label] for label in ("random", "top 2")}
    fresh, recalled = (simulate(env, policies, 5, store=tmp_path / "store") for _ in range(2))
    recalled.save(tmp_path / "results.parquet")
    assert load_results(tmp_path / "results.parquet").curves.equals(fresh.curves)
    assert fresh.final("top_k_regret")["top 2"].notna().all()
