"""The `textgym` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import functools
import io
import sys
import warnings
from typing import Annotated

import typer

from textgym.cli.audit import audit
from textgym.cli.compare import compare
from textgym.cli.evaluate import evaluate
from textgym.cli.generate import generate
from textgym.cli.lab import lab
from textgym.cli.listing import list_all
from textgym.cli.output import note
from textgym.cli.play import play
from textgym.cli.plot import plot
from textgym.cli.prepare import prepare
from textgym.cli.score import score
from textgym.cli.train import train
from textgym.errors import InputError

app = typer.Typer(
    help="Text generation as reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def import_first(
    places: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="FILE.py", help="Run this file or module first, to use what it defines."),
    ] = None,
) -> None:
    if places:
        from textgym.rewards.user_code import import_extensions

        import_extensions(places)


app.command("list")(list_all)
for command in (train, generate, evaluate, score, compare, plot, prepare, lab, play, audit):
    app.command()(command)


def main() -> None:
    note_once = functools.cache(note)
    warnings.showwarning = lambda message, *_, **__: note_once(f"Note: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a word's letters
    try:
        app(prog_name="textgym")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(2)
