import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

from netbandits import combinatorial as cb
from netbandits import load_instance

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def path_env():
    return load_instance("shortest_path")


@pytest.fixture(scope="session")
def channel_env():
    return load_instance("channel_allocation")


@pytest.fixture(scope="session")
def small_env():
    up, down = [0.1, 0.5, 0.3, 0.6, 0.2, 0.4], [0.3, 0.2, 0.3, 0.3, 0.5, 0.1]
    return cb.MarkovLinks(cb.Matchings(2, 3), cb.two_state(up, down), [0, 1])


@pytest.fixture(scope="session")
def measurements():
    if not os.environ.get("NETBANDITS_DATA"):
        pytest.skip("NETBANDITS_DATA does not name a folder of measurements")
    return Path(os.environ["NETBANDITS_DATA"])
