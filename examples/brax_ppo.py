"""Brax's own PPO on SlipperyAnt."""

import jax
import jax.numpy as jnp
from brax.training.agents.ppo import train as ppo

import slippery_envs

COPIES = 64


def train() -> list[float]:
    # Brax 0.14 calls a function that JAX has dropped. On one device this does the same.
    jax.device_put_replicated = lambda tree, devices: jax.tree.map(lambda leaf: jnp.stack([leaf] * len(devices)), tree)
    rewards = []
    ppo.train(
        slippery_envs.make_brax("SlipperyAnt-v0", num_envs=COPIES, steps_per_task=50_000),
        num_timesteps=200_000,
        episode_length=100,
        num_envs=COPIES,
        num_eval_envs=COPIES,  # the evaluator resets, so it always meets the schedule's start
        num_evals=3,
        unroll_length=16,
        batch_size=16,
        num_minibatches=4,
        num_updates_per_batch=2,
        learning_rate=1e-3,
        progress_fn=lambda step, metrics: rewards.append(float(metrics["eval/episode_reward"])),
    )
    return rewards


if __name__ == "__main__":
    print(train())
