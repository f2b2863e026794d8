"""Scores from run records and from other tools' logs, as DataFrames. See docs/scoring.md."""

from slippery_envs.evaluation.bands import curve_bands, diagnostic_bands
from slippery_envs.evaluation.comparisons import improvement, performance_profiles
from slippery_envs.evaluation.entries import entry_scores
from slippery_envs.evaluation.loading import load_runs
from slippery_envs.evaluation.logs import LogOptions
from slippery_envs.evaluation.runs import ScoringWarning
from slippery_envs.evaluation.seeds import collapse_thresholds, reset_dips, seed_curves, seed_scores
from slippery_envs.protocols.protocol import CollapseRule

__all__ = [
    "CollapseRule",
    "LogOptions",
    "ScoringWarning",
    "collapse_thresholds",
    "curve_bands",
    "diagnostic_bands",
    "entry_scores",
    "improvement",
    "load_runs",
    "performance_profiles",
    "reset_dips",
    "seed_curves",
    "seed_scores",
]
