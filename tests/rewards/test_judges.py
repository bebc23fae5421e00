"""Rewards from pretrained encoders give their libraries' values."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
import torch
import transformers

import textgym
from textgym import InputError
from textgym.agents.rewards.bertscore_layers import usual_layer
from textgym.rewards import parse_reward

CLASSIFIER = transformers.AutoModelForSequenceClassification
PROMPTS, TEXTS = ["Say yes:", "The film was", "Say no:"], ["Yes, I do.", "a good one, and long.", "No!"]


def outputs(folder, *columns):
    """The logits of each text, or pair, alone."""
    model, tokenizer = CLASSIFIER.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer(*row, return_tensors="pt") for row in zip(*columns, strict=True)]
    return torch.cat([model.eval()(**row).logits for row in rows]).detach()


def encoder(folder, kind="bert", **keys):
    words = tiny_models.tokenizer(template="<s> $A </s>", cls_token="<s>", sep_token="</s>", model_max_length=512)
    return str(tiny_models.save(folder, kind, words, **{"loader": CLASSIFIER} | keys))


@pytest.mark.usefixtures("hub")
def test_a_cross_encoder_is_given_a_pair():
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    scores = textgym.score({"name": "classifier", "model": name, "with_prompt": True}, TEXTS, prompts=PROMPTS)
    assert scores == pytest.approx(outputs(name, PROMPTS, TEXTS)[:, 0].tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("label", "pair", "is_pair"),
    [("entailment", None, True), ("entailment", False, False), ("positive", None, False), ("positive", True, True)],
)
def test_a_sentiment_classifier_reads_one_text_unless_told_otherwise(label, pair, is_pair, tmp_path):
    folder = encoder(tmp_path, id2label={0: "other", 1: label})
    term = {"name": "classifier", "model": folder, "with_prompt": True, "target": label, "pair": pair}
    columns = (PROMPTS, TEXTS) if is_pair else ([*map(" ".join, zip(PROMPTS, TEXTS, strict=True))],)
    expected = outputs(folder, *columns).softmax(1)[:, 1].tolist()
    assert textgym.score(term, TEXTS, prompts=PROMPTS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("pad_id", "words"),
    [(None, {"pad_token": None}), (None, {}), (2, {}), (0, {"pad_token": None}), (0, {"padding_side": "left"})],
)
def test_a_gpt2_reward_model_scores_alike_however_it_is_padded(pad_id, words, tmp_path):
    keys = {"loader": CLASSIFIER, "num_labels": 1, "pad_token_id": pad_id, "n_positions": 40}
    folder = tiny_models.save(tmp_path, "gpt2", tiny_models.tokenizer(**words), **keys)
    term = {"name": "classifier", "model": str(folder), "with_prompt": True}
    expected = outputs(folder, map(" ".join, zip(PROMPTS, TEXTS, strict=True)))[:, 0].tolist()
    scores = textgym.score(term, [*TEXTS, "No!"], prompts=[*PROMPTS, "more than it can read " * 20])
    assert scores[:3] == pytest.approx(expected, abs=1e-5)


def test_bertscores_layer_is_the_packages_own():
    from bert_score.utils import model2layers

    known = {name: layer for name in model2layers if (layer := usual_layer(name)) is not None}
    assert known.items() <= model2layers.items()
    assert {"roberta-large", "bert-base-multilingual-cased", "microsoft/deberta-xlarge-mnli"} <= known.keys()
    assert "layer=10" in parse_reward({"name": "bertscore", "model": "FacebookAI/roberta-base"}).signature


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_bertscore_equals_the_package(kind, tmp_path, monkeypatch):
    import bert_score

    monkeypatch.chdir(tmp_path)  # the package looks for "t5" in a model's path
    encoder(tmp_path / kind, kind)
    expected = bert_score.score(TEXTS, PROMPTS, model_type=kind, num_layers=1, batch_size=1, device="cpu")[2].tolist()
    scores = textgym.score({"name": "bertscore", "model": kind, "layer": 1}, TEXTS, PROMPTS)
    assert scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ({"name": "bertscore"}, "Set layer, from 0 to 2"),
        ({"name": "classifier", "pair": True}, "needs with_prompt"),
    ],
)
def test_a_setting_that_is_missing_or_would_do_nothing_is_refused(term, message, tmp_path):
    with pytest.raises(InputError, match=message):
        textgym.score(term | {"model": encoder(tmp_path, num_labels=1)}, TEXTS, PROMPTS)


def test_judges_in_threads_give_a_single_threads_scores(tmp_path):
    folder = encoder(tmp_path, "roberta", num_labels=1, max_position_embeddings=12)
    terms = [{"name": "classifier", "with_prompt": shown, "pair": False} for shown in (True, False)]
    terms = [term | {"model": folder} for term in (*terms, {"name": "bertscore", "layer": 1})]

    def score(term):
        return list(textgym.score(term, [" ".join(TEXTS), *TEXTS], ["No!"] * 4, prompts=["Say no:"] * 4))

    with ThreadPoolExecutor(6) as pool:
        scores = list(pool.map(score, terms * 40))
    assert scores == [*map(score, terms)] * 40
