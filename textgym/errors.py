"""The error that bad input raises, and the wording that such errors share."""

import difflib
import importlib.util
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or value that textgym cannot use; the message names it and the way out."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices, suggesting the nearest."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(by_lower_case.values())}.")


def unknown_kind(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """`unknown`, for the kinds of thing that users can define."""
    return InputError(f"{unknown(kind, name, choices)} Import your own first: textgym --import FILE.py COMMAND")


def require(extra: str, *modules: str) -> None:
    """Refuse, with the install line, unless these modules of an optional extra are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"This needs {module}, which the {extra} extra brings: pip install 'textgym[{extra}]'")
