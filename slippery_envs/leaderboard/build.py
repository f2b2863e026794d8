"""Building and checking a leaderboard: all that `slippery leaderboard` does."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.discovery import Found, PathLike, as_paths, find
from slippery_envs.evaluation.loading import nothing_found, warn_of_omissions
from slippery_envs.evaluation.records import read_recording, recorded_runs
from slippery_envs.evaluation.runs import listed, warn
from slippery_envs.leaderboard import folder
from slippery_envs.leaderboard.board import Board, boards
from slippery_envs.leaderboard.outputs import outputs
from slippery_envs.leaderboard.validation import validate
from slippery_envs.protocols.protocol import Protocol


def build(
    runs: PathLike | Iterable[PathLike],
    out: PathLike,
    formats: Sequence[str] = (),
    readme: Path | None = None,
    protocols: Sequence[Protocol] = (),
) -> list[Board]:
    """Write every table and figure and the page into `out`. Figures are PNG, and also any of `formats`."""
    if unknown := set(formats).difference(folder.IMAGE_KINDS):
        raise SlipperyError(f"Figures come as {listed(folder.IMAGE_KINDS)}, not as {listed(sorted(unknown))}")
    found = _find_records(runs)
    warn_of_omissions(found)
    scored = boards(recorded_runs(map(read_recording, found.records), protocols))
    generated = outputs(scored, Path(out))
    folder.write(generated, Path(out), sorted({"png", *formats}))
    if readme:
        folder.write_readme(readme, generated.headline)
    return scored


def check(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    readme: Path | None = None,
    protocols: Sequence[Protocol] = (),
    is_submission: bool = True,
) -> list[str]:
    """Every fault of the records and, if given, of the leaderboard in `out` and the README. Writes nothing."""
    recordings, faults = validate(_find_records(runs), protocols, is_submission)
    if out is None or not recordings:
        return faults
    try:
        generated = outputs(boards(recorded_runs(recordings, protocols)), Path(out))
    except SlipperyError as error:
        return [*faults, str(error)]
    faults += folder.differences(generated, Path(out))
    if readme and folder.updated_readme(readme, generated.headline):
        faults.append(f"{readme}: its table does not follow from the records")
    return faults


def _find_records(runs: PathLike | Iterable[PathLike]) -> Found:
    paths = as_paths(runs)
    found = find(paths)
    if not found.records:
        raise nothing_found(found, paths, "run records (*.jsonl; `slippery score` reads other logs)")
    if found.logs:
        warn(f"Only run records are ranked. Left out: {listed(found.logs)}")
    found.passed_over.clear()
    return found
