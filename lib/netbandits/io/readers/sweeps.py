"""Group K7 reports into rounds, and add the zeros that a file of sweeps omits.

In a sweep, each sender transmits in turn on each channel, and every node that receives a turn
reports at about that time. In a running network, links report independently, and a missing report
says nothing about delivery.
"""

import numpy as np
import pandas as pd

from netbandits.io.readers.gaps import issue_warning
from netbandits.io.readers.long_form import validate_size
from netbandits.jit.arrays import Floats, Ints

PAIR, SENDER, LINK = ["source", "target"], ["source", "channel"], ["source", "target", "channel"]

_TURN_FRACTION = 0.05  # of the median interval between a link's rows; closer rows share a turn
_MIN_SHARED_FRACTION = 0.75  # in sweeps, of a sender's additional receivers that share its turns
_PAUSE_FACTOR = 2  # a pause starts a round if it is this many times the time elapsed after it
# In sweeps, only weak links are intermittent. In the Grenoble trace, links that reappear three
# times or more have a mean ratio of 0.18 in their rows, and the added zeros lower it by 0.07.
_MIN_REAPPEARANCES = 3
_MAX_INTERMITTENT_RATIO = 0.8
_MAX_RATIO_DECREASE = 0.25


def assign_rounds(rows: pd.DataFrame, sweeps: bool | None) -> pd.DataFrame:
    """Return `rows` in time order, with the columns "round" (its start time) and "in_sweep".

    Parameters
    ----------
    rows
        The columns of a link's name, "time", "pdr" and "single_channel".
    sweeps
        Whether the rows are from sweeps. If None, this is inferred.
    """
    # At equal times, a report on one channel comes last, and so overrides a report on several.
    rows = rows.sort_values(["time", "single_channel"], ignore_index=True).assign(in_sweep=False)
    # Some files add zeros at the time of another channel's turn, so a zero implies no turn.
    received = rows[rows["single_channel"] & (rows["pdr"] > 0)]
    if sweeps is not False and len(received):
        turn_times = _compute_turn_times(received)
        if sweeps or _has_shared_turns(received, turn_times):
            swept = rows.assign(in_sweep=rows.index.isin(received.index), summary=_is_summary(rows))
            swept.loc[received.index, "time"] = turn_times
            swept = _add_zeros(_add_round_column(swept))
            if sweeps or _has_plausible_zeros(swept):
                return swept
            issue_warning(
                "good links are often absent from their sender's reports, so they are assumed to "
                "report independently; pass sweeps=True if a missing row means no delivery, "
                "or else sweeps=False"
            )
    return _add_round_column(rows)


def _compute_turn_times(received: pd.DataFrame) -> pd.Series:
    """Return the start time of the turn that each row reports."""
    times, by_sender = received["time"], received.groupby(SENDER)["time"]
    intervals = received.groupby(LINK)["time"].diff().dropna()
    sweep_duration = intervals.median() if len(intervals) else times.max() - times.min()
    is_same_turn = by_sender.diff() <= _TURN_FRACTION * sweep_duration
    return times.mask(is_same_turn).groupby(by_sender.ngroup()).ffill()


def _has_shared_turns(received: pd.DataFrame, turn_times: pd.Series) -> bool:
    """Return whether a sender's receivers mostly report in the turns of its most frequent link."""
    min_turns = received.groupby(LINK).size().groupby(SENDER).max().sum()
    n_turns = received.groupby([*SENDER, turn_times]).ngroups
    return len(received) - n_turns > _MIN_SHARED_FRACTION * (len(received) - min_turns)


def _is_summary(rows: pd.DataFrame) -> pd.Series:
    """Mark multi-channel rows that accompany a single-channel row; they summarize a sweep."""
    is_single = rows["single_channel"]
    if is_single.all():
        return ~is_single
    return ~is_single & rows.groupby([*PAIR, "time"])["single_channel"].transform("any")


def _add_zeros(rows: pd.DataFrame) -> pd.DataFrame:
    """Add a 0, marked "added", for each receiver with no row in a sweep that its sender was in."""
    received, turn = rows[rows["in_sweep"]], ["round", *SENDER]
    # A turn that no node received is implied by the rest of its sweep: its sender was received on
    # other channels, and other senders on its channel.
    senders = received.drop_duplicates(["round", "source"])[["round", "source", "time"]]
    channels = received.drop_duplicates(["round", "channel"])[["round", "channel", "time"]]
    implied = senders.merge(channels, on="round").merge(received[SENDER].drop_duplicates())
    implied["time"] = implied[["time_x", "time_y"]].max(axis=1)
    # The recording may end before the last sender, or the last channel, has had all its turns.
    is_last = implied[turn] == received.iloc[-1][turn]
    implied = implied[~(is_last["round"] & is_last[SENDER].any(axis=1))]
    turns = pd.concat([part[[*turn, "time"]] for part in (received, implied)]).drop_duplicates(turn)
    pairs = received[PAIR].drop_duplicates()
    validate_size(1, turns["source"].map(pairs["source"].value_counts()).sum())
    zeros = turns.merge(pairs).assign(pdr=0.0, summary=False, in_sweep=True, added=True)
    rows = pd.concat([rows.assign(added=False), zeros], ignore_index=True)
    # For one link and round, its own row overrides a summary, and both override an added zero.
    return rows.sort_values(["added", "summary"]).drop_duplicates(["round", *LINK]).sort_index()


def _has_plausible_zeros(rows: pd.DataFrame) -> bool:
    """Return whether only weak links are intermittent. A running network also omits good links."""
    rows = rows.assign(link=rows.groupby(LINK).ngroup()).sort_values("round", kind="stable")
    reappears = rows.groupby("link")["added"].shift(fill_value=False) & ~rows["added"]
    intermittent = rows[reappears.groupby(rows["link"]).transform("sum") >= _MIN_REAPPEARANCES]
    reported_ratio = intermittent[~intermittent["added"]].groupby("link")["pdr"].mean().mean()
    decrease = reported_ratio - intermittent.groupby("link")["pdr"].mean().mean()
    return intermittent.empty or (
        reported_ratio <= _MAX_INTERMITTENT_RATIO and decrease <= _MAX_RATIO_DECREASE
    )


def _add_round_column(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the start time of each row's round, which ends before any link or turn repeats."""
    rows = rows.sort_values("time", kind="stable")
    instants, times = pd.factorize(rows["time"])
    events = rows.assign(instant=instants)
    link_key = [name for name in (*LINK, "summary") if name in rows]
    previous = np.full(len(times), -1)  # the latest earlier instant that shares a link or a turn
    for subset, key in ((events, link_key), (events[events["in_sweep"]], SENDER)):
        if len(subset):
            subset = subset.drop_duplicates([*key, "instant"])
            earlier = subset.groupby(key)["instant"].shift(fill_value=-1)
            np.maximum.at(previous, subset["instant"].to_numpy(), earlier.to_numpy())
    starts = _find_round_starts(previous, pd.to_numeric(times - times[0]).to_numpy(float))
    return rows.assign(round=times[starts][np.searchsorted(starts, instants, side="right") - 1])


def _find_round_starts(previous: Ints, elapsed: Floats) -> list[int]:
    """Return the instants at which rounds start, given each one's `elapsed` time."""
    starts, pauses = [0], np.diff(elapsed, prepend=0)
    for current, earlier in enumerate(previous.tolist()):
        if earlier >= starts[-1]:
            # The new round also includes the reports just before, if a long pause precedes them.
            longest = current - int(pauses[current:earlier:-1].argmax())
            is_boundary = pauses[longest] > _PAUSE_FACTOR * (elapsed[current] - elapsed[longest])
            starts.append(longest if is_boundary else current)
    return starts
