"""Users' data in every form, named sets, and the cache."""

import bz2
import dataclasses
import functools
import gzip
import hashlib
import http.server
import json
import lzma
import textwrap
import threading
import warnings

import gymnasium as gym
import pytest
from conftest import need
from helpers import say

from textgym import InputError
from textgym.data import corpus as corpora
from textgym.data.named import NAMED_SETS, fetch
from textgym.data.sources import Source

REVERSE = "textgym/Reverse-v0"
EXPECTED = [("The café opened", ['in 1999, to "loud" praise.']), ("She said", ["it didn't; he agreed."])]
RECORDS = [{"prompt": prompt, "references": references} for prompt, references in EXPECTED]
CSV = 'prompt,references\nThe café opened,"in 1999, to ""loud"" praise."\nShe said,it didn\'t; he agreed.\n'
TSV = "prompt\treferences\n" + "".join(f"{prompt}\t{reference}\n" for prompt, (reference,) in EXPECTED)
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def make(data, **settings):
    return gym.make(REVERSE, data=data, **{"tokenized": False, "max_length": 40, **settings}).unwrapped


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return written


FILES = {
    "a.csv": CSV,
    "saved.CSV": "\ufeffMy pairs\n\n"
    + CSV.replace("prompt,references", " Prompt ,REFERENCES").replace("\n", "\r\n")
    + ",\n",
    "semicolons.csv": 'prompt;reference;\nThe café opened;"in 1999, to ""loud"" praise.";\n'
    'She said;"it didn\'t; he agreed.";',
    "pandas.csv": ',prompt,references\n0,The café opened,"[\'in 1999, to ""loud"" praise.\']"\n'
    "1,She said,it didn't; he agreed.",
    "a.tsv": TSV,
    "a.jsonl": JSONL + "\n",
    "a.json": json.dumps(RECORDS, indent=2),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.tsv.bz2": bz2.compress(TSV.encode()),
    "a.jsonl.xz": lzma.compress(JSONL.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_examples(write, name):
    assert list(make(write(name, FILES[name])).examples) == EXPECTED


def test_parallel_files_folders_lists_and_hugging_face_sets(write, tmp_path):
    need("datasets")
    import datasets

    prompts, references = ("\n\n".join(texts) + "\n\n" for texts in zip(*((p, r[0]) for p, r in EXPECTED), strict=True))
    parallel = {"prompt": write("a.de", prompts), "references": write("a.en", references)}
    write("train.jsonl", JSONL)
    dataset = datasets.Dataset.from_list(RECORDS)
    for data in (parallel, {"train": parallel}, tmp_path, RECORDS, dataset):
        assert list(make(data).examples) == EXPECTED
    assert list(make(datasets.DatasetDict(train=dataset, validation=dataset), split="valid").examples) == EXPECTED


def test_columns_by_name_by_nesting_and_by_number(write):
    nested = [{"translation": {"de": prompt, "en": reference}} for prompt, (reference,) in EXPECTED]
    assert list(make(nested, columns={"prompt": "translation.de", "references": "translation.en"}).examples) == EXPECTED
    headless = write("a.tsv", TSV.partition("\n")[2])
    assert list(make(headless, columns={"prompt": 0, "references": 1}).examples) == EXPECTED
    several = write("b.csv", "src,r1,r2\na,b,c\nd,e,\n")
    env = make(several, columns={"prompt": "src", "references": ["r1", "r2"]})
    assert list(env.examples) == [("a", ["b", "c"]), ("d", ["e"])]


def test_quotes_that_are_plain_text_in_a_tsv_file(write):
    env = make(write("a.tsv", 'prompt\treferences\n"Go\tnow\nstay\there"\n'), tokenized=True)
    assert list(env.examples) == [('"Go', ["now"]), ("stay", ['here"'])]


def test_rows_group_into_examples(write):
    path = write("a.csv", "prompt,references\na,b\nc,d\na,e\n")
    assert len(make(path).examples) == 3
    assert list(make(path, group_by="prompt").examples) == [("a", ["b", "e"]), ("c", ["d"])]


def test_plain_text_is_cut_into_openings_and_endings(write):
    path = write("story.txt", " = A heading = \nThe dog ran home. It rained. The cat sat on a mat\n")
    with pytest.warns(UserWarning, match="2 headings and sentences"):
        env = gym.make("textgym/Continuation-v0", data=path, opening=3).unwrapped
    assert list(env.examples) == [("The dog ran", ["home ."]), ("The cat sat", ["on a mat"])]


def test_long_examples_are_counted_and_scored_whole():
    data = [{"prompt": "a b c", "references": "a b c d"}, {"prompt": "", "references": "a"}]
    with pytest.warns(UserWarning, match="1 prompts are empty.*1 prompts show only.*1 references are longer"):
        env = gym.make(REVERSE, data=data, max_length=2, max_prompt_length=2)
    assert env.unwrapped.vocab.decode(env.reset(options={"examples": 0})[0]["prompt"]) == "b c"
    assert say(env, "a b", examples=0)[0].sum() == pytest.approx(2 / 3)


def test_the_vocabulary_comes_from_the_train_split_alone():
    data = {"train": [{"prompt": "A a", "references": "b"}], "test": [{"prompt": "z", "references": "b z"}]}
    with pytest.warns(UserWarning, match="1 prompt words are not in the vocabulary"):
        env = make(data, split="test", lowercase=True)
    assert env.vocab.words == ["a", "b", "<eos>", "<unk>"]
    assert env.examples[0].references == ["b z"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "source,target\na,b\n", r"a\.csv, line 1: no column is named 'prompt'"),
        ("a.csv", 'prompt,references\n"a\nb",c\nd, \n', r"a\.csv, line 4: a reference is empty"),
        ("a.csv", "prompt,references\na,b, c\n", r"a\.csv, line 2: 3 fields where 2"),
        ("a.csv", 'prompt,references\na,"b\nc,d\n', r"a\.csv, line 2: a quote is not closed"),
        ("a.csv", "prompt,references,Prompt\na,b,c\n", r"a\.csv, line 1: two columns"),
        ("a.csv", CSV.encode("latin-1"), r"a\.csv, line 2: this is not UTF-8"),
        ("a.txt", "a b".encode("utf-16-le"), r"a\.txt, line 1: this is not UTF-8"),
        ("a.jsonl", JSONL + '{"prompt": "a"}', r"a\.jsonl, line 3: there is no column 'references'"),
        ("a.jsonl", '{"prompt": "a"}\n' + JSONL, r"a\.jsonl, line 2: this record has references"),
        ("a.jsonl", JSONL + '{"prompt": "a", "references": []}', r"a\.jsonl, line 3: a reference is empty"),
        ("a.jsonl", JSONL + "{oops", r"a\.jsonl, line 3: this is not valid JSON"),
        ("a.jsonl", JSONL + "3", r"a\.jsonl, line 3: expected a record"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-9], r"a\.jsonl\.gz is cut short"),
        ("a.xlsx", "PK", "Save it as CSV"),
        ("a.txt", "a " * 20_001, r"a\.txt, example 1: a prompt has 20,001 words"),
        ("a.csv", "prompt,gold\na,b\n", r"needs references, and .*a\.csv has none"),
    ],
    ids=range(16),
)
def test_bad_files_are_named_with_their_line(write, name, content, message):
    with pytest.raises(InputError, match=message):
        make(write(name, content)).reset()


def test_bad_parallel_files_are_named(write):
    prompts = write("a.de", "a\nb\nc\n")
    with pytest.raises(InputError, match=r"a\.de has 3 lines but .*a\.en has 2"):
        make({"prompt": prompts, "references": write("a.en", "a\nb\n")})
    with pytest.raises(InputError, match=r"a\.en, line 2: the reference is empty"):
        make({"prompt": prompts, "references": write("a.en", "a\n\nc\n")})


def test_envs_share_one_copy_and_the_cache_follows_the_content(write, monkeypatch, tmp_path):
    def afresh():
        corpora._in_use.clear()
        return make(path).examples[-1]

    monkeypatch.setenv("TEXTGYM_CACHE", str(tmp_path))
    path = write("big.jsonl", JSONL * 4000)
    assert make(path).examples is make(path, reward="bleu").examples
    with monkeypatch.context() as unreadable:
        unreadable.delattr(Source, "read")
        assert afresh() == EXPECTED[1]
    (cache,) = (tmp_path / "derived").iterdir()
    cache.write_bytes(cache.read_bytes()[:-1] + b"\x7f")
    assert afresh() == EXPECTED[1]
    write("big.jsonl", (JSONL * 4000).replace("She", "Who"))
    assert make(path).examples[-1].prompt == "Who said"


@pytest.mark.parametrize(
    ("name", "examples", "references"),
    [
        ("multi30k", [29_000, 1014, 1000], [29_000, 1014, 1000]),
        ("e2e", [4862, 547, 630], [42_061, 4672, 4693]),
        ("scitldr", [1992, 619, 618], None),
    ],
)
def test_named_sets_have_their_published_sizes(corpus, name, examples, references):
    corpus(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        splits = [make(name, split=split).examples for split in ("train", "valid", "test")]
    assert list(map(len, splits)) == examples
    assert references in (None, [len(split.references) for split in splits])


@pytest.mark.parametrize("name", [name for name, named in NAMED_SETS.items() if not named.unpacked])
def test_the_recorded_hashes_are_the_files(corpus, name):
    hashes = NAMED_SETS[name].hashes
    assert {file: hashlib.sha256((corpus(name) / file).read_bytes()).hexdigest() for file in hashes} == hashes


def test_downloads_are_checked_kept_and_explained(tmp_path, monkeypatch, write, capsys):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    hashes = {"train.jsonl": hashlib.sha256(JSONL.encode()).hexdigest()}
    address = f"http://127.0.0.1:{server.server_port}"
    tiny = dataclasses.replace(
        NAMED_SETS["e2e"], address=address, hashes=hashes, splits={"train": "train.jsonl"}, reading={}
    )
    monkeypatch.setitem(NAMED_SETS, "tiny", tiny)
    monkeypatch.setenv("TEXTGYM_DATA", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    write("train.jsonl", JSONL[:-5])
    with pytest.raises(InputError, match="hash"):
        fetch("tiny")
    assert not list((tmp_path / "home" / "tiny").iterdir())
    write("train.jsonl", JSONL)
    assert list(make("tiny").examples) == EXPECTED
    assert "100%" in capsys.readouterr().err

    server.shutdown(), server.server_close()
    assert list(make("tiny").examples) == EXPECTED
    (tmp_path / "home" / "tiny" / "train.jsonl").unlink()
    with pytest.raises(InputError, match=f"put train.jsonl from {address}/ into {tmp_path}/home/tiny"):
        fetch("tiny")


def test_hard_wrapped_text_gives_the_sentences_of_unwrapped_text(tmp_path):
    paragraphs = [
        " ".join(f"Sentence {n} of part {part} runs on for a good many words." for n in range(9)) for part in range(4)
    ]
    (tmp_path / "long.txt").write_text("\n".join(paragraphs))
    (tmp_path / "wrapped.txt").write_text("\n\n".join(textwrap.fill(paragraph, 70) for paragraph in paragraphs))
    envs = (
        gym.make("textgym/Continuation-v0", data=tmp_path / name, vocabulary=None)
        for name in ("long.txt", "wrapped.txt")
    )
    whole, wrapped = (list(env.unwrapped.examples) for env in envs)
    assert (wrapped, len(whole)) == (whole, 36)


@pytest.mark.parametrize(
    ("name", "text", "settings", "expected"),
    [
        ("a.csv", "a;b, c\nd;e\n", {"columns": {"prompt": 0, "references": 1}}, ["b, c"]),
        ("a.csv", "a;b, c\n", {"columns": {"prompt": 0, "references": 1}}, "either ',' or ';'"),
        ("a.txt", "a\tb, c\n", {"columns": {"prompt": 0, "references": 1}}, ["b, c"]),
        ("a.jsonl", '{"prompt": "a", "completion": "b"}', {}, ["b"]),
        ("a.json", '[\n{"prompt": "a",\n"reference": "b"},\n\n{"prompt": "a", "reference": ""}]', {}, "line 5"),
    ],
)
def test_references_are_found_or_the_doubt_is_named(tmp_path, name, text, settings, expected):
    (tmp_path / name).write_text(text)
    make = functools.partial(gym.make, "textgym/Translation-v0", data=tmp_path / name, min_count=1, **settings)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            make()
    else:
        assert make().unwrapped.examples[0].references == expected
