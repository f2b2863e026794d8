"""Gradient steps of each off-policy agent against those of Stable-Baselines3's SAC, on one thread as in a run."""

import functools
import time
from collections.abc import Iterator

from benchmarks.timing import Comparison, seconds_per_call, worker_processes

TARGETS = {64: 5.0, 256: 2.5}  # by the width of the two hidden layers
STEPS_PER_CALL, BATCH, TRANSITIONS = 32, 256, 2000
ALGORITHMS = {"sac": "SAC", "sac-reset": "ResetSAC", "altnet": "AltNet", "rde": "RDE", "cd-cca": "CDCCA"}


def rates(width: int, names: tuple[str, ...] = tuple(ALGORITHMS.values())) -> list[float]:
    """Gradient steps per agent and second, sampling included: Stable-Baselines3's first, then ours."""
    import stable_baselines3

    from slippery_envs import baselines, make_sb3

    arguments = {"batch_size": BATCH, "gradient_steps": STEPS_PER_CALL, "learning_starts": TRANSITIONS, "seed": 0}
    models = [
        algorithm("MlpPolicy", make_sb3("SlipperyAnt-v0"), policy_kwargs={"net_arch": [width] * 2}, **arguments)
        for algorithm in [stable_baselines3.SAC, *(getattr(baselines, name) for name in names)]
    ]
    jobs = [functools.partial(model.learn(TRANSITIONS).train, STEPS_PER_CALL, BATCH) for model in models]
    seconds = seconds_per_call(*jobs, turn=0.5, clock=time.process_time)
    return [STEPS_PER_CALL * getattr(model, "agents", 1) / call for model, call in zip(models, seconds, strict=True)]


def measure() -> Iterator[Comparison]:
    with worker_processes(1) as pool:
        for width, goal in TARGETS.items():
            theirs, *ours = pool.submit(rates, width).result()
            for entry, rate in zip(ALGORITHMS, ours, strict=True):
                yield Comparison(
                    f"`{entry}`, 2 x {width}", "SB3's SAC", rate, theirs, "gradient steps/s per agent", goal
                )
