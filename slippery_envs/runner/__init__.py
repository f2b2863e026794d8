"""Running entries. `run`, `sweep`, `check` and `film` do what the commands of the same names do."""

from slippery_envs.runner.checks import check
from slippery_envs.runner.films import film, load_policy
from slippery_envs.runner.runs import run
from slippery_envs.runner.sweeps import sweep

__all__ = ["check", "film", "load_policy", "run", "sweep"]
