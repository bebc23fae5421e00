"""Reshaped rollouts, micro-batches, checkpointing, loaded models, and the loggers."""

import json

import numpy as np
import peft
import pytest
import tiny_models
import torch
import transformers
from helpers import SENTENCES, collect

from textgym import InputError
from textgym.agents import GRPO, OTRL, PPO, MaximumLikelihood, Reinforce, load_policy
from textgym.agents.training.rollout import rescored

PROMPTED = "textgym/Prompted-v0"
ROWS = [{"prompt": "Say yes:", "references": "Yes, I do."}, {"prompt": "The film was a", "references": "good one"}]
TASK = {"data": ROWS, "reward": "chrf", "max_length": 6, "batch_size": 8}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: tiny_models.save(tmp_path_factory.mktemp(kind), kind) for kind in ("llama", "gpt2", "t5")}


def gradient(agent):
    """Of its first update."""
    weights = [weight for weight in agent.learn(1).policy.parameters() if weight.requires_grad]
    return torch.cat([(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in weights])


def assert_alike(one, other):
    assert (one - other).norm() < 1e-4 * one.norm()


@pytest.mark.parametrize("sampling", [{"temperature": 0.6}, {"top_k": 5}, {"temperature": 1.5, "top_p": 0.7}], ids=str)
def test_log_probs_are_those_of_transformers_warpers(folders, sampling):
    agent = GRPO(PROMPTED, f"hf:{folders['llama']}", **TASK, **sampling)
    rollout, model = collect(agent, "samples"), tiny_models.load(folders["llama"])[0]
    warpers = transformers.LogitsProcessorList(
        getattr(transformers, f"{key.title().replace('_', '')}LogitsWarper")(value) for key, value in sampling.items()
    )
    texts = zip(rollout.prompts.tolist(), rollout.samples.completions.tolist(), rollout.samples.log_probs, strict=True)
    for prompt, actions, log_probs in texts:
        logits = model(torch.tensor([prompt + actions[:-1]])).logits[0, -len(actions) :]
        expected = warpers(None, logits).log_softmax(1)[range(len(actions)), actions]
        assert log_probs[: len(actions)].tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    assert rollout.kl == pytest.approx(0, abs=1e-4)


def test_later_passes_keep_the_sampled_choices_and_the_kl_sees_a_collapse():
    agent = PPO(SENTENCES, batch_size=4, max_length=4, top_k=1, banned=["the"])
    rollout = collect(agent, "samples")
    with torch.no_grad():
        for weight in agent.policy.parameters():
            weight.add_(torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)), alpha=0.1)
    assert rescored(rollout).samples.log_probs.abs().max() < 1e-5
    assert abs(collect(agent, "samples").kl) > 0.1


def test_sampling_settings_go_where_they_act(cli):
    assert Reinforce(SENTENCES, temperature=0.5).config.decoding.temperature == 1
    greedy = Reinforce(SENTENCES, temperature=0).config
    assert (greedy.temperature, greedy.decoding.temperature) == (1, 0)
    with pytest.raises(InputError, match=r"decoding\.temperature"):
        MaximumLikelihood("textgym/Reverse-v0", top_k=3)
    assert json.loads(cli("evaluate", "wikitext2", "top_k=1", "--episodes", 20, "--json").stdout)["distinct_1"] < 0.3


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
@pytest.mark.parametrize("saving", [{"micro_batch_size": 3}, {"gradient_checkpointing": True}], ids=str)
def test_saving_memory_changes_no_gradient(folders, kind, saving):
    settings = TASK | {"samples_per_prompt": 4, "top_p": 0.9, "lr": 0}
    assert_alike(*(gradient(PPO(PROMPTED, f"hf:{folders[kind]}", **settings, **each)) for each in ({}, saving)))


def test_checkpointing_repeats_dropout(folders):
    agents = (MaximumLikelihood(PROMPTED, f"hf:{folders['gpt2']}", **TASK, gradient_checkpointing=on) for on in (0, 1))
    assert_alike(*map(gradient, agents))


@pytest.mark.parametrize("policy", ["lstm", "seq2seq"])
def test_micro_batches_serve_every_policy(policy):
    settings = {"policy": {"name": policy, "width": 16, "dropout": 0}, "batch_size": 8}
    for agent in (Reinforce, MaximumLikelihood):
        assert_alike(*(gradient(agent("textgym/Reverse-v0", **settings, micro_batch_size=size)) for size in (None, 3)))
    with pytest.raises(InputError, match="Leave out micro_batch_size"):
        OTRL("textgym/Reverse-v0", **settings, micro_batch_size=3).learn(1)
    with pytest.raises(InputError, match="is for transformers"):
        Reinforce("textgym/Reverse-v0", **settings, gradient_checkpointing=True)


def test_what_is_kept_for_the_backward_pass_does_not_grow_with_micro_batches(folders):
    def kept(**settings):
        agent, sizes = Reinforce(PROMPTED, f"hf:{folders['llama']}", **TASK | settings, top_k=9), []
        with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()) or each, lambda x: x):
            assert collect(agent, "samples").samples.log_probs.isfinite().all()
        return sum(sizes)

    assert kept(batch_size=40, micro_batch_size=2) < kept(batch_size=2)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_shared_prompt_changes_no_gradient(folders, kind):
    shared, apart = (GRPO(PROMPTED, f"hf:{folders[kind]}", **TASK) for _ in range(2))
    assert shared.policy.network.shares_prompts
    apart.policy.network.shares_prompts = False
    assert_alike(gradient(shared), gradient(apart))


@pytest.mark.parametrize("adapters", ["none", "own", "saved", "new"])
def test_a_loaded_model_trains_in_place_and_its_run_opens(folders, adapters, tmp_path):
    model, tokenizer = tiny_models.load(folders["llama"])
    if adapters in ("own", "saved"):
        model = peft.get_peft_model(
            type(model).from_pretrained(folders["llama"], dtype="bfloat16"),
            peft.LoraConfig(r=2, target_modules=["q_proj"], task_type="CAUSAL_LM"),
        )
    if adapters == "saved":
        model.save_pretrained(tmp_path / "adapters")
        model = peft.PeftModel.from_pretrained(tiny_models.load(folders["llama"])[0], tmp_path / "adapters")
    ids = torch.tensor([[5, 6, 7]])
    before = model(ids).logits.float()
    agent = GRPO(PROMPTED, model, tokenizer=tokenizer, **TASK, lr=0.01, **{"lora": 2} if adapters == "new" else {})
    agent.learn(2).save(tmp_path / "run")
    agent.policy.save_pretrained(tmp_path / "export")
    assert not torch.allclose(after := model(ids).logits, before, atol=0.05)
    assert torch.allclose(load_policy(tmp_path / "run").model(ids).logits, after, atol=1e-5)
    assert torch.allclose(tiny_models.load(tmp_path / "export")[0](ids).logits, after, atol=1e-4)
    assert load_policy(agent.policy.model).generate("Say", seed=0) == load_policy(tmp_path / "run").generate(
        "Say", seed=0, max_length=40
    )


@pytest.mark.parametrize(("answer", "updates"), [(np.False_, 1), (torch.tensor(False), 1), (None, 3), (0, 3)])
def test_any_false_stops_a_run(answer, updates):
    assert Reinforce(SENTENCES, batch_size=2, max_length=2).learn(3, lambda _: answer).updates == updates


def chatty(completions, trainer_state, log_metric, log_extra, **columns):
    log_metric("progress", trainer_state.global_step / trainer_state.max_steps)
    log_extra("note", ["<b>*a*</b> | b"] * len(completions))
    return [1.0] * len(completions)


@pytest.fixture
def logged_run(cli, few_episodes):
    """Two updates, and a third after resuming."""

    def run(logger):
        settings = "reward=test_controls:chatty", "batch_size=4", "max_length=3", f"report_to={logger}"
        assert (first := cli("train", *settings, "updates=2", "--out", "run")).returncode == 0, first.stderr
        assert (second := cli("train", "updates=3", "--out", "run", "--resume")).returncode == 0, second.stderr

    return run


def test_tensorboard_gets_numbers_and_a_table(logged_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugin_util import markdown_to_safe_html

    logged_run("tensorboard")
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.value for event in events.Scalars("logged/progress")] == pytest.approx([0, 1 / 2, 2 / 3])
    table = markdown_to_safe_html(events.Tensors("completions/text_summary")[0].tensor_proto.string_val[0])
    assert (table.count("<tr>"), table.count("<td>"), table.count("<b>"), table.count("<em>")) == (5, 20, 0, 0)


def test_wandb_gets_numbers_and_a_table(logged_run, tmp_path, monkeypatch):
    import wandb

    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / name))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    logged_run("wandb")
    wandb.teardown()
    stores = list(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert len({store.name for store in stores}) == 1
    assert all(b"reward/chatty" in store.read_bytes() for store in stores)
    table = json.loads(next(tmp_path.glob("run/wandb/offline-run-*/files/media/table/completions*")).read_text())
    assert (table["columns"], len(table["data"])) == (["prompt", "completion", "reward", "reward/chatty", "note"], 4)


def test_mlflow_gets_numbers_and_a_table(logged_run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    import mlflow

    logged_run("mlflow")
    [run] = (client := mlflow.MlflowClient()).search_runs(["0"])
    assert [(each.step, each.value) for each in client.get_metric_history(run.info.run_id, "reward")] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
    table = client.load_table("0", "completions/1.json")
    assert (table["reward/chatty"].tolist(), run.info.status) == ([1] * 4, "FINISHED")
    Reinforce(SENTENCES, data=["A secret"], batch_size=2, report_to=["mlflow"]).learn(1).learn(1)
    newest, _ = client.search_runs(["0"])
    assert len(client.get_metric_history(newest.info.run_id, "reward")) == 2
    assert "secret" not in str(newest.data.params)
