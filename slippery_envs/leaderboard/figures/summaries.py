"""Plots with a point or a row for each entry, and performance profiles."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from slippery_envs.leaderboard.figures.over_time import MOST_BANDS
from slippery_envs.leaderboard.figures.style import NEUTRAL, Styles, add_legend, entry_styles, label, prepare


def plot_intervals(
    entries: pd.DataFrame, metric: str = "average", ax: Axes | None = None, styles: Styles | None = None
) -> Axes:
    """The IQM and 95% interval of one metric of `entry_scores`."""
    ax = _rows(entries, entries[[metric, f"{metric}_low", f"{metric}_high"]], ax, styles)
    ax.set_xlabel(f"{metric.replace('_', ' ').capitalize()} (IQM, 95% interval)")
    return ax


def plot_improvement(pairs: pd.DataFrame, over: str, ax: Axes | None = None, styles: Styles | None = None) -> Axes:
    """Each entry's probability of `improvement` over one of them."""
    chosen = pairs[pairs["over"] == over].sort_values("probability", ascending=False, kind="stable")
    ax = _rows(chosen, chosen[["probability", "low", "high"]], ax, styles or entry_styles(pairs["entry"]))
    ax.axvline(0.5, color=NEUTRAL, linewidth=0.8, linestyle="--", zorder=1)
    ax.set(xlim=(-0.03, 1.03), xlabel=f"P(beats {label(over)}), 95% interval")
    return ax


def plot_collapses(entries: pd.DataFrame, ax: Axes | None = None, styles: Styles | None = None) -> Axes:
    """The share of each entry's seeds that collapsed, with its interval and the count."""
    rates = entries.assign(rate=entries["collapses"] / entries["seeds"])
    ax = _rows(entries, 100 * rates[["rate", "collapses_low", "collapses_high"]], ax, styles)
    for row, (count, seeds) in enumerate(entries[["collapses", "seeds"]].to_numpy()):
        words = "unknown" if np.isnan(count) else f"{count:.0f} of {seeds:.0f}"
        ax.annotate(words, (1.02, row), xycoords=("axes fraction", "data"), va="center")
    ax.set(xlim=(-3, 103), xlabel="Seeds that collapsed (%, 95% interval)")
    return ax


def plot_peak_against_final(
    entries: pd.DataFrame, ax: Axes | None = None, styles: Styles | None = None, quantity: str = "return"
) -> Axes:
    """An entry on the dashed line ends at its peak. The further below it, the more it has lost."""
    ax, styles = prepare(entries, ax, styles)
    for entry in entries.to_dict("records"):
        style, peak, final = styles[entry["entry"]], entry["peak"], entry["final"]
        across = [entry["peak_low"], entry["peak_high"]], [final, final]
        up = [peak, peak], [entry["final_low"], entry["final_high"]]
        ax.plot(*across, *up, color=style.colour, linewidth=0.9, alpha=0.6)
        ax.plot(peak, final, marker=style.marker, color=style.colour, markeredgecolor="white", markersize=7, zorder=3)
    lowest = entries["peak"].fillna(0).min()
    ax.axline((lowest, lowest), slope=1, color=NEUTRAL, linewidth=0.8, linestyle="--")
    ax.set(xlabel=f"Peak {quantity} (IQM, 95% interval)", ylabel=f"Final {quantity} (IQM, 95% interval)")
    add_legend(ax, entries["entry"], styles, markers=True)
    return ax


def plot_ablation(
    entries: pd.DataFrame,
    values: Mapping[str, float],
    setting: str,
    metric: str = "average",
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """A metric against one setting. `values` gives the setting of each entry to show."""
    chosen = entries.assign(value=entries["entry"].map(values)).dropna(subset="value").sort_values("value")
    ax, styles = prepare(chosen, ax, styles or entry_styles(entries["entry"]))
    ax.plot(chosen["value"], chosen[metric], color=NEUTRAL, linewidth=0.8)
    for entry in chosen.to_dict("records"):
        style, value = styles[entry["entry"]], entry["value"]
        ax.plot([value, value], [entry[f"{metric}_low"], entry[f"{metric}_high"]], color=style.colour)
        ax.plot(value, entry[metric], marker=style.marker, color=style.colour)
    if 0 < 10 * chosen["value"].min() <= chosen["value"].max():
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xticks(chosen["value"], [f"{value:.3g}" for value in chosen["value"]])
    ax.set(xlabel=label(setting, 60), ylabel=f"{metric.replace('_', ' ').capitalize()} (IQM, 95% interval)")
    return ax


def plot_profiles(profiles: pd.DataFrame, ax: Axes | None = None, styles: Styles | None = None) -> Axes:
    """`performance_profiles`, with their intervals if there are at most five entries."""
    ax, styles = prepare(profiles, ax, styles)
    lines = dict(list(profiles.groupby("entry", sort=False)))
    for entry, line in lines.items():
        ax.plot(line["threshold"], line["share"], **styles[entry].line)
        if len(lines) <= MOST_BANDS:
            ax.fill_between(line["threshold"], line["low"], line["high"], **styles[entry].band)
    ax.set(
        xlabel="Normalised score (0: standing still or guessing, 1: best IQM)", ylabel="Share of seeds above the score"
    )
    add_legend(ax, lines, styles)
    return ax


def _rows(frame: pd.DataFrame, estimates: pd.DataFrame, ax: Axes | None, styles: Styles | None) -> Axes:
    """A row for each entry. A hollow marker has too few seeds for an interval."""
    ax, styles = prepare(frame, ax, styles)
    for row, (entry, (value, low, high)) in enumerate(zip(frame["entry"], estimates.to_numpy(float), strict=True)):
        style = styles[entry]
        ax.plot([low, high], [row, row], color=style.colour, linewidth=5, alpha=0.4, solid_capstyle="butt")
        ax.plot(value, row, marker=style.marker, color=style.colour, fillstyle="none" if np.isnan(low) else "full")
    ax.set_yticks(range(len(frame)), list(map(label, frame["entry"])))
    ax.set_ylim(len(frame) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return ax
