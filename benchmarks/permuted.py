"""The permuted robots against the slippery ones on the same floor, with tasks of the default length."""

from collections.abc import Callable, Iterator

import gymnasium

import slippery_envs
from benchmarks.envs import stepping
from benchmarks.scan import scanned_steps
from benchmarks.timing import Comparison, seconds_per_call

COPIES, STEPS = 256, 50


def sb3_stepping(env_id: str, **arguments: object) -> Callable[[], object]:
    env = slippery_envs.make_sb3(env_id, COPIES, **arguments)
    env.reset()
    actions = env.env.action_space.sample()
    return lambda: env.step(actions)


# Each interface's copies, the steps of a job, and how to make the job.
INTERFACES = {
    "Single `step`": (1, 1, lambda env_id, **given: stepping(gymnasium.make(env_id, **given))),
    "Vector `step`": (COPIES, 1, lambda env_id, **given: stepping(gymnasium.make_vec(env_id, COPIES, **given))),
    "`make_sb3`": (COPIES, 1, sb3_stepping),
    "`make_brax`": (COPIES, STEPS, lambda env_id, **given: scanned_steps(env_id, COPIES, STEPS, "batched", **given)),
}


def measure() -> Iterator[Comparison]:
    for robot in ("Ant", "Humanoid"):
        for interface, (copies, steps, job) in INTERFACES.items():
            jobs = [job(f"{kind}{robot}-v0", frictions=[0.2]) for kind in ("Permuted", "Slippery")]
            rates = [copies * steps / time for time in seconds_per_call(*jobs)]
            yield Comparison(f"{interface}, Permuted{robot}", f"Slippery{robot}", *rates, "steps/s", 0.9)
