"""Rules and diagnostics for Stable-Baselines3."""

import collections
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from slippery_envs.baselines.rule import Rule, checked
from slippery_envs.baselines.sb3_networks import anatomy
from slippery_envs.baselines.torch_adapter import Fill, TorchRules
from slippery_envs.baselines.torch_arrays import map_arrays
from slippery_envs.baselines.torch_diagnostics import TorchDiagnostics
from slippery_envs.baselines.torch_network import TorchNetwork
from slippery_envs.errors import SlipperyError

SAMPLES = 512  # the latest observations, on which the diagnostics are taken
STATE = "plasticity_state"  # the model's attribute, through which `save` and `load` keep the state


class PlasticityCallback(BaseCallback):
    """Applies rules in PPO, A2C, SAC, TD3 and DQN, and logs diagnostics every `log_every` environment steps.

    Give `initialiser` if your policy initialises its layers in a way of its own.
    """

    def __init__(
        self,
        rules: Rule | Iterable[Rule] = (),
        *,
        log_every: int | None = 10_000,
        initialiser: Fill | Mapping[str, Fill] | None = None,
    ) -> None:
        super().__init__()
        if log_every is not None and (not isinstance(log_every, int) or log_every < 1):
            raise SlipperyError(f"log_every is {log_every!r}; give a number of steps, or None for no diagnostics.")
        self.rules, self._log_every, self._initialiser = checked(rules), log_every, initialiser

    def diagnose(self) -> dict[str, float]:
        """The diagnostics now, on the latest observations."""
        if not self._latest:
            return {}
        observations, actions = zip(*self._latest, strict=True)
        return self.diagnostics.measure(_join(observations, self.model.device), _join(actions, self.model.device))

    def state_dict(self) -> dict[str, Any]:
        extras = {"diagnostics": self.diagnostics.memory, "latest": list(self._latest)}
        return {"adapter": self.adapter.state_dict(), **map_arrays(torch.Tensor.cpu, extras)}

    def _on_training_start(self) -> None:
        earlier = getattr(self.model, STATE, None)
        if isinstance(earlier, _LiveState):
            if earlier.run == self.model.start_time:
                raise SlipperyError("Use one PlasticityCallback, with a list of rules.")
            earlier.callback._on_training_end()  # an exception ended that run and left its hooks behind
        model, parts = self.model, anatomy(self.model)
        observation, _ = model.policy.obs_to_tensor(_zeros(model.observation_space))
        action = torch.zeros((1, *(model.action_space.shape or ())), device=model.device)
        network = TorchNetwork(parts.module, observation, action, forward=parts.forward)
        self.adapter = TorchRules(
            network,
            parts.optimizers,
            self.rules,
            # Apart from the model's own seed, or the first draws would repeat the initial weights.
            seed=int(np.random.SeedSequence(model.seed).generate_state(1)[0]),
            initialiser=self._initialiser or {name: parts.initialiser(name) for name in network.parameters},
            targets=parts.targets,
        )
        self.diagnostics = TorchDiagnostics(self.adapter, parts.networks)
        self._latest: collections.deque = collections.deque(maxlen=math.ceil(SAMPLES / model.n_envs))
        self._logged_at, self._is_log_due = model.num_timesteps, False
        saved = getattr(model, STATE, None)
        setattr(model, STATE, _LiveState(self, model.start_time))
        if saved:
            self.diagnostics.memory = map_arrays(lambda tensor: tensor.to(model.device), saved["diagnostics"])
            self._latest.extend(saved["latest"])
            if saved["adapter"]["rules"] == self.adapter.rule_names:  # other rules start afresh
                self.adapter.load_state_dict(saved["adapter"])

    def _on_step(self) -> bool:
        # Off-policy critics take actions in the scale of the replay buffer.
        actions = self.locals.get("buffer_actions", self.locals["actions"])
        self._latest.append((_copy(self.locals["new_obs"]), _copy(actions)))
        return True

    def _on_rollout_end(self) -> None:
        if self._log_every and self.num_timesteps // self._log_every > self._logged_at // self._log_every:
            self._logged_at, self._is_log_due = self.num_timesteps, True
            self.diagnostics.watch_gradients()

    def _on_rollout_start(self) -> None:
        if self._is_log_due:
            self._is_log_due = False
            for name, value in self.diagnose().items():
                self.logger.record(f"plasticity/{name}", value)

    def _on_training_end(self) -> None:
        self.adapter.remove()
        self.diagnostics.remove()
        setattr(self.model, STATE, self.state_dict())


class _LiveState:
    """Stands in for the state during training, so that a `save` at any moment stores the state of that moment."""

    __slots__ = ("callback", "run")

    def __init__(self, callback: PlasticityCallback, run: float) -> None:
        self.callback, self.run = callback, run  # a call of `learn` is known by the time at which it began

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (self.callback.state_dict(),)


def _zeros(space: Any) -> Any:
    if isinstance(space, Mapping):
        return {key: _zeros(part) for key, part in space.items()}
    return np.zeros(space.shape, space.dtype)


def _copy(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _copy(part) for key, part in values.items()}
    return torch.from_numpy(np.array(values[:SAMPLES]))


def _join(steps: Any, device: torch.device) -> Any:
    if isinstance(steps[0], Mapping):
        return {key: _join([step[key] for step in steps], device) for key in steps[0]}
    return torch.cat(list(steps)).to(device)
