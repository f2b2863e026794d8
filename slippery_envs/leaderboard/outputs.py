"""Which files a leaderboard consists of, and their content."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from slippery_envs.leaderboard import formats, tables
from slippery_envs.leaderboard.board import HEADLINES, Board
from slippery_envs.leaderboard.figures.plates import Plate, board_plates, profile_plate
from slippery_envs.leaderboard.figures.style import entry_styles
from slippery_envs.leaderboard.page import render_page
from slippery_envs.protocols.record import folder_name

PAPERS = "Returns here are not comparable with those in the papers, whose simulators and settings differ."
INTERNAL_COLUMNS = ["seeds_due", "standing_still", "bars", "caveats", "path"]


@dataclasses.dataclass(frozen=True)
class Outputs:
    texts: dict[str, str]  # by path within the leaderboard
    plates: dict[str, Plate]  # by path without the suffix
    headline: str  # for the README


def outputs(boards: Sequence[Board], out: Path) -> Outputs:
    styles = entry_styles(*({run.entry for run in board.runs} for board in boards))
    texts: dict[str, str] = {}
    plates: dict[str, Plate] = {}
    overview = ["# Leaderboard\n", f"{PAPERS}\n"]
    for board in boards:
        folder, own = folder_name(board.name), list(board_plates(board, styles))
        plates |= {f"{folder}/{plate.name}": plate for plate in own}
        texts |= {f"{folder}/{name}": content for name, content in _board_files(board, own).items()}
        overview += [_section(tables.main_table(board), "##"), f"[All tables and figures]({folder}/table.md)\n"]
    if profiles := profile_plate(boards, styles):
        plates[profiles.name] = profiles
        overview.append(_figure(profiles))
    texts["table.md"] = "\n".join(overview)
    texts["index.html"] = render_page(boards, styles, plates, out, PAPERS)
    headline = [tables.main_table(board) for board in boards[: len(HEADLINES)]]
    return Outputs(
        texts,
        plates,
        "\n".join(f"**{formats.markdown_text(table.title)}**\n\n{formats.to_markdown(table)}" for table in headline),
    )


def _board_files(board: Board, plates: list[Plate]) -> dict[str, str]:
    main, *others = tables.all_tables(board)
    report = [_section(main, "#"), *(_section(table, "##") for table in others), *map(_figure, plates)]
    return {
        "table.md": "\n".join(report),
        "table.tex": "\n".join(map(formats.to_latex, [main, *others])),
        "table.csv": formats.to_csv(board.shown(board.entries)),
        "table.json": formats.to_json([board], digits=7),
        "seeds.csv": formats.to_csv(board.shown(board.seeds).drop(columns=INTERNAL_COLUMNS)),
        "curves.csv": formats.to_csv(board.curves.drop(columns="protocol"), digits=5),
    }


def _section(table: tables.Table, level: str) -> str:
    return f"{level} {formats.markdown_text(table.title)}\n\n{formats.to_markdown(table)}"


def _figure(plate: Plate) -> str:
    caption = formats.markdown_text(plate.caption)
    return f"## {caption}\n\n![{caption}]({plate.name}.png)\n"
