"""A pretrained causal or encoder-decoder transformer as the policy. Its tokenizer's tokens are the actions."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.policies.base import Policy, PolicyConfig, State
from textgym.agents.policies.constraints import Constraint
from textgym.agents.policies.distributions import Categorical, Distribution
from textgym.agents.policies.layers.linear import WeightCache
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.pretrained.adapters import adapters_of, with_adapters
from textgym.agents.policies.pretrained.forced_tokens import ForcedTokens
from textgym.agents.policies.pretrained.framing import Framing
from textgym.agents.policies.pretrained.network import Network, Past
from textgym.agents.policies.pretrained.network_check import check_network
from textgym.agents.policies.pretrained.token_layer import TokenLayer
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.storage.hub import (
    found_from_anywhere,
    pretrained,
    pretrained_model,
    quietly,
    token_vocabulary,
    vocabulary_for,
)
from textgym.text.conversations import Conversation, as_prompt
from textgym.text.rules import CompletionRules
from textgym.text.tokens import TokenVocabulary
from textgym.text.vocabulary import Vocabulary

_FULL_LR, _LORA_LR = 1e-5, 3e-4
_PREFIX_KEY = "textgym_prefix"  # in an exported model's config
PREFIX_WITH_MESSAGES = "prefix would stand outside the chat template. Put it in a system message."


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
    adapters: dict[str, Any] | None = None
    """The config of the LoRA adapters that a loaded model came with."""
    architecture: dict[str, Any] | None = None
    """In a saved policy, the model's own config, so that it opens without the hub."""

    def pretrained_policy(self) -> Policy:
        config = self.model_copy(update={"model": found_from_anywhere(self.model)})
        vocab = token_vocabulary(config.model)
        return config.policy_of(pretrained_model(_loader(vocab.has_encoder), config.model), vocab)

    def policy_of(self, model: Any, vocab: TokenVocabulary) -> Policy:
        """An exported model keeps its prefix, unless another is set."""
        prefix = self.prefix if "prefix" in self.model_fields_set else getattr(model.config, _PREFIX_KEY, "")
        architecture = json.loads(model.config.to_json_string(use_diff=False))
        policy = TransformerPolicy(
            self.model_copy(update={"prefix": prefix, "architecture": architecture}), vocab, model
        )
        policy.check()
        policy.origin = policy.config.model_dump(exclude={"architecture"})
        return policy

    def build(self, vocab: Vocabulary) -> Policy:
        with quietly() as transformers:
            keys = json.loads(json.dumps(self.architecture or {}), object_hook=_arguments)
            shape = transformers.AutoConfig.for_model(**keys)
            loader = getattr(transformers, _loader(shape.is_encoder_decoder))
            model = loader.from_config(shape, trust_remote_code=False, dtype=torch.float32)
        return TransformerPolicy(self, vocab, model)


def loaded_policy(model: Any, tokenizer: Any = None, **settings: Any) -> Policy:
    """The user's own model, in float32 from now on. By default its tokenizer is found by its name."""
    if not hasattr(model, "generation_config") or getattr(model, "is_quantized", False):
        raise InputError(f"A {type(model).__name__} cannot be a policy: give an unquantised model that can generate.")
    if not (name := model.name_or_path) and tokenizer is None:
        raise InputError("The model has no name by which to find its tokenizer. Give tokenizer= too.")
    vocab = vocabulary_for(pretrained("AutoTokenizer", name) if tokenizer is None else tokenizer, model)
    if hasattr(model, "peft_config"):
        settings["adapters"] = adapters_of(model)
        if settings.get("lora"):
            raise InputError("This model has adapters already. Leave out lora.")
    config = TransformerConfig(model=name and found_from_anywhere(name), **settings)
    return config.policy_of(model.float(), vocab)


def _loader(has_encoder: bool) -> str:
    return "AutoModelForSeq2SeqLM" if has_encoder else "AutoModelForCausalLM"


def _arguments(keys: dict[str, Any]) -> Any:
    """From an object in a config's JSON. Keys such as `attn_implementation` go, since they can name code on the hub."""
    if "__float__" in keys:  # infinite
        return float(keys["__float__"])
    return {key: value for key, value in keys.items() if "implementation" not in key}


@dataclass(frozen=True, eq=False)
class TransformerState(State):
    logits: Tensor
    past: Past


class TransformerPolicy(Policy):
    config: TransformerConfig
    vocab: TokenVocabulary
    words: TokenLayer
    cost_factor = 5

    def __init__(self, config: TransformerConfig, vocab: Vocabulary, model: Any) -> None:
        super().__init__(config, vocab)
        if not hasattr(model.get_output_embeddings(), "weight"):
            raise InputError(f"{config.model} cannot be a policy: it has no one output layer over its tokens.")
        self.continues = not model.config.is_encoder_decoder
        self.rules = self.rules.model_copy(update={"stop_words": ()})
        self.words = TokenLayer(model, self.vocab)
        self.model: Any = with_adapters(model, config.lora, config.adapters)
        self.has_adapters = hasattr(self.model, "peft_config")
        self.usual_lr = _LORA_LR if self.has_adapters else _FULL_LR
        self.network = Network(self.model, config.model, None if self.continues else self._decoder_start())
        self.framing = Framing(self.vocab, config.prefix, has_encoder=not self.continues)

    def _decoder_start(self) -> int:
        for start in (*self.vocab.special.start, getattr(self.model.config, "decoder_start_token_id", None)):
            if isinstance(start, int):
                return start
        raise InputError(f"{self.config.model} cannot be a policy: its generation config needs decoder_start_token_id.")

    def check(self) -> None:
        """Refuse an architecture that would give wrong numbers."""
        size = len(self.vocab)
        check_network(self.network, [size // 2 + size * place // 40 for place in range(12)])

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """A config may tie weights that its checkpoint keeps apart, as Flan-T5's does, so their values decide."""
        first_names: dict[int, str] = {}
        for name, weight in list(self.named_parameters(remove_duplicate=False)):
            if not weights[name].equal(weights[first_names.setdefault(id(weight), name)]):
                layer, _, key = name.rpartition(".")
                setattr(self.get_submodule(layer), key, nn.Parameter(torch.empty_like(weight), weight.requires_grad))
        super().restore(weights)
        self.check()

    @torch.no_grad()
    def start(self, prompts: Prompts) -> State:
        return TransformerState(*self.network.start(self._framed(prompts)), cache=prompts.cache or WeightCache())

    @torch.no_grad()
    def step(self, state: TransformerState, actions: Tensor) -> State:
        return TransformerState(*self.network.step(state.past, actions, state.cache), cache=state.cache)

    def distribution(self, state: TransformerState) -> Distribution:
        return Categorical(state.features, self.words.own_logits(state.logits))

    def forward(self, prompts: Prompts, completions: Padded, *, dropout: bool = False) -> Distribution:
        features, logits = self.network.forward(self._framed(prompts), completions, dropout=dropout)
        return Categorical(features, self.words.own_logits(logits))

    def constraint(self, prompts: Prompts, rules: CompletionRules) -> Constraint:
        bans, special = super().constraint(prompts, rules), self.vocab.special
        if not (special.forced_first or special.forced_last or special.suppressed_first):
            return bans
        is_lone = (self._framed(prompts).lengths == 1) | (not self.continues)
        return ForcedTokens(self.vocab, rules.max_length, is_lone, torch.zeros_like(prompts.lengths), bans)

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Prompts, list[list[str]]]:
        rules = self.rules
        given = [as_prompt(prompt, self.vocab.wraps_text(rules.chat)) for prompt in prompts]
        if wrong := [prompt for prompt in given if not isinstance(prompt, str)]:
            raise InputError(f"Expected text or a list of messages, not {wrong[0]!r:.80}.")
        if self.config.prefix and any(isinstance(prompt, Conversation) for prompt in given):
            raise InputError(PREFIX_WITH_MESSAGES)
        ids = self.vocab.encode_prompts(given, rules, whole=rules.keep == "last")
        if ids.lengths.max(initial=0) > MAX_WORDS:
            raise InputError(f"A prompt may hold at most {MAX_WORDS:,} tokens.")
        lengths = ids.lengths.clip(max=rules.max_prompt_length) if rules.keep == "first" else ids.lengths
        return Prompts.from_numpy(ids.padded(0), lengths, self.device), [[] for _ in given]

    def save_memory(self, micro_batch_size: int | None, checkpointing: bool) -> None:
        if checkpointing and not self.network.layers():
            raise InputError(f"{self.config.model} has no layers for gradient_checkpointing. Set micro_batch_size.")
        self.micro_batch_size, self.network.checkpoints = micro_batch_size, checkpointing

    def _framed(self, prompts: Padded) -> Padded:
        """With the prefix and the tokenizer's special tokens."""
        return Padded.of(self.framing(prompts.tolist()), self.device)

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the model, with LoRA merged in, and its tokenizer, chat template and prefix, as transformers does."""
        vocab, folder = self.vocab, Path(folder).expanduser()
        suppressed = self.words.banned.nonzero()[:, 0].tolist()
        generation = (vocab.generation or self.model.generation_config.to_diff_dict()) | {
            "eos_token_id": [vocab.eos_id, *vocab.other_end_ids] if vocab.other_end_ids else vocab.eos_id,
            "suppress_tokens": sorted({*suppressed, *vocab.ids_saying(self.rules.banned)}) or None,
        }
        folder.mkdir(parents=True, exist_ok=True)
        with quietly() as transformers:
            model = copy.deepcopy(self.model).merge_and_unload() if self.has_adapters else self.model
            setattr(model.config, _PREFIX_KEY, self.config.prefix)
            model.generation_config = transformers.GenerationConfig()  # it would refuse settings that it loads
            model.save_pretrained(folder)
            model.generation_config = transformers.GenerationConfig.from_dict(generation)
            model.generation_config.to_json_file(folder / "generation_config.json")
            vocab.for_transformers().save_pretrained(folder)
