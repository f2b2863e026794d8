"""A small data set in MNIST's format, and a protocol for it."""

import gzip
import struct
from pathlib import Path

import numpy as np

from slippery_envs.protocols.protocol import load_protocol
from slippery_envs.protocols.record import read_record
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.jobs import Job, Logging
from slippery_envs.runner.settings import split_settings
from slippery_envs.runner.work import Work

PROTOCOL = """
version = 0
[world]
id = "PermutedMNIST-v0"
copies = 4
tasks = 3
steps_per_task = 200
bins_per_task = 25
[learner]
kind = "classifier"
learning_rate = 1e-2
layers = [16]
[scoring]
window_bins = 25
floor = 0
standing_still = 0.1
collapse = { fraction = 0.5, steps = 200 }
"""
TESTED = {"world.options": {"test_split": "t10k"}}


def examples(count, seed=0):
    """Each class is a pattern of its own under noise."""
    patterns, generator = np.random.default_rng(7).random((10, 784)) < 0.2, np.random.default_rng([seed, count])
    labels = generator.integers(10, size=count)
    images = (patterns[labels] ^ (generator.random((count, 784)) < 0.1)) * generator.integers(99, 256, (count, 784))
    return images.astype(np.uint8), labels.astype(np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def write_split(folder, split, count, seed=0):
    images, labels = examples(count, seed)
    folder.mkdir(exist_ok=True)
    paths = folder / f"{split}-images-idx3-ubyte.gz", folder / f"{split}-labels-idx1-ubyte.gz"
    for path, array in zip(paths, (images.reshape(-1, 28, 28), labels), strict=True):
        path.write_bytes(gzip.compress(idx(array), 1))
    return paths


def work_for(entry, settings=None, source="digits.toml", out="runs"):
    """What a worker does, in this process, which spares each test the start of one."""
    protocol, settings = split_settings(load_protocol(source), settings or {})
    runnable = resolve(entry, protocol, settings, Path())
    name, code = runnable.entry.name, runnable.entry.hash()
    job = Job(protocol, entry, settings, ".", name, code, out, (), 3600, Logging(), runnable.has_own_loop)
    job.path(0).parent.mkdir(parents=True, exist_ok=True)
    return Work(job, runnable)


def records(work, seeds=(100,)):
    work.run(seeds)
    return [read_record(work.job.path(seed)) for seed in seeds]
