"""The policy's and the critics' networks, and what their outputs mean."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from slippery_envs.baselines.activations import LAYER_NORM_EPSILON
from slippery_envs.baselines.diagnostics import Trace
from slippery_envs.baselines.mlp import MLP, Params
from slippery_envs.baselines.tree_layers import TreeLayer
from slippery_envs.baselines.wiring import Link

LOG_DEVIATION_RANGE = (-20.0, 2.0)
_PROJECTION = TreeLayer("0/weights", "0/bias", gain="0/gain", offset="0/offset")


def init_projection(key: jax.Array, inputs: int, features: int) -> dict[str, jax.Array]:
    return {
        "weights": _PROJECTION.initialiser(key, (inputs, features)),
        "bias": jnp.zeros(features),
        "gain": jnp.ones(features),
        "offset": jnp.zeros(features),
    }


def project(layer: dict[str, jax.Array], x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """tanh(LayerNorm(W x + b)), and its pre-activation."""
    z = jax.nn.standardize(x @ layer["weights"] + layer["bias"], epsilon=LAYER_NORM_EPSILON)
    z = z * layer["gain"] + layer["offset"]
    return jnp.tanh(z), z


@dataclasses.dataclass(frozen=True)
class Network:
    """An MLP on a state and, in a critic, an action. Unless `features` is 0 a first layer projects the state."""

    inputs: int
    features: int
    body: MLP

    def init(self, key: jax.Array) -> Params:
        if not self.features:
            return self.body.init(key)
        projection_key, body_key = jax.random.split(key)
        return [init_projection(projection_key, self.inputs, self.features), *self.body.init(body_key)]

    def apply(self, params: Params, state: jax.Array, *action: jax.Array) -> tuple[jax.Array, Trace]:
        if not self.features:
            return self.body.apply(params, jnp.concatenate([state, *action], -1))
        projected, z = project(params[0], state)
        output, trace = self.body.apply(params[1:], jnp.concatenate([projected, *action], -1))
        return output, Trace((z, *trace.pre_activations), (projected, *trace.activations))

    def layers(self) -> list[TreeLayer]:
        if not self.features:
            return self.body.layers()
        first, *rest = (
            dataclasses.replace(layer, **{role: f"{index}/{role}" for role in layer.paths})  # type: ignore[arg-type]
            for index, layer in enumerate(self.body.layers(), 1)
        )
        reads_projection = (Link(_PROJECTION.weights, 0, (1, 1, self.features, 1)),)
        return [_PROJECTION, dataclasses.replace(first, source=reads_projection), *rest]


def squashed_gaussian(output: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The action tanh(mean + deviation noise), and its log-density."""
    mean, log_deviation = jnp.split(output, 2, axis=-1)
    log_deviation = jnp.clip(log_deviation, *LOG_DEVIATION_RANGE)
    raw = mean + jnp.exp(log_deviation) * noise
    action = jnp.tanh(raw)
    log_slope = 2 * (jnp.log1p(abs(action)) - abs(raw))  # log(1 - tanh^2), exact also where tanh rounds to 1
    return action, jnp.sum(-0.5 * noise**2 - log_deviation - 0.5 * math.log(2 * math.pi) - log_slope, axis=-1)


def attend(query: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """Q* = sum_j softmax_j(<z, z_j> / sqrt d) Q_j. Keys and values have the critics on their first axis."""
    weights = jax.nn.softmax((query * keys).sum(-1) / math.sqrt(query.shape[-1]), axis=0)
    return (weights * values).sum(0)
