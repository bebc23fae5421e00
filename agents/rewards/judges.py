"""Rewards from pretrained text encoders: a classifier's verdict, and BERTScore."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import AfterValidator, Field
from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.linear import FastProducts
from textgym.compiled import Array
from textgym.data.hub import found_from_anywhere, pretrained, pretrained_model
from textgym.errors import InputError, unknown
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Term
from textgym.settings import NAMES_A_FILE

Model = Annotated[str, AfterValidator(found_from_anywhere), NAMES_A_FILE]
_TEXTS_AT_ONCE, _MOST_TOKENS = 32, 512


class Classifier(Term):
    """A pretrained classifier's probability that the completion has the `target` label."""

    name: ClassVar[str] = "classifier"

    model: Model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """A sequence classifier on the hub, or a folder. One with a single output, a reward model, gives that output."""
    target: str | None = None
    """By default the label `positive`, if there is one."""
    with_prompt: bool = False
    """Show it the prompt before the completion."""

    def scorer(self, batch: Batch) -> Scorer:
        tokenizer, model = _loaded(self.model, "AutoModelForSequenceClassification")
        verdict = self._verdict(model.config)

        def score(due: Array, known: Array, scores: Array) -> None:
            rows, texts = np.flatnonzero(due).tolist(), batch.ordinary_texts(due)
            empty = [row for row, text in zip(rows, texts, strict=True) if not text.strip()]
            if self.with_prompt:
                prompts = (batch.ordinary_example(row).prompt for row in rows)
                texts = [f"{prompt.rstrip()} {text.lstrip()}" for prompt, text in zip(prompts, texts, strict=True)]
            tokenizer.truncation_side = "left" if self.with_prompt else "right"  # the completion stays
            for chosen, _, output in _passes(tokenizer, model, texts):
                scores[np.take(rows, chosen)] = verdict(output.logits.double()).numpy(force=True)
            if len(model.config.id2label) > 1:  # or else saying nothing would earn a guess
                scores[empty] = 0

        return score

    def _verdict(self, config: Any) -> Callable[[Tensor], Tensor]:
        labels = {label.lower(): index for index, label in config.id2label.items()}
        if len(labels) == 1:
            return lambda logits: logits[:, 0]
        if (index := labels.get((self.target or "positive").lower())) is None:
            raise unknown(f"target of {self.model}:", self.target or "positive", config.id2label.values())
        if config.problem_type == "multi_label_classification":
            return lambda logits: logits[:, index].sigmoid()
        return lambda logits: logits.softmax(1)[:, index]


class BertScore(Term):
    """BERTScore's F1 (Zhang et al. 2020) against the best reference, with no idf weights and no rescaling."""

    name: ClassVar[str] = "bertscore"
    needs_references: ClassVar[bool] = True

    model: Model = "distilbert/distilbert-base-uncased"
    """A text encoder on the hub, or a folder."""
    layer: int = Field(-2, ge=-128, le=128)
    """Whose output is compared: 0 is the embeddings', and -1 the last."""

    def scorer(self, batch: Batch) -> Scorer:
        tokenizer, model = _loaded(self.model, "AutoModel")
        if model.config.is_encoder_decoder:
            raise InputError(f"bertscore needs a text encoder, such as BERT, and {self.model} also has a decoder.")
        if not -(layers := model.config.num_hidden_layers) - 1 <= self.layer <= layers:
            raise InputError(f"layer: {self.model} has only {layers}.")

        def score(due: Array, known: Array, scores: Array) -> None:
            rows, said = np.flatnonzero(due).tolist(), batch.ordinary_texts(due)
            groups = [batch.ordinary_example(row).references for row in rows]
            texts, vectors = [*dict.fromkeys([*said, *(text for group in groups for text in group)])], {}
            for chosen, inputs, output in _passes(tokenizer, model, texts, output_hidden_states=True):
                states = functional.normalize(output.hidden_states[self.layer], dim=2)
                for index, state, real, special in zip(chosen, states, *inputs, strict=True):
                    vectors[texts[index]] = state[real], ~special[real]
            for row, text, group in zip(rows, said, groups, strict=True):
                scores[row] = (
                    max(greedy_f1(*vectors[text], *vectors[reference]) for reference in group) if text.strip() else 0
                )

        return score


def greedy_f1(first: Tensor, first_counts: Tensor, second: Tensor, second_counts: Tensor) -> float:
    """Each token that counts is matched with the nearest of the other text's unit vectors."""
    if not first_counts.any() or not second_counts.any():
        return 0.0
    cosines = first @ second.T
    precision, recall = cosines.amax(1)[first_counts].mean(), cosines.amax(0)[second_counts].mean()
    return float(2 * precision * recall / (precision + recall))


@functools.lru_cache(maxsize=4)
def _loaded(name: str, loader: str) -> tuple[Any, Any]:
    model = pretrained_model(loader, name)
    return pretrained("AutoTokenizer", name), model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _passes(
    tokenizer: Any, model: Any, texts: Sequence[str], **keywords: Any
) -> Iterator[tuple[Array, tuple[Tensor, Tensor], Any]]:
    """For each batch of like lengths: its texts' numbers, the masks of real and of special tokens, and the output."""
    order, most = np.argsort([len(text) for text in texts]), min(tokenizer.model_max_length, _MOST_TOKENS)
    at_once = _TEXTS_AT_ONCE if tokenizer.pad_token else 1
    for chosen in (order[start : start + at_once] for start in range(0, len(order), at_once)):
        shown = [texts[index].strip() or tokenizer.eos_token or "" for index in chosen]
        options = {"padding": at_once > 1, "truncation": True, "max_length": most, "return_special_tokens_mask": True}
        inputs = tokenizer(shown, return_tensors="pt", **options).to(model.device)
        masks = inputs["attention_mask"].bool(), inputs.pop("special_tokens_mask").bool()
        with torch.no_grad(), torch.autocast(model.device.type, enabled=False), FastProducts():
            output = model(**inputs, **keywords)
        yield chosen, masks, output
