"""Turns the steps of one run into its record."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from slippery_envs.protocols.record import Footer, Header, Row, Status, encode

Diagnose = Callable[[], Mapping[str, Any]]


def partial_path(record: Path) -> Path:
    return record.with_name(f"{record.name}.partial")


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """After a kill or a full disk, `path` is as it was or is complete."""
    through = path.with_name(f".{path.name}.tmp")
    try:
        with through.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        through.replace(path)
    except OSError as error:
        through.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


class Test(NamedTuple):
    """Held-out images. They take the place of the bin's episodes, so that its mean return is the test accuracy."""

    images: int
    right: int


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


class Progress(msgspec.Struct):
    """All that a recorder must remember to go on."""

    returns: list[float]  # so far, of each copy's episode
    rows: list[Row] = []
    clock: int = 0
    episodes: int = 0  # this and the two sums are of the open bin
    return_sum: float = 0.0
    reward_sum: float = 0.0
    cut_episodes: int = 0
    seconds: float = 0.0


class Recorder:
    def __init__(
        self,
        path: Path,
        header: Header,
        progress: Progress | None = None,
        listeners: Iterable[Callable[[Row], None]] = (),
    ) -> None:
        self.path, self.header, self.world = path, header, header.protocol.world
        self._progress = progress or Progress([0.0] * self.world.copies)
        self._returns = np.array(self._progress.returns)
        self._listeners = list(listeners)
        self._began = time.monotonic() - self._progress.seconds
        self.is_finished = False
        write_whole(partial_path(path), encode(header, *self._progress.rows))

    @property
    def clock(self) -> int:
        return self._progress.clock

    @property
    def is_spent(self) -> bool:
        return len(self._progress.rows) == self.world.bins

    def progress(self) -> Progress:
        seconds = time.monotonic() - self._began
        return msgspec.structs.replace(self._progress, returns=self._returns.tolist(), seconds=seconds)

    def add(
        self, rewards: np.ndarray, ended: np.ndarray, diagnose: Diagnose, test: Callable[[], Test] | None = None
    ) -> None:
        """Count steps, given as (step, copy) arrays. Steps past the budget do not count."""
        progress = self._progress
        while len(rewards) and not self.is_spent:
            room = (self.world.bin_end(len(progress.rows)) - progress.clock) // self.world.copies
            self._count(rewards[:room], ended[:room])
            if len(rewards) >= room:
                if test is not None:
                    progress.episodes, progress.return_sum = test()
                self._close_bin(diagnose)
            rewards, ended = rewards[room:], ended[room:]

    def cut(self, copies: np.ndarray) -> None:
        """End the episodes of the masked copies early. What they earned still counts."""
        self._progress.cut_episodes += int(copies.sum())
        self._progress.episodes += int(copies.sum())
        self._progress.return_sum += float(self._returns[copies].sum())
        self._returns[copies] = 0

    def finish(self, status: Status, message: str = "") -> None:
        progress = self.progress()
        steps = progress.rows[-1].step if progress.rows else 0
        footer = Footer(status, steps, round(progress.seconds, 1), progress.cut_episodes, message)
        write_whole(self.path, encode(self.header, *progress.rows, footer))
        partial_path(self.path).unlink()
        self.is_finished = True

    def _count(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        progress, earned = self._progress, rewards.sum(axis=0, dtype=np.float64)
        progress.clock += rewards.size
        progress.reward_sum += float(earned.sum())
        self._returns += earned
        finishing = np.flatnonzero(ended.any(axis=0))
        if finishing.size:
            after_last_end = ~np.logical_or.accumulate(ended[::-1, finishing])[::-1]
            carried_on = np.sum(rewards[:, finishing], axis=0, where=after_last_end, dtype=np.float64)
            progress.episodes += int(ended.sum())
            progress.return_sum += float(np.sum(self._returns[finishing] - carried_on))
            self._returns[finishing] = carried_on

    def _close_bin(self, diagnose: Diagnose) -> None:
        progress = self._progress
        ends_task = (len(progress.rows) + 1) % self.world.bins_per_task == 0
        found = {name: rounded(float(value), 4) for name, value in (diagnose() if ends_task else {}).items()}
        diagnostics = {name: value if math.isfinite(value) else None for name, value in found.items()}
        sums = rounded(progress.return_sum, 8), rounded(progress.reward_sum, 8)
        row = Row(progress.clock, progress.episodes, *sums, diagnostics or None)
        progress.rows.append(row)
        progress.episodes, progress.return_sum, progress.reward_sum = 0, 0.0, 0.0
        with partial_path(self.path).open("ab") as file:
            file.write(encode(row))
        for listener in self._listeners:
            listener(row)


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
