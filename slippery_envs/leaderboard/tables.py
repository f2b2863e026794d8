"""A board's tables as cells of plain text, the same for the terminal, Markdown, LaTeX and the page."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pandas as pd

from slippery_envs.evaluation.collapses import describe
from slippery_envs.evaluation.entries import RETURNS
from slippery_envs.evaluation.runs import listed
from slippery_envs.leaderboard import text
from slippery_envs.leaderboard.board import RETURN, Board

Format = Callable[[float], str]
Row = dict[str, Any]
TASK_COLUMNS = {
    "task_score": "Task score",
    "plasticity_loss": "Plasticity loss",
    "transfer": "Transfer",
    "retention": "Retention",
}
TEXT_COLUMNS = {"Entry", "Over", "Onsets", "Status"}  # aligned left


class Table(NamedTuple):
    title: str
    cells: pd.DataFrame
    notes: tuple[str, ...] = ()


def table(title: str, rows: Iterable[Row], notes: Iterable[str] = ()) -> Table:
    cells = pd.DataFrame([{name: text.printable(str(cell)) for name, cell in row.items()} for row in rows])
    return Table(text.printable(title), cells, tuple(map(text.printable, notes)))


def scaled(entries: pd.DataFrame, metrics: Iterable[str], digits: int = 4) -> Format:
    decimals = text.decimals_for(entries[list(metrics)].to_numpy(float).ravel(), digits)
    return functools.partial(text.number, decimals=decimals)


def spread(value: float, low: float, high: float, show: Format) -> str:
    is_whole = all(map(math.isfinite, (value, low, high)))
    return f"{show(value)} ({show(low)} to {show(high)})" if is_whole else show(value)


def _estimate(entry: Row, metric: str, show: Format) -> str:
    return spread(entry[metric], entry[f"{metric}_low"], entry[f"{metric}_high"], show)


def _chance(pair: Row) -> str:
    cell = spread(pair["probability"], pair["low"], pair["high"], functools.partial(text.number, decimals=2))
    return f"{cell} (too few seeds)" if math.isnan(pair["low"]) and cell != text.MISSING else cell


def _count(found: int, seeds: int, is_decided: bool) -> str:
    return f"{found} of {seeds}" if is_decided else f"at least {found} of {seeds}" if found else "unknown"


def _collapses(entry: Row, column: str = "collapses") -> str:
    return _count(entry[f"{column}_found"], entry["seeds"], not math.isnan(entry[column]))


def title(board: Board) -> str:
    if board.protocol is None:
        return board.name
    return f"{board.name}, version {board.protocol.version}{' (draft)' * (board.protocol.version == 0)}"


def main_table(board: Board, with_baseline: bool = True) -> Table:
    entries, show = board.entries, scaled(board.entries, RETURNS)
    pairs = board.pairs[board.pairs["over"] == (board.baseline if with_baseline else None)]
    chances = {pair["entry"]: pair for pair in pairs.to_dict("records")}
    rows = []
    for entry in entries.to_dict("records"):
        is_provisional = entry["standing"] == "provisional"
        row: Row = {}
        if board.protocol:
            rank = "-" if entry["standing"] == "unranked" else f"{entry['rank']}{'*' * is_provisional}"
            row["Rank"] = f"{rank} (open)" if entry["division"] == "open" else rank
        row["Entry"] = entry["entry"]
        row |= {metric.capitalize(): _estimate(entry, metric, show) for metric in RETURNS}
        if board.rule:
            row["Collapses"] = _collapses(entry)
        if chances:
            row[f"P(beats {board.baseline})"] = _chance(chances[entry["entry"]]) if entry["entry"] in chances else "-"
        row["Seeds"] = f"{entry['seeds']} of {entry['seeds_due']}" if is_provisional else entry["seeds"]
        rows.append(row)

    scores = "Returns are the IQM" if board.quantity == RETURN else f"Scores are the IQM of the {board.quantity}"
    legend = f"{scores} across seeds, with its 95% interval."
    if board.protocol and entries.dropna(subset="rank").duplicated(["division", "rank"]).any():
        legend += " A rank is one plus the number of entries that beat this one beyond chance, so it may be shared."
    if (entries["standing"] == "provisional").any():
        legend += " A rank with * is provisional: not all seeds have run."
    if (entries["division"] == "open").any():
        legend += " The open division is ranked apart from the rules, which share the reference learner."
    if not board.rule:
        legend += " Collapses are counted when --collapse-drop and --collapse-steps give the rule."
    return table(title(board), rows, [legend, *_no_overlap(pairs), *_notes(board)])


def _notes(board: Board) -> list[str]:
    """Each note once, after the entries that it concerns."""
    concerned: dict[str, list[str]] = {}
    for name, notes in zip(board.entries["entry"], board.entries["notes"], strict=True):
        for note in (*_tuning_note(board, name), *notes):
            concerned.setdefault(note, []).append(name)
    return [f"{', '.join(names)}: {note}." for note, names in concerned.items()]


def _tuning_note(board: Board, entry: str) -> list[str]:
    """Unequal tuning can decide a ranking, so once one entry declares a budget, each one's is stated."""
    if board.protocol is None or not any(board.tuning_budgets.values()):
        return []
    if (budget := board.tuning_budgets[entry]) is None:
        return ["no tuning declared"]
    search = f"best of {budget.settings:,} on {budget.seeds:,} tuning seed{'s' * (budget.seeds > 1)}"
    is_inherited = budget.protocol != board.protocol.name
    return [f"settings inherited from {budget.protocol} ({search})" if is_inherited else f"tuned here ({search})"]


def quartile_table(board: Board) -> Table:
    show = scaled(board.entries, RETURNS)

    def between(entry: Row, metric: str) -> str:
        low, high = entry[f"{metric}_q25"], entry[f"{metric}_q75"]
        return f"{show(low)} to {show(high)}" if entry["seeds"] > 1 and not math.isnan(low) else text.MISSING

    rows = [
        {
            "Entry": entry["entry"],
            **{metric.capitalize(): between(entry, metric) for metric in RETURNS},
            "Step of the peak (IQM)": _estimate(entry, "peak_step", text.steps),
        }
        for entry in board.entries.to_dict("records")
    ]
    return table("Quartiles across seeds", rows)


def task_table(board: Board) -> Table | None:
    if board.protocol is None:
        return None
    show = scaled(board.entries, TASK_COLUMNS, digits=3)
    columns = {metric: (label, show) for metric, label in TASK_COLUMNS.items()}
    columns["recovery_steps"] = ("Steps to recover", text.steps)
    present = {metric: column for metric, column in columns.items() if board.entries[metric].notna().any()}
    rows = [
        {"Entry": entry["entry"]} | {label: _estimate(entry, metric, form) for metric, (label, form) in present.items()}
        for entry in board.entries.to_dict("records")
    ]
    unit = "reward per step" if board.quantity == RETURN else "online accuracy"
    return table(f"Tasks, in {unit}", rows, _stopped(board)) if present else None


def reset_table(board: Board) -> Table | None:
    if not board.has_resets:
        return None
    entries = board.entries[board.entries["resets"] > 0]
    show = scaled(entries, ["reset_dip"], digits=3)
    rows = [
        {
            "Entry": entry["entry"],
            "Dip": _estimate(entry, "reset_dip", show),
            "Resets measured": f"{entry['resets_measured']} of {entry['resets']}",
        }
        for entry in entries.to_dict("records")
    ]
    notes = ["The reward per step just before a reset less that just after, averaged over a seed's resets."]
    if (entries["resets_measured"] < entries["resets"]).any():
        notes.append("A reset next to a change of the world, another reset or an end of the run is not measured.")
    return table("Dip after a reset, in reward per step", rows, [*notes, *_stopped(board)])


def _stopped(board: Board) -> list[str]:
    note = "A seed that stopped counts as the worst; a figure or interval that this reaches is left out."
    return [note] if (board.seeds["status"] != "complete").any() else []


def collapse_table(board: Board) -> Table | None:
    if board.rule is None:
        return None
    paper_rule = board.protocol.scoring.paper_collapse if board.protocol else None
    depths: dict[str, Row] = {}
    for point in board.thresholds[board.thresholds["depth"] != 1].to_dict("records"):
        count = f"{point['collapses']}{'+' * bool(point['undecided'])}"
        depths.setdefault(point["entry"], {})[f"Drop x{point['depth']:g}"] = count
    rows = []
    for entry in board.entries.to_dict("records"):
        low, high = entry["collapses_low"], entry["collapses_high"]
        row = {
            "Entry": entry["entry"],
            "Collapses": _collapses(entry),
            "Rate (95%)": text.MISSING if math.isnan(low) else f"{low:.0%} to {high:.0%}",
            **depths[entry["entry"]],
            **({"Paper's rule": _collapses(entry, "paper_collapses")} if paper_rule else {}),
            "Onsets": listed(map(text.steps, entry["collapse_onsets"]), most=15) or "-",
        }
        rows.append(row)
    standing_still = board.protocol.scoring.standing_still if board.protocol else 0.0
    notes = [f"A collapse is a curve {describe(board.rule, standing_still)}."]
    notes += [f"By the paper's rule it is {describe(paper_rule, standing_still)}."] if paper_rule else []
    notes += ["A count with + is a lower bound."] if board.thresholds["undecided"].any() else []
    return table("Collapses", rows, notes)


def improvement_table(pairs: pd.DataFrame, quantity: str = RETURN) -> Table | None:
    rows = [
        {"Entry": pair["entry"], "Over": pair["over"], "Probability": _chance(pair)}
        for pair in pairs.to_dict("records")
    ]
    note = f"The chance that a seed of the entry has a higher average {quantity} than a seed of the other"
    note += " (95% interval)."
    return table("Probability of improvement", rows, [note, *_no_overlap(pairs)]) if rows else None


def _no_overlap(pairs: pd.DataFrame) -> list[str]:
    note = "A probability's interval has no width when the seeds do not overlap. That is not certainty."
    return [note] if (pairs["low"] == pairs["high"]).any() else []


def neighbour_pairs(board: Board) -> pd.DataFrame:
    """Each entry over the next one in the table."""
    order = board.entries["entry"]
    return pd.DataFrame({"entry": order, "over": order.shift(-1, fill_value="")}).merge(board.pairs)


def all_tables(board: Board) -> list[Table]:
    tables = [main_table(board), quartile_table(board), improvement_table(neighbour_pairs(board), board.quantity)]
    return [
        each for each in (*tables, collapse_table(board), task_table(board), reset_table(board)) if each is not None
    ]
