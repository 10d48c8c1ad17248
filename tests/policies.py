"""One of each built-in policy, and a user's that wraps one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from netbandits import capacity as cap
from netbandits import combinatorial as cb

SHORT = cap.ScaledSchedule(n0=60, l0=25, explore=20, exploit=5)
CHAIN = cb.two_state(0.2, 0.3)
RATES = cap.GaussianClasses(2, n_directions=3)
LINK_POLICIES = [
    *(cb.CLRMR(2), cb.CLRMRLN(levels=[0.5]), cb.RCA(2), cb.RUCB(2, 3), cb.MLMR(), cb.MLMR(2)),
    *(cb.LLR(), cb.LLRK(k=2), cb.Approximate(cb.LLR()), cb.CombUCB1(), cb.UCB1(), cb.KLUCB()),
    *(cb.Thompson(), cb.CombinatorialThompson(), cb.default_policy()),
    *(cb.SlidingWindowUCB(window=50), cb.DiscountedThompson(discount=0.99), cb.GLRUCB()),
    cb.DiscountedUCB(discount=0.99),
    *(cb.RandomChoice(), cb.FixedAction([0, 4]), cb.Myopic([CHAIN] * 6, [0, 1])),
]
RATE_POLICIES = [
    *(cap.EpochGreedy(2, schedule=SHORT), cap.RobustEpochGreedy(2, schedule=SHORT)),
    *(cap.default_policy(), cap.OLLA(), cap.ChannelBlind()),
]


class Wrapper(NamedTuple):
    inner: Any

    def choose(self, links):
        return self.inner.choose(links)

    def learn(self, links, values):
        self.inner.learn(links, values)


@dataclass
class Wrapping(cb.Policy):
    policy: cb.Policy

    def build(self, actions, rng):
        return Wrapper(self.policy.build(actions, rng))
