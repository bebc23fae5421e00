"""A prompt as a pretrained model reads it: after the prefix, and between the tokenizer's special tokens."""

from textgym.text.tokens import TokenVocabulary, without_start


class Framing:
    def __init__(self, vocab: TokenVocabulary, prefix: str, *, has_encoder: bool) -> None:
        framed = vocab.tokenizer.encode("a")
        is_text = [place for place, special in enumerate(framed.special_tokens_mask) if not special]
        self._before = framed.ids[: is_text[0]]
        self._after = framed.ids[is_text[-1] + 1 :] if has_encoder else []
        self._vocab, self._prefix = vocab, prefix if vocab.as_written else prefix.rstrip()
        self._prefix_ids = vocab.encode(self._prefix)
        is_chat = vocab.has_chat_template and vocab.as_written and not prefix and (self._before or self._after)
        self._reply_opening = vocab.chat_template.reply_opening() if is_chat else []

    def __call__(self, prompts: list[list[int]]) -> list[list[int]]:
        """Where nothing is left to read, the model reads its start token."""
        vocab, before = self._vocab, self._before
        if vocab.as_written:
            texts = [without_start(ids, before) for ids in prompts]
            texts = [without_start(ids, before) for ids in self._prefixed(texts)] if self._prefix else texts
        else:
            texts = [self._prefix_ids + ids for ids in prompts]
        framed = (before + ids + self._after or [*vocab.special.start, vocab.eos_id][:1] for ids in texts)
        return [own if self._is_templated(own) else ids for own, ids in zip(prompts, framed, strict=True)]

    def _is_templated(self, ids: list[int]) -> bool:
        """A chat template writes all the special tokens that it wants."""
        return bool(self._reply_opening) and ids[-len(self._reply_opening) :] == self._reply_opening

    def _prefixed(self, prompts: list[list[int]]) -> list[list[int]]:
        """Cut as one text, since a token can span the seam. A prompt that decoding would change keeps its tokens."""
        vocab, prefix = self._vocab, self._prefix
        texts = vocab.tokenizer.decode_batch(prompts, skip_special_tokens=False)
        joined = [
            prefix + text if prefix[-1].isspace() or not text else vocab.continued(prefix, text) for text in texts
        ]
        alone, whole = vocab.encode_all(texts), vocab.encode_all(joined)
        return [
            whole[row].tolist() if alone[row].tolist() == ids else self._prefix_ids + ids
            for row, ids in enumerate(prompts)
        ]
