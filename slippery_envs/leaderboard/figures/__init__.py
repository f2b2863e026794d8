"""Plots of the DataFrames of `slippery_envs.evaluation`. Each draws into `ax`, or the current axes, and returns it."""

from slippery_envs.leaderboard.figures.over_time import plot_curves, plot_diagnostic, plot_friction
from slippery_envs.leaderboard.figures.style import entry_styles
from slippery_envs.leaderboard.figures.summaries import (
    plot_ablation,
    plot_collapses,
    plot_improvement,
    plot_intervals,
    plot_peak_against_final,
    plot_profiles,
)

__all__ = [
    "entry_styles",
    "plot_ablation",
    "plot_collapses",
    "plot_curves",
    "plot_diagnostic",
    "plot_friction",
    "plot_improvement",
    "plot_intervals",
    "plot_peak_against_final",
    "plot_profiles",
]
