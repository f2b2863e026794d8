"""Tables and figures: names stay text, and plots show the numbers that they were given."""

import csv
import json
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.legend import Legend

from slippery_envs import evaluation
from slippery_envs.errors import SlipperyError
from slippery_envs.leaderboard import figures
from slippery_envs.leaderboard.board import boards
from slippery_envs.leaderboard.build import build
from slippery_envs.leaderboard.figures.plates import board_plates, profile_plate
from slippery_envs.leaderboard.outputs import outputs
from slippery_envs.leaderboard.page import reproduce_command
from slippery_envs.leaderboard.settings import ablations
from slippery_envs.leaderboard.tables import main_table
from slippery_envs.leaderboard.text import printable
from slippery_envs.protocols.entry import Component, Entry
from slippery_envs.protocols.record import read_record
from tests.evaluation.invented import SMOKE, TINY, replace, slippery, write_entry, write_record


def test_names_stay_text_in_markdown(site, awkward_names):
    html = MarkdownIt("commonmark").enable("table").render((site / "tiny/table.md").read_text())
    page = ElementTree.fromstring(f"<body>{html}</body>")
    names = [row[1].text for row in page.find("table/tbody")]
    assert set(names) == {"adam", "fresh", *map(printable, awkward_names)}


def test_names_stay_text_in_csv_json_and_the_terminal(site, awkward_names):
    for name in ("table", "seeds", "curves"):
        names = {row["entry"] for row in csv.DictReader((site / f"tiny/{name}.csv").read_text().splitlines())}
        assert {"'=1+1", "a|b", "50%_x"} <= names
    assert set(awkward_names) <= set(json.loads((site / "tiny/table.json").read_text())["entries"])
    assert printable(awkward_names[-1]) in slippery("score", site / "runs/tiny").stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_line(site, tmp_path):
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(document % (site / "tiny/table.tex").read_text())
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
    assert b"Overfull" not in result.stdout


@pytest.mark.parametrize("names", [("sac", "adam", "adam-tuned"), ("adam-tuned", "adam"), ("sac", "adam"), ("sac",)])
def test_the_table_gives_the_chance_of_beating_the_strongest_baseline(tmp_path, names):
    for place, name in enumerate(["worst", *names]):
        write_entry(tmp_path, name, [100 * place + seed for seed in range(5)])
    (board,) = boards(evaluation.load_runs(tmp_path))
    chances = main_table(board).cells[f"P(beats {names[-1]})"].tolist()
    assert chances == ["-", *["0.00 (0.00 to 0.00)"] * len(names)]


def test_one_lucky_seed_does_not_make_a_baseline(tmp_path):
    write_entry(tmp_path, "adam", [100 + seed for seed in range(5)])
    write_entry(tmp_path, "adam-tuned", [200])
    (board,) = boards(evaluation.load_runs(tmp_path))
    assert board.baseline == "adam"


def test_profiles_leave_out_a_protocol_that_has_other_entries(tmp_path):
    for protocol, names in {"one": "abcd", "two": "ab", "apart": "xyz"}.items():
        for name in names:
            write_entry(tmp_path, name, [100 + seed for seed in range(5)], replace(TINY, name=protocol))
    plate = profile_plate(boards(evaluation.load_runs(tmp_path)), figures.entry_styles("ab"))
    assert set(plate.data["entry"]) == {"a", "b"}


def test_the_command_to_reproduce_is_one_command(tmp_path):
    entry = Entry("x", command="'my rule.py:Rule' --set a=$(id); echo")
    command = reproduce_command(read_record(write_record(tmp_path, entry, 0, 1, SMOKE)).header, [0, 1, 2])
    assert command == "slippery run smoke 'my rule.py:Rule' --set 'a=$(id);' echo --seeds 0-2"
    assert shlex.split(command)[3] == "my rule.py:Rule"


def test_every_kind_of_figure_is_drawn(site):
    kinds = ["ablation-1", "collapses", "curves", "diagnostics", "improvement", "intervals", "panels", "peak-final"]
    assert sorted(path.stem for path in site.glob("tiny/*.png")) == kinds
    assert all(imread(path).std() > 0.05 for path in [site / "profiles.png", *site.glob("tiny/*.png")])


def test_runs_with_nothing_to_show_still_give_a_leaderboard(tmp_path):
    one_task = replace(TINY, world=replace(TINY.world, tasks=1))
    write_record(tmp_path / "runs", "no episodes", 0, 0, one_task, episodes=0)
    write_record(tmp_path / "runs", "failed at once", 0, 0, one_task, bins=0, status="error")
    (board,) = build(tmp_path / "runs", tmp_path)
    assert board.entries["entry"].tolist() == ["failed at once", "no episodes"]
    assert "nan" not in (tmp_path / "table.md").read_text().lower()


def test_a_table_explains_its_ranks_once_they_are_shared(tmp_path):
    def shown():
        (board,) = boards(evaluation.load_runs(tmp_path))
        return board.entries["rank"].tolist(), "may be shared" in main_table(board).notes[0]

    write_entry(tmp_path, "top", [100, 101, 102, 103, 104])
    write_entry(tmp_path, "narrow", [90, 91, 92, 93, 94])
    assert shown() == ([1, 2], False)
    write_entry(tmp_path, "wide", [0, 10, 80, 150, 160])
    assert shown() == ([1, 2, 1], True)


def test_vector_figures_repeat_byte_for_byte(tmp_path):
    (board,) = boards(evaluation.load_runs(write_entry(tmp_path, "a", [1])))
    plate = next(board_plates(board, figures.entry_styles("a")))
    images = plate.render(["pdf", "svg"])
    assert images["pdf"].startswith(b"%PDF")
    assert ElementTree.fromstring(images["svg"]).tag.endswith("svg")
    assert plate.render(["pdf", "svg"]) == images


def test_plots_draw_their_numbers_into_the_given_axes(tmp_path):
    write_entry(tmp_path, "a", [[90, last] for last in (0, 10, 20, 80, 90)])
    write_entry(tmp_path, "b", [50, 51, 52, 53, 54])
    seeds, styles = evaluation.seed_scores(tmp_path), figures.entry_styles("ab")
    entries, axes = evaluation.entry_scores(seeds), iter(Figure().subplots(8))

    def marked(ax):
        lines = [line for line in ax.lines if line.get_marker() != "None" and line.get_color() == styles["a"].colour]
        return lines[0].get_xydata()[0].tolist()

    final = 110 / 3
    curves = figures.plot_curves(evaluation.curve_bands(tmp_path), next(axes))
    assert curves.lines[0].get_xydata()[-1] == pytest.approx([25_000, final])
    assert marked(figures.plot_peak_against_final(entries, next(axes))) == pytest.approx([90, final])
    assert marked(figures.plot_intervals(entries, "final", next(axes))) == pytest.approx([final, 0])
    assert marked(figures.plot_collapses(entries, next(axes))) == [60, 0]
    assert marked(figures.plot_improvement(evaluation.improvement(seeds), "b", next(axes))) == [0.62, 0]
    assert marked(figures.plot_ablation(entries, {"a": 0.1, "b": 3}, "rho", "peak", next(axes))) == [0.1, 90]
    assert figures.plot_friction(TINY, next(axes)).patches[0].get_data().values.tolist() == [0.1, 1.0] * 5
    with pytest.raises(SlipperyError, match="one protocol"):
        figures.plot_collapses(entries.assign(protocol=["x", "y"]), next(axes))


def test_thirty_entries_each_have_a_look_of_their_own():
    styles = figures.entry_styles(map(str, range(30))).values()
    assert len({style[:2] for style in styles}) == len({(style.colour, style.marker) for style in styles}) == 33


def test_the_entries_of_later_tables_take_no_colour_from_the_headline(tmp_path):
    for protocol, names in {"slippery-ant-small": ["adam", "ccbp", "redo", "regrama"], "other": "bcdefgh"}.items():
        for name in names:
            write_entry(tmp_path, name, [100], replace(TINY, name=protocol))
    figure = Figure()
    outputs(boards(evaluation.load_runs(tmp_path)), tmp_path).plates["slippery-ant-small/curves"].draw(figure)
    (legend,) = figure.findobj(Legend)
    assert len({line.get_color() for line in legend.get_lines()}) == len(legend.get_lines()) == 4


def test_an_ablation_is_three_entries_that_differ_in_one_number(tmp_path):
    def header(**changes):
        return read_record(write_record(tmp_path, Entry("x", **changes), 0, 1)).header

    headers = {f"rho={rho}": header(rules=(Component("m:R", {"rho": rho, "f": 9}),)) for rho in (1, 2, 3)}
    headers["both"] = header(rules=(Component("m:R", {"rho": 4, "f": 8}),))
    headers |= {"plain": header(), **{f"{rate}": header(learner={"learning_rate": rate}) for rate in (0.1, 0.2)}}
    assert dict(ablations(headers)) == {
        "rules.0.rho": {"rho=1": 1, "rho=2": 2, "rho=3": 3},
        "learner.learning_rate": {"0.1": 0.1, "0.2": 0.2, "plain": TINY.learner.learning_rate},
    }
