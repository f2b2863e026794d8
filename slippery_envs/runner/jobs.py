"""A job: seeds of one entry under one protocol, for one worker process. Also the rules of sharing an output folder."""

import enum
from pathlib import Path
from typing import Any

import filelock
import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Protocol
from slippery_envs.protocols.record import Header, record_path
from slippery_envs.runner.worlds import data_hashes

REFUSAL = "slippery refuses: "  # starts the line on which a worker says why


class Exit(enum.IntEnum):
    """How a worker ended."""

    DONE = 0  # each seed has its record, whatever that says
    BUSY = 75  # another command has some of the seeds
    REFUSED = 78  # bad input, or trouble with the machine


class Logging(msgspec.Struct, frozen=True):
    tensorboard: str | None = None  # a folder
    wandb: str | None = None  # a project

    @classmethod
    def of(cls, tensorboard: str | Path | None, wandb: str | None) -> "Logging":
        return cls(str(Path(tensorboard).absolute()) if tensorboard else None, wandb)


class Job(msgspec.Struct, frozen=True):
    protocol: Protocol
    source: str
    settings: dict[str, Any]
    folder: str  # where the command was given
    entry_name: str
    entry_hash: str
    out: str
    seeds: tuple[int, ...]
    checkpoint_seconds: float
    logging: Logging
    has_own_loop: bool
    waits: bool = False  # for seeds that another command has

    def path(self, seed: int) -> Path:
        return record_path(Path(self.out), self.protocol.name, self.entry_name, seed)

    @property
    def unfinished(self) -> tuple[int, ...]:
        return tuple(seed for seed in self.seeds if not self.path(seed).exists())

    def seed_lock(self, seed: int) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path(seed).with_name(f".seed-{seed:02d}.lock"))

    def folder_lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path(0).with_name(".folder.lock"))

    def refuse_other_versions(self) -> None:
        """Raise unless all runs in the entry's folder, finished or not, are of this very entry, protocol and data."""
        for path in sorted(self.path(0).parent.glob("seed-*.jsonl*")):
            try:
                with path.open("rb") as file:
                    self.refuse_other_version(msgspec.json.decode(file.readline(), type=Header), path)
            except FileNotFoundError:  # a run has just finished
                continue
            except msgspec.MsgspecError as error:
                raise SlipperyError(f"{path}, line 1: not the header of a run record: {error}") from None

    def refuse_other_version(self, header: Header, path: Path) -> None:
        if header.protocol_hash != self.protocol.hash():
            raise SlipperyError(f"{path} is of another version of the protocol. Choose another --out.")
        if header.data != data_hashes(self.protocol.world):
            raise SlipperyError(
                f"{path} was run on other data: its {' or '.join(header.data) or 'world'} differs. "
                "Give it the same files, or choose another --out."
            )
        if header.entry_hash != self.entry_hash or header.entry.name != self.entry_name:
            raise SlipperyError(
                f"{path} is of another version of the entry {self.entry_name!r}. "
                "Give this one its own name with --set name=NAME, or choose another --out."
            )
