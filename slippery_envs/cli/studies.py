"""`slippery sweep`, `slippery check` and `slippery film`."""

import shlex
from pathlib import Path
from typing import Any

import click

from slippery_envs.cli.run import launch_arguments, launch_options, out_option, set_option


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@launch_options
def sweep(file: Path, **launch: Any) -> None:
    """Search an entry's settings, on the tuning seeds and schedule."""
    from slippery_envs import runner
    from slippery_envs.leaderboard.text import decimals_for, number

    result = runner.sweep(file, **launch_arguments(**launch))
    table = result.table.drop(columns="settings")
    table.index += 1
    decimals = decimals_for(table["average"])
    click.echo(f"\n{table.to_string(float_format=lambda value: number(value, decimals))}")
    click.echo("Returns are the IQM across the tuning seeds. They choose settings, and are no result.")
    click.echo(f"\nThe best entry is in {shlex.quote(str(result.best))}")


@click.command()
@click.argument("entry")
@set_option
def check(entry: str, assignments: tuple[str, ...]) -> None:
    """Try an entry briefly, and say what to mend."""
    from slippery_envs import runner
    from slippery_envs.runner.settings import parse_settings

    for finding in runner.check(entry, parse_settings(assignments)):
        click.echo(f"{'ok    ' if finding.passed else 'FAILED'} {finding.question}")
        if not finding.passed:
            raise click.ClickException(finding.advice)


@click.command()
@click.argument("protocol")
@click.argument("entry")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--friction", type=float, default=0.2, show_default=True)
@click.option("--task", type=int, help="Whose permutation holds, from 0.  [default: the last]")
@click.option("--steps", type=int, default=200, show_default=True)
@click.option("--to", type=click.Path(dir_okay=False), default="film.gif", show_default=True, help=".gif or .webp")
@out_option
@set_option
def film(
    protocol: str,
    entry: str,
    seed: int,
    friction: float,
    task: int | None,
    steps: int,
    to: str,
    out: Path,
    assignments: tuple[str, ...],
) -> None:
    """Film the agent that `slippery run` trained, at any friction."""
    from slippery_envs import runner
    from slippery_envs.protocols.protocol import load_protocol
    from slippery_envs.runner.settings import parse_settings, split_settings

    loaded, settings = split_settings(load_protocol(protocol), parse_settings(assignments))
    policy, world = runner.load_policy(loaded, entry, seed, out=out, settings=settings), loaded.world
    made = runner.film(
        policy, world.id, friction, to, steps, world.tasks - 1 if task is None else task, **world.options
    )
    click.echo(f"Wrote {to}: {made.steps} steps at friction {friction:g}, with a reward of {made.reward:,.1f}.")
