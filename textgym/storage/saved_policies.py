"""Find a saved policy, and read its vocabulary without torch."""

import functools
from pathlib import Path
from typing import Any

from textgym.errors import InputError
from textgym.storage.files import content_hash
from textgym.storage.hub import found_from_anywhere, hub_name, token_vocabulary
from textgym.storage.run_files import CONFIG_FILE, PRETRAINED_FOLDER
from textgym.storage.tensor_files import read_tensors
from textgym.text.characters import CharacterVocabulary
from textgym.text.sentences import SentenceVocabulary
from textgym.text.tokens import TokenVocabulary
from textgym.text.vocabulary import Vocabulary

ASSETS = Path(__file__).parents[1] / "assets"
BUILT_IN = "wikitext2"
POLICY_FILE = "policy.safetensors"


def policy_path(policy: str | Path) -> Path:
    """The file behind the built-in prior's name, a run folder, or a policy file itself."""
    if policy == BUILT_IN:
        return ASSETS / f"{BUILT_IN}.safetensors"
    path = Path(policy).expanduser()
    path = path / POLICY_FILE if path.is_dir() else path
    if not path.is_file():
        first = path.with_name(PRETRAINED_FOLDER)
        advice = f"Its first stage is in {first}." if first.is_dir() else f"Give a run folder, {BUILT_IN!r} or hf:NAME."
        raise InputError(f"There is no policy at {path}. {advice}")
    return path


def run_folder_of(policy: str | Path) -> Path | None:
    """None for a policy that no run's config lies beside."""
    folder = None if hub_name(policy) else policy_path(policy).parent
    return folder if folder and (folder / CONFIG_FILE).is_file() else None


def vocabulary_of(policy: str | Path) -> Vocabulary:
    if name := hub_name(policy):
        return token_vocabulary(found_from_anywhere(name))
    path = policy_path(policy)
    return _vocabulary(path, content_hash(path))


def vocabulary_from_json(plain: dict[str, Any]) -> Vocabulary:
    """The inverse of any vocabulary's `to_json`."""
    if "tokenizer" in plain or "characters" in plain:
        kind = TokenVocabulary if "tokenizer" in plain else CharacterVocabulary
        vocab = kind(**{key: value for key, value in plain.items() if key != "scheme"})
        vocab.scheme = plain.get("scheme", "moses")
        return vocab
    if source := plain.get("source"):
        plain = plain | {"source": vocabulary_from_json(source)}
    return SentenceVocabulary(**plain) if "sentences" in plain else Vocabulary(**plain)


@functools.lru_cache(maxsize=8)
def _vocabulary(path: Path, version: str) -> Vocabulary:
    return vocabulary_from_json(read_tensors(path)[1]["vocabulary"])
