"""The leaderboard's figures, each laid out for a printed page."""

import dataclasses
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from slippery_envs.evaluation import diagnostic_bands, performance_profiles
from slippery_envs.evaluation.entries import RETURNS
from slippery_envs.evaluation.runs import listed
from slippery_envs.evaluation.tasks import task_frictions
from slippery_envs.leaderboard import tables
from slippery_envs.leaderboard.board import RETURN, Board
from slippery_envs.leaderboard.figures import over_time, style, summaries
from slippery_envs.leaderboard.figures.style import Styles
from slippery_envs.leaderboard.settings import ablations

WIDTH = 7.0  # inches: two columns of a paper
MOST_ENTRIES, MOST_MEASURES, MOST_ABLATIONS = 30, 24, 12
LEGEND_ROW = 0.17  # inches
LOOK: dict[Any, Any] = {
    **{"font.size": 8, "axes.titlesize": 8, "figure.titlesize": 9, "lines.markersize": 5, "legend.labelspacing": 0.3},
    **{"pdf.fonttype": 42, "svg.hashsalt": "slippery", "savefig.dpi": 160},  # publishers refuse Type 3 fonts
    "axes.formatter.useoffset": False,  # accuracies lie close together, and an offset is easily overlooked
}
UNDATED: dict[str, Any] = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclasses.dataclass(frozen=True, eq=False)
class Plate:
    name: str
    caption: str
    title: str
    data: pd.DataFrame  # all that `draw` shows
    draw: Callable[[Figure], object]

    def render(self, kinds: Sequence[str]) -> dict[str, bytes]:
        with matplotlib.style.context(["default", LOOK]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure(layout="constrained")
            self.draw(figure)
            figure.suptitle(style.label(self.title, 100))
            images = {kind: io.BytesIO() for kind in kinds}
            for kind, image in images.items():
                figure.savefig(image, format=kind, metadata=UNDATED[kind])
        return {kind: image.getvalue() for kind, image in images.items()}


def board_plates(board: Board, styles: Styles) -> Iterator[Plate]:
    entries = board.entries.sort_values("average", ascending=False, kind="stable").head(MOST_ENTRIES)
    names, title = entries["entry"].tolist(), tables.title(board)
    fewest, most = min(entries["seeds"]), max(entries["seeds"])
    title += f": {fewest} seed{'s' * (fewest > 1)}" if fewest == most else f": {fewest} to {most} seeds"
    if len(entries) < len(board.entries):
        title += f", the best {len(entries)} of {len(board.entries)} entries"
    quantity = board.quantity
    title += "" if quantity == RETURN else f", {quantity}"
    rows = 0.9 + 0.2 * len(entries)
    beside_legend = max(3.2, 0.6 + LEGEND_ROW * len(entries))

    def shown(frame: pd.DataFrame) -> pd.DataFrame:
        return entries[["entry"]].merge(frame)

    curves = shown(board.curves)
    yield Plate("curves", "Learning curves", title, curves, lambda f: _curves(f, board, curves, styles, beside_legend))
    if len(names) > over_time.MOST_BANDS:
        caption = "Each curve with its quartiles"
        yield Plate("panels", caption, title, curves, lambda f: _panels(f, curves, styles, quantity))
    caption = "Returns" if quantity == RETURN else quantity.capitalize()
    yield Plate("intervals", caption, title, entries, lambda f: _intervals(f, entries, styles, rows))
    draw = _single(summaries.plot_peak_against_final, 5.2, beside_legend, entries, styles=styles, quantity=quantity)
    yield Plate("peak-final", f"Peak against final {quantity}", title, entries, draw)
    draw = _single(summaries.plot_collapses, 5.2, rows, entries, styles=styles)
    yield Plate("collapses", "Collapses", title, entries, draw)
    if len(names) > 1:
        over = board.baseline or names[-1]
        pairs = shown(board.pairs[board.pairs["over"] == over])
        draw = _single(summaries.plot_improvement, 5.2, rows, pairs, over, styles=styles)
        yield Plate("improvement", "Probability of improvement", title, pairs, draw)

    measured = diagnostic_bands([run for run in board.runs if run.entry in names])
    if len(measured := measured[measured["iqm"].notna()]):
        measured = shown(measured)
        yield Plate("diagnostics", "Diagnostics", title, measured, lambda f: _diagnostics(f, measured, styles))
    headers = {run.entry: run.recording.header for run in board.runs if run.recording}
    for number, (setting, values) in enumerate(ablations(headers)[:MOST_ABLATIONS], 1):
        yield _ablation(f"ablation-{number}", board, setting, values, styles)


def profile_plate(boards: Sequence[Board], styles: Styles) -> Plate | None:
    """Across the protocols with a scale that have at least half of the fullest one's placed entries."""
    placed = {}
    for board in boards:
        entries = board.entries[board.entries["standing"] != "unranked"]
        if board.protocol and (entries["average"] > board.protocol.scoring.standing_still).any():
            placed[board.name] = board.seeds[board.seeds["entry"].isin(entries["entry"])]
    names = {protocol: set(seeds["entry"]) for protocol, seeds in placed.items()}
    fullest = max(names.values(), key=len, default=set())
    chosen = [protocol for protocol, ran in names.items() if 2 * len(ran & fullest) >= len(fullest)]
    if len(chosen) < 2:
        return None
    profiles = performance_profiles(pd.concat([placed[name] for name in chosen]))
    best = profiles.groupby("entry")["share"].mean().round(9).sort_values(ascending=False, kind="stable")
    profiles = best.head(MOST_ENTRIES).index.to_frame(index=False).merge(profiles)
    if profiles["entry"].nunique() < 2:  # a lone entry would be measured against itself
        return None
    height = max(3.2, 0.6 + LEGEND_ROW * profiles["entry"].nunique())
    draw = _single(summaries.plot_profiles, WIDTH, height, profiles, styles=styles)
    return Plate("profiles", "Performance profiles", f"Across {listed(chosen, most=3)}", profiles, draw)


def _single(plot: Callable[..., object], width: float, height: float, *data: Any, **options: Any) -> Callable:
    def draw(figure: Figure) -> None:
        figure.set_size_inches(width, height)
        plot(*data, ax=figure.subplots(), **options)

    return draw


def _curves(figure: Figure, board: Board, curves: pd.DataFrame, styles: Styles, height: float) -> None:
    if board.protocol is None or task_frictions(board.protocol.world) is None:
        _single(over_time.plot_curves, WIDTH, height, curves, styles=styles, quantity=board.quantity)(figure)
        return
    figure.set_size_inches(WIDTH, height + 0.6)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[height, 0.6])
    over_time.plot_curves(curves, top, styles).set_xlabel("")
    over_time.plot_friction(board.protocol, bottom)
    figure.align_ylabels()


def _grid(figure: Figure, panels: int, columns: int, extra: float, **shared: Any) -> list[Any]:
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure.set_size_inches(WIDTH, extra + rows * min(5.0 / columns, 2.2))
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[panels:]:
        spare.remove()
    return axes[:panels]


def _panels(figure: Figure, curves: pd.DataFrame, styles: Styles, quantity: str) -> None:
    entries = list(curves.groupby("entry", sort=False))
    columns = 3 if len(entries) < 10 else 4 if len(entries) <= 20 else 5
    for index, (ax, (name, curve)) in enumerate(
        zip(_grid(figure, len(entries), columns, 0.6, sharey=True), entries, strict=True)
    ):
        over_time.plot_curves(curve, ax, styles, legend=False)
        ax.lines[0].set(linestyle="-", linewidth=0.8)
        ax.set(title=style.label(name, 100 // columns), xlabel="", ylabel="")
        ax.locator_params(nbins=3)
        ax.tick_params(labelbottom=index >= len(entries) - columns)
    figure.supxlabel("Steps", fontsize=8)
    figure.supylabel(f"{quantity.capitalize()} (IQM, quartiles)", fontsize=8)


def _intervals(figure: Figure, entries: pd.DataFrame, styles: Styles, height: float) -> None:
    figure.set_size_inches(WIDTH, height)
    for ax, metric in zip(figure.subplots(1, len(RETURNS), sharey=True), RETURNS, strict=True):
        summaries.plot_intervals(entries, metric, ax, styles).locator_params(axis="x", nbins=4)


def _diagnostics(figure: Figure, bands: pd.DataFrame, styles: Styles) -> None:
    measures, names = sorted(set(bands["measure"]))[:MOST_MEASURES], bands["entry"].unique()
    axes = _grid(figure, len(measures), 3, 0.6 + LEGEND_ROW * math.ceil(len(names) / 3))
    for ax, measure in zip(axes, measures, strict=True):
        over_time.plot_diagnostic(bands, measure, ax, styles, legend=False)
        ax.set(title=style.label(measure), xlabel="", ylabel="")
        ax.locator_params(axis="x", nbins=4)
    figure.legend(
        **style.key(names, styles), loc="outside lower center", ncols=3, title="IQM of the running seeds, by step"
    )


def _ablation(name: str, board: Board, setting: str, values: dict[str, float], styles: Styles) -> Plate:
    entries = board.entries.assign(value=board.entries["entry"].map(values)).dropna(subset="value")

    def draw(figure: Figure) -> None:
        figure.set_size_inches(WIDTH, 2.6 + LEGEND_ROW * math.ceil(len(values) / 3))
        for ax, metric in zip(figure.subplots(1, len(RETURNS), sharey=True), RETURNS, strict=True):
            summaries.plot_ablation(entries, values, setting, metric, ax, styles)
            ax.tick_params(axis="x", labelrotation=45)
        names = entries.sort_values("value")["entry"]
        figure.legend(**style.key(names, styles, markers=True), loc="outside lower center", ncols=3)

    return Plate(name, f"Ablation of {setting}", tables.title(board), entries, draw)
