"""Plasticity methods, written once for JAX and torch. Importing this package loads neither."""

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
