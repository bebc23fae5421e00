"""Digests of all that a task reads, by which a run tells data and code that changed from those that only moved."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from textgym.data.corpus import BUILT_IN_DATA, load_corpus
from textgym.data.features import FeatureCache
from textgym.data.records import Columns
from textgym.data.sources import Source, portable, reading_defaults, resolve
from textgym.data.streams import TextConfig
from textgym.envs.config import EnvConfig
from textgym.envs.grammars import stored_constraint
from textgym.errors import InputError
from textgym.rewards import Term, parse_reward
from textgym.rewards.user_code import code_name
from textgym.storage.code_files import code_files
from textgym.storage.files import content_hash
from textgym.storage.run_config import Fingerprints
from textgym.storage.saved_policies import policy_path
from textgym.storage.trust import names_code

DATA_KEYS = ("data", "images", "features", "abstractor")
"""The settings that say only where something lies."""


def sources_of(config: EnvConfig | TextConfig) -> Mapping[str, Source]:
    if isinstance(config, EnvConfig):
        return load_corpus(config).sources
    config = config.model_copy(update=reading_defaults(config))
    return resolve(config.data, Columns(prompt=config.column), None)


def stored_settings(config: EnvConfig | TextConfig) -> dict[str, Any]:
    """The `env` or `text` section of a run's config."""
    if isinstance(config, EnvConfig):
        return config.to_yaml()
    data = portable(config.data, Columns(prompt=config.column), lambda: sources_of(config))
    return config.model_dump(mode="json", exclude={"data"}) | {"data": data}


def fingerprints_of(config: EnvConfig | TextConfig) -> Fingerprints:
    is_built_in = isinstance(config.data, str) and config.data in BUILT_IN_DATA
    found = {} if is_built_in else {split: source.digests() for split, source in sources_of(config).items()}
    if isinstance(config, EnvConfig):
        found |= reward_fingerprints(config)
        if place := config.features or config.images:
            files = FeatureCache(config, config.data, load_corpus(config).image_names()).files
            found["images"] = {str(place): hashlib.sha256("".join(map(content_hash, files)).encode()).hexdigest()}
        if config.abstractor:
            found["abstractor"] = {config.abstractor: content_hash(policy_path(config.abstractor))}
    return found


def reward_fingerprints(config: EnvConfig) -> Fingerprints:
    files = {name: content_hash(file) for term in parse_reward(config.reward) for name, file in _files_of(term)}
    if names_code(name := stored_constraint(config.constraint)):
        files |= {str(file): content_hash(file) for file in code_files(name)}
    return {"reward": files} if files else {}


def fingerprints_if_found(config: EnvConfig | TextConfig) -> Fingerprints:
    """Empty if a file is gone."""
    try:
        return fingerprints_of(config)
    except InputError, FileNotFoundError:
        return {}


def _files_of(term: Term) -> Iterator[tuple[str, Path]]:
    """Its code, and the word lists, vectors and policies that its settings name."""
    if name := code_name(term):
        yield from ((str(file), file) for file in code_files(name))
    for _, value in term:
        if isinstance(value, str | Path) and os.path.isabs(value) and os.path.exists(value):  # noqa: PTH110, PTH117
            with contextlib.suppress(InputError):  # a folder with no policy
                yield str(value), policy_path(value)


def first_change(before: Fingerprints, now: Fingerprints) -> str | None:
    """Says which file's content differs, wherever the files lie."""
    for role in {**before, **now}:
        pairs = zip_longest(before.get(role, {}).items(), now.get(role, {}).items(), fillvalue=("", ""))
        for (old, old_digest), (new, new_digest) in pairs:
            if old_digest == new_digest:
                continue
            if not (old and new):
                return f"{new} has been added" if new else f"{old} has been left out"
            return f"{new} has changed" if new == old else f"{new} differs from {old}, which has been in use"
    return None


def by_content(section: Mapping[str, Any], fingerprints: Fingerprints) -> dict[str, Any]:
    """A task's stored settings, with digests in the place of the reward's files' names."""
    digests = fingerprints.get("reward", {})

    def placeless(value: Any) -> Any:
        if not names_code(value):
            return digests.get(value, value) if isinstance(value, str) else value
        place, _, name = str(value).rpartition(":")
        return f"{digests.get(place, Path(place).name)}:{name}"

    if not isinstance(terms := section.get("reward"), list) or not all(isinstance(term, dict) for term in terms):
        return dict(section)
    return {**section, "reward": [{key: placeless(value) for key, value in term.items()} for term in terms]}
