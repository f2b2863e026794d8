"""Entries against each other: probability of improvement, ranks and performance profiles."""

import itertools
from collections.abc import Collection

import numpy as np
import pandas as pd

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation import statistics
from slippery_envs.evaluation.runs import seeds_named

MAX_ENTRIES = 2000  # of one protocol: the pairs grow with the square


def improvement(seeds: pd.DataFrame, metric: str = "average") -> pd.DataFrame:
    """For each ordered pair within a protocol, the probability that a seed of `entry` scores above one of `over`."""
    rows = []
    for protocol, table in seeds.groupby("protocol", sort=False):
        scores = {entry: values.to_numpy() for entry, values in table.groupby("entry", sort=False)[metric]}
        if len(scores) > MAX_ENTRIES:
            raise SlipperyError(f"{protocol} has {len(scores):,} entries; at most {MAX_ENTRIES:,} can be compared")
        for first, second in itertools.combinations(scores, 2):
            chance = statistics.probability_of_improvement(scores[first], scores[second])
            rows += [(protocol, first, second, *chance), (protocol, second, first, *statistics.complement(chance))]
    return pd.DataFrame(rows, columns=["protocol", "entry", "over", "probability", "low", "high"])


def seed_faults(seeds: Collection[int], due: int) -> list[str]:
    """Ranked seeds run from 0 without a gap, so that nobody can leave out a bad one."""
    foreign = sorted(seed for seed in seeds if seed >= due)
    missing = sorted(set(range(max((seed for seed in seeds if seed < due), default=0))).difference(seeds))
    faults = [f"{seeds_named(missing)} missing"] if missing else []
    return faults + ([f"{seeds_named(foreign)} outside the evaluation seeds 0 to {due - 1}"] if foreign else [])


def ranks(entries: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    """One plus the number of placed entries of the same division that are surely better."""
    placed = entries[entries["standing"] != "unranked"]
    divisions = dict(zip(zip(placed["protocol"], placed["entry"], strict=True), placed["division"], strict=True))
    places = dict.fromkeys(divisions, 1)
    for protocol, winner, loser in pairs.loc[pairs["low"] > 0.5, ["protocol", "entry", "over"]].to_numpy():
        if (protocol, loser) in places and divisions.get((protocol, winner)) == divisions[protocol, loser]:
            places[protocol, loser] += 1
    keys = zip(entries["protocol"], entries["entry"], strict=True)
    return pd.Series([places.get(key) for key in keys], index=entries.index, dtype="Int64")


def performance_profiles(seeds: pd.DataFrame, thresholds: np.ndarray | None = None) -> pd.DataFrame:
    """The share of an entry's seeds above each normalised score, for the entries that ran under every protocol.

    Within a protocol, standing still scores 0 and the best IQM of the average return scores 1.
    """
    thresholds = np.arange(-25, 76) / 50 if thresholds is None else thresholds
    strata: dict[str, list[np.ndarray]] = {}
    for protocol, table in seeds.groupby("protocol"):
        gains = (table["average"] - table["standing_still"]).groupby(table["entry"])
        best = gains.agg(statistics.iqm).max(skipna=False)
        if not best > 0:
            raise SlipperyError(f"{protocol} has no scale for a profile: it needs scores above standing still")
        for entry, values in gains:
            # Rounded, or the last bit would decide whether a seed that equals the IQM lies above it.
            strata.setdefault(entry, []).append((values.to_numpy() / best).round(10))
    rows = [
        (entry, *point)
        for entry, scores in strata.items()
        if len(scores) == seeds["protocol"].nunique()
        for point in zip(thresholds, *statistics.performance_profile(scores, thresholds), strict=True)
    ]
    return pd.DataFrame(rows, columns=["entry", "threshold", "share", "low", "high"])
