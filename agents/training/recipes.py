"""A recipe: one YAML file that describes a whole training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from textgym.agents.generation.decoding import Decoding
from textgym.agents.policies import POLICIES
from textgym.agents.policies.base import names_pretrained
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.objective import OBJECTIVES, Objective
from textgym.data.streams import TextConfig
from textgym.envs import EnvConfig
from textgym.envs.config import config_in
from textgym.errors import InputError, unknown, unknown_kind
from textgym.registration import built_in_recipes
from textgym.settings import as_keys, listed
from textgym.storage.hub import hub_name
from textgym.storage.run_config import load_config_file

DEFAULT_RECIPE = "sentence-completion"
SAMPLING_KEYS = ("temperature", "top_k", "top_p")
_TRL_NAMES = {
    "beta": "kl",
    "learning_rate": "lr",
    "max_completion_length": "max_length",
    "max_grad_norm": "clip",
    "num_generations": "samples_per_prompt",
}
_DEEPEST_BASE = 8


class Recipe(TrainingConfig):
    """What to learn from, what to start from, which losses to sum, and for how long."""

    name: str = ""
    description: str = ""
    env: dict[str, Any] | None = None
    """An `id`, and any keywords of `gym.make`."""
    text: TextConfig | None = None
    """Running text, in place of an env."""
    policy: Any = None
    """A run folder or `wikitext2`, or the shape of a new model. By default the env's vocabulary's policy."""
    objectives: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    """Each objective's name and settings."""
    updates: int | None = Field(None, ge=0)
    epochs: float | None = Field(None, gt=0)
    """Passes over the data, where `updates` is not set."""
    pretrain: dict[str, Any] | None = None
    """Keys that differ in a first stage, which trains a new model; its best weights are then the `policy`."""
    report: bool = False
    """At the end, measure the best policy on the test split and keep its outputs."""
    save_every: float = Field(30, ge=0)
    """Seconds between checkpoints."""
    tensorboard: bool = False
    started_with: dict[str, Any] = Field(default_factory=dict)
    """The overrides that began a run, which `--resume` may repeat."""

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        if (self.env is None) == (self.text is None):
            raise InputError("A recipe needs either `env` or `text`.")
        return self

    def training(self) -> TrainingConfig:
        return TrainingConfig(**{key: getattr(self, key) for key in TrainingConfig.model_fields})

    def loggers(self) -> tuple[str, ...]:
        return (*self.report_to, *["tensorboard"] * self.tensorboard)

    def task_settings(self) -> EnvConfig | TextConfig:
        return config_in(self.env or {}) if self.text is None else self.text

    def first_stage(self) -> Recipe | None:
        """None where there is nothing to pretrain, as when `policy` names a trained one."""
        is_new = self.policy is None or (isinstance(self.policy, Mapping) and not names_pretrained(self.policy))
        if self.pretrain is None or not is_new:
            return None
        keys = self.given_keys() | {"name": f"{self.name} (pretraining)", "pretrain": None, "report": False}
        return Recipe(**with_overrides({key: keys[key] for key in keys if key not in SAMPLING_KEYS}, self.pretrain))

    def given_keys(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def made_objectives(self) -> list[Objective]:
        if not self.objectives:
            raise InputError("objectives: A recipe needs at least one to train.")
        return [_objective_class(name)(**(settings or {})) for name, settings in self.objectives.items()]


def read_recipe(recipe: str | Path, base: str | None = None, *, depth: int = 0) -> dict[str, Any]:
    """The keys of a built-in recipe or of a YAML file. With a `base`, they are overrides of that recipe."""
    path = built_in_recipes().get(str(recipe), Path(recipe))
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a recipe. To continue the run in it: --out {path} --resume")
    if not path.is_file():
        raise InputError(f"{unknown('recipe', str(recipe), built_in_recipes())} Or give a YAML file.")
    keys = {"name": path.stem, **as_keys(load_config_file(path), path)}
    try:
        if base and "base" not in keys:
            raise InputError("base: This recipe is whole, and builds on no other.")
        if depth > _DEEPEST_BASE:
            raise InputError("base: The recipes build on each other in a circle.")
        if own := keys.pop("base", None):
            beside = path.parent / str(own)
            keys = with_overrides(read_recipe(base or (beside if beside.is_file() else own), depth=depth + 1), keys)
        Recipe(**with_overrides(keys, {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return keys


def recipe_with(recipe: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    keys, overrides = read_recipe(recipe, overrides.get("base")), listed(dict(overrides))
    others = {key: value for key, value in overrides.items() if key != "base"}
    return Recipe(**with_overrides(keys, others) | {"started_with": overrides})


def with_overrides(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Set dotted keys. One that the recipe lacks at its top level goes to the section that has it."""
    keys, overrides = dict(keys), {"batch_size" if key == "num_envs" else key: overrides[key] for key in overrides}
    if overrides.get("kl") == 0:
        keys.pop("target_kl", None)
    if overrides.get("temperature") == 0:  # nothing is learned from greedy rollouts
        overrides["decoding.temperature"] = overrides.pop("temperature")
    sampling = [key for key in overrides if key.rpartition(".")[2] in SAMPLING_KEYS]
    if any(_full_path(key, keys)[0] == "decoding" for key in sampling):
        keys.pop("decoding", None)
    if "lora" in overrides and not (
        hub_name(start := overrides.get("policy", keys.get("policy"))) or names_pretrained(start)
    ):
        raise InputError("lora adds adapters to a transformer that is given by name, as in policy=hf:NAME.")
    for dotted, value in {"env": keys.get("env"), "policy": keys.get("policy"), **overrides}.items():
        path = _full_path(dotted, keys)
        if path == ["policy"] and hub_name(value):
            value = {"name": "transformer", "model": hub_name(value)}
        if path == ["env"] and isinstance(value, str):
            value = {"id": value}
        section = keys
        *outer, last = path
        for name in outer:
            inner = section.get(name) or {}
            if not isinstance(inner, Mapping):
                raise InputError(f"{dotted}: {name} is {inner!r:.60}, which has no keys.")
            section[name] = dict(inner)
            section = section[name]
        if last == "epochs" and value is not None:
            section.pop("updates", None)
        section[last] = value
    return keys


def _full_path(dotted: str, keys: Mapping[str, Any]) -> list[str]:
    """Where an override goes. `training.KEY` is the full form of a setting at the top level."""
    key, *rest = dotted.split(".")
    if key == "training" and rest and rest[0] in TrainingConfig.model_fields:
        return rest
    sections: dict[str, Any] = {"training": TrainingConfig}
    sections |= {"text": TextConfig} if keys.get("text") else {"env": EnvConfig}
    if isinstance(objectives := keys.get("objectives"), Mapping):
        sections |= {f"objectives.{name}": _objective_class(name) for name in objectives}
    fields = {section: set(model.model_fields) for section, model in sections.items()}
    if not isinstance(keys.get("policy"), str):
        fields["policy"] = {field for model in POLICIES.values() for field in model.model_fields} - fields.get(
            "env", set()
        )
    fields["decoding"] = Decoding.model_fields.keys() - fields.get("env", set()) - fields["training"]
    if key in Recipe.model_fields.keys() - fields["training"]:
        return [key, *rest]
    holders = [section for section in fields if key in fields[section]]
    if not holders and key in _TRL_NAMES:
        raise InputError(f"Unknown key {key!r}. Here it is {_TRL_NAMES[key]}.")
    if not holders:
        raise unknown("key", key, {*Recipe.model_fields}.union(*fields.values()))
    if len(holders) > 1:
        raise InputError(f"{key} could be {' or '.join(f'{section}.{key}' for section in holders)}. Give the full key.")
    return [key, *rest] if holders == ["training"] else [*holders[0].split("."), key, *rest]


def _objective_class(name: str) -> type[Objective]:
    if name not in OBJECTIVES:
        raise unknown_kind("objective", name, OBJECTIVES)
    return OBJECTIVES[name]
