"""Runs a JAX agent in compiled chunks. It never holds the environment, its clock or its task."""

import abc
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import JaxAgent
from slippery_envs.protocols.protocol import World
from slippery_envs.runner.checkpoints import Arrays, save_checkpoint
from slippery_envs.runner.recorder import Recorder, Test
from slippery_envs.runner.state_arrays import as_arrays, restore

STEPS_PER_CHUNK = 2048  # at least, so that the host's share stays small however short the rollouts are


class RunState(NamedTuple):
    agent: Any
    env: Any
    key: jax.Array


class Outcome(NamedTuple):
    reward: jax.Array
    ended: jax.Array
    is_finite: jax.Array  # by step


class Chunk(NamedTuple):
    state: RunState
    outcome: Outcome
    diagnostics: dict[str, jax.Array]
    tested: int = 0  # held-out images that the agent was given at the chunk's end
    right: jax.Array | None = None  # how many of them it knew


class Harness(abc.ABC):
    """Several seeds run as one batch. Every array of a state has the seeds on its first axis."""

    engine: str
    action_size: int

    def __init__(self, agent: JaxAgent, world: World, restart_at_boundaries: bool = False) -> None:
        if not isinstance(agent.rollout_steps, int) or agent.rollout_steps < 1:
            raise SlipperyError(f"The agent's rollout_steps must be a whole number, not {agent.rollout_steps!r}")
        self.agent, self.world, self._restarts = agent, world, restart_at_boundaries
        self._updates = -(-STEPS_PER_CHUNK // (agent.rollout_steps * world.copies))
        self.chunk_steps = self._updates * agent.rollout_steps * world.copies
        self.start, self.advance, self._end_task = map(_over_seeds, (self._start, self._advance, self._cross_boundary))

    def try_out(self) -> RunState:
        """Trace all of the agent, so that its mistakes show before a run begins. Gives the shapes of a seed's state."""
        state = jax.eval_shape(self.start, jnp.zeros(1, jnp.uint32))
        jax.eval_shape(self.advance, state)
        jax.eval_shape(self._end_task, state)
        return state

    def run(self, recorders: Sequence[Recorder], saved: Sequence[Arrays] | None, checkpoint_seconds: float) -> None:
        """Run seeds that stand at the same step to their end."""
        seeds = jnp.array([recorder.header.seed for recorder in recorders], jnp.uint32)
        state = self.start(seeds) if saved is None else restore(jax.eval_shape(self.start, seeds), saved)
        last_checkpoint = time.monotonic()
        # Staying one chunk ahead keeps the device busy while the host writes.
        for chunk, _ in itertools.pairwise(self._chunks(state, recorders[0].clock)):
            outcome, diagnostics, right = jax.device_get((chunk.outcome, chunk.diagnostics, chunk.right))
            is_due = time.monotonic() - last_checkpoint >= checkpoint_seconds
            for index, recorder in enumerate(recorders):
                if recorder.is_finished:
                    continue
                finite = int(np.logical_and.accumulate(outcome.is_finite[index]).sum())
                own = {name: values[index] for name, values in diagnostics.items()}
                test = None if right is None else functools.partial(Test, chunk.tested, int(right[index]))
                recorder.add(outcome.reward[index, :finite], outcome.ended[index, :finite], own.copy, test)
                if not recorder.is_spent and finite < outcome.is_finite.shape[1]:
                    recorder.finish("diverged", f"an action or a reward was not finite at step {recorder.clock}")
                elif recorder.is_spent or is_due:
                    save_checkpoint(recorder, as_arrays(chunk.state, index))
                    if recorder.is_spent:
                        recorder.finish("complete")
            if is_due:
                last_checkpoint = time.monotonic()
            if all(recorder.is_finished for recorder in recorders):
                return

    def first_arrays(self, seed: int) -> Arrays:
        """What a checkpoint at step 0 would hold."""
        return as_arrays(self.start(jnp.array([seed], jnp.uint32)), 0)

    def policy(self, saved: Arrays) -> Callable[[np.ndarray], jax.Array]:
        """The checkpoint's agent, as a function from a batch of observations to actions."""
        agent = jax.tree.map(lambda leaf: leaf[0], restore(self.try_out(), [saved]).agent)
        act, calls = jax.jit(self.agent.act), itertools.count()
        return lambda observation: act(agent, observation, jax.random.PRNGKey(next(calls)))[0]

    def _chunks(self, state: RunState, first_clock: int) -> Iterator[Chunk]:
        for clock in itertools.count(first_clock, self.chunk_steps):
            (state, outcome), diagnostics = self.advance(state), {}
            if (clock + self.chunk_steps) // self.world.steps_per_task > clock // self.world.steps_per_task:
                state, diagnostics = self._end_task(state)
            yield Chunk(state, outcome, diagnostics)

    @abc.abstractmethod
    def _start(self, seed: jax.Array) -> RunState:
        """One seed's first state. Its `env` has the observations as `obs`."""

    @abc.abstractmethod
    def _roll_out_and_update(self, state: RunState, _: None) -> tuple[RunState, Outcome]: ...

    def _new_agent(self, key: jax.Array, env: Any) -> Any:
        state = self.agent.init(key, env.obs, self.action_size)
        # Python numbers become arrays of a fixed type, as they are when they come back from a checkpoint.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)

    def _checked_act(self, agent: Any, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, Any]:
        action, extras = self.agent.act(agent, observation, key)
        if action.shape != (expected := (self.world.copies, self.action_size)):
            raise SlipperyError(f"The agent's `act` must give actions of the shape {expected}, not {action.shape}")
        return action, extras

    def _advance(self, state: RunState) -> tuple[RunState, Outcome]:
        state, outcome = jax.lax.scan(self._roll_out_and_update, state, length=self._updates)
        return state, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), outcome)

    def _cross_boundary(self, state: RunState) -> tuple[RunState, dict[str, jax.Array]]:
        agent, found = self.agent.diagnose(state.agent) if hasattr(self.agent, "diagnose") else (state.agent, {})
        if not self._restarts:
            return state._replace(agent=agent), found
        key, agent_key = jax.random.split(state.key)
        return RunState(self._new_agent(agent_key, state.env), state.env, key), found


def mapped(function: Any, argument: Any) -> Any:
    """`function` over the first axis of `argument`."""
    if len(jax.tree.leaves(argument)[0]) > 1:
        return jax.vmap(function)(argument)
    # A batch of one would turn plain matrix products and branches into slower kinds.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(jax.tree.map(lambda x: x[0], argument)))


def _over_seeds(function: Any) -> Any:
    return jax.jit(lambda argument: mapped(function, argument))
