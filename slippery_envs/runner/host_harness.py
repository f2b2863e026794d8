"""Runs a JAX agent on a foreign environment, which is stepped on the host between compiled calls."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete

from slippery_envs.envs.hosted import checked_action
from slippery_envs.errors import NonFiniteAction
from slippery_envs.protocols.agent import JaxAgent, Trajectory
from slippery_envs.protocols.protocol import World
from slippery_envs.runner.checkpoints import Arrays, save_checkpoint
from slippery_envs.runner.harness import Harness, RunState
from slippery_envs.runner.recorder import Recorder
from slippery_envs.runner.state_arrays import as_arrays, restore
from slippery_envs.runner.worlds import copy_seeds, env_arrays, env_state, make_vector


class _Seen(NamedTuple):
    obs: Any


class HostHarness(Harness):
    """Seeds run one after the other, and states have no axis for them."""

    engine = "gymnasium"

    def __init__(self, agent: JaxAgent, world: World, restart_at_boundaries: bool = False) -> None:
        super().__init__(agent, world, restart_at_boundaries)
        self._env = make_vector(world)
        space = self._env.single_action_space
        self.action_size = int(space.n) if isinstance(space, Discrete) else space.low.size
        self._for_env = _translator(space)
        self._compiled_begin, self._compiled_act = jax.jit(self._begin), jax.jit(self._act)
        # Donated, so that a replay buffer is not copied at each update.
        self._compiled_update = jax.jit(self._update, donate_argnums=0)
        self._compiled_boundary = jax.jit(self._cross_boundary, donate_argnums=0)

    def try_out(self) -> RunState:
        def everything(state: RunState) -> RunState:
            action, extras = self._act(state, state.env.obs, 0)
            flags = jnp.zeros(self.world.copies, bool)
            step = Trajectory(state.env.obs, action, 1.0 * flags, state.env.obs, flags, flags, extras)
            steps = jax.tree.map(lambda leaf: jnp.repeat(jnp.asarray(leaf)[None], self.agent.rollout_steps, 0), step)
            return self._cross_boundary(self._update(state, steps, state.env.obs))[0]

        jax.eval_shape(everything, jax.eval_shape(self._start, jnp.uint32(0)))
        return jax.eval_shape(self.start, jnp.zeros(1, jnp.uint32))

    def run(self, recorders: Sequence[Recorder], saved: Sequence[Arrays] | None, checkpoint_seconds: float) -> None:
        for index, recorder in enumerate(recorders):
            seed, self._env.clock = recorder.header.seed, 0
            observation = self._env.reset(seed=copy_seeds(seed, self.world.copies))[0]
            if saved is None:
                state = self._compiled_begin(np.uint32(seed), observation)
            else:
                self._env.set_state(env_state(saved[index]))
                state = jax.tree.map(lambda leaf: leaf[0], restore(self.try_out(), [saved[index]]))
            self._run_seed(state, recorder, checkpoint_seconds)

    def policy(self, saved: Arrays) -> Callable[[np.ndarray], Any]:
        act = super().policy(saved)
        return lambda observation: self._for_env(np.asarray(act(observation)))

    def _run_seed(self, state: RunState, recorder: Recorder, checkpoint_seconds: float) -> None:
        last_checkpoint = time.monotonic()
        while not recorder.is_spent:
            task = self._env.clock // self.world.steps_per_task
            state, (rewards, ended, trouble), found = *self._roll_out_and_update(state, None), {}
            if self._env.clock // self.world.steps_per_task > task:
                state, found = self._compiled_boundary(state)
            recorder.add(np.array(rewards), np.array(ended), found.copy)
            if trouble and not recorder.is_spent:
                recorder.finish("diverged", f"{trouble} (step {recorder.clock})")
                return
            if recorder.is_spent or time.monotonic() - last_checkpoint >= checkpoint_seconds:
                one_seed = jax.tree.map(lambda leaf: leaf[None], jax.device_get(state))
                save_checkpoint(recorder, {**as_arrays(one_seed, 0), **env_arrays(self._env)})
                last_checkpoint = time.monotonic()
        recorder.finish("complete")

    def _roll_out_and_update(self, state: RunState, _: None) -> tuple[RunState, Any]:
        """Beside the state: each step's rewards and ends, and what was not finite if the rollout broke off."""
        steps: list[Trajectory] = []
        observation: Any = np.array(state.env.obs)
        dtype, trouble = observation.dtype, ""
        try:
            for index in range(self.agent.rollout_steps):
                action, extras = jax.tree.map(np.asarray, self._compiled_act(state, observation, index))
                after, reward, terminated, truncated, info = self._env.step(self._for_env(action))
                successor = after.astype(dtype)
                for copy in np.flatnonzero(terminated | truncated):
                    successor[copy] = info["final_obs"][copy]
                steps.append(Trajectory(observation, action, reward, successor, terminated, truncated, extras))
                observation = after.astype(dtype)
            state = self._compiled_update(state, jax.tree.map(lambda *leaves: np.array(leaves), *steps), observation)
        except NonFiniteAction as error:
            trouble = str(error)
        return state, ([step.reward for step in steps], [step.terminated | step.truncated for step in steps], trouble)

    def _start(self, seed: jax.Array) -> RunState:
        space = self._env.observation_space
        return self._begin(seed, jnp.zeros(space.shape, jax.dtypes.canonicalize_dtype(space.dtype)))

    def _begin(self, seed: jax.Array, observation: jax.Array) -> RunState:
        agent_key, key = jax.random.split(jax.random.PRNGKey(seed))
        return RunState(self._new_agent(agent_key, _Seen(observation)), _Seen(observation), key)

    def _act(self, state: RunState, observation: jax.Array, index: int) -> tuple[jax.Array, Any]:
        key = jax.random.fold_in(jax.random.split(state.key, 3)[1], index)
        return self._checked_act(state.agent, observation, key)

    def _update(self, state: RunState, steps: Trajectory, observation: jax.Array) -> RunState:
        key, _, update_key = jax.random.split(state.key, 3)
        return RunState(self.agent.update(state.agent, steps, update_key), _Seen(observation), key)


def _translator(space: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A JAX agent gives rows of numbers: for a Box, [-1, 1] spans each range, and for Discrete the largest chooses."""

    def finite(action: np.ndarray) -> np.ndarray:
        return checked_action(action, action.shape)

    if isinstance(space, Discrete):
        return lambda action: space.start + finite(action).argmax(axis=1)
    is_bounded = space.bounded_below & space.bounded_above
    low, high = np.where(is_bounded, space.low, -1.0), np.where(is_bounded, space.high, 1.0)
    middle, reach = (high + low) / 2, (high - low) / 2
    return lambda action: (middle + reach * finite(action).reshape(-1, *space.shape)).clip(space.low, space.high)
