"""Reading the layers of a torch module."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slippery_envs.baselines.probing import probe, unreadable
from slippery_envs.baselines.torch_modules import AdaLin
from slippery_envs.baselines.wiring import Link, Wiring
from slippery_envs.errors import SlipperyError

LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
FOLLOWERS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, AdaLin)
UNITS_LAST = (nn.Linear, nn.LayerNorm, nn.RMSNorm)  # the others have them on axis 1
LAYER_ROLES = {"weight": "weights", "bias": "bias"}
FOLLOWER_ROLES = {"weight": "gain", "bias": "offset", "alpha": "alpha"}

Tap = Callable[[str, Tensor, Tensor], Tensor | None]  # (module's name, input, output) -> another output or None


class TorchNetwork:
    """Finds a module's layers by running it on example inputs. `forward` replaces the module's own for that."""

    def __init__(self, module: nn.Module, *example: Any, forward: Callable[..., object] | None = None) -> None:
        self.module, self._forward = module, forward or module
        self.modules = dict(_readable_modules(module))
        units: dict[str, int] = {}

        def meet(name: str, x: Tensor, y: Tensor) -> None:
            units[name] = self.channels_last(name, y).shape[-1]

        def experiment(values: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
            inputs: dict[str, list[np.ndarray]] = {name: [] for name in values}

            def hold(name: str, x: Tensor, y: Tensor) -> Tensor:
                inputs[name].append(self.channels_last(name, x).to("cpu", torch.float32, copy=True).numpy())
                self.channels_last(name, y).copy_(torch.from_numpy(values[name]))
                return y

            self.run(hold, *example)
            return inputs

        self.run(meet, *example)
        for name in self.modules.keys() - units.keys():
            raise unreadable(name, "the forward pass on the example never calls it")
        if not any(isinstance(found, LAYERS) for found in self.modules.values()):
            raise SlipperyError(f"{type(module).__name__} has no Linear or Conv layer.")
        followers = {name for name, found in self.modules.items() if isinstance(found, FOLLOWERS)}
        self.spans, self.owners = probe(units, followers, experiment)
        self.wiring = Wiring({name: tuple(self._links(name)) for name in self.spans})
        readings = [(reader, span) for reader, spans in self.spans.items() for span in spans]
        self._first_readings = {span.source: (reader, span) for reader, span in reversed(readings)}
        self.parameters: dict[str, dict[str, nn.Parameter]] = {name: {} for name in self.spans}
        for name in (*self.spans, *self.owners):
            owned = self.parameters[self.owners.get(name, name)]
            for attribute, parameter in self.modules[name].named_parameters():
                role = self.role(name, attribute)
                if role in owned:
                    raise unreadable(name, f"its layer already has a {role}")
                owned[role] = parameter

    def role(self, name: str, attribute: str) -> str:
        return (LAYER_ROLES if name in self.spans else FOLLOWER_ROLES)[attribute]

    def channels_last(self, name: str, values: Tensor) -> Tensor:
        """A view of a module's input or output."""
        return values if isinstance(self.modules[name], UNITS_LAST) else values.movedim(1, -1)

    def first_reader(self, name: str) -> str:
        return self._first_readings[name][0]

    def activations(self, name: str, reader_input: Tensor) -> Tensor:
        """A hidden layer's activations, (samples, parts x units), from the input of its first reader."""
        reader, span = self._first_readings[name]
        return span.activations(self.channels_last(reader, reader_input))

    def tap(self, name: str, tap: Tap) -> torch.utils.hooks.RemovableHandle:
        return self.modules[name].register_forward_hook(lambda _, inputs, output: tap(name, inputs[0], output))

    def run(self, tap: Tap, *inputs: Any) -> None:
        """One forward pass that leaves no trace: in evaluation mode, without gradients."""
        with contextlib.ExitStack() as stack, torch.no_grad():
            for name in self.modules:
                stack.enter_context(self.tap(name, tap))
            for module in self.module.modules():
                stack.callback(setattr, module, "training", module.training)
                module.training = False
            self._forward(*inputs)

    def _links(self, reader: str) -> Iterator[Link]:
        window = math.prod(getattr(self.modules[reader], "kernel_size", ()))
        for span in self.spans[reader]:
            yield Link(span.source, span.start * window, (1, span.repeats, span.units, span.run * window))


def _readable_modules(root: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Vectors of the user's own, such as a policy's log deviation, belong to no layer and are left alone."""
    seen: set[nn.Parameter] = set()
    for name, module in root.named_modules():
        kind, own = type(module).__name__, dict(module.named_parameters(recurse=False))
        if isinstance(module, LAYERS + FOLLOWERS):
            if getattr(module, "groups", 1) > 1 or len(getattr(module, "normalized_shape", ())) > 1:
                raise unreadable(name, f"it is a {kind} in groups or over several axes")
            if not dict(module.named_parameters()).keys() <= FOLLOWER_ROLES.keys() or seen & set(own.values()):
                raise unreadable(name, "its weights are computed from other parameters, or shared with another layer")
            seen |= set(own.values())
            yield name, module
            continue
        for attribute, parameter in own.items():
            is_own_vector = not type(module).__module__.startswith("torch.") and math.prod(parameter.shape[:-1]) == 1
            if parameter.requires_grad and not is_own_vector:
                where = f"{name}.{attribute}".lstrip(".")
                raise unreadable(where, f"it belongs to a {kind}, not to a Linear, Conv or LayerNorm")
