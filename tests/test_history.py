"""The table and the plot of a link learner's history."""

import matplotlib.pyplot as plt
import pytest

from netbandits import Trial
from netbandits import combinatorial as cb
from netbandits.combinatorial.history import history, plot_history

ARMS = cb.Subsets(["$a$", "b"])
SWAPPING_LINKS = cb.ChangingLinks(
    {0: cb.IIDLinks(ARMS, [0.9, 0.1]), 600: cb.IIDLinks(ARMS, [0.1, 0.9])}
)


def test_history_matches_the_trial_with_the_same_seed():
    table = history(SWAPPING_LINKS, cb.default_policy(), 1_200, 4, seed=3)
    assert table["t"].tolist() == [300, 300, 600, 600, 900, 900, 1_200, 1_200]
    assert table["true"].tolist() == pytest.approx([0.9, 0.1] * 2 + [0.1, 0.9] * 2)
    final = Trial(SWAPPING_LINKS, cb.default_policy(), 3).play(1_200).learner.estimates()
    assert table.tail(2)["mean"].tolist() == final["mean"].tolist()
    assert (300 * table.groupby("link")["share"].sum()).tolist() == pytest.approx(final["plays"])
    assert table["share"].iloc[[2, 7]].min() > 0.9


def test_plot_history_draws_the_shares_and_escapes_link_names():
    table = history(SWAPPING_LINKS, cb.default_policy(), 3)
    fig = plot_history(table, [0])
    plays_ax, means_ax = fig.axes[:2]
    assert plays_ax.collections[0].get_array().sum() == 3
    assert [text.get_text() for text in means_ax.get_legend().texts] == [r"0: \$a\$"]
    plt.close(fig)
    with pytest.raises(ValueError, match="numbered 0 to 1"):
        plot_history(table, [2])


def test_stationary_links_report_their_means_and_a_single_link_can_be_plotted():
    table = history(cb.IIDLinks(cb.Subsets(3), [0.9, 0.5, 0.1]), cb.default_policy(), 20, 2)
    assert table["true"].tolist() == pytest.approx([0.9, 0.5, 0.1] * 2)
    for links in (0, iter([0])):
        assert len(plot_history(table, links).axes[1].lines) == 2


def test_history_rejects_a_policy_factory():
    with pytest.raises(TypeError, match="one policy"):
        history(cb.IIDLinks(cb.Subsets(1), [0.5]), cb.default_policy, 20)
