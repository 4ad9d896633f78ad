import re
from pathlib import Path

import pytest

from qrmm.events.formats.layouts import read_layout
from qrmm.events.selection import resolve_selection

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
            (read_layout if "tree =" in code else resolve_selection)("example.toml")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()
