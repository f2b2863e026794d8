"""The reference learner's network, in plain JAX."""

import dataclasses

import jax
import jax.numpy as jnp

from slippery_envs.baselines.activations import LAYER_NORM_EPSILON, find_activation, uses_layer_norm
from slippery_envs.baselines.diagnostics import Trace
from slippery_envs.baselines.tree_layers import TreeLayer

Params = list[dict[str, jax.Array]]  # layer by layer, the output layer last


@dataclasses.dataclass(frozen=True)
class MLP:
    """`hidden` counts each layer's outputs, so CReLU and Fourier features have half as many units."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "swish"
    normalisation: str = "none"

    def init(self, key: jax.Array) -> Params:
        activation = find_activation(self.activation)
        units = [*map(activation.units, self.hidden), self.outputs]
        params = []
        for index, (layer, shape) in enumerate(
            zip(self.layers(), zip([self.inputs, *self.hidden], units, strict=True), strict=True)
        ):
            weights_key, alpha_key = jax.random.split(jax.random.fold_in(key, index))
            start = {
                "weights": layer.initialiser(weights_key, shape),
                "bias": jnp.zeros(shape[1]),
                "gain": jnp.ones(shape[1]),
                "offset": jnp.zeros(shape[1]),
                "alpha": jax.random.uniform(alpha_key, shape[1:]),
            }
            params.append({role: start[role] for role in layer.paths})
        return params

    def apply(self, params: Params, x: jax.Array) -> tuple[jax.Array, Trace]:
        activation = find_activation(self.activation)
        pre_activations, activations = [], []
        for layer in params[:-1]:
            z = x @ layer["weights"] + layer["bias"]
            if "gain" in layer:
                z = z - z.mean(-1, keepdims=True)
                z = z * jax.lax.rsqrt((z * z).mean(-1, keepdims=True) + LAYER_NORM_EPSILON)
                z = z * layer["gain"] + layer["offset"]
            x = activation(z, layer.get("alpha"))
            pre_activations.append(z)
            activations.append(x)
        return x @ params[-1]["weights"] + params[-1]["bias"], Trace(tuple(pre_activations), tuple(activations))

    def layers(self) -> list[TreeLayer]:
        """The description that `with_rules` takes."""
        activation, has_norm = find_activation(self.activation), uses_layer_norm(self.normalisation)
        last = len(self.hidden)
        hidden = [
            TreeLayer(
                f"{index}/weights",
                f"{index}/bias",
                gain=f"{index}/gain" if has_norm else None,
                offset=f"{index}/offset" if has_norm else None,
                alpha=f"{index}/alpha" if activation.has_alpha else None,
                parts=activation.parts,
            )
            for index in range(last)
        ]
        return [*hidden, TreeLayer(f"{last}/weights", f"{last}/bias")]
