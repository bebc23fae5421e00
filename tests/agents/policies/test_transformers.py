"""Pretrained policies, tokens as actions, and rewards from pretrained encoders."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
import transformers
from gymnasium.utils.env_checker import check_env
from helpers import SENTENCES
from hypothesis import given, settings
from hypothesis import strategies as st

import textgym
from textgym import InputError
from textgym.agents import OTRL, PPO, MaximumLikelihood, Reinforce, load_policy
from textgym.agents.policies.padded import Padded
from textgym.integrations import trl_reward

GPT, T5 = "distilbert/distilgpt2", "google-t5/t5-small"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PROMPTS = ["The film was", "translate English to German: My dog, who is old, sleeps all day."]
PAIRS = [{"prompt": "Say  yes:", "references": "Yes, I don't mind."}, {"prompt": "Say no:", "references": "No!"}]
DENSE = ["validity", "repetition", "sentiment", "bleu", "rougeL", "chrf", "transport", "fluency"]

pytestmark = pytest.mark.usefixtures("hub")


def their_model(name):
    loader = transformers.AutoModelForSeq2SeqLM if "t5" in str(name) else transformers.AutoModelForCausalLM
    return loader.from_pretrained(name).eval(), transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module", params=[GPT, T5])
def policy(request):
    return load_policy(f"hf:{request.param}")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, hub):
    """A folder with a small random GPT-2 that has more logits than its tokenizer has tokens."""
    folder, tokenizer = tmp_path_factory.mktemp("tiny"), transformers.AutoTokenizer.from_pretrained(GPT)
    tokenizer = tokenizer.train_new_from_iterator([" ".join(pair.values()) for pair in PAIRS], 280)
    torch.manual_seed(0)
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": tokenizer.eos_token_id}
    shape = transformers.GPT2Config(vocab_size=400, n_positions=48, n_embd=32, n_layer=1, n_head=2, **ends)
    transformers.GPT2LMHeadModel(shape).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def test_greedy_text_and_log_probs_equal_transformers_own(policy):
    model, tokenizer = their_model(policy.config.model)
    texts = policy.generate(PROMPTS, temperature=0, max_length=8)
    assert policy.generate(PROMPTS, beam=1, max_length=8) == texts
    completions, expected = [], []
    for prompt, text in zip(PROMPTS, texts, strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=8, output_logits=True, return_dict_in_generate=True)
        completions.append(output.sequences[0, -len(output.logits) :].tolist())
        expected += [
            step.log_softmax(1)[0, id_].item() for step, id_ in zip(output.logits, completions[-1], strict=True)
        ]
        assert text == tokenizer.decode(completions[-1], skip_special_tokens=True)
    actions = Padded.of(completions, "cpu")
    assert policy.log_probs(policy.take_prompts(PROMPTS)[0], actions)[actions.mask].tolist() == pytest.approx(
        expected, abs=2e-3
    )


def test_the_gradient_equals_transformers_own(tiny):
    policy, (model, _) = load_policy(tiny), their_model(tiny.removeprefix("hf:"))
    prompt, said, weights = [5, 6], list(range(10, 45)), torch.randn(35)
    (policy.log_probs(Padded.of([prompt], "cpu"), Padded.of([said], "cpu"))[0] @ weights).backward()
    logits = model(torch.tensor([prompt + said])).logits[0, 1:-1, : len(policy.vocab)]
    (logits.log_softmax(1)[range(35), said] @ weights).backward()
    for ours, theirs in zip(policy.model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


def test_a_real_model_takes_a_step_from_no_kl(policy):
    agent = PPO(SENTENCES, copy.deepcopy(policy), reward="long", batch_size=4, max_length=5).learn(2)
    assert agent.config.lr == 1e-5
    assert agent.history[0]["kl"] == pytest.approx(0, abs=1e-4)
    assert agent.history[1]["kl"] != pytest.approx(0, abs=1e-6)


@pytest.fixture(scope="module", params=[GPT, T5])
def dense_env(request, hub, hunspell):
    reward = [
        {"name": name, "pay": "dense"} | ({"embeddings": "wikitext2"} if name == "transport" else {}) for name in DENSE
    ]
    return gym.make(
        SENTENCES, vocabulary=f"hf:{request.param}", reward=reward, data=PAIRS, stop_words=[], max_length=12
    )


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from([" Yes", ",", " I", " don", "'t", " mind", "ful", ".", "...", " good", "\n", " é", '")']),
        max_size=14,
    )
)
def test_dense_rewards_sum_to_the_score_of_the_decoded_words(dense_env, pieces):
    vocab, totals = dense_env.unwrapped.vocab, dict.fromkeys(DENSE, 0.0)
    dense_env.reset(options={"examples": 0})
    actions = [*(action for piece in pieces for action in vocab.encode(piece)), vocab.eos_id][:12]
    for action in actions:
        info = dense_env.step(action)[4]
        totals = {name: totals[name] + info["rewards"][name] for name in DENSE}
    assert info["text"] == vocab.decode(actions)

    expected = {name: textgym.score(name, [info["text"]], [PAIRS[0]["references"]])[0] for name in DENSE[:-1]}
    assert {name: totals[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    [final] = trl_reward({"name": "fluency"})([PAIRS[0]["prompt"]], [info["text"]])
    if info["ended_by"] == "end_token" and not info["text"].rstrip().endswith("."):
        assert totals["fluency"] == pytest.approx(final, abs=1e-3)


def test_a_token_env_keeps_the_gymnasium_contract_and_the_prompts_own_text():
    env = gym.make(SENTENCES, vocabulary=f"hf:{GPT}", data=PAIRS, reward=lambda said: len(said.text), banned=["no"])
    check_env(env.unwrapped)
    vocab = env.unwrapped.vocab
    observation, _ = env.reset(options={"examples": 0})
    assert vocab.decode(observation["prompt"]) == "Say  yes:"
    assert [env.step(action)[1:3] for action in vocab.encode(' a\nb."')] == [(0, False)] * 3 + [(6, True)]
    assert {*vocab.encode("\n"), *vocab.encode(").")} <= {*vocab.ids_saying(["\n", "."])}
    assert not env.unwrapped.action_masks()[vocab.encode("no") + vocab.encode(" no")].any()

    env = gym.make(
        SENTENCES, vocabulary=f"hf:{GPT}", reward="long", data=[{"prompt": "a well @-@ known one ."}], tokenized=True
    )
    assert vocab.decode(env.reset()[0]["prompt"]) == "a well-known one."
    env.step(vocab.encode(" un")[0])
    assert pickle.loads(pickle.dumps(env)).step(vocab.encode("done")[0])[1] == 0


@pytest.mark.parametrize("lora", [None, 8])
def test_a_folders_model_learns_saves_resumes_and_exports(tiny, lora, tmp_path, cli):
    task = {"data": PAIRS, "max_length": 12, "max_prompt_length": 12, "batch_size": 2, "lr": 0.02, "lora": lora}
    agent = MaximumLikelihood("textgym/Translation-v0", tiny, banned=["z"], **task).learn(60)
    assert agent.history[-1]["loss/likelihood"] < agent.history[0]["loss/likelihood"] - 0.4
    changed = [
        name
        for name, weight in agent.policy.named_parameters()
        if not weight.equal(agent.task.prior.get_parameter(name))
    ]
    assert changed
    assert all("lora" in name for name in changed) == bool(lora)
    texts = agent.policy.generate(["Say no:"], temperature=0)
    assert lora or texts == [" No!"]
    agent.policy.generate([""] * 64, seed=0)  # no surplus logit is drawn

    agent.save(tmp_path / "run")
    assert load_policy(tmp_path / "run").generate(["Say no:"], temperature=0) == texts
    assert cli("train", "updates=61", "--out", "run", "--resume").returncode == 0
    assert "bleu" in json.loads(cli("evaluate", "run", "--json", "beam=2").stdout)

    agent.policy.save_pretrained(tmp_path / "export")
    model, tokenizer = their_model(tmp_path / "export")
    ids = model.generate(**(inputs := tokenizer("Say no:", return_tensors="pt")), max_new_tokens=12)[0]
    assert [tokenizer.decode(ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True)] == texts


def test_policy_gradients_raise_a_reward(tiny):
    task = {"data": PAIRS, "max_length": 4, "max_prompt_length": 12, "kl": 0.01, "lr": 0.01, "batch_size": 32}
    history = (
        Reinforce(SENTENCES, tiny, reward=lambda said: said.text.count("y"), baseline="leave_one_out", **task)
        .learn(30)
        .history
    )
    assert history[-1]["reward"] > history[0]["reward"] + 1
    assert np.isfinite(OTRL(SENTENCES, tiny, reward="bleu", **task).learn(3).history[-1]["loss/transport"])


def test_the_classifier_and_bertscore_equal_their_libraries():
    texts = ["A wonderful film.", "", "It was dull, and far too long for me."]
    pipeline = transformers.pipeline("text-classification", SST2, top_k=None)
    expected = [next(each["score"] for each in labels if each["label"] == "NEGATIVE") for labels in pipeline(texts)]
    expected[1] = 0
    liked, hated = textgym.score(
        {"name": "classifier", "with_prompt": True}, ["I love it!", "Awful!"], prompts=["On Monday " * 300] * 2
    )
    assert liked > hated
    assert textgym.score({"name": "classifier", "target": "negative"}, texts) == pytest.approx(expected, abs=1e-4)

    tokenizer, model = transformers.AutoTokenizer.from_pretrained(SST2), transformers.AutoModel.from_pretrained(SST2)
    said, reference = (
        model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[5][0]
        for text in texts[::2]
    )
    cosines = torch.cosine_similarity(said[:, None], reference, dim=2).detach()
    precision, recall = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
    scores = textgym.score({"name": "bertscore", "model": SST2, "layer": 5}, texts, [texts[2], texts[2], texts[::2]])
    assert scores == pytest.approx([float(2 * precision * recall / (precision + recall)), 0, 1], abs=1e-4)


def test_trls_grpo_trainer_learns_from_a_textgym_reward(tiny, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    reward = trl_reward(["chrf", {"name": "repetition", "weight": 0.01}], references="answer")
    data = Dataset.from_list([{"prompt": "Say no:", "answer": "no no"}] * 8)
    quiet = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "logging_steps": 1}
    sizes = {"per_device_train_batch_size": 32, "num_generations": 16, "max_completion_length": 4, "max_steps": 25}
    config = GRPOConfig(tmp_path, learning_rate=0.02, gradient_checkpointing=False, **quiet, **sizes)
    trainer = GRPOTrainer(tiny.removeprefix("hf:"), reward, config, data)
    trainer.train()
    first, *_, last = (logged for logged in trainer.state.log_history if "reward" in logged)
    assert last["rewards/chrf+repetition/mean"] > first["reward"] + 0.1
    assert "rewards/chrf+repetition/chrf" in last


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tiny: load_policy("hf:./no/such/folder"), "model on the hub or a folder"),
        (lambda tiny: load_policy(tiny).generate("no " * 60), "at most 48 tokens"),
        (lambda tiny: textgym.score({"name": "classifier", "target": "happy"}, ["a"]), "NEGATIVE, POSITIVE"),
        (lambda tiny: textgym.score({"name": "classifier", "model": tiny[3:]}, ["a"]), "was not trained as"),
        (lambda tiny: Reinforce(gym.make_vec(SENTENCES, 2), tiny), "vocabulary="),
    ],
)
def test_bad_input_is_refused(tiny, call, message):
    with pytest.raises(InputError, match=message):
        call(tiny)


def test_fluency_is_a_transformers_own_log_probability_of_the_text(hub):
    name, prompt, texts = "distilbert/distilgpt2", "The film", ["was a success.", "zorbly didn't", ""]
    (model, tokenizer), term, expected = their_model(name), {"name": "fluency", "prior": f"hf:{name}"}, []
    for text in texts:
        ending = "" if text.endswith(".") else tokenizer.eos_token
        ids = tokenizer(f"{prompt} {text}".strip() + ending, return_tensors="pt").input_ids[0]
        expected.append(model(ids[None]).logits[0].log_softmax(1)[range(len(ids) - 1), ids[1:]][1:].sum().item())
    assert textgym.score(term, texts, prompts=[prompt] * 3) == pytest.approx(expected, abs=2e-3)

    for vocabulary in ("wikitext2", f"hf:{name}"):  # words or tokens as the actions, paid at each
        envs = gym.make_vec(SENTENCES, 2, vocabulary=vocabulary, reward=term, autoreset_mode="Disabled")
        envs.reset(options={"prompt": prompt})
        actions = envs.actions_for(texts[0])[1]
        paid = sum(envs.step(np.array([action, envs.vocab.eos_id]))[1] for action in actions)
        assert paid == pytest.approx(expected[::2], abs=2e-3)


def test_a_transformers_run_is_a_prior_for_rewards(tiny, tmp_path):
    Reinforce(SENTENCES, tiny, lora=2, lr=0, reward="long", batch_size=2, max_length=3).learn(1).save(tmp_path / "run")
    for term, key in (("fluency", "prior"), ("transport", "embeddings")):
        scores = [
            textgym.score({"name": term, key: source}, ["a good film"], ["the good one"], prompts=["It is"])
            for source in (tiny, str(tmp_path / "run"))
        ]
        assert scores[0] == pytest.approx(scores[1], abs=1e-5)
