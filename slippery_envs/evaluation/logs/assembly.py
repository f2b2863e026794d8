"""From log files to runs: which files are one seed, and which points make its curve."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.discovery import log_kind
from slippery_envs.evaluation.logs.naming import name_runs, run_path
from slippery_envs.evaluation.logs.options import Log, LogOptions
from slippery_envs.evaluation.logs.sb3 import read_evaluations, read_monitors
from slippery_envs.evaluation.logs.tables import LABELS, frame_log, read_table
from slippery_envs.evaluation.runs import Run, listed, warn

TABLE = "logs"  # in the place of a protocol's name
SHORT = 0.9  # of the longest run in its table


def logged_runs(paths: Sequence[Path], options: LogOptions) -> list[Run]:
    if not paths:
        return []
    groups: dict[tuple[str, ...], list[Path]] = {}
    for path in paths:
        if options.only in (None, _kind(path)):
            groups.setdefault(run_path(path), []).append(path)
    if not groups:
        raise SlipperyError(f"None of {listed(paths)} is of the kind {options.only!r} that --only asks for")
    logs = [_read(files, options) for files in groups.values()]
    if empty := [log.path for log in logs if log.points.empty]:
        if len(empty) == len(logs):
            raise SlipperyError(f"{listed(empty)}: there are no returns to score")
        warn(f"Without any returns, and so not scored: {listed(empty)}")
    return _runs([log for log in logs if not log.points.empty], options)


def frame_runs(frame: pd.DataFrame, options: LogOptions) -> list[Run]:
    log = frame_log(frame, options)
    if log.points.empty:
        raise SlipperyError("The DataFrame has no returns to score")
    return _runs([log], options)


def _kind(path: Path) -> str:
    return log_kind(path) or ("evaluations" if path.suffix.lower() == ".npz" else "table")


def _read(files: list[Path], options: LogOptions) -> Log:
    kinds = sorted({_kind(path) for path in files})
    if kinds == ["monitor"]:
        return read_monitors(files, options)
    if kinds == ["tensorboard"]:
        from slippery_envs.evaluation.logs.tensorboard import read_events  # protobuf is slow to import

        return read_events(files, options)
    if len(files) > 1:
        mend = f"Choose with --only {' or --only '.join(kinds)}." if len(kinds) > 1 else "Give only one of them."
        raise SlipperyError(f"{listed(files)} are logs of one run. {mend}")
    return read_evaluations(files[0]) if kinds == ["evaluations"] else read_table(files[0], options)


def _runs(logs: list[Log], options: LogOptions) -> list[Run]:
    if options.smooth < 1:
        raise SlipperyError(f"--smooth must be 1 or more, not {options.smooth}")
    runs: dict[tuple[str, str, int | str], Run] = {}
    for log in _labelled(logs, options):
        for (method, seed, env), points in log.points.groupby(list(LABELS), sort=False):
            run = _run(log, points, f"{TABLE}: {env}" if env else TABLE, method, _seed(seed), options)
            first = runs.setdefault((run.protocol, run.entry, run.seed), run)
            if first is run:
                continue
            both = f"{first.path} and {run.path} both hold seed {run.seed} of {run.entry!r}"
            if not (np.array_equal(first.steps, run.steps) and np.array_equal(first.returns, run.returns)):
                raise SlipperyError(f"{both}, with different returns. Give one, or tell them apart by --method-column.")
            warn(f"{both}. It counts once.")

    longest: dict[str, float] = {}
    for run in runs.values():
        longest[run.protocol] = max(longest.get(run.protocol, 0), run.steps[-1])
    ordered = sorted(runs.values(), key=lambda run: (run.protocol, run.entry, isinstance(run.seed, str), run.seed))
    return [_mark_if_short(run, longest[run.protocol]) for run in ordered]


def _labelled(logs: list[Log], options: LogOptions) -> Iterator[Log]:
    """The path supplies whatever the columns do not. Files that differ in no other way are seeds of their method."""
    names = name_runs([log.path for log in logs])
    numbered = len({seed for _, seed in names} - {None}) == len(names)
    for log, (method, seed) in zip(logs, names, strict=True):
        if (options.method or "method" in log.points) and len(logs) > 1 and not numbered:
            seed = method if seed is None else f"{method}/{seed}"
        defaults = {"method": options.method or method, "seed": seed or "0", "env": ""}
        points = log.points.assign(**{role: value for role, value in defaults.items() if role not in log.points})
        seeds = {seed: str(_seed(seed)) for seed in points["seed"].unique()}
        yield dataclasses.replace(log, points=points.assign(seed=points["seed"].map(seeds)))


def _seed(text: str) -> int | str:
    match = re.fullmatch(r"([0-9]{1,18})(?:[.,]0{1,2})?", text)
    return int(match[1]) if match else text


def _run(log: Log, points: pd.DataFrame, table: str, method: str, seed: int | str, options: LogOptions) -> Run:
    which, caveats = f"{log.path}: seed {seed} of {method!r}", [f"read from {log.origin}"]
    finite = np.isfinite(points["return"])
    if not finite.all():
        step = points["step"].to_numpy()[~finite].min()
        caveats.append(f"returns that are not finite are left out, the first at step {step:,.0f}: it may have diverged")
    steps = points["step"].drop_duplicates()
    if not (steps.is_monotonic_increasing or steps.is_monotonic_decreasing):
        caveats.append("its steps are out of order: if the rows are of several runs, name their --seed-column")
    by_step = points[finite].groupby("step")["return"]
    if not options.repeated_steps and (repeated := by_step.nunique() > 1).any():
        raise SlipperyError(
            f"{which} has different returns at step {repeated.idxmax():,.10g}. If they are of different runs, tell "
            "them apart with --seed-column, --method-column or --env-column. If not, give --repeated-steps mean or "
            "--repeated-steps last."
        )
    curve = by_step.agg(options.repeated_steps or "last")
    if len(curve) < options.smooth:
        raise SlipperyError(f"{which} has {len(curve):,} finite returns, and at least {options.smooth:,} are needed")
    if options.smooth > 1:
        curve = curve.rolling(options.smooth).mean().dropna()
        caveats.append(f"each point is the mean of the last {options.smooth:,}")
    return Run(table, method, seed, log.path, curve.index.to_numpy(float), curve.to_numpy(float), tuple(caveats))


def _mark_if_short(run: Run, longest: float) -> Run:
    if run.steps[-1] >= SHORT * longest:
        return run
    caveat = f"ends at step {run.steps[-1]:,.10g}, short of the longest run's {longest:,.10g}"
    return dataclasses.replace(run, caveats=(*run.caveats, caveat))
