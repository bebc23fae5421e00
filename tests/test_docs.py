"""The manual's Python runs, and prints what the manual says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


def shortened(code):
    """With its long training cut short."""
    code = re.sub(r"learn\(\d+_000\)", "learn(1)", code)
    return (
        code.replace("batch_size=32", "batch_size=4, max_length=2").replace("updates=20", "updates=1")
        if "hf:" in code
        else code
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:In the data")
def test_a_pages_python_runs(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for code, output in re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", page.read_text(), re.DOTALL):
        if "hf:" in code:
            request.getfixturevalue("hub")
        exec(shortened(code), names)
        printed = capsys.readouterr().out
        assert printed == (output or printed)
