"""A link learner's plays and estimates over time, as a table and as a figure."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from netbandits.core.trial import EnvironmentSource, Trial
from netbandits.core.validation import format_value, validate_integer
from netbandits.plots import PALETTE, abbreviate_ticks, escape_label, figure, legend

MAX_POINTS = 10_000
_LOG_SCALE_RATIO = 30  # the axis is logarithmic if max / min of the true means exceeds this


def history(
    env: EnvironmentSource,
    policy: Any,
    horizon: int,
    points: int = 200,
    seed: int = 0,
    run: int = 0,
) -> pd.DataFrame:
    """Play one of `simulate`'s runs, and record `estimates()` at evenly spaced checkpoints.

    Returns
    -------
    DataFrame
        One row for each of the `points` checkpoints and each link. It has the columns of the
        learner's `estimates()`, the slot `t`, the `link` number and `name`, the `share` of the
        slots since the previous checkpoint in which the link was played, and its `true` mean.
    """
    if not hasattr(policy, "start"):
        raise TypeError(
            f"policy is {format_value(policy)}; pass one policy, such as default_policy()"
        )
    horizon, trial = validate_integer("horizon", horizon), Trial(env, policy, seed, run)
    points = min(validate_integer("points", points, high=MAX_POINTS), horizon)
    link_env: Any = trial.env
    tables, names = [], [str(name) for name in link_env.actions.links]
    for t in np.linspace(0, horizon, points + 1)[1:].round().astype(int).tolist():
        play_counts, slot_count = np.zeros(len(names)), t - trial.t
        for _ in range(slot_count):
            play_counts[trial.step()[0]] += 1
        means = link_env.means_at(t) if hasattr(link_env, "means_at") else link_env.means
        estimates = trial.learner.estimates().reset_index()
        tables.append(estimates.assign(t=t, name=names, share=play_counts / slot_count, true=means))
    return pd.concat(tables, ignore_index=True)


def plot_history(table: pd.DataFrame, links: int | Iterable[int] | None = None) -> Figure:
    """Plot how often each link was played, above the estimated and true means of `links`.

    `table` is the result of `history`. By default `links` are the five most played links.
    """
    shares = table.pivot(index="link", columns="t", values="share")
    links = shares.sum(axis=1).nlargest(5).index if links is None else links
    links = list(links) if isinstance(links, Iterable) else [links]
    if unknown := set(links) - set(shares.index):
        raise ValueError(f"links has {min(unknown)!r}; they are numbered 0 to {len(shares) - 1}")
    with figure(1, 2, width=8, height=2.4, sharex=True) as (fig, (plays_ax, means_ax)):
        edges = [0, *shares.columns], np.arange(len(shares) + 1) - 0.5
        mesh = plays_ax.pcolormesh(*edges, shares, cmap="Greys", vmin=0, vmax=1, rasterized=True)
        fig.colorbar(mesh, ax=plays_ax, label="share of slots played")
        plays_ax.set(ylabel="link number", title="Played")
        plays_ax.yaxis.get_major_locator().set_params(integer=True)
        for i, link in enumerate(sorted(links)):
            rows, color = table[table["link"] == link], PALETTE[i % len(PALETTE)]
            name = rows["name"].iloc[0]
            label = f"{link}" if name == str(link) else f"{link}: {escape_label(name)}"
            means_ax.plot(rows["t"], rows["mean"], color=color, label=label)
            means_ax.fill_between(
                rows["t"], rows["low"], rows["high"], color=color, alpha=0.15, lw=0
            )
            means_ax.plot(rows["t"], rows["true"], color=color, ls="--", lw=0.8, drawstyle="steps")
        means_ax.set(
            xlabel="slot t", ylabel="mean", title="Estimated (95% interval); true (dashed)"
        )
        means = table.loc[table["link"].isin(links), "true"]
        # On a linear axis, a large value such as a timeout would flatten the other curves.
        if means.max() > _LOG_SCALE_RATIO * means.min() > 0:
            means_ax.set(yscale="log", ylim=(means.min() / 2, means.max() * 2))
        abbreviate_ticks(means_ax)
        legend(means_ax, title="link", loc="upper left", bbox_to_anchor=(1, 1))
    return fig
