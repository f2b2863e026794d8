"""Plasticity methods, written once for JAX and torch. Importing this package loads neither."""

import importlib.util
from typing import TYPE_CHECKING, Any

from slippery_envs.baselines.rule import Edit, Layer, Rule, hard_reset, lowest, relative, signals
from slippery_envs.baselines.rules.cbp import CBP
from slippery_envs.baselines.rules.ccbp import CCBP
from slippery_envs.baselines.rules.ewc import EWC
from slippery_envs.baselines.rules.l2 import L2
from slippery_envs.baselines.rules.l2_init import L2Init
from slippery_envs.baselines.rules.parseval import Parseval
from slippery_envs.baselines.rules.periodic_reset import PeriodicReset
from slippery_envs.baselines.rules.project import Project
from slippery_envs.baselines.rules.redo import ReDo
from slippery_envs.baselines.rules.regrama import ReGraMa
from slippery_envs.baselines.rules.shrink_perturb import ShrinkPerturb
from slippery_envs.baselines.rules.snr import SNR
from slippery_envs.errors import SlipperyError

if TYPE_CHECKING:
    from slippery_envs.baselines.sb3_sac import CDCCA, RDE, SAC, AltNet, ResetSAC  # noqa: F401

_ALGORITHMS = ("SAC", "ResetSAC", "AltNet", "RDE", "CDCCA")  # not in __all__, since they need the extra sb3

__all__ = [
    "CBP",
    "CCBP",
    "EWC",
    "L2",
    "SNR",
    "Edit",
    "L2Init",
    "Layer",
    "Parseval",
    "PeriodicReset",
    "Project",
    "ReDo",
    "ReGraMa",
    "Rule",
    "ShrinkPerturb",
    "hard_reset",
    "lowest",
    "relative",
    "signals",
]


def __getattr__(name: str) -> Any:
    if name not in _ALGORITHMS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if importlib.util.find_spec("stable_baselines3") is None:
        raise SlipperyError(f"{name} needs Stable-Baselines3: pip install 'slippery-envs[sb3]'")
    return getattr(importlib.import_module(f"{__name__}.sb3_sac"), name)
