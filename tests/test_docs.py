"""The examples in the manual run, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
from markdown_it import MarkdownIt

from slippery_envs.cli import main
from slippery_envs.protocols.files import read_toml
from slippery_envs.protocols.protocol import World, load_protocol
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.sweeps import SweepFile
from slippery_envs.runner.worlds import check_world

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "protocols/README.md",
    ROOT / "evaluation/README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page, language):
    fences = [token for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) if token.type == "fence"]
    return [token for token in fences if token.info.split()[:1] == [language]]


def commands(page, language):
    lines = "".join(block.content for block in blocks(page, language))
    return [shlex.split(words) for words in re.findall(r"(?:^|/)slippery (.*)", lines, re.MULTILINE)]


def with_world(text):
    """The manual shows a protocol's first table, and leaves the rest to be copied from a shipped file."""
    world = msgspec.convert(tomllib.loads(text)["world"], World)
    return msgspec.structs.replace(load_protocol("slippery-ant-small"), world=world)


def save_titled_blocks(page):
    for block in blocks(page, "python") + blocks(page, "toml"):
        if title := re.search('title="(.*)"', block.info):
            Path(title[1]).write_text(block.content, encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run(page, project, slippery):
    code = "\n".join(block.content for block in blocks(page, "python"))
    if "torch" in code or "stable_baselines3" in code:
        pytest.importorskip("stable_baselines3")
    save_titled_blocks(page)
    Path("example.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for words in commands(page, "console-check"):
        slippery(*words)


@each_page
def test_commands_parse_and_toml_files_load(page, project):
    for name, *words in commands(page, "bash"):
        assert not main.commands[name].make_context(name, words).args
    for block in blocks(page, "toml"):
        Path("example.toml").write_text(block.content, encoding="utf-8")
        if "[world]" in block.content:
            check_world(with_world(block.content))
        elif "[space]" in block.content:
            assert read_toml(Path("example.toml"), SweepFile).candidates()
        else:
            assert resolve("example.toml", load_protocol("smoke"), {}, Path()).rules


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_ci_runs_the_readmes_test_command():
    (command,) = [
        line for line in (ROOT / "README.md").read_text(encoding="utf-8").splitlines() if "bin/pytest" in line
    ]
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.slow
def test_the_tutorial_from_start_to_end_on_a_tiny_protocol(project, slippery):
    page = ROOT / "docs/tutorial.md"
    save_titled_blocks(page)
    Path("tiny.toml").rename("slippery-ant-small.toml")
    Path("sweep.toml").write_text(Path("sweep.toml").read_text().replace('small"', 'small.toml"'))
    for words in commands(page, "bash"):
        slippery(*("slippery-ant-small.toml" if word in ("smoke", "slippery-ant-small") else word for word in words))
    assert "Quiet-tuned" in Path("board/index.html").read_text(encoding="utf-8")
    assert Path("film.gif").stat().st_size
