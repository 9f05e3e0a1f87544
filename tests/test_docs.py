"""The documentation names only commands, options, settings and pages that exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from kgebert.cli import app
from kgebert.settings import load_settings, parse_overrides

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL_BLOCKS = "\n".join(
    block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
)
COMMANDS = re.findall(r"(?:^\./run|(?:^| )kgebert) (?!demo|test)(.*)", SHELL_BLOCKS.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize("line", COMMANDS)
def test_documented_command_parses(line):
    command = typer.main.get_command(app)
    arguments = shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    parameters = command.make_context("kgebert", arguments).params
    load_settings(parameters["config"], parse_overrides(parameters["assignments"] or []))
    assert all((ROOT / path).exists() for path in re.findall(r"presets/\S+", line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_demo_question_names_a_book_absent_from_the_training_set():
    (book,) = re.findall(r'question=".* the author of (.*) born\?"', (ROOT / "run").read_text())
    data = load_settings("demo-graph").data
    assert f"{book}\twritten_by" in Path(data.triples[0]).read_text()
    assert book not in Path(data.train[0]).read_text()
