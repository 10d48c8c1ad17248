"""Online learning in networks: link selection (`combinatorial`) and rate regions (`capacity`)."""

from netbandits import capacity, combinatorial
from netbandits import jit as jit  # records the time after which a source file counts as edited
from netbandits.core import persistence
lazy from netbandits.core.results import Results
lazy from netbandits.core.simulation import RunError, simulate
lazy from netbandits.core.trial import Trial
lazy from netbandits.extensions.queues.arrivals import Bernoulli, Bursty, Poisson, Recorded
lazy from netbandits.extensions.queues.scheduling import Queues
lazy from netbandits.io import backend
lazy from netbandits.io.learner_files import load_learner
lazy from netbandits.io.readers.chains import read_chains
lazy from netbandits.io.readers.gaps import GapWarning
lazy from netbandits.io.readers.topology import read_topology
lazy from netbandits.io.readers.traces import read_trace
lazy from netbandits.io.result_files import load_results
lazy from netbandits.papers.gai2012.instances import load_instance

persistence.get_backend = lambda: backend
persistence.namespaces = {"combinatorial": combinatorial, "capacity": capacity}

__all__ = [
    "Bernoulli",
    "Bursty",
    "GapWarning",
    "Poisson",
    "Queues",
    "Recorded",
    "Results",
    "RunError",
    "Trial",
    "capacity",
    "combinatorial",
    "load_instance",
    "load_learner",
    "load_results",
    "read_chains",
    "read_topology",
    "read_trace",
    "simulate",
]
