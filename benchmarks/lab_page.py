"""How soon the lab's page answers, in headless Chromium: `python benchmarks/lab.py`."""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright

SENTENCE = "was a success in the United States, and critics praised its music and its cast."
# From an input event to the first frame that is drawn after the section is up to date.
ANSWER_TIME = """async ([input, value, section]) => {
  const [field, watched] = [input, section].map((selector) => document.querySelector(selector));
  const started = performance.now();
  field.value = value;
  field.dispatchEvent(new Event("input"));
  await new Promise((done) => new MutationObserver(() => watched.ariaBusy === "false" && done())
    .observe(watched, { attributeFilter: ["aria-busy"] }));
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


@contextlib.contextmanager
def opened(browser, folder, title):
    page, started = browser.new_page(), time.perf_counter()
    caches = {"TEXTGYM_CACHE": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/kernels"}
    command = [sys.executable, "-m", "textgym", "lab", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder, env=os.environ | caches) as server:
        try:
            page.goto(server.stdout.readline().split()[4])
            for part, selector in {
                "typing": ".suggestions button",
                "preview": "#shift-reward",
                "audit": ".exploit",
            }.items():
                page.wait_for_selector(selector, timeout=120_000)
                print(f"{title}: {part} is ready after {time.perf_counter() - started:.1f} s")
            page.wait_for_selector("#frontier svg")
            yield page
        finally:
            page.close()
            server.send_signal(signal.SIGINT)


def report(page, title, field, values, section):
    times = [page.evaluate(ANSWER_TIME, [field, value, section]) for value in values]
    slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"{title}: median {statistics.median(times):.0f} ms, 95th percentile {slow:.0f} ms")


def time_answers(page, when):
    weights = [f"{0.5 + step / 10:.1f}" for step in range(30)]
    report(page, f"a key{when}", "#text-A", [SENTENCE[:end] for end in range(1, len(SENTENCE) + 1)], "#sentence-A")
    report(page, f"a slider{when}", ".term [type=range]", weights, "#preview")
    report(page, f"the audit after a slider{when}", ".term [type=range]", weights[:5], "#audit")


def main():
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with opened(browser, folder, "empty caches"):
            pass
        with opened(browser, folder, "later starts") as page:
            time_answers(page, "")
            page.click("#train")
            page.wait_for_selector("#path svg", timeout=60_000)
            time_answers(page, " while training")
    for reward in ("short", "sentiment", "rouge1", "transport"):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "textgym", "audit", reward], check=True, stdout=subprocess.DEVNULL)
        print(f"textgym audit {reward}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
