"""Starting a worker, passing on what it prints, and making sense of how it ended."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable

import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.physics.cpu import CACHE, describe_host
from slippery_envs.protocols.base import digest
from slippery_envs.protocols.record import Footer, Row, encode
from slippery_envs.runner.jobs import REFUSAL, Exit, Job
from slippery_envs.runner.recorder import partial_path, write_whole

# Signals from outside, such as a scheduler's or the out-of-memory killer's, leave a run open to be resumed.
STOPPED = {"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXFSZ", "SIGXCPU"}


def worker_environment() -> dict[str, str]:
    """One thread for each seed: that is the fastest, and makes results independent of the number of cores."""
    one_thread = dict.fromkeys(["SLIPPERY_THREADS", "PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax" / digest(describe_host())),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    flags = f"--xla_cpu_multi_thread_eigen=false {os.environ.get('XLA_FLAGS', '')}"
    return defaults | dict(os.environ) | one_thread | {"XLA_FLAGS": flags, "PYTHONUNBUFFERED": "1"}


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "slippery_envs.runner.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=job.folder,
            env=worker_environment() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )

    def stop(self) -> None:
        self._process.kill()

    def finish(self, say: Callable[[str], None]) -> bool:
        """Run the job. False means that another command has some of its seeds."""
        process, refusal = self._process, ""
        assert process.stdin and process.stdout
        with process:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(self.job) + b"\n")
                process.stdin.flush()
            for raw in process.stdout:
                line, _, reason = raw.decode(errors="replace").rstrip().partition(REFUSAL)
                refusal = reason or refusal
                if line:
                    say(line)
            code = process.wait()
        if refusal:
            raise SlipperyError(refusal)
        if code != Exit.BUSY and self.job.unfinished:
            self._record_crash(signal.Signals(-code).name if code < 0 else f"exit status {code}")
        return code != Exit.BUSY

    def _record_crash(self, cause: str) -> None:
        for seed in self.job.unfinished if cause not in STOPPED else ():
            path = self.job.path(seed)
            with self.job.seed_lock(seed):
                if partial_path(path).exists():
                    header, *rows, _ = partial_path(path).read_bytes().split(b"\n")
                    steps = msgspec.json.decode(rows[-1], type=Row).step if rows else 0
                    footer = Footer("error", steps, 0.0, message=f"the process crashed with {cause}")
                    write_whole(path, b"\n".join([header, *rows, encode(footer)]))
                    partial_path(path).unlink()
