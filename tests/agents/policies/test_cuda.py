"""On a GPU, policies agree with the CPU, and the word loop does not wait for the device."""

import warnings

import pytest
import torch

from textgym.agents import Reinforce, load_policy
from textgym.agents.generation.decoding import end_mask, unroll, unroll_on_device
from textgym.agents.policies.padded import Padded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
PROMPTS = ["The film", "In 1999 , the Zyzzyva", "", "He"]


@pytest.mark.parametrize("max_length", [1, 8, 9, 60])
def test_unrolling_without_dropping_rows_says_the_same(max_length):
    policy = load_policy("wikitext2")
    stepper, prompts = policy.stepper(), policy.take_prompts(PROMPTS)[0]
    is_end = end_mask(policy.vocab, policy.rules, policy.device)
    dropping = unroll(stepper, prompts, stepper.most_likely, is_end.take, max_length)
    assert unroll_on_device(stepper, prompts, stepper.most_likely, is_end, max_length).tolist() == dropping.tolist()


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_scores_and_searches_as_the_cpu_does():
    def scored(policy):
        said = Padded.of([policy.vocab.encode("was a luminous Cretaceous success .")] * len(PROMPTS), policy.device)
        return policy.log_probs(policy.take_prompts(PROMPTS)[0], said).cpu()

    cpu, gpu = load_policy("wikitext2"), load_policy("wikitext2", "cuda")
    torch.testing.assert_close(scored(gpu), scored(cpu), atol=5e-3, rtol=0)
    for decoding in ({"temperature": 0}, {"beam": 3}):
        assert gpu.generate(PROMPTS, **decoding) == cpu.generate(PROMPTS, **decoding)


@pytest.mark.gpu
@needs_gpu
def test_sampling_waits_for_the_gpu_only_now_and_then():
    agent = Reinforce("textgym/SentenceCompletion-v0", device="cuda", stop_words=[], banned=["<eos>"], max_length=200)
    batch = agent.learn(1).task.batch(agent.policy, 1)
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            steps = batch.sampled.rewards.shape[1]
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert 0 < len(waits) < steps / 4
