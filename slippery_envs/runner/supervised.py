"""Runs a JAX agent on a data set. The host deals the images of one bin, and a compiled scan answers and learns."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from slippery_envs.envs.mnist_files import CLASSES
from slippery_envs.envs.mnist_lessons import Examples, as_observation, new_deck
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import JaxAgent
from slippery_envs.protocols.classifier_settings import Answered
from slippery_envs.protocols.protocol import World
from slippery_envs.runner.checkpoints import Arrays
from slippery_envs.runner.harness import Chunk, Harness, Outcome, RunState, mapped
from slippery_envs.runner.worlds import copy_seeds, make_vector

MOST_IMAGES_IN_A_CHUNK = 2**14


class Student(NamedTuple):
    """All of the world that a checkpoint needs, since the seed and the clock decide the images."""

    obs: jax.Array  # a batch of the first task, for `init`
    seed: jax.Array


class SupervisedHarness(Harness):
    """Chunks end with bins, so tests, diagnostics and restarts come at the very step at which they are due."""

    engine, action_size = "scan", CLASSES
    agent: Any  # its `update` takes what it answered in the place of a trajectory

    def __init__(self, agent: JaxAgent, world: World, restart_at_boundaries: bool = False) -> None:
        super().__init__(agent, world, restart_at_boundaries)
        self.lessons = make_vector(world).lessons
        self._rollout = agent.rollout_steps * world.copies
        if self.lessons.test_split and any(world.bin_end(index) % self._rollout for index in range(world.bins)):
            raise SlipperyError(
                f"Each bin ends in a test, so rollout_steps must divide it, unlike {agent.rollout_steps}"
            )
        self._count_right = jax.jit(jax.vmap(self._right_answers, (0, None)))
        self._test = functools.lru_cache(1)(lambda task: jax.device_put(self.lessons.test(task)))

    def try_out(self) -> RunState:
        state = jax.eval_shape(self.start, jnp.zeros(1, jnp.uint32))
        jax.eval_shape(self.advance, (state, self._examples([0], 0, 1)))
        jax.eval_shape(self._end_task, state)
        if self.lessons.test_split:
            jax.eval_shape(self._count_right, state, self._test(0))
        return state

    def policy(self, saved: Arrays) -> Callable[[np.ndarray], jax.Array]:
        scores = super().policy(saved)
        return lambda observation: scores(observation).argmax(axis=-1)

    def _chunks(self, state: RunState, first_clock: int) -> Iterator[Chunk]:
        world, clock = self.world, first_clock
        decks = [new_deck(copy_seeds(seed, world.copies)) for seed in state.env.seed.tolist()]
        for end in map(world.bin_end, itertools.count()):
            while clock < end:
                rollouts = -(-min(end - clock, MOST_IMAGES_IN_A_CHUNK) // self._rollout)
                state, outcome = self.advance((state, self._examples(decks, clock, rollouts)))
                before, clock = clock, clock + rollouts * self._rollout
                chunk = Chunk(state, outcome, {})
                if self.lessons.test_split and clock >= end:
                    test = self._test(self.lessons.task(end - world.copies))
                    chunk = chunk._replace(tested=len(test.labels), right=self._count_right(state, test))
                if self.lessons.task(clock) > self.lessons.task(before):
                    state, diagnostics = self._end_task(state)
                    chunk = chunk._replace(state=state, diagnostics=diagnostics)
                yield chunk

    def _examples(self, decks: list[int], clock: int, rollouts: int) -> Examples:
        """With the axes (seed, rollout, step, copy)."""
        copies, count = self.world.copies, rollouts * self._rollout
        numbers = np.stack([self.lessons.deal(deck, clock, count) for deck in decks]).reshape(len(decks), -1, copies)
        tasks = self.lessons.task(np.arange(clock, clock + count, copies))
        parts = [self.lessons.examples(numbers[:, tasks == task], task) for task in np.unique(tasks).tolist()]
        images, labels = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        shape = (len(decks), rollouts, self.agent.rollout_steps, copies)
        return Examples(images.reshape(*shape, -1), labels.reshape(shape).astype(np.int32))

    def _start(self, seed: jax.Array) -> RunState:
        agent_key, key = jax.random.split(jax.random.PRNGKey(seed))
        images = self.lessons.examples(self.lessons.deal(0, 0, self.world.copies), 0).images
        student = Student(jnp.asarray(as_observation(images)), seed)
        return RunState(self._new_agent(agent_key, student), student, key)

    def _advance(self, given: Any) -> tuple[RunState, Outcome]:
        state, examples = given
        # All keys at once: drawing them inside the scan would cost as much as a small network's step.
        keys = jax.random.split(state.key, (len(examples.labels) + 1, self.agent.rollout_steps + 1))
        state, outcome = jax.lax.scan(self._roll_out_and_update, state._replace(key=keys[0, 0]), (examples, keys[1:]))
        return state, jax.tree.map(jnp.concatenate, outcome)

    def _roll_out_and_update(self, state: RunState, given: Any) -> tuple[RunState, Outcome]:
        (images, labels), keys = given
        observation = as_observation(images)
        scores, extras = mapped(lambda step: self._scores(state.agent, *step), (observation, keys[1:]))
        reward = (scores.argmax(axis=-1) == labels).astype(jnp.float32)
        agent = self.agent.update(state.agent, Answered(observation, scores, reward, labels, extras), keys[0])
        outcome = Outcome(reward, jnp.ones(labels.shape, bool), jnp.isfinite(scores).all(axis=(1, 2)))
        return state._replace(agent=agent), outcome

    def _scores(self, agent: Any, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, Any]:
        scores, extras = self.agent.act(agent, observation, key)
        if scores.shape != (expected := (len(observation), CLASSES)):
            raise SlipperyError(f"The agent's `act` must score each class: the shape {expected}, not {scores.shape}")
        return scores, extras

    def _right_answers(self, state: RunState, test: Examples) -> jax.Array:
        scores, _ = self._scores(state.agent, as_observation(test.images), jax.random.fold_in(state.key, 2**31))
        return jnp.sum((scores.argmax(axis=-1) == test.labels) & jnp.isfinite(scores).all(axis=-1))
