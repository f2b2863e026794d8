"""Statistics across seeds: rliable's estimators (Agarwal et al., 2021), with its bootstrap vectorised and seeded."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike
from rliable.metrics import aggregate_iqm

from slippery_envs.errors import SlipperyError

# Even the whole range of four seeds misses their population's median one time in eight, so no 95% interval exists.
MIN_SEEDS = 5
MAX_SEEDS = 1000
RESAMPLES = 50_000
PAIR_RESAMPLES = 10_000
PROFILE_RESAMPLES = 2_000
TRIM = 0.25


class Estimate(NamedTuple):
    """A value and its 95% interval. NaN stands for whatever the seeds cannot tell."""

    value: float
    low: float = np.nan
    high: float = np.nan


def iqm(values: ArrayLike) -> float:
    """The interquartile mean. It is NaN if any value is, so that no seed drops out unseen."""
    scores = np.asarray(values, dtype=float)
    if not scores.size or np.isnan(scores).any():
        return np.nan
    return float(aggregate_iqm(scores))


def quartiles(values: ArrayLike) -> np.ndarray:
    """The lower and upper quartile along the first axis, interpolated linearly."""
    return _quantiles(np.asarray(values, dtype=float), (0.25, 0.75))


def iqm_band(values: np.ndarray) -> np.ndarray:
    """IQM, lower and upper quartile at each point of (seed, point). NaN where any seed lacks the point."""
    whole = ~np.isnan(values).any(axis=0)
    band = np.full((3, values.shape[1]), np.nan)
    if whole.any():
        band[0, whole] = scipy.stats.trim_mean(values[:, whole], TRIM, axis=0)
        band[1:, whole] = quartiles(values[:, whole])
    return band


def iqm_estimate(values: ArrayLike) -> Estimate:
    scores = _sorted(values)
    if not _has_interval(scores):
        return Estimate(iqm(scores))
    return Estimate(iqm(scores), *_interval(_resampled_iqm(scores, stream=0)))


def iqm_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """How far the IQM of `first` lies above that of `second`, each resampled on its own."""
    x, y = _sorted(first), _sorted(second)
    if not _has_interval(x, y):
        return Estimate(iqm(x) - iqm(y))
    with np.errstate(invalid="ignore"):
        return Estimate(iqm(x) - iqm(y), *_interval(_resampled_iqm(x, stream=0) - _resampled_iqm(y, stream=1)))


def probability_of_improvement(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The chance that a seed of `first` scores above a seed of `second`. A tie counts half."""
    x, y = _sorted(first), _sorted(second)
    if np.isnan(x).any() or np.isnan(y).any():
        return Estimate(np.nan)
    if x.tolist() < y.tolist():  # one draw serves both orders, so their intervals mirror each other
        return complement(probability_of_improvement(y, x))
    wins = (x[:, None] > y) + (x[:, None] == y) / 2
    if not _has_interval(x, y):
        return Estimate(float(wins.mean()))
    # These sums of halves are exact even in 32 bits, so no machine's rounding can move a bound across 0.5.
    beaten = _counts(len(x), PAIR_RESAMPLES, 0) @ wins.astype(np.float32)
    won = np.einsum("rj,rj->r", beaten, _counts(len(y), PAIR_RESAMPLES, 1))
    low, high = _interval(np.sort(won).astype(float)) / wins.size
    return Estimate(float(wins.mean()), low, high)


def complement(chance: Estimate) -> Estimate:
    return Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)


def performance_profile(strata: Sequence[ArrayLike], thresholds: ArrayLike) -> np.ndarray:
    """The share of seeds above each threshold, and its interval, as three rows. Each stratum weighs the same."""
    scores = [_sorted(stratum) for stratum in strata]
    above = [stratum[:, None] > np.asarray(thresholds) for stratum in scores]
    share = np.mean([marks.mean(axis=0) for marks in above], axis=0)
    if not _has_interval(*scores):
        return np.vstack([share, np.full((2, len(share)), np.nan)])
    resampled = [
        _counts(len(marks), PROFILE_RESAMPLES, stream) @ marks.astype(float) / len(marks)
        for stream, marks in enumerate(above)
    ]
    return np.vstack([share, _interval(np.mean(resampled, axis=0))])


@functools.cache
def proportion(count: int, total: int) -> Estimate:
    """With the exact interval of Clopper and Pearson, which holds for any number of seeds."""
    return Estimate(count / total, *map(float, scipy.stats.binomtest(count, total).proportion_ci()))


def _sorted(values: ArrayLike) -> np.ndarray:
    scores = np.sort(np.asarray(values, dtype=float), axis=None)
    if not 0 < len(scores) <= MAX_SEEDS:
        raise SlipperyError(f"An entry has from 1 to {MAX_SEEDS:,} seeds, not {len(scores):,}")
    return scores


def _has_interval(*samples: np.ndarray) -> bool:
    return all(len(scores) >= MIN_SEEDS and not np.isnan(scores).any() for scores in samples)


def _quantiles(values: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a stopped seed's task measures are infinite
        return np.quantile(values, levels, axis=0)


def _interval(resampled: np.ndarray) -> np.ndarray:
    return _quantiles(resampled, (0.025, 0.975))


@functools.lru_cache(maxsize=8)
def _draws(seeds: int, resamples: int, stream: int) -> np.ndarray:
    """Sorted indices, a row for each resample. NumPy keeps RandomState's stream the same in every version."""
    return np.sort(np.random.RandomState(stream).randint(seeds, size=(resamples, seeds), dtype=np.int16))


@functools.lru_cache(maxsize=32)
def _counts(seeds: int, resamples: int, stream: int) -> np.ndarray:
    """How often each resample holds each seed."""
    cells = _draws(seeds, resamples, stream) + seeds * np.arange(resamples)[:, None]
    return np.bincount(cells.ravel(), minlength=resamples * seeds).reshape(resamples, seeds).astype(np.float32)


def _resampled_iqm(scores: np.ndarray, stream: int) -> np.ndarray:
    """Sorted indices into sorted scores give sorted resamples, so trimming is a slice."""
    seeds = len(scores)
    cut = int(TRIM * seeds)
    return scores[_draws(seeds, RESAMPLES, stream)[:, cut : seeds - cut]].mean(axis=1)
