"""An entry's settings as one flat mapping, and the entries that differ in a single number."""

import json
from collections.abc import Mapping
from typing import Any

from slippery_envs.protocols.entry import Entry
from slippery_envs.protocols.record import Header

FEWEST_IN_ABLATION = 3


def flat_settings(entry: Entry) -> dict[str, Any]:
    """Whatever the entry changes or adds, under names such as `learner.learning_rate`."""
    components = [("agent", entry.agent), *((f"rules.{index}", rule) for index, rule in enumerate(entry.rules))]
    settings: dict[str, Any] = {}
    for name, component in components:
        if component is not None:
            settings[name] = component.use
            settings |= {f"{name}.{key}": value for key, value in component.settings.items()}
    settings |= {f"learner.{key}": value for key, value in entry.learner.items()}
    settings |= {f"source of {file}": code for file, code in entry.sources.items()}
    return settings | ({"restart_at_boundaries": True} if entry.restart_at_boundaries else {})


def ablations(headers: Mapping[str, Header]) -> list[tuple[str, dict[str, float]]]:
    """Each setting in which alone three or more entries differ, with every such entry's value."""
    varied = {key for header in headers.values() for key in header.entry.learner}
    families: dict[tuple[str, str], dict[str, float]] = {}
    for name, header in sorted(headers.items()):
        inherited = {f"learner.{key}": getattr(header.protocol.learner, key, None) for key in varied}
        settings = inherited | flat_settings(header.entry)
        for key, value in settings.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                others = json.dumps(settings | {key: None}, sort_keys=True)
                families.setdefault((key, others), {})[name] = value
    return [(key, values) for (key, _), values in families.items() if len(set(values.values())) >= FEWEST_IN_ABLATION]
