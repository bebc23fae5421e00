"""Messages, chat templates, stop strings and tags, in an env and in `generate`."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pandas
import pytest
import tiny_models
from helpers import SENTENCES, say
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError
from textgym.agents import GRPO, MaximumLikelihood, load_policy
from textgym.storage.saved_policies import vocabulary_of

PROMPTED, SMOL = "textgym/Prompted-v0", "HuggingFaceTB/SmolLM2-135M-Instruct"
HELLO = [{"role": "user", "content": "Say yes."}]
TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Say no, and no again, and again."},
    {"role": "assistant", "content": "No!"},
    *HELLO,
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return f"hf:{tiny_models.save_chat(tmp_path_factory.mktemp('chat'))}"


def make(model, data=({"prompt": HELLO},), **settings):
    return gym.make(PROMPTED, **{"vocabulary": model, "data": list(data), "reward": [], **settings})


def shown(env, **options):
    observation, _ = env.reset(seed=0, options=options)
    return env.unwrapped.vocab.tokenizer.decode(observation["prompt"][: observation["prompt_length"][0]], False)


def ending(env, actions):
    """How many actions the episode takes, and its last info."""
    env.reset(seed=0)
    for count, action in enumerate(actions, 1):
        if (step := env.step(action))[2]:
            return count, step[4]
    return None, {}


def own_greedy(name, prompts, length):
    """The tokens of transformers' `generate`, in one padded batch."""
    network, tokenizer = tiny_models.load(name)
    tokenizer.padding_side = "right" if network.config.is_encoder_decoder else "left"
    if isinstance(prompts[0], str):
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    else:
        inputs = tokenizer.apply_chat_template(prompts, add_generation_prompt=True, padding=True, return_tensors="pt")
    rows = network.float().generate(**inputs, do_sample=False, max_new_tokens=length)
    start = 1 if network.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return rows[:, start:].tolist()


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("name", "prompts"),
    [(SMOL, [HELLO, TURNS, HELLO]), ("google/flan-t5-small", ["Translate to German: Good day.", "Is ice cold?"])],
)
def test_greedy_generate_is_that_of_transformers(name, prompts):
    policy = load_policy(f"hf:{name}")
    expected = [*map(policy.vocab.decode, own_greedy(name, prompts, 10))]
    assert policy.generate(prompts, temperature=0, max_length=10) == expected
    assert policy.generate(prompts[1], temperature=0, max_length=10) == expected[1:2]


@pytest.mark.usefixtures("hub")
def test_t5s_sentinels_leave_no_text():
    vocab = vocabulary_of("hf:google/flan-t5-small")
    assert vocab.decode(vocab.encode("<extra_id_0> Yes</s>")) == "Yes"


def test_a_template_decides_the_special_tokens(tmp_path):
    folder = tiny_models.save_chat(tmp_path, "metaspace", template="<s> $A")
    policy, tokenizer = load_policy(f"hf:{folder}"), tiny_models.load(folder)[1]
    read = policy.framing(policy.take_prompts([TURNS, "Say yes."])[0].tolist())
    assert read == [
        tokenizer.apply_chat_template(TURNS, add_generation_prompt=True).input_ids,
        tokenizer.encode("Say yes."),
    ]


def test_the_env_shows_the_template(model):
    asked = "<|user|>Say yes.<eot><|assistant|>"
    assert shown(make(model)) == shown(make(model), prompt="Say yes.") == asked
    assert shown(make(model, ["Say yes."])) == "Say yes."
    assert shown(make(model, ["Say yes."], chat=True)) == shown(make(model, ["a"]), prompt=HELLO) == asked
    assert shown(make(model, chat_template_kwargs={"opening": "<think>"})) == asked + "<think>"
    assert shown(make(model), prompt=[*HELLO, {"role": "assistant", "content": "Ye"}]) == asked + "Ye"
    env = make(model, [{"prompt": TURNS}])
    assert shown(pickle.loads(pickle.dumps(env)), prompt=TURNS) == shown(env)


@pytest.mark.parametrize("form", ["jsonl", "csv", "parts", "array"])
def test_messages_as_users_save_them(model, form, tmp_path):
    data = {
        "parts": [{"prompt": [{"role": "user", "content": [{"type": "text", "text": "Say yes."}]}]}],
        "array": [{"prompt": np.array(HELLO)}],
    }.get(form, tmp_path / f"rows.{form}")
    frame = pandas.DataFrame([{"prompt": HELLO, "answer": 1}])
    frame.to_csv(tmp_path / "rows.csv")
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    assert shown(gym.make(PROMPTED, vocabulary=model, data=data, reward=[])) == shown(make(model))


@pytest.mark.filterwarnings("ignore:In the data")
@given(width=st.integers(8, 60), keep=st.sampled_from(["first", "last"]))
def test_a_long_prompt_keeps_its_template(model, width, keep):
    env = make(model, [{"prompt": TURNS}], max_prompt_length=width, keep=keep)
    text, whole = shown(env), shown(make(model, [{"prompt": TURNS}]))
    assert text.startswith("<|system|>")
    assert text.endswith("<eot><|assistant|>")
    assert text.count("<eot>") == text.count("<|") - 1
    assert (text == whole) != bool(env.unwrapped.data_report["long_prompts"])
    assert width < 25 or "Be brief.<eot><|user|>Say" in text


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        ([{"role": "user"}], {}, r"record 2: 'prompt', message 1 must be like"),
        ([*HELLO, "Hi"], {}, "message 2 must be like"),
        ([{"role": "usr", "content": "Hi"}], {}, "Did you mean 'user'"),
        ([{"role": "user", "content": None}], {}, "content must be text"),
        ([{"role": "tool", "content": "1"}], {}, "template refuses.*No tools"),
        (HELLO, {"max_prompt_length": 3}, "template alone fills"),
        (HELLO, {"vocabulary": "wikitext2"}, "need a chat template"),
        (HELLO, {"vocabulary": None, "characters": True}, "need a chat template"),
    ],
)
def test_bad_messages_are_refused_as_the_env_is_made(model, prompt, settings, message):
    with pytest.raises(InputError, match=message):
        make(model, [{"prompt": HELLO}, {"prompt": prompt}], **settings)


def test_tags_reach_the_reward_and_any_end_token_ends(model):
    seen = []
    env = make(model, reward=lambda prompts, completions: seen.append((prompts, completions)) or [0])
    count, info = ending(env, actions := env.unwrapped.vocab.encode("<think>No.</think> Yes<eot>"))
    assert (count, info["ended_by"], info["text"]) == (len(actions), "end_token", "<think>No.</think> Yes")
    assert seen == [([HELLO], [[{"role": "assistant", "content": info["text"]}]])]


@given(
    pieces=st.lists(st.sampled_from(["</", "an", "swer", ">", ">!", "\n", "Q", ":", "é", "終", " "]), max_size=14),
    stop=st.sampled_from(["</answer>", "\n\n", "\nQ:", "é終", "終", ": "]),
    at=st.integers(0, 14),
)
def test_a_stop_string_ends_where_the_text_first_holds_it(model, pieces, stop, at):
    env = make(model, stop_words=[stop])
    vocab = env.unwrapped.vocab
    actions = [action for piece in [*pieces[:at], *stop, *pieces[at:]] for action in vocab.encode(piece)]
    first = next(end for end in range(len(actions) + 1) if stop in vocab.tokenizer.decode(actions[:end]))
    count, info = ending(env, actions)
    assert (count, info["ended_by"]) == (first, "stop_word")


def test_a_stop_word_stays_a_word_and_a_phrase_of_words_stops(model):
    env = make(model, stop_words=["Say"])
    spelled = [env.unwrapped.vocab.encode(letter)[0] for letter in "aSay a Say"]
    assert ending(env, spelled)[0] == len(spelled)
    rewards, info = say(gym.make(SENTENCES, stop_words=["of the"]), "the of of the")
    assert (len(rewards), info["ended_by"]) == (4, "stop_word")


@pytest.mark.parametrize("decoding", [{"temperature": 0}, {"beam": 1}, {"seed": 0}])
def test_generate_and_training_stop_at_a_string(model, decoding):
    policy, allowed = load_policy(model), {"constraint": lambda prefix: policy.vocab.encode("a b"), "max_length": 30}
    [whole] = policy.generate(HELLO, **allowed, **decoding)
    [cut] = policy.generate(HELLO, **allowed, **decoding, stop_words=[stop := whole[8:12]])
    assert whole.startswith(cut)
    assert cut.index(stop) + len(stop) >= len(cut) - 1
    agent = GRPO(PROMPTED, policy, data=[{"prompt": HELLO}], reward=[], stop_words=["a b"], batch_size=4, **allowed)
    assert agent.learn(1).history[0]["capped"] == 0


def test_a_reply_is_learned_as_the_template_writes_it(model):
    rows = [{"prompt": HELLO, "completion": [{"role": "assistant", "content": "Yes, I do."}]}]
    agent = MaximumLikelihood(PROMPTED, model, data=rows, reward="exact_match", batch_size=2, lr=0.01).learn(30)
    assert agent.policy.generate("Say yes.", temperature=0) == ["Yes, I do."]


@pytest.mark.usefixtures("few_episodes")
def test_a_chat_run_from_the_command_line(model, cli, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"prompt": TURNS, "answer": 1}))
    small = f"policy={model}", "max_length=6", "batch_size=8"
    trained = cli("train", "chat", *small, "data=rows.jsonl", "reward=number", "updates=1", "--out", "run")
    assert trained.returncode == 0, trained.stderr
    lines = 'constraint={regex: "a\\n\\n b"}'
    assert cli("generate", "run", "--prompt", "Hi", lines).stdout == "a\n\n b\n"
    printed = json.loads(cli("generate", "run", "--file", "rows.jsonl", "--json", lines).stdout)
    assert printed == {"prompt": TURNS, "completion": "a\n\n b"}
    printed = json.loads(cli("generate", model, "--prompt", "Hi", "--system", "Be brief.", "--json").stdout)
    assert printed["prompt"] == [TURNS[0], {"role": "user", "content": "Hi"}]
    assert cli("generate", "run", "--prompt", "Hi", "--no-chat", lines).stdout == "Hia\n\n b\n"


def test_listed_rows_keep_their_fields_in_a_run(model, cli, tmp_path):
    rows = [{"prompt": HELLO, "target": 4, "nums": np.array([1, 3]), "answer": {"id": "x"}}]
    reward = {"name": "keywords", "column": "nums"}
    GRPO(PROMPTED, model, data=rows, reward=reward, batch_size=4, max_length=2).learn(1).save(tmp_path / "run")
    examples = gym.make(PROMPTED, config=str(tmp_path / "run/config.yaml"), vocabulary=model).unwrapped.examples
    assert examples.fields(0) == {"target": 4, "nums": [1, 3], "answer": {"id": "x"}}
    assert (examples[0].prompt.messages, examples[0].references) == (HELLO, ["4"])


def test_an_export_keeps_the_template_and_the_prefix(model, tmp_path):
    from textgym.agents.policies.transformer import TransformerConfig

    policy = TransformerConfig(model=model, prefix="Say no:\n").pretrained_policy()
    policy.save_pretrained(tmp_path)
    again = load_policy(f"hf:{tmp_path}")
    assert tiny_models.load(tmp_path)[1].chat_template == tiny_models.TEMPLATE
    assert again.config.prefix == "Say no:\n"
    assert again.generate("a", seed=0) == policy.generate("a", seed=0)
    with pytest.raises(InputError, match="system message"):
        again.generate(HELLO)


@pytest.mark.usefixtures("few_episodes")
def test_conversations_are_held_out_by_all_their_messages_and_reported(model, cli, tmp_path):
    prefill = {"role": "assistant", "content": "Let me think."}
    rows = [
        {"ask": [{"role": "user", "content": f"Q{n}"}, prefill], "answer": n, "target": {"n": n}} for n in range(60)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = "train", "chat", "env=Prompted-v0", f"policy={model}", "data=rows.jsonl", "columns.prompt=ask"
    run += "max_length=2", "batch_size=8", "updates=1", "report=true", "--out", "run"
    assert "too small to hold out" in cli(*run, "held_out=0.0001").stderr
    assert not (tmp_path / "run" / "config.yaml").exists()
    trained = cli(*run, "held_out=0.2")
    assert (trained.returncode, "Let me think" in trained.stdout) == (0, False), trained.stderr
    pandas.DataFrame(rows[:2]).to_csv(tmp_path / "rows.csv")
    printed = cli("generate", "run", "--file", "rows.csv", "--json").stdout.splitlines()
    assert [json.loads(line)["prompt"] for line in printed] == [row["ask"] for row in rows[:2]]


def test_trls_own_rewards_run(model):
    from trl import rewards

    reward = [rewards.think_format_reward, rewards.get_soft_overlong_punishment(4, 2)]
    env = make(model, reward=reward)
    assert [*ending(env, env.unwrapped.vocab.encode("<think>a</think>b<eot>"))[1]["rewards"].values()] == [1, -1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stop_words": "Final Answer:"}, "Give a list"),
        ({"stop_words": [""]}, "cannot be empty"),
        ({"data": [{"prompt": HELLO}, {"prompt": None}]}, "example 2: the prompt is empty"),
    ],
)
def test_what_could_be_misread_is_refused(model, settings, message):
    with pytest.raises(InputError, match=message):
        make(model, **settings)
