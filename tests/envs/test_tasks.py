"""What the envs of translation, summaries and captions add: two vocabularies, copying, layouts and images."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from conftest import need
from helpers import say
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError
from textgym.agents import MaximumLikelihood, Reinforce
from textgym.agents.policies import vision
from textgym.data import named
from textgym.data.corpus import load_corpus
from textgym.envs.config import config_of

TRANSLATION, SUMMARIES, CAPTIONS = (
    f"textgym/{name}-v0" for name in ("Translation", "Summarization", "ImageCaptioning")
)
COPYING = {"vocabulary": ["a", "b"], "data": [{"prompt": "a", "references": "b"}], "max_prompt_length": 6}


def examples_of(env_id, **settings):
    return [tuple(example) for example in gym.make(env_id, **settings).unwrapped.examples]


def test_prompts_and_actions_have_vocabularies_of_their_own():
    env = gym.make(TRANSLATION, data=[{"prompt": "ein Hund bellt", "references": "a dog"}], min_count=1)
    observation, info = env.reset(options={"prompt": "Hund dog", "references": "a dog"})
    source, target = env.unwrapped.prompt_vocab, env.unwrapped.vocab
    assert ("Hund" in source, "Hund" in target, "dog" in source) == (True, False, False)
    assert (source.decode(observation["prompt"]), info["unknown_words"]) == ("Hund <unk>", ["dog"])


def test_a_copied_word_is_scored_and_written_as_itself():
    env = gym.make(SUMMARIES, **COPYING | {"reward": {"name": "rougeL", "pay": "dense"}}, render_mode="ansi")
    rewards, info = say(env, "<copy:1> a <copy:0> <copy:2> <eos>", prompt="xx a yy xx", references="yy a xx zz")
    assert (info["text"], rewards.sum()) == ("yy a xx <unk>", pytest.approx(0.75))
    assert "yy[+0.40]" in env.render()
    say(env, "<copy:0>", prompt="zz", references="zz")
    assert pickle.loads(pickle.dumps(env)).step(env.unwrapped.vocab.eos_id)[4]["text"] == "zz"


@given(*[st.lists(st.sampled_from("abuvwxyz"), min_size=1, max_size=9)] * 2)
def test_the_env_and_generation_show_a_prompt_alike_and_references_can_be_said(prompt, reference):
    envs = gym.make_vec(SUMMARIES, 1, **COPYING)
    observation, _ = envs.reset(options={"prompt": " ".join(prompt), "references": " ".join(reference)})
    ids, copied = envs.vocab.show(prompt[:6])
    assert observation["prompt"][0, : len(ids)].tolist() == ids
    actions, counts = envs.reference_actions([0])
    sayable = " ".join(word if word in ["a", "b", *prompt[:6]] else "<unk>" for word in reference)
    assert envs.vocab.decode(actions[0], copied) == sayable
    assert [envs.step(action)[4] for action in actions[:, : counts[0]].T][-1]["text"][0] == sayable


def test_the_usual_layouts_of_summaries(tmp_path):
    (tmp_path / "gigaword").mkdir()
    (tmp_path / "gigaword" / "train.article.txt").write_text("stocks rose today\n")
    (tmp_path / "gigaword" / "train.title.txt").write_text("stocks up\n")
    (tmp_path / "cnn.csv").write_text('id,article,highlights\n1,Stocks rose today,"Stocks\nup"\n')
    for data in (
        tmp_path / "gigaword",
        tmp_path / "cnn.csv",
        [{"document": "stocks rose today", "summary": "stocks up"}],
    ):
        assert examples_of(SUMMARIES, data=data) == [("stocks rose today", ["stocks up"])]


def test_held_out_splits_share_no_prompt_and_lose_nothing():
    data = [{"prompt": f"{'pP'[n // 200]}{n % 200}", "references": f"r{n}"} for n in range(400)]
    splits = [examples_of(SUMMARIES, data=data, held_out=0.1, split=split) for split in ("train", "valid", "test")]
    assert sum(map(len, splits)) == 400
    assert sum(len({prompt for prompt, _ in split}) for split in splits) == 200
    assert all(20 < len(split) < 60 for split in splits[1:])


def test_caption_files_agree(tmp_path, photos):
    rows = [
        line.replace("#0", "").replace("#1", "").split("\t") for line in Path(photos["data"]).read_text().splitlines()
    ]
    coco = {
        "images": [{"id": number, "file_name": f"{number}.png"} for number in range(72)],
        "annotations": [{"image_id": int(name[:-4]), "caption": caption} for name, caption in rows],
    }
    files = {
        "coco.json": json.dumps(coco, indent=1),
        "kaggle.txt": "image,caption\n" + "".join(f"{name},{caption}\n" for name, caption in rows),
        "lines.jsonl": "".join(json.dumps({"image": name, "caption": caption}) + "\n" for name, caption in rows),
    }
    expected = examples_of(CAPTIONS, **photos)
    assert expected[1] == ("1.png", ["a green square .", "it is green ."])
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        assert examples_of(CAPTIONS, **photos | {"data": tmp_path / name}) == expected


def test_each_row_shows_its_images_features_from_a_file_or_a_folder(tmp_path, photos):
    features = np.load(photos["features"])
    for name, array in features.items():
        np.save(tmp_path / name.replace(".png", ".npy"), array)
    for source in (photos["features"], tmp_path):
        envs = gym.make_vec(CAPTIONS, 2, **photos | {"features": source})
        first = envs.reset(options={"examples": [5, 9]})[0]["features"]
        second = envs.reset(options={"examples": [0, 70], "reset_mask": np.array([False, True])})[0]["features"]
        np.testing.assert_allclose([*first, *second], [features[f"{n}.png"] for n in (5, 9, 5, 70)], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"40.png": np.zeros((3, 7))}, r"40.png have the shape \(3, 7\)"),
        ({"7.png": np.zeros((1, 1, 3, 6))}, "7.png cannot be used"),
        ({"7.png": np.full((3, 6), np.nan)}, "7.png cannot be used: they hold NaN"),
        ({"7.png": None}, "nothing for the image '7.png'"),
    ],
)
def test_bad_features_are_named(tmp_path, photos, change, message):
    features = {**np.load(photos["features"]), **change}
    np.savez(tmp_path / "bad.npz", **{name: array for name, array in features.items() if array is not None})
    with pytest.raises(InputError, match=message):
        gym.make(CAPTIONS, **photos | {"features": tmp_path / "bad.npz"})


def test_a_policy_of_the_wrong_kind_or_width_is_refused(tmp_path, photos):
    captioner = MaximumLikelihood(CAPTIONS, **photos).policy
    with pytest.raises(InputError, match=r"shape \(regions, 6\), and these have the shape \(3, 5\)"):
        captioner.generate([np.zeros((3, 5))])
    with pytest.raises(InputError, match="reads text, and the env shows images"):
        Reinforce(CAPTIONS, {"name": "seq2seq"}, **photos)


@pytest.fixture(scope="module", params=["ViT", "ResNet"])
def encoder(request, tmp_path_factory):
    """A folder with a tiny, untrained model of a real architecture."""
    need("transformers")
    import transformers

    folder = tmp_path_factory.mktemp("encoder")
    shapes = {
        "ViT": {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32, "patch_size": 8},
        "ResNet": {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]},
    }
    transformers.set_seed(0)
    config = getattr(transformers, f"{request.param}Config")(**shapes[request.param])
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder)


def test_from_photos_to_captions_despite_an_interruption(cli, tmp_path, photos, encoder, monkeypatch):
    folder = shutil.copytree(Path(photos["data"]).parent, tmp_path / "images")
    settings = {"data": photos["data"], "images": folder, "encoder": encoder, "grid": 2}
    with pytest.raises(InputError, match="textgym prepare") as advice:
        gym.make(CAPTIONS, **settings)
    command, read, seen = str(advice.value).partition("Run: textgym ")[2].split(), vision._read_image, []

    def read_until_interrupted(path):
        seen.append(path)
        if len(seen) == 40:
            raise KeyboardInterrupt
        return read(path)

    monkeypatch.setattr(vision, "_read_image", read_until_interrupted)
    assert cli(*command).returncode != 0
    assert cli(*command).returncode == 0
    assert len(seen) == 40 + 72 - 32
    assert gym.make(CAPTIONS, **settings).reset()[0]["features"].shape == (5, 8)

    MaximumLikelihood(CAPTIONS, width=32, dropout=0, lr=0.02, **settings).learn(150).save(tmp_path / "run")
    captions = cli("generate", "run", "--image", folder / "0.png", "--image", folder / "2.png", "--beam", 2).stdout
    assert ["red" in captions.split("\n")[0], "blue" in captions.split("\n")[1]] == [True, True]

    (folder / "3.png").write_bytes(b"not a picture")
    assert "3.png cannot be read" in cli(*command).stderr
    (folder / "3.png").unlink()
    assert "nothing for the image '3.png'" in cli(*command).stderr


def test_flickr8ks_archives_are_unpacked_whatever_their_inner_folders(tmp_path, photos, monkeypatch):
    monkeypatch.setenv("TEXTGYM_DATA", str(tmp_path))
    (tmp_path / "flickr8k").mkdir()
    with zipfile.ZipFile(tmp_path / "flickr8k" / "Flickr8k_text.zip", "w") as archive:
        archive.write(photos["data"], "Flickr8k.token.txt")
        for number, split in enumerate(("train", "dev", "test")):
            archive.writestr(f"Flickr_8k.{split}Images.txt", f"{number}.png\n")
    with zipfile.ZipFile(tmp_path / "flickr8k" / "Flickr8k_Dataset.zip", "w") as archive:
        archive.writestr("Flicker8k_Dataset/0.png", "picture")
        archive.writestr("__MACOSX/Flicker8k_Dataset/._0.png", "")
    assert [path.name for path in (named.fetch("flickr8k") / "images").iterdir()] == ["0.png"]
    assert examples_of(CAPTIONS, features=photos["features"], split="test", reward="bleu")[0][0] == "2.png"


def test_flickr8ks_splits(corpus):
    corpus("flickr8k")
    flickr = load_corpus(config_of(CAPTIONS, {}))
    assert [len(flickr.examples(split).references) for split in flickr.sources] == [30_000, 5_000, 5_000]


def test_rows_that_share_a_prompt_are_one_record_even_in_parallel_files(tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\na\n")
    (tmp_path / "out.txt").write_text("x\ny\nz\n")
    files = {"prompt": tmp_path / "in.txt", "references": tmp_path / "out.txt"}
    for data in (files, [{"mr": mr, "ref": ref} for mr, ref in ("ax", "by", "az")]):
        assert examples_of("textgym/DataToText-v0", data=data) == [("a", ["x", "z"]), ("b", ["y"])]
