"""Running jobs as a Slurm array. A job that is pre-empted or times out goes on from its checkpoint."""

import dataclasses
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.runner.jobs import Job
from slippery_envs.runner.launch import split
from slippery_envs.runner.processes import Worker
from slippery_envs.runner.progress import Display

DEFAULTS = {"job_name": "slippery", "time": 120, "cpus_per_task": 1, "array_parallelism": 256}
MAX_REQUEUES = 1000
POLL_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class _Task:
    job: bytes  # as JSON

    def __call__(self) -> None:
        job = msgspec.json.decode(self.job, type=Job)
        Worker(job).finish(lambda line: print(line, flush=True))
        if job.unfinished:
            time.sleep(60)  # when Slurm pre-empts a job it ends the worker first, and requeues only a job that is alive

    def checkpoint(self) -> Any:
        """submitit requeues only a callable that has this method."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def run_on_slurm(jobs: Sequence[Job], at_once: int | None, options: Mapping[str, Any]) -> None:
    """Submit the unfinished seeds and wait for them. They go on if this process ends."""
    import submitit

    parts = [msgspec.structs.replace(job, waits=True) for job in split(jobs)]
    if not parts:
        return
    if not shutil.which("sbatch"):
        raise SlipperyError("--slurm needs the command sbatch, which this machine does not have")
    folder = Path(parts[0].out) / ".slurm"
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_REQUEUES)
    try:
        executor.update_parameters(**DEFAULTS | ({"array_parallelism": at_once} if at_once else {}) | dict(options))
        with Display(jobs) as display:
            submitted = executor.submit_array([_Task(msgspec.json.encode(job)) for job in parts])
            array = submitted[0].job_id.partition("_")[0]
            display.say(f"Submitted Slurm job {array}. Its logs are in {folder}, and `scancel {array}` stops it.")
            while any(job.unfinished for job in parts) and _is_queued(array):
                time.sleep(POLL_SECONDS)
                display.refresh()
            display.refresh()
    except (ValueError, submitit.core.utils.FailedJobError) as error:
        raise SlipperyError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None


def _is_queued(array: str) -> bool:
    """Asked of squeue, since submitit knows a job's state only where Slurm keeps accounts."""
    answer = subprocess.run(["squeue", "--noheader", "--jobs", array], capture_output=True, text=True, check=False)
    return bool(answer.stdout.strip()) or (answer.returncode != 0 and "Invalid job id" not in answer.stderr)
