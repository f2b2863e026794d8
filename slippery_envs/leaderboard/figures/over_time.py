"""Plots against environment steps."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.tasks import task_frictions
from slippery_envs.leaderboard import text
from slippery_envs.leaderboard.figures.style import NEUTRAL, Styles, add_legend, label, prepare, tidy
from slippery_envs.protocols.protocol import Protocol

MOST_BANDS = 5  # more would hide each other


def plot_curves(
    bands: pd.DataFrame,
    ax: Axes | None = None,
    styles: Styles | None = None,
    legend: bool = True,
    quantity: str = "return",
) -> Axes:
    """The IQM of `curve_bands`, between the quartiles if there are at most five entries."""
    ax, styles = prepare(bands, ax, styles)
    curves = dict(list(bands.groupby("entry", sort=False)))
    for depth, (entry, curve) in enumerate(curves.items()):
        steps, style = curve["step"].to_numpy(), styles[entry]
        ax.plot(steps, curve["iqm"].to_numpy(), **style.line, zorder=3 - depth / len(curves))
        if len(curves) <= MOST_BANDS:
            ax.fill_between(steps, curve["q25"], curve["q75"], **style.band)
    _step_axis(ax, bands["step"].max())
    ax.set_ylabel(quantity.capitalize() + (" (IQM, quartiles)" if len(curves) <= MOST_BANDS else " (IQM)"))
    if legend:
        add_legend(ax, curves, styles)
    return ax


def plot_diagnostic(
    bands: pd.DataFrame, measure: str, ax: Axes | None = None, styles: Styles | None = None, legend: bool = True
) -> Axes:
    """One measure of `diagnostic_bands`, on a logarithmic axis if it spans more than two decades."""
    chosen = bands[bands["measure"] == measure]
    if chosen.empty:
        raise SlipperyError(f"There is no measure {measure!r} among {sorted(set(bands['measure']))}")
    ax = plot_curves(chosen, ax, styles, legend)
    if chosen["q25"].min() > 0 and chosen["iqm"].max() > 100 * chosen["iqm"].min():
        ax.set_yscale("log")
        ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylabel(label(measure))
    return ax


def plot_friction(protocol: Protocol, ax: Axes | None = None) -> Axes:
    world, frictions = protocol.world, task_frictions(protocol.world)
    if frictions is None:
        raise SlipperyError(f"{world.id} has no friction schedule")
    ax = tidy(ax)
    ax.stairs(frictions, np.arange(world.tasks + 1) * world.steps_per_task, baseline=None, color=NEUTRAL)
    ax.set(yscale="log", ylabel="Friction", ylim=(min(frictions) / 1.6, max(frictions) * 1.6))
    ticks = sorted({min(frictions), max(frictions)})
    ax.set_yticks(ticks, [f"{tick:.2g}" for tick in ticks])
    ax.yaxis.set_minor_locator(NullLocator())
    _step_axis(ax, world.budget)
    return ax


def _step_axis(ax: Axes, last: float) -> None:
    ax.set_xlabel("Steps")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda step, _: text.steps(step)))
    if last > 0:
        ax.set_xlim(0, last)
