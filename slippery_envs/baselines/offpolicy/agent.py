"""SAC as a JAX agent: the reference learner of the off-policy protocols."""

import dataclasses
import fractions
import math
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from slippery_envs.baselines.offpolicy import readings
from slippery_envs.baselines.offpolicy.replay import Batch, Replay, Slots
from slippery_envs.baselines.offpolicy.sac import Critics, SoftActorCritic
from slippery_envs.baselines.offpolicy.team import Team, TeamState
from slippery_envs.baselines.rule import Rule
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import Trajectory
from slippery_envs.protocols.protocol import World
from slippery_envs.protocols.sac_settings import SACSettings


class SACState(NamedTuple):
    team: TeamState
    slots: Slots
    rollouts: jax.Array
    owed: jax.Array  # the part of a gradient step that is carried forward, as a numerator
    memory: readings.Memory


class Pace(NamedTuple):
    steps: int  # of a rollout, over all copies
    warmup_rollouts: int
    updates: fractions.Fraction  # after each later rollout


@dataclasses.dataclass(kw_only=True)
class SACAgent:
    """A method is a subclass, whose further fields are its settings. They are checked against their annotations."""

    learner: SACSettings
    rules: Sequence[Rule] = ()
    world: World | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.learner, SACSettings):
            raise SlipperyError(f'{type(self).__name__} is built on SAC: its entry needs [learner] with kind = "sac"')
        for name, shape in self.settings().items():
            value = getattr(self, name)
            try:
                setattr(self, name, msgspec.convert(value.item() if isinstance(value, np.generic) else value, shape))
            except msgspec.ValidationError as error:
                choices = typing.get_args(shape) if typing.get_origin(shape) is typing.Literal else None
                advice = f"; choose from {choices}" if choices else ""
                raise SlipperyError(f"{name} = {value!r}: {error}{advice}") from None

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """The method's own, with their types."""
        hints = typing.get_type_hints(cls, include_extras=True)
        return {name: shape for name, shape in hints.items() if name not in SACAgent.__dataclass_fields__}

    def critics(self) -> Critics:
        return Critics()

    def turns(self) -> dict[str, Any]:
        """The settings of the `Team`."""
        return {}

    def team(self, example: jax.ShapeDtypeStruct, action_size: int) -> Team:
        return Team(SoftActorCritic(self.learner, self.rules, self.critics(), example, action_size), **self.turns())

    @property
    def rollout_steps(self) -> int:
        return self.learner.rollout_steps

    @property
    def reset_steps(self) -> tuple[int, ...]:
        """The environment steps after which an agent is reset."""
        period = self.turns().get("reset_period")
        if period is None or self.world is None:
            return ()
        pace = self._pace(self.world.copies)
        rollouts = math.ceil(self.world.budget / pace.steps) - pace.warmup_rollouts - 1  # none follows the last
        every = max(period / pace.updates, fractions.Fraction(1))  # a round ends in at most one reset
        due = (math.ceil(reset * every) for reset in range(1, math.floor(rollouts / every) + 1))
        return tuple((pace.warmup_rollouts + rollout) * pace.steps for rollout in due)

    def init(self, key: jax.Array, observation: jax.Array, action_size: int) -> SACState:
        settings, copies, size = self.learner, len(observation), self.learner.buffer_size
        if self.world is not None:  # no more room than the run could fill
            size = min(size, (self.world.budget + 2 * self._pace(copies).steps) * (settings.frames + 1))
        example = jax.ShapeDtypeStruct(observation.shape[1:], observation.dtype)
        self._team = self.team(example, action_size)
        self._replay = Replay(example, action_size, copies, size, settings.frames, settings.n_steps, settings.discount)
        self._replay.require_room(self.rollout_steps)
        team, slots = self._team.init(key), self._replay.empty()
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._sample_to_diagnose, slots, key))
        memory = readings.blank_memory(self._team.sac, team.agent(0), blank)
        return SACState(team, slots, jnp.zeros((), int), jnp.zeros((), int), memory)

    def act(self, state: SACState, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        uniform_key, key = jax.random.split(key)
        action = self._team.act(state.team, observation, key)
        uniform = jax.random.uniform(uniform_key, action.shape, minval=-1.0)
        return jnp.where(state.rollouts < self._pace(self._replay.copies).warmup_rollouts, uniform, action), None

    def update(self, state: SACState, trajectory: Trajectory, key: jax.Array) -> SACState:
        slots, pace = self._replay.add(state.slots, trajectory), self._pace(self._replay.copies)
        whole, part = divmod(pace.updates.numerator, pace.updates.denominator)
        learns = state.rollouts >= pace.warmup_rollouts
        carried, owed = jnp.divmod(state.owed + learns * part, pace.updates.denominator)

        def sample(_: jax.Array, key: jax.Array) -> Batch:
            return self._replay.sample(slots, self.learner.batch_size, key)

        team, _ = self._team.train(state.team, sample, learns * whole + carried, key)
        return SACState(team, slots, state.rollouts + 1, owed, state.memory)

    def diagnose(self, state: SACState) -> tuple[SACState, dict[str, jax.Array]]:
        """Of the oldest agent, on a sample of the buffer."""
        sample_key, key = jax.random.split(jax.random.PRNGKey(state.rollouts))
        batch = self._sample_to_diagnose(state.slots, sample_key)
        memory, found = readings.diagnose(self._team.sac, state.team.agent(0), batch, state.memory, key)
        return state._replace(memory=memory), found

    def _sample_to_diagnose(self, slots: Slots, key: jax.Array) -> Batch:
        return self._replay.sample(slots, min(self.learner.batch_size, readings.SAMPLES), key)

    def _pace(self, copies: int) -> Pace:
        steps = self.rollout_steps * copies
        ratio = fractions.Fraction(self.learner.replay_ratio).limit_denominator(10**6)
        return Pace(steps, math.ceil(self.learner.warmup_steps / steps), ratio * steps)
