"""Catching activations and Fisher information in a torch training loop."""

import functools
from collections.abc import Collection

import torch
from torch import Tensor, nn

from slippery_envs.baselines.torch_network import TorchNetwork
from slippery_envs.errors import SlipperyError

ENTRIES_AT_ONCE = 2**24  # of per-example gradients, which bounds their memory


class Signals:
    """Keeps each module's last forward pass with gradients enabled: passes that only act or evaluate have none."""

    def __init__(self, network: TorchNetwork, reads: Collection[str]) -> None:
        self._network, self._wants_fisher, self._is_paused = network, "fisher" in reads, False
        self._inputs: dict[str, Tensor] = {}
        self._backward: dict[str, tuple[Tensor, Tensor]] = {}  # input, and the gradient of the output
        readers = {network.first_reader(name) for name in network.wiring.hidden if "activations" in reads}
        self.hooks = [network.tap(name, self._keep) for name in (network.modules if self._wants_fisher else readers)]

    def activations(self, name: str) -> Tensor:
        reader = self._network.first_reader(name)
        if reader not in self._inputs:
            raise SlipperyError(f"The optimiser stepped before any forward pass with gradients reached {reader}.")
        return self._network.activations(name, self._inputs[reader])

    def fisher(self, name: str) -> dict[str, Tensor]:
        """Mean squared per-example gradients, given that the loss was a mean over the first axis."""
        network = self._network
        found = {role: torch.zeros_like(parameter) for role, parameter in network.parameters[name].items()}
        for part in self._backward:
            if network.owners.get(part, part) == name:
                self._is_paused = True
                squares = _mean_squared_gradients(network.modules[part], *self._backward[part])
                self._is_paused = False
                found |= {network.role(part, attribute): value for attribute, value in squares.items()}
        return found

    def _keep(self, name: str, x: Tensor, y: Tensor) -> None:
        if y.requires_grad and not self._is_paused:
            self._inputs[name] = x.detach()
            if self._wants_fisher:
                y.register_hook(functools.partial(self._keep_backward, name, self._inputs[name]))

    def _keep_backward(self, name: str, x: Tensor, gradient: Tensor) -> None:
        self._backward[name] = x, gradient


def _mean_squared_gradients(module: nn.Module, inputs: Tensor, gradients: Tensor) -> dict[str, Tensor]:
    parameters = {attribute: parameter.detach() for attribute, parameter in module.named_parameters()}
    examples = len(inputs)
    if isinstance(module, nn.Linear) and inputs.ndim == 2:  # an example's gradient is an outer product
        squares = {"weight": gradients.square().T @ inputs.square(), "bias": gradients.square().sum(0)}
        return {attribute: examples * squares[attribute] for attribute in parameters}

    def share_of_loss(parameters: dict[str, Tensor], x: Tensor, gradient: Tensor) -> Tensor:
        return (torch.func.functional_call(module, parameters, x[None]) * gradient).sum()

    each = torch.func.vmap(torch.func.grad(share_of_loss), in_dims=(None, 0, 0))
    total = {attribute: torch.zeros_like(parameter) for attribute, parameter in parameters.items()}
    chunk = max(1, ENTRIES_AT_ONCE // (1 + sum(parameter.numel() for parameter in parameters.values())))
    for x, gradient in zip(inputs.split(chunk), gradients.split(chunk), strict=True):
        for attribute, values in each(parameters, x, gradient).items():
            total[attribute] += examples * values.square().sum(0)
    return total
