"""Each seed's scores and curves, as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from slippery_envs.evaluation.collapses import judge
from slippery_envs.evaluation.loading import Source, load_runs
from slippery_envs.evaluation.resets import dips
from slippery_envs.evaluation.runs import Run, by_entry
from slippery_envs.evaluation.tasks import TaskMeasures, fifth, pays_by_the_step, task_measures
from slippery_envs.protocols.protocol import CollapseRule

DEPTHS = (0.5, 0.75, 1.0, 1.25, 1.5)
FLAT_REWARD = "every step earns the same, so nothing is measured in reward per step"
OTHER_RULE = "scored by a collapse rule other than the protocol's"


def seed_scores(source: Source, collapse: CollapseRule | None = None) -> pd.DataFrame:
    """One row for each seed. `collapse` replaces the protocol's rule, and is the only rule for other logs."""
    seeds = pd.DataFrame([_score(run, collapse) for run in load_runs(source)])
    return seeds.astype({"collapsed": "boolean", "paper_collapsed": "boolean"})


def seed_curves(source: Source) -> pd.DataFrame:
    """Every point of every seed's curve: protocol, entry, seed, step, return."""
    points = [
        pd.DataFrame({"protocol": run.protocol, "entry": run.entry, "seed": run.seed, "step": run.steps}).assign(
            **{"return": run.returns}
        )
        for run in load_runs(source)
    ]
    return pd.concat(points, ignore_index=True)


def reset_dips(source: Source) -> pd.DataFrame:
    """Each reset that can be measured: protocol, entry, seed, step, dip."""
    rows = [
        (run.protocol, run.entry, run.seed, step, dip)
        for run in load_runs(source)
        if run.recording
        for step, dip in dips(run.recording).items()
    ]
    return pd.DataFrame(rows, columns=["protocol", "entry", "seed", "step", "dip"])


def collapse_thresholds(source: Source, collapse: CollapseRule | None = None) -> pd.DataFrame:
    """How each entry's count of collapses moves when the rule's drop is multiplied by `depth`."""
    rows = []
    for (protocol, entry), runs in by_entry(load_runs(source)).items():
        rule = collapse_rule(runs[0], collapse)
        for depth in DEPTHS if rule else ():
            verdicts = [judge(run, rule, depth).collapsed for run in runs]
            rows.append((protocol, entry, depth, len(runs), verdicts.count(True), verdicts.count(None)))
    return pd.DataFrame(rows, columns=["protocol", "entry", "depth", "seeds", "collapses", "undecided"])


def collapse_rule(run: Run, given: CollapseRule | None = None) -> CollapseRule | None:
    return given or (run.terms.scoring.collapse if run.terms else None)


def _score(run: Run, collapse: CollapseRule | None) -> dict[str, Any]:
    recording, terms = run.recording, run.terms
    verdict = judge(run, collapse_rule(run, collapse))
    paper_rule = terms.scoring.paper_collapse if terms else None
    final_points = len(run.returns) // terms.world.tasks * fifth(terms.world.tasks) if terms else 1
    best = int(np.nan_to_num(run.returns, nan=-np.inf).argmax())
    is_flat = bool(recording and pays_by_the_step(recording))
    caveats = (*run.caveats, verdict.doubt, OTHER_RULE if collapse and terms else "", FLAT_REWARD * is_flat)
    measured = np.array(list(dips(recording).values()) if recording else [])
    return {
        "protocol": run.protocol,
        "entry": run.entry,
        "seed": run.seed,
        "status": recording.footer.status if recording else "logged",
        "average": _mean(run.returns),
        "final": _mean(run.returns[-final_points:]),
        "peak": run.returns[best],
        "peak_step": np.nan if np.isnan(run.returns[best]) else run.steps[best],
        "collapsed": verdict.collapsed,
        "collapse_onset": verdict.onset,
        "paper_collapsed": judge(run, paper_rule).collapsed,
        **(task_measures(recording) if recording and not is_flat else TaskMeasures())._asdict(),
        "reset_dip": _mean(measured),
        "resets": len(set(recording.header.resets)) if recording else 0,
        "resets_measured": len(measured),
        "steps": recording.footer.steps if recording else run.steps[-1],
        "seconds": recording.footer.seconds if recording else np.nan,
        "division": recording.header.entry.division if recording else "",
        "told_boundaries": bool(recording and recording.header.entry.restart_at_boundaries),
        "protocol_hash": recording.header.protocol_hash if recording else "",
        "entry_hash": recording.header.entry_hash if recording else "",
        "seeds_due": terms.scoring.seeds if terms else 0,
        "standing_still": terms.scoring.standing_still if terms else np.nan,
        "bars": run.bars,
        "caveats": tuple(filter(None, caveats)),
        "path": str(run.path),
    }


def _mean(values: np.ndarray) -> float:
    seen = values[~np.isnan(values)]
    return float(seen.mean()) if len(seen) else np.nan
