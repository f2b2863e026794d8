"""Keeping branches cheap under `jax.vmap`."""

import jax


@jax.custom_batching.custom_vmap
def any_copy(flag: jax.Array) -> jax.Array:
    """Whether `flag` holds anywhere, across every enclosing `vmap` too.

    The result is never batched, so a `lax.cond` on it stays a branch and does not become a select that runs both sides.
    """
    return flag.any()


@any_copy.def_vmap
def _any_copy_of_batch(size: int, batched: list[bool], flag: jax.Array) -> tuple[jax.Array, bool]:
    return any_copy(flag), False
