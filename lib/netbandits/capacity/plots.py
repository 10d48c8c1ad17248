"""Plots of channel-state classes, capacity regions and the phases of a run."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from netbandits.extensions.nonstationary.channels import ChangingChannels
from netbandits.jit.arrays import Floats, Ints
from netbandits.papers.tariq2019.channels import Channels
from netbandits.papers.tariq2019.classes import GaussianClasses
from netbandits.papers.tariq2019.epoch_learner import EpochLearner
from netbandits.papers.tariq2019.partitions import LinearPartitions
from netbandits.plots import GREY, ORANGE, PALETTE, PINK, SKY, legend

_SAMPLE_SIZE = 2_000
#: The example states of channels without classes, by the rank of their boundary in the sample.
_EXAMPLE_RANKS = {"a poor state": 400, "a middling one": 1_200, "a good one": 1_900}


def plot_partition(classify: Callable[[Floats], Ints], ax: Axes, **labels: Any) -> None:
    """Plot the class that `classify` gives each two-dimensional state in the unit square."""
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 300)] * 2), axis=-1)
    classes = classify(grid.reshape(-1, 2)).reshape(grid.shape[:2]) % len(PALETTE)
    ax.imshow(
        classes,
        cmap=ListedColormap(PALETTE),
        vmin=-0.5,
        vmax=len(PALETTE) - 0.5,
        origin="lower",
        extent=(0, 1, 0, 1),
        alpha=0.6,
        interpolation="nearest",
    )
    ax.set(xlabel="channel state of user 1", ylabel="channel state of user 2", **labels)


def leaf_classes(env: GaussianClasses | LinearPartitions, tree: Any) -> Ints:
    """Return the most common true class among the anchors at each leaf of `tree`."""
    counts = np.zeros((len(tree.nodes) + 1, env.n_classes))
    np.add.at(counts, (tree.classify(tree.anchors), env.classify(tree.anchors)), 1)
    return counts.argmax(axis=1)


def plot_regions(env: Channels, ax: Axes, learner: Any = None, **labels: Any) -> None:
    """Plot two users' true capacity regions and, as dots, the estimates of `learner`.

    Where there are classes, each is shown by the mean of its states. Otherwise three channel states
    are, at the 20th, 60th and 95th percentiles of the boundary along the diagonal. A learner with
    no `boundary` shows the rates that it sends.
    """
    if env.directions.shape[1] != 2:
        raise ValueError(f"regions can be drawn for 2 users, not {env.directions.shape[1]}")
    angles = np.linspace(0, np.pi / 2, 400)
    units = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    max_boundaries = np.zeros(len(env.directions))
    # Channels that change are drawn as they were in the learner's last slot.
    last_slot = max(getattr(learner, "asks", 0) - 1, 0)
    options = {"played": last_slot} if isinstance(env, ChangingChannels) else {}
    states, hidden = env.sample(np.random.default_rng(0), _SAMPLE_SIZE, **options)
    for k, (label, state, row) in enumerate(_select_examples(env, states, hidden)):
        colour = PALETTE[k % len(PALETTE)]
        outline, boundaries = (
            env.reach(hidden[np.full(len(rays), row)], rays) for rays in (units, env.directions)
        )
        ax.plot(*(outline[:, None] * units).T, color=colour, label=label)
        max_boundaries = np.maximum(max_boundaries, boundaries)
        if learner is not None:
            x, y = _get_learned_rates(learner, state, env.directions).T
            ax.scatter(x, y, s=16, color=colour, edgecolor="black", lw=0.5, zorder=3)
    for x, y in env.directions * max_boundaries[:, None]:
        ax.plot([0, x], [0, y], color=GREY, lw=0.4, alpha=0.6, zorder=0)
    ax.set(xlabel="rate of user 1", ylabel="rate of user 2", aspect="equal", **labels)
    ax.set(xlim=(0, env.max_rate), ylim=(0, env.max_rate))
    title = "lines: true" + ("" if learner is None else "; dots: learned")
    legend(ax, title=title, loc="upper right", frameon=True, edgecolor="none", framealpha=0.85)


def _select_examples(env: Channels, states: Floats, hidden: Any) -> list[tuple[str, Floats, int]]:
    """Return a label, a channel state and a row of the sample, for each region to draw."""
    if isinstance(env, GaussianClasses | LinearPartitions):
        return [
            (f"class {k + 1}", states[hidden == k].mean(axis=0), np.flatnonzero(hidden == k)[0])
            for k in np.unique(hidden)
        ]
    order = np.argsort(env.reach(hidden, np.full((_SAMPLE_SIZE, 2), 0.5**0.5)))
    return [(label, states[order[rank]], order[rank]) for label, rank in _EXAMPLE_RANKS.items()]


def _get_learned_rates(learner: Any, state: Floats, directions: Floats) -> Floats:
    """Return the estimated boundary point in each direction, or else the rate that is sent."""
    if isinstance(learner, EpochLearner) or hasattr(getattr(learner, "state", None), "boundaries"):
        return learner.boundary(state)[["estimate"]].to_numpy() * directions
    rates = []
    for direction in range(len(directions)):
        learner_copy = copy.deepcopy(learner)
        for slot in getattr(learner_copy, "waiting", []):
            learner_copy.cancel(slot)
        rates.append(learner_copy.ask(state, direction))
    return np.array(rates)


def shade_phases(timeline: Sequence[tuple[int, str]], end: int, ax: Axes) -> None:
    """Shade the exploring phases of a learner's `timeline`, up to slot `end`."""
    colours = {"collect": PINK, "build tree": ORANGE, "class explore": SKY, "capacity explore": SKY}
    legend_labels = {
        SKY: "class and capacity explore",
        PINK: "collect states",
        ORANGE: "build tree",
    }
    stops = [start for start, _ in timeline[1:]] + [end]
    for (start, phase), stop in zip(timeline, stops, strict=True):
        if phase in colours:
            # Each colour gets one legend entry; Matplotlib omits labels that start with "_".
            label = legend_labels.pop(colours[phase], "_child")
            band = Rectangle(
                (start, 0),
                stop - start,
                1,
                label=label,
                color=colours[phase],
                alpha=0.4,
                lw=0,
                zorder=0,
            )
            band.set_transform(ax.get_xaxis_transform())
            ax.add_patch(band)
    legend(ax, loc="lower right", frameon=True, edgecolor="none", framealpha=0.9)
