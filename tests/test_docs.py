"""The documentation's examples produce what they describe, and its relative links resolve."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?ms)(?<!<!-- not run -->\n)^```python\n(.*?)^```")


def parse_row(output, label):
    """Return the numbers in the first printed table row that starts with `label`."""
    return [float(number) for number in re.search(rf"(?m)^{label} +(.*)", output)[1].split()]


def check_readme(scope, output):
    clrmr, default = (parse_row(output, label) for label in ("CLRMR", "ours"))
    assert clrmr[0] == default[0] == 10  # the run count; the mean regret follows
    assert default[1] < clrmr[1]
    assert scope.learner.estimates()["plays"].iloc[scope.links].tolist() == [1] * 5


def check_algorithms(scope, output):
    assert "[('s', 't')]" in output  # the links are identical, so the direct path is the best
    assert scope.learner.lower.shape == (4, 10)  # a bracket for each class and direction
    assert scope.rate.tolist() == [0, 0]  # Algorithm 5 sends nothing in its first n0 slots


def check_data(scope, output):
    # A-B-C costs 3.5 in both rows of delays.csv, and A-C costs 9 and then 3.
    assert scope.actions.names(scope.env.best_action()) == [("A", "B"), ("B", "C")]
    best_cost = scope.results.final("reward") - scope.results.final("regret")
    assert best_cost["ours"].tolist() == pytest.approx([3.5 * 1_000] * 5)
    assert scope.graph.edges["Oslo", "Bergen"]["weight"] == 7


def check_deploying(scope, output):
    assert 3 not in scope.links  # it was not available
    assert scope.table["plays"].sum() == 2 + 2 + 1 + 2 + 2  # the values told, in order
    assert 0 < np.linalg.norm(scope.rate) <= scope.channels.max_rate
    assert scope.reward == scope.observation["values"].sum()
    assert scope.observation["played"].sum() == 2


def check_extending(scope, output):
    # All links have the same mean, so following their bursts beats every fixed action.
    assert parse_row(output, "mine")[0] < 0


def check_link_adaptation(scope, output):
    assert scope.rate == scope.cap.NR_RATES[scope.learner.row]
    assert scope.results.runs.groupby("policy")["goodput"].mean().idxmax() == "LinkAdapter"
    adapter = scope.Ours()
    adapter.reset()
    row = adapter.act(None, {"report": None})
    assert adapter.act(None, {"report": {"ack": True, "sinr_wideband_db": 30}}) > row


def check_queues(scope, output):
    users = scope.results.users()
    assert users["stable"].tolist() == [True] * 8
    # The standard error of a Poisson mean of 0.3 over 20,000 slots is 0.004.
    assert users["throughput"].tolist() == pytest.approx([0.3] * 8, abs=0.02)


def check_running(scope, output):
    assert len(list(Path("runs").rglob("*.parquet"))) == 2 * 3  # a file per policy and run
    assert len(scope.delay) == 2 * 10_000  # the log covers every run and slot
    assert scope.results.curves["t"].max() == 10_000


CHECKS = {
    "README.md": check_readme,
    "algorithms.md": check_algorithms,
    "data.md": check_data,
    "deploying.md": check_deploying,
    "extending.md": check_extending,
    "link-adaptation.md": check_link_adaptation,
    "queues.md": check_queues,
    "running.md": check_running,
}


def test_every_page_with_examples_has_a_check():
    assert {page.name for page in PAGES if EXAMPLE.search(page.read_text())} == set(CHECKS)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in CHECKS], ids=lambda page: page.name
)
def test_examples_produce_the_expected_results(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), scope)
    CHECKS[page.name](SimpleNamespace(**scope), capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
