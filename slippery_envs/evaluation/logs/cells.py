"""A delimited text file as cells under a header, and cells as numbers."""

import csv
import io
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from bs4.dammit import UnicodeDammit

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.logs.options import read_bytes

SEPARATORS = ",\t;|"
HEADER_WITHIN = 100  # lines
BLANK = ["", "na", "n/a", "#n/a", "null", "none", "-"]
MARKS = {".": ",", ",": "."}  # each decimal mark, and the mark that groups thousands beside it


class Sheet(NamedTuple):
    path: Path
    above: list[str]  # the lines above the header
    header: list[str]
    cells: pd.DataFrame  # text, by line number and column position
    separator: str

    @property
    def where(self) -> str:
        return f"{self.path}, line {len(self.above) + 1}"


def read_sheet(path: Path, fitness: Callable[[list[str]], int]) -> Sheet:
    """The header is the line, and the separator the one, whose cells `fitness` likes best."""
    text = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise SlipperyError(f"{path}: not a text table. Save it as CSV or TSV.")
    lines = io.StringIO(unicodedata.normalize("NFC", text), newline=None).readlines()
    try:
        splits = [
            (number, separator, _stripped(next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
            for (number, line), separator in itertools.product(enumerate(lines[:HEADER_WITHIN]), SEPARATORS)
            if line.strip()
        ]
        if not splits:
            raise SlipperyError(f"{path}: the file is empty")
        start, separator, header = max(splits, key=lambda split: (fitness(split[2]), sum(map(bool, split[2]))))
        rows = _rows(path, lines, start, separator, header)
    except csv.Error as error:
        raise SlipperyError(f"{path}: {error}") from None
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=range(len(header)), dtype=object)
    return Sheet(path, lines[:start], header, cells, separator)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _rows(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> dict[int, list[str]]:
    named = max((index + 1 for index, name in enumerate(header) if name), default=0)
    reader, rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True), {}
    number = start + 2
    for row in map(_stripped, reader):
        is_comment = bool(row) and row[0].startswith("#") and (len(row) < named or row[0].startswith("#{"))
        if any(row) and row != header and not is_comment:
            if len(row) < named or any(row[len(header) :]):
                raise SlipperyError(
                    f"{path}, line {number}: the header in line {start + 1} has {len(header)} cells, and this line "
                    f"{len(row)}. Mend or remove it."
                )
            rows[number] = (row + [""] * len(header))[: len(header)]
        number = start + 2 + reader.line_num
    return rows


def numbers(sheet: Sheet, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
    """These columns as floats, all by one decimal mark. Blank cells are absent, and so NaN."""
    cells = sheet.cells[list(dict.fromkeys(positions))].stack().str.lower().str.replace("\N{MINUS SIGN}", "-")
    cells = cells[~cells.isin(BLANK)]
    marks = [decimal] if decimal else list(MARKS)
    if not decimal and sheet.separator != ";" and not cells.str.contains(",", regex=False).any():
        marks = ["."]
    fits = {mark: cells.str.fullmatch(_number_pattern(mark)).astype(bool) for mark in marks}
    readings = [_parse(cells, mark) for mark in marks if fits[mark].all()]
    if not readings:
        line, position = max(fits.values(), key=pd.Series.sum).idxmin()
        value, column = sheet.cells.loc[line, position], sheet.header[position]
        raise SlipperyError(f"{sheet.path}, line {line}: {value[:50]!r} in column {column!r} is not a number")
    if len(readings) > 1 and (differs := readings[0].fillna(0) != readings[1].fillna(0)).any():
        line, position = differs.idxmax()
        raise SlipperyError(
            f"{sheet.path}, line {line}: {cells[line, position]!r} could hold a decimal mark or a thousands "
            "separator. Give --decimal . or --decimal ,"
        )
    # Infinity marks a logged value that is not finite, and keeps it apart from a blank.
    return readings[0].fillna(float("inf")).unstack().reindex(index=sheet.cells.index, columns=list(positions))


def _number_pattern(mark: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{MARKS[mark]}\s'][0-9]{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"


def _parse(cells: pd.Series, mark: str) -> pd.Series:
    return cells.str.replace(rf"[{MARKS[mark]}\s']", "", regex=True).str.replace(mark, ".").astype(float)
