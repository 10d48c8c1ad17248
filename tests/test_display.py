"""Figures, public signatures, and the HTML representations of results and learners."""

import inspect
import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages

import netbandits
from netbandits import Results, Trial, load_instance, simulate
from netbandits import capacity as cap
from netbandits import combinatorial as cb
from netbandits.plots import figure, legend, plot_regret


@pytest.mark.parametrize("log", [False, True])
def test_plots_show_negative_regret_and_literal_labels(log, small_env):
    label, original_params = r"_mine $\nope$", dict(plt.rcParams)
    results = simulate(small_env, {label: cb.Myopic(small_env.transitions, [0, 1])}, 2_000, 3)
    with figure() as (fig, ax):
        plot_regret(results, ax, log=log)
    fig.canvas.draw()
    assert ax.get_ylim()[0] <= results.final().mean().item() < 0
    assert ax.get_legend().get_texts()[0].get_text() == r"_mine \$\nope\$"
    assert plt.rcParams["font.size"] == original_params["font.size"]
    plt.close(fig)


def test_band_on_log_axes_spans_the_full_interval():
    curves = {"policy": "p", "run": [0, 0, 1, 1], "t": [1, 2] * 2, "regret": [9, 9, 11, 11]}
    results = Results(pd.DataFrame(curves), pd.DataFrame({"policy": "p", "run": [0, 1]}), {})
    ax = plot_regret(results, log=True)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((10 - 12.706, 10 + 12.706), abs=1e-3)
    assert 0.9 < ax.get_ylim()[0] <= 10
    plt.close(ax.figure)


def test_saved_pdf_has_no_type_3_fonts():
    with figure() as (fig, ax):
        ax.set_title("regret")
    fig.savefig(pdf_file := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf_file.getvalue()
    with PdfPages(multipage_file := io.BytesIO()) as pages:
        pages.savefig(fig)
    assert b"/Font" in multipage_file.getvalue()
    plt.close(fig)


def test_public_signatures_have_no_expanded_numpy_types():
    public = [getattr(m, name) for m in (netbandits, cap, cb) for name in m.__all__]
    functions = [item for item in public if inspect.isfunction(item)]
    for cls in filter(inspect.isclass, public):
        methods = inspect.getmembers(cls, inspect.isfunction)
        functions += [method for name, method in methods if name[0] != "_" or name == "__init__"]
    assert [
        function for function in functions if "numpy." in str(inspect.signature(function))
    ] == []


def test_html_reprs_show_summaries_and_escape_labels():
    env = cb.IIDLinks(cb.Matchings(["<b>"], ["x", "y"]), [1, 0])
    results = simulate(env, {"<i>": cb.FixedAction([1])}, 1_500, 2)
    assert results.summary().loc["<i>"].tolist() == [2, 1_500, 1_500, 1_500]
    learners = [Trial(env, p).play(50).learner for p in (cb.default_policy(), cb.RandomChoice())]
    learners += [Trial(cap.GaussianClasses(), cap.RobustEpochGreedy(4)).play(50).learner]
    pages = [item._repr_html_() for item in (results, *learners)]
    assert "1,500.0" in pages[0]
    assert "forecast" in pages[1]
    assert all("asks: 50" in page for page in pages[1:])
    assert not re.search("<[bi]>", "".join(pages))


def test_instances_load_from_any_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert np.isclose(load_instance("shortest_path").best_value(), 0.9925, atol=1e-4)
    assert load_instance("channel_allocation").actions.shape == (5, 9)
    with pytest.raises(ValueError, match="channel_allocation and shortest_path"):
        load_instance("channels")


def test_start_is_ignored_if_the_run_ends_before_it(small_env):
    results = simulate(small_env, {"p": cb.RandomChoice()}, 100)
    for start, first in ((50, 50), (100, 1), (1_000, 1)):
        ax = plot_regret(results, start=start)
        assert ax.lines[0].get_xdata()[[0, -1]].tolist() == [first, 100]
        plt.close(ax.figure)


@pytest.mark.parametrize("label", ["_child1", "_child0", "_nolegend_"])
def test_labels_that_resemble_automatic_ones_are_in_the_legend(label, small_env):
    results = simulate(small_env, {label: cb.CLRMR(2), "other": cb.CLRMR(1)}, 100, runs=2)
    ax = plot_regret(results)
    legend(ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [label, "other"]
