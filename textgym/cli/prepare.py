"""`textgym prepare`."""

from typing import Annotated, Any

import typer

from textgym.cli.arguments import parse_overrides
from textgym.cli.output import echo, echo_columns
from textgym.registration import built_in_configs


def prepare(
    data: Annotated[str, typer.Argument(help="A set's name, a file, a folder, or YAML as for data=.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="An env's settings.")] = None,
    env: Annotated[
        str | None, typer.Option(help="Read the data as this env does; by default one that suits it.")
    ] = None,
    device: Annotated[str, typer.Option(help="For the image encoder.")] = "auto",
) -> None:
    """Download and tokenise data, extract its image features, and count what does not fit the env."""
    from textgym.envs import TextEnv
    from textgym.envs.config import config_of
    from textgym.settings import parse_yaml

    settings = {"data": parse_yaml(data, "DATA") if data.startswith("{") else data, **parse_overrides(overrides or ())}
    env = env or _suited_env(settings)
    config = config_of(env, settings)
    if config.has_images and not config.features:
        from textgym.agents.policies.vision import extract_features
        from textgym.agents.training.config import TrainingConfig

        extract_features(config, TrainingConfig(device=device).torch_device())
    from textgym.data.corpus import load_corpus

    corpus = load_corpus(config)
    envs = {split: TextEnv(config.model_copy(update={"split": split})) for split in corpus.sources}
    observations = [each.reset()[0] for each in envs.values()]  # which fails if the reward lacks references
    reports = {split: each.data_report for split, each in envs.items()}
    echo(f"Ready for {env}, with {len(corpus.vocab):,} actions.")
    if config.has_images:
        echo("Each image has {} regions of {} features.".format(*observations[0]["features"].shape))
    keys = next(iter(reports.values()))
    echo_columns([("", *reports), *((key, *(report[key] for report in reports.values())) for key in keys)])


def _suited_env(settings: dict[str, Any]) -> str:
    from textgym.settings import read_yaml

    if settings.keys() & {"images", "features", "encoder"}:
        return "textgym/ImageCaptioning-v0"
    if str(settings.get("vocabulary")).startswith("hf:"):
        return "textgym/Prompted-v0"
    users = (env for env, path in built_in_configs().items() if read_yaml(path)["data"] == settings["data"])
    return next(users, "textgym/Translation-v0")
