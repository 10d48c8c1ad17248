"""Both families' environments as Gymnasium environments. Needs the ``gym`` extra."""

import abc
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from netbandits.core.validation import MAX_VALUE, validate_finite_array, validate_integer
from netbandits.papers.gai2012.links import Links
from netbandits.papers.tariq2019.channels import Channels

type StepResult = tuple[Any, float, bool, bool, dict[str, Any]]


class _EpisodicEnv(gymnasium.Env[Any, Any], abc.ABC):
    """The base of both wrappers. An episode lasts `horizon` slots, and ends by truncation."""

    def __init__(self, env: Any, horizon: int) -> None:
        self.env, self.horizon = env, validate_integer("horizon", horizon)
        env.check(None, self.horizon)
        self._remaining_slots = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self.env.start_episode(int(self.np_random.integers(2**63)))
        self._remaining_slots = self.horizon
        return self._get_observation(), {}

    def step(self, action: Any) -> StepResult:
        if not self._remaining_slots:
            raise gymnasium.error.ResetNeeded("call reset to start an episode")
        array = validate_finite_array("action", action)
        if array.shape != self.action_space.shape:
            raise ValueError(f"action has shape {array.shape}; expected {self.action_space.shape}")
        observation, reward, info = self._apply_action(array.clip(0, 1))
        self._remaining_slots -= 1
        return observation, reward, False, not self._remaining_slots, info

    def regret(self) -> float:
        """Return the cumulative regret of the current episode."""
        return self._episode.compute_measures()["regret"].item()

    @abc.abstractmethod
    def _get_observation(self) -> Any:
        """Return what the agent observes before it acts in the current slot."""

    @abc.abstractmethod
    def _apply_action(self, action: Any) -> tuple[Any, float, dict[str, Any]]:
        """Play one slot, and return the next observation, the reward and the info dict."""


class LinksEnv(_EpisodicEnv):
    """Link selection as a Gymnasium environment.

    An action is a score in [0, 1] for each link, which the oracle converts to the links to play.
    The indicator vector of a feasible set of links plays that set.

    The observation has the mask of the links `played`, and their `values`. Costs are negative
    rewards. ``info["links"]`` lists the indices of the links played.
    """

    def __init__(self, env: Links, horizon: int = 1_000) -> None:
        super().__init__(env, horizon)
        link_count = env.actions.n_links
        self.action_space = spaces.Box(0, 1, (link_count,), np.float64)
        values = spaces.Box(-MAX_VALUE, MAX_VALUE, (link_count,), np.float64)
        self.observation_space = spaces.Dict(
            {"played": spaces.MultiBinary(link_count), "values": values}
        )

    def _get_observation(self) -> Any:
        link_count = self.env.actions.n_links
        return {"played": np.zeros(link_count, np.int8), "values": np.zeros(link_count)}

    def _apply_action(self, action: Any) -> tuple[Any, float, dict[str, Any]]:
        actions, observation = self.env.actions, self._get_observation()
        scores = (action if actions.sign > 0 else 1 - action) / actions.weights
        links = actions.best(scores, seed=int(self.np_random.integers(2**32)))
        observation["played"][links], observation["values"][links] = 1, self._episode.step(links)
        return (
            observation,
            actions.sign * actions.compute_value(links, observation["values"]),
            {"links": links.tolist()},
        )


class RatesEnv(_EpisodicEnv):
    """Rate selection as a Gymnasium environment.

    The observation is the `channel_state` and the `direction`. An action is the fraction of
    `max_rate` to send in that direction. The reward is that rate on success, and otherwise 0.
    """

    def __init__(self, env: Channels, horizon: int = 1_000) -> None:
        super().__init__(env, horizon)
        self.action_space = spaces.Box(0, 1, (1,), np.float64)
        state = spaces.Box(-MAX_VALUE, MAX_VALUE, (env.state_dim,), np.float64)
        direction = spaces.Discrete(len(env.directions))
        self.observation_space = spaces.Dict({"channel_state": state, "direction": direction})

    def _get_observation(self) -> Any:
        state, direction = self._episode.get_observation()
        return {"channel_state": state, "direction": np.int64(direction)}

    def _apply_action(self, action: Any) -> tuple[Any, float, dict[str, Any]]:
        magnitude = float(action[0]) * self.env.max_rate
        _, direction = self._episode.get_observation()
        success = self._episode.step(magnitude * self.env.directions[direction])
        return self._get_observation(), magnitude * success, {"success": success}


def as_gymnasium(env: Links | Channels, horizon: int = 1_000) -> gymnasium.Env[Any, Any]:
    """Wrap `env` in a `LinksEnv` or a `RatesEnv`."""
    if not isinstance(env, Links | Channels):
        raise TypeError(f"env is a {type(env).__name__}; give links or channels, with no queues")
    return LinksEnv(env, horizon) if isinstance(env, Links) else RatesEnv(env, horizon)
