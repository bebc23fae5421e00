"""`textgym lab`."""

import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from textgym.cli.arguments import EnvAndOverrides, Trust, design_of, reward_spec
from textgym.cli.output import echo
from textgym.errors import require


def lab(
    arguments: EnvAndOverrides = None,
    reward: Annotated[list[str] | None, typer.Option(help="A term to add, such as file.py:name; repeatable.")] = None,
    policy: Annotated[list[str] | None, typer.Option(help="A run folder to offer; the first is chosen.")] = None,
    design: Annotated[Path | None, typer.Option(help="Start from an exported design, or any recipe.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8642,
    browser: Annotated[bool, typer.Option(help="From a terminal, open the page.")] = True,
    trust: Trust = False,
) -> None:
    """Serve a page on this machine that shows what a reward will teach."""
    require("lab", "fastapi", "plotly", "uvicorn")
    from textgym.lab.design import env_section
    from textgym.lab.web.catalog import Catalog
    from textgym.lab.web.server import serve
    from textgym.storage.trust import trusting

    def announce(address: str) -> None:
        echo(f"The lab is at {address}  Ctrl-C ends it.")
        if browser and sys.stdout.isatty():
            webbrowser.open(address)

    start = design_of(design, arguments, policy=policy[0] if policy else None)
    catalog = Catalog(start, policy or [], list(map(reward_spec, reward or ())))
    for named in policy if trust and policy else ():
        env_section(None, named, {})
    with trusting(False):  # --trust is for the runs that the command names, not for all that the page offers
        serve(catalog, port, announce)
