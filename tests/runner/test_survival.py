"""Long runs survive kills, full disks, second commands and each other's crashes."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from slippery_envs.protocols.record import read_record

AGENTS = """
import ctypes, os, time
import numpy as np

def shuffle(env, seed, pause=0.001):
    with open("started.txt", "a") as file:
        print(seed, file=file)
    generator = np.random.default_rng(seed)
    env.reset()
    while True:
        time.sleep(pause)
        env.step(generator.uniform(-1, 1, (8, 8)))

def fragile(env, seed):
    env.reset()
    while True:
        if env.steps_done == 4096:
            if seed == 0:
                raise RuntimeError(f"no luck in {os.getcwd()}/data.txt")
            if seed == 1:
                ctypes.string_at(0)
        env.step(np.full((8, 8), np.nan if seed == 2 and env.steps_done > 4096 else 0))

class Saving:
    def __init__(self):
        self.time = 0
    def train(self, env, seed):
        env.reset()
        while True:
            env.step(np.full((8, 8), np.sin(self.time)))
            self.time += 1
            if self.time == 1000 and not os.path.exists("killed"):
                open("killed", "w").close()
                os.kill(os.getpid(), 9)
    def save(self, folder):
        (folder / "time").write_text(str(self.time))
    def load(self, folder):
        self.time = int((folder / "time").read_text())
"""
LONG = ["--set", "world.tasks=60", "--seeds", "0"]


@pytest.fixture(autouse=True)
def agents(project):
    (project / "agents.py").write_text(AGENTS)


def start(*words):
    command = [sys.executable, "-m", "slippery_envs", "run", "tiny.toml", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def stop_once(process, is_time, signal_number):
    """Signal the command alone, and see that its workers follow."""
    while not is_time():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal_number)
    output = process.communicate()[0]
    assert workers
    deadline = time.monotonic() + 10
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "Traceback" not in output


def only_record(out):
    (path,) = Path(out).glob("*/*/seed-00.jsonl")
    return read_record(path)


def has_rows(count):
    return lambda: any(len(path.read_bytes().splitlines()) > count for path in Path("runs").glob("*/*/*.partial"))


def resumed_step(output):
    return int(output.partition("resumed at step ")[2].split()[0].strip(","))


def test_a_jax_run_goes_on_bit_for_bit_after_each_kind_of_stop(slippery):
    slippery("run", "tiny.toml", "ccbp", *LONG, "--set", "period=10", "--out", "unbroken")
    # With a checkpoint after every update, most of the time is spent inside one.
    words = ["ccbp", *LONG, "--set", "period=10", "--checkpoint-every", "0"]
    stop_once(start(*words), has_rows(200), signal.SIGKILL)
    stop_once(start(*words), has_rows(400), signal.SIGINT)

    size = next(Path("runs").glob("*/*/*.npz")).stat().st_size
    full_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size + 2000, size + 2000))}
    assert "File too large" in slippery("run", "tiny.toml", *words, status=1, **full_disk)

    assert resumed_step(slippery("run", "tiny.toml", *words)) >= 380 * 128
    assert only_record("runs").rows == only_record("unbroken").rows


@pytest.mark.parametrize("entry", ["sb3-ccbp", "baselines/examples/own_loop.py:ActorCritic"])
def test_an_agent_with_its_own_loop_goes_on_bit_for_bit(entry, slippery, repository):
    pytest.importorskip("stable_baselines3")
    words = [str(repository / entry) if ":" in entry else entry, "--seeds", "0"]
    slippery("run", "tiny.toml", *words, "--out", "unbroken")
    stop_once(start(*words, "--checkpoint-every", "0.1"), has_rows(60), signal.SIGKILL)
    assert resumed_step(slippery("run", "tiny.toml", *words)) > 0
    assert only_record("runs").rows == only_record("unbroken").rows


def test_save_and_load_alone_are_enough_to_resume(slippery):
    words = ["run", "tiny.toml", "agents.py:Saving", "--seeds", "0"]
    assert "Give the same command again" in slippery(*words, "--checkpoint-every", "0.02", status=1)
    assert resumed_step(slippery(*words)) > 0
    slippery(*words, "--out", "unbroken")
    assert only_record("runs").rows == only_record("unbroken").rows


def test_an_agent_that_cannot_save_restarts_and_says_so(slippery):
    words = ["agents.py:shuffle", "--seeds", "0"]
    stop_once(start(*words), has_rows(5), signal.SIGTERM)
    assert "restarted from step 0" in slippery("run", "tiny.toml", *words)
    assert only_record("runs").footer.status == "complete"


def test_two_commands_share_the_seeds_and_a_third_skips_them(slippery):
    words = ["agents.py:shuffle", "--seeds", "0-3", "--jobs", "1"]
    commands = [start(*words), start(*words)]
    for command in commands:
        assert "Collapses" in command.communicate()[0]
        assert command.returncode == 0
    records = {path: path.read_bytes() for path in Path("runs").glob("*/*/*.jsonl")}
    assert "Skipped 4 finished runs" in slippery("run", "tiny.toml", *words)
    assert sorted(Path("started.txt").read_text().split()) == ["0", "1", "2", "3"]
    assert all(path.read_bytes() == content for path, content in records.items())


@pytest.mark.parametrize(("file", "kind"), [("agents.py", "entry"), ("tiny.toml", "protocol")])
def test_a_changed_entry_or_protocol_is_never_mixed_in(file, kind, slippery):
    stop_once(start("agents.py:shuffle", "--seeds", "0"), has_rows(5), signal.SIGKILL)
    Path(file).write_text(Path(file).read_text().replace("(-1, 1,", "(0, 1,").replace("tasks = 4", "tasks = 5"))
    output = slippery("run", "tiny.toml", "agents.py:shuffle", "--seeds", "1", status=1)
    assert f"another version of the {kind}" in output


def test_one_seeds_crash_or_divergence_stops_no_other(slippery):
    slippery("run", "tiny.toml", "agents.py:fragile", "--seeds", "0-3", status=1)
    footers = [read_record(path).footer for path in sorted(Path("runs").glob("*/*/*.jsonl"))]
    assert [(footer.status, footer.steps) for footer in footers] == [
        ("error", 4096),
        ("error", 4096),
        ("diverged", 4096),
        ("complete", 16384),
    ]
    assert footers[0].message == "RuntimeError: no luck in data.txt (agents.py, line 19)"
    assert "SIGSEGV" in footers[1].message
    assert all(os.fsencode(Path.cwd()) not in path.read_bytes() for path in Path("runs").glob("*/*/*.jsonl"))
