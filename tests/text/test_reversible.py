"""Raw text comes back from a built vocabulary as it went in."""

import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textgym.agents import MaximumLikelihood, load_policy
from textgym.data.corpus import load_corpus
from textgym.envs.config import config_of
from textgym.storage.saved_policies import vocabulary_from_json
from textgym.text.joiners import bare_words, with_joiners

TRANSLATION = "textgym/Translation-v0"
TEXTS = [
    "우리는 점심에 국수를 먹었다.",
    "他今天没有去学校。",
    "ट्रेन देर से आई।",
    "They were told to 'wait here' until 5:30.",
    "Im Gasthof „Zum Hirschen“ eine Suppe.",
    "Elle attend à l’arrêt du bus.",
    "the dog &apos;s ball is red .",
    "ฉันกินข้าวที่บ้าน 2 ครั้ง",
    "「猫はiPhoneが好き」と言った。",
    "می\u200cروم، به خانه؟",
    "cafe\u0301 👨\u200d👩\u200d👧 🇩🇪🇫🇷!",
    "a <unk>, an <eos> and a <copy:0>; ￭ ￭￭x ｟y｠ light@@ house @-@",
]
METRICS = ["bleu", "chrf", "rouge1", "rougeL"]
TRICKY = [*"ab Z.,'’-\"5:<>@￭｟｠\n\t\xa0\0\u200d\u0301猫のก\u0e33्Σİ", "<unk>", "<eos>", "&amp;", "U.S.", "n't"]
any_text = (st.text() | st.lists(st.sampled_from(TRICKY)).map("".join)).filter(str.strip)
pytestmark = pytest.mark.filterwarnings("ignore:In the data")


def env_of(texts, **settings):
    data = [{"prompt": text, "references": text} for text in texts]
    return gym.make(TRANSLATION, data=data, **{"min_count": 1, "max_length": 400} | settings)


def last_info(env, text, index=0):
    """The last info, on saying the text and ending."""
    vocab = env.unwrapped.vocab
    env.reset(options={"examples": index})
    return [env.step(action) for action in [*vocab.encode(text), vocab.eos_id]][-1][4]


@pytest.mark.parametrize("text", TEXTS)
def test_saying_a_reference_writes_it_and_earns_the_full_score(text):
    info = last_info(env_of([text], reward=METRICS), text)
    assert info["text"] == text
    assert info["rewards"] == pytest.approx(dict.fromkeys(METRICS, 1))


@settings(max_examples=300)
@given(st.lists(any_text, min_size=1, max_size=3), st.booleans())
def test_any_text_survives_a_built_vocabulary(texts, lowercase):
    env = env_of(texts, lowercase=lowercase, reward="chrf")
    vocab = vocabulary_from_json(json.loads(json.dumps(env.unwrapped.vocab.to_json())))
    for index, text in enumerate(texts):
        cased = str.casefold if lowercase else str
        assert cased(vocab.decode(vocab.encode(text))) == cased(" ".join(text.split()))
        assert last_info(env, text, index)["rewards"]["chrf"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["multi30k", "e2e", "acl_titles"])
def test_whole_corpora_survive(name, corpus):
    folder = corpus(name)
    keys = {
        "multi30k": {"data": {"prompt": folder / "train.de", "references": folder / "train.en"}},
        "e2e": {"data": "e2e"},
        "acl_titles": {"data": folder / "train.jsonl", "columns": {"prompt": "title", "references": "title"}},
    }
    loaded = load_corpus(config_of(TRANSLATION, keys[name] | {"min_count": 1}))
    records = loaded.sources["train"].read()
    for vocab, texts in ((loaded.vocab, records.references), (loaded.vocab.for_prompts, records.prompts)):
        assert [vocab.decode(vocab.encode(text)) for text in texts] == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Dr. Li didn't pay $3.50 in the U.S.", "Dr. Li didn 't pay $ 3.50 in the U.S."),
        ("(well-known)...", "( well-known ) ..."),
        ("ट्रेन आई।", "ट्रेन आई ।"),
        ("먹었다.", "먹었다 ."),
        ("用iPhone吧", "用 iPhone 吧"),
        ("ที่นี่", "ที่ นี่"),
        ("👨\u200d👩\u200d👧!", "👨\u200d👩\u200d👧 !"),
    ],
)
def test_marks_stay_with_their_letters(text, words):
    assert [word for chunk in text.split() for word in bare_words(chunk)] == words.split()


def test_punctuation_carries_the_joiner():
    assert with_joiners('("Hi!")') == ["(￭", '"￭', "Hi", "￭!", '￭"', "￭)"]


def test_rules_stops_and_bans_take_a_word_however_it_is_spaced():
    text, seen = 'go, go , "go". stop', []
    reward = ["repetition", lambda completion: seen.append((completion.words, completion.text)) or 0]
    env = env_of([text], reward=reward, stop_words=["."], banned=['"'])
    vocab = env.unwrapped.vocab
    assert (~env.unwrapped.action_masks()).sum() == 2
    env.reset()
    steps = [env.step(action) for action in vocab.encode('go, go , "go".')]
    assert (sum(step[1] for step in steps), steps[-1][4]["ended_by"]) == (-4, "stop_word")
    assert seen == [(["go", ",", "go", ",", '"', "go", '"', "."], 'go, go , "go".')]
    assert vocab.encode(".") == vocab.encode("go.")[1:] == [vocab.ids["."]]
    assert vocab.encode("<unk> <eos>") == [vocab.unk_id, vocab.eos_id]


def test_a_rare_spacing_of_a_common_word_is_kept():
    texts = ["yes, no", "yes, no", "yes , no"]
    assert last_info(env_of(texts, min_count=2), texts[2], 2)["text"] == texts[2]


def test_another_encoding_or_apostrophe_reads_as_the_same_words():
    vocab = env_of(["the café's open"]).unwrapped.vocab
    assert vocab.encode("the cafe\u0301’s open") == vocab.encode("the café's open")


def test_a_reference_is_said_by_the_nearest_actions_and_by_copies():
    data = {"train": [{"prompt": "a, b", "references": "a, b"}], "test": [{"prompt": "猫 b", "references": "a , b猫"}]}
    envs = gym.make_vec("textgym/Summarization-v0", 1, data=data, split="test", min_count=1, reward="rouge1")
    envs.reset()
    steps = [envs.step(action) for action in envs.reference_actions(np.zeros(1, int))[0].T]
    assert (steps[-1][4]["text"][0], steps[-1][1][0]) == ("a, b 猫", 1)


def test_generate_reads_a_prompt_by_its_runs_rules(tmp_path):
    data = [{"prompt": f"{word} buys ##-seat jets", "references": word} for word in ("corp.", "inc.", "s.p.a")] * 2
    keys = {"data": data, "tokenized": True, "min_count": 5, "width": 8}
    agent = MaximumLikelihood("textgym/Summarization-v0", **keys)
    agent.save(tmp_path / "run")
    shown = agent.task.envs.reset(options={"examples": 0})[0]
    prompts, copied = load_policy(tmp_path / "run").take_prompts([data[0]["prompt"]])
    assert (prompts.tolist(), copied) == ([shown["prompt"][0, :4].tolist()], [["corp."]])


def test_a_language_model_continues_unspaced_text(cli, tmp_path):
    (tmp_path / "text.txt").write_text("他今天没有去学校。\n" * 200, encoding="utf-8")
    keys = "data=text.txt", "width=32", "updates=150", "lr=0.02", "dropout=0", "window=12"
    assert cli("train", "language-model", *keys, "--out", "run").returncode == 0
    assert cli("generate", "run", "--prompt", "他今天", "--temperature", 0).stdout == "他今天没有去学校。\n"


def test_characters_as_actions_can_say_the_datas_own():
    assert last_info(env_of(["Grüße aus Köln 😀"], characters=True), "Grüße aus Köln 😀")["text"] == "Grüße aus Köln 😀"


def test_a_closing_quote_stays_with_its_sentence():
    data = [{"prompt": 'He said "Go." Then Dr. Li left. 他说：“走。”我们走了。', "references": "left"}]
    env = gym.make("textgym/SentenceExtraction-v0", data=data, min_count=1, max_length=1, lowercase=False)
    vocab, picked = env.unwrapped.vocab, []
    for slot in range(4):
        env.reset()
        picked.append(env.step(vocab.first_copy_id + slot)[4]["text"])
    assert (
        picked
        == vocab.sentences_of(data[0]["prompt"], 99)
        == ['He said "Go."', "Then Dr. Li left.", "他说：“走。”", "我们走了。"]
    )
