"""An entry: what runs under a protocol and gets a row in its table."""

from typing import Any

from slippery_envs.protocols.base import Count, Name, Spec, digest

# What an entry may change in the reference learner and still compete among the rules.
RULE_DIVISION_SETTINGS = {"learning_rate", "activation", "normalisation", "optimizer", "optimizer_options"}


class Component(Spec, frozen=True):
    """A rule or an agent, with all its settings."""

    use: str  # package.module:Name or file.py:Name
    settings: dict[str, Any] = {}


class TuningBudget(Spec, frozen=True):
    settings: Count
    seeds: Count
    protocol: str  # under any other protocol the entry inherits its settings


class Entry(Spec, frozen=True):
    name: Name
    description: str = ""
    agent: Component | None = None  # None is the protocol's reference learner
    rules: tuple[Component, ...] = ()
    learner: dict[str, Any] = {}  # changes to the protocol's learner settings
    restart_at_boundaries: bool = False
    tuning: TuningBudget | None = None
    sources: dict[str, str] = {}  # the hash of each file of the user's that the entry names
    command: str = ""  # the words after `slippery run PROTOCOL` that give this entry

    def hash(self) -> str:
        """Covers what affects a run, and so leaves out the name, description and tuning budget."""
        return digest(self.agent, self.rules, self.learner, self.restart_at_boundaries, self.sources)

    @property
    def division(self) -> str:
        is_reference = self.agent is None and not self.restart_at_boundaries
        return "rules" if is_reference and set(self.learner) <= RULE_DIVISION_SETTINGS else "open"
