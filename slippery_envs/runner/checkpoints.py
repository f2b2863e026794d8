"""The checkpoint beside a record: one NumPy archive of plain arrays, with the run's progress as JSON among them."""

import dataclasses
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.record import FORMAT, Header
from slippery_envs.runner.recorder import Progress, Recorder, whole_file

Arrays = Mapping[str, np.ndarray]


class _Run(msgspec.Struct):
    header: Header
    progress: Progress


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    header: Header
    progress: Progress
    arrays: Arrays


def checkpoint_path(record: Path) -> Path:
    return record.with_suffix(".checkpoint.npz")


def as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


def save_checkpoint(recorder: Recorder, arrays: Arrays) -> None:
    run = msgspec.json.encode(_Run(recorder.header, recorder.progress()))
    with whole_file(checkpoint_path(recorder.path)) as file:
        np.savez(file, allow_pickle=False, run=as_array(run), **arrays)


def load_checkpoint(record: Path) -> Checkpoint | None:
    path = checkpoint_path(record)
    if not path.exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        run = msgspec.json.decode(arrays.pop("run").tobytes(), type=_Run)
    except (zipfile.BadZipFile, msgspec.MsgspecError, ValueError, KeyError, EOFError):
        raise SlipperyError(f"{path} is damaged. Delete it to run that seed from its start.") from None
    if run.header.format != FORMAT:
        raise SlipperyError(f"{path}: checkpoint format {run.header.format} is unknown here; upgrade slippery-envs")
    return Checkpoint(run.header, run.progress, arrays)
