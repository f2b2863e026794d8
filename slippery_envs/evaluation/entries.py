"""Each entry's scores across its seeds, with its standing and whatever qualifies them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation import statistics
from slippery_envs.evaluation.comparisons import improvement, ranks, seed_faults
from slippery_envs.evaluation.runs import seeds_named
from slippery_envs.evaluation.statistics import MIN_SEEDS, Estimate
from slippery_envs.evaluation.tasks import TaskMeasures

RETURNS = ("average", "final", "peak")
METRICS = (*RETURNS, "peak_step", *TaskMeasures._fields, "reset_dip")
STOPS = {"diverged": "diverged", "error": "failed"}


def entry_scores(seeds: pd.DataFrame, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row for each entry of `seed_scores`, best first. `pairs` is `improvement(seeds)`, if already computed."""
    if seeds.empty:
        raise SlipperyError("There are no seeds to score")
    for protocol, entry, seed in seeds.loc[seeds.duplicated(["protocol", "entry", "seed"])].iloc[:1, :3].to_numpy():
        raise SlipperyError(f"Seed {seed} of {entry!r} under {protocol!r} appears twice")
    rows = []
    for _, table in seeds.groupby("protocol", sort=False):
        fresh = _fresh_seeds(table)
        rows += [_summarise(group, fresh) for _, group in table.groupby("entry", sort=False)]
    entries = pd.DataFrame(rows).replace([np.inf, -np.inf], np.nan)
    entries.insert(2, "rank", ranks(entries, improvement(seeds) if pairs is None else pairs))
    order = entries.assign(unranked=entries["rank"].isna()).sort_values(
        ["protocol", "division", "unranked", "average", "entry"], ascending=[True, False, True, False, True]
    )
    return entries.loc[order.index].reset_index(drop=True)


def _fresh_seeds(table: pd.DataFrame) -> pd.DataFrame | None:
    """The control that restarts at each boundary. Among several, the one named so."""
    restarting = table[table["told_boundaries"]]
    if restarting["entry"].nunique() > 1:
        restarting = restarting[restarting["entry"].isin(["fresh", "fresh (reference)"])]
    return restarting if restarting["entry"].nunique() == 1 else None


def _summarise(seeds: pd.DataFrame, fresh: pd.DataFrame | None) -> dict[str, Any]:
    first = seeds.iloc[0]
    if len(seeds[["protocol_hash", "entry_hash"]].drop_duplicates()) > 1:
        raise SlipperyError(f"The seeds of {first['entry']!r} have different hashes, so they cannot be pooled")
    bars = _ranking_bars(seeds)
    standing = "unranked" if bars else "ranked" if len(seeds) == first["seeds_due"] else "provisional"
    row = {**first[["protocol", "entry", "division"]], "standing": standing, "seeds": len(seeds)}
    for metric in METRICS:
        row |= _columns(metric, statistics.iqm_estimate(seeds[metric]))
        row[f"{metric}_q25"], row[f"{metric}_q75"] = statistics.quartiles(seeds[metric])
    transfer = Estimate(np.nan)
    if fresh is not None and fresh["entry"].iloc[0] != first["entry"]:
        transfer = statistics.iqm_difference(seeds["task_score"], fresh["task_score"])
    row |= _columns("transfer", transfer)
    row |= _collapses("collapses", seeds["collapsed"]) | _collapses("paper_collapses", seeds["paper_collapsed"])
    notes = [f"unranked: {bar}" for bar in bars if first["seeds_due"]] + list(_caveats(seeds))
    return row | {
        "collapse_onsets": tuple(sorted(seeds["collapse_onset"].dropna())),
        "resets": seeds["resets"].max(),
        "resets_measured": seeds["resets_measured"].min(),
        "seconds": seeds["seconds"].mean(),
        **first[["seeds_due", "told_boundaries", "protocol_hash", "entry_hash"]],
        "notes": tuple(notes),
    }


def _columns(metric: str, estimate: Estimate) -> dict[str, float]:
    return {metric: estimate.value, f"{metric}_low": estimate.low, f"{metric}_high": estimate.high}


def _collapses(name: str, verdicts: pd.Series) -> dict[str, float]:
    """There is a count only when every seed is decided. Until then, `found` is a lower bound."""
    found = int(verdicts.sum())
    if verdicts.isna().any():
        return _columns(name, Estimate(np.nan)) | {f"{name}_found": found}
    _, low, high = statistics.proportion(found, len(verdicts))
    return _columns(name, Estimate(found, low, high)) | {f"{name}_found": found}


def _ranking_bars(seeds: pd.DataFrame) -> list[str]:
    due = seeds["seeds_due"].iloc[0]
    if not due:
        return ["a log from elsewhere"]
    bars = [*_by_seed(seeds, "bars"), *seed_faults(seeds["seed"].tolist(), due)]
    if len(seeds) < MIN_SEEDS:
        bars.append(f"a rank needs at least {MIN_SEEDS} seeds")
    if seeds["average"].isna().any():
        bars.append(f"no episode ended in {seeds_named(seeds.loc[seeds['average'].isna(), 'seed'])}")
    return bars


def _caveats(seeds: pd.DataFrame) -> Iterator[str]:
    if len(seeds) < MIN_SEEDS:
        yield f"too few seeds for intervals ({len(seeds)})"
    for status, verb in STOPS.items():
        if len(stopped := seeds.loc[seeds["status"] == status, "seed"]):
            yield f"{seeds_named(stopped)} {verb}: at the floor from then on, and counted as collapsed"
    if seeds["told_boundaries"].any():
        yield "told the boundaries"
    yield from _by_seed(seeds, "caveats")


def _by_seed(seeds: pd.DataFrame, column: str) -> Iterator[str]:
    """Each remark once, with the seeds that it concerns unless it concerns them all."""
    concerned: dict[str, list[object]] = {}
    for seed, remarks in zip(seeds["seed"], seeds[column], strict=True):
        for remark in remarks:
            concerned.setdefault(remark, []).append(seed)
    for remark, some in concerned.items():
        yield remark if len(some) == len(seeds) else f"{remark} ({seeds_named(some)})"
