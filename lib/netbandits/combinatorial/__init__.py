"""Learn the best set of links: a path, a channel allocation, a tree (Gai et al., 2012)."""

lazy from netbandits.baselines.links.approximate import Approximate
lazy from netbandits.baselines.links.discounted_thompson import DiscountedThompson
lazy from netbandits.baselines.links.discounted_ucb import DiscountedUCB
lazy from netbandits.baselines.links.glr_ucb import GLRUCB
lazy from netbandits.baselines.links.reference_policies import FixedAction, Myopic, RandomChoice
lazy from netbandits.baselines.links.rucb import RUCB
lazy from netbandits.baselines.links.sliding_window import SlidingWindowUCB
lazy from netbandits.baselines.links.spudc import SPUDC
lazy from netbandits.baselines.links.thompson import CombinatorialThompson, Thompson
lazy from netbandits.baselines.links.ucb import KLUCB, LLR, LLRK, MLMR, UCB1, CombUCB1
lazy from netbandits.extensions.kalman_thompson.policy import KalmanThompson, default_policy
lazy from netbandits.extensions.nonstationary.links import (
    ChangingLinks,
    daily_cycle,
    drift,
    outages,
    random_spells,
)
lazy from netbandits.extensions.traces.fitting import ChainTable, delay_chains, fit_chains
lazy from netbandits.extensions.traces.replay import TraceLinks
lazy from netbandits.papers.gai2012.actions.action_set import ActionSet
lazy from netbandits.papers.gai2012.actions.custom import OracleActions
lazy from netbandits.papers.gai2012.actions.matchings import Matchings
lazy from netbandits.papers.gai2012.actions.paths import Paths
lazy from netbandits.papers.gai2012.actions.subsets import Subsets
lazy from netbandits.papers.gai2012.actions.trees import SpanningTrees
lazy from netbandits.papers.gai2012.bounds import (
    clrmr_bound,
    clrmr_threshold,
    eigenvalue_gap,
    hitting_times,
    lai_robbins_bound,
    ucb1_bound,
)
lazy from netbandits.papers.gai2012.chains import stationary_distribution, two_state
lazy from netbandits.papers.gai2012.clrmr import CLRMR, CLRMRLN, STAGES
lazy from netbandits.papers.gai2012.iid import IIDLinks
lazy from netbandits.papers.gai2012.learner import Learner
lazy from netbandits.papers.gai2012.links import Links
lazy from netbandits.papers.gai2012.markov import MarkovLinks
lazy from netbandits.papers.gai2012.policy import Policy
lazy from netbandits.papers.gai2012.rca import RCA

__all__ = [
    "CLRMR",
    "CLRMRLN",
    "GLRUCB",
    "KLUCB",
    "LLR",
    "LLRK",
    "MLMR",
    "RCA",
    "RUCB",
    "SPUDC",
    "STAGES",
    "UCB1",
    "ActionSet",
    "Approximate",
    "ChainTable",
    "ChangingLinks",
    "CombUCB1",
    "CombinatorialThompson",
    "DiscountedThompson",
    "DiscountedUCB",
    "FixedAction",
    "IIDLinks",
    "KalmanThompson",
    "Learner",
    "Links",
    "MarkovLinks",
    "Matchings",
    "Myopic",
    "OracleActions",
    "Paths",
    "Policy",
    "RandomChoice",
    "SlidingWindowUCB",
    "SpanningTrees",
    "Subsets",
    "Thompson",
    "TraceLinks",
    "clrmr_bound",
    "clrmr_threshold",
    "daily_cycle",
    "default_policy",
    "delay_chains",
    "drift",
    "eigenvalue_gap",
    "fit_chains",
    "hitting_times",
    "lai_robbins_bound",
    "outages",
    "random_spells",
    "stationary_distribution",
    "two_state",
    "ucb1_bound",
]
