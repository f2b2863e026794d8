"""Finding the records and logs among the files and folders that a user names."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from slippery_envs.errors import SlipperyError

MAX_FILES = 1_000_000
PathLike = str | os.PathLike[str]


@dataclasses.dataclass
class Found:
    records: list[Path] = dataclasses.field(default_factory=list)
    logs: list[Path] = dataclasses.field(default_factory=list)
    unfinished: list[Path] = dataclasses.field(default_factory=list)
    passed_over: list[Path] = dataclasses.field(default_factory=list)  # logs in a folder of records


def log_kind(path: Path) -> str | None:
    name = path.name.lower()
    if "tfevents" in name:
        return "tensorboard"
    if name.endswith("monitor.csv"):
        return "monitor"
    if name.endswith("evaluations.npz"):
        return "evaluations"
    if name == "progress.csv":
        return "progress"
    return "table" if name.endswith((".csv", ".tsv")) else None


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def find(paths: PathLike | Iterable[PathLike]) -> Found:
    """Every file once, however often and by whatever path it is named."""
    found, seen = Found(), set()
    for path in as_paths(paths):
        if not path.exists():
            raise SlipperyError(f"{path}: no such file or folder")
        is_folder = path.is_dir()
        files = list(_walk(path)) if is_folder else [path]
        holds_records = any(file.suffix.lower() in (".jsonl", ".partial") for file in files)
        for file in files:
            if (identity := file.resolve()) in seen:
                continue
            suffix = file.suffix.lower()
            if suffix == ".jsonl":
                found.records.append(file)
            elif suffix == ".partial":
                found.unfinished.append(file)
            elif suffix == ".lock" or file.name.endswith(".checkpoint.npz") or (is_folder and not log_kind(file)):
                continue
            elif holds_records:
                found.passed_over.append(file)
                continue
            else:
                found.logs.append(file)
            seen.add(identity)
    return found


def _walk(top: Path) -> Iterator[Path]:
    visited, count = set(), 0
    for folder, folders, files in os.walk(top, onerror=_refuse, followlinks=True):
        visited.add(Path(folder).resolve())
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and Path(folder, name).resolve() not in visited
        )
        count += len(files) + 1
        if count > MAX_FILES:
            raise SlipperyError(f"{top}: more than {MAX_FILES:,} files; name the folders that hold the results")
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _refuse(error: OSError) -> None:
    raise SlipperyError(f"{error.filename}: {error.strerror}")
