"""Generated words a second in policy-gradient training, beside the textbook loop."""

import gymnasium as gym
import numpy as np
import torch
from timing import seconds_each
from torch import nn

from textgym.agents import LstmConfig, LstmPolicy, Reinforce, load_policy

ENV, EPISODES = "textgym/SentenceCompletion-v0", 64


def full_softmax_policy(prior):
    """An LSTM with a full softmax that says words about as often as the prior, so its episodes are as long."""
    policy = LstmPolicy(LstmConfig(cutoffs=()), prior.vocab)
    said = prior.vocab.encode(" ".join(prior.generate(["The"] * 2000, seed=0)))
    counts = np.bincount(said, minlength=len(prior.vocab)) + 0.01
    with torch.no_grad():
        policy.words.biases[0][:] = torch.tensor(np.log(counts / counts.sum()))
    return policy


class Textbook:
    """Every step takes `log_softmax` and `multinomial` of all rows with gradients on; then one backward pass."""

    def __init__(self, like):
        self.envs = gym.make_vec(ENV, EPISODES, autoreset_mode="Disabled")
        size = len(like.vocab)
        self.embedding, self.lstm, self.output = nn.Embedding(size, 200), nn.LSTM(200, 200, 2), nn.Linear(200, size)
        self.output.weight = self.embedding.weight = nn.Parameter(like.words.tables[0].detach().clone())
        self.output.bias = nn.Parameter(like.words.biases[0].detach().clone())
        self.optimizer = torch.optim.Adam(nn.ModuleList([self.embedding, self.lstm, self.output]).parameters(), 1e-5)

    def update(self):
        observation, _ = self.envs.reset()
        hidden, state = self.lstm(self.embedding(torch.tensor(observation["prompt"][:, :2].T)))
        playing, returns, log_prob_sums, words = np.ones(EPISODES, bool), np.zeros(EPISODES), 0, 0
        while playing.any():
            log_probs = self.output(hidden[-1]).log_softmax(1)
            actions = torch.multinomial(log_probs.exp(), 1)
            log_prob_sums = log_prob_sums + log_probs.gather(1, actions)[:, 0] * torch.tensor(playing)
            _, rewards, ended, _, _ = self.envs.step(actions[:, 0].numpy())
            returns, words, playing = returns + rewards, words + playing.sum(), playing & ~ended
            hidden, state = self.lstm(self.embedding(actions.T), state)
        self.optimizer.zero_grad()
        (-(torch.tensor(returns - returns.mean()) * log_prob_sums).mean()).backward()
        self.optimizer.step()
        return words


def updates(count, policy, **settings):
    agent = Reinforce(ENV, policy, num_envs=EPISODES, lr=1e-5, device="cpu", **settings)
    return lambda: sum(metrics["words"] for metrics in agent.learn(count).history[-count:])


def main():
    torch.manual_seed(0)
    full = full_softmax_policy(load_policy("wikitext2"))
    rivals = {
        "the textbook loop": Textbook(full).update,
        "textgym, the same full softmax, KL off": updates(2, full, kl=0),
        "textgym, the prior, KL off": updates(10, "wikitext2", kl=0),
        "textgym, the prior, KL on": updates(10, "wikitext2"),
    }
    times = seconds_each(*rivals.values())
    print("| training | words/s | ratio |\n| --- | ---: | ---: |")
    for name, seconds in zip(rivals, times, strict=True):
        print(f"| {name} | {1 / seconds:,.0f} | {times[0] / seconds:.1f}x |")


if __name__ == "__main__":
    main()
