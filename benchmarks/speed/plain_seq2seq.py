"""A plain version of the translator, with the same weights."""

import copy

import torch
from sacrebleu.metrics import BLEU
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Plain:
    """Autograd throughout, `torch.multinomial`, sacrebleu a sentence at a time and IPOT an example at a time."""

    def __init__(self, agent, parts):
        """`parts` names what an update does beyond likelihood training."""
        self.parts = set(parts)
        self.task, self.model, self.updates = agent.task, copy.deepcopy(agent.policy), 0
        self.encoder = torch.nn.LSTM(256, 256, bidirectional=True, batch_first=True)
        behind = {f"{name}_reverse": weight for name, weight in self.model.backwards.state_dict().items()}
        self.encoder.load_state_dict(self.model.forwards.state_dict() | behind)
        self.optimizer = torch.optim.Adam([*self.model.parameters(), *self.encoder.parameters()], 1e-5)
        self.bleu = BLEU(tokenize="none", effective_order=True)

    def encode(self, prompts, rate):
        model, eos = self.model, self.model.vocab.source.eos_id
        ids = functional.pad(prompts.ids.masked_fill(~prompts.mask, eos), (0, 1), value=eos)
        vectors = functional.dropout(5 * model.source_table[ids], rate)
        states, (ends, _) = self.encoder(pack_padded_sequence(vectors, prompts.lengths + 1, True, False))
        states = functional.dropout(pad_packed_sequence(states, True)[0], rate)
        hidden, padding = (
            model.bridge(torch.cat([*ends], 1)).tanh(),
            torch.arange(ids.shape[1]) > prompts.lengths[:, None],
        )
        blank = torch.zeros_like(hidden)
        return (model.attention.keys(states), model.values(states) + vectors, padding), (blank, hidden, blank)

    def step(self, vectors, memory, state):
        model, (keys, values, padding), (output, hidden, cell) = self.model, memory, state
        gates = model.word_gates(5 * vectors) + model.state_gates(torch.cat([output, hidden], 1))
        admit, keep, reveal, candidate = gates.chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = reveal.sigmoid() * cell.tanh()
        attention = (hidden[:, None] @ keys.mT / 16).masked_fill(padding[:, None], -torch.inf).softmax(2)
        return functional.layer_norm((attention @ values)[:, 0] + model.from_hidden(hidden), (256,)), hidden, cell

    def roll_out(self, memory, state, table, references, choose):
        vocab, actions, total = self.model.vocab, [], 0
        ids, playing = torch.full((len(references),), vocab.eos_id), torch.ones(len(references), dtype=torch.bool)
        while playing.any() and len(actions) < self.model.rules.max_length:
            state = self.step(table[ids], memory, state)
            log_probs = self.model.words.distribution(state[0]).logits().log_softmax(1)
            ids = choose(log_probs).masked_fill(~playing, vocab.eos_id)
            total = total + log_probs.gather(1, ids[:, None])[:, 0] * playing
            playing = playing & (ids != vocab.eos_id)
            actions.append(ids)
        texts = map(vocab.decode, torch.stack(actions, 1).tolist())
        return total, torch.tensor(
            [self.bleu.sentence_score(*pair).score / 100 for pair in zip(texts, references, strict=True)]
        )

    def update(self):
        batch, words = self.task.collect(self.model, {"targets"}, self.updates, 0, 0), self.model.words
        prompts, targets = batch.prompts, batch.targets
        table, eos = words.embed(torch.arange(len(self.model.vocab))), self.model.vocab.eos_id
        ids = targets.ids.masked_fill(~targets.mask, eos)
        (memory, state), outputs = self.encode(prompts, 0.2), []
        for before in functional.pad(ids, (1, -1), value=eos).T:
            state = self.step(functional.dropout(table[before], 0.2), memory, state)
            outputs.append(functional.dropout(state[0], 0.2))
        logits = words.distribution(torch.stack(outputs, 1)[targets.mask]).logits()
        loss = functional.cross_entropy(logits, targets.flat)
        if "transport" in self.parts:
            soft = (functional.gumbel_softmax(logits, 0.5) @ table).split(targets.lengths.tolist())
            distances = [ipot(ours[:-1], table[row[: len(ours) - 1]]) for ours, row in zip(soft, ids, strict=True)]
            loss = loss + 0.1 * torch.stack(distances).mean()
        references = [self.task.env.examples[example].references for example in batch.examples]
        if "candidates" in self.parts:
            [self.bleu.sentence_score(group[0], group) for group in references * 10]
        if self.parts & {"sampling", "reinforce"}:
            with torch.set_grad_enabled("reinforce" in self.parts):
                start = *self.encode(prompts, 0), table, references
                log_probs, rewards = self.roll_out(
                    *start, lambda log_probs: torch.multinomial(log_probs.exp(), 1)[:, 0]
                )
            if "greedy" in self.parts:
                with torch.no_grad():
                    rewards = rewards - self.roll_out(*start, lambda log_probs: log_probs.argmax(1))[1]
            loss = loss - 0.2 * (rewards * log_probs).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.updates += 1
        return 1


def ipot(first, second):
    costs = 1 - functional.normalize(first, dim=1) @ functional.normalize(second, dim=1).T
    (n, m), kernel = costs.shape, (costs.detach() / -0.5).exp()
    plan, sigma = torch.ones(n, m), torch.ones(m) / m
    for _ in range(50):
        proximal = kernel * plan
        delta = 1 / (n * proximal @ sigma)
        sigma = 1 / (m * proximal.T @ delta)
        plan = delta[:, None] * proximal * sigma
    return (plan * costs).sum()
