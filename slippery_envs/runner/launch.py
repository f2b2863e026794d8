"""Planning jobs, and running them in parallel processes on this machine."""

import collections
import concurrent.futures
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.physics.cpu import cores
from slippery_envs.protocols.protocol import Protocol
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.jobs import Job, Logging
from slippery_envs.runner.live import require_libraries
from slippery_envs.runner.processes import Worker, worker_environment
from slippery_envs.runner.progress import Display
from slippery_envs.runner.settings import plain_settings
from slippery_envs.runner.worlds import check_world

SEEDS_PER_ACCELERATOR = 16


def plan(
    protocol: Protocol,
    entries: Iterable[tuple[str, Mapping[str, Any]]],
    seeds: Sequence[int],
    out: Path,
    checkpoint_seconds: float,
    logging: Logging,
    folder: Path,
) -> list[Job]:
    """A job for each entry, given as its source and settings. All that can be refused is, before anything runs."""
    check_world(protocol)
    require_libraries(logging)
    if not checkpoint_seconds >= 0:
        raise SlipperyError(f"The time between checkpoints must be 0 seconds or more, not {checkpoint_seconds}")
    jobs: dict[str, Job] = {}
    for source, given in entries:
        settings = plain_settings(given)
        runnable = resolve(source, protocol, settings, folder)
        job = Job(
            protocol=protocol,
            source=source,
            settings=settings,
            folder=str(folder.absolute()),
            entry_name=runnable.entry.name,
            entry_hash=runnable.entry.hash(),
            out=str(out.absolute()),
            seeds=tuple(seeds),
            checkpoint_seconds=min(checkpoint_seconds, sys.float_info.max),
            logging=logging,
            has_own_loop=runnable.has_own_loop,
        )
        if jobs.setdefault(job.entry_name, job).entry_hash != job.entry_hash:
            raise SlipperyError(f"Two different entries are named {job.entry_name!r}")
        job.refuse_other_versions()
    return list(jobs.values())


def split(jobs: Sequence[Job], seeds_per_job: int = 1) -> list[Job]:
    """The unfinished seeds, the lowest of every entry first, so that an early comparison is a fair one."""
    parts = []
    for job in jobs:
        seeds, size = job.unfinished, 1 if job.has_own_loop else seeds_per_job
        parts += [msgspec.structs.replace(job, seeds=seeds[i : i + size]) for i in range(0, len(seeds), size)]
    return sorted(parts, key=lambda job: job.seeds)


def run_here(jobs: Sequence[Job], processes: int | None) -> None:
    on_accelerator = any(job.unfinished and not job.has_own_loop for job in jobs) and _has_accelerator()
    waiting = collections.deque(split(jobs, SEEDS_PER_ACCELERATOR if on_accelerator else 1))
    processes = processes or (1 if on_accelerator else cores())
    running: dict[concurrent.futures.Future[bool], Worker] = {}
    refusals: list[SlipperyError] = []
    with Display(jobs) as display, concurrent.futures.ThreadPoolExecutor(processes) as readers:
        if finished := sum(len(job.seeds) - len(job.unfinished) for job in jobs):
            display.say(f"Skipped {finished} finished {'run' if finished == 1 else 'runs'}.")
        try:
            while waiting or running:
                while waiting and len(running) < processes:
                    worker = Worker(waiting.popleft())
                    running[readers.submit(worker.finish, display.say)] = worker
                for ended in concurrent.futures.wait(running, 0.5, concurrent.futures.FIRST_COMPLETED).done:
                    job = running.pop(ended).job
                    try:
                        if not ended.result():
                            display.say(f"{job.entry_name} seed {job.seeds[0]}: another command is running it")
                            waiting.append(msgspec.structs.replace(job, waits=True))
                    except SlipperyError as refusal:
                        refusals.append(refusal)
                        waiting = collections.deque(other for other in waiting if other.entry_name != job.entry_name)
                display.refresh()
        finally:
            for worker in running.values():
                worker.stop()
    if refusals:
        raise refusals[0]


def _has_accelerator() -> bool:
    """Asked in another process, so that this one holds neither JAX nor the device's memory."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(importlib.util.find_spec, ["jax_plugins", "libtpu"])):
        return False
    probe = [sys.executable, "-P", "-c", "import jax; raise SystemExit(jax.default_backend() == 'cpu')"]
    return subprocess.run(probe, env=worker_environment(), capture_output=True, check=False).returncode == 0
