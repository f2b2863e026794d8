"""Every agent solves Pendulum-v1, on which random actions earn about -1,200 and the best policies about -150."""

import functools

import numpy as np
import pytest

from slippery_envs import baselines

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402

pytestmark = pytest.mark.slow
SOLVED = -250
SHARED = {"learning_rate": 2e-3, "gamma": 0.98, "batch_size": 64, "train_freq": 8, "gradient_steps": 8}


@functools.cache
def returns(algorithm, seed=100, steps=6000, **settings):
    """The mean return in training, and that of 20 fixed episodes afterwards."""
    env = make_vec_env("Pendulum-v1", seed=seed)
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [64, 64]}, seed=seed, **SHARED, **settings)
    model.learn(steps)
    final = evaluate_policy(model, make_vec_env("Pendulum-v1", 20, seed=1000), n_eval_episodes=20)[0]
    training = np.mean([episode["r"] for episode in model.ep_info_buffer])
    print(f"{algorithm.__module__}.{algorithm.__name__}, seed {seed}: {training:.0f} in training, then {final:.0f}")
    return training, final


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SAC", {}),
        # In these three, the agent that is judged has itself been reset.
        ("ResetSAC", {"reset_period": 5000, "steps": 10_000}),
        ("AltNet", {"reset_period": 3000, "steps": 8000}),
        ("RDE", {"reset_period": 3000, "steps": 8000}),
        ("CDCCA", {}),
        (
            "CDCCA",
            {"critic_rules": ("cbp", "cbp", "ewc", "ewc"), "fusion": "minimum"}
            | {"fused_weight": 0, "beta": 0.5, "project_states": False},
        ),
    ],
    ids=["sac", "sac-reset", "altnet", "rde", "cd-cca", "cd-cca-four"],
)
def test_it_solves_pendulum(name, settings):
    assert returns(getattr(baselines, name), 100, **settings)[1] > SOLVED


def test_sac_learns_as_well_as_stable_baselines3s():
    ours, theirs = (np.mean([returns(own, seed) for seed in (100, 101)], axis=0) for own in (baselines.SAC, sb3.SAC))
    assert theirs[1] > SOLVED
    assert ours[0] > theirs[0] - 100  # as fast
    assert ours[1] > theirs[1] - 30  # and as far
