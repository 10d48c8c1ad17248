"""Compare LinkAdapter with linkgym's OLLA on its 5G benchmark. Run it with `make linkgym`.

Every result comes from `linkgym.evaluate`, on its test seeds. OLLA's settings are chosen on other
seeds, by a fast replay of its rule on recorded error rates; the default scenario has the published
ones. Writes a row for each scenario, policy and episode to data/results/linkgym.csv.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
import linkgym
import numpy as np
import pandas as pd
import torch
from linkgym import phy
from linkgym.baselines import OLLAPolicy

from netbandits import capacity as cap

OUTPUT_PATH = Path(__file__).parents[1] / "data" / "results" / "linkgym.csv"
TEST_SEEDS, TUNING_SEEDS = range(1000, 1010), range(20)
OLLA_GRID = list(product((0.02, 0.05, 0.1, 0.2, 0.3, 0.45), (0.02, 0.05, 0.1, 0.25, 0.5, 1, 2)))
SCENARIOS: dict[str, dict[str, Any]] = {
    "default": {},
    "3 m/s": {"speed": 3.0},
    "8 m/s": {"speed": 8.0},
    "30 m/s": {"speed": 30.0},
    "60 m/s": {"speed": 60.0},
    "delay 2": {"feedback_delay": 2},
    "delay 4": {"feedback_delay": 4},
    "delay 8": {"feedback_delay": 8},
    "TDL-B, 1000 ns": {"tdl_model": "B", "delay_spread": 1000e-9},
    "TDL-C, 300 ns": {"tdl_model": "C", "delay_spread": 300e-9},
    "TDL-D": {"tdl_model": "D"},
}


# docs/link-adaptation.md quotes this class verbatim, without annotations.
# mypy: allow-untyped-defs
class Ours:
    def __init__(self, delay=1, target=None):
        self.policy = cap.LinkAdapter(cap.NR_RATES[3:], delay, target)  # linkgym has no MCS 0 to 2

    def reset(self):
        self.learner = self.policy.start(seed=0, in_flight=self.policy.report_age)

    def act(self, obs, info):
        report = info["report"]
        if report is not None:
            self.learner.tell(report["ack"])
        self.learner.ask(None if report is None else report["sinr_wideband_db"])
        return self.learner.row


def compute_error_rates(sinr_per_prb: torch.Tensor, resource_element_count: int) -> np.ndarray:
    """Return the block error rate of every MCS for each row of SINRs; shape (n_rows, n_mcs)."""
    columns, row_count = [], len(sinr_per_prb)
    for mcs_index in range(phy.MIN_MCS, phy.MAX_MCS + 1):
        mcs = torch.full((row_count,), mcs_index, dtype=torch.int32)
        effective_sinr = phy.effective_sinr(sinr_per_prb, mcs)
        transmission = phy.transmit(
            effective_sinr, mcs, torch.zeros(row_count), num_allocated_re=resource_element_count
        )
        columns.append(transmission.tbler.numpy())
    return np.column_stack(columns)


def tune_olla(scenario: dict[str, Any]) -> tuple[float, float]:
    """Return the (target, step) of OLLA_GRID with the highest goodput on TUNING_SEEDS."""
    env: Any = gymnasium.make("linkgym/LinkAdaptation-v0", **scenario).unwrapped
    delay, resource_element_count = env.config.feedback_delay, env.num_allocated_re
    rng = np.random.default_rng(0)
    block_bits = phy.tb_size_per_mcs(resource_element_count)[phy.MIN_MCS :].numpy()
    (targets, steps), levels_db = np.array(OLLA_GRID).T, np.linspace(-10, 30, 801)
    flat_sinr = torch.tensor(10 ** (levels_db[:, None] / 10), dtype=torch.float32)
    flat_error_rates = compute_error_rates(flat_sinr, resource_element_count)
    rows = np.arange(len(block_bits))
    row_table = np.array([((flat_error_rates <= target) * rows).max(axis=1) for target in targets])
    expected_bits, grid_indices = np.zeros(len(OLLA_GRID)), np.arange(len(OLLA_GRID))
    for seed in TUNING_SEEDS:
        env.reset(seed=seed)
        sinr = env._sim.sinr[0]
        reports_db = 10 * np.log10(sinr.mean(dim=1).numpy())
        error_rates = compute_error_rates(sinr, resource_element_count)
        offsets = np.zeros(len(OLLA_GRID))
        nacks: list[np.ndarray] = []
        for t in range(delay, len(reports_db)):
            if len(nacks) >= delay:
                increments = np.where(nacks[-delay], steps, -steps * targets / (1 - targets))
                offsets = (offsets + increments).clip(-20, 20)
            level_indices = levels_db[1:].searchsorted(reports_db[t - delay] - offsets)
            selected_rows = row_table[grid_indices, level_indices]
            nacks.append(rng.random() < error_rates[t, selected_rows])
            expected_bits += block_bits[selected_rows] * (1 - error_rates[t, selected_rows])
    return OLLA_GRID[expected_bits.argmax()]


def evaluate_policy(job: tuple[str, str]) -> pd.DataFrame:
    """Return one row for each test episode of `job`, a scenario name and a policy label."""
    (name, label), settings = job, ""
    torch.set_num_threads(1)
    scenario = SCENARIOS[name]
    if label == "OLLA":
        target, step = tune_olla(scenario) if scenario else (0.1, 0.25)
        policy, settings = OLLAPolicy(target, delta_up=step), f"target {target}, step {step} dB"
    else:
        policy = Ours(scenario.get("feedback_delay", 1), 0.1 if "10%" in label else None)
    result = linkgym.evaluate(policy, scenario, TEST_SEEDS, episodes_per_seed=1 if scenario else 5)
    table = pd.DataFrame(result["per_episode"]).assign(scenario=name, policy=label, tuned=settings)
    print(f"{name}, {label}: {result['goodput_mbps']['mean']:.2f} Mbit/s {settings}", flush=True)
    return table[
        ["scenario", "policy", "tuned", "seed", "episode", "goodput_mbps", "observed_tbler"]
    ]


def main() -> None:
    jobs = [("default", "LinkAdapter, 10% target"), *product(SCENARIOS, ("OLLA", "LinkAdapter"))]
    with ProcessPoolExecutor() as pool:
        results = pd.concat(pool.map(evaluate_policy, jobs), ignore_index=True)
    results.round(4).to_csv(sys.argv[1] if sys.argv[1:] else OUTPUT_PATH)


if __name__ == "__main__":
    main()
