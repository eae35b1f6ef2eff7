import re

import pytest

from tests import ROOT

PAGES = {
    path.name: path for path in [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.parametrize("name", PAGES)
def test_examples_run_and_links_lead_somewhere(name):
    text = PAGES[name].read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    exec(compile(code, name, "exec"), {"__name__": __name__})
    links = re.findall(r"\]\(([\w/.-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
