"""Which records are pooled and ranked, and what a run prints at its end."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from slippery_envs.cli.score import print_comparison
from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation import entry_scores, seed_scores
from slippery_envs.protocols import files
from slippery_envs.protocols.entry import Entry
from tests.evaluation.invented import SMOKE, TINY, refusal, replace, scored, slippery, write_entry, write_record

FIVE = [100, 101, 102, 103, 104]


def standings(path):
    return {name: (entry["rank"], entry["standing"]) for name, entry in scored(path).items()}


def test_ranks_are_shared_until_the_interval_clears_a_half(tmp_path):
    write_entry(tmp_path, "a", [100, 102, 104, 106, 108, 110])
    write_entry(tmp_path, "b", [101, 103, 105, 107, 109])
    write_entry(tmp_path, "c", range(6))
    write_entry(tmp_path, Entry("open", learner={"epochs": 1}), range(900, 906))
    write_entry(tmp_path, "few", range(900, 904))
    assert standings(tmp_path) == {
        "b": (1, "provisional"),
        "a": (1, "ranked"),
        "c": (3, "ranked"),
        "few": (None, "unranked"),
        "open": (1, "ranked"),
    }


@pytest.mark.parametrize(
    ("seed", "changes", "reason"),
    [(100, {}, "seed 100 outside"), (5, {"cut_episodes": 1}, "cut episodes short (seed 5)")],
)
def test_one_seed_can_leave_an_entry_unranked(tmp_path, seed, changes, reason):
    write_entry(tmp_path, "a", FIVE)
    write_record(tmp_path, "a", seed, 1, **changes)
    assert standings(tmp_path) == {"a": (None, "unranked")}
    assert reason in slippery("score", tmp_path).stdout


def test_a_gap_in_the_seeds_is_never_ranked(tmp_path):
    write_entry(tmp_path, "a", range(6))[2].unlink()
    assert scored(tmp_path)["a"]["notes"] == ["unranked: seed 2 missing"]


def test_entry_hashes_are_never_pooled(tmp_path):
    changed = Entry("a", learner={"learning_rate": 0.1})
    write_record(tmp_path, "a", 0, 1)
    write_record(tmp_path, changed, 1, 2)
    assert set(scored(tmp_path)) == {f"a@{Entry('a').hash()[:8]}", f"a@{changed.hash()[:8]}"}


def test_older_physics_is_neither_pooled_nor_ranked(tmp_path):
    old = {"dynamics": 0, "learner": 0}
    write_entry(tmp_path / "new", "a", FIVE, SMOKE)
    write_entry(tmp_path / "old", "a", FIVE, SMOKE, behaviour=old, protocol_hash=SMOKE.hash(old))
    assert standings(tmp_path) == {"smoke/a": (1, "provisional"), f"smoke@{SMOKE.hash(old)[:8]}/a": (None, "unranked")}


def test_a_header_that_belies_its_hash_stands_apart(tmp_path):
    write_entry(tmp_path, "a", FIVE)
    write_record(tmp_path, Entry("a", learner={"learning_rate": 0.1}), 5, 1, entry_hash=Entry("a").hash())
    assert sorted((entry["seeds"], entry["standing"]) for entry in scored(tmp_path).values()) == [
        (1, "unranked"),
        (5, "provisional"),
    ]


def test_a_shipped_protocols_present_scoring_applies(tmp_path):
    write_record(tmp_path, "a", 0, 0, replace(SMOKE, scoring=replace(SMOKE.scoring, floor=7.0)), bins=0)
    assert scored(tmp_path)["a"]["average"]["iqm"] == SMOKE.scoring.floor


def test_two_scorings_of_an_own_protocol_need_its_file(tmp_path):
    own = replace(SMOKE, name="own")
    write_record(tmp_path, "a", 0, 0, own, bins=0)
    write_record(tmp_path, "a", 1, 0, replace(own, scoring=replace(own.scoring, floor=7.0)), bins=0)
    assert "--protocol" in refusal("score", tmp_path)
    toml = shutil.copy(files.shipped("protocols")["smoke"], tmp_path / "own.toml")
    assert scored(tmp_path, "--protocol", toml)["a"]["average"]["iqm"] == SMOKE.scoring.floor


def test_a_seed_given_twice_counts_once(tmp_path):
    path = write_record(tmp_path / "first", "a", 0, 1)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert scored(tmp_path, path, path.parent)["a"]["seeds"] == 1
    other = write_record(tmp_path / "other", "a", 0, 2)
    assert str(other) in refusal("score", path, other)
    with pytest.raises(SlipperyError, match="twice"):
        entry_scores(pd.concat([seed_scores(path)] * 2))


def test_files_beside_records_are_ignored_but_unfinished_seeds_are_named(tmp_path):
    folder = write_record(tmp_path, "a", 0, 1).parent
    for name in ("seed-01.jsonl.partial", "seed-01.lock", "seed-01.checkpoint.npz", "._seed-00.jsonl"):
        (folder / name).write_text("?")
    for paths in ([tmp_path], sorted(folder.glob("seed*"))):
        assert scored(*paths)["a"]["seeds"] == 1
        assert "seed-01.jsonl.partial" in slippery("score", *paths).stderr
    (folder / "seed-00.jsonl").unlink()
    assert "No seed has finished" in refusal("score", tmp_path)


def test_bad_input_is_named(tmp_path):
    assert "no run records" in refusal("score", tmp_path)
    assert "no such file" in refusal("score", tmp_path / "typo")
    path = write_record(tmp_path, "a", 0, 1)
    assert "go together" in refusal("score", path, "--collapse-drop", 1)
    assert "positive" in refusal("score", path, "--collapse-drop", "nan", "--collapse-steps", 1)
    path.write_text(path.read_text()[:-10])
    assert f"{path}, line 252" in refusal("score", path)


@pytest.fixture
def references(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "REFERENCE_RUNS", tmp_path / "references")
    write_entry(files.REFERENCE_RUNS, "elsewhere", FIVE, SMOKE)
    write_entry(files.REFERENCE_RUNS, "ccbp", [200, 201, 202, 203, 204])
    return write_entry(files.REFERENCE_RUNS, "adam", FIVE)


def comparison(capsys, paths):
    print_comparison(paths)
    return [[cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines()]


def test_one_new_seed_with_a_references_name_is_compared_and_not_pooled(tmp_path, references, capsys):
    lines = comparison(capsys, [write_record(tmp_path / "new", "adam", 0, 102.5, replace(TINY, name="renamed"))])
    assert ["adam", "adam (reference)", "0.60 (too few seeds)"] in lines
    assert ["adam", "ccbp (reference)", "0.00 (too few seeds)"] in lines
    assert "elsewhere" not in str(lines)


def test_reference_runs_are_not_their_own_reference(references, capsys):
    printed = str(comparison(capsys, references[:3]))
    assert "ccbp (reference)" in printed
    assert "adam (reference)" not in printed


def test_new_entries_are_compared_with_each_other_without_references(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(files, "REFERENCE_RUNS", tmp_path / "none")
    lines = comparison(capsys, write_entry(tmp_path, "a", [1]) + write_entry(tmp_path, "b", [2]))
    assert [line for line in lines if len(line) == 3][2:] == [["b", "a", "1.00 (too few seeds)"]]


def test_the_comparison_loads_no_heavy_library(tmp_path):
    program = (
        "import sys; from slippery_envs.cli import score, leaderboard; assert 'pandas' not in sys.modules;"
        "score.print_comparison(sys.argv[1:]); assert not {'matplotlib', 'jax', 'arch'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program, write_record(tmp_path, "a", 0, 1)], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
