"""Print the named benchmarks, or all that run on a CPU, as one Markdown table."""

import importlib

import click

from benchmarks.timing import Comparison
from slippery_envs.physics.cpu import describe_host

ON_CPU = ["accuracy", "envs", "scan", "training", "learner", "startup", "rules", "leaderboard"]


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def table_row(row: Comparison) -> str:
    cells = [row.work, row.peer, figure(row.ours), figure(row.theirs), row.unit, figure(row.ratio), row.verdict]
    return f"| {' | '.join(cells)} |"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(ON_CPU))
def main(names: tuple[str, ...]) -> None:
    click.echo(f"{describe_host()}\n\n| Work | Peer | Ours | Peer's | Unit | Ratio | Target |\n|{'---|' * 7}")
    for name in names or ON_CPU:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            click.echo(table_row(row))


if __name__ == "__main__":
    main()
