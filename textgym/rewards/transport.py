"""The optimal-transport reward: how well a completion's words can be moved onto a reference's."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.limits import MAX_TRANSPORT_COSTS, MAX_TRANSPORT_WORDS
from textgym.rewards import assignment, earth_movers
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.embedded import EmbeddedTerm
from textgym.rewards.term import Pay
from textgym.rewards.texts import References, Texts


@dataclass(frozen=True)
class TransportPlan:
    """How n words move onto the m words of the nearest reference."""

    words: list[str]
    reference: list[str]
    mass: Array
    """(n, m): the same for each matched pair. In the paper's form, rows sum to 1 / n, and columns to 1 / m."""
    costs: Array
    """(n, m): 1 minus a match's worth. In the paper's form, 1 minus the cosine."""
    distance: float
    """1 minus the score: the cost of the mass that moves, and 1 for each unit that does not."""


class Transport(EmbeddedTerm):
    """From 0 to 1: the F-measure of the best one-to-one matching of words, by their vectors and their order."""

    name: ClassVar[str] = "transport"

    pay: Pay = "dense"
    form: Literal["matching", "paper"] = "matching"
    """`paper` is 1 minus the distance of Chen et al. (2020), which ignores order and lets a word serve many."""
    power: int = Field(4, ge=1, le=16)
    """Two words' similarity is their cosine, or 0 if that is negative, to this power."""
    context: float = Field(0.5, ge=0, le=1)
    """The share of a match's worth that depends on the similarity of the two words before."""
    decay: float = Field(1.0, ge=0, le=100)
    """A match's worth falls by exp(-decay * the distance between its places / the reference's length)."""
    beta: float = Field(1.5, gt=0, le=100)
    """How many times recall outweighs precision."""

    @model_validator(mode="after")
    def _shapes_only_a_matching(self) -> Self:
        for key in assignment.Shape._fields if self.form == "paper" else ():
            if getattr(self, key) != Transport.model_fields[key].default:
                raise InputError(f"{key} is a setting of form=matching. Leave it out.")
        return self

    def details(self) -> dict[str, Any]:
        return super().details() | dict.fromkeys(assignment.Shape._fields if self.form == "paper" else ())

    def scorer(self, batch: Batch) -> Scorer:
        examples, (rows, width) = batch.examples, batch.words.shape
        if not batch.in_env:  # the rows keep their examples, so only theirs need room
            examples = examples.take(batch.example)
        references, words = examples.most_references(), examples.most_reference_words()
        _check_size(rows, width, words, examples.longest_reference())
        if self.form == "paper":
            return earth_movers.scorer(batch, references, words, self.vectors(batch))
        return assignment.scorer(batch, references, words, self.vectors(batch), self._shape())

    def plan(self, hypothesis: str, references: str | list[str], corpus: References | None = None) -> TransportPlan:
        """The plan behind `textgym.score` for one hypothesis."""
        return self.plan_of(next(Texts([hypothesis], [references], corpus=corpus).batches(self)), 0)

    def plan_of(self, batch: Batch, row: int) -> TransportPlan:
        examples, index, length = batch.examples, batch.example[row], batch.lengths[row]
        references = [examples.references[each] for each in range(examples.groups[index], examples.groups[index + 1])]
        if not length or not references:
            raise InputError("A transport plan needs at least one word and a reference.")
        _check_size(1, length, 1, max(map(len, references)))
        ids, vectors, words = batch.words[row, :length], self.vectors(batch), examples.lexicon.words

        def plan(reference: Array) -> TransportPlan:
            if self.form == "paper":
                mass, costs = earth_movers.plan(vectors, ids, reference)
            else:
                mass, costs = assignment.plan(vectors, self._shape(), ids, reference)
            distance = float(1 - (mass * (1 - costs)).sum())
            return TransportPlan([words[i] for i in ids], [words[i] for i in reference], mass, costs, distance)

        return min(map(plan, references), key=lambda plan: plan.distance)

    def _shape(self) -> assignment.Shape:
        return assignment.Shape(self.power, self.context, self.decay, self.beta)


def _check_size(rows: int, length: int, reference_words: int, longest_reference: int) -> None:
    if max(length, longest_reference) > MAX_TRANSPORT_WORDS:
        raise InputError(
            f"transport compares texts of at most {MAX_TRANSPORT_WORDS:,} words, and here max_length, a completion "
            f"or a reference has {max(length, longest_reference):,}."
        )
    if rows * length * reference_words > MAX_TRANSPORT_COSTS:
        raise InputError(
            f"transport would keep a cost for {rows:,} envs x {length:,} words x {reference_words:,} words of "
            f"references, and the limit is {MAX_TRANSPORT_COSTS:,}. Use fewer envs, or a lower max_length."
        )
