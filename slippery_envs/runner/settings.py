"""Seeds and settings as people type them."""

import itertools
import json
import operator
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.base import Seed
from slippery_envs.protocols.protocol import Protocol

MAX_SEEDS = 10_000
WORLD = "world."


def parse_seeds(text: str) -> list[int]:
    """Such as 0-4,7."""
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:-\s*(\d{1,10})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise SlipperyError(f"Cannot read the seeds {text!r}. Write them as in 0-14 or 0,3,7-9.")
        seeds += span[: MAX_SEEDS + 1 - len(seeds)]
    return checked_seeds(seeds)


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    seeds = list(itertools.islice(seeds, MAX_SEEDS + 1))
    if not 0 < len(seeds) <= MAX_SEEDS:
        raise SlipperyError(f"Give from 1 to {MAX_SEEDS:,} seeds")
    try:
        return list(dict.fromkeys(msgspec.convert(list(map(operator.index, seeds)), list[Seed])))
    except (msgspec.ValidationError, TypeError):
        raise SlipperyError(f"A seed is a whole number from 0 to {2**31 - 1:,}") from None


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE, where the value is TOML or else a bare word."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise SlipperyError(f"A setting has the form KEY=VALUE, not {assignment!r}")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As a worker will get them."""
    try:
        return json.loads(json.dumps(dict(settings), allow_nan=False))
    except (TypeError, ValueError):
        raise SlipperyError(f"Settings are finite numbers, text, lists and tables, unlike {dict(settings)}") from None


def as_text(value: Any) -> str:
    """What `parse_settings` reads as `value`."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}={json.dumps(item)}" for key, item in value.items()) + "}"
    is_bare_word = isinstance(value, str) and parse_settings([f"key={value}"])["key"] == value
    return value if is_bare_word else json.dumps(value, separators=(",", ":"), default=str)


def split_settings(protocol: Protocol, settings: Mapping[str, Any]) -> tuple[Protocol, dict[str, Any]]:
    """Apply the keys `world.NAME`, which make a draft of another protocol. The rest are the entry's."""
    world = {key.removeprefix(WORLD): value for key, value in settings.items() if key.startswith(WORLD)}
    if world:
        name = "+".join([protocol.name, *(f"{key}={as_text(value)}" for key, value in world.items())])
        changes = {"name": name[:200], "version": 0, "world": msgspec.to_builtins(protocol.world) | world}
        try:
            protocol = msgspec.convert(msgspec.to_builtins(protocol) | changes, Protocol)
        except msgspec.ValidationError as error:
            raise SlipperyError(f"{name}: {error}") from None
    return protocol, {key: value for key, value in settings.items() if not key.startswith(WORLD)}


def for_tuning(protocol: Protocol) -> Protocol:
    world = msgspec.structs.replace(protocol.world, options=protocol.world.options | protocol.tuning.options)
    return msgspec.structs.replace(protocol, name=f"{protocol.name}+tuning", version=0, world=world)


def base_name(protocol: Protocol) -> str:
    """The name of the protocol that this one was made from."""
    return protocol.name.partition("+")[0]
