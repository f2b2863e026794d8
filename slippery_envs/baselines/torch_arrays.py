"""The arrays that rules get in place of torch's parameters."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import array_api_compat.torch
import numpy as np
import torch
from torch import Tensor

from slippery_envs.baselines.rule import Array
from slippery_envs.baselines.wiring import Neutral


class Arrays(NamedTuple):
    xp: Any
    view: Callable[[Tensor], Array]
    own: Callable[[Array], Array]  # the same values, in memory that torch will not change

    def neutral(self, tensor: Tensor) -> Array:
        array = self.view(tensor)
        return array.reshape(len(array), -1) if array.ndim > 2 else array

    def write(self, tensor: Tensor, array: Array) -> None:
        self.view(tensor)[...] = array.reshape(tensor.shape)


TORCH = Arrays(array_api_compat.torch, Tensor.detach, Tensor.clone)
NUMPY = Arrays(
    np,
    lambda tensor: (tensor.detach() if tensor.requires_grad else tensor).numpy(),
    lambda array: array if array.base is None else array.copy(),
)


class LayerViews:
    """Parameters in the neutral layout. The views are kept for as long as the parameters stay where they are."""

    def __init__(self, arrays: Arrays, parameters: Mapping[str, Mapping[str, Tensor]]) -> None:
        self._arrays, self._parameters = arrays, parameters
        self._tensors = [tensor for roles in parameters.values() for tensor in roles.values()]
        self._views: Neutral = {}
        self._addresses: list[int] = []

    def read(self) -> Neutral:
        addresses = [tensor.data_ptr() if tensor.is_contiguous() else 0 for tensor in self._tensors]
        if addresses != self._addresses or 0 in addresses:  # flattening copies a tensor that is not contiguous
            neutral, self._addresses = self._arrays.neutral, addresses
            self._views = {
                name: {role: neutral(p) for role, p in roles.items()} for name, roles in self._parameters.items()
            }
        return self._views

    def write(self, changes: Neutral) -> None:
        for name, roles in changes.items():
            for role, value in roles.items():
                self._arrays.write(self._parameters[name][role], value)


def arrays_for(parameter: Tensor) -> Arrays:
    """NumPy views where they exist: a rule is many small operations, and each costs torch several times as much."""
    return NUMPY if parameter.is_cpu and parameter.dtype in (torch.float32, torch.float64) else TORCH


def map_arrays(function: Callable[[Array], object], tree: Any) -> Any:
    if isinstance(tree, (np.ndarray, np.generic, Tensor)):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_arrays(function, value) for key, value in tree.items()}
    if isinstance(tree, (list, tuple)):
        return getattr(tree, "_make", type(tree))(map_arrays(function, value) for value in tree)
    return tree
