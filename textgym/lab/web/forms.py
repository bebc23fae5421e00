"""A term's form, made from its config schema, and the check that the page set nothing else."""

from typing import Any

from textgym.errors import InputError
from textgym.lab.web.catalog import Choice
from textgym.rewards import Reward, Term, parse_reward
from textgym.rewards.parsing import term_source
from textgym.settings import attribute_docs

_BOUNDS = {"minimum": "min", "exclusiveMinimum": "min", "maximum": "max", "exclusiveMaximum": "max"}


def form_of(name: str) -> dict[str, Any]:
    """Code that fails to load gets the form that all terms share; its error shows when it is scored."""
    try:
        source = term_source(name)
    except InputError:
        source = None
    term = _class_of(source)
    about = (getattr(source, "__doc__", None) or "").strip().partition("\n")[0]
    schema, helps = term.model_json_schema(), attribute_docs(term)
    fields = {key: _field(spec, schema) | {"help": helps.get(key, "")} for key, spec in schema["properties"].items()}
    return {"name": name, "about": about, "loaded": source is not None, "fields": fields}


def checked_reward(choice: Choice) -> Reward:
    """A setting that names a file must be one that the command line gave."""
    for term in choice.design.reward:
        source = _class_of(term_source(term["name"]))
        for key, value in term.items():
            given = [other.get(key) for other in choice.given if other["name"] == term["name"]]
            if _names_a_file(source, key, value) and value not in given:
                raise InputError(f"{term['name']}: the page cannot set {key} to a file. Give it with --reward.")
    return parse_reward(choice.design.reward)


def _class_of(source: Any) -> type[Term]:
    """A plain function has the settings that all terms share."""
    return source if isinstance(source, type) and issubclass(source, Term) else Term


def _names_a_file(source: type[Term], key: str, value: Any) -> bool:
    if key not in source.model_fields or value in (None, source.model_fields[key].default):
        return False
    if not isinstance(value, str | list | dict) or key in Term.model_fields:
        return False
    schema = source.model_json_schema()
    kind = _field(schema["properties"][key], schema)["kind"]
    return kind == "fixed" or (kind == "words" and not isinstance(value, list))


def _field(spec: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """The first of the setting's types that a form can hold. Files and nested settings are `fixed`."""
    field = {"kind": "fixed", "default": spec.get("default"), "optional": {"type": "null"} in spec.get("anyOf", ())}
    for option in spec.get("anyOf", [spec]):
        option = schema.get("$defs", {}).get(option.get("$ref", "").rpartition("/")[2], option)
        kind = option.get("type")
        if "enum" in option:
            return field | {"kind": "choice", "choices": option["enum"]}
        if kind in ("number", "integer", "boolean"):
            return field | {"kind": kind} | {_BOUNDS[key]: option[key] for key in option.keys() & _BOUNDS}
        if kind == "array" and option.get("items") == {"type": "string"}:
            return field | {"kind": "words"}
        if kind == "string" and "format" not in option and "format" not in spec:
            return field | {"kind": "text"}
    return field
