"""Feedback that depends only on the slot and the choice, so that two learners can be compared."""

import contextlib

import numpy as np


def play_on(learner, slots, first=0):
    """Return each slot's choice, as a list. A pending ask is undone, and so made again."""
    if learner.waiting:
        learner.cancel()
    play = _play_link_slot if hasattr(learner, "actions") else _play_rate_slot
    return [play(learner, np.random.default_rng(t)) for t in range(first, first + slots)]


def _play_link_slot(learner, rng):
    links, n = learner.ask(), learner.actions.n_links
    good = rng.random(n) < np.random.default_rng(n).uniform(0.2, 0.8, n)
    learner.tell(good[links] * 1.0)
    return links.tolist()


def _play_rate_slot(learner, rng):
    side, direction = rng.integers(2), int(rng.integers(len(learner.directions)))
    rate = learner.ask(rng.normal(size=8) + 3 * side, direction)
    learner.tell(bool(np.linalg.norm(rate) < 0.3 + 0.4 * side))
    return rate.round(9).tolist()


def ask_scripted(learner):
    """Ask with a context that depends only on the ask's number; return the choice as a list."""
    rng = np.random.default_rng([0, learner.asks])
    if hasattr(learner, "actions"):
        return learner.ask().tolist()
    if hasattr(learner, "rates"):
        return [learner.ask(12 + 4 * np.sin(learner.asks / 9) + rng.normal())]
    state = rng.normal(size=8) + 3 * (learner.asks % 2)
    if type(learner.policy).__name__ == "SemiOrthogonal":  # 3 SNRs in dB, and each pair's share
        state = np.r_[state[:3], rng.uniform(0.3, 1, 3)]
    return learner.ask(state, int(rng.integers(len(learner.directions)))).round(9).tolist()


def tell_scripted(learner, slot, choice=None):
    """Answer ask number `slot`. Without its `choice`, the feedback depends on `slot` alone."""
    rng = np.random.default_rng([1, slot])
    if hasattr(learner, "actions"):
        link_count = learner.actions.n_links
        means = np.random.default_rng(link_count).uniform(0.2, 0.8, link_count)
        values = 1.0 * (rng.random(link_count) < means)
        if choice is None:
            return _tell_links(learner, slot, values)
        return learner.tell(values[choice], slot=slot)
    limit = rng.uniform(2, 4) if hasattr(learner, "rates") else 0.3 + 0.4 * (slot % 2)
    return learner.tell(bool(np.linalg.norm(choice or 0) < limit), slot=slot)


def _tell_links(learner, slot, values):
    """Answer an ask of unknown size: a refused `tell` changes nothing, so each size is tried."""
    for size in range(1, len(values) + 1):
        with contextlib.suppress(ValueError):
            return learner.tell(values[:size], slot=slot)
    raise AssertionError(f"ask {slot} accepts no number of values")


def continue_scripted(learner, slot_count):
    """Answer the pending asks, oldest first, then play `slot_count` slots; return their choices."""
    for slot in learner.waiting:
        tell_scripted(learner, slot)
    choices = []
    for _ in range(slot_count):
        choices.append(ask_scripted(learner))
        tell_scripted(learner, learner.asks - 1, choices[-1])
    return choices
