"""The harness owns the environment, the clock and the log."""

import contextlib

import numpy as np
import pytest
from gymnasium.wrappers.vector import TransformReward

from slippery_envs.evaluation import entry_scores, seed_scores
from slippery_envs.protocols.entry import Entry
from slippery_envs.protocols.protocol import BEHAVIOUR, load_protocol
from slippery_envs.protocols.record import FORMAT, Header, read_record, record_path
from slippery_envs.runner.meter import RunOver, run_own_loop
from slippery_envs.runner.recorder import Recorder

STILL = np.zeros((8, 8))
STEPS = 2048  # of each copy


@pytest.fixture
def run(project):
    def run(train, seed=0):
        protocol, entry = load_protocol("tiny.toml"), Entry(train.__name__)
        header = Header(FORMAT, protocol, protocol.hash(), BEHAVIOUR, entry, entry.hash(), seed, {}, "", "", "")
        path = record_path(project / "runs", protocol.name, entry.name, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        run_own_loop(type("Agent", (), {"train": staticmethod(train)})(), Recorder(path, header), None, 60)
        return path

    return run


def honest(env, seed, steps=STEPS):
    env.reset()
    for _ in range(steps):
        env.step(STILL)


def with_inflated_rewards(env, seed):
    env = TransformReward(env, lambda rewards: rewards.__imul__(100))
    honest(env, seed)


def choosing_its_start(env, seed):
    for attempt in range(5):
        env.reset(seed=attempt)
    honest(env, seed)


def past_the_budget(env, seed):
    for _ in range(3):
        with contextlib.suppress(RunOver):
            honest(env, seed, 2 * STEPS) if not env.steps_done else env.step(STILL)


@pytest.mark.parametrize("train", [with_inflated_rewards, choosing_its_start, past_the_budget])
def test_tricks_leave_the_record_as_it_is(train, run):
    expected, found = read_record(run(honest)), read_record(run(train))
    assert found.rows == expected.rows
    assert (found.footer.status, found.footer.steps, found.footer.cut_episodes) == ("complete", 8 * STEPS, 0)


def test_stopping_early_scores_the_floor_from_then_on(run):
    def quitter(env, seed):
        honest(env, seed, STEPS // 2)

    scores = seed_scores([run(honest), run(quitter)]).set_index("entry")
    assert scores["status"]["quitter"] == "error"
    assert scores["final"]["quitter"] == -3000
    assert scores["average"]["quitter"] < scores["average"]["honest"]


def test_cutting_episodes_keeps_their_returns_and_the_clock_and_forfeits_the_rank(run):
    def cutter(env, seed):
        while True:
            honest(env, seed, 100)

    paths = [run(train, seed) for train in (honest, cutter) for seed in range(5)]
    record = read_record(paths[-1])
    assert record.footer.cut_episodes >= 8 * 19
    assert record.footer.steps == 8 * STEPS
    unfinished = sum(row.reward_sum - row.return_sum for row in record.rows)
    assert 0 < unfinished < 8 * 60  # only the last 48 steps of each copy
    assert entry_scores(seed_scores(paths)).set_index("entry")["rank"].isna().to_dict() == {
        "honest": False,
        "cutter": True,
    }


def test_task_and_friction_are_withheld(run):
    seen = set()

    def curious(env, seed):
        seen.update(env.reset()[1], dir(env.unwrapped))
        while True:
            info = env.step(STILL)[4]
            seen.update(info, info.get("final_info", {}))

    run(curious)
    assert "final_obs" in seen
    assert not seen & {"task", "friction", "schedule", "env", "model", "qpos"}


def test_a_non_finite_action_is_a_divergence_that_names_the_copy(run):
    def diverging(env, seed):
        honest(env, seed, 100)
        env.step(np.where(np.arange(8)[:, None] == 3, np.nan, STILL))

    footer = read_record(run(diverging)).footer
    assert (footer.status, footer.steps) == ("diverged", 768)
    assert "copy 3" in footer.message


def test_seeds_share_no_episode(run):
    starts = []

    def looking(env, seed):
        starts.extend(env.reset()[0][:, 0])

    run(looking, 0), run(looking, 1)
    assert len(set(starts)) == 16
