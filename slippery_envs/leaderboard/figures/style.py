"""How an entry looks in every figure, and what all axes share."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from slippery_envs.errors import SlipperyError
from slippery_envs.leaderboard import text

# From the palettes that Okabe and Ito, and Paul Tol, made for colour-blind readers, less those too pale for a line.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#882255", "#999933", "#888888")
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))
MARKERS = "osD^vPX"  # their number shares no factor with the colours', so a colour comes round with another marker
FIXED = ("adam", "ccbp", "adam-tuned")  # look the same whatever else has run
NEUTRAL = "#555555"
LONGEST_LABEL = 32


class Style(NamedTuple):
    colour: str
    dashes: tuple[float, ...]
    marker: str

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.dashes else "-", "linewidth": 1.2}

    @property
    def band(self) -> dict[str, Any]:
        return {"color": self.colour, "alpha": 0.2, "linewidth": 0}


Styles = Mapping[str, Style]


def entry_styles(names: Iterable[str], *lesser: Iterable[str]) -> dict[str, Style]:
    """Give every name that any of your figures shows, and pass the result to each as `styles`.

    Colours come round again after ten names, so each group of `lesser` names takes what those before it leave.
    """
    ordered = dict.fromkeys(name for group in (FIXED, *map(sorted, (names, *lesser))) for name in group)
    return {
        name: Style(
            COLOURS[slot % len(COLOURS)], DASHES[slot // len(COLOURS) % len(DASHES)], MARKERS[slot % len(MARKERS)]
        )
        for slot, name in enumerate(ordered)
    }


def label(name: str, longest: int = LONGEST_LABEL) -> str:
    """Shortened in the middle, since names tend to differ at their ends. A dollar sign would start a formula."""
    name = text.printable(name)
    if len(name) > longest:
        name = f"{name[: longest // 2 - 1]}\N{HORIZONTAL ELLIPSIS}{name[-longest // 2 :]}"
    return name.replace("$", r"\$")


def tidy(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # picks a window system, which figures saved to files do without

        ax = pyplot.gca()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#E6E6E6", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def prepare(frame: pd.DataFrame, ax: Axes | None, styles: Styles | None) -> tuple[Axes, Styles]:
    if frame.empty:
        raise SlipperyError("There is nothing to plot: the table has no rows")
    if "protocol" in frame and frame["protocol"].nunique() > 1:
        raise SlipperyError(f"A plot shows one protocol. Select the rows of one of {sorted(set(frame['protocol']))}")
    return tidy(ax), entry_styles(frame["entry"]) if styles is None else styles


def key(names: Iterable[str], styles: Styles, markers: bool = False) -> dict[str, Any]:
    """The arguments of a legend."""
    names = list(names)
    looks = [
        {"color": styles[name].colour, "marker": styles[name].marker, "linestyle": ""} if markers else styles[name].line
        for name in names
    ]
    handles = [Line2D([], [], **look) for look in looks]
    return {"handles": handles, "labels": list(map(label, names)), "frameon": False, "handlelength": 2.4}


def add_legend(ax: Axes, names: Iterable[str], styles: Styles, markers: bool = False) -> None:
    ax.legend(**key(names, styles, markers), loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)
