"""One static page with everything in it, so that it opens from disk. Its tables need no script."""

import json
import math
import os
import shlex
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from slippery_envs.evaluation.entries import RETURNS
from slippery_envs.evaluation.runs import Run, by_entry
from slippery_envs.evaluation.tasks import task_frictions
from slippery_envs.leaderboard import formats, tables, text
from slippery_envs.leaderboard.board import BASELINES, Board
from slippery_envs.leaderboard.figures.over_time import MOST_BANDS
from slippery_envs.leaderboard.figures.plates import Plate
from slippery_envs.leaderboard.figures.style import Styles
from slippery_envs.leaderboard.settings import flat_settings
from slippery_envs.protocols.files import shipped
from slippery_envs.protocols.record import Header, folder_name

HERE = Path(__file__).parent
ASSETS = ("uplot/LICENSE", "uplot/uPlot.min.css", "uplot/uPlot.iife.min.js", "page.css", "page.js")


def render_page(boards: Sequence[Board], styles: Styles, plates: Mapping[str, Plate], out: Path, caveat: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html").render(
        tabs=[_tab(board, styles, out) for board in boards],
        figures={stem: plate.caption for stem, plate in plates.items()},
        assets={name: (HERE / name).read_text(encoding="utf-8") for name in ASSETS},
        text_columns=tables.TEXT_COLUMNS,
        caveat=caveat,
    )


def reproduce_command(header: Header, seeds: Sequence[int]) -> str:
    """Quoted word by word, so that pasting it into a shell starts nothing but `slippery run`."""
    name = header.protocol.name
    try:
        words = shlex.split(header.entry.command) or [header.entry.name]
    except ValueError:
        words = [header.entry.command]
    is_range = len(seeds) > 1 and list(seeds) == list(range(seeds[0], seeds[-1] + 1))
    chosen = f"{seeds[0]}-{seeds[-1]}" if is_range else ",".join(map(str, seeds))
    protocol = name if name in shipped("protocols") else f"{name}.toml"
    return shlex.join(map(text.printable, ["slippery", "run", protocol, *words, "--seeds", chosen]))


def _tab(board: Board, styles: Styles, out: Path) -> dict[str, Any]:
    assert board.protocol is not None
    main, *others = tables.all_tables(board)
    entries, world = board.entries, board.protocol.world
    runs, seeds = by_entry(board.runs), dict(list(board.seeds.groupby("entry")))
    show = tables.scaled(entries, RETURNS)
    drawn_at_first = sorted(entries["entry"], key=lambda name: name not in BASELINES)[:MOST_BANDS]
    details = [
        _details(entry, runs[board.name, entry["entry"]], seeds[entry["entry"]], show, out)
        | {"style": styles[entry["entry"]], "is_drawn": entry["entry"] in drawn_at_first}
        for entry in entries.to_dict("records")
    ]
    curves = dict(list(board.curves.groupby("entry")))
    chart = {
        "steps": board.runs[0].steps.tolist(),
        "quantity": board.quantity.capitalize(),
        "frictions": task_frictions(world),
        "stepsPerTask": world.steps_per_task,
        "mostBands": MOST_BANDS,
        "entries": [
            {
                "name": text.printable(name),
                **styles[name]._asdict(),
                **curves[name][["iqm", "q25", "q75"]].to_dict("list"),
            }
            for name in entries["entry"]
        ],
    }
    return {
        "name": text.printable(board.name),
        "folder": folder_name(board.name),
        "protocol": board.protocol,
        "hash": entries["protocol_hash"].iloc[0],
        "main": main,
        "marks": _marks(board, main),
        "others": others,
        "entries": details,
        "chart": formats.plain(chart, digits=4),
    }


def _marks(board: Board, main: tables.Table) -> list[dict[str, dict[str, Any]]]:
    """For each cell of the main table, what it sorts by and where its interval is drawn, in percent."""
    entries = board.entries.assign(rank=board.entries.index.where(board.entries["rank"].notna()))  # the table's order
    chances = entries[["entry"]].merge(board.pairs[board.pairs["over"] == board.baseline], how="left")
    returns = {name.capitalize(): entries[[name, f"{name}_low", f"{name}_high"]] for name in RETURNS}
    scale = pd.concat(returns, axis="columns")
    ranges = {name: (values, scale.min(axis=None), scale.max(axis=None)) for name, values in returns.items()}
    rates = entries.assign(rate=entries["collapses"] / entries["seeds"])[["rate", "collapses_low", "collapses_high"]]
    ranges["Collapses"] = (rates, 0, 1)
    ranges[f"P(beats {board.baseline})"] = (chances[["probability", "low", "high"]], 0, 1)

    def mark(column: str, row: int) -> dict[str, Any]:
        if column not in ranges:
            key = entries[column.lower()].iloc[row]
            return {"key": key if isinstance(key, str) else text.rounded(float(key)), "at": None}
        values, least, most = ranges[column]
        estimate = values.iloc[row].astype(float).tolist()
        places = [round(text.settled(100 * (value - least) / (most - least or 1)), 1) for value in estimate]
        return {"key": text.rounded(estimate[0]), "at": places if all(map(math.isfinite, places)) else None}

    return [{column: mark(column, row) for column in main.cells} for row in range(len(entries))]


def _details(entry: dict[str, Any], runs: list[Run], seeds: pd.DataFrame, show: tables.Format, out: Path) -> dict:
    headers = [run.recording.header for run in runs if run.recording]
    header, tuning = headers[0], headers[0].entry.tuning
    budget = "none declared"
    if tuning:
        budget = f"{tuning.settings:,} settings on {tuning.seeds:,} seeds each, under {tuning.protocol}"
    machines = sorted({", ".join(filter(None, (h.engine, h.device, h.instruction_set))) for h in headers})
    packages = sorted({f"{name} {version}" for h in headers for name, version in h.packages.items()})
    settings = flat_settings(header.entry)
    facts = {
        "Standing": f"{entry['standing']}, in the division {entry['division']}",
        "Settings": ", ".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()) or "the protocol's",
        "Tuning budget": budget,
        "Cost": f"{text.number(entry['seconds'] / 60, 1)} minutes of wall time a seed ({'; '.join(machines)})",
        "Packages": ", ".join(packages),
        "Entry hash": entry["entry_hash"],
        **{f"Hash of {name}": code for name, code in header.data.items()},
    }
    rows = [
        {
            "Seed": seed["seed"],
            "Status": seed["status"],
            **{metric.capitalize(): show(seed[metric]) for metric in RETURNS},
            "Collapse at": "unknown" if seed["collapsed"] is None else text.steps(seed["collapse_onset"]),
        }
        for seed in seeds.to_dict("records")
    ]
    links = [Path(os.path.relpath(run.path.resolve(), out.resolve())).as_posix() for run in runs]
    return {
        "name": text.printable(entry["entry"]),
        "description": header.entry.description,
        "facts": facts,
        "command": reproduce_command(header, [h.seed for h in headers]),
        "seeds": tables.table("Seeds", rows).cells.replace({"Collapse at": {text.MISSING: "-"}}),
        "records": [urllib.parse.quote(link, errors="surrogateescape") for link in links],
    }
