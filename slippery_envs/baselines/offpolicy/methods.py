"""The methods built on SAC, as JAX agents. docs/off-policy.md has their equations and the source of each value."""

import dataclasses
from typing import Annotated, Any, Literal

import msgspec

from slippery_envs.baselines.offpolicy.agent import SACAgent
from slippery_envs.baselines.offpolicy.sac import Critics, Fusion
from slippery_envs.baselines.rule import NonNegative
from slippery_envs.baselines.rules.cbp import CBP
from slippery_envs.baselines.rules.ewc import EWC
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.base import Count, Fraction

Several = Annotated[int, msgspec.Meta(ge=2, le=1000)]
CriticRules = Annotated[tuple[Literal["cbp", "ewc", "none"], ...], msgspec.Meta(min_length=1, max_length=100)]


@dataclasses.dataclass(kw_only=True)
class ResetAgent(SACAgent):
    """One agent, which starts again each `reset_period` gradient steps and keeps its buffer."""

    reset_period: Count = 400_000

    def turns(self) -> dict[str, Any]:
        return {"reset_period": self.reset_period}


@dataclasses.dataclass(kw_only=True)
class AltNetAgent(SACAgent):
    """All agents learn, the oldest acts, and each period it is reset and the next takes over."""

    agents: Several = 2
    reset_period: Count = 100_000

    def turns(self) -> dict[str, Any]:
        return {"size": self.agents, "reset_period": self.reset_period}


@dataclasses.dataclass(kw_only=True)
class RDEAgent(SACAgent):
    """All agents propose an action, and the oldest one's critics weigh the proposals."""

    agents: Several = 2
    reset_period: Count = 400_000
    beta: NonNegative = 50.0

    def turns(self) -> dict[str, Any]:
        return {"size": self.agents, "reset_period": self.reset_period, "vote_beta": self.beta}


@dataclasses.dataclass(kw_only=True)
class CDCCAAgent(SACAgent):
    """A plastic critic under CBP and a stable one under EWC, fused by attention."""

    critic_rules: CriticRules = ("cbp", "ewc")
    fusion: Fusion = "attention"
    fused_weight: NonNegative = 1.0
    beta: NonNegative = 1.0
    project_states: bool = True
    cbp_rate: Fraction = 1e-4
    cbp_maturity: int = 1000
    ewc_strength: NonNegative = 1e-2
    ewc_period: Count = 1000

    def critics(self) -> Critics:
        if self.fusion == "attention" and not self.project_states:
            raise SlipperyError("Attention compares the critics' projections, so it needs project_states = true")
        if not self.beta and not self.fused_weight:
            raise SlipperyError("With beta and fused_weight both 0 the critics would learn nothing")
        plastic, stable = CBP(self.cbp_rate, self.cbp_maturity), EWC(self.ewc_strength, self.ewc_period)
        rules = [{"cbp": (plastic,), "ewc": (stable,), "none": ()}[name] for name in self.critic_rules]
        return Critics(rules, self.fusion, self.fused_weight, self.beta, self.project_states)
