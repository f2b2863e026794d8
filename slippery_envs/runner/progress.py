"""Progress bars, read from the records as they grow."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import rich.progress
from rich.console import Console

from slippery_envs.protocols.record import Row, read_record
from slippery_envs.runner.jobs import Job
from slippery_envs.runner.recorder import partial_path, rounded

TAIL_BYTES = 2**15


class Display(contextlib.AbstractContextManager):
    """A bar for each running seed and one for the whole. Where the output is no terminal, a line for each tenth."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[note]}"),
            rich.progress.TimeRemainingColumn(),
            console=Console(markup=False, highlight=False, emoji=False, soft_wrap=True),
            transient=True,
            speed_estimate_period=120,
        )
        self._open = {job.path(seed): (job, seed) for job in jobs for seed in job.unfinished}
        self._steps = dict.fromkeys(self._open, 0)
        self._tasks: dict[Path, rich.progress.TaskID] = {}
        total = sum(job.protocol.world.budget for job, _ in self._open.values())
        self._whole = self._bars.add_task(f"{len(self._open)} runs", total=total, note="")

    def __enter__(self) -> "Display":
        if self._bars.console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bars.console.is_terminal:
            self._bars.stop()

    def say(self, line: str) -> None:
        self._bars.console.print(line)

    def refresh(self) -> None:
        for path, (job, seed) in list(self._open.items()):
            label, budget = f"{job.entry_name} seed {seed}", job.protocol.world.budget
            if path.exists():
                footer = read_record(path).footer
                self.say(
                    f"{label}: {footer.status} after {footer.seconds:.0f} s{footer.message and ': '}{footer.message}"
                )
                self._steps[path] = budget
                del self._open[path]
                if path in self._tasks:
                    self._bars.remove_task(self._tasks.pop(path))
            elif rows := _last_rows(partial_path(path), job.protocol.scoring.window_bins):
                self._show(path, label, budget, rows)
        self._bars.update(self._whole, completed=sum(self._steps.values()))

    def _show(self, path: Path, label: str, budget: int, rows: Sequence[Row]) -> None:
        step, episodes = rows[-1].step, sum(row.episodes for row in rows)
        note = f"return {rounded(sum(row.return_sum for row in rows) / episodes, 3):,.10g}" if episodes else ""
        if path not in self._tasks:
            self._tasks[path] = self._bars.add_task(label, total=budget, completed=step, note=note)
        self._bars.update(self._tasks[path], completed=step, note=note)
        if not self._bars.console.is_terminal and 10 * step // budget > 10 * self._steps[path] // budget:
            left = next(task.time_remaining for task in self._bars.tasks if task.id == self._tasks[path])
            self.say(f"{label}: {step / budget:.0%}{note and ', '}{note}" + (f", {left:.0f} s left" if left else ""))
        self._steps[path] = step


def _last_rows(partial: Path, count: int) -> list[Row]:
    try:
        with partial.open("rb") as file:
            file.seek(max(0, partial.stat().st_size - TAIL_BYTES))
            # The first line is the header or cut off, and the last may be half written.
            return [msgspec.json.decode(line, type=Row) for line in file.read().split(b"\n")[1:-1][-count:]]
    except (FileNotFoundError, msgspec.MsgspecError):
        return []
