"""`slippery leaderboard`."""

from pathlib import Path

import click

from slippery_envs.cli.score import protocol_option, remarks_on_stderr
from slippery_envs.errors import SlipperyError

FOLDER = Path("leaderboard")


@click.command()
@click.argument("runs", nargs=-1, type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="[default: leaderboard]")
@click.option("--check", "only_check", is_flag=True, help="Write nothing. Name each fault, and fail if there is one.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    help="Save figures in this format as well as PNG.",
)
@protocol_option
def leaderboard(
    runs: tuple[Path, ...],
    out: Path | None,
    only_check: bool,
    formats: tuple[str, ...],
    protocol_files: tuple[str, ...],
) -> None:
    """Generate tables, figures and a page from the records in RUNS (default: the reference runs).

    `--check` validates the records. Without RUNS, or with --out, it also compares the generated files with them.
    """
    from slippery_envs.leaderboard import build, tables, text
    from slippery_envs.leaderboard.formats import to_terminal
    from slippery_envs.protocols import files
    from slippery_envs.protocols.protocol import load_protocol

    protocols = list(map(load_protocol, protocol_files))
    home = files.DATA if Path.cwd().is_relative_to(files.DATA.resolve()) and not (FOLDER / "runs").is_dir() else Path()
    own_runs, target = home / FOLDER / "runs", out or home / FOLDER
    sources = runs or (own_runs if own_runs.is_dir() else files.REFERENCE_RUNS,)
    is_home = own_runs.is_dir() and target.resolve() == own_runs.parent.resolve()
    is_official = is_home and [path.resolve() for path in sources] == [own_runs.resolve()]
    readme = home / "README.md" if is_official else None

    with remarks_on_stderr():
        if only_check:
            compared = target if out or is_official or not runs else None
            faults = build.check(sources, compared, readme, protocols, is_submission=is_official or not out)
            for fault in faults:
                click.echo(text.printable(fault))
            if faults:
                hint = " Once the records are sound, the same command without --check renews the files."
                raise SlipperyError(f"{len(faults)} fault{'s' * (len(faults) > 1)}.{hint * bool(compared)}")
            click.echo(f"The records are sound{f', and {compared} follows from them' * bool(compared)}.")
            return
        if is_home and not is_official and not out:
            raise SlipperyError(
                f"{target} shows the records in {own_runs}. For other records, name a folder with --out."
            )
        for board in build.build(sources, target, formats, readme, protocols):
            click.echo(to_terminal(tables.main_table(board)))
    click.echo(f"Open {target / 'index.html'}")
