"""`slippery list`."""

import tomllib
from collections.abc import Mapping

import click

from slippery_envs.envs.catalogue import ENVIRONMENTS
from slippery_envs.protocols.files import shipped


@click.command("list")
def listing() -> None:
    """Show the environments, protocols and reference entries."""
    _section("Environments", {name: environment.description for name, environment in ENVIRONMENTS.items()})
    _section("\nProtocols", _descriptions("protocols"))
    _section("\nEntries (as sb3-NAME they run on Stable-Baselines3's PPO)", _descriptions("baselines"))


def _descriptions(folder: str) -> dict[str, str]:
    files = {name: tomllib.loads(path.read_text(encoding="utf-8")) for name, path in shipped(folder).items()}
    return {name: file["description"] + " (draft)" * (file.get("version") == 0) for name, file in files.items()}


def _section(title: str, descriptions: Mapping[str, str]) -> None:
    click.echo(title)
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        click.echo(f"  {name:<{width}}  {description}")
