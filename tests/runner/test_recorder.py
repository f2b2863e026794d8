import msgspec
import numpy as np
import pytest

from slippery_envs.protocols.entry import Entry
from slippery_envs.protocols.protocol import BEHAVIOUR, World, load_protocol
from slippery_envs.protocols.record import FORMAT, Header, read_record
from slippery_envs.runner.recorder import Recorder


@pytest.mark.parametrize("seed", range(10))
def test_rows_equal_a_plain_count_however_the_steps_arrive(seed, tmp_path):
    generator = np.random.default_rng(seed)
    copies, steps_per_task = int(generator.integers(1, 9)), int(generator.integers(300, 900))
    world = World("SlipperyAnt-v0", copies, 2, steps_per_task, 30)
    protocol = msgspec.structs.replace(load_protocol("smoke"), world=world)
    rewards, ended = generator.normal(size=(2000, copies)), generator.random((2000, copies)) < 0.2

    expected, running = np.zeros((60, 3)), np.zeros(copies)
    for step in range(-(-world.budget // copies)):
        tally = expected[step * copies * 30 // steps_per_task]
        running += rewards[step]
        tally += ended[step].sum(), running[ended[step]].sum(), rewards[step].sum()
        running[ended[step]] = 0

    header = Header(FORMAT, protocol, protocol.hash(), BEHAVIOUR, Entry("a"), "", 0, {}, "", "", "")
    recorder = Recorder(tmp_path / "seed-00.jsonl", header)
    for part in np.split(np.arange(2000), np.sort(generator.choice(2000, 40))):
        recorder.add(rewards[part], ended[part], lambda: {"fine": 1.23456, "broken": np.nan})
    recorder.finish("complete")

    rows = read_record(recorder.path).rows
    np.testing.assert_allclose([(row.episodes, row.return_sum, row.reward_sum) for row in rows], expected, atol=1e-5)
    assert {index: row.diagnostics for index, row in enumerate(rows) if row.diagnostics} == {
        index: {"fine": 1.235, "broken": None} for index in (29, 59)
    }
    assert [path.name for path in tmp_path.iterdir()] == ["seed-00.jsonl"]
