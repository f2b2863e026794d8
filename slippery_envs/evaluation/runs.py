"""One seed of one entry, as scoring sees it, whatever file it came from."""

import dataclasses
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from slippery_envs.protocols.protocol import Protocol
from slippery_envs.protocols.record import Footer, Header


class ScoringWarning(UserWarning):
    """Something about the files read that the scores themselves do not show."""


def warn(message: str) -> None:
    warnings.warn(message, ScoringWarning, stacklevel=3)


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """A run record's rows as columns, a value for each bin."""

    path: Path
    header: Header
    footer: Footer
    steps: np.ndarray
    episodes: np.ndarray
    return_sums: np.ndarray
    reward_sums: np.ndarray
    diagnostics: dict[str, tuple[np.ndarray, np.ndarray]]  # the steps and values of each measure


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """`protocol` and `entry` are labels: runs share one only if they may be pooled."""

    protocol: str
    entry: str
    seed: int | str
    path: Path
    steps: np.ndarray
    returns: np.ndarray  # NaN where no episode ended
    caveats: tuple[str, ...] = ()
    bars: tuple[str, ...] = ()  # why its entry cannot be ranked
    stopped_at: float | None = None  # the first point at the floor, if the run did not complete
    recording: Recording | None = None  # None for a log from elsewhere
    terms: Protocol | None = None  # the protocol whose scoring applies


def by_entry(runs: Iterable[Run]) -> dict[tuple[str, str], list[Run]]:
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.protocol, run.entry), []).append(run)
    return groups


def listed(items: Iterable[object], most: int = 6) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def seeds_named(seeds: Iterable[object]) -> str:
    seeds = list(seeds)
    return f"seed{'s' * (len(seeds) > 1)} {listed(seeds, most=15)}"
