"""Corpus scores, from Python and through `score` and `evaluate`."""

import functools
import json
import re
from itertools import zip_longest

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from rouge_score.rouge_scorer import RougeScorer

from textgym import score
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.rewards import report

HYPOTHESES = ["The cats were running. It rained, a lot!", "", "a dog barks at the moon"]
FIRST = ["It rained a lot. The cat was running.", "Nothing here.", "A dog is barking at the moon."]
SECOND = ["Cats ran.", "", "the dog barks at a moon"]
GROUPS = [[text for text in pair if text] for pair in zip(FIRST, SECOND, strict=True)]


def test_the_coco_captions_get_their_published_figures(corpus):
    captions, by_image = (
        json.loads((corpus("coco_oracle") / f"{name}.json").read_text()) for name in ("hypotheses", "references")
    )
    figures = report(
        [text for (text,) in captions.values()],
        [by_image[image] for image in captions],
        ["coco", "cider"],
        tokenized=True,
    )
    published = {"cider": 59.97905185, "coco_rougeL": 39.62526936, "coco_bleu4": 19.08290438}
    assert {name: figures[name] for name in published} == pytest.approx(published, abs=1e-7)
    theirs = Bleu().compute_score({image: by_image[image] for image in captions}, captions, verbose=0)[0]
    assert [figures[f"coco_bleu{n}"] / 100 for n in range(1, 5)] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("stemmed", [False, True])
def test_rouge_equals_rouge_score_and_reads_any_script(stemmed):
    suffix, figures = "_stemmed" * stemmed, report(HYPOTHESES, GROUPS, ["rouge"])
    for name in ("rouge1", "rouge2", "rougeL", "rougeLsum"):
        scorer = RougeScorer([name], use_stemmer=stemmed)
        pairs = zip(GROUPS, HYPOTHESES, strict=True)
        each = [
            scorer.score_multi([r.replace(". ", ".\n") for r in refs], text.replace(". ", ".\n"))
            for refs, text in pairs
        ]
        assert figures[name + suffix] == pytest.approx(100 * np.mean([scores[name].fmeasure for scores in each]))
    assert figures["rougeLsum"] > figures["rougeL"]
    assert report(["я иду", "für"], ["я иду", "fär"], ["rouge"])["rouge1" + suffix] == 50


def test_score_gives_each_line_and_sacrebleus_corpus_figures(cli, tmp_path, wordnet):
    for name, lines in {"hyp": HYPOTHESES, "one": FIRST, "two": SECOND}.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    files = "--hyp", "hyp", "--ref", "one", "--ref", "two"
    streams = [FIRST, [text or None for text in SECOND]]
    bleu = json.loads(cli("score", "bleu", *files, "--json").stdout)
    assert bleu["scores"] == score("bleu", HYPOTHESES, GROUPS)
    assert bleu["bleu"] == sacrebleu.corpus_bleu(HYPOTHESES, streams).score
    assert "tok:13a" in bleu["bleu_signature"]
    everything = json.loads(cli("score", "all", *files, "--json", "--tokenized").stdout)
    assert everything["bleu"] == sacrebleu.corpus_bleu(HYPOTHESES, streams, tokenize="none").score
    assert everything["chrf"] == sacrebleu.corpus_chrf(HYPOTHESES, streams).score
    assert everything["meteor"] == pytest.approx(100 * np.mean(score("meteor", HYPOTHESES, GROUPS, tokenized=True)))
    assert "mean/long" in cli("score", "[long, {name: length, min: 1}]", "--hyp", "hyp").stdout


def test_evaluate_reports_against_references_as_they_were_written(cli, tmp_path):
    rows = ["prompt\treferences", "one\tIt didn't rain (much) today.", "two\tThe well-known dog ran home, fast!"]
    (tmp_path / "pairs.tsv").write_text("\n".join(rows))
    (tmp_path / "recipe.yaml").write_text(
        "env: {data: pairs.tsv, reward: bleu}\npolicy: {width: 32, layers: 1}\nobjectives: {likelihood: }\n"
        "updates: 120\nlr: 0.02\nbatch_size: 4\n"
    )
    assert cli("train", "recipe.yaml", "--out", "run").returncode == 0
    assert cli("generate", "run", "--prompt", "one", "--temperature", 0).stdout == "It didn't rain (much) today.\n"
    figures = json.loads(cli("evaluate", "run", "--temperature", 0, "--json").stdout)
    assert [figures[name] for name in ("bleu", "chrf", "rougeL", "coco_bleu4")] == pytest.approx([100] * 4)
    assert (figures["episodes"], figures["cider"], figures["dangling"]) == (2, pytest.approx(1000), 0)


RAW = st.lists(st.sampled_from([*"ab1.,-&\n", " ", " ", "\u00a0", "&amp;", "É", "ab "]), max_size=14).map("".join)


@given(
    st.lists(st.tuples(RAW, st.lists(RAW.map(lambda text: text + "a"), min_size=1, max_size=3)), min_size=1, max_size=4)
)
def test_corpus_bleu_and_chrf_of_raw_text_are_sacrebleus(examples):
    hypotheses, references = zip(*examples, strict=True)
    ours = report(hypotheses, references, ["bleu", "chrf"])
    for name, metric in {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF()}.items():
        assert ours[name] == pytest.approx(metric.corpus_score(hypotheses, list(zip_longest(*references))).score)
        assert ours[f"{name}_signature"] == str(metric.get_signature())


SENTENCES = st.lists(st.sampled_from(["Cats ", "cat ", "ran", "running ", ". ", "!", "\n", "a-"]), max_size=12).map(
    "".join
)


@given(
    st.lists(
        st.tuples(SENTENCES, st.lists(SENTENCES.filter(str.strip), min_size=1, max_size=3)), min_size=1, max_size=3
    )
)
def test_corpus_rouge_is_rouge_scores(examples):
    ours = report(*zip(*examples, strict=True), ["rouge"])
    by_sentence = functools.partial(re.sub, r"(?<=[.!?])\s+", "\n")
    for suffix in ("", "_stemmed"):
        scorer = RougeScorer(["rouge1", "rouge2", "rougeL", "rougeLsum"], use_stemmer=bool(suffix))
        theirs = [scorer.score_multi([*map(by_sentence, group)], by_sentence(text)) for text, group in examples]
        for name in theirs[0]:
            assert ours[name + suffix] == pytest.approx(100 * np.mean([each[name].fmeasure for each in theirs]))


@pytest.mark.parametrize("family", ["bleu", "chrf", "rouge", "coco", "cider"])
@pytest.mark.parametrize(
    ("text", "references", "message"),
    [("a", [], "needs references"), ("a", [" "], "is empty"), ("a " * (MAX_WORDS + 1), ["a"], "the limit is")],
    ids=["none", "blank", "long"],
)
def test_faulty_texts_are_refused_and_not_reported_as_a_missing_metric(family, text, references, message):
    with pytest.raises(InputError, match=message):
        report([text], [references], family)
