"""`slippery score`, and the comparison that ends `slippery run`."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from slippery_envs.protocols.protocol import Protocol

protocol_option = click.option(
    "--protocol",
    "protocol_files",
    multiple=True,
    metavar="FILE.toml",
    help="A protocol of your own, whose present scoring then applies to its records.",
)


@contextlib.contextmanager
def remarks_on_stderr() -> Iterator[None]:
    from slippery_envs.evaluation import ScoringWarning
    from slippery_envs.leaderboard.text import printable

    with warnings.catch_warnings():
        warnings.simplefilter("always", ScoringWarning)
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Note: {printable(str(message))}", err=True)
        yield


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--collapse-drop", type=float, metavar="X", help="A collapse is this far below the running peak...")
@click.option("--collapse-steps", type=float, metavar="N", help="...for this many steps.")
@protocol_option
@click.option("--method-column", metavar="NAME", help="Logs: the column that names the method.")
@click.option("--seed-column", metavar="NAME", help="Logs: the column that tells a method's runs apart.")
@click.option("--step-column", metavar="NAME", help="Logs: the column of environment steps.")
@click.option("--return-column", "--tag", metavar="NAME", help="Logs: the column, or TensorBoard tag, of returns.")
@click.option("--env-column", metavar="NAME", help="Logs: the column whose values each get a table.")
@click.option("--method", metavar="NAME", help="Logs: take the files as seeds of one method with this name.")
@click.option(
    "--only",
    type=click.Choice(["table", "monitor", "progress", "evaluations", "tensorboard"]),
    help="Logs: read this kind alone.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="Logs: the decimal mark, where it is ambiguous.")
@click.option("--repeated-steps", type=click.Choice(["mean", "last"]), help="Logs: how returns at one step combine.")
@click.option("--smooth", type=click.IntRange(min=1), default=1, metavar="N", help="Logs: average the last N points.")
def score(
    paths: tuple[Path, ...],
    as_json: bool,
    collapse_drop: float | None,
    collapse_steps: float | None,
    protocol_files: tuple[str, ...],
    **log_options: Any,
) -> None:
    """Score run records, or logs from other tools. PATHS are files or folders."""
    if (collapse_drop is None) != (collapse_steps is None):
        raise click.UsageError("--collapse-drop and --collapse-steps go together.")
    if collapse_drop is not None and not 0 < collapse_drop < math.inf:
        raise click.UsageError("--collapse-drop must be positive and finite.")
    if collapse_steps is not None and not (collapse_steps >= 1 and collapse_steps.is_integer()):
        raise click.UsageError("--collapse-steps must be a whole number of 1 or more.")

    from slippery_envs.evaluation import CollapseRule, LogOptions, load_runs
    from slippery_envs.leaderboard import formats, tables
    from slippery_envs.leaderboard.board import boards
    from slippery_envs.protocols.protocol import load_protocol

    rule = CollapseRule(steps=int(collapse_steps), drop=collapse_drop) if collapse_steps else None
    with remarks_on_stderr():
        scored = boards(load_runs(paths, LogOptions(**log_options), list(map(load_protocol, protocol_files))), rule)
    if as_json:
        click.echo(formats.to_json(scored), nl=False)
    else:
        click.echo("\n".join(formats.to_terminal(t) for board in scored for t in tables.all_tables(board)), nl=False)


def print_comparison(paths: list[Path], protocol: "Protocol | None" = None) -> None:
    """Print these records' scores beside the reference runs. `protocol`, if given, has the scoring that applies."""
    from slippery_envs.evaluation import load_runs
    from slippery_envs.evaluation.references import reference_runs
    from slippery_envs.leaderboard import formats, tables
    from slippery_envs.leaderboard.board import Board, boards

    with remarks_on_stderr():
        for new in boards(load_runs(paths, protocols=[protocol] if protocol else [])):
            references = reference_runs(new.runs)
            board = Board(new.runs + references)
            names = {run.entry for run in new.runs}
            place = {name: index for index, name in enumerate(board.entries["entry"])}
            pairs = board.pairs[board.pairs["entry"].isin(names)]
            # Two new entries are compared once, the better one first.
            pairs = pairs[~pairs["over"].isin(names) | (pairs["entry"].map(place) < pairs["over"].map(place))]
            pairs = pairs.sort_values(["entry", "over"], key=lambda column: column.map(place))
            main = tables.main_table(board, with_baseline=False)
            for table in (main, tables.improvement_table(pairs, board.quantity), tables.reset_table(board)):
                if table is not None:
                    click.echo(f"\n{formats.to_terminal(table)}", nl=False)
            if not references:
                click.echo("No other reference runs have this protocol's hash and data.")
