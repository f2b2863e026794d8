"""The diagnostics of a torch network in training."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from slippery_envs.baselines.diagnostics import Probe, Trace, diagnose
from slippery_envs.baselines.torch_adapter import TorchRules


class TorchDiagnostics:
    """`networks` maps each name in the report to a prefix of module names.

    A network is the output layers with that prefix and all that feeds them, so a shared trunk counts in each.
    """

    def __init__(self, rules: TorchRules, networks: Mapping[str, str] | None = None) -> None:
        self._rules, self._network = rules, rules.network
        self._layers = {name: self._feeding(prefix) for name, prefix in (networks or {"network": ""}).items()}
        # What `measure` remembers between calls: tensors in plain containers, to save with a checkpoint.
        self.memory: dict[str, Any] = {"probe_inputs": None, "probes": {}, "gradient_norms": {}}
        self._norms: dict[str, dict[str, Tensor]] = {}
        self._watches: list[list[RemovableHandle]] = [[] for _ in rules.optimizers]
        self._step_hooks = [
            optimizer.register_step_post_hook(functools.partial(self._end_watch, index))
            for index, optimizer in enumerate(rules.optimizers)
        ]

    def watch_gradients(self) -> None:
        """Note the gradient norms of each optimiser's next step, as they are before any clipping."""
        for layers, watches in zip(self._rules.trained, self._watches, strict=True):
            if not watches:
                watches += [
                    parameter.register_post_accumulate_grad_hook(functools.partial(self._note_norm, name, role))
                    for name in layers
                    for role, parameter in self._network.parameters[name].items()
                    if parameter.requires_grad
                ]

    def remove(self) -> None:
        for hook in itertools.chain(self._step_hooks, *self._watches):
            hook.remove()

    def measure(self, *inputs: Any) -> dict[str, float]:
        """All diagnostics on a batch. The first batch ever given stays the probe for CKA and value change."""
        if self.memory["probe_inputs"] is None:
            self.memory["probe_inputs"] = inputs
        outputs, activations = self._forward(inputs)
        probe_outputs, probe_activations = self._forward(self.memory["probe_inputs"])
        found: dict[str, Tensor] = {}
        for network, layers in self._layers.items():
            hidden = [name for name in layers if name in activations]
            last = [name for name in layers if name not in activations]
            output = torch.cat([probe_outputs[name].flatten() for name in last])
            probe, previous = (
                Probe([probe_activations[name] for name in hidden], output),
                self.memory["probes"].get(network),
            )
            norms = [self.memory["gradient_norms"].get(name, {}) for name in hidden + last]
            with torch.no_grad():
                found |= diagnose(
                    network,
                    Trace([outputs[name] for name in hidden], [activations[name] for name in hidden]),
                    parameters=[self._network.parameters[name] for name in hidden + last],
                    gradients=norms if all(norms) else None,
                    mass_reset=[self._rules.mass_reset[name] for name in hidden],
                    probe=probe,
                    previous_probe=Probe(*previous) if previous else None,
                )
            self.memory["probes"][network] = tuple(probe)
        return {name: float(value) for name, value in found.items()}

    def _note_norm(self, name: str, role: str, parameter: Tensor) -> None:
        self._norms.setdefault(name, {})[role] = torch.linalg.vector_norm(parameter.grad)

    def _end_watch(self, index: int, *_: object) -> None:
        """Only what stands at a layer's own step counts: an actor's loss also leaves gradients in the critic."""
        if self._watches[index]:
            self.memory["gradient_norms"] |= {name: self._norms.pop(name, {}) for name in self._rules.trained[index]}
        while self._watches[index]:
            self._watches[index].pop().remove()

    def _feeding(self, prefix: str) -> list[str]:
        wiring = self._network.wiring
        found = {name for name in wiring.inputs if name.startswith(prefix) and not wiring.readers[name]}
        for name in reversed(list(wiring.inputs)):
            if name in found:
                found |= {link.source for link in wiring.inputs[name]}
        return [name for name in wiring.inputs if name in found]

    def _forward(self, inputs: tuple[Any, ...]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each layer's pre-activations, and each hidden layer's activations."""
        network = self._network
        received: dict[str, Tensor] = {}
        latest: dict[str, tuple[Tensor, Tensor]] = {}

        def keep(name: str, x: Tensor, y: Tensor) -> None:
            received[name], owner = x, network.owners.get(name, name)
            is_norm = name != owner and not hasattr(network.modules[name], "alpha")
            if name == owner or (is_norm and x is latest[owner][0]):
                latest[owner] = y, network.channels_last(name, y).clone()  # before an activation that works in place

        network.run(keep, *inputs)
        hidden = network.wiring.hidden
        activations = {name: network.activations(name, received[network.first_reader(name)]) for name in hidden}
        return {name: copy for name, (_, copy) in latest.items()}, activations
