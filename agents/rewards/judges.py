"""Rewards from pretrained text encoders: a classifier's verdict, and BERTScore."""

import warnings
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator
from torch import Tensor
from torch.nn import functional

from textgym.agents.rewards.bertscore_layers import usual_layer
from textgym.agents.rewards.text_encoder import text_encoder
from textgym.compiled import Array
from textgym.errors import InputError, unknown
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Term
from textgym.settings import NAMES_A_FILE
from textgym.storage.hub import found_from_anywhere

Model = Annotated[str, AfterValidator(found_from_anywhere), NAMES_A_FILE]


class Classifier(Term):
    """A pretrained classifier's probability that the completion has the `target` label."""

    name: ClassVar[str] = "classifier"

    model: Model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """A sequence classifier on the hub, or a folder. One with a single output, a reward model, gives that output."""
    target: str | None = None
    """By default the label `positive`, if there is one."""
    with_prompt: bool = False
    """Show it the prompt before the completion."""
    pair: bool | None = None
    """Show the two as a pair of texts, as a cross-encoder takes them, and not as one. By default a model gets a pair
    if its tokenizer has a separator, unless it has the label `positive`."""

    @model_validator(mode="after")
    def _pairs_with_prompt(self) -> Self:
        if self.pair and not self.with_prompt:
            raise InputError("pair is how the prompt is shown, so it needs with_prompt=true.")
        return self

    def scorer(self, batch: Batch) -> Scorer:
        encoder = text_encoder(self.model, "AutoModelForSequenceClassification")
        verdict, labels = self._verdict(encoder.config), encoder.config.id2label.values()
        is_cross_encoder = encoder.separates_pairs and "positive" not in map(str.lower, labels)
        as_pair = self.with_prompt and (is_cross_encoder if self.pair is None else self.pair)

        def score(due: Array, known: Array, scores: Array) -> None:
            rows, texts = np.flatnonzero(due).tolist(), batch.ordinary_texts(due)
            empty = [row for row, text in zip(rows, texts, strict=True) if not text.strip()]
            prompts = [batch.ordinary_example(row).prompt for row in rows] if self.with_prompt else []
            if as_pair:
                passes = encoder.passes(prompts, texts)
            elif self.with_prompt:
                joined = [f"{prompt.rstrip()} {text.lstrip()}" for prompt, text in zip(prompts, texts, strict=True)]
                passes = encoder.passes(joined, keep_end=True)  # the completion stays
            else:
                passes = encoder.passes(texts)
            for chosen, _, output in passes:
                scores[np.take(rows, chosen)] = verdict(output.logits.double()).numpy(force=True)
            if len(labels) > 1:  # or else saying nothing would earn a guess
                scores[empty] = 0

        return score

    def _verdict(self, config: Any) -> Callable[[Tensor], Tensor]:
        labels = {label.lower(): index for index, label in config.id2label.items()}
        if len(labels) == 1:
            if self.target and self.target.lower() not in labels:
                warnings.warn(f"target does nothing, as {self.model} has a single output.", stacklevel=2)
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
    layer: int | None = Field(None, ge=-128, le=128)
    """Whose output is compared: 0 is the embeddings', and -1 the last. By default the bert-score package's choice; it
    is required for a model that the package does not know."""

    @property
    def _layer(self) -> int | None:
        return usual_layer(self.model) if self.layer is None else self.layer

    def details(self) -> dict[str, Any]:
        return super().details() | {"layer": self._layer}

    def scorer(self, batch: Batch) -> Scorer:
        encoder = text_encoder(self.model, "AutoModel")
        layer, layers = self._layer, encoder.config.num_hidden_layers
        if layer is None:
            raise InputError(f"bertscore knows no best layer for {self.model}. Set layer, from 0 to {layers}.")
        if not -layers - 1 <= layer <= layers:
            raise InputError(f"layer: {self.model} has only {layers}.")

        def score(due: Array, known: Array, scores: Array) -> None:
            rows, hypotheses = np.flatnonzero(due).tolist(), batch.ordinary_texts(due)
            groups = [batch.ordinary_example(row).references for row in rows]
            texts, vectors = [*dict.fromkeys([*hypotheses, *(text for group in groups for text in group)])], {}
            for chosen, inputs, output in encoder.passes(texts, output_hidden_states=True):
                states = functional.normalize(output.hidden_states[layer], dim=2)
                for index, state, real, special in zip(chosen, states, *inputs, strict=True):
                    vectors[texts[index]] = state[real], ~special[real]
            for row, text, group in zip(rows, hypotheses, groups, strict=True):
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
