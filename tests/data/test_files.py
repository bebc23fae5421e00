"""Files as pandas, NumPy and spreadsheets write them are read rightly, or refused with the cause."""

import json

import numpy as np
import pytest
from conftest import need
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError, score
from textgym.data.captions import read_captions
from textgym.data.cells import texts_in_cell
from textgym.data.records import Columns, read_file, read_hypotheses, read_objects, read_parallel
from textgym.data.word_lists import read_words
from textgym.data.word_vectors import stored_vectors
from textgym.rewards import Validity

LONG = "a reference so long that NumPy gives it a line of its own when it prints an array"
EXPECTED = [("hi, you", ["it's fine", LONG, 'say "né"\tnow']), ("bye", ["ciao"])]
TWO = [("a", ["b", "c"]), ("d", ["e"])]
ONE = [("a", ["b"]), ("d", ["e"])]
BY_NUMBER = {"prompt": 0, "references": 1}


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return written


@pytest.fixture
def pd():
    need("pandas")
    import pandas

    return pandas


def pairs(records):
    return list(zip(records.prompts, records.grouped(), strict=True))


def read(path, **columns):
    return pairs(read_file(path, Columns(**columns), None))


def frame_of(pd, collection=list):
    return pd.DataFrame([{"prompt": prompt, "references": collection(texts)} for prompt, texts in EXPECTED])


COLLECTIONS = {
    "list": lambda pd, texts: texts,
    "tuple": lambda pd, texts: tuple(texts),
    "array": lambda pd, texts: np.array(texts),
    "objects": lambda pd, texts: np.array(texts, object),
    "scalars": lambda pd, texts: list(np.array(texts)),
    "bytes": lambda pd, texts: [text.encode() for text in texts],
}


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_collections_in_memory_and_in_cells(pd, tmp_path, kind):
    frame = frame_of(pd, lambda texts: COLLECTIONS[kind](pd, texts))
    for rows in (
        frame.to_dict("records"),
        frame.itertuples(),
        frame.to_records(),
        (row for _, row in frame.iterrows()),
    ):
        records = read_objects(rows, Columns(), None)
        assert pairs(records) == EXPECTED
        assert set(map(type, records.prompts + records.references)) == {str}
    for name, separator in (("a.csv", ","), ("a.tsv", "\t"), ("a.txt", "\t")):
        frame.to_csv(tmp_path / name, sep=separator)
        assert read(tmp_path / name) == EXPECTED


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1), min_size=1))
def test_any_texts_survive_being_spelled_in_a_cell(texts):
    for spelled in (texts, tuple(texts), np.array(texts), repr(np.array(texts)), [*np.array(texts)], json.dumps(texts)):
        assert texts_in_cell(str(spelled)) == texts


@pytest.mark.parametrize(
    "cell", ['("Hello")', '["Go" he said]', "['a'] ['b']", "[1, 2]", "[...]", "{'a': 'b'}", "()", "'a'", "None", "['a'"]
)
def test_text_in_brackets_stays_text(cell):
    assert texts_in_cell(cell) == (cell,)


@pytest.mark.parametrize("orient", ["records", "split", "index", "columns", "table", "values"])
def test_every_json_orient(pd, tmp_path, orient):
    frame_of(pd).set_axis([7, 3]).to_json(path := tmp_path / "a.json", orient=orient)
    assert read(path, **BY_NUMBER if orient == "values" else {}) == EXPECTED


def test_references_that_pandas_has_grouped(pd, tmp_path):
    groups = pd.DataFrame({"prompt": [*"aad"], "reference": [*"bce"]}).groupby("prompt").reference
    for grouped in (groups.unique(), groups.agg(list), groups.agg(tuple)):
        grouped.to_csv(tmp_path / "a.csv")
        assert (
            read(tmp_path / "a.csv") == pairs(read_objects(grouped.reset_index().itertuples(), Columns(), None)) == TWO
        )


def test_what_pandas_loses_is_refused(pd, tmp_path):
    for cell, message in (
        (np.array(["a"] * 2000), "middle was left out"),
        (pd.Series(["a", "b"]), "printed Series"),
        (pd.array(["it's", "b"]), "does not escape its quotes"),
        (np.array([["a", "b"], ["c", "d"]]), "must hold text or a list of texts"),
        (["a", np.nan], "a reference is empty"),
        ([], "a reference is empty"),
    ):
        pd.DataFrame([{"prompt": "a", "references": cell}]).to_csv(path := tmp_path / "a.csv")
        with pytest.raises(InputError, match=f"a.csv, line 2: .*{message}"):
            read(path)
        assert read(path, references=()) == [("a", [])]


def test_missing_values_and_numbers_in_memory(pd):
    for missing in (None, np.nan, np.float32("nan"), pd.NA, pd.NaT):
        rows = [{"prompt": np.int64(3), "reference": np.float32(0.1), "reference2": missing}]
        assert pairs(read_objects(rows, Columns(), None)) == [("3", ["0.1"])]
        with pytest.raises(InputError, match="record 1: a reference is empty"):
            read_objects([{"prompt": "a", "reference": missing}], Columns(), None)


def test_savetxt_with_its_header_as_a_comment(tmp_path):
    rows = np.array([["a", "b"], ["d", "e"]])
    np.savetxt(path := tmp_path / "a.txt", rows, "%s", ",", header="prompt,reference")
    assert read(path) == pairs(read_objects(rows, Columns(**BY_NUMBER), None)) == ONE


@pytest.mark.parametrize(
    "names",
    [
        "reference,reference2",
        "reference,reference.1",
        "Reference 1,Reference 2",
        "references_0,references_1",
        "ref1,ref2",
        "ref,ref-2",
        "reference_a,reference_b",
        "reference (1),reference (2)",
        "target1,target2",
        "response,response_2",
    ],
)
def test_numbered_columns_of_references(write, names):
    assert read(write("a.csv", f"prompt,{names},reference_id\na,b,c,7\nd,e,,8\n")) == TWO


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "prompt,references\na,['b' 'c']\nd,np.str_('e')\n", TWO),
        ("a.csv", "prompt,ref10,ref2\na,c,b\nd,nan,e\n", TWO),
        ("a.csv", "mr,ref,ref2\na,b,c\nd,e,<NA>\n", TWO),
        ("a.csv", "\ufeffprompt,reference\r\na,b\r\n\ufeffprompt,reference\r\nd,e\r\n", ONE),
        ("a.csv", '\ufeff"prompt","reference"\na,b\n\ufeff"prompt","reference"\nd,e\n', ONE),
        ("a.csv", "prompt,reference\na,b\nReference,Prompt\ne,d\n", ONE),
        ("a.csv", "prompt,reference\na,b\n,prompt,references\n0,d,e\n", ONE),
        ("a.csv", "sep=;\nprompt;reference;;\na;b;;\n;;;\nsep=;\nprompt;reference\nd;e\n", ONE),
        ("a.csv", "# prompt, then its answer\nprompt,reference\na,b\nd,e\n", ONE),
        ("a.csv", 'prompt,reference,,\ra,b,,"x\ny"\rd,e,,\r', ONE),
        ("a.csv", "prompt,reference\r\r\na,b\r\r\nd,e\r\r\n", ONE),
        ("a.csv", 'prompt, "reference"\na,    "b"\nd, e\n', ONE),
        ("a.csv", "prompt,reference\ndef f():,    return 1\n", [("def f():", ["    return 1"])]),
        ("a.csv", "prompt,reference\n\"('a', 'b')\",c\n['d' 'e'],f\n", [("('a', 'b')", ["c"]), ("d e", ["f"])]),
        ("a.csv", "prompt,ref,response_1,response_2\na,7,b,c\n", [("a", [])]),
        ("a.csv", "prompt\na\rb\nc\n", [("a b", []), ("c", [])]),
        ("a.tsv", "prompt\treference\na\tb\rc\n", [("a", ["b c"])]),
        ("a.tsv", 'prompt\treference\na\t"b\tc"\n', [("a", ["b\tc"])]),
        ("a.txt", "a\rb\n\ufeffc\n", [("a\rb", []), ("c", [])]),
        ("a.json", '["a", "b"]', "expected a record"),
        ("a.json", '{"prompt": ["a", "d"], "references": [["b", "c"], ["e"]]}', TWO),
        ("a.json", '[{"prompt": ["a", "d"], "references": ["b", "c"]}]', [("a d", ["b", "c"])]),
        ("a.jsonl", '{"prompt": "a", "reference": "[\'b\']"}', [("a", ["['b']"])]),
        ("a.jsonl", '{"prompt": "d", "ref1": "e"}\n\ufeff{"prompt": "a", "ref1": "b", "ref2": "c"}', TWO[::-1]),
        ("a.json", '{"prompt": ["hi", "bye"], "references": ["hello", "ciao"]}', "line 1: .* a list for each column"),
        ("a.json", '{"prompt": ["hi", "bye"]}', "a list for each column"),
        ("a.json", '[["a", "b"]]', "no column names"),
        ("a.json", '{"prompt": {"0": "a", "1": "d"}, "reference": {"0": "b"}}', "record 2: a reference is empty"),
        ("a.jsonl", '{"prompt": "a", "reference": "b", "reference": "c"}', "line 1: 'reference' is given twice"),
        ("a.csv", "prompt,reference,\na,b, c\n", "line 2: a column with no name"),
        ("a.csv", "prompt,ref1,ref2,response\na,b,c,d\n", "either 'response' or 'ref1'"),
        ("a.csv", "prompt,ref1,ref2\na,b,NA\n", "line 2: NA may stand for an empty cell"),
        ("a.csv", "prompt,reference\na,NaN\n", "line 2: a reference is empty"),
        ("a.csv", "prompt,reference\n#NAME?,b\n", "line 2: 'prompt' holds the spreadsheet error"),
        ("a.csv", ",prompt,reference\n,first,list\n0,a,b\n", "line 2: .* second row of the header"),
        ("a.txt", ",0\n0,a\n1,b\n", "line 1: ',0' looks like a table's header"),
        ("a.txt", "# prompt reference\na b\n", "looks like a table's header"),
        ("a.csv", "prompt,reference\na,\"['b', 'c...\"\n", "line 2: .* cut short"),
        ("a.csv", "prompt,reference\na,b\ufeffprompt,reference\nd,e", ONE),
        ("a.jsonl", '{"mr": "a", "ref": "b"}\n{"mr": "d", "ref": "e", "prompt": "x"}', ONE),
        ("a.npy", "", "does not read .npy"),
    ],
)
def test_a_file_gives_its_examples_or_the_cause(write, name, text, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read(write(name, text))
    else:
        assert read(write(name, text)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "sep=:\na:b\nd:e\n"),
        ("a.csv", "0,1\na,b\nd,e\n"),
        ("a.csv", ",0,1\n0,a,b\n1,d,e\n"),
        ("a.csv", "prompt,reference\na,b\nd,e\n"),
        ("a.json", '{"0": {"0": "a", "1": "d"}, "1": {"0": "b", "1": "e"}}'),
    ],
)
def test_columns_by_number(write, name, text):
    assert read(write(name, text), **BY_NUMBER) == ONE


def test_captions_in_numbered_columns(write):
    path = write("a.csv", "image,caption_1,caption_2\na,b,c\nd,e,\n")
    assert pairs(read_captions(path, Columns(), None)) == TWO


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
def test_a_stray_carriage_return_ends_no_line(write, ending):
    first, second = write("a", f"a\rb{ending}c{ending}"), write("b", f"d{ending}e\rf{ending}")
    assert read_hypotheses(first, [second]) == (["a\rb", "c"], [["d"], ["e\rf"]])
    assert read_hypotheses(first, []) == (["a\rb", "c"], None)


def test_lines_that_all_end_in_carriage_returns(write):
    assert pairs(read_parallel(write("a", "a\rd\r"), [write("b", "b\re")])) == ONE


def test_hypotheses_are_lines_or_json_strings_but_no_table(write):
    for name, text in (("a.json", '["a b", "c d"]'), ("a.jsonl", '"a b"\n"c d"\n'), ("a.csv", "a b\nc d\n")):
        assert read_hypotheses(write(name, text), []) == (["a b", "c d"], None)
    for name, text in (("a.jsonl", '{"text": "a"}'), ("a.csv", "said\na b\n"), ("a.csv", '"a, b"\n'), ("a", ",x\n0,a")):
        with pytest.raises(InputError, match=r"line 1: .*one text on each line"):
            read_hypotheses(write(name, text), [])


WORD_LISTS = [
    ("a.txt", "zorp, don't\nblip\n"),
    ("a.txt", "# my own list\nzorp\ndon't\nblip\n"),
    ("a.txt", '"zorp"\n"don\'t"\n"blip"\n'),
    ("a.txt", "'zorp',\n\"don't\",\n'blip',\n"),
    ("a.txt", "['zorp' \"don't\"\n 'blip']"),
    ("a.txt", '["zorp", "don\'t", "blip"]'),
    ("a.txt", "zorp 12\ndon't 7\nblip 1\n"),
    ("a.txt", "  12 zorp\n   7 don't\n   1 blip\n"),
    ("a.txt", "zorp:12\ndon't:7\nblip: 1\n"),
    ("a.txt", "word\ttag\nzorp\tnoun\ndon't\tverb\nblip\tnoun\n"),
    ("a.csv", "Word\nzorp\ndon't\nblip\n"),
    ("a.csv", "My list\n,word,tag\n0,zorp,noun\n1,don't,verb\n2,blip,noun\n"),
    ("a.csv", "Wort;Anzahl\nzorp;1,5\ndon't;7\nblip;1\n"),
    ("a.csv", "My report,\n\nDetails,Values\nword,count\nzorp,3\ndon't,2\nblip,1\n"),
    ("a.csv", ",0\n0,zorp\n1,don't\n2,blip\n"),
    ("a.dic", "3\nzorp\ndon't\nblip\n"),
    ("a.json", '[\n"zorp",\n"don\\u0027t", "blip"]'),
    ("a.json", '{"zorp": 12, "don\'t": 7, "blip": 1}'),
    ("a.json", '[["zorp", 12], ["don\'t", 7], ["blip", 1]]'),
    ("a.json", '{"language": "en", "words": ["zorp", "don\'t", "blip"]}'),
    ("a.jsonl", '{"word": "zorp", "tag": "noun"}\n{"word": "don\'t"}\n{"word": "blip"}'),
]


@pytest.mark.parametrize(("name", "text"), WORD_LISTS)
def test_word_lists(write, name, text):
    path = write(name, text)
    assert read_words(path) == ["zorp", "don't", "blip"]
    assert score(Validity(words=path), ["zorp blip", "word"]) == [0, -1]


@pytest.mark.parametrize("orient", ["records", "split", "index", "columns", "table", "values"])
def test_word_lists_from_pandas(pd, tmp_path, orient):
    pd.DataFrame({"word": ["zorp", "blip"], "count": [2, 1]}).to_json(path := tmp_path / "a.json", orient=orient)
    assert read_words(path) == ["zorp", "blip"]


def test_a_plain_word_list_keeps_its_oddities(write):
    words = ["word", "'n'", "and/or", "nan", "#", "'tis", "c#"]
    assert read_words(write("a.txt", "\n".join(words))) == words
    for text in ("text,2\nword,1\n", "word\ntext\nword\n"):
        assert read_words(write("a.csv", text)) == ["text", "word"]
    assert score(Validity(words=write("b.txt", "cafe\u0301\n")), ["café"]) == [0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.dic", "2\nwalk/DGS\nthe\n", "Hunspell dictionary"),
        ("a.txt", "walk/DGS\nthe\n", "Hunspell dictionary"),
        ("a.csv", "english,tag\ncat,noun\n", "several columns"),
        ("a.json", '{"a": ["b"], "c": ["d"]}', "not a list of words"),
        ("a.txt", "['a' 'b' ... 'z']", "cut short"),
        ("a.txt", "<w>a</w>\n<w>b</w>\n", "does not look like a word list"),
        ("a.txt", "\n", "holds no words"),
    ],
)
def test_doubtful_word_lists_are_refused(write, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        score(Validity(words=write(name, text)), ["a"])


@pytest.mark.parametrize("text", [" 0 1\na 1 2\n", "word 0 1\na 1 2\n", '"" "0" "1"\n"a" 1 2\n', "1 2\r\na\t1\t2\r\n"])
def test_word_vectors_under_a_header_or_in_quotes(write, text):
    assert stored_vectors(write("a.txt", text))(["a", "word", "0"]).tolist() == [[1, 2], [0, 0], [0, 0]]


def test_word_vectors_without_words_are_refused(tmp_path):
    np.savetxt(path := tmp_path / "a.txt", np.eye(3))
    with pytest.raises(InputError, match="numbers but no words"):
        stored_vectors(path)


def test_a_printed_dict_is_no_reference(tmp_path):
    (path := tmp_path / "squad.csv").write_text("""prompt,references\nq,"{'text': ['a'], 'answer_start': [3]}"\n""")
    with pytest.raises(InputError, match=r"line 2.*holds a dict"):
        read_file(path, Columns(), None)
