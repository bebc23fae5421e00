"""The settings of sampling, greedy decoding and beam search."""

from pydantic import Field, model_validator

from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.settings import Settings

MAX_BEAM = 512
_OF_SEARCH = ("length_penalty", "coverage_penalty", "min_length", "no_repeat", "no_unknown", "select")


class Decoding(Settings):
    """How `generate` chooses words."""

    temperature: float = Field(1.0, ge=0)
    """0 is greedy."""
    top_k: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    beam: int | None = Field(None, ge=1, le=MAX_BEAM)
    """Search this wide for the likeliest completion, instead of sampling."""
    length_penalty: float = Field(0.0, ge=0, le=10)
    """The search divides log-probabilities by ((5 + length) / 6) to this power."""
    coverage_penalty: float = Field(0.0, ge=0)
    """What the search charges for attention beyond 1 on a place of the prompt."""
    min_length: int = Field(0, ge=0, le=MAX_WORDS)
    """The search says this many words before it ends."""
    no_repeat: int | None = Field(None, ge=1)
    """The search never says the same run of this many words twice."""
    no_unknown: bool = False
    """The search never says `<unk>`."""
    select: float | None = Field(None, gt=0, lt=1)
    """The search copies only the words to which the policy's content selector gives more than this."""
    max_length: int | None = Field(None, ge=1, le=MAX_WORDS)
    """By default that of the env which the policy was trained in."""

    @property
    def reshapes(self) -> bool:
        return self.temperature != 1 or self.top_k is not None or self.top_p is not None

    @model_validator(mode="after")
    def _one_method(self) -> Decoding:
        if self.beam and self.reshapes:
            raise InputError("Beam search does not sample: leave out temperature, top_k and top_p.")
        for key in _OF_SEARCH:
            if getattr(self, key) and not self.beam:
                raise InputError(f"{key} is a setting of beam search. Add beam=5, or beam=1 for greedy decoding.")
        return self
