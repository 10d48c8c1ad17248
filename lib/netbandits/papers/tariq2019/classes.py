"""Channel states that fall into K classes, each with a polytope as its capacity region."""

import numpy as np
lazy from scipy.special import softmax

from netbandits.core.validation import validate_integer, validate_number, validate_positive
from netbandits.jit.arrays import Floats, Generator, Ints, OptionalArrayLike, Seed, copy_readonly
from netbandits.papers.tariq2019.channels import Channels
from netbandits.papers.tariq2019.learner import MAX_STATE_DIM
from netbandits.papers.tariq2019.regions import (
    MAX_DIRECTIONS,
    MAX_USERS,
    NOISE,
    compute_success_probability,
    create_directions,
    sample_regions,
    validate_directions,
)

MAX_CLASSES = 100


class ClassChannels(Channels):
    """Draws the directions and the regions. A subclass defines the distribution of the states."""

    def __init__(
        self,
        n_classes: int = 4,
        n_users: int = 2,
        feedback_dim: int = 4,
        n_directions: int = 10,
        seed: Seed = 0,
        separation: float | None = None,
        max_rate: float = 1.0,
        directions: OptionalArrayLike = None,
    ) -> None:
        self.n_classes = validate_integer("n_classes", n_classes, high=MAX_CLASSES)
        self.n_users = validate_integer("n_users", n_users, high=MAX_USERS)
        dim = self.n_users * validate_integer("feedback_dim", feedback_dim)
        self.state_dim = validate_integer("n_users * feedback_dim", dim, high=MAX_STATE_DIM)
        self.max_rate = validate_positive("max_rate", max_rate)
        if separation is None:  # the regions' share of the ball shrinks as users are added
            separation = min(0.1, 0.4 / self.n_classes / 1.5 ** max(self.n_users - 2, 0))
            separation /= 1.5 ** max(self.n_users - 6, 0) * (2 if self.n_classes > 6 else 1)
        self.separation = validate_number("separation (λ)", separation, 0, 1)
        # Separate streams: changing D or λ leaves the rest of the instance unchanged.
        region_rng, direction_rng, state_rng = np.random.default_rng(seed).spawn(3)
        if directions is None:
            count = validate_integer("n_directions", n_directions, high=MAX_DIRECTIONS)
            directions = create_directions(direction_rng, count, self.n_users)
        self.directions = validate_directions(directions)
        if self.directions.shape[1] != self.n_users:
            raise ValueError(
                f"directions has shape {self.directions.shape}; it must have a column for each "
                f"of the {n_users} users"
            )
        regions = sample_regions(region_rng, self.n_classes, self.n_users, self.separation)
        self.regions = copy_readonly(regions / self.max_rate)
        self._draw_classes(state_rng)

    def _draw_classes(self, rng: Generator) -> None:
        """Draw the parameters of the distribution of the states."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(K={self.n_classes}, n={self.n_users}, "
            f"d={self.state_dim // self.n_users}, D={len(self.directions)}, λ={self.separation:g})"
        )

    def classify(self, states: Floats) -> Ints:
        """Return the likeliest class of each state."""
        raise NotImplementedError

    def reach(self, hidden: Ints, units: Floats) -> Floats:
        """Return the boundary of each class in `hidden` along its row of `units`."""
        loads = np.einsum("tfn,tn->ft", self.regions[hidden], units).max(axis=0)
        return np.minimum(1 / loads, self.max_rate)

    def boundaries(self, units: Floats | None = None) -> Floats:
        """Return each class's true c*, along `directions` or other `units`; shape (K, rows)."""
        rows = self.directions if units is None else units
        return np.array([self.reach(np.full(len(rows), k), rows) for k in range(self.n_classes)])


class GaussianClasses(ClassChannels):
    """Section VI: equally likely Gaussian classes, with random polytopes and Eq. (5)'s noise.

    Parameters
    ----------
    n_classes, n_users, feedback_dim, n_directions
        K, n, d and D. A channel state has n * d entries.
    separation
        Assumption 2's λ. By default 0.1 at Fig. 3's size, and less for more classes or users.
    directions
        Unit vectors to use instead of `n_directions` generated ones.

    Attributes
    ----------
    means, covariances
        Each covariance has spectral norm 1, and the closest means are 4 apart: the paper's rule.
    regions
        Shape (K, n, n): class k's region is {r >= 0 : regions[k] @ r <= 1}.
    """

    def _draw_classes(self, rng: Generator) -> None:
        factors = rng.standard_normal((self.n_classes, self.state_dim, self.state_dim))
        self._factors = factors / np.linalg.norm(factors, 2, axis=(1, 2), keepdims=True)
        self.covariances = self._factors @ self._factors.transpose(0, 2, 1)
        self.means = rng.standard_normal((self.n_classes, self.state_dim))
        distances = np.linalg.norm(self.means[:, None] - self.means, axis=2)
        if self.n_classes > 1:
            self.means *= 4 * (1 + 1e-12) / distances[distances > 0].min()

    def sample(self, rng: Generator, size: int) -> tuple[Floats, Ints]:
        classes = rng.integers(self.n_classes, size=size)
        states = rng.standard_normal((size, self.state_dim))
        for k in range(self.n_classes):
            rows = np.flatnonzero(classes == k)
            states[rows] = states[rows] @ self._factors[k].T + self.means[k]
        return states, classes

    def _compute_log_densities(self, states: Floats) -> Floats:
        """Return each state's log density in each class, up to a constant; shape (size, K)."""
        offsets = (states - self.means[:, None]).transpose(0, 2, 1)
        squared_distances = (np.linalg.solve(self._factors, offsets) ** 2).sum(axis=1)
        return -squared_distances.T / 2 - np.linalg.slogdet(self._factors)[1]

    def classify(self, states: Floats) -> Ints:
        return self._compute_log_densities(states).argmax(axis=1)

    def regret_floor(self, size: int = 200_000, seed: int = 0) -> float:
        """Estimate the regret per slot that no policy avoids, from `size` sampled states.

        Eq. (4)'s genie observes the class, whereas a policy must infer it, and classes overlap.
        """
        logits = self._compute_log_densities(self.sample(np.random.default_rng(seed), size)[0])
        posterior = softmax(logits, axis=1)
        regrets = []
        for bounds in self.boundaries().T:  # the best rate is one of the classes' boundaries
            rewards = np.array(
                [[c * compute_success_probability(c, b) for c in bounds] for b in bounds]
            )
            genie_rewards = (1 - NOISE) * posterior @ bounds
            regrets.append((genie_rewards - (posterior @ rewards).max(axis=1)).mean())
        return max(float(np.mean(regrets)), 0.0)
