"""Users' text, made safe to show in a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Control characters are spelled out, so that text cannot steer the terminal."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)
