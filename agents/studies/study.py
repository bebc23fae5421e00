"""A study: methods, each a recipe with overrides, to be trained on the same seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from textgym.agents.training.recipes import DEFAULT_RECIPE, Recipe, recipe_with
from textgym.errors import InputError
from textgym.registration import built_in_studies
from textgym.settings import Settings, as_keys
from textgym.storage.run_config import load_config_file

Score = Literal["reward", "bleu", "rouge1", "rouge2", "rougeL", "cider"]
Name = Annotated[str, Field(min_length=1, max_length=80)]


class Study(Settings):
    description: str = ""
    methods: dict[Name, dict[str, Any] | None] = Field(min_length=1)
    """Each one's `recipe` and overrides. The first is the baseline."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """A `recipe` and overrides for all, which a method's own come after."""
    seeds: int = Field(3, ge=1, le=100)
    split: str = "test"
    """What the table is measured on; choose settings with `valid`."""
    score: Score | None = None
    """What is tested against the baseline; by default its `select_by`, or else the reward."""
    also: tuple[str, ...] = ()
    """Other keys of `textgym evaluate` to put in the table."""
    curves: tuple[str, ...] = ()
    """Logged numbers to draw; by default the validation score, or else the reward."""
    target: float | None = None
    """Count the episodes until the first curve reaches this."""

    @classmethod
    def of(cls, names: Sequence[str], overrides: Mapping[str, Any], **options: Any) -> Self:
        """From a study's name or file, or from recipes'. Overrides come last."""
        path = built_in_studies().get(names[0], Path(names[0]))
        keys = as_keys(load_config_file(path), path) if len(names) == 1 and path.is_file() else {}
        if "methods" not in keys:
            keys = {"methods": {Path(name).stem: {"recipe": name} for name in names}}
            if len(keys["methods"]) < len(names):
                raise InputError("Two recipes have one name. Name them apart in a study's file.")
        study = cls(**keys | {key: value for key, value in options.items() if value is not None})
        return study.model_copy(
            update={"methods": {name: _then(own or {}, overrides) for name, own in study.methods.items()}}
        )

    def recipe(self, method: str, seed: int) -> Recipe:
        overrides = _then(self.settings, self.methods[method] or {})
        if "seed" in overrides:
            raise InputError("A study's seeds count from 0. Set how many there are, with --seeds.")
        try:
            recipe = recipe_with(overrides.pop("recipe", DEFAULT_RECIPE), overrides | {"seed": seed, "report": False})
            recipe.made_objectives()
        except InputError as error:
            raise InputError(f"{method}: {error}") from None
        if recipe.env is None:
            raise InputError(f"{method}: only recipes with an env can be compared.")
        return recipe

    def scored_by(self) -> str:
        select_by = self.recipe(next(iter(self.methods)), 0).select_by
        if (score := self.score or select_by or "reward") == "chrf":
            raise InputError("There is no bootstrap for chrf. Choose another with --score.")
        return score


def _then(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides act in order, so the second's must come last."""
    return {key: value for key, value in first.items() if key not in second} | dict(second)
