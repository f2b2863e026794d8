"""How every benchmark measures and reports."""

import concurrent.futures
import contextlib
import dataclasses
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from unittest import mock

from slippery_envs.physics.cpu import instruction_set
from slippery_envs.runner.processes import worker_environment


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Our figure beside a peer's from the same run. The ratio is ours / theirs."""

    work: str
    peer: str
    ours: float
    theirs: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return f"at least {self.at_least:g}: {'met' if self.ratio >= self.at_least else 'missed'}"
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if self.ratio <= self.at_most else 'missed'}"
        return ""


def target(with_avx512: float, without: float) -> float:
    return with_avx512 if instruction_set() == "avx512f" else without


@contextlib.contextmanager
def worker_processes(count: int, environment: dict[str, str] | None = None) -> Iterator[concurrent.futures.Executor]:
    """Processes with these variables, or else like those of a run, with one thread each."""
    spawn = multiprocessing.get_context("spawn")
    with (
        mock.patch.dict(os.environ, environment or worker_environment()),
        concurrent.futures.ProcessPoolExecutor(count, spawn) as pool,
    ):
        yield pool


def seconds_per_call(
    *jobs: Callable[[], object], rounds: int = 5, turn: float = 0.3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each job's median time. After a warm-up call the jobs take turns, so that a slow spell hits them all."""
    for job in jobs:
        job()
    samples: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, times in zip(jobs, samples, strict=True):
            start, calls = clock(), 0
            while not calls or clock() - start < turn:
                job()
                calls += 1
            times.append((clock() - start) / calls)
    return [statistics.median(times) for times in samples]
