"""Stable-Baselines3 agents, unchanged. They need the extra `sb3`, and the second also sb3-contrib.

slippery run smoke baselines/examples/sb3_agent.py:ppo --seeds 0-4
"""

from typing import Any

from stable_baselines3 import PPO

from slippery_envs import as_sb3


def ppo(env: Any, seed: int, learning_rate: float = 3e-4) -> None:
    model = PPO(
        "MlpPolicy", as_sb3(env), learning_rate, n_steps=32, batch_size=256, n_epochs=4, seed=seed, device="cpu"
    )
    model.learn(env.budget)


def recurrent_ppo(env: Any, seed: int) -> None:
    from sb3_contrib import RecurrentPPO

    memory = {"lstm_hidden_size": 32}
    model = RecurrentPPO("MlpLstmPolicy", as_sb3(env), n_steps=32, n_epochs=2, seed=seed, policy_kwargs=memory)
    model.learn(env.budget)
