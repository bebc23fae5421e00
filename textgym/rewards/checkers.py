"""Rewards of 1 or 0 for an answer that can be checked."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import regex
from pydantic import AfterValidator, Field

from textgym.compiled import Array
from textgym.data.cells import texts_in_cell, texts_of
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.term import Term

_SECONDS = 1  # for one pattern on one text
_NUMBER = regex.compile(
    r"(?P<sign>(?<![\w)])[-−][$€£]?)?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})(?!\d)|/(?P<divisor>\d+))?"
)
_MOST_DIGITS = 1000


def _compiles(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise InputError(f"{pattern!r:.80} is not a regular expression: {error}.") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


class Checker(Term):
    """Judges the completion, or one part of it. A text that lacks the part earns 0."""

    has_word_tables: ClassVar[bool] = False

    tag: str | None = None
    """Judge only what stands between the last `<TAG>` and `</TAG>`."""
    within: Pattern | None = None
    """Judge only the last match of this regular expression, or its first group, as in `#### (.*)`."""

    @abstractmethod
    def passes(self, text: str, expected: Sequence[str]) -> bool: ...

    def expected(self, completion: Completion) -> Sequence[str] | None:
        """What the answer is compared with; None where the term does not apply."""
        return ()

    def scorer(self, batch: Batch) -> Scorer:
        def score(due: Array, known: Array, scores: Array) -> None:
            for row in np.flatnonzero(due).tolist():
                if (expected := self.expected(completion := Completion(batch, row))) is None:
                    scores[row] = batch.skip(row)
                    continue
                try:
                    scores[row] = (part := self._part(completion.text)) is not None and self.passes(part, expected)
                except TimeoutError:
                    raise InputError(f"The pattern of {self.key!r} took over {_SECONDS} s. Simplify it.") from None

        return score

    def _part(self, text: str) -> str | None:
        if self.tag:
            inside, closed, _ = text.rpartition(f"</{self.tag}>")
            _, opened, text = inside.rpartition(f"<{self.tag}>")
            if not (opened and closed):
                return None
        if self.within:
            matches = list(regex.finditer(self.within, text, timeout=_SECONDS))
            return matches[-1][min(1, matches[-1].re.groups)] if matches else None
        return text


def values_in(completion: Completion, column: str, key: str) -> list[str]:
    """The texts in one of its fields, which may be a list, even as a table's cell spells one. None are blank."""
    value = completion.fields.get(column)
    try:
        texts = texts_in_cell(value) if isinstance(value, str) else texts_of(_as_texts(value))
    except InputError as error:
        raise InputError(f"The reward {key!r}: the column {column!r} {error}") from None
    return [text for text in texts if text.strip()]


def _as_texts(value: Any) -> Any:
    """Numbers in a list, and truth values, stand for their text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [str(each) if isinstance(each, int | float) else each for each in value]
    return str(value) if isinstance(value, bool) else value


class AnswerChecker(Checker):
    column: str = "answer"
    """It holds the answer, or a list of right ones; where it is blank the term does not apply. Data without an
    `answer` column is checked against its references."""

    @property
    def reads_fields(self) -> bool:
        return True

    def needed_columns(self, has_references: bool) -> list[str]:
        return [] if has_references and self.column == "answer" else [self.column]

    def expected(self, completion: Completion) -> Sequence[str] | None:
        if self.column == "answer" and completion.fields.get(self.column, self) is self:
            return completion.references or None
        return values_in(completion, self.column, self.key) or None


class ExactMatch(AnswerChecker):
    """1 if the text is the answer, apart from runs of white space."""

    name: ClassVar[str] = "exact_match"

    ignore_case: bool = False

    def passes(self, text: str, expected: Sequence[str]) -> bool:
        words, *answers = ((each.casefold() if self.ignore_case else each).split() for each in (text, *expected))
        return words in answers


class Number(AnswerChecker):
    """1 if the text's last number is the answer's last. It reads `-1,250.5`, `3/4` and `1e3`."""

    name: ClassVar[str] = "number"

    tolerance: float = Field(0.0, ge=0)
    """The largest difference that counts as none."""

    def passes(self, text: str, expected: Sequence[str]) -> bool:
        answers = [answer for answer in map(last_number, expected) if answer is not None]
        if not answers:
            raise InputError(f"The reward {self.key!r} finds no number in the answer {expected[0]!r:.80}.")
        given, tolerance = last_number(text), Fraction(str(self.tolerance))
        return given is not None and any(abs(given - answer) <= tolerance for answer in answers)


def last_number(text: str) -> Fraction | None:
    if not (matches := list(_NUMBER.finditer(text))) or len((last := matches[-1])[0]) > _MOST_DIGITS:
        return None
    value = Fraction(f"{last['digits'].replace(',', '')}e{last['exponent'] or 0}") * (-1 if last["sign"] else 1)
    return value / divisor if (divisor := int(last["divisor"] or 1)) else None


class Regex(Checker):
    """1 if a regular expression matches in the text."""

    name: ClassVar[str] = "regex"

    pattern: Pattern
    """In Python's syntax. Begin it with `(?s)` to let `.` match a line break."""
    whole: bool = False
    """It must match all of the text, less the white space around that."""

    def passes(self, text: str, expected: Sequence[str]) -> bool:
        if self.whole:
            return bool(regex.fullmatch(self.pattern, text.strip(), timeout=_SECONDS))
        return bool(regex.search(self.pattern, text, timeout=_SECONDS))


def _is_schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"This is not a JSON schema: {error.message}.") from None
    return schema


with warnings.catch_warnings(action="ignore"):  # pydantic has a deprecated method named `schema`

    class JsonSchema(Checker):
        """1 if the text is JSON that a schema accepts."""

        name: ClassVar[str] = "json_schema"

        schema: Annotated[dict[str, Any], AfterValidator(_is_schema)] = Field(default_factory=dict)  # type: ignore[assignment]
        """By default any JSON will do. No `$ref` is fetched."""

        def passes(self, text: str, expected: Sequence[str]) -> bool:
            from referencing.exceptions import Unresolvable

            try:
                return bool(self._validator.is_valid(json.loads(text, parse_constant=int)))  # NaN is not JSON
            except Unresolvable as error:
                raise InputError(f"The schema of {self.key!r} refers to {error.ref}. Put that inside it.") from None
            except ValueError, RecursionError:
                return False

        @cached_property
        def _validator(self) -> Any:
            import jsonschema
            import referencing

            return jsonschema.validators.validator_for(self.schema)(self.schema, registry=referencing.Registry())
