"""`textgym train`."""

import contextlib
import io
import shlex
import signal
import textwrap
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textgym.cli.arguments import Trust, parse_overrides
from textgym.cli.output import echo, echo_columns, note
from textgym.storage.run_files import CONFIG_FILE, FILES_TO_RESUME, OUTPUTS_FILE, REPORT_FILE, claimed, new_run_paths
from textgym.text.conversations import as_prompt

if TYPE_CHECKING:
    from textgym.agents.policies import Policy
    from textgym.agents.training.runs import Run

_IN_THE_BAR = {
    "reward": "reward",
    "kl": "kl",
    "loss/likelihood": "loss",
    "valid/score": "valid",
    "words_per_second": "words/s",
}
_LONGEST_PROMPT = 120  # characters


def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECIPE] [KEY=VALUE]...", help="A recipe's name or YAML file, and overrides."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder; by default a new one in runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue --out, or the one unfinished run.")] = False,
    trust: Trust = False,
) -> None:
    """Train a policy. With no arguments, teach the built-in prior to write real words."""
    from textgym.agents import distributed
    from textgym.agents.training.recipes import DEFAULT_RECIPE, read_recipe, recipe_with
    from textgym.agents.training.runs import new_runs, resumed_runs
    from textgym.storage.run_choice import run_to_resume
    from textgym.storage.trust import vouch_for

    arguments = list(arguments or ())
    named = arguments.pop(0) if arguments and "=" not in arguments[0] else None
    keys, overrides = read_recipe(named or DEFAULT_RECIPE), parse_overrides(arguments)
    with distributed.joined(), contextlib.ExitStack() as stack:
        if distributed.rank:  # the first process names the folder, and speaks for all
            folder = Path()
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        else:
            if resume and not out:
                out = run_to_resume(keys["name"], any_recipe=not named, has_overrides=bool(overrides))
            folder = stack.enter_context(claimed([out] if out else new_run_paths(keys["name"])))
        folder = stack.enter_context(distributed.run_folder(folder, FILES_TO_RESUME if resume else ()))
        if resume:
            vouch_for(keys | overrides)
            runs = resumed_runs(folder, ({"name": keys["name"]} if named else {}) | overrides)
        else:
            runs = new_runs(recipe_with(named or DEFAULT_RECIPE, overrides), folder)
        try:
            _train_stages(runs, folder, quiet=distributed.rank > 0)
        except OSError:
            if (folder / CONFIG_FILE).exists():
                note(f"What was saved is whole. Mend the error below, then: {_textgym()} train --out {folder} --resume")
            raise


def _train_stages(runs: Iterator[Run], folder: Path, quiet: bool) -> None:
    for run in runs:
        with _stop_requests() as stopping:
            echo(f"Training {run.recipe.name} in {run.folder.path}: updates {run.trainer.updates} to {run.total}.")
            if run.folder.path != folder:
                echo("Keys such as pretrain.epochs=1 and pretrain.batch_size=32 change this first stage.")
            before = _show(run, run.trainer.policy, "Before")
            if quiet:
                run.train(lambda _, stopping=stopping: not stopping.is_set())  # type: ignore[misc]
            else:
                _train_with_bar(run, stopping)
        if not run.finished or stopping.is_set():
            if not quiet:
                note(
                    f"Saved at update {run.trainer.updates}. Continue with: {_textgym()} train --out {folder} --resume"
                )
            raise typer.Exit(130)
        after = _show(run, run.trainer.best_policy(), "After")
        echo_columns([("", "before", "after"), *((key, before[key], after[key]) for key in after)], indent="  ")
        echo()
    _show_report(run)
    asking = "--image FILE" if run.trainer.policy.sees_images else "--prompt TEXT"
    echo(f"Saved in {folder}. Try: {_textgym()} generate {folder} {asking}")


def _textgym() -> str:
    """The command, with any files that it was asked to import."""
    from textgym.rewards.user_code import IMPORTED

    return shlex.join(["textgym", *(word for place in IMPORTED for word in ("--import", place))])


def _show(run: Run, policy: Policy, title: str) -> dict[str, Any]:
    echo(f"\n{title}:")
    for prompt, text in run.samples(policy):
        _say_sample(prompt, text)
    echo()
    return run.trainer.task.validate(policy)[1]


def _show_report(run: Run) -> None:
    if report := run.report():
        scores, outputs = report
        echo(f"On the test split (all of it is in {run.folder.path / REPORT_FILE} and {OUTPUTS_FILE}):")
        for output in outputs[:: -(-len(outputs) // 4)]:
            _say_sample(as_prompt(output["prompt"]), output["text"])
        echo()
        start = {key: value for key, value in scores["start"].items() if not isinstance(value, str)}
        echo_columns([("", "start", "best"), *((key, start[key], scores[key]) for key in start)], indent="  ")
        echo()


def _say_sample(prompt: str, text: str) -> None:
    echo(f"  {textwrap.shorten(prompt, _LONGEST_PROMPT, placeholder=' ...')} | {' '.join(text.split())}")


def _train_with_bar(run: Run, stopping: threading.Event) -> None:
    from rich import progress
    from rich.console import Console

    console, latest = Console(stderr=True), {}
    columns = progress.BarColumn(16), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, "{task.description}", console=console, refresh_per_second=4) as bar:
        task = bar.add_task("", total=run.total, completed=run.trainer.updates)

        def after_update(metrics: dict[str, Any]) -> bool:
            latest.update({label: metrics[key] for key, label in _IN_THE_BAR.items() if key in metrics})
            if "valid/perplexity" in metrics:
                latest["valid"] = metrics["valid/perplexity"]
            summary = "  ".join(f"{key} {value:.{0 if value > 999 else 2}f}" for key, value in latest.items())
            bar.update(task, advance=1, description=summary)
            if not console.is_terminal and metrics["update"] % max(1, run.total // 20) == 0:
                note(f"{metrics['update']}/{run.total}  {summary}")
            return not stopping.is_set()

        run.train(after_update)


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM let the update finish, so that what is saved resumes exactly. A second one acts at once."""
    stopping = threading.Event()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stopping.set()
        restore()

    for number in handlers:
        signal.signal(number, request)
    try:
        yield stopping
    finally:
        restore()
