"""A pretrained causal or encoder-decoder transformer as the policy. Its tokenizer's tokens are the actions."""

import copy
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.base import LogitsReading, Policy, PolicyConfig, Reading, State, Stepper
from textgym.agents.policies.linear import FastProducts
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.word_layer import BANNED_LOGIT, Words
from textgym.data.hub import found_from_anywhere, pretrained, pretrained_model, token_vocabulary
from textgym.errors import InputError, require
from textgym.text.tokens import TokenVocabulary
from textgym.text.vocabulary import Vocabulary

_FULL_LR, _LORA_LR = 1e-5, 3e-4


class TransformerConfig(PolicyConfig):
    """`hf:NAME` is short for this, with NAME as `model`."""

    is_pretrained: ClassVar[bool] = True

    name: Literal["transformer"] = "transformer"
    model: str
    """A name on the hub, or a folder."""
    lora: int | None = Field(None, ge=1, le=1024)
    """Train only LoRA adapters of this rank, on every linear layer but the output's."""
    prefix: str = ""
    """Text to read before each prompt, such as T5's `summarize:`."""
    architecture: dict[str, Any] | None = None
    """In a saved policy, the model's own config, so that it opens without the hub."""

    def pretrained_policy(self) -> Policy:
        config = self.model_copy(update={"model": found_from_anywhere(self.model), "architecture": None})
        vocab, shape = token_vocabulary(config.model), pretrained("AutoConfig", config.model)
        model = pretrained_model(_loader(shape), config.model)
        policy = TransformerPolicy(config.model_copy(update={"architecture": model.config.to_dict()}), vocab, model)
        policy.origin = config.model_dump(exclude={"architecture"})
        return policy

    def build(self, vocab: Vocabulary) -> Policy:
        require("hf", "transformers")
        import transformers

        # Keys such as `attn_implementation` can name code on the hub.
        keys = {key: value for key, value in (self.architecture or {}).items() if "implementation" not in key}
        shape = transformers.AutoConfig.for_model(**keys)
        model = getattr(transformers, _loader(shape)).from_config(shape, trust_remote_code=False, dtype=torch.float32)
        return TransformerPolicy(self, vocab, model)


def _loader(shape: Any) -> str:
    return "AutoModelForSeq2SeqLM" if shape.is_encoder_decoder else "AutoModelForCausalLM"


class TransformerPolicy(Policy):
    config: TransformerConfig
    vocab: TokenVocabulary
    words: "_Tokens"
    bulk = 5

    def __init__(self, config: TransformerConfig, vocab: Vocabulary, model: Any) -> None:
        super().__init__(config, vocab)
        self.continues = not model.config.is_encoder_decoder
        self.rules = self.rules.model_copy(update={"stop_words": ()})
        self.usual_lr = _LORA_LR if config.lora else _FULL_LR
        self.cache_keyword = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        self.words = _Tokens(model, len(vocab))
        self.model: Any = _with_adapters(model, config.lora) if config.lora else model
        framed = self.vocab.tokenizer.encode("a")
        is_text = [place for place, special in enumerate(framed.special_tokens_mask) if not special]
        self._before = framed.ids[: is_text[0]] + vocab.encode(config.prefix.rstrip())
        self._after = [] if self.continues else framed.ids[is_text[-1] + 1 :]

    def stepper(self) -> Stepper:
        return _CachedStepper(self)

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Reading:
        said, (rows, steps) = completions.tolist(), completions.mask.nonzero().T
        if self.continues:  # padding on the right is never attended to
            texts = [prompt + words[:-1] for prompt, words in zip(self.framed(prompts), said, strict=True)]
            ids = Padded.of(texts, self.device)
            inputs, steps = {"input_ids": ids.ids}, steps + (ids.lengths - completions.lengths)[rows]
        else:
            ids = Padded.of([[self.model.config.decoder_start_token_id, *words[:-1]] for words in said], self.device)
            sources = Padded.of(self.framed(prompts), self.device)
            inputs = {"input_ids": sources.ids, "attention_mask": sources.mask, "decoder_input_ids": ids.ids}
        self.check_length(ids.ids.shape[1])
        features, logits = self.run((rows, steps), FastProducts(), dropout=dropout, use_cache=False, **inputs)
        return LogitsReading(completions, features, logits)

    def framed(self, prompts: Padded) -> list[list[int]]:
        """With the tokenizer's special tokens and the prefix. An empty prompt is the end token."""
        framed = [self._before + prompt + self._after or [self.vocab.eos_id] for prompt in prompts.tolist()]
        self.check_length(max(map(len, framed)))
        return framed

    def check_length(self, tokens: int) -> None:
        if tokens > (most := getattr(self.model.config, "max_position_embeddings", None) or tokens):
            raise InputError(
                f"{self.config.model} reads at most {most:,} tokens. Lower max_prompt_length or max_length."
            )

    def run(
        self, places: Any, products: FastProducts, *, dropout: bool = False, **inputs: Any
    ) -> tuple[Tensor, Tensor]:
        """The features and logits at some (rows, steps). No other logits are worked out."""
        features: list[Tensor] = []

        def select(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            features.append(arguments[0][places])
            return features[0][None]

        if self.model.training != dropout:
            self.model.train(dropout)
        with self.model.get_output_embeddings().register_forward_pre_hook(select), products:
            output = self.model(**inputs)
        return features[0].float(), self.words.allowed(output.logits[0])

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the model and its tokenizer as transformers reads them. LoRA adapters are merged in."""
        from transformers import PreTrainedTokenizerFast

        model = copy.deepcopy(self.model).merge_and_unload() if self.config.lora else self.model
        model.generation_config.suppress_tokens = self.words.banned.nonzero()[:, 0].tolist() or None
        model.save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=self.vocab.tokenizer, **self.vocab.settings).save_pretrained(folder)


def _with_adapters(model: Any, rank: int) -> Any:
    require("hf", "peft")
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    transposed = any(isinstance(layer, Conv1D) for layer in model.modules())
    adapters = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed)
    return get_peft_model(model, adapters).eval()


class _Tokens(Words):
    banned: Tensor

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self._table, (logits, self.width) = model.get_input_embeddings(), model.get_output_embeddings().weight.shape
        if logits < size:
            raise InputError(f"The model has {logits:,} logits, too few for its tokenizer's {size:,} tokens.")
        self.biases = nn.ParameterList()
        self.register_buffer("banned", torch.zeros(size, dtype=torch.bool))

    def ban(self, ids: Sequence[int]) -> None:
        self.banned[list(ids)] = True

    def allowed(self, logits: Tensor) -> Tensor:
        """Without any surplus logits, for which the tokenizer has no token."""
        logits = logits if logits.shape[1] == len(self.banned) else logits[:, : len(self.banned)]
        return logits.masked_fill(self.banned, BANNED_LOGIT) if self.banned.any() else logits

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self._table.weight)

    def embed_mixtures(self, shares: Tensor) -> Tensor:
        vectors: Tensor = shares @ self._table.weight[: len(self.banned)]
        return vectors


class _CachedStepper(Stepper):
    """A state is the features, the logits, the attention mask, any encoder's output, and the key-value cache."""

    def __init__(self, policy: TransformerPolicy) -> None:
        self._policy, self.device, self._products = policy, policy.device, FastProducts(frozen=True)

    def begin(self, prompts: Padded) -> State:
        policy, framed = self._policy, self._policy.framed(prompts)
        if policy.continues:
            backwards = Padded.of([prompt[::-1] for prompt in framed], self.device)  # so that padding is on the left
            ids, mask = backwards.ids.flip(1), backwards.mask.flip(1)
            return self._continued(ids, mask, (mask.cumsum(1) - 1).clamp_min(0), ())
        sources = Padded.of(framed, self.device)
        with FastProducts():
            encoded = policy.model.eval().get_encoder()(input_ids=sources.ids, attention_mask=sources.mask)[0]
        start = torch.full_like(sources.lengths, policy.model.config.decoder_start_token_id)
        return self._decoded(start, sources.mask, encoded, ())

    def advance(self, state: State, ids: Tensor) -> State:
        mask, rest = state[2], state[3:]
        if self._policy.continues:
            return self._continued(
                ids[:, None], functional.pad(mask, (0, 1), value=True), mask.sum(1, keepdim=True), rest
            )
        encoded, cached = rest[0], rest[1:]
        self._policy.check_length(cached[0].shape[2] + 1)
        return self._decoded(ids, mask, encoded, cached)

    def log_probs(self, state: State) -> Tensor:
        return state[1].float().log_softmax(1)

    def _continued(self, ids: Tensor, mask: Tensor, positions: Tensor, cached: State) -> State:
        self._policy.check_length(mask.shape[1])
        cache = _cache_of(cached)
        features, logits = self._run(cache, input_ids=ids, attention_mask=mask, position_ids=positions)
        return features, logits, mask, *_tensors_of(cache)

    def _decoded(self, ids: Tensor, mask: Tensor, encoded: Tensor, cached: State) -> State:
        from transformers import EncoderDecoderCache

        own, across = _cache_of(cached[: len(cached) // 2]), _cache_of(cached[len(cached) // 2 :])
        inputs = {"decoder_input_ids": ids[:, None], "attention_mask": mask, "encoder_outputs": (encoded,)}
        features, logits = self._run(EncoderDecoderCache(own, across), **inputs)
        return features, logits, mask, encoded, *_tensors_of(own), *_tensors_of(across)

    def _run(self, cache: Any, **inputs: Any) -> tuple[Tensor, Tensor]:
        inputs[self._policy.cache_keyword] = cache
        return self._policy.run((slice(None), -1), self._products, use_cache=True, **inputs)


def _cache_of(tensors: State) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def _tensors_of(cache: Any) -> list[Tensor]:
    if not cache.layers:
        raise InputError("This model keeps no key-value cache, which a policy needs.")
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
