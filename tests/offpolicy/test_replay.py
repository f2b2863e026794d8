"""The buffer against a plain list of everything that was added."""

import collections

import jax
import numpy as np
import pytest

from slippery_envs import SlipperyError
from slippery_envs.baselines.offpolicy.replay import Replay
from slippery_envs.protocols.agent import Trajectory

COPIES, ROLLOUT, DISCOUNT = 2, 3, 0.5


def history(frames, steps):
    """Episodes of random length, as (step, copy) arrays. Every frame and every action is a new number."""
    rng, rows = np.random.default_rng(0), []
    stacks = [rng.random((frames, 2), np.float32) for _ in range(COPIES)]
    for step in range(steps):
        for copy, stack in enumerate(stacks):
            after, end = np.concatenate([stack[1:], rng.random((1, 2), np.float32)]), rng.integers(8)
            rows.append((stack, [np.float32(step * COPIES + copy)], rng.normal(), after, end == 0, end == 1))
            stacks[copy] = rng.random((frames, 2), np.float32) if end < 2 else after
    columns = map(np.array, zip(*rows, strict=True))
    return Trajectory(*(column.reshape(steps, COPIES, *column.shape[1:]) for column in columns), None)


def still_held(steps, now, frames, ring):
    """The steps whose observation lies within the last `ring` frames of their copy."""
    held = set()
    for copy in range(COPIES):
        ended = (steps.terminated | steps.truncated)[:now, copy]
        written = np.cumsum(1 + frames * np.r_[True, ended[:-1]])
        held |= {step * COPIES + copy for step in range(now) if written[-1] - written[step] + frames + 1 <= ring}
    return held


@pytest.mark.parametrize(("frames", "n_steps"), [(1, 1), (3, 3)])
def test_it_gives_back_uniformly_what_was_added(frames, n_steps):
    replay = Replay(jax.ShapeDtypeStruct((frames, 2), np.float32), 1, COPIES, 50, frames, n_steps, DISCOUNT)
    add, sample = jax.jit(replay.add), jax.jit(replay.sample, static_argnums=1)
    steps, slots = history(frames, 60), jax.jit(replay.empty)()
    for now in range(ROLLOUT, 61, ROLLOUT):
        slots = add(slots, Trajectory(*(part[now - ROLLOUT : now] for part in steps[:-1]), None))
        batch = jax.device_get(sample(slots, 10_000, np.uint32([0, now])))
        counts = collections.Counter(batch.action[:, 0].astype(int).tolist())
        assert counts.keys() == still_held(steps, now, frames, 25)
        assert list(counts.values()) == pytest.approx([10_000 / len(counts)] * len(counts), rel=0.3)
        for number, row in zip(*np.unique(batch.action.astype(int), return_index=True), strict=True):
            first, copy = divmod(number, COPIES)
            reward, discount = 0, 1
            for last in range(first, min(first + n_steps, now)):
                reward, discount = reward + discount * steps.reward[last, copy], discount * DISCOUNT
                if steps.terminated[last, copy] or steps.truncated[last, copy]:
                    break
            assert np.array_equal(batch.observation[row], steps.observation[first, copy])
            assert np.array_equal(batch.next_observation[row], steps.next_observation[last, copy])
            assert batch.reward[row] == pytest.approx(reward, abs=1e-6)
            assert batch.discount[row] == (0 if steps.terminated[last, copy] else discount)


def test_a_stack_of_three_images_takes_the_room_of_one():
    replay = Replay(jax.ShapeDtypeStruct((3, 84, 84, 3), np.uint8), 6, 1, 10**6, frames=3)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(jax.eval_shape(replay.empty)))
    assert size == pytest.approx(10**6 * 84 * 84 * 3, rel=0.01)


@pytest.mark.parametrize("shape", [(84, 84, 9), (4, 84, 84, 3)])
def test_what_is_no_stack_on_its_first_axis_is_refused(shape):
    with pytest.raises(SlipperyError, match="do not stack 3 frames"):
        Replay(jax.ShapeDtypeStruct(shape, np.uint8), 1, 1, 100, frames=3)


def test_a_buffer_too_small_for_a_rollout_is_refused():
    replay = Replay(jax.ShapeDtypeStruct((1, 2), np.float32), 1, COPIES, 13)
    with pytest.raises(SlipperyError, match="at least 14"):
        jax.eval_shape(replay.add, jax.eval_shape(replay.empty), history(1, ROLLOUT))
