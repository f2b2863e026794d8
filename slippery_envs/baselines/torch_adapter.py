"""Rules around any torch optimiser."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedParameter
from torch.optim import Optimizer

from slippery_envs.baselines.probing import unreadable
from slippery_envs.baselines.rule import Array, Edit, Rule, checked, defines, signals
from slippery_envs.baselines.snapshot import Snapshot
from slippery_envs.baselines.torch_arrays import LayerViews, arrays_for, map_arrays
from slippery_envs.baselines.torch_network import TorchNetwork
from slippery_envs.baselines.torch_signals import Signals
from slippery_envs.baselines.wiring import Draw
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
        self.mass_reset = dict.fromkeys(network.parameters, 0.0)
        self._fills = initialiser if isinstance(initialiser, Mapping) else dict.fromkeys(network.spans, initialiser)
        for name in network.spans.keys() - self._fills.keys():
            raise SlipperyError(f"`initialiser` has nothing for the layer {name}.")
        self._generator = torch.Generator().manual_seed(seed)
        self._steps = [0] * len(self.optimizers)
        self._gradients: dict[str, Tensor | None] = {}
        self._first = next(iter(network.parameters.values()))["weights"]
        self._arrays = arrays_for(self._first)
        self._layers = LayerViews(self._arrays, network.parameters)
        self._targets = LayerViews(self._arrays, _target_parameters(network, targets or {}))
        start = Snapshot(self._arrays.xp, network.wiring, self._layers.read())
        self._states = self._own([[start.start(rule, names) for rule in self.rules] for names in self.trained])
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
        return map_arrays(
            lambda x: torch.as_tensor(x).cpu().clone(), state | {"generator": self._generator.get_state()}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        def shapes(states: object) -> object:
            return map_arrays(lambda array: tuple(array.shape), states)

        if state["rules"] != self.rule_names or shapes(state["states"]) != shapes(self._states):
            raise SlipperyError(f"This state is of the rules {state['rules']}, or of another network.")
        self._states = map_arrays(lambda tensor: self._arrays.view(tensor.to(self._first.device)), state["states"])
        self._steps, self.mass_reset = list(state["steps"]), dict(state["mass_reset"])
        self._generator.set_state(state["generator"].cpu())

    @property
    def rule_names(self) -> list[str]:
        return [type(rule).__name__ for rule in self.rules]

    def _own(self, states: Any) -> Any:
        """A rule may keep an array that it was shown, and torch changes those in place."""
        return map_arrays(self._arrays.own, states)

    def _snapshot(self, **more: Callable[[str], Any]) -> Snapshot:
        sources = {"gradient": self._gradient, "activations": self._activations, **more}
        return Snapshot(self._arrays.xp, self.network.wiring, self._layers.read(), sources)

    def _gradient(self, name: str) -> Array:
        gradient, weights = self._gradients[name], self.network.parameters[name]["weights"]
        return self._arrays.neutral(torch.zeros_like(weights) if gradient is None else gradient)

    def _activations(self, name: str) -> Array:
        return self._arrays.view(self._signals.activations(name))

    def _fisher(self, name: str) -> dict[str, Array]:
        return {role: self._arrays.neutral(value) for role, value in self._signals.fisher(name).items()}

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
                        self._add_to_gradient(parameters[name][role], pull)

    def _add_to_gradient(self, parameter: Tensor, pull: Array) -> None:
        if parameter.requires_grad:  # and not in place: rules read the loss's own gradient after the step
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = gradient + torch.as_tensor(pull.reshape(parameter.shape), dtype=parameter.dtype)

    @torch.no_grad()
    def _after_step(self, index: int, *_: object) -> None:
        self._steps[index] += 1
        states = self._states[index]
        for position, rule in enumerate(self.rules):
            if defines(rule, "observe"):
                states[position] = self._own(self._snapshot().observe(rule, states[position]))
        for position, rule in enumerate(self.rules):
            if defines(rule, "decide") and self._steps[index] % rule.period == 0:
                busy = {name: state for name, state in states[position].items() if rule.has_work(state)}
                if busy:
                    snapshot = self._snapshot(fisher=self._fisher)
                    decided, edits = snapshot.decide(rule, busy)
                    states[position] |= self._own(decided)
                    self._apply(snapshot, edits, functools.cache(functools.partial(self._draw, rule)))

    def _apply(self, snapshot: Snapshot, edits: Mapping[str, Edit], draw: Draw) -> None:
        wiring = self.network.wiring
        self._layers.write(wiring.edited(self._arrays.xp, snapshot.parameters, edits, draw))
        # A mere rescaling undoes growth that a target network never had, so targets follow only real resets.
        resets = {name: e for name, e in edits.items() if e.fresh is not None or e.keep_outgoing is not None}
        if resets:
            self._targets.write(wiring.edited(self._arrays.xp, self._targets.read(), resets, draw))
        for name, edit in resets.items():
            self.mass_reset[name] += 0.0 if edit.fresh is None else float(edit.fresh.mean())
        if any(edit.clears_moments for edit in edits.values()):
            self._clear_moments(edits)

    def _clear_moments(self, edits: Mapping[str, Edit]) -> None:
        wiring = self.network.wiring
        for name in wiring.touched(edits):
            for role, parameter in self.network.parameters[name].items():
                for kind, moment in (item for o in self.optimizers for item in o.state.get(parameter, {}).items()):
                    if isinstance(moment, Tensor) and moment.ndim:
                        flat = self._arrays.neutral(moment)
                        if (cleared := wiring.cleared(self._arrays.xp, flat, kind, name, role, edits)) is not flat:
                            self._arrays.write(moment, cleared)

    def _draw(self, rule: Rule, name: str, role: str) -> Array:
        like = self.network.parameters[name][role]
        own = self._fills[name] if rule.initialiser == "own" else nn.init.kaiming_uniform_
        values = torch.empty(like.shape)
        (nn.init.uniform_ if role == "alpha" else own)(values, generator=self._generator)
        return self._arrays.neutral(values.to(like))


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
