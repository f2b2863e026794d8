"""A replay buffer that holds each frame once.

Every copy of the environment has a ring of slots. An episode takes one slot for each frame of its first observation,
and then one for each step: the step's action and reward, and the newest frame that it led to. So any observation is a
run of neighbouring slots. An observation that is no stack is one frame.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from slippery_envs.baselines.offpolicy.pixels import has_channels_last, is_image
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import Trajectory


class Batch(NamedTuple):
    observation: jax.Array
    action: jax.Array
    reward: jax.Array  # the discounted sum over up to `n_steps` steps
    discount: jax.Array  # of the value of `next_observation`: 0 after a termination
    next_observation: jax.Array


class Slots(NamedTuple):
    """The first five have the axes (copy, slot)."""

    frame: jax.Array
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    is_step: jax.Array  # and one whose observation is still whole
    head: jax.Array  # each copy's next slot
    is_fresh: jax.Array  # whether each copy's next step begins an episode
    used: jax.Array  # slots of the fullest ring


@dataclasses.dataclass(frozen=True)
class Replay:
    example: jax.ShapeDtypeStruct  # of one observation
    action_size: int
    copies: int
    size: int  # slots over all copies
    frames: int = 1
    n_steps: int = 1
    discount: float = 0.99

    def __post_init__(self) -> None:
        shape = self.example.shape
        is_stack = bool(shape) and shape[0] % self.frames == 0
        if self.frames > 1 and (not is_stack or (is_image(self.example) and has_channels_last(shape))):
            raise SlipperyError(
                f"Observations of the shape {shape} do not stack {self.frames} frames on their first axis"
            )

    @property
    def ring(self) -> int:
        return self.size // self.copies

    def require_room(self, steps: int) -> None:
        least = (steps * (self.frames + 1) + self.frames) * self.copies
        if self.size < least:
            raise SlipperyError(f"buffer_size must be at least {least}, so that one rollout fits")

    def empty(self) -> Slots:
        def zeros(dtype: jax.typing.DTypeLike, *shape: int) -> jax.Array:
            return jnp.zeros((self.copies, self.ring, *shape), dtype)

        frame = zeros(self.example.dtype, math.prod(self.example.shape) // self.frames)
        steps = zeros(jnp.float32, self.action_size), zeros(jnp.float32), zeros(bool), zeros(bool)
        return Slots(frame, *steps, jnp.zeros(self.copies, int), jnp.ones(self.copies, bool), jnp.zeros((), int))

    def add(self, slots: Slots, steps: Trajectory) -> Slots:
        self.require_room(len(steps.reward))
        ended = steps.terminated | steps.truncated
        is_first = jnp.concatenate([slots.is_fresh[None], ended[:-1]])
        position = slots.head + jnp.cumsum(1 + self.frames * is_first, axis=0) - 1
        copy, stack, head = jnp.arange(self.copies), jnp.arange(self.frames), position[-1] + 1

        def split(observation: jax.Array) -> jax.Array:
            return observation.reshape(*ended.shape, self.frames, -1).astype(slots.frame.dtype)

        own = copy, position % self.ring
        before = (position[..., None] - self.frames + stack) % self.ring
        opening = copy[:, None], jnp.where(is_first[..., None], before, self.ring)  # writes past the ring are dropped
        broken = copy[:, None], (head[:, None] + stack) % self.ring  # the oldest steps have just lost a frame
        frame = slots.frame.at[opening].set(split(steps.observation), mode="drop")
        return Slots(
            frame=frame.at[own].set(split(steps.next_observation)[:, :, -1]),
            action=slots.action.at[own].set(steps.action),
            reward=slots.reward.at[own].set(steps.reward),
            terminated=slots.terminated.at[own].set(steps.terminated),
            is_step=slots.is_step.at[opening].set(False, mode="drop").at[own].set(True).at[broken].set(False),
            head=head % self.ring,
            is_fresh=ended[-1],
            used=jnp.clip(head.max(), slots.used, self.ring),
        )

    def sample(self, slots: Slots, size: int, key: jax.Array) -> Batch:
        """Uniformly, with replacement. A target stops early at an episode's end and at the newest step."""
        copy, slot = self._draw_steps(slots, size, key)

        def run(array: jax.Array, first: jax.Array, length: int) -> jax.Array:
            return array[copy[:, None], (first[:, None] + jnp.arange(length)) % self.ring]

        def observation_before(slot: jax.Array) -> jax.Array:
            return run(slots.frame, slot - self.frames, self.frames).reshape(size, *self.example.shape)

        counts = jnp.cumprod(run(slots.is_step, slot, self.n_steps), axis=1) > 0
        rewards = self.discount ** jnp.arange(self.n_steps) * run(slots.reward, slot, self.n_steps)
        length = counts.sum(1)
        discount = jnp.where(slots.terminated[copy, (slot + length - 1) % self.ring], 0.0, self.discount**length)
        reward = rewards.sum(1, where=counts)
        return Batch(
            observation_before(slot), slots.action[copy, slot], reward, discount, observation_before(slot + length)
        )

    def _draw_steps(self, slots: Slots, size: int, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Draws that miss a step are repeated. An empty buffer gives its first slot."""

        def place(drawn: jax.Array) -> tuple[jax.Array, jax.Array]:
            return drawn % self.copies, drawn // self.copies

        def redraw(carry: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
            drawn, missed, key = carry
            key, draw_key = jax.random.split(key)
            drawn = jnp.where(missed, jax.random.randint(draw_key, (size,), 0, slots.used * self.copies), drawn)
            return drawn, ~slots.is_step[place(drawn)], key

        start = jnp.zeros(size, int), jnp.full(size, slots.used > 0), key
        return place(jax.lax.while_loop(lambda carry: carry[1].any(), redraw, start)[0])
