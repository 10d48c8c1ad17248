"""Learn the rate region of each channel state from successes and failures (Tariq et al., 2019)."""

lazy from netbandits.baselines.rates.channel_blind import ChannelBlind
lazy from netbandits.baselines.rates.olla import OLLA
lazy from netbandits.baselines.rates.semi_orthogonal import SemiOrthogonal
lazy from netbandits.extensions.link_adaptation.adapter import LinkAdapter
lazy from netbandits.extensions.link_adaptation.radio import FadingLink, RadioLink, RecordedLink
lazy from netbandits.extensions.link_adaptation.table import NR_RATES, TablePolicy
lazy from netbandits.extensions.link_adaptation.table_olla import TableOLLA
lazy from netbandits.extensions.link_adaptation.table_thompson import TableThompson
lazy from netbandits.extensions.mimo import MuMimo
lazy from netbandits.extensions.nonstationary.channels import ChangingChannels, daily_cycle, drift
lazy from netbandits.extensions.steps_and_slopes.policy import StepsAndSlopes, default_policy
lazy from netbandits.papers.tariq2019 import bounds
lazy from netbandits.papers.tariq2019.channels import Channels
lazy from netbandits.papers.tariq2019.classes import GaussianClasses
lazy from netbandits.papers.tariq2019.epoch_greedy import EpochGreedy, RobustEpochGreedy
lazy from netbandits.papers.tariq2019.epoch_learner import PHASES
lazy from netbandits.papers.tariq2019.learner import Learner
lazy from netbandits.papers.tariq2019.partitions import LinearPartitions
lazy from netbandits.papers.tariq2019.policy import Policy
lazy from netbandits.papers.tariq2019.schedules import SectionVI
lazy from netbandits.papers.tariq2019.theorem_schedules import ScaledSchedule, TheoremSchedule

__all__ = [
    "NR_RATES",
    "OLLA",
    "PHASES",
    "ChangingChannels",
    "ChannelBlind",
    "Channels",
    "EpochGreedy",
    "FadingLink",
    "GaussianClasses",
    "Learner",
    "LinearPartitions",
    "LinkAdapter",
    "MuMimo",
    "Policy",
    "RadioLink",
    "RecordedLink",
    "RobustEpochGreedy",
    "ScaledSchedule",
    "SectionVI",
    "SemiOrthogonal",
    "StepsAndSlopes",
    "TableOLLA",
    "TablePolicy",
    "TableThompson",
    "TheoremSchedule",
    "bounds",
    "daily_cycle",
    "default_policy",
    "drift",
]
