"""The manual's examples work, its links lead somewhere, and it leaves nothing out.

A code block whose first line is a comment with a file's name, such as `# my_steps.py`, is also
saved under that name, for the page's other blocks to use.
"""

import re
import subprocess
import sys
import tomllib
from argparse import _SubParsersAction
from inspect import signature
from pathlib import Path

import pytest
from project_helper import desk  # noqa: F401

import headrace as hr
from headrace.cli.arguments import parser
from headrace.config.file import _OPTIONS
from headrace.engine.accounts import JobStatus, Story
from headrace.engine.session import Session
from headrace.engine.verify import Drift

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
# The examples of the other pages need a server, so the tests of that server run them.
SERVERLESS = [page for page in PAGES if page.count("/") < 2 and page != "docs/bulk.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return [code for fence, code in BLOCK.findall(read(page)) if fence == language]


@pytest.fixture
def workplace(desk, page, monkeypatch):  # noqa: F811
    desk.write("docs/refunds.txt", "A refund takes thirty days. Gift cards cannot be refunded.")
    desk.write("docs/travel.md", "# Travel\n\nBook trains a week ahead.")
    desk.write("docs/team/holidays.txt", "Everybody has twenty-five days of holiday.")
    for _, code in BLOCK.findall(read(page)):
        if named := re.match(r"# (\w+\.(py|toml))\n", code):
            desk.write(named[1], code)
    for variable in re.findall(r"\$\{(\w+)\}", read(page)):
        monkeypatch.setenv(variable, "an-example-value")
    monkeypatch.setenv("HEADRACE_STATE", str(desk / ".headrace"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return desk


@pytest.mark.parametrize("page", [page for page in SERVERLESS if blocks(page, "python")])
def test_python_examples_run(page, workplace):
    commands = [[workplace.write("page.py", "\n".join(blocks(page, "python")))]]
    if any(workplace.path.glob("test_*.py")):
        commands.append(["-m", "pytest"])
    for command in commands:
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_configurations_load(page, workplace):
    for code in blocks(page, "toml"):
        if code.startswith("# pyproject.toml"):
            assert "project" in tomllib.loads(code)
            continue
        project = hr.Project(workplace.write("example.toml", code))
        assert project.jobs(), code
        for name in project.file.outputs:
            project.file.output(name)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(target)), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, link


def commands(command):
    yield command
    for action in command._actions:
        if isinstance(action, _SubParsersAction):
            for below in action.choices.values():
                yield from commands(below)


def options(command):
    return {name for action in command._actions for name in action.option_strings} - {"-h"}


def test_every_command_and_option_is_documented():
    introduction, *sections = read("docs/commands.md").split("\n## ")
    by_command = {section.split()[0]: section for section in sections}
    root, *others = commands(parser())
    assert [option for option in options(root) if option not in introduction] == []
    for command in others:
        section = by_command[command.prog.split()[1]]
        wanted = {command.prog, *options(command) - options(root)}
        assert [word for word in wanted if word not in section] == []


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        *(("commands", kind.__struct_fields__) for kind in (hr.Report, JobStatus, Story, Drift)),
        ("configuration", [*_OPTIONS, *hr.Retries.__struct_fields__, *hr.Limits.__struct_fields__]),
        ("configuration", [*signature(hr.Files.__init__).parameters][1:]),
        ("plugins", [*public(hr.Source), *public(hr.Step), *public(hr.Output)]),
        ("plugins", [*hr.Ref.__struct_fields__, *hr.Document.__struct_fields__]),
        ("python", [*public(hr.Ledger), *public(Session)]),
    ],
)
def test_every_key_and_method_is_documented(page, names):
    text = read(f"docs/{page}.md")
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", text)] == []


def test_example_plugins_are_short():
    assert max(code.count("\n") for code in blocks("docs/plugins.md", "python")) < 30
