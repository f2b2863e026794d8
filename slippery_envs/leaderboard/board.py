"""Everything that is known about one protocol's runs, computed once for all outputs."""

import dataclasses
import functools
from collections.abc import Iterable

import pandas as pd

from slippery_envs import evaluation
from slippery_envs.envs.catalogue import own_environment
from slippery_envs.evaluation.runs import Run
from slippery_envs.evaluation.seeds import collapse_rule
from slippery_envs.evaluation.statistics import MIN_SEEDS
from slippery_envs.protocols.entry import TuningBudget
from slippery_envs.protocols.protocol import CollapseRule, Protocol

RETURN = "return"
BASELINES = ("adam-tuned", "adam", "sac")
HEADLINES = ("slippery-ant-small", "permuted-ant-small")


@dataclasses.dataclass(frozen=True, eq=False)
class Board:
    runs: list[Run]
    collapse: CollapseRule | None = None  # in the place of the protocol's rule

    @property
    def name(self) -> str:
        return self.runs[0].protocol

    @property
    def protocol(self) -> Protocol | None:
        return self.runs[0].terms

    @property
    def rule(self) -> CollapseRule | None:
        return collapse_rule(self.runs[0], self.collapse)

    @property
    def quantity(self) -> str:
        """What the curve measures."""
        own = own_environment(self.protocol.world.id) if self.protocol else None
        if self.protocol is None or own is None or own.robot:
            return RETURN
        return "test accuracy" if self.protocol.world.options.get("test_split") else "online accuracy"

    @property
    def has_resets(self) -> bool:
        return bool(self.seeds["resets"].any())

    def shown(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Without the columns about resets, unless an entry has some."""
        return scores if self.has_resets else scores.drop(columns=scores.filter(like="reset").columns)

    @functools.cached_property
    def seeds(self) -> pd.DataFrame:
        return evaluation.seed_scores(self.runs, self.collapse)

    @functools.cached_property
    def pairs(self) -> pd.DataFrame:
        return evaluation.improvement(self.seeds)

    @functools.cached_property
    def entries(self) -> pd.DataFrame:
        return evaluation.entry_scores(self.seeds, self.pairs)

    @functools.cached_property
    def thresholds(self) -> pd.DataFrame:
        return evaluation.collapse_thresholds(self.runs, self.collapse)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        return evaluation.curve_bands(self.runs)

    @functools.cached_property
    def tuning_budgets(self) -> dict[str, TuningBudget | None]:
        return {run.entry: run.recording.header.entry.tuning for run in self.runs if run.recording}

    @functools.cached_property
    def baseline(self) -> str | None:
        """The strongest, which need not be `adam-tuned` where its rate is inherited from another protocol."""
        strengths = {
            entry["entry"]: (entry["seeds"] >= MIN_SEEDS, entry["average"]) for entry in self.entries.to_dict("records")
        }
        return max((name for name in BASELINES if name in strengths), key=strengths.__getitem__, default=None)


def boards(runs: Iterable[Run], collapse: CollapseRule | None = None) -> list[Board]:
    """One for each protocol: the headline ones, then the others with the fullest first."""
    tables: dict[str, list[Run]] = {}
    for run in runs:
        tables.setdefault(run.protocol, []).append(run)
    others = sorted(tables.keys() - HEADLINES, key=lambda name: (-len({run.entry for run in tables[name]}), name))
    return [Board(tables[name], collapse) for name in [*HEADLINES, *others] if name in tables]
