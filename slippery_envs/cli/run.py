"""`slippery run`, and the commands that go with it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from slippery_envs.cli.score import print_comparison
from slippery_envs.protocols import CHECKPOINT_SECONDS

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="runs", show_default=True, help="For records."
)
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting, such as rho=0.05."
)


def launch_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        out_option,
        click.option("--jobs", type=click.IntRange(1, 4096), help="Runs at once.  [default: one for each core]"),
        click.option(
            "--checkpoint-every", type=float, default=CHECKPOINT_SECONDS, metavar="SECONDS", show_default=True
        ),
        click.option("--slurm", is_flag=True, help="Submit the runs to Slurm, as a job array."),
        click.option("--slurm-set", multiple=True, metavar="KEY=VALUE", help="Such as partition=cpu or time=240."),
        click.option("--tensorboard", type=click.Path(file_okay=False), metavar="DIR", help="Also log there."),
        click.option("--wandb", metavar="PROJECT", help="Also log to Weights & Biases."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def launch_arguments(slurm: bool, slurm_set: tuple[str, ...], **rest: Any) -> dict[str, Any]:
    from slippery_envs.runner.settings import parse_settings

    return rest | {"slurm": parse_settings(slurm_set) if slurm or slurm_set else None}


@click.command()
@click.argument("protocol")
@click.argument("entries", nargs=-1, required=True)
@click.option("--seeds", metavar="0-14", help="Such as 0-4,7.  [default: the protocol's evaluation seeds]")
@set_option
@launch_options
def run(
    protocol: str, entries: tuple[str, ...], seeds: str | None, assignments: tuple[str, ...], **launch: Any
) -> None:
    """Run entries under a protocol, and score them.

    PROTOCOL is a name or a TOML file. An entry is a reference name, a TOML file or my_file.py:Name. Finished seeds are
    skipped and broken-off ones go on, so the same command can always be given again.
    """
    from slippery_envs import runner
    from slippery_envs.protocols.protocol import load_protocol
    from slippery_envs.protocols.record import read_record
    from slippery_envs.runner.settings import parse_seeds, parse_settings

    loaded, chosen = load_protocol(protocol), None if seeds is None else parse_seeds(seeds)
    paths = runner.run(loaded, entries, chosen, settings=parse_settings(assignments), **launch_arguments(**launch))
    print_comparison(paths, loaded)
    for path in paths:
        if (footer := read_record(path).footer).status == "error":
            raise click.ClickException(f"{path} records an error: {footer.message}")
