"""The arguments that several commands take."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textgym.errors import InputError

if TYPE_CHECKING:
    from textgym.lab import Design

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
EnvAndOverrides = Annotated[
    list[str] | None, typer.Argument(metavar="[ENV] [KEY=VALUE]...", help="An id or a YAML file, and its keys.")
]
Policy = Annotated[str | None, typer.Option(help="The prior: a run folder, or by default wikitext2.")]
Prompt = Annotated[str | None, typer.Option(help="By default one of the env's.")]
References = Annotated[list[str] | None, typer.Option(help="A reference's text; repeat for more.")]


def _begin_trusting(context: typer.Context, trust: bool) -> bool:
    if trust:
        from textgym.storage.trust import trusting

        context.with_resource(trusting())
    return trust


Trust = Annotated[
    bool,
    typer.Option("--trust", callback=_begin_trusting, help="Run the code that someone else's run names."),
]
"""Acts by itself, for as long as the command runs."""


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


def names_yaml(argument: str) -> bool:
    return argument.lower().endswith((".yaml", ".yml"))


def reward_spec(argument: str) -> Any:
    """From a name, YAML, or a YAML file that holds a reward, an env or a recipe."""
    from textgym.settings import parse_yaml

    if names_yaml(argument):
        from textgym.envs.config import config_in, env_and_reward
        from textgym.storage.run_config import load_config_file

        env, reward = env_and_reward(load_config_file(Path(argument)), argument)
        return config_in(env).reward if reward is None else reward
    if argument.endswith(".py"):
        raise InputError(f"Name the function or class as well: {argument}:NAME")
    return parse_yaml(argument, "The reward") if argument.startswith(("[", "{")) else argument


def design_of(
    file: str | Path | None,
    arguments: list[str] | None,
    *,
    takes_env: bool = True,
    env: str | None = None,
    policy: str | None = None,
    reward: str | None = None,
) -> Design:
    """The design in `file`, or in a `reward` that is a file, changed by `[ENV] [KEY=VALUE]...` and the options."""
    from textgym.lab.design import Design, env_section

    if reward and names_yaml(reward):
        file, reward = reward, None
    design, arguments = Design.load(file, policy) if file else Design(), list(arguments or ())
    if takes_env and arguments and "=" not in arguments[0] and Path(env := arguments.pop(0)).is_dir():
        raise InputError(f"{env} is a folder, not an env. For a run's policy in its own env: --policy {env}")
    policy, settings = policy or design.policy, parse_overrides(arguments)
    section = design.env | settings if file and not env else env_section(env, policy, settings)
    rewards = reward and reward_spec(reward), section.pop("reward", None), design.reward
    chosen = next((each for each in rewards if each is not None), None)
    return design.model_copy(update={"env": section, "policy": policy, "reward": chosen})
