"""What a user can say about a log, and what every reader gives back."""

import dataclasses
from pathlib import Path
from typing import Literal

import pandas as pd

from slippery_envs.errors import SlipperyError

MAX_BYTES = 2**30


@dataclasses.dataclass(frozen=True)
class LogOptions:
    """Each field is the option of `slippery score` with the same name."""

    method_column: str | None = None
    seed_column: str | None = None
    step_column: str | None = None
    return_column: str | None = None  # or TensorBoard's tag
    env_column: str | None = None
    method: str | None = None  # the name for logs with no method column; their files are then its seeds
    only: str | None = None  # one kind of log
    decimal: Literal[".", ","] | None = None
    repeated_steps: Literal["mean", "last"] | None = None
    smooth: int = 1  # each point becomes the mean of this many

    def column(self, role: str) -> str | None:
        return getattr(self, f"{role}_column")


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """`points` has the columns step and return, and method, seed and env where the file gives them."""

    path: Path
    points: pd.DataFrame
    origin: str  # what the returns are, for the user to see


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise SlipperyError(f"{path}: a log holds at most {MAX_BYTES // 2**20:,} MB")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise SlipperyError(f"{path}: {error.strerror}") from None
