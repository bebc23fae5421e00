"""Text generation as Gymnasium environments. Importing this package registers their ids."""

import importlib
from typing import TYPE_CHECKING, Any

from textgym.errors import InputError
from textgym.registration import register, register_built_in

if TYPE_CHECKING:
    from textgym.rewards import score

__all__ = ["InputError", "register", "score"]
__version__ = "0.1.0"

register_built_in()


def __getattr__(name: str) -> Any:
    """`score` and the subpackages load on first use, which keeps `import textgym` light."""
    if name == "score":
        return globals().setdefault(name, importlib.import_module("textgym.rewards").score)
    if name in ("agents", "envs", "rewards"):
        return importlib.import_module(f"textgym.{name}")
    raise AttributeError(f"module 'textgym' has no attribute {name!r}")
