"""Which friction, or other physical value, holds when."""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from slippery_envs.errors import SlipperyError

# Twenty values evenly spaced in the logarithm over [0.02, 2], slick and grippy in turn, with no trend.
FRICTIONS = (
    *(0.1772, 0.7585, 0.03248, 2.0, 0.08563, 0.3666, 0.02, 1.232, 0.05273, 0.2258),
    *(0.139, 0.5953, 0.02549, 1.570, 0.06720, 0.2877, 0.04138, 0.9666, 0.1091, 0.4671),
)
TUNING_FRICTIONS = (
    *(0.1091, 0.5953, 0.04138, 1.570, 0.139, 0.2877, 0.02549, 0.9666, 0.06720, 0.4671),
    *(0.08563, 0.3666, 0.02, 2.0, 0.05273, 0.2258, 0.1772, 1.232, 0.03248, 0.7585),
)
FRICTION_RANGE = (0.02, 2.0)
STEPS_PER_TASK = 1_024_000
MAX_STEPS_PER_TASK = 10**9  # keeps the clock of the Brax environment within 32 bits
MAX_VALUE = 1000
MAX_COPIES = 2**20

Frictions = Sequence[float] | str | None  # the numbers, "benchmark" or "tuning"


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Task k lasts `steps_per_task` steps, counted over all copies. After the last friction the first returns."""

    frictions: tuple[float, ...]
    steps_per_task: int

    def task(self, clock: int) -> int:
        return clock // self.steps_per_task

    def friction(self, task: int) -> float:
        return self.frictions[task % len(self.frictions)]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    try:
        return msgspec.convert(np.asarray(value).item(), Annotated[int, msgspec.Meta(ge=least, le=most)], strict=False)
    except (msgspec.ValidationError, ValueError):
        raise SlipperyError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}") from None


def friction_schedule(
    frictions: Frictions = None, steps_per_task: int = STEPS_PER_TASK, schedule_seed: int | str | None = None
) -> Schedule:
    """The schedule that the environments' arguments describe."""
    if schedule_seed is not None:
        if frictions is not None:
            raise SlipperyError("Give frictions or schedule_seed, not both")
        is_tuning = isinstance(schedule_seed, str) and schedule_seed == "tuning"
        frictions = "tuning" if is_tuning else _log_uniform(whole_number("schedule_seed", schedule_seed, 0, 2**63 - 1))
    if isinstance(frictions, str | None):
        frictions = {None: FRICTIONS, "benchmark": FRICTIONS, "tuning": TUNING_FRICTIONS}.get(frictions, frictions)
    return Schedule(checked_values("frictions", "friction", frictions), checked_task_length(steps_per_task))


def checked_task_length(steps_per_task: Any) -> int:
    return whole_number("steps_per_task", steps_per_task, 1, MAX_STEPS_PER_TASK)


def _log_uniform(seed: int) -> list[float]:
    # Python promises this generator's stream across versions, and four digits hide the last bit of exp.
    draw = random.Random(seed).random
    low, high = map(math.log, FRICTION_RANGE)
    return [float(f"{math.exp(low + draw() * (high - low)):.4g}") for _ in FRICTIONS]


def checked_values(argument: str, noun: str, given: Any) -> tuple[float, ...]:
    try:
        values = msgspec.convert(np.asarray(given).tolist(), Annotated[tuple[float, ...], msgspec.Meta(min_length=1)])
    except (msgspec.ValidationError, ValueError):
        raise SlipperyError(f"{argument} must be a list of at least one number, not {given!r}") from None
    for value in values:
        if not 0 < value < math.inf:
            raise SlipperyError(f"Each {noun} must be positive and finite, not {value}")
        if value > MAX_VALUE:
            raise SlipperyError(f"A {noun} is at most {MAX_VALUE}, not {value}")
    return values
