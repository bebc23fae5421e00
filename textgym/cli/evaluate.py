"""`textgym evaluate`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from textgym.cli.arguments import AsJson, parse_overrides
from textgym.cli.output import note, say_report
from textgym.errors import InputError


def evaluate(
    policy: Annotated[str, typer.Argument(help="A run folder, wikitext2, or hf:NAME.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    split: Annotated[str | None, typer.Option(help="By default test, or else valid, or else train.")] = None,
    recipe: Annotated[str | None, typer.Option(help="Measure on this recipe's task, not the run's own.")] = None,
    episodes: Annotated[int | None, typer.Option(help="By default one an example with references, or 5,000.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="Sample, in place of the run's decoding; 0 is greedy.")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Run reward code that the run folder names.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a policy: its rewards and text statistics in an env, or its perplexity on text."""
    from textgym.agents import evaluate_policy, load_policy
    from textgym.agents.recipes import DEFAULT_RECIPE, Recipe, read_recipe, with_overrides
    from textgym.agents.run_folder import RunFolder
    from textgym.agents.text_task import TextTask
    from textgym.agents.vision import extract_features
    from textgym.data.corpus import load_corpus
    from textgym.data.run_files import CONFIG_FILE
    from textgym.data.saved_policies import run_folder_of
    from textgym.envs.config import config_in, drop_code
    from textgym.rewards import parse_reward

    model, folder, changes = load_policy(policy), run_folder_of(policy), parse_overrides(overrides or ())
    own = recipe is None and folder is not None
    keys = read_recipe(folder / CONFIG_FILE if folder and own else recipe or DEFAULT_RECIPE)
    partial = own and not trust and drop_code(keys.get("env"))
    given = {key.rpartition(".")[2] for key in changes}
    if "data" in given:
        changes = {"held_out": 0, **changes}  # new data is measured whole
    elif own and "held_out" in given:
        raise InputError("Another held_out would put examples that the run trained on into the test split.")
    chosen = Recipe(**with_overrides(keys, changes))
    model.to(chosen.torch_device())
    if chosen.text is not None:
        task = TextTask(chosen.text, chosen.training(), model.vocab)
        split = split or _best_split(task.streams)
        say_report({"split": split, "perplexity": task.perplexity(model, split)}, as_json)
        return
    config = config_in(chosen.env or {}).model_copy(update={"vocabulary": model.vocab})
    config = config.model_copy(update={"split": split or _best_split(load_corpus(config).sources)})
    prior = RunFolder(folder).prior() if folder else None
    model.follow(config.rules())
    if prior is not None:
        prior.to(model.device).follow(config.rules())
    decoding = chosen.decoding.model_dump() if temperature is None else {"temperature": temperature}
    extract_features(config, model.device)
    metrics = evaluate_policy(model, config, prior=prior, episodes=episodes, seed=chosen.seed, **decoding)
    metrics["signature"] = parse_reward(config.reward).signature
    if partial and not {"reward", "env.reward", "env"} & changes.keys():
        note("Note: the run's reward names code, which was not run, so there is no total. Add --trust to run it.")
        del metrics["reward"], metrics["signature"]
    say_report({"split": config.split, **metrics}, as_json)


def _best_split(splits: Mapping[str, Any]) -> str:
    return next(split for split in ("test", "valid", "train") if split in splits)
