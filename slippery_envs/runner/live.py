"""Live logging to TensorBoard and to Weights & Biases, each only when asked for."""

import contextlib
import importlib.util
from collections.abc import Callable
from pathlib import Path

import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.record import Header, Row
from slippery_envs.runner.jobs import Job, Logging


def require_libraries(logging: Logging) -> None:
    if logging.wandb and not importlib.util.find_spec("wandb"):
        raise SlipperyError("--wandb needs the package wandb: install slippery-envs with its extra `wandb`.")


def listeners(job: Job, header: Header, clock: int, held: contextlib.ExitStack) -> list[Callable[[Row], None]]:
    """Functions to call with each row. `held` closes what they write to."""
    found: list[Callable[[Row], None]] = []
    run_name = job.path(header.seed).relative_to(job.out).with_suffix("")
    if job.logging.tensorboard:
        from tensorboardX import SummaryWriter

        writer = held.enter_context(SummaryWriter(Path(job.logging.tensorboard) / run_name, purge_step=clock + 1))

        def to_tensorboard(row: Row) -> None:
            for name, value in _scalars(row).items():
                writer.add_scalar(name, value, row.step)

        found.append(to_tensorboard)
    if job.logging.wandb:
        import wandb

        config, folder = msgspec.to_builtins(header), job.path(header.seed).parent
        run = wandb.init(
            project=job.logging.wandb,
            group=job.entry_name,
            name=run_name.as_posix(),
            config=config,
            dir=folder,
            reinit="create_new",
        )
        held.callback(run.finish)
        found.append(lambda row: run.log(_scalars(row), step=row.step))
    return found


def _scalars(row: Row) -> dict[str, float]:
    scalars = {"return": row.return_sum / row.episodes if row.episodes else None, "episodes": row.episodes}
    return {name: value for name, value in (scalars | (row.diagnostics or {})).items() if value is not None}
