"""Learners and results that commit 73644f4 wrote still load whole, and the learners continue."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playing import continue_scripted

from netbandits import load_learner, load_results

RELEASED_POLICY_COUNT = 31
FIXTURES = Path(__file__).parents[1] / "format_2"
EXPECTED_CHOICES = json.loads((FIXTURES / "expected_choices.json").read_text())
EXPECTED_RESULTS = json.loads((FIXTURES / "expected_results.json").read_text())


def test_every_released_policy_has_a_fixture_with_and_without_pending_asks():
    names = {type(load_learner(path).policy).__name__ for path in FIXTURES.glob("*.npz")}
    assert len(names) == RELEASED_POLICY_COUNT
    assert names | {f"{name}-pending" for name in names} <= set(EXPECTED_CHOICES)
    assert {path.stem for path in FIXTURES.glob("*.npz")} == set(EXPECTED_CHOICES)


@pytest.mark.parametrize("name", EXPECTED_CHOICES)
def test_a_learner_continues_as_the_release_did(name, tmp_path):
    learner = load_learner(FIXTURES / f"{name}.npz")
    assert bool(learner.waiting) == name.endswith(("pending", "reordered", "context"))
    learner.save(tmp_path / "saved_again.npz")
    for loaded in (learner, load_learner(tmp_path / "saved_again.npz")):
        choices = continue_scripted(loaded, len(EXPECTED_CHOICES[name]))
        for actual, expected in zip(choices, EXPECTED_CHOICES[name], strict=True):
            assert actual == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", EXPECTED_CHOICES)
def test_a_learner_keeps_every_learned_array(name):
    saved, snapshot = (
        np.load(FIXTURES / f"{name}.npz"),
        load_learner(FIXTURES / f"{name}.npz").snapshot(),
    )
    assert snapshot["turn.asks"] == saved["turn.asks"]
    for key in (key for key in saved if key.startswith("learned.")):
        assert snapshot[key].tobytes() == saved[key].tobytes(), key


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_results_load_whole(name):
    results, expected = load_results(FIXTURES / f"{name}.parquet"), EXPECTED_RESULTS[name]
    assert results.meta == expected["meta"]
    for table_name in ("curves", "runs", "log"):
        actual = pd.DataFrame(getattr(results, table_name).to_dict("list"))
        pd.testing.assert_frame_equal(actual, pd.DataFrame(expected[table_name]), check_exact=True)
