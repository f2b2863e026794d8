"""Runs on made-up data: the learner against the textbook, the harness's timing, resuming and refusals."""

import re
from pathlib import Path

import msgspec
import numpy as np
import pytest

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.files import shipped
from slippery_envs.protocols.protocol import load_protocol
from slippery_envs.runner.checkpoints import save_checkpoint
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.films import load_policy
from tests.evaluation.invented import scored
from tests.mnist.made_up import TESTED, examples, records, work_for, write_split

BY_HAND = Path(__file__).parent / "by_hand.py"
PAGE = Path(__file__).parents[2] / "docs/environments/permuted-mnist.md"
pytestmark = pytest.mark.usefixtures("digits")


def column(record, name):
    return np.array([getattr(row, name) for row in record.rows])


def resumed(work, monkeypatch, between=lambda: None):
    """The record of a run that is killed in its second task and started again."""

    def save_once_and_die(recorder, arrays):
        if recorder.clock == 280:
            save_checkpoint(recorder, arrays)
            raise KeyboardInterrupt

    work.job = msgspec.structs.replace(work.job, out="broken", checkpoint_seconds=0)
    work.job.path(0).parent.mkdir(parents=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for module in ("harness", "meter"):
            patch.setattr(f"slippery_envs.runner.{module}.save_checkpoint", save_once_and_die)
        work.run([100])
    between()
    work.job = msgspec.structs.replace(work.job, checkpoint_seconds=3600)
    return records(work)[0]


def test_the_learner_equals_the_textbook_in_its_own_loop_and_both_resume(monkeypatch, capsys):
    ours, theirs = work_for("adam", TESTED), work_for(f"{BY_HAND}:Textbook", TESTED)
    (jitted,), (by_hand,) = records(ours), records(theirs)
    online = column(jitted, "reward_sum")
    assert np.abs(online - column(by_hand, "reward_sum")).sum() <= 2  # of 600: rounding may tip a near tie
    assert online[20:25].sum() >= 30 and online[25] <= 4  # of 40 and 8: it learns, and the boundary undoes that
    assert set(column(jitted, "episodes")) == set(column(by_hand, "episodes")) == {50}
    assert min(column(by_hand, "return_sum")[24::25]) > 25

    hidden = np.array(theirs.agent.weights[0]), np.array(theirs.agent.weights[1])
    found = jitted.rows[-1].diagnostics["classifier/1/parameter_norm"]
    assert found == pytest.approx(np.sqrt(sum((part**2).sum() for part in hidden)), rel=0.01)
    assert "private-data" not in ours.job.path(100).read_text() and len(jitted.header.data) == 4
    assert scored(ours.job.path(100))["adam"]["average"]["iqm"] == pytest.approx(
        column(jitted, "return_sum").mean() / 50
    )

    assert resumed(ours, monkeypatch).rows == jitted.rows
    assert resumed(work_for(f"{BY_HAND}:Textbook", TESTED), monkeypatch).rows == by_hand.rows
    assert len(re.findall("resumed at step 280", capsys.readouterr().out)) == 2


def test_a_restart_and_a_test_come_at_the_very_step():
    Path("restarting.toml").write_text(f"restart_at_boundaries = true\n[agent]\nuse = '{BY_HAND}:Counter'")
    first, second = records(work_for("restarting.toml", TESTED), [100, 101])
    in_test = np.bincount(examples(50)[1], minlength=10)
    for record in (first, second):
        assert [row.diagnostics for row in record.rows[24::25]] == [{"updates": 50}] * 3
        assert column(record, "return_sum").tolist() == in_test[np.arange(2, 52, 2) % 10].tolist() * 3
    assert not np.array_equal(column(first, "reward_sum"), column(second, "reward_sum"))


def test_a_rollout_may_straddle_bins_and_a_divergence_is_recorded():
    (plain,) = records(work_for(f"{BY_HAND}:Counter", {"rollout_steps": 7, "breaks_at": 20}))
    assert (plain.footer.status, plain.footer.steps) == ("diverged", 20 * 7 * 4)
    assert set(column(plain, "episodes")) == {8}
    assert np.array_equal(column(plain, "return_sum"), column(plain, "reward_sum"))


def test_other_data_is_refused_on_resuming_and_beside_finished_seeds(digits, monkeypatch):
    work = work_for(f"{BY_HAND}:Textbook")
    records(work)
    finished = work.job
    with pytest.raises(SlipperyError, match=r"checkpoint\.npz was run on other data"):
        resumed(work_for(f"{BY_HAND}:Textbook"), monkeypatch, lambda: write_split(digits, "train", 200, seed=1))
    with pytest.raises(SlipperyError, match="other data"):
        finished.refuse_other_versions()


@pytest.mark.parametrize(
    ("entry", "settings", "source", "cause"),
    [
        ("sac.toml", {}, "digits.toml", "has a SAC learner, but PermutedMNIST-v0 needs"),
        ("adam", {"world.id": "PermutedMNIST-v0", "world.options": {}}, "smoke", "has a PPO learner"),
        ("classifier.toml", {}, "smoke", "SlipperyAnt-v0 has no labels"),
        ("adam", {"world.options": {"folder": "private-data"}}, "digits.toml", "holds no path"),
        (f"{BY_HAND}:never_predicts", TESTED, "digits.toml", "needs a method `predict"),
        (f"{BY_HAND}:Counter", TESTED | {"rollout_steps": 3}, "digits.toml", "must divide"),
    ],
    ids=range(6),
)
def test_what_makes_no_sense_is_refused(entry, settings, source, cause):
    for kind in ("sac", "classifier"):
        Path(f"{kind}.toml").write_text(f"[learner]\nkind = '{kind}'")
    with pytest.raises(SlipperyError, match=cause):
        work_for(entry, settings, source)


def stays_with_the_protocols_learner(name):
    file = msgspec.toml.decode(shipped("baselines")[name].read_bytes())
    return "agent" not in file and "kind" not in file.get("learner", {})


@pytest.mark.slow
def test_every_reference_entry_learns_and_differs_from_adam():
    found = {}
    for name in filter(stays_with_the_protocols_learner, shipped("baselines")):
        rules = resolve(name, load_protocol("digits.toml"), {}, Path()).entry.rules
        waits = {key: 40 for rule in rules for key in ("period", "maturity") if rule.settings.get(key, 0) > 40}
        (record,) = records(work_for(name, waits))
        assert record.footer.status == "complete", name
        assert column(record, "reward_sum").sum() > 120, name
        found[name] = record.rows[-1].diagnostics
        missing = {measure.rpartition("/")[2] for measure, value in found[name].items() if value is None}
        assert missing == ({"cka", "value_change"} if name == "fresh" else set()), name  # a new agent has no past
    assert [name for name in found if found[name] == found["adam"]] == ["adam"]


@pytest.mark.slow
def test_the_commands_and_a_trained_policy(slippery):
    output = slippery("run", "digits.toml", "adam", "--seeds", "100", "--jobs", "1", "--set", "world.tasks=1")
    assert "online accuracy" in output and "@data-" in output
    policy, (images, labels) = load_policy("digits.toml", "adam", 100, settings={"world.tasks": 1}), examples(200)
    assert np.mean([policy(image / np.float32(255)) for image in images] == labels) > 0.8


def test_the_page_runs():
    blocks = re.findall(r"```py\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    plain = [block for block in blocks if "torch" not in block]
    assert plain
    exec("\n".join(plain), {})
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", PAGE.read_text(encoding="utf-8")):
        assert (PAGE.parent / target).exists(), target


@pytest.mark.slow
def test_the_pages_torch_agent_learns():
    pytest.importorskip("torch")
    (block,) = re.findall(r"```py\n(import torch.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    Path("mine.py").write_text(block, encoding="utf-8")
    (record,) = records(work_for("mine.py:Mine", TESTED))
    assert record.footer.status == "complete" and record.rows[-1].return_sum > 25
