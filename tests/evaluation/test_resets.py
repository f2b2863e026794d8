"""The dip after a reset, against records worked by hand. A task has 25 bins of 500 steps, so a side has two bins."""

import numpy as np
import pytest

from slippery_envs import evaluation
from slippery_envs.leaderboard.board import boards
from slippery_envs.leaderboard.outputs import outputs
from tests.evaluation.invented import TINY, replace, scored, slippery, write_entry, write_record

TWO_TASKS = replace(TINY, world=replace(TINY.world, tasks=2, steps_per_task=12_500))


def rates(**by_bin):
    """4 a step, but for the bins named, as in bin10=1."""
    rewards = np.full(50, 4.0)
    rewards[[int(name.removeprefix("bin")) for name in by_bin]] = list(by_bin.values())
    return rewards


def dips(folder, resets, rewards, protocol=TWO_TASKS):
    found = evaluation.reset_dips(write_record(folder, "a", 0, 50, protocol, rewards=rewards, resets=resets))
    return dict(zip(found["step"], found["dip"], strict=True))


def test_a_dip_is_the_thousand_steps_before_less_the_thousand_after(tmp_path):
    rewards = rates(bin7=99, bin8=5, bin9=7, bin10=1, bin11=2, bin12=-99, bin40=5)
    assert dips(tmp_path, (5000, 20_000), rewards) == {5000: 6 - 1.5, 20_000: 4 - 4.5}
    assert evaluation.seed_scores(tmp_path)["reset_dip"].item() == 2


def test_a_reset_inside_a_bin_is_not_diluted_by_the_steps_before_it(tmp_path):
    # From step 5,400 on the agent earns 1, so bin 10 has 400 steps at 4 and 100 at 1.
    assert dips(tmp_path, (5400,), rates(bin10=3.4, bin11=1, bin12=1)) == {5400: pytest.approx(3)}


def test_the_sides_grow_with_the_copies(tmp_path):
    two_copies = replace(TWO_TASKS, world=replace(TWO_TASKS.world, copies=2))
    assert dips(tmp_path, (5000,), rates(bin6=8, bin13=0), two_copies) == {5000: 5 - 3}


@pytest.mark.parametrize("reset", [0, 999, 11_501, 12_500, 13_499, 24_001, 25_000, 99_000])
def test_a_reset_by_a_boundary_or_an_end_is_left_out(tmp_path, reset):
    assert dips(tmp_path, (reset,), rates()) == {}


def test_sides_may_touch_a_boundary_or_an_end_and_never_see_the_other_task(tmp_path):
    resets = (1000, 11_500, 13_500, 24_000)
    assert dips(tmp_path, resets, [4, 1]) == dict.fromkeys(resets, 0)


def test_a_boundary_at_which_nothing_changes_is_no_obstacle(tmp_path):
    steady = replace(TWO_TASKS, world=replace(TWO_TASKS.world, options={"frictions": [0.2]}))
    assert dips(tmp_path, (12_500,), [4, 1], steady) == {12_500: 3}


def test_resets_that_crowd_each_other_are_left_out(tmp_path):
    assert dips(tmp_path, (5000, 5500, 6500), rates()) == {6500: 0}


def test_across_seeds_in_every_output(tmp_path):
    for seed, dip in enumerate([0, 1, 2, 3, 9]):
        rewards = rates(bin10=4 - dip, bin11=4 - dip)
        write_record(tmp_path, "resetting", seed, 50, TWO_TASKS, rewards=rewards, resets=(5000, 12_500))
    write_entry(tmp_path, "plain", [10], TWO_TASKS)
    entries = scored(tmp_path)
    # Of the 3,125 resamples, 0.7% have an IQM below 1/3 and 2.9% one of at most that; likewise above 7.
    assert entries["resetting"]["reset_dip"] == {"iqm": 2, "q25": 1, "q75": 3, "ci": [pytest.approx(1 / 3), 7]}
    assert (entries["resetting"]["resets"], entries["resetting"]["resets_measured"]) == (2, 1)
    assert entries["plain"]["reset_dip"]["iqm"] is None
    assert "resetting | 2.00 (0.33 to 7.00) |          1 of 2" in slippery("score", tmp_path).stdout
    texts = outputs(boards(evaluation.load_runs(tmp_path)), tmp_path).texts
    assert all("2.00 (0.33 to 7.00)" in texts[name] for name in ("index.html", "tiny/table.md", "tiny/table.tex"))
    assert all("reset_dip" in texts[f"tiny/{name}"] for name in ("table.csv", "table.json", "seeds.csv"))


def test_a_stopped_seed_has_the_deepest_dip(tmp_path):
    for seed in range(4):
        write_record(tmp_path, "a", seed, 50, TWO_TASKS, rewards=rates(bin10=4 - 2 * seed), resets=(5000,))
    write_record(tmp_path, "a", 4, 50, TWO_TASKS, bins=3, resets=(5000,))
    measure = scored(tmp_path)["a"]["reset_dip"]
    assert (measure["iqm"], measure["ci"]) == (2, None)


def test_without_resets_nothing_is_said_of_them(tmp_path):
    write_entry(tmp_path, "a", [10])
    texts = outputs(boards(evaluation.load_runs(tmp_path)), tmp_path).texts
    assert not any("reset" in text for name, text in texts.items() if name.startswith("tiny/"))
    assert "reset" not in slippery("score", tmp_path).stdout
