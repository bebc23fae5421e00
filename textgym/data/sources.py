"""What `data=` may be, resolved to one source for each split."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from textgym.data.captions import read_captions
from textgym.data.columns import Layout
from textgym.data.named import NAMED_SETS, fetch
from textgym.data.paragraphs import read_paragraphs
from textgym.data.records import Column, Columns, Records, is_plain, read_file, read_objects, read_parallel
from textgym.data.text_files import format_of, read_lines
from textgym.errors import InputError, unknown
from textgym.settings import plain
from textgym.storage.files import content_hash
from textgym.text.conversations import Conversation, all_text, as_written

SPLITS = {
    "train": "train",
    "valid": "valid",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "test": "test",
}
_PARALLEL_KEYS = ("prompt", "references")
_LISTED_KEYS = ("file", "only")
_PARALLEL_MARKS = {"prompt": {"article", "source", "src"}, "references": {"title", "target", "tgt"}}


@dataclass(frozen=True)
class Source:
    """One split's text: a file, parallel files (the prompts' first), or objects in memory."""

    paths: tuple[Path, ...]
    objects: Iterable[Any]
    columns: Columns
    group_by: Column | None
    captions: bool = False
    """Whether each prompt is an image's name."""
    running_text: bool = False
    """Whether a text file's hard-wrapped lines are joined."""
    only: Path | None = None
    """A file that lists the prompts to keep."""
    share: tuple[float, float] = (0, 1)
    """Keep the prompts whose hash, from 0 to 1, lies in this range."""
    optional_references: bool = False

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths)) or "the data"

    def read(self) -> Records:
        if not self.paths:
            records = self._in_memory
        elif len(self.paths) > 1:
            records = _grouped(read_parallel(self.paths[0], self.paths[1:]), self)
        elif self.running_text and is_plain(self.paths[0], self.columns):
            paragraphs = [line for line in read_paragraphs(self.paths[0]) if line.strip()]
            records = Records(paragraphs, [], [0] * len(paragraphs))
        else:
            records = self._records(read_captions if self.captions else read_file, self.paths[0])
        if Conversation in set(map(type, records.prompts)) and "" in records.prompts:
            number = records.prompts.index("") + 1
            raise InputError(f"{self}, example {number}: the prompt is empty, where others hold messages.")
        if self.only:
            listed = {line.strip() for line in read_lines(self.only)} - {""}
            if missing := listed.difference(records.prompts):
                raise InputError(f"{self.only} lists {min(missing)!r}, which is not in {self}.")
            records = records.where(listed.__contains__)
        if self.share != (0, 1):
            records = records.where(lambda prompt: self.share[0] <= _hash(prompt) < self.share[1])
            if not records.prompts:
                raise InputError(f"{self} is too small to hold out a part. Give a valid split, or raise held_out.")
        if not records.prompts:
            raise InputError(f"There are no examples in {self}.")
        return records

    @cached_property
    def fingerprint(self) -> str:
        """Equal for sources that give the same records."""
        files = [(content_hash(path), format_of(path)) for path in self.paths]
        content = (files, self.columns, self.group_by) if files else self._in_memory
        choice = self.captions, self.running_text, self.only and content_hash(self.only), self.share
        return hashlib.sha256(repr((content, choice, self.optional_references)).encode()).hexdigest()

    @cached_property
    def fields_fingerprint(self) -> int:
        """Within this process, equal for sources whose other columns are too. An object counts by its identity."""
        return hash(None if self.paths else json.dumps(self._in_memory.fields, default=id, skipkeys=True))

    def digests(self) -> dict[str, str]:
        """Of each file's content and format, by its name; or of the records' text. A run stores these."""
        files = [*self.paths, *filter(None, [self.only])]
        digests = {str(path.resolve()): content_hash(path) + format_of(path) for path in files}
        if self.paths:
            return digests
        text = json.dumps([[*map(as_written, self._in_memory.prompts)], self._in_memory.grouped()], default=plain)
        return {"the list of records": hashlib.sha256(text.encode()).hexdigest(), **digests}

    def rows(self, with_fields: bool) -> list[dict[Column, Any]]:
        """Plain records, by default with only the prompts and references, which read as the objects in memory do."""
        records, columns = self._in_memory, self.columns
        named = "references" if columns.references is None else columns.references
        usual = (named or ("references",)) if isinstance(named, tuple) else (named,)
        rows = []
        for number, (prompt, texts) in enumerate(zip(records.prompts, records.grouped(), strict=True)):
            row: dict[Column, Any] = {columns.prompt: prompt, **(records.fields[number] if with_fields else {})}
            first, *others = (with_fields and Layout.of(row, columns, None).references) or usual
            if texts and (others or first not in row or texts != [str(row[first])]):
                row |= dict.fromkeys(others) | {first: texts[0] if len(texts) == 1 else texts}
            if self.group_by is not None:
                row.setdefault(self.group_by, number)
            rows.append(plain(row))
        return rows

    @cached_property
    def _in_memory(self) -> Records:
        return self._records(read_objects, self.objects)

    def _records(self, read: Callable[..., Records], origin: Any) -> Records:
        try:
            return read(origin, self.columns, self.group_by)
        except InputError:
            if not self.optional_references or self.columns.references is not None:
                raise
            return read(origin, Columns(prompt=self.columns.prompt, references=()), self.group_by)


def _grouped(records: Records, source: Source) -> Records:
    if source.group_by is None:
        return records
    if source.group_by != source.columns.prompt:
        raise InputError(f"{source} have no columns. To join the lines that share a prompt, set group_by=prompt.")
    rows = (
        {"prompt": prompt, "references": texts}
        for prompt, texts in zip(records.prompts, records.grouped(), strict=True)
    )
    return read_objects(rows, Columns(), "prompt")


def _hash(prompt: str) -> float:
    """The same whatever the case and spacing, which tokenising may erase."""
    letters = "".join(all_text(prompt).casefold().split()).encode(errors="replace")
    return int.from_bytes(hashlib.blake2s(letters, digest_size=4).digest()) / (1 << 32)


def with_held_out(sources: Mapping[str, Source], share: float) -> dict[str, Source]:
    """Cut any missing valid and test split from train. Examples with the same prompt stay together."""
    sources = dict(sources)
    for split in ("valid", "test"):
        if share and split not in sources and (train := sources.get("train")):
            start = train.share[0]
            sources[split] = replace(train, share=(start, start + share))
            sources["train"] = replace(train, share=(start + share, 1))
    return sources


def split_name(name: object) -> str:
    if str(name).lower() not in SPLITS:
        raise unknown("split", name, ("train", "valid", "test"))
    return SPLITS[str(name).lower()]


def reading_defaults(config: Any) -> dict[str, Any]:
    """The settings with which `config.data` is read if it names a set, less those that the user changed."""
    if not (isinstance(config.data, str) and config.data in NAMED_SETS):
        return {}
    fields = type(config).model_fields
    reading = NAMED_SETS[config.data].reading
    return {key: reading[key] for key in reading if key in fields and getattr(config, key) == fields[key].default}


def resolve(data: Any, columns: Columns, group_by: Column | None, captions: bool = False) -> dict[str, Source]:
    """Data that is not divided into splits is the train split alone."""
    folder = Path()
    if isinstance(data, str) and data in NAMED_SETS:
        data, folder = NAMED_SETS[data].splits, fetch(data)
    elif isinstance(data, str | os.PathLike) and Path(data).expanduser().is_dir():
        data = _files_by_split(Path(data).expanduser())
    sources = {}
    for name, part in (data if _is_by_split(data, columns) else {"train": data}).items():
        only = None
        if isinstance(part, Mapping) and set(part) == set(_LISTED_KEYS):
            part, only = part["file"], _existing(folder, part["only"])
        part = _records_in(part) if _is_by_column(part) else part
        paths = tuple(_existing(folder, file) for file in _file_names(part))
        sources[split_name(name)] = Source(paths, () if paths else part, columns, group_by, captions, only=only)
    if not sources:
        raise InputError("data: the dict is empty. Give a train, valid or test split.")
    return sources


def _is_by_split(data: Any, columns: Columns) -> bool:
    others = {*_PARALLEL_KEYS, *_LISTED_KEYS, columns.prompt} - SPLITS.keys()
    return isinstance(data, Mapping) and not others & data.keys()


def _is_by_column(part: Any) -> bool:
    """Whether it is a dict of lists, as opposed to one of files' names."""
    if not isinstance(part, Mapping) or not part:
        return False
    return all(isinstance(each, Iterable) and not isinstance(each, str | Mapping) for each in part.values())


def _records_in(by_column: Mapping[Any, Iterable[Any]]) -> list[dict[Any, Any]]:
    lists = {name: list(values) for name, values in by_column.items()}
    if len(set(map(len, lists.values()))) > 1:
        counts = ", ".join(f"{name} has {len(values):,}" for name, values in lists.items())
        raise InputError(f"data: each column needs one item for each example, but {counts}.")
    if lists.keys() == set(_PARALLEL_KEYS) and (texts := lists["references"]) and all(map(_names_a_file, texts)):
        raise InputError("data: these lists name files. For parallel files, give `prompt` one file, not a list.")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _file_names(part: Any) -> list[Any]:
    if isinstance(part, str | os.PathLike):
        return [part]
    if isinstance(part, Mapping):
        if set(part) != set(_PARALLEL_KEYS):
            raise InputError(f"Parallel files need the keys 'prompt' and 'references', not {list(part)}.")
        references = part["references"]
        if not isinstance(part["prompt"], str | os.PathLike):
            raise InputError("data: give both `prompt` and `references` as lists of texts, or both as files.")
        return [part["prompt"], *(references if isinstance(references, list | tuple) else [references])]
    if isinstance(part, list | tuple) and part and all(_names_a_file(item) for item in part):
        raise InputError(
            f"data: a list holds records or prompts, not files such as {part[0]}. Join the files into one."
        )
    if not isinstance(part, Iterable) or hasattr(part, "iloc"):
        raise InputError(
            f"data takes a set's name, a file, a list of records or a dict of those by split, not "
            f"{type(part).__name__}. For a DataFrame, pass frame.to_dict('records')."
        )
    return []


def _names_a_file(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and "." in os.fspath(item) and os.path.isfile(item)  # noqa: PTH113


def _existing(folder: Path, file: Any) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"Expected a file's name, not {file!r:.60}. Put records in a list.")
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. {unknown('data set', str(file), NAMED_SETS)}")
    return path


def _files_by_split(folder: Path) -> dict[str, Any]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if (split := SPLITS.get(path.name.partition(".")[0].lower())) and path.is_file():
            files.setdefault(split, []).append(path)
    if not files:
        raise InputError(f"{folder} holds no file named train, valid or test, such as train.jsonl.")
    return {split: paths[0] if len(paths) == 1 else _parallel(paths) for split, paths in files.items()}


def _parallel(paths: list[Path]) -> dict[str, Path]:
    """Two files that say which is which, as Gigaword's train.article.txt and train.title.txt do."""
    parts = {path: set(path.name.lower().split(".")) for path in paths}
    roles = {role: path for role, marks in _PARALLEL_MARKS.items() for path in paths if marks & parts[path]}
    if len(paths) > 2 or len(set(roles.values())) < 2:
        raise InputError(
            f"{paths[0].parent} holds both {paths[0].name} and {paths[1].name}. Name the files: "
            "'data={train: FILE}', or for parallel text 'data={train: {prompt: FILE, references: FILE}}'."
        )
    return roles


def portable(
    data: Any, columns: Columns, sources: Callable[[], Mapping[str, Source]], with_fields: bool = False
) -> Any:
    """`data` as YAML can hold it: files named so that they are found from any folder, and records by `Source.rows`."""

    def of_split(name: object, part: Any) -> Any:
        if isinstance(part, str | os.PathLike) or (isinstance(part, Mapping) and not _is_by_column(part)):
            return _from_anywhere(part)
        return sources()[split_name(name)].rows(with_fields)

    if _is_by_split(data, columns):
        return {str(name): of_split(name, part) for name, part in data.items()}
    return data if isinstance(data, str) and data in NAMED_SETS else of_split("train", data)


def _from_anywhere(files: Any) -> Any:
    if isinstance(files, Mapping):
        return {str(key): _from_anywhere(part) for key, part in files.items()}
    if isinstance(files, list | tuple):
        return list(map(_from_anywhere, files))
    if isinstance(files, str | os.PathLike) and (path := Path(files).expanduser()).exists():
        return str(path.resolve())
    return plain(files)
