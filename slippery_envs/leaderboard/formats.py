"""Tables as terminal text, Markdown, LaTeX, CSV and JSON. In each, whatever a user wrote stays text."""

import io
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from slippery_envs.evaluation.entries import METRICS
from slippery_envs.leaderboard import text
from slippery_envs.leaderboard.board import Board
from slippery_envs.leaderboard.tables import TEXT_COLUMNS, Table

LATEX = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # after \\ they would be read as its arguments
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"},
}
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


def to_terminal(table: Table) -> str:
    columns = [Column(Text(name), justify="left" if name in TEXT_COLUMNS else "right") for name in table.cells]
    grid = RichTable(*columns, box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for row in table.cells.to_numpy():
        grid.add_row(*map(Text, row))
    # Wide enough for any table: one that is squeezed to fit has its numbers cut short.
    page = io.StringIO()
    Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join([table.title, *map(str.rstrip, page.getvalue().splitlines()), *table.notes]) + "\n"


def markdown_text(words: str) -> str:
    words = re.sub(r"[\\`*_\[\]|~$#]|^[-+]|(?<=^\d)[.)](?= )", r"\\\g<0>", text.printable(words))
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table) -> str:
    """Without the title, whose level depends on the document."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(markdown_text(f' {cell}')[1:] for cell in cells)} |"

    rule = "|" + "".join(":--|" if name in TEXT_COLUMNS else "--:|" for name in table.cells)
    grid = "\n".join([line(table.cells.columns), rule, *map(line, table.cells.to_numpy())])
    notes = "\n".join(f"- {markdown_text(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [grid, notes])) + "\n"


def latex_text(words: str) -> str:
    def spelt(letter: str) -> str:
        if letter.isascii() or letter in ACCENTED:
            return LATEX.get(letter, letter)
        if letter not in GREEK:
            return f"U+{ord(letter):04X}"  # pdfLaTeX stops at a character that it has no font for
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if letter.islower() else name.capitalize()}$"

    return re.sub(r"-(?=-)", "-{}", "".join(map(spelt, words)))


def to_latex(table: Table) -> str:
    """A float that needs the packages booktabs and graphicx, and shrinks to the line if it is wider."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(re.sub(r"(?:^|(?<=[ (]))-(?=\d)", "$-$", latex_text(cell)) for cell in cells) + r" \\"

    alignment = "".join("l" if name in TEXT_COLUMNS else "r" for name in table.cells)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(table.title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.cells.columns),
        r"\midrule",
        *map(line, table.cells.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}}",
        *(rf"\par\smallskip{{\footnotesize\raggedright {latex_text(note)}\par}}" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def plain(value: Any, digits: int = 7) -> Any:
    """As JSON holds it: numbers rounded, and None for whatever is missing."""
    if isinstance(value, dict):
        return {key: plain(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, digits) for item in value]
    if isinstance(value, float):
        return text.rounded(value, digits)
    return None if value is pd.NA else value


def to_csv(frame: pd.DataFrame, digits: int = 7) -> str:
    def cell(value: Any) -> Any:
        value = plain(value, digits)
        if isinstance(value, list):
            value = "; ".join(map(str, value))
        # The apostrophe keeps a spreadsheet from running a name as a formula.
        return re.sub(r"^(?=\s*[-+=@])", "'", text.printable(value)) if isinstance(value, str) else value

    rows = [list(map(cell, row)) for row in frame.astype(object).to_numpy()]
    return pd.DataFrame(rows, columns=frame.columns, dtype=object).to_csv(index=False, lineterminator="\n")


def to_json(boards: Sequence[Board], digits: int = 11) -> str:
    """Entries by name, or by `protocol/name` where there are several protocols."""
    entries: dict[str, Any] = {}
    for board in boards:
        seeds, pairs = dict(list(board.seeds.groupby("entry"))), dict(list(board.pairs.groupby("entry")))
        thresholds = dict(list(board.thresholds.groupby("entry")))
        for entry in board.shown(board.entries).to_dict("records"):
            name = entry["entry"]
            summary = _summary(entry, seeds[name], thresholds.get(name), pairs.get(name))
            entries[f"{board.name}/{name}" if len(boards) > 1 else name] = summary
    return json.dumps(plain({"entries": entries}, digits), indent=1, allow_nan=False) + "\n"


def _summary(
    entry: dict[str, Any], seeds: pd.DataFrame, thresholds: pd.DataFrame | None, pairs: pd.DataFrame | None
) -> dict[str, Any]:
    def interval(low: float, high: float) -> list[float] | None:
        return None if pd.isna(low) or pd.isna(high) else [low, high]

    def ci(metric: str) -> dict[str, Any]:
        return {"ci": interval(entry[f"{metric}_low"], entry[f"{metric}_high"])}

    def records(frame: pd.DataFrame | None, *columns: str) -> list[dict[str, Any]]:
        return [] if frame is None else frame[list(columns)].to_dict("records")

    labels = ("protocol", "protocol_hash", "entry", "entry_hash", "division", "standing", "rank", "seeds")
    return {
        **{key: entry[key] for key in labels},
        **{
            metric: {"iqm": entry[metric], "q25": entry[f"{metric}_q25"], "q75": entry[f"{metric}_q75"], **ci(metric)}
            for metric in METRICS
            if metric in entry
        },
        **{key: entry[key] for key in ("resets", "resets_measured") if key in entry},
        "transfer": {"difference": entry["transfer"], **ci("transfer")},
        **{
            rule: {"count": entry[rule], "at_least": entry[f"{rule}_found"], **ci(rule)} | more
            for rule, more in {
                "collapses": {
                    "onsets": entry["collapse_onsets"],
                    "by_depth": records(thresholds, "depth", "collapses", "undecided"),
                },
                "paper_collapses": {},
            }.items()
        },
        "improvement": {
            pair["over"]: {"probability": pair["probability"], "ci": interval(pair["low"], pair["high"])}
            for pair in records(pairs, "over", "probability", "low", "high")
        },
        "by_seed": records(seeds, "seed", "status", "average", "final", "peak", "peak_step", "collapsed", "steps"),
        "notes": entry["notes"],
    }
