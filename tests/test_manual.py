import re

import pytest

from tests import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path
    for path in [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
}
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", PAGES)
def test_examples_run_and_print_what_they_show(name, tmp_path, monkeypatch, capsys):
    """A block of text that follows one of Python is its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": __name__}
    for block in BLOCK.finditer(PAGES[name].read_text(encoding="utf-8")):
        exec(compile(block[1], f"<{name}>", "exec"), names)
        printed = capsys.readouterr().out
        assert block[2] is None or printed.split() == block[2].split()


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\(([\w/.-]+)(?:#[\w-]+)?\)", PAGES[name].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
