"""The activations as torch modules."""

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import UninitializedParameter

from slippery_envs.baselines.activations import LAYER_NORM_EPSILON, find_activation, uses_layer_norm

FUSED = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU, "swish": nn.SiLU}  # the same functions, in one kernel


class AdaLin(LazyModuleMixin, nn.Module):
    """AdaLin on "relu", "tanh", "gelu" or "swish", with the units on axis 1.

    Without `units` it learns their number from its first input, and so serves as Stable-Baselines3's `activation_fn`.
    """

    def __init__(self, base: str = "relu", units: int | None = None) -> None:
        super().__init__()
        self.activation = find_activation(f"adalin-{base}")
        self.alpha = UninitializedParameter() if units is None else nn.Parameter(torch.rand(units))

    def initialize_parameters(self, z: torch.Tensor) -> None:
        if isinstance(self.alpha, UninitializedParameter):
            self.alpha.materialize(z.shape[1:2])
            nn.init.uniform_(self.alpha)

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return self.activation(z, self.alpha.view(-1, *[1] * (z.ndim - 2)))


class NamedActivation(nn.Module):
    """An activation without parameters, such as "crelu", "fourier" or "module:function", with the units on axis 1."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.activation = find_activation(name)

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return self.activation(z) if z.ndim <= 2 else self.activation(z.movedim(1, -1)).movedim(-1, 1)


def hidden_layers(inputs: int, widths: tuple[int, ...], activation: str, normalisation: str = "none") -> nn.Sequential:
    """The hidden layers of the reference learner's network."""
    modules: list[nn.Module] = []
    for fan_in, width in zip((inputs, *widths), widths, strict=False):
        units = find_activation(activation).units(width)
        modules.append(nn.Linear(fan_in, units))
        if uses_layer_norm(normalisation):
            modules.append(nn.LayerNorm(units, LAYER_NORM_EPSILON))
        if activation.startswith("adalin-"):
            modules.append(AdaLin(activation.removeprefix("adalin-"), units))
        else:
            modules.append(FUSED[activation]() if activation in FUSED else NamedActivation(activation))
    return nn.Sequential(*modules)
