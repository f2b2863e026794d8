"""Running entries: `run`, `sweep`, `check` and `film` do what the commands of the same names do."""

from slippery_envs.runner.runs import run

__all__ = ["run"]
