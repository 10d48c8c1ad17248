"""The two problems of Gai et al.'s simulations, as the notebooks use them."""

import pandas as pd
lazy import networkx as nx

from netbandits.core.directories import PROJECT_DIRECTORY
from netbandits.core.validation import format_value
from netbandits.papers.gai2012.chains import two_state
from netbandits.papers.gai2012.markov import MarkovLinks
lazy from netbandits.papers.gai2012.actions.matchings import Matchings
lazy from netbandits.papers.gai2012.actions.paths import Paths

NAMES = ("channel_allocation", "shortest_path")


def load_instance(name: str) -> MarkovLinks:
    """Return a bundled environment; docs/departures.md says how each was rebuilt.

    "channel_allocation" has 5 users and 9 channels, which earn 1 when good. "shortest_path" has 19
    links from "s" to "t", which cost 0.1 when good and 1 when bad.
    """
    if name not in NAMES:
        raise ValueError(
            f"there is no instance {format_value(name)}; there are {' and '.join(NAMES)}"
        )
    table = pd.read_csv(PROJECT_DIRECTORY / "data" / f"{name}.csv")
    if name == "channel_allocation":
        links = table.set_index(["user", "channel"])
        actions = Matchings(range(1, 6), range(1, 10))
        return MarkovLinks(actions, two_state(links["p01"], links["p10"]), [0, 1])
    links = table.set_index(["source", "target"])
    paths = Paths(nx.from_pandas_edgelist(table, edge_attr="link"), "s", "t")
    return MarkovLinks(paths, two_state(links["p01"], links["p10"]), [1, 0.1])
