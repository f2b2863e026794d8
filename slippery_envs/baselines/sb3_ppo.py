"""Stable-Baselines3's PPO with a protocol's learner settings: the agent behind the sb3-* entries."""

import functools
import math
import pkgutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.vec_env import VecNormalize

import slippery_envs
from slippery_envs.baselines.rule import Rule
from slippery_envs.baselines.sb3_callback import STATE, PlasticityCallback
from slippery_envs.baselines.torch_modules import hidden_layers
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import PPOSettings

FILE = "sb3-ppo.pt"
STATISTICS = ("mean", "var", "count")  # of the observations


class SB3PPO:
    """What the settings do not cover stays Stable-Baselines3's: orthogonal weights, one optimiser, the Gaussian."""

    def __init__(self, learner: PPOSettings, rules: Iterable[Rule] = ()) -> None:
        self.learner = learner
        self._optimizer = _find_optimizer(learner)
        self._callback = _Callback(rules, log_every=None)
        self._saved: dict[str, Any] | None = None

    def train(self, env: VectorEnv, seed: int) -> None:
        self.model = self.build(env, seed)
        self._callback.checkpoint = getattr(env.unwrapped, "checkpoint", None)
        if self._saved is not None:
            self._restore(self._saved)
        # Unchecked, a diverged policy's NaN reaches the environment, and the run is recorded as diverged, not failed.
        was_checking = torch.distributions.Distribution._validate_args
        torch.distributions.Distribution.set_default_validate_args(False)
        try:
            self.model.learn(sys.maxsize, self._callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        finally:
            torch.distributions.Distribution.set_default_validate_args(was_checking)

    def build(self, env: VectorEnv, seed: int) -> PPO:
        learner, samples = self.learner, self.learner.rollout_steps * env.num_envs
        if samples % learner.minibatches or samples < 2 * learner.minibatches:
            raise SlipperyError(f"A rollout of {samples} steps does not split into {learner.minibatches} minibatches.")
        if learner.reward_scale != 1:
            env = TransformReward(env, lambda rewards: learner.reward_scale * rewards)
        copies = slippery_envs.as_sb3(env)
        if learner.normalise_observations:
            copies = VecNormalize(copies, norm_reward=False, clip_obs=math.inf)
        model = PPO(
            _Policy,
            copies,
            learning_rate=learner.learning_rate,
            n_steps=learner.rollout_steps,
            batch_size=samples // learner.minibatches,
            n_epochs=learner.epochs,
            gamma=learner.discount,
            gae_lambda=learner.gae_lambda,
            clip_range=learner.clip_range,
            ent_coef=learner.entropy_weight,
            vf_coef=learner.value_weight,
            max_grad_norm=learner.max_gradient_norm,
            policy_kwargs={
                "learner": learner,
                "optimizer_class": self._optimizer,
                "optimizer_kwargs": dict(learner.optimizer_options),
            },
            seed=seed,
            device="cpu",
        )
        model.set_logger(Logger(folder=None, output_formats=[]))
        return model

    def diagnose(self) -> dict[str, float]:
        return self._callback.diagnose()

    def save(self, folder: Path) -> None:
        model, normaliser = self.model, self.model.get_vec_normalize_env()
        generator, words, *rest = np.random.get_state()  # SB3 shuffles with NumPy's global generator
        state = {
            "networks": model.get_parameters(),
            "callback": self._callback.state_dict(),
            "steps": model.num_timesteps,
            "observations": torch.tensor(model._last_obs),
            "episode_starts": torch.tensor(model._last_episode_starts),
            "torch_generator": torch.get_rng_state(),
            "numpy_generator": (generator, np.asarray(words).tolist(), *rest),
        }
        if normaliser is not None:
            state |= {name: torch.tensor(np.float64(getattr(normaliser.obs_rms, name))) for name in STATISTICS}
        torch.save(state, Path(folder) / FILE)

    def load(self, folder: Path) -> None:
        self._saved = torch.load(Path(folder) / FILE, weights_only=True)

    def policy(self, env: VectorEnv) -> Callable[[np.ndarray], np.ndarray]:
        """The loaded agent, as a function from a batch of observations to actions."""
        assert self._saved is not None
        self.model = self.build(env, seed=0)
        self._restore(self._saved)
        normaliser = self.model.get_vec_normalize_env()
        return lambda batch: self.model.predict(normaliser.normalize_obs(batch) if normaliser else batch)[0]

    def _restore(self, state: dict[str, Any]) -> None:
        model, normaliser = self.model, self.model.get_vec_normalize_env()
        model.get_env().reset()  # type: ignore[union-attr]
        model.set_parameters(state["networks"])
        setattr(model, STATE, state["callback"])
        model.num_timesteps = state["steps"]
        model._last_obs, model._last_episode_starts = state["observations"].numpy(), state["episode_starts"].numpy()
        if normaliser is not None:
            for name in STATISTICS:
                setattr(normaliser.obs_rms, name, state[name].numpy()[()])
        torch.set_rng_state(state["torch_generator"])
        np.random.set_state(state["numpy_generator"])


class _Callback(PlasticityCallback):
    checkpoint: Callable[[], object] | None = None

    def _on_rollout_start(self) -> None:
        if self.checkpoint is not None:
            self.checkpoint()

    def _on_rollout_end(self) -> None:
        self.diagnostics.watch_gradients()  # the harness may ask at any step


class _Policy(ActorCriticPolicy):
    def __init__(self, *args: Any, learner: PPOSettings, **kwargs: Any) -> None:
        self._learner = learner
        super().__init__(*args, **kwargs)

    def _build_mlp_extractor(self) -> None:
        learner, inputs = self._learner, self.features_dim
        build = functools.partial(
            hidden_layers, inputs, activation=learner.activation, normalisation=learner.normalisation
        )
        both = self.mlp_extractor = MlpExtractor(inputs, [], torch.nn.Identity, self.device)
        both.policy_net, both.latent_dim_pi = build(learner.policy_layers), (inputs, *learner.policy_layers)[-1]
        both.value_net, both.latent_dim_vf = build(learner.critic_layers), (inputs, *learner.critic_layers)[-1]


def _find_optimizer(learner: PPOSettings) -> Callable[..., torch.optim.Optimizer]:
    known = {name.lower(): f"torch.optim:{name}" for name in torch.optim.__all__ if name[0].isupper()}
    name = known.get(learner.optimizer.lower(), learner.optimizer)
    if ":" not in name:
        raise SlipperyError(f"torch.optim has no optimiser {name!r}. Use one of its own, or module:function.")
    try:
        optimizer = pkgutil.resolve_name(name)
        optimizer([torch.zeros(2, 2, requires_grad=True)], lr=learner.learning_rate, **learner.optimizer_options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise SlipperyError(f"Cannot make the torch optimiser {learner.optimizer!r}: {error}") from None
    return optimizer
