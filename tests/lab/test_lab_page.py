"""`textgym lab` as a real server, through HTTP and in headless Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from conftest import skip_outside_ci
from helpers import SENTENCES
from playwright.sync_api import expect, sync_playwright

from textgym.lab import Design, Lab
from textgym.storage.run_files import read_metrics

expect.set_options(timeout=90_000)
MINE = '''
from pathlib import Path
from textgym.rewards import Term

def cats(completion):
    return completion.words.count("cat")

class Listed(Term):
    word: str = "cat"
    """The word to count."""
    file: Path | None = None

    def score(self, completion):
        return completion.words.count(self.word)
'''
ASKED = {"env": SENTENCES, "policy": "wikitext2"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "mine.py").write_text(MINE)
    (folder / "other.py").write_text("open('ran', 'w')\ndef other(completion): return 0")
    rewards = "--reward", "mine.py:cats", "--reward", "{name: 'mine.py:Listed', weight: 0}"
    command = [sys.executable, "-m", "textgym", "lab", "--port", "0", *rewards]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=folder) as process:
        address = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())
        with httpx.Client(base_url=address[0], trust_env=False, timeout=90) as http:
            yield SimpleNamespace(url=address[0], port=int(address[1]), folder=folder, http=http)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (0, "")


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        skip_outside_ci("chromium is not on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_tab(browser, server):
    """Tabs of one browser profile. None may fail or ask another address."""
    context, faults = browser.new_context(), []
    context.on("request", lambda asked: asked.url.startswith((server.url, "blob:")) or faults.append(asked.url))

    def opened():
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.goto(server.url)
        expect(page.locator("#sentence-A .suggestions button")).to_have_count(8)
        return page

    yield opened
    context.close()
    assert not faults


def total(page, letter="A"):
    return page.locator(f"#sentence-{letter} .totals strong")


def test_typing_shows_each_words_reward_and_markup_stays_text(open_tab):
    page = open_tab()
    page.fill("#text-A", "was a cat cat zorbly.")
    page.fill("#text-B", "<unk> <script>alert(1)</script>")
    page.fill("#prompt", "<img src=x onerror=alert(1)>")
    page.fill("#reference", "<b>was</b> a cat")
    expect(total(page)).to_have_text("−0.500")  # 2 cats, an unknown word, a repeat, and 6 words of 20
    expect(page.locator("#sentence-A .word.unknown")).to_have_text("zorbly−1.00")
    expect(page.locator("#sentence-B .words")).to_contain_text(re.compile("<unk>.*<.*script.*>"))
    expect(page.locator("#sentence-A .plan tbody tr")).to_have_count(6)
    assert page.locator("main script, main img, .plan b").count() == 0


def test_the_heat_map_shades_a_pair_by_what_it_earns(open_tab):
    page = open_tab()
    page.fill("#reference", "was released in Japan")
    page.fill("#text-A", "was released in Europe")
    cells = page.locator("#sentence-A .plan tbody td")
    expect(cells).to_have_count(16)
    shades = cells.evaluate_all("(all) => all.map((cell) => parseFloat(cell.style.getPropertyValue('--strength')))")
    assert shades[0] == 100 > shades[15] > shades[1] == 0


def test_the_keyboard_plays_words_and_moves_the_preview_and_the_audit(open_tab):
    page = open_tab()
    page.fill("#prompt", "It is in the United")
    expect(page.locator("#sentence-A .suggestions button").first).to_contain_text("States")
    page.focus("#text-A")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#sentence-A .word").first).to_have_text("States")
    expect(page.locator("#sentence-A .suggestions button").first).to_be_focused()

    expect(page.locator("#frontier .scatterlayer .trace")).to_have_count(3)
    page.select_option("#new-term", "short")
    page.press("#add-term", "Enter")
    page.keyboard.press("End")
    expect(page.get_by_label("short weight", exact=True)).to_have_value("4")
    page.press("#beta-slider", "Home")
    expect(page.locator("#shifts")).to_contain_text("Too few samples to tell")
    page.press("#shifts button", "Enter")
    expect(page.locator("#shift-length")).to_be_visible()
    expect(page.locator(".exploit", has_text="A lone stop")).to_contain_text("paid by short")


def test_an_export_reproduces_the_screen_and_loads_in_another_tab(open_tab, server, tmp_path, monkeypatch, capsys):
    page, other = open_tab(), open_tab()
    page.get_by_label("length settings").click()
    page.get_by_label("length min").fill("8")
    page.get_by_label("repetition pay").select_option("each_step")
    page.fill("#beta", "0.7")
    page.fill("#text-A", "was a a cat")
    expect(total(page)).to_have_text("−0.300")
    page.click("#export")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "design.yaml")

    monkeypatch.chdir(server.folder)
    exec(page.text_content("#python"), {})
    assert sum(float(line.split()[1]) for line in capsys.readouterr().out.splitlines()) == pytest.approx(-0.3)
    design = Design.load(tmp_path / "design.yaml")
    after = Lab(**design.lab_keywords()).preview(beta=design.beta).after
    expect(page.locator("#shift-reward td").nth(1)).to_have_text(f"{after['reward']:.3f}".replace("-", "−"))

    other.fill("#text-A", "was a a cat")
    expect(total(other)).to_have_text("−0.700")
    other.set_input_files("#load-file", tmp_path / "design.yaml")
    expect(total(other)).to_have_text("−0.300")
    other.reload()
    expect(other.locator("#shift-reward")).to_have_text(page.text_content("#shift-reward"))


def test_saved_code_is_reloaded_and_its_errors_show(open_tab, server):
    page, file = open_tab(), server.folder / "mine.py"
    page.fill("#text-A", "cat")
    expect(total(page)).to_have_text("−0.900")
    for body, shown in [("1 / 0", "ZeroDivisionError"), ("(", "SyntaxError"), ("exit()", "SystemExit")]:
        file.write_text(MINE.replace('completion.words.count("cat")', body))
        expect(page.locator("#sentence-A .error")).to_contain_text(shown)
    file.write_text(MINE.replace('completion.words.count("cat")', "__import__('time').sleep(999)"))
    expect(page.locator("#sentence-A")).to_have_attribute("aria-busy", "true")
    file.write_text(MINE.replace('count("cat")', 'count("cat") * 5'))
    expect(total(page)).to_have_text("+3.100")
    file.write_text(MINE)
    expect(total(page)).to_have_text("−0.900")


def test_training_draws_stops_saves_and_is_one_tabs_own(open_tab, server):
    page, other = open_tab(), open_tab()
    page.fill("#updates", "5000")
    page.click("#train")
    expect(page.locator("#progress")).to_contain_text(re.compile("update [1-9]"))
    expect(page.locator("#samples li")).to_have_count(5)
    expect(page.locator("#path .scatterlayer .trace")).to_have_count(2)
    page.fill("#text-A", "cat")
    expect(total(page)).to_have_text("−0.900")
    expect(other.locator("#train")).to_have_text("Train")

    page.reload()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#progress")).to_contain_text(re.compile("stopped.*runs/lab"))
    assert f"update {len(read_metrics(server.folder / 'runs/lab'))}:" in page.text_content("#progress")
    other.select_option("#policy", "runs/lab")
    other.select_option("#env", "textgym/Reverse-v0")
    other.select_option("#env", "textgym/PositiveSentence-v0")
    expect(other.locator(".term strong")).to_have_text(["sentiment", "cats", "Listed"])


def test_a_narrow_page_does_not_scroll_sideways(open_tab):
    page = open_tab()
    page.set_viewport_size({"width": 360, "height": 700})
    page.fill("#text-A", "x" * 200)
    expect(page.locator("#sentence-A .word.unknown")).to_be_visible()
    expect(page.locator("#frontier svg").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({}, 200),
    ],
)
def test_other_hosts_and_origins_are_refused(server, headers, status):
    assert server.http.post("api/explain", json=ASKED, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("header", "status"), [("Content-Length: 99999999999", 413), ("Transfer-Encoding: chunked", 411)]
)
def test_an_oversized_request_is_refused_before_its_body(server, header, status):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(f"POST /api/load HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        assert connection.recv(99).startswith(f"HTTP/1.1 {status}".encode())


@pytest.mark.parametrize(
    "keys",
    [
        {"terms": [{"name": "other.py:other"}]},
        {"terms": [{"name": "mine.py:Path"}]},
        {"terms": [{"name": "validity", "words": "other.py"}]},
        {"terms": [{"name": "transport", "embeddings": "other.py"}]},
        {"terms": [{"name": "mine.py:Listed", "file": "other.py"}]},
        {"policy": "../other"},
        {"env": "other.py"},
    ],
)
def test_the_browser_names_no_code_and_no_file(server, keys):
    for route in ("explain", "preview", "audit", "export"):
        assert re.search("not given|cannot set", server.http.post(f"api/{route}", json=ASKED | keys).json()["error"])
    assert not (server.folder / "ran").exists()


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("reward: other.py:other", "not given the reward"),
        (f"env: {{id: {SENTENCES}, data: other.py}}", "env is not one"),
        (f"env: {SENTENCES}\npolicy: other.py", "not given the policy"),
        ("a: &a [1]\nreward: [*a, *a]", "aliases"),
        ("reward: {name: short, decy: 1}", "Did you mean 'decay'"),
        ("reward: [", "not valid YAML"),
        ("", "holds no reward"),
    ],
)
def test_a_loaded_file_names_no_code_and_no_file(server, yaml, message):
    assert message in server.http.post("api/load", json={"yaml": yaml}).json()["error"]


def test_forms_come_from_the_schema(server):
    forms = server.http.post("api/open", json=ASKED).json()["forms"]
    assert forms["mine.py:Listed"]["fields"]["word"].items() >= {"kind": "text", "help": "The word to count."}.items()
    assert forms["repetition"]["fields"]["order"].items() >= {"kind": "integer", "min": 1, "max": 16}.items()
    assert forms["transport"]["fields"]["embeddings"]["kind"] == "fixed"


def test_a_port_in_use_is_named(server, cli):
    result = cli("lab", "--port", server.port)
    assert result.returncode == 2
    assert f"Port {server.port} cannot be used: Address already in use" in result.stderr
