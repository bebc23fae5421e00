"""`key=value` overrides."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from textgym.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Values are YAML."""
    from textgym.settings import parse_yaml

    overrides = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"Expected key=value, not {argument!r}. --help lists the options.")
        overrides[key] = parse_yaml(value, argument)
    return overrides
