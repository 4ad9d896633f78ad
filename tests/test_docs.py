import importlib
import json
import re
from pathlib import Path

import pytest

from qrmm.events.formats.layouts import read_layout
from qrmm.events.selection import resolve_selection
from qrmm.study.description import Study
from qrmm.study.study_file import read_study_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for language, code in re.findall(r"(?s)```(python|toml)\n(.*?)```", text):
        if language == "python":
            exec(code, {})
        else:
            Path("example.toml").write_text(code)
            if "models =" in code:
                Study.parse(read_study_file("example.toml"), page)
            else:
                (read_layout if "tree =" in code else resolve_selection)("example.toml")
    for target in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("module", ["qrmm", "qrmm.circuits", "qrmm.classical.topics"])
def test_the_reference_has_every_public_name(module):
    listed = re.findall(r"`(?:qrmm\.)?(\w+)", (ROOT / "docs/api.md").read_text())
    assert set(importlib.import_module(module).__all__) <= set(listed)


def test_the_notebook_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/tour.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert capsys.readouterr().out.startswith("For sh500, ")
