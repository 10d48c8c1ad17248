"""The channel states of the paper's Fig. 1: a cube that hyperplanes cut into classes."""

import numpy as np
lazy from scipy.special import softmax

from netbandits.jit.arrays import Floats, Generator, Ints, OptionalArrayLike, Seed
from netbandits.papers.tariq2019.classes import ClassChannels


class LinearPartitions(ClassChannels):
    """Fig. 1: states uniform on the unit cube, cut by hyperplanes into K equally likely classes.

    The defaults are the figure's size; the parameters are those of `GaussianClasses`.
    """

    def __init__(
        self,
        n_classes: int = 3,
        n_users: int = 2,
        feedback_dim: int = 1,
        n_directions: int = 10,
        seed: Seed = 0,
        separation: float | None = None,
        max_rate: float = 1.0,
        directions: OptionalArrayLike = None,
    ) -> None:
        super().__init__(
            n_classes, n_users, feedback_dim, n_directions, seed, separation, max_rate, directions
        )

    def _draw_classes(self, rng: Generator) -> None:
        self._normals = rng.standard_normal((self.n_classes, self.state_dim))
        self._offsets = -self._normals.sum(axis=1) / 2
        scores = self._normals @ rng.random((self.state_dim, 2000 * max(self.n_classes, 4)))
        scale = scores.std(axis=1).mean()
        # Sinkhorn iterations at a decreasing temperature equalise the class probabilities.
        for temperature in np.geomspace(scale, scale / 300, 100):
            logits = (scores + self._offsets[:, None]) / temperature
            shares = softmax(logits, axis=0).mean(axis=1)
            self._offsets -= 1.5 * temperature * np.log(self.n_classes * shares + 1e-9)

    def sample(self, rng: Generator, size: int) -> tuple[Floats, Ints]:
        states = rng.random((size, self.state_dim))
        return states, self.classify(states)

    def classify(self, states: Floats) -> Ints:
        return (states @ self._normals.T + self._offsets).argmax(axis=1)
