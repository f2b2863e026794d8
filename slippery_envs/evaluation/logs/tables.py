"""Tables of returns: tidy ones, Stable-Baselines3's progress.csv, and exports from Weights & Biases."""

from pathlib import Path

import numpy as np
import pandas as pd

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.logs import columns
from slippery_envs.evaluation.logs.cells import Sheet, numbers, read_sheet
from slippery_envs.evaluation.logs.naming import split_seed
from slippery_envs.evaluation.logs.options import Log, LogOptions
from slippery_envs.evaluation.logs.sb3 import is_monitor, monitor_log

LABELS = ("method", "seed", "env")
SUMMARIES = ["total", "sum", "mean", "average", "avg", "median", "std"]


def read_table(path: Path, options: LogOptions) -> Log:
    def fitness(header: list[str]) -> int:
        roles = sum(bool(columns.candidates(role, header, options)) for role in columns.NAMES)
        return roles + 2 * is_monitor(header) + bool(_chart_columns(header))

    sheet = read_sheet(path, fitness)
    if is_monitor(sheet.header):
        return monitor_log([sheet], options)
    return _chart_export(sheet, options) if _chart_columns(sheet.header) else _tidy(sheet, options)


def frame_log(frame: pd.DataFrame, options: LogOptions) -> Log:
    """A DataFrame goes the way of a file, so the same rules hold. Its rows are numbered from line 2."""
    cells = frame.astype(str).where(frame.notna(), "")
    cells = cells.set_axis(range(2, len(frame) + 2)).set_axis(range(frame.shape[1]), axis="columns")
    return _tidy(Sheet(Path("DataFrame"), [], [str(name) for name in frame.columns], cells, ","), options)


def _required(role: str, names: list[str], options: LogOptions, sheet: Sheet) -> int:
    position = columns.choose(role, names, options, sheet.where)
    assert position is not None
    return position


def _tidy(sheet: Sheet, options: LogOptions) -> Log:
    step, value = (_required(role, sheet.header, options, sheet) for role in ("step", "return"))
    points = _points(sheet, numbers(sheet, [step, value], options.decimal))
    labels = {role: columns.choose(role, sheet.header, options, sheet.where) for role in LABELS}
    for role, position in labels.items():
        if position is not None:
            points[role] = _labels(sheet, role, position, points.index)
    # "task" names the environment in some logs, and a stage of one run in others. Only in the first do steps repeat.
    names = [columns.plain(name) for name in sheet.header]
    if "task" in names and "env" not in points:
        tasks, keys = sheet.cells.loc[points.index, names.index("task")], points.drop(columns="return")
        if keys.assign(task=tasks).drop_duplicates().duplicated(list(keys)).mean() > 0.25:
            points["env"] = tasks
    return Log(sheet.path, points, f"{sheet.header[value]!r} against {sheet.header[step]!r}")


def _points(sheet: Sheet, values: pd.DataFrame) -> pd.DataFrame:
    points = values.set_axis(["step", "return"], axis="columns").dropna(subset="return")
    if (unusable := ~np.isfinite(points["step"]) | (points["step"] < 0)).any():
        raise SlipperyError(f"{sheet.path}, line {unusable.idxmax()}: the return needs a step of 0 or more beside it")
    return points


def _labels(sheet: Sheet, role: str, position: int, lines: pd.Index) -> pd.Series:
    labels, name = sheet.cells.loc[lines, position], sheet.header[position]
    if (blank := labels == "").any():
        raise SlipperyError(f"{sheet.path}, line {blank.idxmax()}: the cell in column {name!r} is empty")
    if (summary := labels.str.casefold().isin(SUMMARIES)).any() and (role == "seed" or summary.sum() == 1):
        line = summary.idxmax()
        raise SlipperyError(
            f"{sheet.path}, line {line}: {labels[line]!r} in column {name!r} marks a summary. Remove it."
        )
    # A name typed in two letter cases is one name, spelt as it mostly is.
    counts = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    spellings = {label.casefold(): label for label in reversed(counts.index)}
    return labels.map(lambda label: spellings[label.casefold()])


def _chart_columns(header: list[str]) -> dict[int, tuple[str, str]]:
    """A chart's export has a column `run - metric` for each run, with its `__MIN` and `__MAX` beside it."""
    split = {position: name.rpartition(" - ") for position, name in enumerate(header)}
    names = set(header)
    return {
        position: (run, metric)
        for position, (run, _, metric) in split.items()
        if run and f"{header[position]}__MIN" in names
    }


def _chart_export(sheet: Sheet, options: LogOptions) -> Log:
    charted = _chart_columns(sheet.header)
    metrics = sorted({metric for _, metric in charted.values()} - {columns.WANDB_COUNTER})
    is_plain = len(metrics) == 1 and not options.return_column
    metric = metrics[0 if is_plain else _required("return", metrics, options, sheet)]
    step = _required("step", sheet.header, options, sheet)
    runs = {position: run for position, (run, name) in charted.items() if name == metric}
    if len(set(runs.values())) < len(runs):
        raise SlipperyError(f"{sheet.where}: two runs have one name. Rename one of their columns.")
    values = numbers(sheet, [step, *runs], options.decimal)
    frames = []
    for position, run in runs.items():
        method, seed = split_seed(run)
        labels = {"method": method or sheet.path.stem, "seed": "0" if seed is None else seed}
        if options.method:
            labels = {"method": options.method, "seed": run}
        frames.append(_points(sheet, values[[step, position]]).assign(**labels))
    return Log(sheet.path, pd.concat(frames), f"{metric!r} against {sheet.header[step]!r}")
