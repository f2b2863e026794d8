"""Reading the layers and activations of a Flax Linen module."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from slippery_envs.baselines.diagnostics import Trace
from slippery_envs.baselines.probing import Span, probe, unreadable
from slippery_envs.baselines.tree_layers import TreeLayer, by_path
from slippery_envs.baselines.wiring import Link
from slippery_envs.errors import SlipperyError

LAYERS = (nn.Dense, nn.Conv)
NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm)

Tap = Callable[[str, nn.Module, jax.Array, jax.Array], jax.Array]  # (name, module, input, output) -> output


class FlaxNetwork:
    """Finds `layers` for `with_rules` by running the module on example inputs.

    `params` is what you optimise: all that `module.init` returns, or its "params".
    """

    def __init__(self, module: nn.Module, params: Any, *example: Any, **options: Any) -> None:
        self._module, self._has_collections = module, "params" in params
        self._shapes = {path: leaf.shape for path, leaf in by_path(params).items()}
        modules: dict[str, nn.Module] = {}
        units: dict[str, int] = {}

        def meet(name: str, module: nn.Module, x: jax.Array, y: jax.Array) -> jax.Array:
            modules[name], units[name] = module, y.shape[-1]
            return y

        def experiment(values: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
            inputs: dict[str, list[np.ndarray]] = {name: [] for name in values}

            def hold(name: str, module: nn.Module, x: jax.Array, y: jax.Array) -> jax.Array:
                inputs[name].append(np.asarray(x))
                return jnp.broadcast_to(values[name].astype(y.dtype), y.shape)

            self._run(hold, params, *example, **options)
            return inputs

        self._run(meet, params, *example, **options)
        if not modules:
            raise SlipperyError(f"{type(module).__name__} calls no Dense or Conv layer.")
        self._found = probe(units, {name for name in modules if isinstance(modules[name], NORMS)}, experiment)
        self.layers = [self._layer(name, modules[name]) for name in self._found.inputs]

    def apply(self, params: Any, *inputs: Any, **options: Any) -> tuple[Any, Trace]:
        """Like `module.apply`, and also the hidden layers' trace. `trace.activations` is what the optimiser takes."""
        pre_activations: dict[str, jax.Array] = {}
        activations: dict[str, jax.Array] = {}

        def keep(name: str, module: nn.Module, x: jax.Array, y: jax.Array) -> jax.Array:
            owner = self._found.owners.get(name, name)
            if name == owner or x is pre_activations[owner]:
                pre_activations[owner] = y
            for span in self._found.inputs.get(name, ()):
                width = self._link(name, span).parts * span.units
                activations.setdefault(span.source, span.activations(x).reshape(-1, width))
            return y

        output = self._run(keep, params, *inputs, **options)
        hidden = [name for name in self._found.inputs if name in activations]
        return output, Trace([pre_activations[name] for name in hidden], [activations[name] for name in hidden])

    def _run(self, tap: Tap, params: Any, *inputs: Any, **options: Any) -> Any:
        def intercept(call: Callable[..., Any], args: tuple, kwargs: dict, context: Any) -> Any:
            module = context.module
            if context.method_name != "__call__":
                return call(*args, **kwargs)
            name = "/".join(("params",) * self._has_collections + module.path)
            if isinstance(module, LAYERS + NORMS) and getattr(module, "feature_group_count", 1) == 1:
                return tap(name, module, args[0], call(*args, **kwargs))
            has_parameters = any(path.rpartition("/")[0] == name for path in self._shapes)
            if has_parameters and type(module).__module__.startswith("flax."):
                raise unreadable(name, f"it is a {type(module).__name__}, not a plain Dense, Conv or LayerNorm")
            return call(*args, **kwargs)

        with nn.intercept_methods(intercept):
            return self._module.apply(params if self._has_collections else {"params": params}, *inputs, **options)

    def _layer(self, name: str, module: nn.Module) -> TreeLayer:
        norms = [follower for follower, owner in self._found.owners.items() if owner == name]
        if len(norms) > 1:
            raise unreadable(name, "two normalisations follow it")
        paths = {"bias": f"{name}/bias"}
        for norm in norms:
            paths |= {"gain": f"{norm}/scale", "offset": f"{norm}/bias"}
        present: dict[str, Any] = {role: path for role, path in paths.items() if path in self._shapes}
        links = tuple(self._link(name, span) for span in self._found.inputs[name])
        return TreeLayer(_kernel(name), initialiser=module.kernel_init, source=links, **present)

    def _link(self, reader: str, span: Span) -> Link:
        *window, channels, _ = self._shapes[_kernel(reader)]
        if window and span.repeats * span.units * span.run != channels:
            raise unreadable(reader, "it is a convolution over several sources")
        if not window and len(self._shapes[_kernel(span.source)]) > 2:  # a flattened image repeats by position
            return Link(_kernel(span.source), span.start, (span.repeats, 1, span.units, span.run))
        return Link(_kernel(span.source), span.start, (math.prod(window), span.repeats, span.units, span.run))


def _kernel(name: str) -> str:
    return f"{name}/kernel".lstrip("/")
