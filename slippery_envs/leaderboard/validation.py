"""What is wrong with a set of records, each fault by name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from slippery_envs.envs.mnist_files import is_other_data
from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.comparisons import seed_faults
from slippery_envs.evaluation.discovery import Found
from slippery_envs.evaluation.records import (
    Identity,
    identities,
    known_protocols,
    ranking_bars,
    read_recording,
    same_results,
)
from slippery_envs.evaluation.runs import Recording, listed, seeds_named
from slippery_envs.evaluation.statistics import MIN_SEEDS
from slippery_envs.protocols import files
from slippery_envs.protocols.protocol import Protocol
from slippery_envs.protocols.record import read_record, record_path


def validate(
    found: Found, protocols: Sequence[Protocol] = (), is_submission: bool = True
) -> tuple[list[Recording], list[str]]:
    """The records that can be read, and the faults. A private leaderboard may have own protocols and few seeds."""
    known, recordings = known_protocols(protocols), []
    faults = [f"{path}: this seed has not finished" for path in found.unfinished]
    for path in found.records:
        try:
            recordings.append(read_recording(path))
        except SlipperyError as error:
            faults.append(str(error))

    entries: dict[tuple[str, str], list[Recording]] = {}
    for recording in recordings:
        header = recording.header
        entries.setdefault((header.protocol.name, header.entry.name), []).append(recording)
        faults += [f"{recording.path}: {fault}" for fault in (*ranking_bars(recording, known), *_faults(recording))]
    for (protocol, entry), group in entries.items():
        own = list(_entry_faults(group, known.get(protocol, group[0].header.protocol).scoring.seeds))
        if is_submission:
            own += _submission_faults(group, known)
        faults += [f"{protocol}/{entry}: {fault}" for fault in own]
    return recordings, faults


def _faults(recording: Recording) -> Iterator[str]:
    header, footer = recording.header, recording.footer
    due = record_path(Path(), header.protocol.name, header.entry.name, header.seed)
    if recording.path.absolute().parts[-len(due.parts) :] != due.parts:
        yield f"by its header this file belongs at {due.as_posix()}"
    if len(recording.steps) and footer.steps < recording.steps[-1]:
        yield f"the footer counts {footer.steps:,} steps, but the rows reach {recording.steps[-1]:,}"
    if (impossible := (recording.episodes == 0) & (recording.return_sums != 0)).any():
        yield f"the row at step {recording.steps[impossible][0]:,} has returns but no episodes"


def _entry_faults(group: list[Recording], seeds_due: int) -> Iterator[str]:
    versions: dict[tuple[Identity, Identity], list[int]] = {}
    seeds: dict[int, list[Path]] = {}
    totals: dict[float, Recording] = {}
    for recording in group:
        seed = recording.header.seed
        versions.setdefault(identities(recording.header), []).append(seed)
        seeds.setdefault(seed, []).append(recording.path)
        twin = totals.setdefault(recording.reward_sums.sum(), recording)
        if twin.header.seed != seed and len(twin.steps) and same_results(twin, recording):
            yield f"seeds {twin.header.seed} and {seed} have the same rows, so one is a copy or the seed has no effect"
    if len(versions) > 1:
        yield f"its seeds were run with different hashes: {'; '.join(map(seeds_named, versions.values()))}"
    if len({recording.header.entry.tuning for recording in group}) > 1:
        yield "its seeds declare different tuning budgets"
    yield from (f"seed {seed} is given twice: {listed(paths)}" for seed, paths in seeds.items() if len(paths) > 1)
    yield from seed_faults(seeds, seeds_due)


def _submission_faults(group: list[Recording], known: dict[str, Protocol]) -> Iterator[str]:
    header = group[0].header
    if header.protocol.name not in known:
        yield f"the benchmark has no protocol {header.protocol.name!r}"
    if any(is_other_data(recording.header.data) for recording in group):
        yield "it was run on other data than MNIST's published files"
    if (count := len({recording.header.seed for recording in group})) < MIN_SEEDS:
        yield f"only {count} of the {MIN_SEEDS} seeds that a provisional rank needs (0 to {MIN_SEEDS - 1})"
    reference = record_path(files.REFERENCE_RUNS, header.protocol.name, header.entry.name, 0)
    is_own = reference.resolve() in {path.resolve() for path in group[0].path.parent.iterdir()}
    if reference.exists() and not is_own and read_record(reference).header.entry_hash != header.entry_hash:
        yield "a reference entry with other settings has this name; choose another"
