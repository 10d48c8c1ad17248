"""The style shared by all figures, and regret curves. Plots take results and never simulate."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages

from netbandits.core.results import Results
from netbandits.core.validation import validate_flag
from netbandits.statistics import compute_half_width

#: Okabe and Ito's colours, then three of Paul Tol's: all safe for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
INDIGO, OLIVE, WINE, GREY, BLACK = "#332288", "#999933", "#882255", "#777777", "#000000"
PALETTE = (BLUE, ORANGE, GREEN, RED, PINK, SKY, INDIGO, OLIVE, WINE)
_LINE_STYLES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.5)),
    (0, (4, 1.2, 1, 1.2)),
    (0, (1, 1.2)),
    (0, (8, 2, 2, 2)),
)
#: Each algorithm's colour, and the index of its line style.
_ALGORITHM_STYLES = {
    "CLRMR": (BLUE, 0),
    "CLRMR-LN": (SKY, 0),
    "RCA": (ORANGE, 0),
    "KalmanThompson": (GREEN, 0),
    "LLR": (PINK, 0),
    "MLMR": (INDIGO, 0),
    "CombUCB1": (OLIVE, 0),
    "Combinatorial Thompson": (RED, 0),
    "UCB1": (WINE, 0),
    "KL-UCB": (PINK, 2),
    "Thompson": (SKY, 1),
    "RUCB": (OLIVE, 1),
    "Sliding-window UCB": (WINE, 1),
    "Discounted Thompson": (RED, 2),
    "Discounted UCB": (RED, 2),
    "UCB": (WINE, 1),
    "True chains": (BLACK, 3),
    "True means": (GREY, 1),
    "GLR-UCB": (INDIGO, 1),
    "SPUDC": (INDIGO, 2),
    "Algorithm 5": (BLUE, 0),
    "Algorithm 4": (ORANGE, 1),
    "StepsAndSlopes": (GREEN, 0),
    "LinkAdapter": (GREEN, 0),
    "OLLA": (RED, 2),
    "Channel-blind": (GREY, 3),
    "Random": (GREY, 3),
    "Direct path": (GREY, 1),
    "Best fixed": (BLACK, 1),
    "Myopic": (BLACK, 3),
}
_SI_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "legend.fontsize": 8,
    "legend.title_fontsize": 7.5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "lines.linewidth": 1.5,
    "figure.dpi": 100,
    "figure.constrained_layout.use": True,
    "image.cmap": "viridis",
}


class Figure(mpl.figure.Figure):
    """A figure that is saved with TrueType fonts, since publishers reject Type 3 fonts."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save the figure. `PdfPages` embeds fonts when it closes, so it keeps its own setting."""
        font_params: Any = (
            {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
        )
        with mpl.rc_context(font_params):
            super().savefig(fname, **options)


@contextlib.contextmanager
def figure(
    columns: int = 1, rows: int = 1, width: float = 4.4, height: float = 3.3, **options: Any
) -> Iterator[tuple[Any, Any]]:
    """Yield a figure and its axes, with the project's style applied only inside the block.

    `width` and `height` are those of one panel, in inches. `options` go to ``plt.subplots``.
    """
    with mpl.rc_context(_RC_PARAMS):
        size, options = (width * columns, height * rows), {"FigureClass": Figure} | options
        fig, axes = plt.subplots(rows, columns, figsize=size, **options)
        yield fig, axes
        for ax in fig.axes:  # ticks are made when drawn, which is after the block
            ax.tick_params(which="both", labelsize=8.5)


class _LiteralText(str):
    """A user's label, which `legend` distinguishes from Matplotlib's automatic ones."""

    def __str__(self) -> str:
        return self  # Matplotlib calls str() on a label, which would drop the type


def escape_label(text: object) -> str:
    """Return `text` escaped so that Matplotlib does not parse it as mathematics."""
    return _LiteralText(str(text).replace("$", r"\$"))


def looks(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return the `color` and `linestyle` of each label.

    The text before a comma names the algorithm, which has the same style in every figure.
    Later variants in one figure, such as "CLRMR, L = 2", keep the colour and change the line style.
    """
    names = [label.partition(",")[0] for label in labels]
    algorithm_styles = dict(_ALGORITHM_STYLES)
    used_colours = {algorithm_styles[name][0] for name in names if name in algorithm_styles}
    unused_colours = [colour for colour in PALETTE if colour not in used_colours] or list(PALETTE)
    unknown_names = [name for name in dict.fromkeys(names) if name not in _ALGORITHM_STYLES]
    for i, name in enumerate(unknown_names):
        algorithm_styles[name] = unused_colours[i % len(unused_colours)], i
    styles = {}
    for i, (label, name) in enumerate(zip(labels, names, strict=True)):
        colour, first_index = algorithm_styles[name]
        line_style = _LINE_STYLES[(first_index + names[:i].count(name)) % len(_LINE_STYLES)]
        styles[label] = {"color": colour, "linestyle": line_style}
    return styles


def legend(ax: Axes, **options: Any) -> None:
    """Draw a legend of all labelled artists, including labels that start with an underscore."""
    artists = [*ax.lines, *ax.collections, *ax.patches]
    handles = [
        artist
        for artist in artists
        if isinstance(label := artist.get_label(), _LiteralText)
        or not str(label).startswith("_child")
    ]
    if (previous_legend := ax.get_legend()) is not None:
        options.setdefault("title", previous_legend.get_title().get_text())
    # Matplotlib drops labels that start with an underscore, so the text is set afterwards.
    new_legend = ax.legend(handles, [" "] * len(handles), alignment="left", **options)
    for text, artist in zip(new_legend.get_texts(), handles, strict=False):
        text.set_text(str(artist.get_label()))


def share_legend(fig: mpl.figure.Figure) -> None:
    """Keep only the last axes' legend, to the right of the figure."""
    for ax in fig.axes[:-1]:
        if (axes_legend := ax.get_legend()) is not None:
            axes_legend.remove()
    legend(fig.axes[-1], loc="upper left", bbox_to_anchor=(1, 1))


def plot_regret(
    results: Results,
    ax: Axes | None = None,
    policies: Sequence[str] | None = None,
    log: bool = False,
    band: str = "ci",
    column: str = "regret",
    per: Callable[[Any], Any] | None = None,
    start: int = 1,
    **labels: Any,
) -> Axes:
    """Plot each policy's mean curve over runs, with a band, and return the axes.

    Parameters
    ----------
    policies
        The labels to plot; all by default.
    log
        Whether to use log axes. The y axis is symmetric-log if a mean is not positive.
    column
        The column of ``results.curves`` to plot.
    band
        "ci" for the mean's 95% interval, or "sd" for one standard deviation of the runs.
    per
        A function of t to divide by, such as ``np.log``.
    start
        The first slot to show. It is ignored if the run has ended by then.
    **labels
        Passed to ``ax.set``: `title`, `ylabel` and so on.
    """
    if band not in ("ci", "sd"):
        raise ValueError(f"band is {band!r}; it must be 'ci' or 'sd'")
    validate_flag("log", log)
    if ax is None:
        with figure() as (_, new_ax):
            return plot_regret(results, new_ax, policies, log, band, column, per, start, **labels)
    policies = [policies] if isinstance(policies, str) else policies
    run_counts, means = set(), []
    for policy, style in looks(policies or results.policies).items():
        table = results.table(policy, column)
        table = table.loc[max(start if start < table.index[-1] else 1, 2 if per else 1) :]
        table = table.div(per(table.index.to_numpy()), axis=0) if per else table
        mean, half_width = table.mean(axis=1), _compute_band_half_width(table, band)
        ax.plot(mean.index, mean, label=escape_label(policy), **style)
        ax.fill_between(
            mean.index, mean - half_width, mean + half_width, color=style["color"], alpha=0.17, lw=0
        )
        run_counts.add(table.shape[1])
        means.append(mean.to_numpy())
    values = np.concatenate(means)
    if values.size and values.min() < 0:
        ax.axhline(0, color=GREY, lw=0.6, zorder=0)
    if log and values.size:
        ax.set_xscale("log")
        if values.min() > 0:
            ax.set_yscale("log")
            _limit_log_axis(ax, values.min())
        else:
            ax.set_yscale(
                "symlog", linthresh=10 ** np.ceil(np.log10(np.abs(values).max() + 1e-9) - 4)
            )
    else:
        abbreviate_ticks(ax)
    ax.set(**{"xlabel": "slot t", "ylabel": f"cumulative {column}"} | labels)
    band_description = "95% interval" if band == "ci" else "one standard deviation"
    legend_title = (
        "one run"
        if run_counts == {1}
        else f"mean of {'/'.join(map(str, sorted(run_counts)))} runs, {band_description}"
    )
    legend(ax, title=legend_title)
    return ax


def plot_scaling(tables: Mapping[str, pd.DataFrame], ax: Axes, **labels: Any) -> None:
    """Plot means with 95% intervals, on log axes unless `labels` sets another scale.

    Each table has x as its index and a column per run. `labels` are passed to ``ax.set``.
    """
    for (label, table), style in zip(tables.items(), looks(list(tables)).values(), strict=True):
        mean, half_width = table.mean(axis=1), _compute_band_half_width(table, "ci")
        ax.plot(mean.index, mean, marker="o", markersize=3.5, label=escape_label(label), **style)
        ax.vlines(mean.index, mean - half_width, mean + half_width, style["color"], lw=1)
    ax.set(**{"xscale": "log", "yscale": "log"} | labels)
    if ax.get_yscale() == "log":
        _limit_log_axis(ax, min(table.mean(axis=1).min() for table in tables.values()))
    ticks = sorted({x for table in tables.values() for x in table.index})
    ax.set_xticks(ticks, [f"{x:,g}" for x in ticks])
    ax.set_xticks([], minor=True)
    legend(ax, title=f"mean of {table.shape[1]} runs, 95% interval")


def _limit_log_axis(ax: Axes, min_mean: float) -> None:
    """Clip the y axis one decade below `min_mean`, since a band can extend to zero."""
    if ax.get_ylim()[0] < min_mean / 10:
        ax.set_ylim(bottom=min_mean / 10, auto=None)


def abbreviate_ticks(ax: Axes) -> None:
    """Label linear axes as 50k and 2M, rather than with an offset."""

    def format_tick(value: float, _: Any) -> str:
        size, prefix = next((pair for pair in _SI_PREFIXES if abs(value) >= pair[0]), (1, ""))
        return f"{value / size:g}{prefix}".replace("-", "−")

    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_formatter(format_tick)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)


def _compute_band_half_width(table: pd.DataFrame, band: str) -> pd.Series:
    run_count, deviation = table.shape[1], table.std(axis=1).fillna(0)
    return compute_half_width(deviation, run_count) if band == "ci" and run_count > 1 else deviation
