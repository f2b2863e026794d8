"""The method and seed of a log that has no columns for them, from its path."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

# What tools call every run's file, which so says nothing about the run.
STOCK_NAME = re.compile(r"(?:^|[._-])(?:(?:[0-9]+\.)?monitor|progress|evaluations)$|^events\.out\.tfevents.*", re.I)
NAMED_SEED = re.compile(r"(?:^|[\s._-]+)(?:seed|run)[\s_=-]?([0-9]{1,18})(?=$|[\s._-])", re.I)
CLEANRL_RUN = re.compile(r"(.+__.+)__([0-9]{1,18})__[0-9]{9,}")
NUMBERED_FOLDER = re.compile(r"(?:^|_)([0-9]{1,2})$")  # PPO_1, as Stable-Baselines3 counts its runs
SEED_WITHIN = 3  # parts from the path's end


def split_seed(name: str) -> tuple[str, str | None]:
    """A run's name without its seed, and the seed."""
    if match := CLEANRL_RUN.fullmatch(name):
        return match[1], match[2]
    if match := NAMED_SEED.search(name):
        return (name[: match.start()] + name[match.end() :]).strip(" ._-"), match[1]
    return name, None


def run_path(path: Path) -> tuple[str, ...]:
    """Files with the same answer are one run."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (a link keeps the name that the user gave it)
    stem = STOCK_NAME.sub("", path.name if "tfevents" in path.name else path.stem)
    return (*path.parent.parts, stem)


def name_runs(paths: Sequence[Path]) -> list[tuple[str, str | None]]:
    """Each file's method and seed. A method is the part of the path that tells it from the others, less the seed."""
    split = [_without_seed(run_path(path)) for path in paths]
    shared = len(os.path.commonprefix([parts[:-1] for parts, _ in split]))  # noqa: RUF071  (of whole parts)
    return [("/".join(parts[shared:]), seed) for parts, seed in split]


def _without_seed(path: tuple[str, ...]) -> tuple[list[str], str | None]:
    parts, seed = list(path), None
    for index in reversed(range(max(len(parts) - SEED_WITHIN, 0), len(parts))):
        parts[index], seed = split_seed(parts[index])
        if seed is not None:
            break
    if seed is None and not parts[-1] and (match := NUMBERED_FOLDER.search(parts[-2])):
        parts[-2], seed = parts[-2][: match.start()], match[1]
    return list(filter(None, parts)), seed
