"""The off-policy agents as Stable-Baselines3 algorithms: its loop, buffers and callbacks around the JAX update."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from torch import nn

from slippery_envs.baselines.offpolicy.agent import SACAgent
from slippery_envs.baselines.offpolicy.methods import AltNetAgent, CDCCAAgent, RDEAgent, ResetAgent
from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.baselines.offpolicy.sb3_buffer import FrameBuffer
from slippery_envs.baselines.offpolicy.sb3_policy import CnnPolicy, MlpPolicy, MultiInputPolicy
from slippery_envs.baselines.rule import Rule, checked
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.sac_settings import SACSettings

__all__ = ["CDCCA", "RDE", "SAC", "AltNet", "FrameBuffer", "ResetSAC"]

ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.GELU: "gelu", nn.SiLU: "swish"}
POLICY_KEYS = ("net_arch", "activation_fn", "normalisation", "optimizer", "optimizer_options", "features", "shift")
MOST_BATCHES, MOST_BYTES = 64, 2**26  # of observations, in one call of the compiled update
_FIXED = {"support_multi_env": True, "sde_support": False, "supported_action_spaces": (spaces.Box,), "device": "cpu"}
_NOT_OFFERED = {"use_sde": False, "sde_sample_freq": -1, "use_sde_at_warmup": False, "target_update_interval": 1}


class SAC(OffPolicyAlgorithm):
    """Takes the arguments of Stable-Baselines3's SAC, `rules`, `frames`, and the settings of its `method`."""

    method: ClassVar[type[SACAgent]] = SACAgent
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        policy.__name__: policy for policy in (MlpPolicy, CnnPolicy, MultiInputPolicy)
    }
    policy: MlpPolicy

    def __init__(
        self,
        policy: str | type[MlpPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 3e-4,
        *,
        ent_coef: str | float = "auto",
        target_entropy: str | float = "auto",
        rules: Rule | Iterable[Rule] = (),
        frames: int = 1,
        _init_setup_model: bool = True,
        **arguments: Any,
    ) -> None:
        self.ent_coef, self.target_entropy, self.rules, self.frames = ent_coef, target_entropy, checked(rules), frames
        self.algorithm = type(self).__name__
        for name in self.method.settings():
            setattr(self, name, arguments.pop(name, getattr(self.method, name)))
        for name, default in _NOT_OFFERED.items():
            if arguments.pop(name, default) != default:
                raise SlipperyError(f"{self.algorithm} does not offer {name}")
        if unknown := sorted(arguments.keys() - inspect.signature(OffPolicyAlgorithm).parameters.keys()):
            own = ", ".join(["rules", "frames", *self.method.settings()])
            raise SlipperyError(f"{self.algorithm} has no argument {unknown[0]!r}. Beside SAC's it takes: {own}")
        super().__init__(policy, env, learning_rate, **arguments | _FIXED)  # type: ignore[arg-type]
        if _init_setup_model:
            self._setup_model()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        name = tb_log_name or self.algorithm
        return super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)

    def train(self, gradient_steps: int, batch_size: int) -> None:
        rate, example = self.lr_schedule(self._current_progress_remaining), self.policy.example
        # One size for all calls, so that the update is compiled once.
        room = MOST_BYTES // (batch_size * example.size * example.dtype.itemsize)
        block = max(1, min(room, MOST_BATCHES, self.gradient_steps if self.gradient_steps > 0 else MOST_BATCHES))
        for done in range(0, gradient_steps, block):
            count = min(block, gradient_steps - done)
            losses, temperature, resets = self.policy.learn_from(self._batches(count, block, batch_size), count, rate)
            self._n_updates += count
            found = {"learning_rate": rate, "ent_coef": temperature, "resets": resets}
            for name, value in (found | {"actor_loss": losses.policy, "critic_loss": losses.critic}).items():
                self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _batches(self, count: int, block: int, size: int) -> Batch:
        """`count` batches from the buffer, padded to `block`."""
        data = self.replay_buffer.sample(count * size, env=self._vec_normalize_env)  # type: ignore[union-attr]
        discount = (1 - data.dones) * (self.gamma if data.discounts is None else data.discounts)
        numbers = (tensor.float().numpy() for tensor in (data.actions, data.rewards[:, 0], discount[:, 0]))
        parts = self.policy.as_input(data.observations), *numbers, self.policy.as_input(data.next_observations)
        padded = (part if count == block else np.resize(part, (block * size, *part.shape[1:])) for part in parts)
        return Batch(*(part.reshape(block, size, *part.shape[1:]) for part in padded))  # type: ignore[arg-type]

    def _setup_model(self) -> None:
        if self.algorithm != type(self).__name__:
            raise SlipperyError(f"This model was saved by {self.algorithm}: load it with {self.algorithm}.load")
        if not issubclass(self.policy_class, MlpPolicy):
            raise SlipperyError(f"{self.algorithm} takes no torch policy. Use one of {', '.join(self.policy_aliases)}.")
        self.set_random_seed(self.seed)
        self._setup_lr_schedule()
        own = {name: getattr(self, name) for name in self.method.settings()}
        method = self.method(learner=self._learner(), rules=tuple(self.rules), **own)
        if self.replay_buffer_class is None and (self.frames > 1 or issubclass(self.policy_class, CnnPolicy)):
            self.replay_buffer_class = FrameBuffer
        given, n_steps = self.policy_kwargs, self.n_steps
        if self.replay_buffer_class is FrameBuffer:
            self.replay_buffer_kwargs = {"frames": self.frames, "n_steps": n_steps, "gamma": self.gamma}
            self.n_steps = 1  # or the parent warns that a buffer of ours ignores it
        self.policy_kwargs = {"method": method, "seed": int(np.random.randint(2**31))}
        super()._setup_model()
        self.policy_kwargs, self.n_steps = given, n_steps

    def _learner(self) -> SACSettings:
        settings = dict(self.policy_kwargs)
        if unknown := sorted(settings.keys() - set(POLICY_KEYS)):
            raise SlipperyError(f"policy_kwargs has no {unknown[0]!r} here. It takes {', '.join(POLICY_KEYS)}.")
        if (layers := settings.pop("net_arch", None)) is not None:
            by_network = layers if isinstance(layers, dict) else {"pi": layers, "qf": layers}
            settings |= {"policy_layers": by_network.get("pi"), "critic_layers": by_network.get("qf")}
        activation = settings.pop("activation_fn", nn.ReLU)
        if not isinstance(activation, str) and activation not in ACTIVATIONS:
            raise SlipperyError("activation_fn is torch's ReLU, Tanh, GELU or SiLU, or a name such as 'adalin-relu'")
        is_learned = isinstance(self.ent_coef, str) and self.ent_coef.startswith("auto")
        settings |= {name: getattr(self, name) for name in ("batch_size", "buffer_size", "tau", "n_steps", "frames")}
        settings |= {
            "activation": ACTIVATIONS.get(activation, activation),
            "learning_rate": self.lr_schedule(1.0) or SACSettings().learning_rate,  # a schedule may start at 0
            "discount": self.gamma,
            "learn_temperature": is_learned,
            "temperature": (str(self.ent_coef).removeprefix("auto").removeprefix("_") or 1)
            if is_learned
            else self.ent_coef,
            "target_entropy": None if self.target_entropy == "auto" else self.target_entropy,
        }
        try:
            return msgspec.convert(msgspec.to_builtins(settings, enc_hook=_plain), SACSettings, strict=False)
        except (msgspec.ValidationError, TypeError) as error:
            raise SlipperyError(f"The arguments of {self.algorithm}: {error}") from None


class ResetSAC(SAC):
    """SAC that starts again each `reset_period` gradient steps, and keeps its buffer."""

    method = ResetAgent


class AltNet(SAC):
    """Of `agents` agents the oldest acts. Each `reset_period` gradient steps it is reset and the next takes over."""

    method = AltNetAgent


class RDE(SAC):
    """`agents` agents are reset in turn, and vote on each action with the sharpness `beta`."""

    method = RDEAgent


class CDCCA(SAC):
    """A plastic and a stable critic, fused by attention. The settings are those of `CDCCAAgent`."""

    method = CDCCAAgent


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"{value!r} is no number, text, list or dictionary")
    return value.tolist()
