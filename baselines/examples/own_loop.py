"""An agent with its own loop, in one file that reads from top to bottom. It needs torch.

slippery run smoke baselines/examples/own_loop.py:ActorCritic --seeds 0-4
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn


class ActorCritic:
    """One-step actor-critic. Only `train` is required: `save` and `load` are to resume, and `policy` is to film."""

    def __init__(self, learning_rate: float = 1e-3, discount: float = 0.97, deviation: float = 0.3) -> None:
        self.learning_rate, self.discount, self.deviation = learning_rate, discount, deviation
        self.saved: dict[str, Any] | None = None

    def build(self, env: Any) -> None:
        inputs, actions = env.single_observation_space.shape[0], env.single_action_space.shape[0]
        self.actor = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, actions), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 1), nn.Flatten(0))
        self.optimiser = torch.optim.Adam([*self.actor.parameters(), *self.critic.parameters()], self.learning_rate)
        if self.saved is not None:
            for name in ("actor", "critic", "optimiser"):
                getattr(self, name).load_state_dict(self.saved[name])
            torch.set_rng_state(self.saved["generator"])

    def train(self, env: Any, seed: int) -> None:
        torch.manual_seed(seed)
        self.build(env)
        observation, _ = env.reset()
        while True:  # the harness ends the run at the budget
            env.checkpoint()  # here nothing is half done, so a resumed run equals an unbroken one
            state = torch.tensor(observation)
            policy = torch.distributions.Normal(self.actor(state), self.deviation)
            action = policy.sample()
            observation, reward, terminated, truncated, info = env.step(action.numpy())

            successor = observation.copy()
            for copy in np.flatnonzero(truncated):
                successor[copy] = info["final_obs"][copy]
            with torch.no_grad():
                future = self.critic(torch.tensor(successor)) * torch.tensor(~terminated)
            error = torch.tensor(reward, dtype=torch.float32) + self.discount * future - self.critic(state)
            loss = torch.mean(error**2 - error.detach() * policy.log_prob(action).sum(-1))
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()

    def save(self, folder: Path) -> None:
        state = {name: getattr(self, name).state_dict() for name in ("actor", "critic", "optimiser")}
        torch.save(state | {"generator": torch.get_rng_state()}, folder / "agent.pt")

    def load(self, folder: Path) -> None:
        self.saved = torch.load(folder / "agent.pt", weights_only=True)

    def policy(self, env: Any) -> Callable[[np.ndarray], np.ndarray]:
        self.build(env)
        return lambda observations: self.actor(torch.tensor(observations)).detach().numpy()
