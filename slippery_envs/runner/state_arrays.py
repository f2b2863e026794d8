"""A batch of JAX states as the named arrays of each seed's checkpoint, and back."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from slippery_envs.errors import SlipperyError
from slippery_envs.runner.checkpoints import Arrays


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def as_arrays(state: Any, index: int) -> Arrays:
    return {
        _name(path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)[index]
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def restore(shapes: Any, saved: Sequence[Arrays]) -> Any:
    def leaf(path: jax.tree_util.KeyPath, shape: jax.ShapeDtypeStruct) -> jax.Array:
        if any(_name(path) not in arrays for arrays in saved):
            raise SlipperyError(f"The checkpoint has no {_name(path)}. Delete it to run that seed from its start.")
        stacked = np.stack([arrays[_name(path)] for arrays in saved])
        return (
            jax.random.wrap_key_data(jnp.asarray(stacked)) if _is_key(shape) else jnp.asarray(stacked.view(shape.dtype))
        )

    return jax.tree.map_with_path(leaf, shapes)
