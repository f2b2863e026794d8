"""The results that the manual quotes are those of the records, and the commands beside them can be run."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from slippery_envs import evaluation
from slippery_envs.cli import main
from slippery_envs.protocols.protocol import load_protocol
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.settings import parse_settings
from tests.test_docs import ROOT

CLAIMS = ROOT / "docs/claims.md"
INTERVAL = re.compile(r"-?[\d,.]+ \(-?[\d,.]+ to -?[\d,.]+\)|\d+% to \d+%")
CHANCE = re.compile(r"P\(`([\w-]+)` beats `([\w-]+)`\) is ([\d.]+) \(([\d.]+) to ([\d.]+)\)")


@pytest.mark.parametrize("page", [CLAIMS, ROOT / "README.md"], ids=lambda page: page.name)
def test_each_quoted_interval_follows_from_the_records(page, capsys):
    """`slippery leaderboard --check` ties the tables to the records."""
    if page == CLAIMS:
        runpy.run_path(ROOT / "scripts/network_table.py")
    tables = [path.read_text(encoding="utf-8") for path in ROOT.glob("leaderboard/*/table.md")]
    quoted = set(INTERVAL.findall(CHANCE.sub("", page.read_text(encoding="utf-8"))))
    assert quoted
    assert quoted <= set(INTERVAL.findall("".join([*tables, capsys.readouterr().out])))


def test_each_quoted_probability_is_that_of_its_pair_under_the_protocol_of_its_row():
    rows = CLAIMS.read_text(encoding="utf-8").splitlines()
    quoted = [(row, *chance) for row in rows for chance in CHANCE.findall(row)]
    assert quoted
    for row, entry, over, *figures in quoted:
        protocol = re.search(r"\| `(\S+)[^|]*\|$", row)[1]
        table = json.loads((ROOT / "leaderboard" / protocol / "table.json").read_text(encoding="utf-8"))
        pair = table["entries"][entry]["improvement"][over]
        assert list(map(float, figures)) == pytest.approx([pair["probability"], *pair["ci"]], abs=0.00501)


def test_the_table_of_sweeps_is_that_of_the_records():
    scores = evaluation.entry_scores(evaluation.seed_scores(list(ROOT.glob("evaluation/runs/*-ant-small+tuning"))))
    recorded = [
        (
            re.search(r"learning_rate=([\d.]+)", row.entry)[1],
            f"{row.average:,.0f}",
            f"{row.final:,.0f}",
            f"{row.collapses}",
        )
        for row in scores.itertuples()
        if row.seeds == 2  # a sweep under way is not in the table
    ]
    page = (ROOT / "evaluation/README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\| (0\.\d+) \|[^|]*\| (\S+) \| (\S+) \| (\d) \|", page)) == sorted(recorded)


def test_each_command_names_a_protocol_entries_and_settings_that_exist():
    rows = re.findall(r"\| (`[^|]*`) \|$", CLAIMS.read_text(encoding="utf-8"), re.MULTILINE)
    commands = [shlex.split(words) for row in rows for words in re.findall("`(.*?)`", row)]
    assert len(commands) > 10
    for words in commands:
        given = main.commands["run"].make_context("run", words).params
        for entry in given["entries"]:
            assert resolve(entry, load_protocol(given["protocol"]), parse_settings(given["assignments"]), Path())
