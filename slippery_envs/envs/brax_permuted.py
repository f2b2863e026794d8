"""Permutation for any Brax environment."""

from typing import Any

import jax
import jax.numpy as jnp

from slippery_envs.envs.brax_env import Clock, first_clock, ticked
from slippery_envs.envs.permutations import permuted_parts, permuting
from slippery_envs.envs.quiet_brax import Env, State, Wrapper
from slippery_envs.envs.schedule import MAX_COPIES, STEPS_PER_TASK, checked_task_length, whole_number
from slippery_envs.errors import SlipperyError

Orders = dict[str, jax.Array]


class Permuted(Wrapper):
    """It has its own clock in `info`, which advances by `num_envs` at each step. The orders are data, so a boundary
    compiles nothing. It may stand inside or outside Brax's wrappers."""

    def __init__(
        self,
        env: Env,
        permute: str = "observations",
        positions: int | str | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        num_envs: int = 1,
        schedule_seed: int | str | None = None,
    ) -> None:
        super().__init__(env)
        sizes = {part: _size(env, part) for part in permuted_parts(permute)}
        self.permuting = permuting(sizes, positions, schedule_seed)
        self._parts = {part: getattr(self.permuting, part) for part in sizes}
        self._steps_per_task = checked_task_length(steps_per_task)
        self._num_envs = whole_number("num_envs", num_envs, 1, MAX_COPIES)

    def reset(self, rng: jax.Array) -> State:
        state = self.env.reset(rng)
        clock = first_clock()
        orders = {part: jnp.arange(schedule.size, dtype=jnp.int32) for part, schedule in self._parts.items()}
        own = {"clock": clock, "task": clock["task"], "orders": orders, "inner_keys": dict.fromkeys(state.info)}
        return state.replace(
            info={"task": jnp.zeros(jnp.shape(state.done), jnp.int32)} | state.info | {"permutation": own}
        )

    def start(self, rng: jax.Array, info: dict[str, Any]) -> tuple[Any, jax.Array]:
        joints, observation = self.env.start(rng, info)
        return joints, _reordered(observation, info["permutation"]["orders"].get("observations"))

    def step(self, state: State, action: jax.Array) -> State:
        action, own = jnp.asarray(action), state.info["permutation"]
        if action.shape[-1:] != (self.action_size,):
            raise SlipperyError(f"The action must have the shape {(self.action_size,)}, not {action.shape}")
        inner_keys = own["inner_keys"]
        # Brax's autoreset replays a first observation. If it stands outside, that has to follow the changes.
        replayed = {key: state.info[key] for key in ["first_obs"] if key in state.info and key not in inner_keys}
        orders, replayed = self._catch_up(own["clock"], own["task"], own["orders"], replayed)

        seen = own["orders"].get("observations")
        as_it_was = state.obs if seen is None else _reordered(state.obs, jnp.argsort(seen))  # dropped if never read
        others = {key: value for key, value in state.info.items() if key != "permutation"}  # ours has no batch axis
        state = self.env.step(state.replace(obs=as_it_was, info=others), _reordered(action, orders.get("actions")))

        task, clock = own["clock"]["task"], ticked(own["clock"], self._num_envs, self._steps_per_task)
        info = replayed | {"permutation": own | {"clock": clock, "task": task, "orders": orders}}
        if "task" not in inner_keys:
            info["task"] = jnp.full(jnp.shape(state.done), task)
        if "final_obs" in inner_keys:
            info["final_obs"] = _reordered(state.info["final_obs"], orders.get("observations"))
        return state.replace(obs=_reordered(state.obs, orders.get("observations")), info=state.info | info)

    def _catch_up(self, clock: Clock, task: jax.Array, orders: Orders, replayed: Orders) -> tuple[Orders, Orders]:
        """Cross each boundary between the last step's task and this one's."""

        def cross(before: tuple[jax.Array, Orders, Orders]) -> tuple[jax.Array, Orders, Orders]:
            task, orders, replayed = before
            changes = {part: schedule.change(jnp, task[None] + 1) for part, schedule in self._parts.items()}
            replayed = {key: _reordered(values, changes.get("observations")) for key, values in replayed.items()}
            return task + 1, {part: order[changes[part]] for part, order in orders.items()}, replayed

        return jax.lax.while_loop(lambda now: now[0] < clock["task"], cross, (task, orders, replayed))[1:]


def _reordered(values: jax.Array, order: jax.Array | None) -> jax.Array:
    return values if order is None else values.at[..., order].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _size(env: Env, part: str) -> int:
    size = env.observation_size if part == "observations" else env.action_size
    if not isinstance(size, int):
        raise SlipperyError(f"Cannot permute the {part} of {type(env.unwrapped).__name__}: they are not one vector")
    return size
