import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import headrace as hr

MANUAL = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", hr.__all__)
def test_a_public_name_imports_and_is_documented(name):
    assert getattr(hr, name).__doc__
    assert re.search(rf"`(hr\.)?{name}\b", MANUAL)


def test_programs_and_type_checkers_see_the_same_names():
    tree = ast.parse(Path(hr.__file__).read_text(encoding="utf-8"))
    imported = {
        alias.name: node.module.removeprefix("headrace.")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("headrace.")
        for alias in node.names
    }
    assert imported == hr._MODULES
    assert sorted(imported) == sorted(hr.__all__)


def test_importing_the_package_loads_nothing_else():
    program = "import sys, headrace; print(*(m for m in sys.modules if m.startswith('headrace')))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "headrace\n"
