"""Small random models and tokenizers, saved to folders as the hub's are."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = ["Say yes: Yes, I do.", "Say no: No!", "def f(x):\n    return x + 1", "The film was a good one, and long."]
SIZE = 300
IDS = {"vocab_size": SIZE, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WIDTHS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
LLAMA = WIDTHS | {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
WINDOWS = LLAMA | {"sliding_window": 3, "layer_types": ["sliding_attention", "full_attention"]}
GPT = {"n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.3}
BERT = WIDTHS | {"num_attention_heads": 2}
BART = {"d_model": 32, "init_std": 0.3} | {
    f"{half}_{key}": size
    for half in ("encoder", "decoder")
    for key, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 32}.items()
}
SHAPES = {
    "gpt2": GPT,
    "llama": LLAMA,
    "mistral": LLAMA | {"sliding_window": 3},
    "gemma2": WINDOWS,
    "lfm2": LLAMA | {"layer_types": ["conv", "full_attention"]},
    "mamba": WIDTHS | {"state_size": 4},
    "mamba2": WIDTHS | {"state_size": 4, "num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 4},
    "openai-gpt": GPT,
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    "t5gemma": {"encoder": WINDOWS | IDS, "decoder": WINDOWS | IDS},
    "bart": BART,
    "mbart": BART,
    "marian": BART | {"decoder_start_token_id": 0, "decoder_vocab_size": SIZE},
    "bert": BERT,
    "roberta": BERT,
}


def tokenizer(kind="bytes", template=None, **special):
    """`bytes` is GPT-2's kind. `metaspace` and `prepend` are Llama's two, which put a space before each text."""
    made, alphabet = Tokenizer(models.BPE()), [*map(chr, range(33, 127)), "\n"]
    if kind == "bytes":
        made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        made.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    learning = {"vocab_size": SIZE, "initial_alphabet": alphabet, "show_progress": False}
    made.train_from_iterator(TEXTS, trainers.BpeTrainer(special_tokens=["<pad>", "<s>", "</s>", "<eot>"], **learning))
    if kind == "prepend":
        made.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        made.pre_tokenizer = None
    if template:
        pair, ids = f"{template} $B </s>", [("<s>", 1), ("</s>", 2)]
        made.post_processor = processors.TemplateProcessing(template, pair, ids)
    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"} | special
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, **special)


def loader_of(config):
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def save(folder, kind, words=None, generation=None, loader=None, **shape):
    """Write a model of this kind, and give its folder. `generation` holds further keys of its generation config."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **IDS | SHAPES.get(kind, {}) | shape)
    (loader or loader_of(config)).from_config(config).save_pretrained(folder)
    (words or tokenizer(template="$A </s>" if config.is_encoder_decoder else None)).save_pretrained(folder)
    if generation:
        path = folder / "generation_config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"_from_model_config": False} | generation))
    return folder


def load(folder):
    """The model and its tokenizer, as transformers opens them."""
    model = loader_of(transformers.AutoConfig.from_pretrained(folder)).from_pretrained(folder)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('No tools.') }}{% endif %}"
    "<|{{ m.role }}|>{{ m.content }}<eot>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ opening | default('') }}{% endif %}"
)


def save_chat(folder, kind="bytes", template=None):
    """A Llama with a chat template, a second end token, and `<think>` as a special token."""
    words = tokenizer(kind, template, chat_template=TEMPLATE)
    words.add_tokens(["<|user|>", "<|system|>", "<|assistant|>", "<think>", "</think>"], special_tokens=True)
    return save(folder, "llama", words, {"eos_token_id": [2, 3]}, vocab_size=len(words))
