"""On a GPU, policies agree with the CPU, and the word loop does not wait for the device."""

import warnings

import numpy as np
import pytest
import torch

from textgym.agents import Reinforce, load_policy
from textgym.agents.generation.episodes import play
from textgym.agents.generation.sampling import decode, greedy
from textgym.agents.policies.padded import Padded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
PROMPTS = ["The film", "In 1999 , the Zyzzyva", "", "He"]


@pytest.mark.parametrize("max_length", [1, 8, 9, 60])
def test_decoding_that_seldom_drops_rows_says_the_same(max_length):
    policy = load_policy("wikitext2")
    prompts, stops = policy.take_prompts(PROMPTS)[0], torch.tensor(policy.vocab.endings(policy.rules.stop_words))
    arguments = (
        policy,
        prompts,
        policy.constraint(prompts, policy.rules),
        greedy,
        lambda ids, *_: torch.isin(ids, stops),
    )
    assert decode(*arguments, max_length, drop_every=8).tolist() == decode(*arguments, max_length).tolist()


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
    envs, examples = agent.learn(1).task.envs, np.arange(64)
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            steps = play(envs, agent.policy, examples, lambda each, *_: each.sample()).rewards.shape[1]
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert 0 < len(waits) < steps / 4
