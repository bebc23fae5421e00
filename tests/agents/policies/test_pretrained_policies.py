"""Pretrained policies behave as transformers makes them behave."""

import json
import re

import gymnasium as gym
import pytest
import tiny_models
import torch
from helpers import SENTENCES, collect

from textgym import InputError
from textgym.agents import MaximumLikelihood, Reinforce, load_policy
from textgym.agents.policies import Padded, TransformerConfig
from textgym.agents.policies.storage import save_policy
from textgym.storage.hub import token_vocabulary
from textgym.storage.tensor_files import read_tensors, write_tensors

TRANSLATION = "textgym/Translation-v0"
PROMPTS = ["Say no:", "The film was a good one, and", "S"]
PAIRS = [{"prompt": "Say yes:", "references": "Yes, I do."}, {"prompt": "Say no:", "references": "No!"}]
ARCHITECTURES = ["llama", "mistral", "gemma2", "lfm2", "mamba", "mamba2", "t5", "t5gemma", "bart", "mbart", "marian"]


def theirs(folder, prompts=PROMPTS, max_length=8):
    """What `generate` gives for each prompt alone: the texts, the ids, and all their log-probabilities."""
    (model, tokenizer), said, log_probs = tiny_models.load(folder), [], []
    for prompt in prompts:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        wanted = {"max_new_tokens": max_length, "output_scores": True, "return_dict_in_generate": True}
        output = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), do_sample=False, **wanted)
        said.append(output.sequences[0, -len(output.scores) :].tolist())
        log_probs += [step.log_softmax(1)[0, id_].item() for step, id_ in zip(output.scores, said[-1], strict=True)]
    config, tag = model.generation_config, tokenizer.convert_tokens_to_ids("<eot>")
    frames = tag in torch.tensor(config.eos_token_id) or tag in (
        config.forced_bos_token_id,
        config.decoder_start_token_id,
    )
    silent = {0, 1, 2, tag} if frames else {0, 1, 2}
    return [tokenizer.decode([each for each in ids if each not in silent]) for ids in said], said, log_probs


def assert_generates_as(policy, folder):
    texts, said, log_probs = theirs(folder)
    assert policy.generate(PROMPTS, temperature=0, max_length=8) == texts
    assert policy.generate(PROMPTS, beam=1, max_length=8) == texts
    policy.follow(policy.rules.model_copy(update={"max_length": 8}))
    texts = Padded.of(said, "cpu")
    assert policy.log_probs(policy.take_prompts(PROMPTS)[0], texts)[texts.mask].tolist() == pytest.approx(
        log_probs, abs=2e-3
    )


def reopened(policy, folder):
    save_policy(policy, folder / "policy.safetensors")
    return load_policy(folder / "policy.safetensors")


def target_of(folder, prompt, reference):
    envs = gym.make_vec(TRANSLATION, 1, vocabulary=f"hf:{folder}", data=[{"prompt": prompt, "references": reference}])
    envs.reset()
    actions, lengths = envs.reference_actions(torch.zeros(1).long().numpy())
    return envs, actions[0, : lengths[0]].tolist()


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_an_architecture_generates_as_in_transformers_also_when_saved(kind, tmp_path):
    folder = tiny_models.save(tmp_path, kind)
    policy = reopened(load_policy(f"hf:{folder}"), tmp_path)
    assert policy.network.uses_cache
    assert_generates_as(policy, folder)
    searched = policy.generate(PROMPTS, beam=3, max_length=6)
    policy.network.uses_cache = False
    assert policy.generate(PROMPTS, beam=3, max_length=6) == searched


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_the_key_value_cache_grows_in_place(kind, tmp_path):
    policy = load_policy(f"hf:{tiny_models.save(tmp_path, kind)}")
    state, keys = policy.start(policy.take_prompts(PROMPTS)[0]), []
    for _ in range(100):
        state = policy.step(state, torch.tensor([7, 8, 9]))
        keys.append(getattr(own := state.past.cache.own, "self_attention_cache", own).layers[0].keys)
    assert len({each.data_ptr() for each in keys}) < 10


def test_a_model_with_no_cache_reads_its_text_again(tmp_path):
    folder = tiny_models.save(tmp_path, "openai-gpt")
    with pytest.warns(UserWarning, match="reads the whole text again"):
        assert_generates_as(load_policy(f"hf:{folder}"), folder)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("bert", {}, "depends on later tokens"),
        ("mbart", {"bos_token_id": None}, "needs decoder_start_token_id"),
        ("bart", {"generation": {"forced_bos_token_id": 999}}, "999, which its tokenizer lacks"),
    ],
)
def test_a_model_that_cannot_work_is_refused_at_load_in_one_line(kind, keys, message, tmp_path):
    folder = tiny_models.save(tmp_path, kind, **keys)
    with pytest.raises(InputError, match=message) as refusal:
        load_policy(f"hf:{folder}")
    assert "\n" not in str(refusal.value)


def test_marians_own_tokenizer_is_refused_in_one_line(tmp_path):
    folder = tiny_models.save(tmp_path, "marian")
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "MarianTokenizer"}')
    with pytest.raises(InputError, match=rf"\A[^\n]*{folder.name}[^\n]*\Z"):
        load_policy(f"hf:{folder}")


RULES = {
    "ends": lambda said: {"eos_token_id": [2, said[0][2], said[1][4]]},
    "forced": lambda said: {"forced_bos_token_id": 70, "forced_eos_token_id": 2},
    "start": lambda said: {"decoder_start_token_id": 71},
    "suppressed": lambda said: {"suppress_tokens": [said[0][0], 5000], "bad_words_ids": [[said[1][1]], [2]]},
    "suppressed first": lambda said: {"begin_suppress_tokens": [ids[0] for ids in said]},
    "suppressed after forced": lambda said: {"forced_bos_token_id": 1, "begin_suppress_tokens": [*range(4, 280)]},
}


@pytest.mark.parametrize("kind", ["gpt2", "mbart"])
@pytest.mark.parametrize("rule", RULES)
def test_the_generation_config_holds_in_an_env_a_run_and_an_export(kind, rule, tmp_path):
    plain = tiny_models.save(tmp_path / "plain", kind, generation={"forced_eos_token_id": None})
    generation = {"forced_eos_token_id": None, "top_k": 7} | RULES[rule](before := theirs(plain)[1])
    folder = tiny_models.save(tmp_path / "model", kind, generation=generation)
    texts, said, _ = theirs(folder)
    assert said != before or (kind, rule) == ("gpt2", "start")

    task = {"data": [{"prompt": prompt} for prompt in PROMPTS], "stop_words": [], "max_length": 8, "reward": "long"}
    agent = Reinforce(SENTENCES, f"hf:{folder}", batch_size=3, lr=0, **task).learn(1)
    assert agent.history[0]["kl"] == pytest.approx(0, abs=1e-4)
    assert agent.history[0]["entropy"] < 10  # nothing was drawn that reading rules out
    batch = collect(agent, "greedy")
    assert batch.greedy.completions.tolist() == [said[example] for example in batch.examples]
    assert batch.greedy.texts == [texts[example] for example in batch.examples]

    agent.save(tmp_path / "run")
    assert_generates_as(policy := load_policy(tmp_path / "run"), folder)
    policy.save_pretrained(tmp_path / "export")
    assert theirs(tmp_path / "export")[1] == said
    assert json.loads((tmp_path / "export" / "generation_config.json").read_text())["top_k"] == 7


def test_an_older_models_own_config_names_its_forced_tokens(tmp_path):
    folder = tiny_models.save(tmp_path, "bart")
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"forced_bos_token_id": 70}))
    assert theirs(folder)[1][0][0] == 70
    assert_generates_as(load_policy(f"hf:{folder}"), folder)


def test_targets_begin_with_the_forced_token_and_may_be_cut_short(tmp_path):
    words = tiny_models.tokenizer(template="<s> $A </s>")
    folder = tiny_models.save(tmp_path, "bart", words, {"forced_bos_token_id": 1, "forced_eos_token_id": 2})
    assert target_of(folder, "Say no:", "No!")[1] == words("No!").input_ids
    with pytest.warns(UserWarning, match="longer than max_length"):
        agent = MaximumLikelihood(TRANSLATION, f"hf:{folder}", data=PAIRS, max_length=3, batch_size=2).learn(1)
    assert agent.history[0]["loss/likelihood"] < 10


def test_models_that_differ_only_in_their_end_tokens_get_envs_of_their_own(tmp_path):
    endings = []
    for ends in ([2], [2, 3]):
        folder = tiny_models.save(tmp_path / str(len(ends)), "gpt2", generation={"eos_token_id": ends})
        env = gym.make(SENTENCES, vocabulary=f"hf:{folder}", data=PAIRS, reward="long")
        env.reset()
        endings.append(env.step(3)[2])
    assert endings == [False, True]


def untied_t5(folder):
    """As Flan-T5 is: transformers says that its output layer is tied, and loads it apart."""
    model, _ = tiny_models.load(tiny_models.save(folder, "t5", tie_word_embeddings=False))
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("lora", [None, 2])
@pytest.mark.parametrize("kind", ["untied t5", "t5", "untied gpt2"])
def test_weights_stay_tied_or_apart_through_saving_resuming_and_exporting(kind, lora, tmp_path, cli):
    makers = {"untied t5": untied_t5, "t5": lambda folder: tiny_models.save(folder, "t5")}
    make = makers.get(kind, lambda folder: tiny_models.save(folder, "gpt2", tie_word_embeddings=False))
    task = {"data": PAIRS, "max_length": 8, "batch_size": 2, "lr": 0.01, "lora": lora}
    agent = MaximumLikelihood(TRANSLATION, f"hf:{make(tmp_path / 'model')}", **task).learn(2)
    agent.save("run")
    assert cli("train", "updates=3", "--out", "run", "--resume").returncode == 0
    resumed = load_policy("run")
    assert (resumed.model.get_output_embeddings().weight is resumed.model.get_input_embeddings().weight) == (
        kind == "t5"
    )
    torch.testing.assert_close(resumed.state_dict(), agent.learn(1).policy.state_dict())
    resumed.save_pretrained("export")
    assert_generates_as(agent.policy, "export")


@pytest.mark.usefixtures("hub")
def test_flan_t5_says_the_same_when_saved_and_exported(tmp_path):
    prompts = ["translate English to German: The house is small."]
    policy = reopened(load_policy("hf:google/flan-t5-small"), tmp_path)
    policy.save_pretrained(tmp_path / "export")
    expected = theirs("google/flan-t5-small", prompts)[0]
    assert expected[0].startswith("Das Haus ist")
    assert policy.generate(prompts, temperature=0) == theirs(tmp_path / "export", prompts)[0] == expected


def framed(policy, prompt):
    return policy.framing(policy.take_prompts([prompt])[0].tolist())[0]


@pytest.mark.parametrize("kind", ["bytes", "metaspace", "prepend"])
def test_the_model_reads_the_prefix_as_written_and_one_bos(kind, tmp_path):
    words = tiny_models.tokenizer(kind, "<s> $A")
    folder = tiny_models.save(tmp_path, "llama", words)
    for prefix, prompt in [("Say:\n", "no"), ("Say ", "no"), ("f(", "x"), ("", "no"), ("Say\n\n", ""), ("", "")]:
        expected = words(prefix + prompt).input_ids
        policy = TransformerConfig(model=str(folder), prefix=prefix).pretrained_policy()
        assert framed(policy, prompt) == expected
        assert framed(policy, "<s>" + prompt).count(1) == 1
        policy = TransformerConfig(model=str(folder), prefix="<s>" + prefix).pretrained_policy()
        assert framed(policy, prompt).count(1) == framed(policy, "<s>" + prompt).count(1) == 1


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize("prefix", ["summarize:", "summarize: "])
def test_t5s_prefix_is_a_word_of_its_own(prefix):
    policy = TransformerConfig(model="google-t5/t5-small", prefix=prefix).pretrained_policy()
    assert framed(policy, "A cat sat.") == policy.vocab.tokenizer.encode("summarize: A cat sat.").ids


SEAMS = [
    ("def f(x):\n", "", "    return x"),
    ("def f(x):", "", "\n    return x\n"),
    ("if x:", "", "  y"),
    ("f(", "", "x)"),
    ("print", "", "(x)"),
    ("2+2=", "", "4"),
    ("x =", " ", "4"),
    ('He said "', "", 'no"'),
    ('He said "no"', " ", "twice"),
    ("He said", " ", '"no"'),
    ("<answer>", "", "No"),
    ("Yes", "", ", I do."),
    ("The film was", " ", "good."),
    ("Say no:", " ", "No!"),
    ("Say no: ", "", "No!"),
    ("Say no:", "", " No!"),
]


@pytest.mark.parametrize("kind", ["bytes", "metaspace", "prepend"])
def test_a_target_keeps_its_white_space_and_gets_a_space_only_between_words(kind, tmp_path):
    words = tiny_models.tokenizer(kind)
    folder = tiny_models.save(tmp_path, "llama", words)
    for prompt, space, reference in SEAMS + [("他今天", "", "没有去")] * (kind == "bytes"):
        envs, target = target_of(folder, prompt, reference)
        assert words.decode(words(prompt).input_ids + target[:-1]) == prompt + space + reference
        assert envs.actions_for(reference)[1].tolist() == target[:-1]
        *_, text = (envs.step([action])[4].get("text") for action in target)
        assert text[0] == (space + reference if kind == "bytes" else re.sub(r"^ (?=\S)", "", reference))


def test_a_policy_stored_without_a_generation_config_keeps_its_rules(tmp_path):
    words = tiny_models.tokenizer(template="<s> $A")
    folder = tiny_models.save(tmp_path, "llama", words, {"eos_token_id": [2, 3]})
    save_policy(TransformerConfig(model=str(folder), prefix="Say\n").pretrained_policy(), path := tmp_path / "stored")
    weights, description = read_tensors(path)
    description["vocabulary"] = {key: description["vocabulary"][key] for key in ("tokenizer", "settings")}
    write_tensors(path, weights, description)
    policy = reopened(load_policy(path), tmp_path)
    assert words.decode(framed(policy, "no")) == "<s>Sayno"
    assert words.decode(policy.vocab.encode_completions(["  x"], ["f("])[0]) == " x"
    assert policy.vocab.endings([]) == [2]
    assert token_vocabulary(str(folder)).endings([]) == [3, 2]


def test_an_env_masks_the_tokens_that_its_own_model_suppresses(tmp_path):
    for suppressed in ([70], [71, 72]):
        folder = tiny_models.save(tmp_path / str(len(suppressed)), "gpt2", generation={"suppress_tokens": suppressed})
        env = gym.make(SENTENCES, vocabulary=f"hf:{folder}", data=PAIRS, reward="long")
        assert (~env.unwrapped.action_masks()).nonzero()[0].tolist() == suppressed
