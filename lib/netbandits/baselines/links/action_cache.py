"""A cache of the index rule's action, which skips most oracle calls and changes no choice."""

from typing import NamedTuple

import numpy as np

from netbandits.baselines.links.index import IndexRule
from netbandits.jit.arrays import Arrays, Floats, Ints, Record, allocate_padded, allocate_record
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.gai2012.actions.action_set import ActionSet

# The margin is the relative growth of the confidence width that a certificate must cover. It grows
# after a successful certification and shrinks after a failed one. It affects only the speed.
_INITIAL_MARGIN, _MIN_MARGIN, _MAX_MARGIN = 1e-3, 1e-12, 0.1
_MARGIN_GROWTH, _MARGIN_DECAY = 1.5, 1 / 3


@mark_trusted
class ActionCache(NamedTuple):
    """Wraps an index rule, and reuses its last action while a certificate shows that it is optimal.

    To certify the action, the oracle is called with lower bounds on the action's own scores, and
    with all other scores at a larger confidence width. If it returns the same action, that action
    is optimal until the width reaches the larger value, one of its scores falls to its lower
    bound, or feedback arrives for other links.

    Attributes
    ----------
    scalars
        `action_size`: the number of links in the cached action.
        `is_repeated`: whether the last two uncertified oracle calls returned the same action.
        `expiry_width`: the width at which the certificate expires; 0 if there is none.
        `cached_width`: a width that can stand in for the current one while t <= `reuse_until_t`.
        `margin`, `max_certified_margin`: the next margin to try, and this action's largest so far.
    """

    rule: IndexRule
    is_floored: bool  # whether the oracle clips gains above 0 to 0
    action: Ints
    score_bounds: Floats  # the certificate's lower bound for each link of `action`
    scalars: Record

    def choose(self, links: Ints) -> int:
        scalars, rule = self.scalars[0], self.rule
        if rule.oracle.context.is_set[0]:
            scalars.expiry_width, scalars.is_repeated = 0.0, False
        # The width only grows, so an earlier width gives a conservative test without a logarithm.
        is_hit = rule.scalars[0].t <= scalars.reuse_until_t and self.is_certified(
            scalars.cached_width
        )
        if not is_hit and self.refresh_action(links):
            return scalars.action_size
        for j in range(scalars.action_size):
            links[j] = self.action[j]
        return scalars.action_size

    def refresh_action(self, links: Ints) -> bool:
        """Certify the cached action or replace it. Return whether `links` holds the result."""
        scalars, rule, width = self.scalars[0], self.rule, self.rule.compute_width()
        should_certify, scalars.reuse_until_t = scalars.is_repeated, 0.0
        while not self.is_certified(width):
            future_width = width * (1 + scalars.margin) if should_certify else width
            rule.update_scores(future_width)
            if should_certify:
                self.apply_score_bounds(width, future_width)
            size = rule.call_oracle(links)
            is_same = self.is_cached_action(links[:size])
            if not should_certify:
                self.store_action(links, size, is_same)
                return True
            scalars.expiry_width, should_certify = future_width if is_same else 0.0, False
            scalars.max_certified_margin = max(
                scalars.max_certified_margin, scalars.margin if is_same else 0.0
            )
            scalars.margin *= _MARGIN_GROWTH if is_same else _MARGIN_DECAY
            scalars.margin = min(max(scalars.margin, _MIN_MARGIN), _MAX_MARGIN)
        if rule.L.is_constant() and not rule.uses_kl:
            # sqrt(ln t) is concave, so its tangent reaches `expiry_width` no later than it does.
            t, scalars.cached_width = rule.scalars[0].t, width
            scalars.reuse_until_t = t + 2 * t * np.log(t) * (scalars.expiry_width / width - 1) - 1
        return False

    def is_certified(self, width: float) -> bool:
        """Return whether the certificate holds at the confidence `width`."""
        if width >= self.scalars[0].expiry_width:
            return False
        for j in range(self.scalars[0].action_size):
            bound = self.score_bounds[j]
            if self.rule.compute_score(self.action[j], width) <= bound or (
                self.is_floored and bound >= 0
            ):
                return False
        return True

    def apply_score_bounds(self, width: float, future_width: float) -> None:
        """Lower the action's scores by the most that any bonus can grow up to `future_width`."""
        max_scale = 0.0
        for scale in self.rule.bonus_scales:
            max_scale = max(max_scale, scale)
        for j in range(self.scalars[0].action_size):
            link = self.action[j]
            self.score_bounds[j] = (
                self.rule.compute_score(link, width) - (future_width - width) * max_scale
            )
            self.rule.scores[link] = self.score_bounds[j]

    def store_action(self, links: Ints, size: int, is_repeated: bool) -> None:
        """Cache ``links[:size]``, with no certificate."""
        scalars = self.scalars[0]
        scalars.is_repeated, scalars.action_size, scalars.expiry_width = is_repeated, size, 0.0
        for j in range(size):
            self.action[j] = links[j]
        # The margin decays just before the action changes, so restore it for the new action.
        if not is_repeated and scalars.max_certified_margin:
            scalars.margin, scalars.max_certified_margin = scalars.max_certified_margin, 0.0

    def is_cached_action(self, links: Ints) -> bool:
        """Return whether `links` equals the cached action, in the same order."""
        is_same = len(links) == self.scalars[0].action_size
        for j in range(len(links)):
            is_same &= links[j] == self.action[j]
        return is_same

    def learn(self, links: Ints, values: Floats) -> None:
        if not self.is_cached_action(links):
            self.scalars[0].expiry_width = 0.0
        self.rule.learn(links, values)

    def get_state_dict(self) -> Arrays:
        return self.rule.get_state_dict()

    def load_state_dict(self, state_dict: Arrays) -> None:
        self.rule.load_state_dict(state_dict)


def add_action_cache(rule: IndexRule, actions: ActionSet) -> IndexRule | ActionCache:
    """Wrap `rule` in an `ActionCache`, unless the oracle is approximate and so cannot certify."""
    if not actions.is_exact:
        return rule
    return ActionCache(
        rule=rule,
        is_floored=actions.floored,
        action=allocate_padded(actions.max_size, 0, np.int64),
        score_bounds=allocate_padded(actions.max_size),
        scalars=allocate_record(
            action_size=0,
            is_repeated=0,
            margin=_INITIAL_MARGIN,
            max_certified_margin=0.0,
            expiry_width=0.0,
            cached_width=0.0,
            reuse_until_t=0.0,
        ),
    )
