"""Logs from other tools. They have no protocol, so they are scored and never ranked."""

from slippery_envs.evaluation.logs.assembly import frame_runs, logged_runs
from slippery_envs.evaluation.logs.options import LogOptions

__all__ = ["LogOptions", "frame_runs", "logged_runs"]
