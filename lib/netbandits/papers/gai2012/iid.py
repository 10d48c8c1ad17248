"""Links that draw an independent value in every slot."""

from typing import Any

import numpy as np

from netbandits.core.validation import validate_finite_array
from netbandits.jit.arrays import (
    Floats,
)
from netbandits.papers.gai2012 import chains
from netbandits.papers.gai2012.actions.action_set import ActionSet
from netbandits.papers.gai2012.markov import MarkovLinks, PerLink


class IIDLinks(MarkovLinks):
    """Links whose values are drawn independently in every slot.

    `probabilities` has shape (n_links, S), or is keyed by link name. With two values it may have
    one number per link: the probability of the second. The other parameters are `MarkovLinks`'.
    """

    def __init__(
        self,
        actions: ActionSet,
        probabilities: PerLink,
        values: PerLink = (0.0, 1.0),
        jitter: float = 0.0,
        tail: float | None = None,
        spikes: tuple[float, float] | None = None,
    ) -> None:
        table: Any = probabilities
        if hasattr(table, "iterrows"):  # a DataFrame with a row per link
            columns = [actions.align(column, "probabilities") for _, column in table.items()]
            table = np.transpose(columns)
        table = validate_finite_array("probabilities", actions.align(table, "probabilities"))
        if table.ndim not in (1, 2) or len(table) != actions.n_links:
            raise ValueError(f"probabilities has shape {table.shape}, for {actions.n_links} links")
        if table.ndim == 1:
            table = np.stack([1 - table, table], axis=1)
        transitions = np.broadcast_to(table[:, None], (*table.shape, table.shape[1]))
        super().__init__(actions, transitions, values, jitter=jitter, tail=tail, spikes=spikes)

    def _check_transitions(self, matrices: Floats) -> None:
        chains.check_rows(matrices[:, :1], self._format_link, "probabilities")
