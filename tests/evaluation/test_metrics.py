"""Each metric against a case worked by hand."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slippery_envs import evaluation
from slippery_envs.evaluation import CollapseRule, entry_scores, seed_scores
from slippery_envs.evaluation.collapses import judge
from slippery_envs.evaluation.runs import Run
from slippery_envs.protocols.entry import Entry
from tests.evaluation.invented import TINY, replace, scored, slippery, write_entry, write_record


def seed(path):
    return seed_scores(path).iloc[0]


def verdict(returns, drop, steps, spacing=10):
    run = Run("", "", 0, Path(), spacing * np.arange(1.0, len(returns) + 1), np.array(returns, dtype=float))
    return judge(run, CollapseRule(steps=steps, drop=drop))


def test_average_final_and_peak(tmp_path):
    scores = seed(write_record(tmp_path, "a", 0, [10, 20, 30, 90, 80, 70, 60, 60, 50, 60]))
    assert scores[["average", "final", "peak", "peak_step"]].tolist() == [53, 55, 90, 8000]
    assert not scores["collapsed"]


def test_a_window_weighs_episodes_and_the_average_weighs_windows(tmp_path):
    returns, episodes = [10, 100, 0, 0, 0] + [40] * 245, [9, 1, 0, 0, 0] + [1] * 245
    path = write_record(tmp_path, "a", 0, returns, episodes=episodes)
    assert evaluation.seed_curves(path)["return"].tolist() == [19] + [40] * 49
    assert seed(path)["average"] == pytest.approx((19 + 49 * 40) / 50)


def test_windows_without_episodes_are_left_out_and_said(tmp_path):
    path = write_record(tmp_path, "a", 0, [0, 20], episodes=[0, 1])
    assert seed(path)["average"] == 20
    assert "no episode ended" in slippery("score", path).stdout


def test_a_run_without_episodes_has_no_score(tmp_path):
    write_entry(tmp_path, "a", range(5), episodes=0)
    entry = scored(tmp_path)["a"]
    assert (entry["average"]["iqm"], entry["rank"], entry["collapses"]["count"]) == (None, None, None)


@pytest.mark.parametrize("status", ["diverged", "error"])
def test_a_stopped_seed_stays_at_the_floor_and_has_collapsed(tmp_path, status):
    scores = seed(write_record(tmp_path, "a", 0, 100, bins=227, status=status))  # 45 whole windows of 50
    assert scores[["average", "final", "peak", "collapse_onset"]].tolist() == [60, -100, 100, 23_000]
    assert scores["collapsed"]
    assert "at the floor" in slippery("score", tmp_path).stdout


def test_a_seed_that_stops_at_once_or_at_the_very_end(tmp_path):
    assert seed(write_record(tmp_path, "a", 0, 100, bins=0))[["average", "collapsed"]].tolist() == [-300, True]
    assert seed(write_record(tmp_path, "a", 1, 100, bins=250))[["average", "collapsed"]].tolist() == [100, True]


def test_the_collapse_rule_at_its_edges():
    assert verdict([9, 4, 4, 4, 9, 9], drop=5, steps=20)[:2] == (True, 20)
    assert verdict([9, 4, 4, 4, 9, 9], drop=5, steps=21).collapsed is False
    assert verdict([9, 4, 4.1, 4, 4, 9], drop=5, steps=20).collapsed is False


def test_a_coarse_or_short_curve_gives_no_confident_zero():
    assert "coarse" in verdict([9, 0, 9, 9], drop=5, steps=9).doubt
    assert "short" in verdict([9, 0, 0, 0], drop=5, steps=21).doubt
    assert verdict([9, 0, 9, 9], drop=5, steps=9).collapsed is None


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=12), st.integers(1, 4), st.integers(1, 40))
def test_collapses_equal_a_search_of_every_span(returns, drop, steps):
    is_low = [max(returns[: index + 1]) - value >= drop for index, value in enumerate(returns)]
    spans = [(a, b) for a in range(len(returns)) for b in range(a, len(returns)) if 10 * (b - a) >= steps]
    onsets = [10 * (a + 1) for a, b in spans if all(is_low[a : b + 1])]
    found = verdict(returns, drop, steps)
    assert bool(found.collapsed) == bool(onsets)
    assert found.onset == pytest.approx(min(onsets, default=np.nan), nan_ok=True)


def test_a_fraction_applies_only_above_standing_still(tmp_path):
    assert not seed(write_record(tmp_path, "a", 0, [10, 1]))["collapsed"]
    assert seed(write_record(tmp_path, "a", 1, [12, 6]))["collapse_onset"] == 13_000


def test_the_count_moves_with_the_threshold(tmp_path):
    write_entry(tmp_path, "a", [[100, last] for last in (100, 70, 55, 45, 30, 10)])
    assert evaluation.collapse_thresholds(tmp_path)["collapses"].tolist() == [5, 4, 3, 2, 1]
    assert scored(tmp_path, "--collapse-drop", 80, "--collapse-steps", "2e3")["a"]["collapses"]["count"] == 1


def test_the_papers_rule_is_counted_beside_ours(tmp_path):
    both = replace(TINY, scoring=replace(TINY.scoring, paper_collapse=CollapseRule(steps=2000, drop=80)))
    write_entry(tmp_path, "a", [[100, 40], [100, 10]], both)
    entry = scored(tmp_path)["a"]
    assert (entry["collapses"]["count"], entry["paper_collapses"]["count"]) == (2, 1)


def test_task_measures(tmp_path):
    levels = [2, 4, 6, 8, 5, 5, 4, 4, 1, 3]
    rewards = np.array([[0, 0, 0.95 * level] + [level] * 22 for level in levels]).ravel()
    scores = seed(write_record(tmp_path, "a", 0, 50, rewards=rewards))
    assert scores["task_score"] == pytest.approx(4.2)
    assert scores["plasticity_loss"] == pytest.approx(7 - 2)
    assert scores["retention"] == pytest.approx(0 - np.mean(levels[:8]))
    assert scores["recovery_steps"] == 200


def test_a_steady_world_has_no_retention_or_recovery(tmp_path):
    steady = replace(TINY, world=replace(TINY.world, options={"frictions": [0.2]}))
    assert seed(write_record(tmp_path, "a", 0, 50, steady))[["retention", "recovery_steps"]].isna().all()


def test_transfer_is_the_gap_to_the_entry_that_restarts(tmp_path):
    write_entry(tmp_path, "a", [300, 310, 320, 330, 900])
    write_entry(tmp_path, Entry("fresh", restart_at_boundaries=True), [100, 110, 120, 130, 140])
    entries = scored(tmp_path)
    assert entries["a"]["transfer"]["difference"] == pytest.approx(2.0)
    assert entries["fresh"]["transfer"]["difference"] is None
    assert "told the boundaries" in entries["fresh"]["notes"]


def test_a_stopped_seed_is_the_worst_in_task_measures(tmp_path):
    write_entry(tmp_path, "a", [100, 200, 300, 400])
    write_record(tmp_path, "a", 4, 9000, bins=200)
    measure = scored(tmp_path)["a"]["task_score"]
    assert (measure["iqm"], measure["ci"]) == (2, None)


def test_quartiles_and_bands(tmp_path):
    write_entry(tmp_path, "a", [0, 10, 50, 90, 1000], diagnostics={"policy/0/dormant": 0.1, "policy/1/dormant": 0.5})
    entry = entry_scores(seed_scores(tmp_path)).iloc[0]
    assert entry[["average", "average_q25", "average_q75"]].tolist() == [50, 10, 90]
    assert evaluation.curve_bands(tmp_path).iloc[-1, 2:].tolist() == [25_000, 50, 10, 90]
    last = evaluation.diagnostic_bands(tmp_path).iloc[-1]
    assert last[["measure", "iqm", "seeds"]].tolist() == ["policy/dormant", pytest.approx(0.3), 5]


def test_a_measure_of_the_whole_network_is_not_mixed_with_its_layers(tmp_path):
    write_record(tmp_path, "a", 0, 5, diagnostics={"critic/1/norm": 3.0, "critic/2/norm": 4.0, "critic/norm": 5.0})
    assert set(evaluation.diagnostic_bands(tmp_path)["iqm"]) == {5}


def test_diagnostics_count_the_seeds_still_running(tmp_path):
    write_record(tmp_path, "a", 0, 5, diagnostics={"critic/norm": 1.0})
    write_record(tmp_path, "a", 1, 5, diagnostics={"critic/norm": 3.0}, bins=50)
    bands = evaluation.diagnostic_bands(tmp_path)
    assert bands[["iqm", "seeds"]].head(3).to_numpy().tolist() == [[2, 2], [2, 2], [1, 1]]


def test_profiles_normalise_each_protocol(tmp_path):
    other = replace(TINY, name="other")
    write_entry(tmp_path, "a", [110, 110])
    write_entry(tmp_path, "b", [30, 70])
    write_entry(tmp_path, "only-here", [20])
    write_entry(tmp_path, "a", [510], other)
    write_entry(tmp_path, "b", [1010], other)
    profiles = evaluation.performance_profiles(seed_scores(tmp_path), np.array([0.4, 0.8]))
    assert profiles.groupby("entry")["share"].agg(list).to_dict() == {"a": [1, 0.5], "b": [0.75, 0.5]}


def test_accuracies_are_printed_with_decimals(tmp_path):
    digits = replace(TINY, world=replace(TINY.world, id="PermutedMNIST-v0", options={"anything": 1}))
    write_entry(tmp_path, "a", [0.91234], digits)
    assert " 0.9123 " in slippery("score", tmp_path).stdout
