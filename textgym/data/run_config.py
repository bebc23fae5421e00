"""A run's config.yaml: the one way to read it, and to write it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from textgym.data.files import write_atomically
from textgym.data.migrations import completed, upgraded
from textgym.data.run_files import CHECKPOINT_FILE, CONFIG_FILE, METRICS_FILE, PRETRAINED_FOLDER
from textgym.data.saved_policies import POLICY_FILE
from textgym.data.tensor_files import FORMAT, check_format
from textgym.data.trust import guarded, remember_own
from textgym.errors import InputError
from textgym.settings import as_keys, load_yaml, plain

Fingerprints = dict[str, dict[str, str]]
"""For each split, and for the reward and any images: each file's name, and a digest of its content."""

_ONLY_STORED = {"format", "fingerprints", "started_with"}
# An agent's format-1 config has none of those, but spells out every setting, as nobody does by hand.
_SPELLED_OUT = {"samples_per_prompt", "word_bias_lr", "head_lr", "target_kl", "entropy", "by_length", "precision"}


class RunConfig(NamedTuple):
    keys: dict[str, Any]
    """A recipe's. A reward whose code the user has not trusted has `Untrusted` as its name."""
    fingerprints: Fingerprints


def read_run_config(folder: Path, *, edited_code: bool = True) -> RunConfig:
    """`edited_code` is whether the user's own code stays trusted after it has changed."""
    path = folder / CONFIG_FILE
    return _opened(load_yaml(path), path, edited_code)


def load_config_file(path: Path) -> Any:
    """The value of a YAML file that the user names. A run's config, even a copy, is read as one."""
    return as_current(load_yaml(path), path)


def as_current(value: Any, origin: Path) -> Any:
    """The same, for a value that is already parsed."""
    return _opened(value, origin).keys if _is_stored(value, origin) else value


def write_run_config(folder: Path, keys: Mapping[str, Any], fingerprints: Fingerprints) -> None:
    keys = plain({key: without_records(value) if key == "started_with" else value for key, value in keys.items()})
    remember_own(keys, fingerprints)
    stored = {"format": FORMAT, **keys, "fingerprints": fingerprints}
    text = yaml.dump(stored, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    write_atomically(folder / CONFIG_FILE, text.encode())


def without_records(value: Any, is_data: bool = False) -> Any:
    """Overrides as plain values, with a digest in the place of any records, which the task's section holds."""
    if isinstance(value, Mapping):
        return {key: without_records(inner, is_data or str(key).endswith("data")) for key, inner in value.items()}
    value = plain(value)
    if is_data and isinstance(value, list):
        return f"{len(value)} items, {hashlib.sha256(repr(value).encode()).hexdigest()[:16]}"
    return value


def _is_stored(value: Any, path: Path) -> bool:
    for file in (path, path.resolve()):
        beside = (file.with_name(name) for name in (METRICS_FILE, POLICY_FILE, CHECKPOINT_FILE))
        if file.name.lower() == CONFIG_FILE and any(map(Path.exists, beside)):
            return True
    if not isinstance(value, Mapping):
        return False
    is_sb3s = str(value.get("name")).endswith("(Stable-Baselines3)")
    return bool(value.keys() & _ONLY_STORED) or value.keys() >= _SPELLED_OUT or is_sb3s


def _opened(value: Any, path: Path, edited_code: bool = True) -> RunConfig:
    keys = as_keys(value, path)
    version, fingerprints = keys.pop("format", 1), keys.pop("fingerprints", None) or {}
    if type(version) is not int or version < 1:
        raise InputError(f"{path}: format must be a whole number from 1, not {version!r:.60}.")
    check_format(version, path)
    if not (keys.get("env") or isinstance(keys.get("text"), Mapping)):
        raise InputError(f"{path} is a run's config, but has neither `env` nor `text`. Restore it from a copy.")
    if not isinstance(fingerprints, dict) or not all(isinstance(files, dict) for files in fingerprints.values()):
        raise InputError(f"{path}: its fingerprints are damaged. Restore it from a copy.")
    keys = guarded(upgraded(keys) if version == 1 else completed(keys), fingerprints if edited_code else {}, path)
    own_start = path.parent / PRETRAINED_FOLDER / POLICY_FILE
    if own_start.is_file() and isinstance(start := keys.get("policy"), str) and Path(start).name == POLICY_FILE:
        keys["policy"] = str(own_start.resolve())  # the folder may have moved
    return RunConfig(keys, fingerprints)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Unescaped, Unicode's own line breaks would be read back as others."""
        breaks = any(mark in text for mark in "\x85\u2028\u2029")
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if breaks else None)


_Dumper.add_representer(str, _Dumper.represent_text)
