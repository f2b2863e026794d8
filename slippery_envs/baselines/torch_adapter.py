"""Rules around any torch optimiser."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import array_api_compat.torch as xp
import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedParameter
from torch.optim import Optimizer

from slippery_envs.baselines.probing import unreadable
from slippery_envs.baselines.rule import Edit, Rule, checked, defines, signals
from slippery_envs.baselines.snapshot import Snapshot
from slippery_envs.baselines.torch_network import TorchNetwork, neutral
from slippery_envs.baselines.torch_signals import Signals
from slippery_envs.baselines.wiring import Draw, Neutral
from slippery_envs.errors import SlipperyError

__all__ = ["TorchNetwork", "TorchRules"]

Fill = Callable[..., object]  # (weights, generator=...), like the functions of torch.nn.init
TORCH_DEFAULT: Fill = functools.partial(nn.init.kaiming_uniform_, a=math.sqrt(5))


class TorchRules:
    """From now until `remove()`, each `step()` of the optimisers also applies the rules to their layers.

    `initialiser` is the layers' own: one for all, or one for each layer's name. `targets` maps modules to their target
    networks, which then undergo the same resets with the same draws. Draws use no global generator.
    """

    def __init__(
        self,
        network: TorchNetwork,
        optimizers: Optimizer | Sequence[Optimizer],
        rules: Rule | Iterable[Rule],
        *,
        seed: int = 0,
        initialiser: Fill | Mapping[str, Fill] = TORCH_DEFAULT,
        targets: Mapping[nn.Module, nn.Module] | None = None,
    ) -> None:
        if not isinstance(network, TorchNetwork):
            raise SlipperyError("Give TorchRules a TorchNetwork(module, example_input), not the module itself.")
        self.network, self.rules = network, checked(rules)
        self.optimizers = [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)
        self.trained = _layers_by_optimizer(network, self.optimizers)
        self.mass_reset = dict.fromkeys(network.parameters, torch.zeros((), dtype=torch.float32))
        self._fills = initialiser if isinstance(initialiser, Mapping) else dict.fromkeys(network.spans, initialiser)
        for name in network.spans.keys() - self._fills.keys():
            raise SlipperyError(f"`initialiser` has nothing for the layer {name}.")
        self._targets = _target_parameters(network, targets or {})
        self._generator = torch.Generator().manual_seed(seed)
        self._steps = [0] * len(self.optimizers)
        self._gradients: dict[str, Tensor | None] = {}
        with torch.no_grad():
            start = Snapshot(xp, network.wiring, _neutral(network.parameters))
            self._states = [
                [map_tensors(Tensor.clone, start.start(rule, names)) for rule in self.rules] for names in self.trained
            ]
        self._signals = Signals(network, signals(self.rules))
        self._hooks = list(self._signals.hooks)
        for index, optimizer in enumerate(self.optimizers if self.rules else ()):
            self._hooks.append(optimizer.register_step_pre_hook(functools.partial(self._before_step, index)))
            self._hooks.append(optimizer.register_step_post_hook(functools.partial(self._after_step, index)))

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def state_dict(self) -> dict[str, Any]:
        """A copy on the CPU, which `torch.load` reads with `weights_only=True`."""
        state = {"rules": self.rule_names, "states": self._states, "steps": self._steps, "mass_reset": self.mass_reset}
        return map_tensors(lambda tensor: tensor.cpu().clone(), state | {"generator": self._generator.get_state()})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        def shapes(states: object) -> object:
            return map_tensors(lambda tensor: tensor.shape, states)

        if state["rules"] != self.rule_names or shapes(state["states"]) != shapes(self._states):
            raise SlipperyError(f"This state is of the rules {state['rules']}, or of another network.")
        device = next(self.network.module.parameters()).device
        self._states = map_tensors(lambda tensor: tensor.to(device), state["states"])
        self._steps, self.mass_reset = list(state["steps"]), dict(state["mass_reset"])
        self._generator.set_state(state["generator"].cpu())

    @property
    def rule_names(self) -> list[str]:
        return [type(rule).__name__ for rule in self.rules]

    def _snapshot(self, **more: Callable[[str], Any]) -> Snapshot:
        sources = {"gradient": self._gradient, "activations": self._signals.activations, **more}
        return Snapshot(xp, self.network.wiring, _neutral(self.network.parameters), sources)

    def _gradient(self, name: str) -> Tensor:
        gradient = self._gradients[name]
        return neutral(torch.zeros_like(self.network.parameters[name]["weights"]) if gradient is None else gradient)

    @torch.no_grad()
    def _before_step(self, index: int, optimizer: Optimizer, args: tuple, kwargs: dict) -> None:
        if any(map(callable, (*args[1:], *kwargs.values()))):
            raise SlipperyError("Rules need the gradients before `step`: call `backward` first, and give no closure.")
        parameters = self.network.parameters
        self._gradients = {name: parameters[name]["weights"].grad for name in self.trained[index]}
        for rule, states in zip(self.rules, self._states[index], strict=True):
            if defines(rule, "pull"):
                for name, pulls in self._snapshot().pulls(rule, states).items():
                    for role, pull in pulls.items():
                        parameter = parameters[name][role]
                        if parameter.requires_grad:
                            # Not in place: rules read the loss's own gradient after the step.
                            pull = pull.view_as(parameter)
                            parameter.grad = pull.clone() if parameter.grad is None else parameter.grad + pull

    @torch.no_grad()
    def _after_step(self, index: int, *_: object) -> None:
        self._steps[index] += 1
        states = self._states[index]
        # States are cloned, since a rule may keep an array that it was shown, and torch changes those in place.
        for position, rule in enumerate(self.rules):
            if defines(rule, "observe"):
                states[position] = map_tensors(Tensor.clone, self._snapshot().observe(rule, states[position]))
        for position, rule in enumerate(self.rules):
            if defines(rule, "decide") and self._steps[index] % rule.period == 0:
                busy = {name: state for name, state in states[position].items() if rule.has_work(state)}
                if busy:
                    snapshot = self._snapshot(fisher=self._signals.fisher)
                    decided, edits = snapshot.decide(rule, busy)
                    states[position] |= map_tensors(Tensor.clone, decided)
                    self._apply(edits, functools.cache(functools.partial(self._draw, rule)))

    def _apply(self, edits: Mapping[str, Edit], draw: Draw) -> None:
        # A mere rescaling undoes growth that a target network never had, so targets follow only real resets.
        resets = {name: e for name, e in edits.items() if e.fresh is not None or e.keep_outgoing is not None}
        for parameters, chosen in (self.network.parameters, edits), (self._targets, resets):
            for name, changes in self.network.wiring.edited(_neutral(parameters), chosen, draw).items():
                for role, value in changes.items():
                    parameters[name][role].copy_(value.view_as(parameters[name][role]))
        for name, edit in edits.items():
            if edit.fresh is not None:
                self.mass_reset[name] = self.mass_reset[name] + edit.fresh.mean()
        if any(edit.clears_moments for edit in edits.values()):
            self._clear_moments(edits)

    def _clear_moments(self, edits: Mapping[str, Edit]) -> None:
        wiring = self.network.wiring
        for name in wiring.touched(edits):
            for role, parameter in self.network.parameters[name].items():
                for kind, moment in (item for o in self.optimizers for item in o.state.get(parameter, {}).items()):
                    if isinstance(moment, Tensor) and moment.ndim:
                        flat = neutral(moment)
                        if (cleared := wiring.cleared(flat, kind, name, role, edits)) is not flat:
                            moment.copy_(cleared.view_as(moment))

    def _draw(self, rule: Rule, name: str, role: str) -> Tensor:
        like = self.network.parameters[name][role]
        own = self._fills[name] if rule.initialiser == "own" else nn.init.kaiming_uniform_
        values = torch.empty(like.shape)
        (nn.init.uniform_ if role == "alpha" else own)(values, generator=self._generator)
        return neutral(values.to(like))


def map_tensors(function: Callable[[Tensor], object], tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, Mapping):
        return {key: map_tensors(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(map_tensors(function, value) for value in tree)
    return tree


def _neutral(parameters: Mapping[str, Mapping[str, Tensor]]) -> Neutral:
    return {
        name: roles if roles["weights"].ndim == 2 else {**roles, "weights": neutral(roles["weights"])}
        for name, roles in parameters.items()
    }


def _layers_by_optimizer(network: TorchNetwork, optimizers: Sequence[Optimizer]) -> list[list[str]]:
    """A layer belongs to the first optimiser that trains it."""
    left = {name: roles["weights"] for name, roles in network.parameters.items()}
    trained = []
    for optimizer in optimizers:
        held = {p for group in optimizer.param_groups for p in group["params"] if p.requires_grad}
        trained.append([name for name, weights in left.items() if weights in held])
        if not trained[-1]:
            raise SlipperyError(f"An optimiser trains none of the layers {', '.join(left)}. Is it another network's?")
        left = {name: weights for name, weights in left.items() if weights not in held}
    for name in left:
        for link in network.wiring.inputs[name]:
            if link.source not in left:
                raise unreadable(name, f"no optimiser trains it, yet a reset in {link.source} would change it")
    return trained


def _target_parameters(network: TorchNetwork, targets: Mapping[nn.Module, nn.Module]) -> dict[str, dict[str, Tensor]]:
    twins = {}
    for module, target in targets.items():
        for attribute, parameter in module.named_parameters():
            twin = twins[parameter] = target.get_parameter(attribute)
            if isinstance(twin, UninitializedParameter):  # a lazy AdaLin would draw alphas of its own
                twin.materialize(parameter.shape)
                twin.detach().copy_(parameter.detach())
    layers = network.parameters.items()
    return {name: {role: twins[p] for role, p in roles.items()} for name, roles in layers if roles["weights"] in twins}
