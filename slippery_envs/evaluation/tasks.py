"""Measures of single tasks, in reward per step, since an episode's return straddles boundaries."""

import math
from typing import NamedTuple

import numpy as np

from slippery_envs.envs.catalogue import own_environment
from slippery_envs.envs.changes import physical_values, physics_arguments, task_conditions, values_in
from slippery_envs.evaluation.runs import Recording
from slippery_envs.protocols.protocol import World

RECOVERED_WITHIN = 0.1
MIN_TASKS_FOR_FIFTHS = 10  # a fifth of one task would measure that task's difficulty


class TaskMeasures(NamedTuple):
    """NaN where the protocol has no such measure."""

    task_score: float = np.nan
    plasticity_loss: float = np.nan
    retention: float = np.nan
    recovery_steps: float = np.nan


# The floor is a return and has no value per step, so a seed that stopped counts as worse than any other.
WORST = TaskMeasures(-np.inf, np.inf, -np.inf, np.inf)


def fifth(tasks: int) -> int:
    return math.ceil(tasks / 5)


def task_frictions(world: World) -> list[float] | None:
    """None unless friction is what sets the tasks apart."""
    own = own_environment(world.id)
    options = {**(own.defaults if own else {}), **world.options}
    arguments = physics_arguments(options)
    if options.get("permute") or not (own.robot if own else arguments):
        return None
    values = physical_values(**arguments)
    return [values_in(task, values)["friction"] for task in range(world.tasks)] if set(values) == {"friction"} else None


def pays_by_the_step(recording: Recording) -> bool:
    """Whether, as in CartPole, every step earns the same, so that only the episodes' lengths tell agents apart."""
    rates = np.unique(recording.reward_sums / np.diff(recording.steps, prepend=0))
    return own_environment(recording.header.protocol.world.id) is None and len(rates) == 1 and bool(rates[0])


def task_measures(recording: Recording) -> TaskMeasures:
    world = recording.header.protocol.world
    changes, revisits = changes_and_revisits(world)
    applies = (True, world.tasks >= MIN_TASKS_FOR_FIFTHS, bool(revisits), bool(changes))
    if recording.footer.status != "complete":
        return TaskMeasures(*np.where(applies, WORST, np.nan))

    steps = np.diff(recording.steps, prepend=0).reshape(world.tasks, -1)
    rewards = recording.reward_sums.reshape(world.tasks, -1)
    rates, half = rewards / steps, world.bins_per_task // 2
    scores = rewards[:, half:].sum(axis=1) / steps[:, half:].sum(axis=1)
    size = fifth(world.tasks)
    fifths = scores[world.tasks % size :].reshape(-1, size).mean(axis=1)
    recovered = rates >= (scores - RECOVERED_WITHIN * np.abs(scores))[:, None]
    waits = (steps * (recovered.cumsum(axis=1) == 0)).sum(axis=1)
    measures = (
        scores.mean(),
        fifths.max() - fifths[-1],
        np.mean([rates[task, 0] - rates[earlier, -1] for task, earlier in revisits] or [np.nan]),
        np.mean([waits[task] for task in changes] or [np.nan]),
    )
    return TaskMeasures(*np.where(applies, measures, np.nan))


def changes_and_revisits(world: World) -> tuple[list[int], list[tuple[int, int]]]:
    """The tasks that differ from the one before, and those of them seen earlier, each with its latest visit."""
    kinds = task_conditions(world.id, world.options, world.tasks)
    changes, revisits, latest = [], [], {kinds[0]: 0}
    for task in range(1, world.tasks):
        if kinds[task] != kinds[task - 1]:
            changes.append(task)
            if kinds[task] in latest:
                revisits.append((task, latest[kinds[task]]))
        latest[kinds[task]] = task
    return changes, revisits
