"""The `slippery` command. Each subcommand imports its heavy libraries only when it runs."""

from typing import Any

import click

from slippery_envs.cli import leaderboard, listing, run, score, studies
from slippery_envs.errors import SlipperyError

_ALL = [listing.listing, run.run, studies.check, studies.sweep, studies.film, score.score, leaderboard.leaderboard]


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # as under `| head`; click ends quietly
            raise
        except (SlipperyError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, commands=_ALL)
@click.version_option(package_name="slippery-envs")
def main() -> None:
    """A benchmark for loss of plasticity in continual reinforcement learning."""
