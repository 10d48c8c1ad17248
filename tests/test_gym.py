import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from policies import RATES

from netbandits.gym import as_gymnasium


@pytest.mark.filterwarnings("ignore:.*(maximum|minimum|spec)")
def test_both_families_pass_the_gymnasium_checker(small_env, path_env):
    for env in (small_env, path_env, RATES):
        check_env(as_gymnasium(env), skip_render_check=True)


def test_indicator_vector_plays_its_action(path_env):
    env, mask = as_gymnasium(path_env, horizon=2), np.isin(range(19), path_env.best_action())
    env.reset(seed=0)
    observation, reward, _, truncated, _ = env.step(mask)
    assert observation["played"].tolist() == mask.tolist()
    assert (reward, truncated, env.regret()) == pytest.approx(
        (-observation["values"].sum(), False, 0)
    )
    assert env.step(mask)[3]


def test_vector_environments_take_paths_of_different_lengths(path_env):
    envs = gymnasium.vector.SyncVectorEnv([lambda: as_gymnasium(path_env, horizon=5)] * 4)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    lengths = set()
    for _ in range(5):
        observation, *_, info = envs.step(envs.action_space.sample())
        for played, links in zip(observation["played"], info["links"], strict=True):
            assert np.flatnonzero(played).tolist() == sorted(links)
            lengths.add(len(links))
    assert len(lengths) > 1
