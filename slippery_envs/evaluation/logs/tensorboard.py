"""TensorBoard's event files, every point of them: TensorBoard's own loader samples, and stops quietly at damage."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.logs import columns
from slippery_envs.evaluation.logs.options import Log, LogOptions, read_bytes
from slippery_envs.evaluation.runs import warn

HEAD, TAIL = struct.Struct("<8sI"), struct.Struct("<I")  # an event's length and its checksum; the event's checksum
FLOAT_TYPES = {1: "<f4", 2: "<f8"}


def read_events(paths: Sequence[Path], options: LogOptions) -> Log:
    """The event files of one folder are one run."""
    scalars: dict[str, list[tuple[float, int, float]]] = {}
    for path in paths:
        for event in _events(path):
            for value in event.summary.value:
                if (number := _scalar(value)) is not None:
                    scalars.setdefault(value.tag, []).append((event.wall_time, event.step, number))
    if not scalars:
        return Log(paths[0], pd.DataFrame(columns=["step", "return"], dtype=float), "no scalars")
    tags = list(scalars)
    tag = tags[columns.choose("return", tags, options, str(paths[0])) or 0]
    points = pd.DataFrame(scalars[tag], columns=["time", "step", "return"], dtype=float)
    return Log(paths[0], points.sort_values("time", kind="stable").drop(columns="time"), f"the tag {tag!r}")


def _events(path: Path) -> Iterator[Any]:
    content, offset = read_bytes(path), 0
    while offset + HEAD.size <= len(content):
        damaged = SlipperyError(f"{path}: not a TensorBoard event file, or damaged at byte {offset:,}")
        length, checksum = HEAD.unpack_from(content, offset)
        if checksum != masked_crc32c(length):
            raise damaged
        end = offset + HEAD.size + int.from_bytes(length, "little")
        if end + TAIL.size > len(content):
            break
        data = content[offset + HEAD.size : end]
        if TAIL.unpack_from(content, end)[0] != masked_crc32c(data):
            raise damaged
        try:
            yield Event.FromString(data)
        except DecodeError:
            raise damaged from None
        offset = end + TAIL.size
    if offset < len(content):
        warn(f"{path} ends in the middle of an event, as a run in progress does. The events before it are read.")


def _scalar(value: Any) -> float | None:
    """PyTorch writes a plain number, and TensorFlow 2 a tensor with no axes."""
    if value.HasField("simple_value"):
        return value.simple_value
    tensor = value.tensor
    if tensor.dtype not in FLOAT_TYPES or tensor.tensor_shape.dim:
        return None
    numbers = [*tensor.float_val, *tensor.double_val, *np.frombuffer(tensor.tensor_content, FLOAT_TYPES[tensor.dtype])]
    return float(numbers[0]) if numbers else None
