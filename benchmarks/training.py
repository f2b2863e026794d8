"""Whole training runs, against SB3's PPO on Gymnasium's Ant with the same copies, networks and batches."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import slippery_envs
from benchmarks.timing import Comparison, target, worker_processes
from slippery_envs.protocols.protocol import load_protocol

PROTOCOL = load_protocol("slippery-ant-small")
MEGABYTE = 2**20


def sb3_rate(env_id: str, copies: int, threads: int = 1) -> float:
    """Steps a second after start-up."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    env = slippery_envs.make_sb3(env_id, copies) if env_id.startswith("Slippery") else make_vec_env(env_id, copies)
    learner = PROTOCOL.learner
    networks = {"pi": list(learner.policy_layers), "vf": list(learner.critic_layers)}
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=learner.rollout_steps,
        batch_size=learner.rollout_steps * PROTOCOL.world.copies // learner.minibatches,
        n_epochs=learner.epochs,
        policy_kwargs={"net_arch": networks, "activation_fn": torch.nn.SiLU},
        seed=0,
        device="cpu",
    ).learn(1)
    steps, start = 16_384, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


def two_flagship_seeds() -> tuple[float, float, float]:
    """Steps a second of the whole command, and a worker's megabytes after a tenth of the run and at their peak."""
    world = PROTOCOL.world
    with tempfile.TemporaryDirectory() as out:
        words = ["run", PROTOCOL.name, "ccbp", "--seeds", "100,101", "--jobs", "2", "--out", out]
        start, early, peak = time.perf_counter(), 0.0, 0.0
        command = psutil.Popen([sys.executable, "-m", "slippery_envs", *words], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with contextlib.suppress(psutil.Error, FileNotFoundError):
                peak = max([peak, *(worker.memory_info().rss / MEGABYTE for worker in command.children())])
                rows = [path.read_bytes().count(b"\n") for path in Path(out).glob("*/*/*.partial") if not early]
                early = early or (peak if len(rows) == 2 and min(rows) > world.bins // 10 else 0.0)
            time.sleep(0.5)
        if command.returncode:
            raise SystemExit("The flagship run failed")
        return 2 * world.budget / (time.perf_counter() - start), early, peak


def measure() -> Iterator[Comparison]:
    ours, early, peak = two_flagship_seeds()
    with worker_processes(2) as pool:
        theirs = sum(pool.map(sb3_rate, ["Ant-v5"] * 2, [PROTOCOL.world.copies] * 2))
        work, peer = "Two seeds of `ccbp`, start-up included", "SB3's PPO on `Ant-v5`"
        alone = pool.submit(sb3_rate, "Ant-v5", PROTOCOL.world.copies, 2).result()
        yield Comparison(work, f"{peer}, one run on two cores", ours, alone, "steps/s", target(100, 80))
        yield Comparison(work, f"{peer}, a run on each core", ours, theirs, "steps/s")
        yield Comparison("Peak memory of a seed", "the limit", peak, 1500, "MB", at_most=1)
        yield Comparison("Peak memory of a seed", "its first tenth", peak, early, "MB", at_most=1.02)
        rates = [pool.submit(sb3_rate, env_id, 256).result() for env_id in ("SlipperyAnt-v0", "Ant-v5")]
    yield Comparison("SB3's PPO on `make_sb3`, 256 copies", "the same on `Ant-v5`", *rates, "steps/s", 5)
