"""Stable-Baselines3's monitor.csv and evaluations.npz."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.logs.cells import Sheet, numbers, read_sheet
from slippery_envs.evaluation.logs.columns import plain
from slippery_envs.evaluation.logs.options import Log, LogOptions, check_size, read_bytes

MONITOR_COLUMNS = ("r", "l", "t")  # an episode's return, its length, and the seconds since the start


def is_monitor(header: list[str]) -> bool:
    return set(MONITOR_COLUMNS) <= set(map(plain, header))


def read_monitors(paths: Sequence[Path], options: LogOptions) -> Log:
    return monitor_log([read_sheet(path, is_monitor) for path in paths], options)


def monitor_log(sheets: Sequence[Sheet], options: LogOptions) -> Log:
    """The episodes of a run's parallel environments in the order they ended. The step is the sum of their lengths."""
    tables = [_episodes(sheet, options) for sheet in sheets]
    episodes = tables[0]
    if len(sheets) > 1:
        timed = [table.assign(t=table["t"] + _start(sheet)) for table, sheet in zip(tables, sheets, strict=True)]
        episodes = pd.concat(timed, ignore_index=True).sort_values("t", kind="stable")
    points = pd.DataFrame({"step": episodes["l"].cumsum(), "return": episodes["r"]})
    merged = f" of {len(sheets)} parallel environments" if len(sheets) > 1 else ""
    return Log(sheets[0].path, points, f"training episodes{merged}")


def _episodes(sheet: Sheet, options: LogOptions) -> pd.DataFrame:
    if not is_monitor(sheet.header):
        raise SlipperyError(f"{sheet.where}: the header r,l,t of a monitor file is missing. Add it above the episodes.")
    names = [plain(name) for name in sheet.header]
    episodes = numbers(sheet, [names.index(name) for name in MONITOR_COLUMNS], options.decimal)
    episodes = episodes.set_axis(MONITOR_COLUMNS, axis="columns")
    broken = episodes.isna().any(axis="columns") | ~(episodes["l"] >= 1) | (episodes["l"] % 1 != 0)
    if broken.any():
        raise SlipperyError(f"{sheet.path}, line {broken.idxmax()}: not an episode's return, length and time")
    if (backwards := episodes["t"].diff() < 0).any():
        raise SlipperyError(
            f"{sheet.path}, line {backwards.idxmax()}: the time goes back, so the file holds several runs or was "
            "sorted. Give each run a folder of its own, with its episodes in order."
        )
    return episodes


def _start(sheet: Sheet) -> float:
    start = re.search(r't_start"*:\s*([0-9]+\.?[0-9]*)', "".join(sheet.above))
    if not start:
        raise SlipperyError(f"{sheet.path}, line 1: no t_start, without which a run's monitor files cannot be merged")
    return float(start[1])


def read_evaluations(path: Path) -> Log:
    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        content.seek(0)
        with np.load(content, allow_pickle=False) as arrays:
            steps, results = arrays["timesteps"].astype(float), arrays["results"].astype(float)
        if steps.ndim != 1 or results.ndim < 2 or len(results) != len(steps) or not results.size:
            raise ValueError("`results` needs a row of returns for each of `timesteps`")
        if not np.isfinite(steps).all():
            raise ValueError("`timesteps` are not all finite")
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise SlipperyError(f"{path}: not the evaluations.npz of Stable-Baselines3: {error}") from None
    results = results.reshape(len(steps), -1)
    points = pd.DataFrame({"step": steps, "return": results.mean(axis=1)})
    return Log(path, points, f"the mean of {results.shape[1]} evaluation episodes")
