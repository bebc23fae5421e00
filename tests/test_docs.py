"""The manual's Python and commands run, print what the manual says, and its generated pages are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from conftest import need
from test_extensions import nothing_stays_registered  # noqa: F401 (a fixture)

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOWNLOADS = re.compile(
    r"hf:|transformer|train chat|multi30k|flickr8k|captioning|captions|summarization|continuation|bottom-up|abstractor"
    r"|runs/translation|translation (?!'?data=)|textgym compare (titles|stability|scitldr)"
)
SENTENCES = "".join(f"The film number {number} was a success .\n" for number in range(150))
TEXT_FILES = "novel.txt openings.txt outputs.txt first.txt second.txt references.txt train.de train.en"
FILES = dict.fromkeys(TEXT_FILES.split(), SENTENCES) | {
    "pairs.csv": "de,en\n" + "".join(f"eins {number},one {number}\n" for number in range(150)),
    "rewards.py": "def mine(completion):\n    return len(completion.words) == 7\n",
    "design.yaml": "reward: [validity, length]\n",
}


def _is_pretrained(code):
    return "hf:" in code or "from_pretrained" in code


def shortened(code):
    """With its long training cut short."""
    code = re.sub(r"learn\((\d+_000|updates=\d+)\)", "learn(1)", code)
    return code.replace("batch_size=32", "batch_size=4, max_length=2") if _is_pretrained(code) else code


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
@pytest.mark.filterwarnings("ignore:In the data")
def test_a_pages_python_runs(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for code, output in re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", page.read_text(), re.DOTALL):
        if _is_pretrained(code):
            request.getfixturevalue("hub")
        if "stable_baselines3" in code:
            need("stable_baselines3")
        exec(shortened(code), names)
        printed = capsys.readouterr().out
        assert printed == (output or printed)


def commands_of(page):
    lines = "".join(re.findall(r"```bash\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()
    return [line for line in lines if line.startswith("textgym ") and not DOWNLOADS.search(line)]


def quickened(arguments):
    if "translation" in arguments:
        return [*arguments, "updates=1", "pretrain.updates=1", "width=16"]
    if "compare" in arguments:
        return [*arguments, "updates=1", "max_prompt_length=2", "--seeds", "1"]
    return [*arguments, "updates=1"] if "train" in arguments else arguments


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
@pytest.mark.usefixtures("few_episodes")
def test_a_pages_commands_run(page, cli, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for line in commands_of(page):
        if line.startswith("textgym lab"):
            need("fastapi")
            monkeypatch.setattr("textgym.lab.web.server.serve", lambda *_: None)  # test_lab_page.py starts it
        result = cli(*quickened(shlex.split(line, comments=True)[1:]))
        assert result.returncode == 0, f"{line}\n{result.stderr}"


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "tools/reference.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python tools/reference.py"
