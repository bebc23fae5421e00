"""Tokenising, vocabularies and writing text back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from textgym import InputError
from textgym.storage.saved_policies import vocabulary_of
from textgym.text.interning import intern
from textgym.text.moses import split_chunk
from textgym.text.tokenizing import chunk_splitter, tokenize
from textgym.text.vocabulary import Vocabulary


@given(st.lists(st.text() | st.text("ab \n\t\x1c\x85\xa0\u2003\u3000\u3001\0")))
def test_interning_splits_as_python_does(texts):
    interned = intern(texts)
    words = interned.words()
    assert [[words[word] for word in interned.texts[index]] for index in range(len(texts))] == [
        t.split() for t in texts
    ]
    assert len(set(words)) == len(words)


@given(st.lists(st.lists(st.integers(0, 5000), max_size=4), max_size=5))
def test_interning_words_and_gaps_of_any_length(sizes):
    texts = ["".join(("x" * (size % 300) + " " * (size // 40)) * (size % 50) for size in text) for text in sizes]
    interned = intern(texts)
    words = interned.words()
    assert [[words[word] for word in interned.texts[index]] for index in range(len(texts))] == [*map(str.split, texts)]


def test_words_that_nearly_agree_stay_apart():
    words = ["\0a", "a", "a\0", *("a" * size + last for size in (6, 7, 8, 14, 15, 16, 17, 40) for last in "bé")]
    assert intern([" ".join(words * 2)]).words() == words


def test_interning_many_distinct_words():
    words = [str(number) for number in range(20_000)]
    interned = intern([" ".join(words)] * 2)
    assert interned.words() == words
    assert interned.texts.values.tolist() == [*range(20_000)] * 2


@given(st.text("abcXY019.,;:!?'\"()-/%$é", min_size=2, max_size=8))
def test_chunks_are_split_as_moses_splits_them(chunk):
    assert split_chunk(chunk) == MosesTokenizer("en").tokenize(chunk, escape=False)


@pytest.mark.parametrize(
    ("typed", "spelled"),
    [
        ("She didn't win.", "She didn 't win ."),
        ("She didn’t", "She didn 't"),
        ('a "well-known" film', 'a " well @-@ known " film'),
        ("1,000 or 3.5%", "1 @,@ 000 or 3 @.@ 5 %"),
        ("the U.S. <unk>", "the U.S. <unk>"),
    ],
)
def test_the_built_in_vocabulary_reads_text_as_typed_or_as_spelled(typed, spelled):
    vocab = vocabulary_of("wikitext2")
    assert vocab.encode(typed) == vocab.encode(spelled)
    assert vocab.decode(vocab.encode(typed)) == spelled
    assert len(vocab) == vocab.pad_id == 33_278


def test_a_lower_case_vocabulary_with_moses_escapes():
    vocab = Vocabulary(["man", "&apos;s", "&quot;"], lowercase=True)
    assert vocab.decode(vocab.encode('"Man\'s" Dog')) == "&quot; man &apos;s &quot; <unk>"
    assert vocab.encode("Dog") == [vocab.unk_id]


@pytest.mark.parametrize(
    "text",
    ['He said, "I don\'t know (yet)."', "It costs $3.50, or 10% more: well-known and/or cheap!", "Привет, мир."],
)
def test_raw_text_reads_as_it_was_written(text):
    ids, words = tokenize([text], chunk_splitter(tokenized=False, lowercase=False))
    assert Vocabulary(words, readable=True, scheme="joiners").decode(ids[0]) == text
    assert len(ids[0]) > len(text.split())


def test_words_rank_by_frequency_and_rare_ones_count_as_unknown():
    words, counts = ["rare", "often", "once", "twice"], np.array([1, 9, 1, 3])
    assert Vocabulary.by_frequency(words, counts, min_count=2, size=None).words == ["often", "twice", "<unk>", "<eos>"]
    assert Vocabulary.by_frequency(words, counts, min_count=1, size=3).words == ["often", "<unk>", "<eos>"]


def test_a_vocabulary_that_format_1_pickled_keeps_its_rules():
    state = {key: value for key, value in vars(Vocabulary(["it", "'s"], readable=True)).items() if key != "scheme"}
    vocab = Vocabulary.__new__(Vocabulary)
    vocab.__setstate__(state | {"_writer": None, "spelling": None})
    assert (vocab.scheme, vocab.decode(vocab.encode("it’s"))) == ("moses", "it's")


def test_bad_words_and_ids_are_refused():
    for words in (["a", "a"], ["a b"], [""]):
        with pytest.raises(InputError, match="distinct"):
            Vocabulary(words)
    for ids in ([-1], [4]):
        with pytest.raises(InputError, match="outside the vocabulary"):
            Vocabulary(["a"]).decode(ids)
