"""Where a network's layers lie in a JAX parameter tree."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from slippery_envs.baselines.wiring import Link, Neutral, Wiring
from slippery_envs.errors import SlipperyError

ROLES = ("weights", "bias", "gain", "offset", "alpha")


@dataclasses.dataclass(frozen=True)
class TreeLayer:
    """A dense or convolutional layer, by the paths of its arrays, such as "params/Dense_0/kernel".

    Weights have the units on their last axis and the inputs on the one before, as in Flax and Haiku.
    """

    weights: str
    bias: str | None = None
    gain: str | None = None  # of the normalisation that follows
    offset: str | None = None
    alpha: str | None = None  # AdaLin's
    parts: int = 1  # outputs of each unit: 2 under CReLU and Fourier features
    initialiser: Callable[..., jax.Array] = dataclasses.field(default_factory=jax.nn.initializers.lecun_normal)
    source: str | tuple[Link, ...] | None = None  # `weights` of the layer it reads; () the input; None the last listed

    @property
    def paths(self) -> dict[str, str]:
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}


def path_name(path: jax.tree_util.KeyPath) -> str:
    # Flax NNX boxes each array in a variable, whose one attribute is no part of the name.
    boxed = path[-1:] == (jax.tree_util.GetAttrKey("value"),)
    return jax.tree_util.keystr(path[:-1] if boxed else path, simple=True, separator="/")


def by_path(tree: Any) -> dict[str, jax.Array]:
    return {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def neutral(array: jax.Array) -> jax.Array:
    return array.reshape(-1, array.shape[-1]).T if array.ndim > 1 else array


def native(array: jax.Array, like: jax.Array) -> jax.Array:
    return array.T.reshape(like.shape).astype(like.dtype)


def read(layers: Sequence[TreeLayer], tree: Any) -> Neutral:
    """A tree shaped like the parameters, in the neutral layout. A layer is named by the path of its weights."""
    leaves = {path: jax.numpy.asarray(leaf) for path, leaf in by_path(tree).items()}
    return {layer.weights: {role: neutral(leaves[path]) for role, path in layer.paths.items()} for layer in layers}


def merge(layers: Sequence[TreeLayer], changes: Neutral, combine: Callable[..., jax.Array], *trees: Any) -> Any:
    """The first tree, with `combine(change, *leaves)` wherever there is a change."""
    paths = {layer.weights: layer.paths for layer in layers}
    changed = {paths[name][role]: value for name, roles in changes.items() for role, value in roles.items()}

    def visit(path: jax.tree_util.KeyPath, *leaves: jax.Array) -> jax.Array:
        name = path_name(path)
        return combine(native(changed[name], leaves[0]), *leaves) if name in changed else leaves[0]

    return jax.tree.map_with_path(visit, *trees)


def wire(layers: Sequence[TreeLayer], params: Any) -> Wiring:
    """Check the layers against the parameters and link them."""
    shapes = {path: leaf.shape for path, leaf in by_path(params).items()}
    listed = [path for layer in layers for path in layer.paths.values()]
    for layer in layers:
        for role, path in layer.paths.items():
            if path not in shapes:
                raise SlipperyError(f"The parameters have no {path!r}. They have: {', '.join(shapes)}.")
            if listed.count(path) > 1:
                raise SlipperyError(f"{path} is listed twice.")
            if len(shapes[path]) < 2 if role == "weights" else shapes[path] != shapes[layer.weights][-1:]:
                raise SlipperyError(
                    f"{path} has shape {shapes[path]}, which does not fit as {role} of {layer.weights}."
                )
    for path, shape in shapes.items():
        if path not in listed and math.prod(shape[:-1]) > 1:
            raise SlipperyError(f"{path} belongs to none of the layers, so the rules would miss it. List it.")

    inputs: dict[str, tuple[Link, ...]] = {}
    earlier: dict[str, TreeLayer] = {}
    for layer in layers:
        source = next(reversed(earlier), ()) if layer.source is None else layer.source
        if isinstance(source, str):
            if source not in earlier:
                raise SlipperyError(f"{layer.weights} reads {source!r}, which is not the weights of an earlier layer.")
            source = (_whole_link(earlier[source], layer, shapes),)
        inputs[layer.weights], earlier[layer.weights] = source, layer
    return Wiring(inputs)


def _whole_link(source: TreeLayer, reader: TreeLayer, shapes: dict[str, tuple[int, ...]]) -> Link:
    given, taken = shapes[source.weights], shapes[reader.weights]
    outputs = source.parts * given[-1]
    is_flattened = len(given) > 2 and len(taken) == 2
    if taken[-2] % outputs if is_flattened else taken[-2] != outputs:
        raise SlipperyError(
            f"{reader.weights} takes {taken[-2]} inputs, but {source.weights} gives {outputs}. "
            "List the layers from input to output, or name the `source` of each."
        )
    return Link(source.weights, 0, (math.prod(taken[:-1]) // outputs, source.parts, given[-1], 1))
