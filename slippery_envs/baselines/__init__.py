"""Plasticity methods, written once for JAX and torch. Importing this package loads neither."""

from slippery_envs.baselines.rule import Edit, Layer, Rule, hard_reset, lowest, relative, signals
from slippery_envs.baselines.rules.ccbp import CCBP

__all__ = ["CCBP", "Edit", "Layer", "Rule", "hard_reset", "lowest", "relative", "signals"]
