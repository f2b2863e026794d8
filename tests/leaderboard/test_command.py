"""`slippery leaderboard`: what it writes, what it leaves alone, and what `--check` finds."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import slippery_envs
from slippery_envs.leaderboard import text
from slippery_envs.leaderboard.figures.plates import Plate
from slippery_envs.protocols import files
from slippery_envs.protocols.entry import Entry, TuningBudget
from slippery_envs.protocols.protocol import load_protocol
from tests.evaluation.invented import SMOKE, refusal, replace, slippery, write_entry, write_record

FIVE = [1100, 1110, 1120, 1130, 1500]
README = "# Mine\r\n<!-- leaderboard -->\r\nold\r\n<!-- /leaderboard -->\r\nAfter\r\n"
RUNS, TABLES = Path("leaderboard/runs"), Path("leaderboard/smoke")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """Drawing takes most of the time, and test_outputs.py covers it."""
    monkeypatch.setattr(Plate, "render", lambda self, kinds: dict.fromkeys(kinds, b"image"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "REFERENCE_RUNS", tmp_path / RUNS)
    write_entry(RUNS, "adam", FIVE, SMOKE)
    Path("README.md").write_bytes(README.encode())


def generate(*words):
    result = slippery("leaderboard", *words)
    assert result.exit_code == 0, result.output
    return result.output


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_readme_and_every_table_get_the_same_number():
    generate()
    readme = Path("README.md").read_bytes().decode()
    assert readme.startswith("# Mine\r\n<!-- leaderboard -->\r\n")
    assert readme.endswith("<!-- /leaderboard -->\r\nAfter\r\n")
    for page in (readme, *((TABLES / f"table.{kind}").read_text() for kind in ("md", "tex"))):
        assert "1,120 (1,103 to 1,377)" in page
        assert "draft" in page
    assert pd.read_csv(TABLES / "table.csv")["average"].tolist() == [1120]
    assert json.loads((TABLES / "table.json").read_text())["entries"]["adam"]["average"]["iqm"] == 1120


def test_the_headline_protocols_come_first_however_few_their_entries_and_the_readme_has_them_alone():
    write_entry(RUNS, "ccbp", FIVE, SMOKE)
    for name in ("permuted-ant-small", "slippery-ant-small"):
        write_entry(RUNS, "adam", FIVE[:1], load_protocol(name))
    generate()
    titles = re.compile(r"^(?:## |\*\*)([\w-]+), version", re.MULTILINE)
    assert titles.findall(Path("README.md").read_text()) == ["slippery-ant-small", "permuted-ant-small"]
    assert titles.findall(Path("leaderboard/table.md").read_text())[1:] == ["permuted-ant-small", "smoke"]


def test_a_table_says_which_entries_were_tuned_and_where():
    generate()
    assert "tun" not in (TABLES / "table.md").read_text()
    for name, budget in [("own", TuningBudget(4, 2, "smoke")), ("heir", TuningBudget(1200, 1, "elsewhere"))]:
        write_entry(RUNS, Entry(name, tuning=budget), FIVE, SMOKE)
    generate()
    for page in (Path("README.md").read_text(), (TABLES / "table.tex").read_text(), slippery("score", RUNS).output):
        assert "adam: no tuning declared." in page
        assert "own: tuned here (best of 4 on 2 tuning seeds)." in page
        assert "heir: settings inherited from elsewhere (best of 1,200 on 1 tuning seed)." in page


def test_profiles_need_two_entries_that_ran_under_every_protocol():
    other = replace(SMOKE, name="other")
    write_entry(RUNS, "adam", FIVE, other)
    generate()
    assert not Path("leaderboard/profiles.png").exists()
    for protocol in (SMOKE, other):
        write_entry(RUNS, "ccbp", FIVE, protocol)
    generate()
    assert Path("leaderboard/profiles.png").exists()


def test_a_moved_checkout_passes_the_check_and_regenerates_the_same(tmp_path_factory, monkeypatch):
    generate()
    before = contents()
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "checkout"))
    generate()
    assert contents() == before
    (TABLES / "curves.png").write_bytes(b"from another Matplotlib")
    (TABLES / "table.md").write_bytes(before[TABLES / "table.md"].replace(b"\n", b"\r\n"))
    assert "sound" in generate("--check")


def test_the_last_bit_of_a_number_changes_no_output():
    assert text.number(0.5 + 1e-15) == text.number(0.5 - 1e-15)
    assert text.rounded(1.2345675 + 1e-15) == text.rounded(1.2345675 - 1e-15)
    assert text.number(-1e-9) == "0"


def test_check_names_each_file_that_does_not_follow_and_writes_nothing():
    generate()
    write_record(RUNS, "adam", 2, 1125, SMOKE)
    (TABLES / "seeds.csv").unlink()
    before, output = contents(), refusal("leaderboard", "--check")
    for fault in ("table.md: does not", "index.html: does not", "curves.png: drawn", "seeds.csv: missing", "README.md"):
        assert fault in output
    assert contents() == before


def test_only_generated_files_are_deleted_or_replaced():
    write_entry(RUNS, "adam", FIVE, replace(SMOKE, name="gone"))
    generate("--format", "svg")
    Path("leaderboard/gone/mine.png").write_text("mine")
    shutil.rmtree(RUNS / "gone")
    assert "gone/table.md: no record gives this file" in refusal("leaderboard", "--check")
    generate()
    assert [path.name for path in Path("leaderboard/gone").iterdir()] == ["mine.png"]
    assert not list(Path().rglob("*.svg"))

    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    before = contents()
    assert "site/index.html" in refusal("leaderboard", "--out", "site")
    Path("site/.generated.json").write_text('{"index.html": "", "../README.md": ""}')
    assert "not a list of generated files" in refusal("leaderboard", "--out", "site")
    assert before.items() <= contents().items()


def test_other_records_reach_neither_the_readme_nor_the_checkouts_leaderboard():
    write_entry(Path("mine"), "idea", [1], replace(SMOKE, name="own"))
    assert "--out" in refusal("leaderboard", "mine")
    generate("mine", "--out", "site")
    assert "site follows" in generate("mine", "--out", "site", "--check")
    assert Path("README.md").read_bytes() == README.encode()


def test_a_readme_without_both_markers_is_left_alone():
    Path("README.md").write_text("<!-- leaderboard -->\nmine\n")
    generate()
    assert Path("README.md").read_text() == "<!-- leaderboard -->\nmine\n"


def test_outside_a_checkout_the_reference_runs_go_to_a_new_folder(monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    generate()
    assert (TABLES / "curves.png").exists()


def test_nothing_is_written_into_the_package():
    assert "installed package" in refusal("leaderboard", "--out", Path(slippery_envs.__file__).parent / "site")


def test_a_sound_submission_passes():
    write_entry(Path("mine"), "idea", FIVE, SMOKE)
    assert generate("mine", "--check") == "The records are sound.\n"


def test_every_fault_of_a_submission_is_named_at_once():
    mine, changed = Path("mine"), {"learning_rate": 0.5}
    write_entry(mine, "gap", FIVE, SMOKE)[1].unlink()
    twice = write_entry(mine, "twice", FIVE, SMOKE)[0]
    shutil.copy(twice, twice.with_name("seed-05.jsonl"))
    write_entry(mine, "copied", [1, 1], SMOKE)
    write_entry(mine, "mixed", FIVE, SMOKE)
    write_record(mine, Entry("mixed", learner=changed), 5, 1, SMOKE)
    write_record(mine, "tuning", 100, 1, SMOKE)
    write_record(mine, "edited", 0, 1, SMOKE, entry_hash="0", protocol_hash="0")
    write_record(mine, "shorter", 0, 1, replace(SMOKE, world=replace(SMOKE.world, tasks=2)))
    write_record(mine, "resets", 0, 1, SMOKE, cut_episodes=3)
    write_record(mine, "a", 0, 1, replace(SMOKE, name="unheard-of"))
    write_record(mine, Entry("adam", learner=changed), 0, 1, SMOKE)
    write_record(mine, "broken", 0, 1, SMOKE).write_text("{}\n{}")
    (mine / "seed-09.jsonl.partial").touch()
    output = refusal("leaderboard", mine, "--check")
    for fault in [
        "smoke/gap: seed 1 missing",
        "smoke/gap: only 4 of the 5 seeds",
        "smoke/twice: seed 0 is given twice",
        "seed-05.jsonl: by its header this file belongs at smoke/twice/seed-00.jsonl",
        "smoke/copied: seeds 0 and 1 have the same rows",
        "smoke/mixed: its seeds were run with different hashes: seeds 0, 1, 2, 3, 4; seed 5",
        "smoke/tuning: seed 100 outside the evaluation seeds",
        "edited/seed-00.jsonl: the protocol hash does not follow",
        "edited/seed-00.jsonl: the entry hash does not follow",
        f"but smoke now has {SMOKE.hash()}",
        "resets/seed-00.jsonl: the agent's own resets",
        "no protocol 'unheard-of'",
        "smoke/adam: a reference entry with other settings has this name",
        "broken/seed-00.jsonl, line 1",
        "seed-09.jsonl.partial: this seed has not finished",
    ]:
        assert fault in output
