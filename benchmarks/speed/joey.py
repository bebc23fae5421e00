"""JoeyNMT with an agent's layers and batches, a full softmax and float32."""

from types import SimpleNamespace

import torch
from joeynmt.batch import Batch
from joeynmt.model import build_model
from joeynmt.search import search
from joeynmt.vocabulary import Vocabulary
from torch.nn import functional

UPDATES, WORDS, SPECIALS = 5, 14, {"unk": 0, "pad": 1, "bos": 2, "eos": 3}


class Joey:
    def __init__(self, agent):
        self.agent, self.updates = agent, 0
        specials = {f"{name}_token": f"[{name}]" for name in SPECIALS} | {
            f"{name}_id": id for name, id in SPECIALS.items()
        }
        symbols = SimpleNamespace(**specials, sep_token=None, lang_tags=[])
        source, target = (Vocabulary(vocab.words, symbols) for vocab in (agent.policy.vocab.source, agent.policy.vocab))
        layer = {
            "type": "recurrent",
            "rnn_type": "lstm",
            "hidden_size": 256,
            "embeddings": {"embedding_dim": 256, "dropout": 0.2},
        }
        decoder = layer | {"attention": "luong", "hidden_dropout": 0.2}
        self.model = build_model({"encoder": layer, "decoder": decoder, "tied_softmax": True}, source, target)
        self.model.loss_function = "crossentropy", 0.0
        self.optimizer = torch.optim.Adam(self.model.parameters(), 3e-4)

    def batch(self, update):
        batch, pad = self.agent.task.collect(self.agent.policy, {"targets"}, update, 0, 0), SPECIALS["pad"]
        prompts, targets = batch.prompts, batch.targets
        source, target = ((texts.ids + len(SPECIALS)).masked_fill(~texts.mask, pad) for texts in (prompts, targets))
        source = functional.pad(source, (0, 1), value=pad).scatter(1, prompts.lengths[:, None], SPECIALS["eos"])
        target = functional.pad(target, (1, 0), value=SPECIALS["bos"]).scatter(
            1, targets.lengths[:, None], SPECIALS["eos"]
        )
        made = Batch(
            source, prompts.lengths + 1, None, target, None, torch.arange(64), source.device, pad, SPECIALS["eos"]
        )
        made.sort_by_src_length()
        return made

    def train(self):
        self.model.train()
        for _ in range(UPDATES):
            self.optimizer.zero_grad()
            self.model(return_type="loss", **vars(self.batch(self.updates)))[0].backward()
            self.updates += 1
            self.optimizer.step()
        return UPDATES

    def search(self, beam):
        search(self.model.eval(), self.batch(0), WORDS, beam, 1.0, min_output_length=WORDS)
        return 64
