"""New runs beside the reference runs that ship with the package."""

from collections.abc import Sequence
from pathlib import Path

from slippery_envs.evaluation.discovery import find
from slippery_envs.evaluation.records import read_recording, recorded_run, recorded_runs
from slippery_envs.evaluation.runs import Run, by_entry
from slippery_envs.protocols import files


def reference_records() -> list[Path]:
    return find(files.REFERENCE_RUNS).records if files.REFERENCE_RUNS.is_dir() else []


def reference_runs(new: Sequence[Run]) -> list[Run]:
    """The reference runs with the protocol hash and data of `new`, one table's runs, scored and labelled to join them.

    An entry whose very files are among the new runs is not its own reference.
    """
    first = new[0]
    if first.recording is None or first.terms is None:
        return []
    wanted, data = first.recording.header.protocol_hash, first.recording.header.data
    recordings = [read_recording(path) for path in reference_records() if wanted.encode() in _first_line(path)]
    own_files, taken = {run.path.resolve() for run in new}, {run.entry for run in new}
    references = []
    alike = (each for each in recordings if (each.header.protocol_hash, each.header.data) == (wanted, data))
    for (_, entry), runs in by_entry(recorded_runs(alike)).items():
        if own_files.isdisjoint(run.path.resolve() for run in runs):
            label = f"{entry} (reference)"
            while label in taken:
                label += "*"
            taken.add(label)
            references += [
                recorded_run(run.recording, first.terms, first.protocol, label, run.bars)
                for run in runs
                if run.recording
            ]
    return references


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline()
