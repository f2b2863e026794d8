"""The `slippery` command. Each subcommand imports its heavy libraries only when it runs."""

from typing import Any

import click

from slippery_envs.cli.leaderboard import leaderboard
from slippery_envs.cli.listing import listing
from slippery_envs.cli.run import run
from slippery_envs.cli.score import score
from slippery_envs.cli.studies import check, film, sweep
from slippery_envs.errors import SlipperyError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (SlipperyError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, commands=[listing, run, check, sweep, film, score, leaderboard])
@click.version_option(package_name="slippery-envs")
def main() -> None:
    """A benchmark for loss of plasticity in continual reinforcement learning."""
