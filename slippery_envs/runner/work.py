"""Taking a job's seeds from their checkpoints to their records, in this process."""

import contextlib
import errno
import importlib.metadata
import itertools
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from slippery_envs.errors import SlipperyError
from slippery_envs.physics import cpu
from slippery_envs.protocols.protocol import BEHAVIOUR, World
from slippery_envs.protocols.record import FORMAT, Header
from slippery_envs.runner import live
from slippery_envs.runner.checkpoints import Arrays, Checkpoint, checkpoint_path, load_checkpoint
from slippery_envs.runner.data_worlds import refuse_mismatch
from slippery_envs.runner.entries import Runnable
from slippery_envs.runner.jobs import Job
from slippery_envs.runner.meter import can_resume, run_own_loop
from slippery_envs.runner.recorder import Recorder, partial_path
from slippery_envs.runner.sources import describe, users_code
from slippery_envs.runner.worlds import can_go_back, data_hashes, world_kind

if TYPE_CHECKING:
    from slippery_envs.runner.harness import Harness

HARNESSES = {
    "robot": "slippery_envs.runner.jax_harness:JaxHarness",
    "data": "slippery_envs.runner.supervised:SupervisedHarness",
    "foreign": "slippery_envs.runner.host_harness:HostHarness",
}
PACKAGES = ["slippery-envs", "numpy", "mujoco", "llvmlite", "gymnasium", "jax", "jaxlib", "brax", "optax"]
PACKAGES_IF_USED = {"torch": "torch", "stable_baselines3": "stable-baselines3", "dm_control": "dm_control"}
DISK_TROUBLE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS}


def harness_for(agent: Any, runnable: Runnable, world: World) -> "Harness":
    """What runs a JAX agent in this world."""
    return pkgutil.resolve_name(HARNESSES[world_kind(world)])(agent, world, runnable.entry.restart_at_boundaries)


class Work(contextlib.ExitStack):
    def __init__(self, job: Job, runnable: Runnable) -> None:
        super().__init__()
        self.job, self.runnable = job, runnable
        refuse_mismatch(runnable, job.protocol)
        self.data = data_hashes(job.protocol.world)
        self.agent = runnable.build(job.protocol.world)
        engine = "batched" if world_kind(job.protocol.world) == "robot" else "gymnasium"
        self.machine = {"engine": engine, "device": "cpu", "instruction_set": cpu.instruction_set()}
        if not runnable.has_own_loop:
            self._prepare_jax()

    def _prepare_jax(self) -> None:
        import jax

        with users_code(f"run {self.job.entry_name}"):
            self.harness = harness_for(self.agent, self.runnable, self.job.protocol.world)
            self.harness.try_out()
        self.machine |= {"engine": self.harness.engine, "device": jax.devices()[0].device_kind}

    def run(self, seeds: Sequence[int]) -> None:
        checkpoints = {seed: self._checkpoint(seed) for seed in seeds}

        def clock(seed: int) -> int:
            return checkpoint.progress.clock if (checkpoint := checkpoints[seed]) else 0

        for _, in_step in itertools.groupby(sorted(seeds, key=clock), clock):
            group = {seed: checkpoints[seed] for seed in in_step}
            recorders = [self._recorder(seed, checkpoint) for seed, checkpoint in group.items()]
            try:
                self._run(recorders, [checkpoint.arrays for checkpoint in group.values() if checkpoint])
            except (Exception, SystemExit) as error:
                if isinstance(error, MemoryError) or getattr(error, "errno", None) in DISK_TROUBLE:
                    raise  # no fault of the agent's, so the run stays open
                if not isinstance(error, SlipperyError):
                    log = self.job.path(recorders[0].header.seed).with_suffix(".log")
                    log.write_text(traceback.format_exc(), encoding="utf-8")
                for recorder in recorders:
                    if not recorder.is_finished:
                        recorder.finish("error", describe(error))

    def _run(self, recorders: Sequence[Recorder], saved: Sequence[Arrays]) -> None:
        if recorders[0].is_spent:  # killed between the last checkpoint and the record
            for recorder in recorders:
                recorder.finish("complete")
        elif self.runnable.has_own_loop:
            run_own_loop(self.agent, recorders[0], saved[0] if saved else None, self.job.checkpoint_seconds)
        else:
            self.harness.run(recorders, saved or None, self.job.checkpoint_seconds)

    def _checkpoint(self, seed: int) -> Checkpoint | None:
        path = self.job.path(seed)
        if not partial_path(path).exists():  # the checkpoint of a run whose record was deleted to run it again
            checkpoint_path(path).unlink(missing_ok=True)
            return None
        checkpoint = load_checkpoint(path)
        if checkpoint is not None:
            self.job.refuse_other_version(checkpoint.header, checkpoint_path(path))
            if not can_go_back(self.job.protocol.world, checkpoint.arrays):
                self._say(seed, "restarted from step 0, since the environment does not repeat episodes from a seed")
                return None
            self._say(seed, f"resumed at step {checkpoint.progress.clock}")
        elif self.runnable.has_own_loop and not can_resume(self.agent):
            self._say(seed, "restarted from step 0, since the agent offers no `save` and `load`")
        else:
            self._say(seed, "resumed at step 0, since it stopped before its first checkpoint")
        return checkpoint

    def _recorder(self, seed: int, checkpoint: Checkpoint | None) -> Recorder:
        job, entry = self.job, self.runnable.entry
        names = PACKAGES + [name for module, name in PACKAGES_IF_USED.items() if module in sys.modules]
        header = Header(
            format=FORMAT,
            protocol=job.protocol,
            protocol_hash=job.protocol.hash(),
            behaviour=BEHAVIOUR,
            entry=entry,
            entry_hash=entry.hash(),
            seed=seed,
            packages={name: importlib.metadata.version(name) for name in names},
            data=self.data,
            resets=tuple(getattr(self.agent, "reset_steps", ())),
            **self.machine,
        )
        progress = checkpoint.progress if checkpoint else None
        listeners = live.listeners(job, header, progress.clock if progress else 0, self)
        with job.folder_lock():
            job.refuse_other_versions()
            return Recorder(job.path(seed), header, progress, listeners)

    def _say(self, seed: int, news: str) -> None:
        print(f"{self.job.entry_name} seed {seed}: {news}", flush=True)
