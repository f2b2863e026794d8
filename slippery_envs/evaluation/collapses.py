"""When a curve has collapsed."""

from typing import NamedTuple

import numpy as np

from slippery_envs.evaluation.runs import Run
from slippery_envs.protocols.protocol import CollapseRule


class Verdict(NamedTuple):
    collapsed: bool | None  # None: the curve cannot tell, or there is no rule
    onset: float = np.nan
    doubt: str = ""


def judge(run: Run, rule: CollapseRule | None, depth: float = 1.0) -> Verdict:
    """Apply the rule with its drop multiplied by `depth`. A run that stopped has collapsed, whatever its curve."""
    if rule is None:
        return Verdict(None)
    seen = ~np.isnan(run.returns)
    steps, returns = run.steps[seen], run.returns[seen]
    peak = np.maximum.accumulate(returns)
    fall = peak - returns
    if rule.drop is not None:
        low = fall >= depth * rule.drop
    else:
        standing_still = run.terms.scoring.standing_still if run.terms else 0.0
        # Where returns are costs, zero is the best there is, and a share of a peak near it would be mere noise.
        height = peak - min(standing_still, 0)
        low = (peak > standing_still) & (fall > 0) & (fall >= depth * (rule.fraction or 0) * height)

    edges = np.flatnonzero(np.diff(low, prepend=False, append=False))
    firsts, lasts = steps[edges[::2]], steps[edges[1::2] - 1]
    onsets = firsts[lasts - firsts >= rule.steps].tolist() + ([] if run.stopped_at is None else [run.stopped_at])
    if onsets:
        return Verdict(True, min(onsets))
    if len(steps) < 3 or steps[-1] - steps[1] < rule.steps:  # the first point is its own peak
        return Verdict(None, doubt=f"the curve is too short to show a collapse of {rule.steps:,} steps")
    if np.diff(steps).max() > rule.steps:
        return Verdict(None, doubt=f"the curve is too coarse to show a collapse of {rule.steps:,} steps")
    return Verdict(False)


def describe(rule: CollapseRule, standing_still: float = 0.0) -> str:
    if rule.fraction is not None and standing_still < 0:
        way = f"{100 * rule.fraction:g}% of the way from the running peak to {standing_still:,g}"
        return f"at least {way} for {rule.steps:,} steps"
    fall = f"{rule.drop:,g}" if rule.drop is not None else f"{100 * (rule.fraction or 0):g}%"
    return f"at least {fall} below the running peak for {rule.steps:,} steps"
