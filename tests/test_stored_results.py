"""The current code reproduces each stored result, and the check detects a mismatch."""

import dataclasses
import os

import numpy as np
import pytest

from netbandits import capacity as cap
from netbandits import cli, stored
from netbandits import combinatorial as cb
from netbandits.papers.tariq2019.epoch_greedy import Algorithms
from netbandits.study import Study

MISMATCH = "not what these parameters and this code make"
LABEL = "CLRMR, L = 2"


def test_every_notebook_replays_its_results(tmp_path):
    directory, paths = os.environ.get("NETBANDITS_DATA", ""), cli.find_notebooks([])
    paths = [path for path in paths if directory or not path.name.startswith("06")]
    plan = cli.resolve_parameters(paths, {"measurements": directory})
    assert cli.reproduce(plan, "stored", tmp_path) == 0
    replayed = {path.name for path in (tmp_path / "results").iterdir()}
    unchecked = {path.name for path in stored.RESULTS_DIRECTORY.iterdir()} - replayed
    assert unchecked == {"linkgym.csv"} or not directory  # which needs PyTorch; see `make linkgym`


def test_other_settings_are_rejected(channel_env, path_env):
    study, policies = Study("test", "stored"), {LABEL: cb.CLRMR(2)}
    assert study.simulate("gai_channels", channel_env, policies, 10**7, 20).runs["run"].max() == 19
    other_chains = cb.MarkovLinks(channel_env.actions, channel_env.transitions[::-1], [0, 1])
    for env, policy, horizon, cause in (
        (path_env, cb.CLRMR(2), 10**7, "the environment differs in 'actions'"),
        (other_chains, cb.CLRMR(2), 10**7, "the environment differs in .*'transitions'"),
        (channel_env, cb.CLRMR(2.0000001), 10**7, "the policy"),
        (channel_env, cb.CLRMR(2), 10**6, "the horizon"),
    ):
        with pytest.raises(ValueError, match=f"{MISMATCH}: {cause}"):
            study.simulate("gai_channels", env, {LABEL: policy}, horizon, 20)
    with pytest.raises(ValueError, match="own seed; leave it at 0"):
        Study("test", "stored", seed=3).simulate("gai_channels", channel_env, policies, 10**7, 20)


def test_a_parameter_that_repr_omits_is_compared():
    study, policies = Study("test", "stored", seed=2027), {"Channel-blind": cap.ChannelBlind()}
    study.simulate("better_ceiling", cap.MuMimo(ceiling_db=15), policies, 200_000, 8)
    with pytest.raises(ValueError, match=r"the environment differs in .*'ceiling_db'"):
        study.simulate("better_ceiling", cap.MuMimo(ceiling_db=16), policies, 200_000, 8)


def test_clrmr_with_half_its_bonus_is_rejected(channel_env, monkeypatch):
    build = cb.CLRMR.build
    monkeypatch.setattr(
        cb.CLRMR,
        "build",
        lambda self, *arguments: build(dataclasses.replace(self, L=self.L / 4), *arguments),
    )
    with pytest.raises(ValueError, match=f"{MISMATCH}: the regret"):
        Study("test", "stored").simulate(
            "gai_channels", channel_env, {LABEL: cb.CLRMR(2)}, 10**7, 20
        )


def test_algorithm_7_without_bracket_widening_is_rejected(monkeypatch):
    def create_instance(seed):
        return cap.GaussianClasses(4, seed=seed, separation=0.1)

    arguments = (
        "tariq_fig3",
        create_instance,
        {"Algorithm 5": cap.RobustEpochGreedy(4)},
        200_000,
        20,
    )
    Study("test", "stored").simulate(*arguments)
    monkeypatch.setattr(Algorithms, "algorithm_7", Algorithms.algorithm_3)
    with pytest.raises(ValueError, match=f"{MISMATCH}: the regret"):
        Study("test", "stored").simulate(*arguments)


@pytest.mark.parametrize(("factor", "is_accepted"), [(1.01, True), (2, False), (0.5, False)])
def test_curves_that_are_sensitive_to_rounding_are_compared_statistically(factor, is_accepted):
    study = Study("test", "stored")
    study.stored["start_rates"].curves["regret"] *= factor
    arguments = "start_rates", cap.GaussianClasses(), {"StepsAndSlopes": cap.default_policy()}
    if is_accepted:
        assert study.simulate(*arguments, 200_000, 10) is study.stored["start_rates"]
    else:
        with pytest.raises(ValueError, match=f"{MISMATCH}: the mean regret"):
            study.simulate(*arguments, 200_000, 10)


def test_table_tolerance_applies_only_to_rounding_sensitive_values():
    results = stored.StoredResults()
    head = results["queues_bursty"][:6]

    def scale_delay(policy, factor):
        return head.assign(delay=head["delay"] * np.where(head["policy"] == policy, factor, 1))

    results.check_table("queues_bursty", scale_delay("KalmanThompson", 1.01))
    for name, table in (
        ("queues_bursty", scale_delay("KalmanThompson", 1.2)),
        ("queues_bursty", scale_delay("CLRMR", 1.01)),
        ("queues_bursty", head.assign(another_column=0.5)),
        ("tariq_fig2", results["tariq_fig2"][:3] * 1.001),
    ):
        with pytest.raises(ValueError, match=MISMATCH):
            results.check_table(name, table)
