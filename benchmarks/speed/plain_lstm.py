"""The prior's LSTM as a textbook writes it: with a full softmax, and all rows at every step."""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from textgym.agents import LstmConfig, LstmPolicy, load_policy

ENV, EPISODES = "textgym/SentenceCompletion-v0", 64


def full_softmax_policy():
    """An LSTM with a full softmax that says words about as often as the prior, so its episodes are as long."""
    prior = load_policy("wikitext2")
    policy = LstmPolicy(LstmConfig(cutoffs=()), prior.vocab)
    sampled = prior.vocab.encode(" ".join(prior.generate(["The"] * 2000, seed=0)))
    counts = np.bincount(sampled, minlength=len(prior.vocab)) + 0.01
    with torch.no_grad():
        policy.words.biases[0][:] = torch.tensor(np.log(counts / counts.sum()))
    return policy


class Textbook:
    """Every step takes `log_softmax` and `multinomial` of all rows with gradients on; then one backward pass."""

    def __init__(self, episodes=EPISODES, device="cpu"):
        like, self.tensor = full_softmax_policy(), partial(torch.tensor, device=device)
        self.envs = gym.make_vec(ENV, episodes, autoreset_mode="Disabled")
        size = len(like.vocab)
        self.embedding, self.lstm, self.output = nn.Embedding(size, 200), nn.LSTM(200, 200, 2), nn.Linear(200, size)
        self.output.weight = self.embedding.weight = nn.Parameter(like.words.tables[0].detach().clone())
        self.output.bias = nn.Parameter(like.words.biases[0].detach().clone())
        layers = nn.ModuleList([self.embedding, self.lstm, self.output]).to(device)
        self.optimizer = torch.optim.Adam(layers.parameters(), 1e-5)

    def update(self):
        observation, _ = self.envs.reset()
        hidden, state = self.lstm(self.embedding(self.tensor(observation["prompt"][:, :2].T)))
        playing, returns, log_prob_sums, words = np.ones(len(hidden[0]), bool), np.zeros(len(hidden[0])), 0, 0
        while playing.any():
            log_probs = self.output(hidden[-1]).log_softmax(1)
            actions = torch.multinomial(log_probs.exp(), 1)
            log_prob_sums = log_prob_sums + log_probs.gather(1, actions)[:, 0] * self.tensor(playing)
            _, rewards, ended, _, _ = self.envs.step(actions[:, 0].numpy(force=True))
            returns, words, playing = returns + rewards, words + playing.sum(), playing & ~ended
            hidden, state = self.lstm(self.embedding(actions.T), state)
        self.optimizer.zero_grad()
        (-(self.tensor(returns - returns.mean()) * log_prob_sums).mean()).backward()
        self.optimizer.step()
        return words

    def model_text(self):
        """An update on 64 windows of 48 words."""
        ids = torch.randint(self.output.out_features, (49, EPISODES))
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.logits(ids[:-1]).flatten(0, 1), ids[1:].flatten()).backward()
        self.optimizer.step()
        return ids[1:].numel()

    def logits(self, ids):
        return self.output(self.lstm(self.embedding(ids))[0])

    @torch.no_grad()
    def generate(self, rows, words, temperature=1, top_k=None, top_p=None, beam=None):
        ids, state = torch.zeros(1, rows * (beam or 1), dtype=torch.long), None
        totals = torch.zeros(rows, beam or 1, 1)
        for _ in range(words):
            hidden, state = self.lstm(self.embedding(ids), state)
            logits = self.output(hidden[0])
            if beam:
                totals, best = (totals + logits.log_softmax(1).view(rows, beam, -1)).flatten(1).topk(beam)
                parents = (best // logits.shape[1] + beam * torch.arange(rows)[:, None]).flatten()
                ids, totals, state = (
                    (best % logits.shape[1]).view(1, -1),
                    totals[..., None],
                    [*(part[:, parents] for part in state)],
                )
            elif top_k or top_p:
                best, order = logits.topk(top_k) if top_k else logits.sort(descending=True)
                probs = best.softmax(1)
                ids = order.gather(1, torch.multinomial(probs * (probs.cumsum(1) - probs < (top_p or 2)), 1)).T
            else:
                ids = torch.multinomial(logits.softmax(1), 1).T if temperature else logits.argmax(1)[None]
        return rows * words
