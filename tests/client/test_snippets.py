"""The manual's Python runs, and prints what its comments say."""

import re

import pytest

from tests.support.server import ROOT


@pytest.mark.parametrize("page", ["python.md", "tutorial.md"])
def test_a_pages_python_runs(page, server, remote, tmp_path, monkeypatch):
    script = "".join(re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    printed, before = [], remote.aliases()
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    exec(script.replace("http://localhost:8000", server.url), names)
    for alias in remote.aliases():
        if alias not in before:
            remote.delete_alias(alias.alias)
    promised = re.findall(r"print\(.*?(?:  # (.*))?$", script, re.MULTILINE)
    assert printed == [text or actual for text, actual in zip(promised, printed, strict=True)] != []
