"""The process that runs a job. The job comes as one line on standard input, and the process ends when that closes."""

import contextlib
import os
import sys
import threading
from pathlib import Path

import filelock
import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.jobs import REFUSAL, Exit, Job
from slippery_envs.runner.work import Work


def work(job: Job) -> Exit:
    with contextlib.ExitStack() as held:
        seeds = []
        for seed in job.unfinished:
            with contextlib.suppress(filelock.Timeout):
                held.enter_context(job.seed_lock(seed).acquire(blocking=job.waits))
                seeds += [] if job.path(seed).exists() else [seed]
        if seeds:
            runnable = resolve(job.source, job.protocol, job.settings, Path(job.folder))
            if runnable.entry.hash() != job.entry_hash:
                raise SlipperyError(f"{job.entry_name} was edited after the command began. Give the command again.")
            held.enter_context(Work(job, runnable)).run(seeds)
    return Exit.BUSY if job.unfinished else Exit.DONE


def main() -> Exit:
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        return work(job)
    except (SlipperyError, OSError, MemoryError) as error:
        print(f"{REFUSAL}{str(error) or 'Out of memory'}".replace("\n", " "), flush=True)
        return Exit.REFUSED


if __name__ == "__main__":
    sys.exit(main())
