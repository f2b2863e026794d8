"""What changes in a world, read from its arguments alone."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from slippery_envs.envs.catalogue import own_environment
from slippery_envs.envs.permutations import Permuting, permuted_parts, permuting
from slippery_envs.envs.schedule import STEPS_PER_TASK, Frictions, Schedule, checked_values, friction_schedule

PHYSICS_ARGUMENTS = ("frictions", "gravities", "masses")


def robot_changes(
    robot: Any,
    frictions: Frictions = None,
    steps_per_task: int = STEPS_PER_TASK,
    schedule_seed: int | str | None = None,
    permute: str | None = None,
    positions: int | str | None = None,
) -> tuple[Schedule, Permuting]:
    """The arguments that all constructors of the robots share."""
    sizes = {"observations": robot.observation_size, "actions": robot.action_size}
    sizes = {part: sizes[part] for part in permuted_parts(permute)}
    friction_seed = None if sizes and frictions is not None else schedule_seed
    return friction_schedule(frictions, steps_per_task, friction_seed), permuting(sizes, positions, schedule_seed)


def physical_values(
    frictions: Frictions = None,
    gravities: Sequence[float] | None = None,
    masses: Sequence[float] | None = None,
    schedule_seed: int | str | None = None,
) -> dict[str, tuple[float, ...]]:
    """Each quantity's values, task by task. With no argument they are the benchmark's frictions."""
    factors = {"gravity": ("gravities", gravities), "mass": ("masses", masses)}
    values = {noun: checked_values(name, noun, given) for noun, (name, given) in factors.items() if given is not None}
    if frictions is not None or schedule_seed is not None or not values:
        values["friction"] = friction_schedule(frictions, schedule_seed=schedule_seed).frictions
    return values


def values_in(task: int, values: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {quantity: series[task % len(series)] for quantity, series in values.items()}


def physics_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a world's options that are about its physics. Where it permutes, its seed is the permutations'."""
    names = [*PHYSICS_ARGUMENTS, *([] if options.get("permute") else ["schedule_seed"])]
    return {name: options[name] for name in names if options.get(name) is not None}


def task_conditions(env_id: str, options: Mapping[str, Any], tasks: int) -> list[Hashable]:
    """Something for each task, equal where the world is the same. It imports and makes no environment."""
    own = own_environment(env_id)
    options = {**(own.defaults if own else {}), **options}
    if options.get("permute") or (own and not own.robot):
        return list(range(tasks))
    arguments = physics_arguments(options)
    values = physical_values(**arguments) if arguments or own else {}
    return [tuple(values_in(task, values).values()) for task in range(tasks)]
