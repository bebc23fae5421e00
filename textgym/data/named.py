"""Public data sets by name: where they come from, and how their files are laid out."""

import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textgym.data.records import Columns
from textgym.errors import InputError
from textgym.storage.files import data_home, locked

_GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class NamedSet:
    description: str
    address: str
    hashes: dict[str, str]
    """Each file's SHA-256, or `md5:` and its MD5."""
    splits: dict[str, Any]
    """A file name, or parallel file names, for each split."""
    reading: dict[str, Any] = field(default_factory=dict)
    """Defaults for the settings that say how to read the files."""
    unpacked: dict[str, str] = field(default_factory=dict)
    """For each zip archive, the folder that its files go into, or the last of its files to be put in place."""


NAMED_SETS = {
    "wikitext2": NamedSet(
        "Wikipedia articles, 2 million words (Merity et al. 2016; CC BY-SA)",
        f"{_GITHUB}/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2",
        {
            "train.txt": "9e9fa1ad55b1c2c95b08e37dd8e653f638fac2c6de904b79e813611eefbc985f",
            "valid.txt": "f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8",
            "test.txt": "d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0",
        },
        {"train": "train.txt", "valid": "valid.txt", "test": "test.txt"},
        {"tokenized": True},
    ),
    "multi30k": NamedSet(
        "German to English captions, 29,000 pairs (Elliott et al. 2016; for research and education)",
        f"{_GITHUB}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok",
        {
            "train.lc.norm.tok.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
            "train.lc.norm.tok.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
            "val.lc.norm.tok.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
            "val.lc.norm.tok.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
            "test_2016_flickr.lc.norm.tok.de": "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4",
            "test_2016_flickr.lc.norm.tok.en": "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
        },
        {
            split: {"prompt": f"{stem}.lc.norm.tok.de", "references": f"{stem}.lc.norm.tok.en"}
            for split, stem in (("train", "train"), ("valid", "val"), ("test", "test_2016_flickr"))
        },
        {"tokenized": True, "lowercase": True},
    ),
    "e2e": NamedSet(
        "Restaurant facts to text, 4,862 records (Novikova et al. 2017; CC BY-SA 4.0)",
        f"{_GITHUB}/tuetschek/e2e-dataset/ab0d967dd5729ce455ef14ba9ffafc456a335264",
        {
            "trainset.csv": "f27d48df45815288ab15619d47a79028c300fbb7f42e373668aba0b98c1d57c6",
            "devset.csv": "fc26b78cdb849c80545f513b223d1e051138b43882eeb79e3eb153e689c864f9",
            "testset_w_refs.csv": "edc8db685e39bb9824d5bd70c18b1c9b0412d14b527aa960e2d1c8251ee15ccd",
        },
        {"train": "trainset.csv", "valid": "devset.csv", "test": "testset_w_refs.csv"},
        {"columns": Columns(prompt="mr", references="ref"), "group_by": "mr"},
    ),
    "scitldr": NamedSet(
        "Abstracts to one-line summaries, 1,992 papers (Cachola et al. 2020; Apache-2.0)",
        f"{_GITHUB}/allenai/scitldr/5ccad9c00a60ad75c9e04abf7f27d0f53f983b20/SciTLDR-Data/SciTLDR-A",
        {
            "train.jsonl": "b222771d387be585cfdf5ae957b36757138415a352e0a3e3b23f73f87c3b1119",
            "dev.jsonl": "3191fa98ccc09521332b7a1cd63b1930be4e8df125a235ccd31e40329709525e",
            "test.jsonl": "fb42dd6cd4f4a1928ae8a01a189456fbfe994a07e938bd49f68653933f6503c9",
        },
        {"train": "train.jsonl", "valid": "dev.jsonl", "test": "test.jsonl"},
        {"columns": Columns(prompt="source", references="target")},
    ),
    "flickr8k": NamedSet(
        "8,000 photos with 5 captions each (Hodosh et al. 2013)",
        "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k",
        {
            "Flickr8k_text.zip": "md5:bf6c1abcb8e4a833b7f922104de18627",
            "Flickr8k_Dataset.zip": "md5:f18a1e2920de5bd84dae7cf08ec78978",
        },
        {
            split: {"file": "Flickr8k.token.txt", "only": f"Flickr_8k.{stem}Images.txt"}
            for split, stem in (("train", "train"), ("valid", "dev"), ("test", "test"))
        },
        {"tokenized": True},
        {"Flickr8k_text.zip": "Flickr8k.token.txt", "Flickr8k_Dataset.zip": "images"},
    ),
}


def fetch(name: str) -> Path:
    """The folder of a named set. Missing files are downloaded and checked; those already there are kept."""
    named, folder = NAMED_SETS[name], data_home() / name
    if not all((folder / named.unpacked.get(file, file)).exists() for file in named.hashes):
        with locked(folder):
            _download(named, folder)
    return folder


def _download(named: NamedSet, folder: Path) -> None:
    present = {file for file in (*named.hashes, *named.unpacked.values()) if (folder / file).exists()}
    missing = [file for file in named.hashes if not present & {file, named.unpacked.get(file)}]
    for index, file in enumerate(missing):
        import pooch

        try:
            pooch.retrieve(f"{named.address}/{file}", named.hashes[file], fname=file, path=folder, progressbar=True)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            cause = "its hash is not the expected one" if type(error) is ValueError else cause
            raise InputError(
                f"Could not download {file} ({cause}). Try again, or put {', '.join(missing[index:])} "
                f"from {named.address}/ into {folder}. TEXTGYM_DATA sets the parent folder."
            ) from None
    for archive, result in named.unpacked.items():
        if not (folder / result).exists():
            _unpack(folder / archive, folder / result)


def _unpack(archive: Path, result: Path) -> None:
    """Flatten the archive's own folders. `result` appears last, so an interrupted unpacking is done again."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        try:
            with zipfile.ZipFile(archive) as zipped:
                for member in zipped.infolist():
                    name = Path(member.filename).name
                    if not member.is_dir() and not name.startswith("."):
                        (files / name).write_bytes(zipped.read(member))
        except zipfile.BadZipFile as error:
            raise InputError(f"{archive} is damaged ({error}). Delete it, and it is downloaded again.") from None
        if not result.suffix:
            files.rename(result)
            return
        for path in sorted(files.iterdir(), key=lambda path: path.name == result.name):
            path.replace(result.parent / path.name)
