"""Typed settings: one model serves YAML files, keyword arguments and the command line."""

import ast
import contextlib
import inspect
import numbers
import os
import re
import textwrap
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import Enum
from itertools import chain, pairwise
from pathlib import Path
from typing import Annotated, Any

import pydantic
import yaml

from textgym.errors import InputError, unknown
from textgym.limits import MAX_RUN_CONFIG_BYTES, MAX_YAML_BYTES

CONFIG_FILE = "config.yaml"  # of a run folder
_TYPE_NAME = re.compile(r"\[|-|^(str|int|float|bool|[A-Z].*)$")


class Settings(pydantic.BaseModel):
    """Immutable settings that report a bad key or value as one InputError."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        for key in values.keys() - type(self).model_fields.keys():
            raise unknown("key", key, type(self).model_fields)
        try:
            super().__init__(**listed(values))
        except pydantic.ValidationError as error:
            raise InputError(_describe(error)) from None


def listed(value: Any) -> Any:
    """With a list for each generator, in dicts too, since settings are read more than once."""
    if type(value) is dict:
        return {key: listed(inner) for key, inner in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def plain(value: Any) -> Any:
    """Any value as one that YAML and JSON can hold; as its text, if there is nothing nearer."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for method in ("to_config", "tolist", "model_dump"):  # of rewards, of arrays and their scalars, of settings
        if hasattr(value, method) and not isinstance(value, type):
            return plain(getattr(value, method)())
    if isinstance(value, Mapping):
        return {str(key) if isinstance(key, tuple) else plain(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | type):
        return list(map(plain, value))
    return str(getattr(value, "__qualname__", value))


def _describe(error: pydantic.ValidationError) -> str:
    problem = max(error.errors(), key=lambda each: each["type"] == "value_error")
    # A union adds the names of its types to the path; they are not keys.
    key = ".".join(str(part) for part in problem["loc"] if not _TYPE_NAME.search(str(part)))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "This key is required."
    else:
        message = f"{problem['msg']}, not {problem['input']!r:.80}."
    return f"{key}: {message}" if key else message


def attribute_docs(kind: type) -> dict[str, str]:
    """The string under each annotated attribute in the source of a class and of its bases, less other libraries'."""
    texts = {}
    for base in reversed(kind.__mro__):
        if issubclass(base, Settings) or base.__module__.startswith("textgym."):
            with contextlib.suppress(OSError, TypeError, SyntaxError):
                body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body  # type: ignore[attr-defined]
                for setting, below in pairwise(body):
                    if isinstance(setting, ast.AnnAssign) and isinstance(below, ast.Expr):
                        texts[ast.unparse(setting.target)] = " ".join(ast.literal_eval(below.value).split())
    return texts


class NameTaken(UserWarning):
    """A user's class has the name of a built-in one."""


def register_class(registry: dict[str, Any], name: str, kind: type) -> None:
    """Let a name stand for the class. A user's may replace their own, as in a notebook, but not a built-in one."""
    if name in registry and registry[name].__module__.startswith("textgym."):
        message = f"The name {name!r} stands for textgym's {registry[name].__name__}. Give {kind.__name__} another."
        warnings.warn(message, NameTaken, stacklevel=4)
    else:
        registry[name] = kind


def check_words(value: Any) -> Any:
    words = value.split() if isinstance(value, str) else value
    if isinstance(words, list | tuple) and not all(isinstance(word, str) for word in words):
        raise InputError(
            f"Expected words, not {words!r:.80}. "
            'In YAML, quote numbers and words such as "no", "on", "yes", "off" and "null".'
        )
    return words


def as_schema(value: Any) -> Any:
    """A pydantic model stands for its JSON schema."""
    return value.model_json_schema() if hasattr(value, "model_json_schema") else value


def existing_file(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    return path.expanduser().resolve()


NAMES_A_FILE = pydantic.Field(json_schema_extra={"format": "path"})
"""Marks a string setting that is opened, so that the lab's page cannot set it."""
Words = Annotated[tuple[str, ...], pydantic.BeforeValidator(check_words)]
ExistingFile = Annotated[Path, pydantic.AfterValidator(existing_file)]


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, and gives each error its line."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[Hashable, int]()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag.endswith((":str", ":int", ":float", ":bool", ":null")):
                if (name := self.construct_object(key)) in lines:
                    problem = f"{key.value!r:.60} is given twice, first on line {lines[name]}; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                lines[name] = key.start_mark.line + 1
        return node

    def scan_flow_scalar(self, style: Any) -> Any:
        try:
            return super().scan_flow_scalar(style)
        except ValueError, OverflowError:
            raise yaml.MarkedYAMLError(problem="an escape names no character", problem_mark=self.get_mark()) from None

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError, LookupError, AttributeError, TypeError, OverflowError:
            problem = f"{node.value!r:.60} is not a valid {node.tag.rpartition(':')[2]}; if it is text, quote it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def parse_yaml(text: str | bytes, origin: object, most: int = MAX_YAML_BYTES) -> Any:
    """The value that `text` spells; `origin` names it in errors."""
    if len(text) > most:
        raise InputError(f"{origin}: a config may hold at most {most:,} bytes.")
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root and _written_out(root, {}) > most:
            raise InputError(f"{origin}: with its aliases written out, a config may hold at most {most:,} values.")
        return root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        marks = sorted({mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark})
        where = f"line{'s' * (len(marks) > 1)} {' to '.join(map(str, marks))}"
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{origin} is not valid YAML, at {where}: {problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply, or holds itself.") from None


def _written_out(node: yaml.Node, counted: dict[int, int]) -> int:
    """How many values a node stands for. A few aliases of aliases can stand for billions."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in counted:
        inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        counted[id(node)] = 1 + sum(_written_out(each, counted) for each in inner)
    return counted[id(node)]


def load_yaml(path: Path) -> Any:
    """A file's value. No more of it is read than may be used."""
    most = MAX_RUN_CONFIG_BYTES if path.name == CONFIG_FILE else MAX_YAML_BYTES
    with path.open("rb") as file:
        return parse_yaml(file.read(most + 1), path, most)


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values in a YAML file."""
    return as_keys(load_yaml(path), path)


def as_keys(values: Any, origin: object) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"{origin} must hold `key: value` lines.")
    return {str(key): value for key, value in values.items()}
