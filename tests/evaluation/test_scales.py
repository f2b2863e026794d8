"""Scores that are not the robots' returns: accuracies, costs, and the data that they come from."""

import pytest
from matplotlib.figure import Figure

from slippery_envs import evaluation
from slippery_envs.envs.mnist_files import PUBLISHED_MD5
from slippery_envs.evaluation.references import reference_runs
from slippery_envs.evaluation.tasks import changes_and_revisits, task_frictions
from slippery_envs.leaderboard.board import boards
from slippery_envs.leaderboard.build import check
from slippery_envs.leaderboard.outputs import outputs
from slippery_envs.protocols import files
from slippery_envs.protocols.protocol import CollapseRule, Scoring, load_protocol
from tests.evaluation.invented import TINY, replace, scored, slippery, write_entry, write_record

SMALL = load_protocol("permuted-mnist-small")
DIGITS = replace(
    SMALL,
    name="digits",
    world=replace(SMALL.world, tasks=10),
    scoring=replace(SMALL.scoring, collapse=CollapseRule(steps=20_000, fraction=0.5)),
)
MNIST = {name: checksums.unpacked for name, checksums in PUBLISHED_MD5.items() if name.startswith("t10k")}
OTHER = MNIST | {"t10k-labels-idx1-ubyte": "0" * 32}


def test_accuracy_has_its_floor_and_collapses(tmp_path):
    write_record(tmp_path, "a", 0, [0.9, 0.44], DIGITS)
    write_record(tmp_path, "a", 1, [0.9, 0.46], DIGITS)
    write_record(tmp_path, "a", 2, [0.09, 0.04], DIGITS)  # never above guessing
    write_record(tmp_path, "a", 3, 0.9, DIGITS, bins=100)
    seeds = evaluation.seed_scores(tmp_path)
    assert seeds["collapsed"].tolist() == [True, False, False, True]
    assert seeds["average"].tolist() == pytest.approx([0.67, 0.68, 0.065, 0.36])


@pytest.mark.parametrize(("options", "name"), [({}, "online accuracy"), ({"test_split": "t10k"}, "test accuracy")])
def test_accuracy_is_never_called_a_return(tmp_path, options, name):
    write_entry(tmp_path, "a", [0.91234], replace(DIGITS, world=replace(DIGITS.world, options=options)))
    write_entry(tmp_path, "b", [0.9], replace(DIGITS, world=replace(DIGITS.world, options=options)))
    made = outputs(boards(evaluation.load_runs(tmp_path)), tmp_path)
    report = made.texts["digits/table.md"]
    assert name in report and "| 0.9123 |" in report
    assert "return" not in report.lower() and "reward" not in report
    figure = Figure()
    made.plates["digits/curves"].draw(figure)
    assert figure.axes[0].get_ylabel() == f"{name.capitalize()} (IQM, quartiles)"


def test_where_returns_are_costs_a_collapse_is_halfway_back_to_standing_still(tmp_path):
    costs = replace(TINY, scoring=Scoring(5, floor=-2000, standing_still=-1200, collapse=TINY.scoring.collapse))
    write_entry(tmp_path, "a", [[-100, -200], [-100, -649], [-100, -650]], costs)
    assert evaluation.seed_scores(tmp_path)["collapsed"].tolist() == [False, False, True]
    assert "50% of the way from the running peak to -1,200" in slippery("score", tmp_path).stdout


def test_a_world_that_pays_by_the_step_has_no_measures_per_step(tmp_path):
    pole = replace(TINY, world=replace(TINY.world, id="CartPole-v1", options={"permute": "observations"}))
    write_record(tmp_path, "a", 0, [500, 20], pole, rewards=1, resets=(1200,))
    write_record(tmp_path, "earns nothing", 0, 0, pole)
    entry, other = scored(tmp_path).values()
    assert [entry[name]["iqm"] for name in ("average", "plasticity_loss", "reset_dip")] == [260, None, None]
    assert any("every step earns the same" in note for note in entry["notes"])
    assert other["task_score"]["iqm"] == 0


def test_other_data_is_neither_pooled_nor_compared(tmp_path):
    write_record(tmp_path, "a", 0, 0.9, DIGITS, data=MNIST)
    other = write_record(tmp_path, "a", 1, 0.7, DIGITS, data=OTHER)
    write_record(tmp_path, "b", 0, 0.6, DIGITS, data=OTHER)
    mark = scored(other)["a"]["protocol"]
    assert mark.startswith("digits@data-")
    found = {name: (e["average"]["iqm"], list(e["improvement"])) for name, e in scored(tmp_path).items()}
    assert found == {"digits/a": (0.9, []), f"{mark}/a": (0.7, ["b"]), f"{mark}/b": (0.6, ["a"])}
    faults = "\n".join(check(tmp_path))
    assert "a: its seeds were run with different hashes" in faults and "b: it was run on other data" in faults


def test_references_are_those_of_the_same_data(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "REFERENCE_RUNS", tmp_path / "shipped")
    write_record(tmp_path / "shipped", "adam", 0, 0.9, DIGITS, data=MNIST)
    for data, count in ((MNIST, 1), (OTHER, 0)):
        assert (
            len(reference_runs(evaluation.load_runs(write_record(tmp_path, "a", 0, 0.9, DIGITS, data=data)))) == count
        )


def test_two_versions_of_a_users_world_are_not_pooled(tmp_path):
    first = write_record(tmp_path, "a", 0, 5, data={"my_world.py": "1"})
    write_record(tmp_path, "a", 1, 7, data={"my_world.py": "2"})
    assert scored(first)["a"]["protocol"] == "tiny"
    assert sorted(entry["average"]["iqm"] for entry in scored(tmp_path).values()) == [5, 7]


@pytest.mark.parametrize(
    ("env_id", "options", "changes", "revisits", "frictions"),
    [
        ("PermutedAnt-v0", {}, [1, 2], [], None),
        ("PermutedMNIST-v0", {}, [1, 2], [], None),
        ("SlipperyAnt-v0", {"frictions": [1, 2], "permute": "actions"}, [1, 2], [], None),
        ("Hopper-v5", {"frictions": [1, 2]}, [1, 2], [(2, 0)], [1, 2, 1]),
        ("Hopper-v5", {"gravities": [1, 1, 2]}, [2], [], None),
        ("SlipperyPole-v0", {}, [], [], None),
    ],
)
def test_what_changes_follows_from_the_options(env_id, options, changes, revisits, frictions):
    world = replace(TINY.world, id=env_id, tasks=3, options=options)
    assert (*changes_and_revisits(world), task_frictions(world)) == (changes, revisits, frictions)
