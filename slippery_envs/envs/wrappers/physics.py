"""Scheduled friction, gravity and mass for any MuJoCo environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import mujoco
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from slippery_envs.envs.changes import physical_values, values_in
from slippery_envs.envs.schedule import STEPS_PER_TASK, Frictions, Schedule
from slippery_envs.envs.wrappers.clocks import Clocked, VectorClocked, name_of
from slippery_envs.envs.wrappers.models import Original
from slippery_envs.errors import SlipperyError

Values = dict[str, tuple[float, ...]]


class _Local:
    """The model of an environment in this process, which a reset may replace."""

    def __init__(self, env: gymnasium.Env, values: Values) -> None:
        self._env, self._values, self._model = env, values, None
        _refuse_second_schedule(getattr(env.unwrapped, "schedule", None), values, name_of(env))
        self._find()

    def edit(self, values: dict[str, float]) -> None:
        self._find()
        self._original.edit(self._model, values)
        if physics := getattr(self._env.unwrapped, "physics", None):
            mujoco.mj_step1(self._model, physics.data.ptr)  # DeepMind Control has done half of the next step already

    def _find(self) -> None:
        base: Any = self._env.unwrapped
        # Gymnasium keeps the model on the environment, and DeepMind Control inside its `physics`.
        model = getattr(getattr(base, "physics", base), "model", None)
        model = getattr(model, "ptr", model)
        if not isinstance(model, mujoco.MjModel):
            raise SlipperyError(f"Cannot change the physics of {name_of(self._env)}: it has no MuJoCo model")
        if model is not self._model:
            self._model, self._original = model, Original(model, self._values, name_of(self._env))


class _Remote:
    """The models of subprocesses, which can only be fetched and replaced whole."""

    def __init__(self, env: AsyncVectorEnv, values: Values) -> None:
        self._env, name = env, name_of(env)
        if not all(env.call("has_wrapper_attr", "model")) or not isinstance(env.get_attr("model")[0], mujoco.MjModel):
            raise SlipperyError(
                f"Cannot change the physics of {name} in subprocesses: it has no MuJoCo `model`. If it is of DeepMind "
                f"Control, wrap each copy in ScheduledPhysics, with copies={env.num_envs}."
            )
        if all(env.call("has_wrapper_attr", "schedule")):
            _refuse_second_schedule(env.get_attr("schedule")[0], values, name)
        self._originals = [Original(model, values, name) for model in env.get_attr("model")]
        self._sent: dict[str, float] = {}

    def edit(self, values: dict[str, float]) -> None:
        if values != self._sent:  # too slow to repeat at each reset
            models = list(self._env.get_attr("model"))
            for original, model in zip(self._originals, models, strict=True):
                original.edit(model, values)
            self._env.set_attr("model", models)
            self._sent = values


class _Physics:
    values: Values
    _models: Sequence[_Local | _Remote]
    _current: dict[str, float] = {}

    def enter(self, task: int) -> dict[str, float]:
        if (values := values_in(task, self.values)) != self._current:
            self._current = values
            self.renew()
        return values

    def renew(self) -> None:
        for model in self._models:
            model.edit(self._current)


class ScheduledPhysics(_Physics, Clocked, RecordConstructorArgs):
    """`frictions` are coefficients. `gravities` and `masses` are multiples of the model's own."""

    def __init__(
        self,
        env: gymnasium.Env,
        frictions: Frictions = None,
        *,
        gravities: Sequence[float] | None = None,
        masses: Sequence[float] | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        schedule_seed: int | str | None = None,
        copies: int = 1,
    ) -> None:
        given: Any = {"frictions": frictions, "gravities": gravities, "masses": masses, "schedule_seed": schedule_seed}
        RecordConstructorArgs.__init__(self, **given, steps_per_task=steps_per_task, copies=copies)
        Clocked.__init__(self, env, steps_per_task, copies)
        self.values = physical_values(**given)
        self._models = [_Local(env, self.values)]


class VectorScheduledPhysics(_Physics, VectorClocked):
    """`ScheduledPhysics` for the copies of a Gymnasium vector environment, on one clock."""

    def __init__(
        self,
        env: VectorEnv,
        frictions: Frictions = None,
        *,
        gravities: Sequence[float] | None = None,
        masses: Sequence[float] | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        schedule_seed: int | str | None = None,
    ) -> None:
        super().__init__(env, steps_per_task)
        self.values, base = physical_values(frictions, gravities, masses, schedule_seed), env.unwrapped
        if isinstance(base, SyncVectorEnv):
            self._models = [_Local(copy, self.values) for copy in base.envs]
        elif isinstance(base, AsyncVectorEnv):
            self._models = [_Remote(base, self.values)]
        else:
            raise SlipperyError(f"Cannot change the physics of {name_of(env)}: its copies have no MuJoCo models")


def _refuse_second_schedule(schedule: object, values: Values, name: str) -> None:
    if isinstance(schedule, Schedule) and "friction" in values:
        raise SlipperyError(f"{name} schedules its own friction. Give `frictions` to its constructor.")
