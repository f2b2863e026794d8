"""From run records to curves: which records belong together, and which scoring applies to them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from slippery_envs.envs.mnist_files import PUBLISHED_MD5, is_other_data
from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.runs import Recording, Run, warn
from slippery_envs.protocols.base import digest
from slippery_envs.protocols.files import shipped
from slippery_envs.protocols.protocol import Protocol, load_protocol
from slippery_envs.protocols.record import Header, read_record

Identity = tuple[str, str]  # a name and a hash


def read_recording(path: Path) -> Recording:
    record = read_record(path)
    measured: dict[str, list[tuple[int, float | None]]] = {}
    for row in record.rows:
        for name, value in (row.diagnostics or {}).items():
            measured.setdefault(name, []).append((row.step, value))
    diagnostics = {name: np.array(points, dtype=float).T for name, points in measured.items()}
    return Recording(
        path,
        record.header,
        record.footer,
        steps=np.array([row.step for row in record.rows]),
        episodes=np.array([row.episodes for row in record.rows], dtype=float),
        return_sums=np.array([row.return_sum for row in record.rows]),
        reward_sums=np.array([row.reward_sum for row in record.rows]),
        diagnostics={name: (steps, values) for name, (steps, values) in diagnostics.items()},
    )


def known_protocols(given: Iterable[Protocol] = ()) -> dict[str, Protocol]:
    """The shipped protocols and the user's own, by name. A changed world cannot take over a shipped name."""
    known = {name: load_protocol(name) for name in shipped("protocols")}
    return known | {own.name: own for own in given if known.get(own.name, own).hash() == own.hash()}


def identities(header: Header) -> tuple[Identity, Identity]:
    """Of the protocol with its data, and of the entry. A stand-in for MNIST is marked, lest it pass for it."""
    name, code = _protocol_identity(header)
    mark = f"@data-{digest(header.data)[:8]}" if is_other_data(header.data) else ""
    is_published = header.data.keys() <= PUBLISHED_MD5.keys() and not mark
    return (
        (name + mark, code if is_published else digest(code, header.data)),
        (header.entry.name, _checked(header.entry_hash, header.entry.hash())),
    )


def _protocol_identity(header: Header) -> Identity:
    return header.protocol.name, _checked(header.protocol_hash, header.protocol.hash(header.behaviour))


def _checked(stated: str, actual: str) -> str:
    """A header that belies its hash is pooled with neither's honest records."""
    return stated if stated == actual else digest(stated, actual)


def ranking_bars(recording: Recording, known: dict[str, Protocol]) -> tuple[str, ...]:
    """What in one record keeps its entry from being ranked."""
    header, bars = recording.header, []
    name = header.protocol.name
    if header.protocol_hash != header.protocol.hash(header.behaviour):
        bars.append("the protocol hash does not follow from the protocol in the header")
    elif name in known and header.protocol_hash != known[name].hash():
        bars.append(f"run under protocol hash {header.protocol_hash}, but {name} now has {known[name].hash()}")
    if header.entry_hash != header.entry.hash():
        bars.append("the entry hash does not follow from the entry in the header")
    if recording.footer.cut_episodes:
        bars.append("the agent's own resets cut episodes short")
    return tuple(bars)


def same_results(first: Recording, second: Recording) -> bool:
    return first.footer.status == second.footer.status and all(
        np.array_equal(getattr(first, column), getattr(second, column))
        for column in ("episodes", "return_sums", "reward_sums")
    )


def recorded_runs(recordings: Iterable[Recording], protocols: Sequence[Protocol] = ()) -> list[Run]:
    """Each seed once, labelled so that different hashes never meet."""
    known = known_protocols(protocols)
    tables: dict[Identity, dict[tuple[Identity, int], Recording]] = {}
    for recording in recordings:
        protocol, entry = identities(recording.header)
        seed = recording.header.seed
        first = tables.setdefault(protocol, {}).setdefault((entry, seed), recording)
        if first is recording:
            continue
        both = f"{first.path} and {recording.path} both hold seed {seed} of {entry[0]!r}"
        if not same_results(first, recording) or first.footer.cut_episodes != recording.footer.cut_episodes:
            raise SlipperyError(f"{both}, with different results. Give only one of them.")
        warn(f"{both}. It counts once.")

    current = {(protocol.name, protocol.hash()): protocol for protocol in (*known.values(), *protocols)}
    official = {(name, protocol.hash()) for name, protocol in known.items()}
    runs = []
    for protocol, label in _labels(tables, keep=official).items():
        table = tables[protocol]
        own = list(table.values())
        terms = current.get(_protocol_identity(own[0].header)) or _embedded_protocol(own)
        entries = _labels({entry for entry, _ in table})
        runs += [
            recorded_run(recording, terms, label, entries[entry], ranking_bars(recording, known))
            for (entry, _), recording in sorted(table.items())
        ]
    return runs


def recorded_run(recording: Recording, terms: Protocol, protocol: str, entry: str, bars: tuple[str, ...]) -> Run:
    """The curve is the mean return of the episodes ending in each window, and the floor once the run has stopped."""
    world, width = terms.world, terms.scoring.window_bins
    steps = np.array([world.bin_end(index) for index in range(width - 1, world.bins, width)], dtype=float)
    whole = len(recording.steps) // width
    episodes, return_sums = (
        column[: whole * width].reshape(whole, width).sum(axis=1)
        for column in (recording.episodes, recording.return_sums)
    )
    returns = np.full(len(steps), terms.scoring.floor, dtype=float)
    returns[:whole] = return_sums / np.where(episodes > 0, episodes, np.nan)

    caveats = []
    if (episodes == 0).any():
        caveats.append("windows in which no episode ended are left out")
    if (episodes < world.copies).any():
        caveats.append("some windows are shorter than an episode, so the curve leans to short episodes")
    stopped_at = None if recording.footer.status == "complete" else float(steps[min(whole, len(steps) - 1)])
    seed = recording.header.seed
    return Run(
        protocol, entry, seed, recording.path, steps, returns, tuple(caveats), bars, stopped_at, recording, terms
    )


def _embedded_protocol(recordings: list[Recording]) -> Protocol:
    first = recordings[0]
    for other in recordings:
        if other.header.protocol.scoring != first.header.protocol.scoring:
            raise SlipperyError(
                f"{first.path} and {other.path} give their protocol different scoring rules. "
                "Name the protocol file that applies with --protocol."
            )
    return first.header.protocol


def _labels(named: Iterable[Identity], keep: Iterable[Identity] = ()) -> dict[Identity, str]:
    """The name alone, or with the hash where several share it. Those in `keep` stay plain."""
    ordered = sorted(named)
    uses = Counter(name for name, _ in ordered)
    labels = {
        (name, code): name if uses[name] == 1 or (name, code) in keep else f"{name}@{code[:8]}"
        for name, code in ordered
    }
    label, count = Counter(labels.values()).most_common(1)[0] if labels else ("", 0)
    if count > 1:
        raise SlipperyError(f"Records with different hashes would share the label {label!r}. Score them apart.")
    return labels
