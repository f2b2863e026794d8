"""Running entries under a protocol."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols import CHECKPOINT_SECONDS
from slippery_envs.protocols.protocol import Protocol, load_protocol
from slippery_envs.runner.jobs import Job, Logging
from slippery_envs.runner.launch import plan, run_here
from slippery_envs.runner.settings import checked_seeds, split_settings
from slippery_envs.runner.slurm import run_on_slurm


def run(
    protocol: str | Path | Protocol,
    entries: str | Path | Iterable[str | Path],
    seeds: Iterable[int] | None = None,
    *,
    out: str | Path = "runs",
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    slurm: Mapping[str, Any] | None = None,
    tensorboard: str | Path | None = None,
    wandb: str | None = None,
) -> list[Path]:
    """Run the seeds that have no record yet, and give the paths of all the records. This is `slippery run`."""
    protocol = protocol if isinstance(protocol, Protocol) else load_protocol(protocol)
    protocol, settings = split_settings(protocol, settings or {})
    sources = [entries] if isinstance(entries, str | Path) else entries
    seeds = checked_seeds(range(protocol.scoring.seeds) if seeds is None else seeds)
    logging = Logging.of(tensorboard, wandb)
    named = [(str(source), settings) for source in sources]
    return carry_out(plan(protocol, named, seeds, Path(out), checkpoint_every, logging, Path()), jobs, slurm)


def carry_out(jobs: Sequence[Job], processes: int | None, slurm: Mapping[str, Any] | None) -> list[Path]:
    if slurm is None:
        run_here(jobs, processes)
    else:
        run_on_slurm(jobs, processes, slurm)
    if stopped := [f"{job.entry_name} seed {seed}" for job in jobs for seed in job.unfinished]:
        raise SlipperyError(f"Stopped before the end: {', '.join(stopped)}. Give the same command again to go on.")
    return [job.path(seed) for job in jobs for seed in job.seeds]
