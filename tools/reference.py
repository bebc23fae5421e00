"""Write the manual's reference pages from their sources: python tools/reference.py"""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import yaml

from textgym.envs import EnvConfig
from textgym.registration import built_in_configs
from textgym.rewards import Term
from textgym.rewards.term import term_class, term_names
from textgym.settings import attribute_docs

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by tools/reference.py. -->"
API = {
    "textgym": "register score InputError",
    "textgym.envs": "TextEnv TextVectorEnv",
    "textgym.text.vocabulary": "Vocabulary",
    "textgym.rewards": "Term Reward Completion Batch parse_reward report TransportPlan",
    "textgym.agents": "Trainer Reinforce SelfCritical PPO GRPO MaximumLikelihood OTRL load_policy evaluate_policy",
    "textgym.agents.objectives": "Objective Rollout Samples TeacherForced",
    "textgym.agents.policies": "Policy PolicyConfig State Distribution Categorical Constraint Padded WordLayer",
    "textgym.lab": "Lab Design",
    "textgym.integrations": "KLPenalty TopK VectorTopK Encoder trl_reward",
}

INTERNAL = {
    "by_frequency", "continued", "details", "for_prompts", "from_yaml", "show", "split_chunk", "summed",
    "with_own_reward", "biases_and_others", "needing_references", "to_python", "all_unread",
    "own_keys", "in_tails", "buffered", "recorded", "pretrained_policy", "wraps_text", "check_columns", "save_memory",
}  # fmt: skip


def own_classes(kind: type) -> list[type]:
    return [each for each in reversed(kind.__mro__) if each.__module__.startswith("textgym.")]


def prose(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


def settings_table(kind: type, names: list[str]) -> str:
    docs, rows = attribute_docs(kind), ["| Key | Default | Meaning |", "| --- | --- | --- |"]
    for name in names:
        field = kind.model_fields[name]
        default = (
            "" if field.is_required() or not isinstance(field.default, str | int | float) else f"`{field.default!r}`"
        )
        choices = ", ".join(
            f"`{choice}`"
            for choice in re.findall(r"'([^']+)'", "".join(re.findall(r"Literal\[.*?\]", str(field.annotation))))
        )
        rows.append(f"| `{name}` | {default} | {prose(docs.get(name))}{f' One of {choices}.' * bool(choices)} |")
    return "\n".join(rows)


def envs_page() -> list[str]:
    parts = ["# All environments", "Each id is a YAML file of these keys, and keywords of `gym.make` override them."]
    for env_id, path in built_in_configs().items():
        keys = [line for line in path.read_text().splitlines() if not line.startswith("description:")]
        parts += [f"## {env_id}", yaml.safe_load(path.read_text())["description"], "\n".join(["```yaml", *keys, "```"])]
    keys = [name for name in EnvConfig.model_fields if name != "description"]
    return [*parts, "## Keys", settings_table(EnvConfig, keys)]


def rewards_page() -> list[str]:
    parts = ["# All rewards", "Every term takes these keys. [Rewards](rewards.md) explains `pay`."]
    parts.append(settings_table(Term, list(Term.model_fields)))
    for name in sorted(name for name in term_names() if term_class(name).__module__.startswith("textgym.")):
        kind = term_class(name)
        needs = ", and needs references" * kind.needs_references
        parts += [
            f"## {name}",
            prose(inspect.getdoc(kind)),
            f"By default it has `pay: {kind.model_fields['pay'].default}`{needs}.",
        ]
        if own := [key for key in kind.model_fields if key not in Term.model_fields]:
            parts.append(settings_table(kind, own))
    return parts


def call(name: str, function: object) -> str:
    """As it is written in the source, without types."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    for argument in ast.walk(definition.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({re.sub(r'^(self|cls)(, /)?(, )?', '', ast.unparse(definition.args))})"


def members(kind: type, listed: list[type]) -> list[str]:
    """The public ones that are documented, less those of a base that has its own entry."""
    rows = {name: (name, doc) for name, doc in attribute_docs(kind).items()}
    for each in own_classes(kind):
        for name, member in dict(vars(each)).items() if each is kind or each not in listed else ():
            function = getattr(member, "__func__", member)
            if not name.startswith(("_", "model_")) and (
                inspect.isfunction(function) or "property" in type(member).__name__
            ):
                rows[name] = call(name, function) if inspect.isfunction(function) else name, function.__doc__
    return [f"| `{shown}` | {prose(doc)} |" for name, (shown, doc) in rows.items() if doc and name not in INTERNAL]


def api_page() -> list[str]:
    parts, listed = ["# API"], []
    for module, names in API.items():
        parts.append(f"## {module}")
        for name in names.split():
            thing = getattr(importlib.import_module(module), name)
            maker = thing.__init__ if inspect.isclass(thing) else thing
            is_written = (
                inspect.isfunction(maker)
                and maker.__code__.co_filename.endswith(".py")
                and "textgym" in maker.__module__
            )
            parts += [f"### {name}", is_written and f"`{call(name, maker)}`"]
            parts.append(inspect.cleandoc(thing.__doc__ or ""))
            if inspect.isclass(thing):
                if rows := members(thing, listed):
                    parts.append("\n".join(["| Member | |", "| --- | --- |", *rows]))
                listed.append(thing)
    return parts


def pages() -> dict[Path, str]:
    made = {"all-envs.md": envs_page(), "all-rewards.md": rewards_page(), "api.md": api_page()}
    return {DOCS / name: "\n\n".join([NOTICE, *filter(None, parts)]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
