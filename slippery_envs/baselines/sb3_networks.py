"""Where each Stable-Baselines3 algorithm keeps its networks."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn
from torch.optim import Optimizer

from slippery_envs.baselines.torch_adapter import TORCH_DEFAULT, Fill
from slippery_envs.errors import SlipperyError

ORTHOGONAL_GAINS = {"action_net": 0.01, "value_net": 1.0}  # and the square root of 2 elsewhere


@dataclasses.dataclass(frozen=True)
class Anatomy:
    module: nn.Module  # all that learns, without target networks
    forward: Callable[[Any, Tensor], object]  # (observations, actions): runs all of it and draws no random numbers
    optimizers: list[Optimizer]
    networks: dict[str, str]  # the name in the diagnostics, and the prefix of its output layers
    targets: dict[nn.Module, nn.Module] = dataclasses.field(default_factory=dict)

    def initialiser(self, layer: str) -> Fill:
        if getattr(self.module, "ortho_init", False):
            return functools.partial(nn.init.orthogonal_, gain=ORTHOGONAL_GAINS.get(layer, math.sqrt(2)))
        return TORCH_DEFAULT


def anatomy(model: BaseAlgorithm) -> Anatomy:
    policy = model.policy
    if isinstance(policy, ActorCriticPolicy):
        networks = {"policy": "action_net", "critic": "value_net"}
        return Anatomy(policy, lambda x, _: policy(x, deterministic=True), [policy.optimizer], networks)
    if isinstance(policy, DQNPolicy):
        q_net = policy.q_net
        return Anatomy(q_net, lambda x, _: q_net(x), [policy.optimizer], {"critic": ""}, {q_net: policy.q_net_target})
    if isinstance(policy, SACPolicy | TD3Policy):
        actor, critic = policy.actor, policy.critic
        targets: dict[nn.Module, nn.Module] = {critic: policy.critic_target}
        if isinstance(policy, TD3Policy):
            targets[actor] = policy.actor_target
        act = policy.actor.get_action_dist_params if isinstance(policy, SACPolicy) else actor
        critics = {f"critic{index + 1 if index else ''}": f"critic.qf{index}." for index in range(critic.n_critics)}
        return Anatomy(
            nn.ModuleDict({"actor": actor, "critic": critic}),
            lambda x, actions: (act(x), critic(x, actions)),
            [actor.optimizer, critic.optimizer],
            {"policy": "actor.", **critics},
            targets,
        )
    raise SlipperyError(
        f"The callback reads the policies of PPO, A2C, SAC, TD3, DDPG and DQN, and {type(policy).__name__} is none. "
        "TorchRules takes any module and optimiser."
    )
