"""One episode with each step's rewards, drawn for a terminal or a notebook."""

import html
from dataclasses import dataclass

from textgym.compiled import Array
from textgym.text.terminal import printable

_GREEN, _RED, _BOLD, _PLAIN = "\x1b[32m", "\x1b[31m", "\x1b[1m", "\x1b[0m"
_WORD_STYLE = "display:inline-block;margin:2px 0;padding:1px 6px;border-radius:5px;text-align:center"


@dataclass(frozen=True, eq=False)
class Episode:
    prompt: str
    words: list[str]
    """What each action said."""
    terms: tuple[str, ...]
    shares: Array
    """(K, T): each term's weighted share of each step's reward."""

    @property
    def rewards(self) -> Array:
        """(T,)."""
        rewards: Array = self.shares.sum(0)
        return rewards

    @property
    def totals(self) -> dict[str, float]:
        """Each term's share of the return."""
        return dict(zip(self.terms, self.shares.sum(1).tolist(), strict=True))

    @property
    def total(self) -> float:
        return float(self.shares.sum())

    def drawn(self, *, colours: bool = True) -> str:
        """The prompt in bold, then each word with its reward."""

        def painted(text: str, colour: str) -> str:
            return f"{colour}{printable(text)}{_PLAIN}" if colours and colour else printable(text)

        words = (
            painted(f"{word}[{reward:+.2f}]", _GREEN if reward > 0 else _RED if reward < 0 else "")
            for word, reward in zip(self.words, self.rewards, strict=True)
        )
        return f"{' '.join([painted(self.prompt, _BOLD), *words])}\nreturn {self.total:+.3f}"

    def __str__(self) -> str:
        return self.drawn(colours=False)

    def _repr_html_(self) -> str:
        largest, spans = abs(self.rewards).max(initial=0) or 1, []
        for word, reward, shares in zip(self.words, self.rewards, self.shares.T, strict=True):
            colour = f"rgba({'16,160,120' if reward > 0 else '230,90,60'},{0.55 * (abs(reward) / largest) ** 0.5:.2f})"
            by_term = ", ".join(f"{term} {share:+.3f}" for term, share in zip(self.terms, shares, strict=True))
            spans.append(
                f'<span style="{_WORD_STYLE};background:{colour}" title="{html.escape(by_term)}">'
                f"{_as_text(word)}<br><small>{reward:+.2f}</small></span>"
            )
        return f"<div><b>{_as_text(self.prompt)}</b> {' '.join(spans)} <i>return {self.total:+.3f}</i></div>"


class Frame(str):
    """What `render` gives: text for a terminal, which a notebook shows as coloured words."""

    _episode: Episode

    @classmethod
    def of(cls, episode: Episode) -> Frame:
        frame = cls(episode.drawn())
        frame._episode = episode
        return frame

    def _repr_html_(self) -> str:
        return self._episode._repr_html_()


def _as_text(text: str) -> str:
    """Notebooks typeset what stands between two dollar signs in one element."""
    return html.escape(text).replace("$", "<span>$</span>")
