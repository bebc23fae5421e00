"""Rewards of 1 or 0 for an answer that can be checked."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence, Sized
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import regex
from pydantic import AfterValidator, BeforeValidator, Field

from textgym.compiled import Array
from textgym.data.cells import texts_in_cell, texts_of
from textgym.data.columns import ABSENT, find
from textgym.data.examples import Examples
from textgym.data.fields import Fields
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.term import Term
from textgym.settings import as_schema

_SECONDS = 1  # for one pattern on one text
_NUMBER = regex.compile(
    r"(?P<sign>(?<![0-9A-Za-z)}])[-−][$€£]?)?(?:"
    r"\\[dt]?frac\{(?P<digits>-?\d+)\}\{(?P<divisor>\d+)\}|\\[dt]?frac(?P<digits>\d)(?P<divisor>\d)|"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})(?!\d)|/(?P<divisor>\d+))?)"
)
_BOXED = regex.compile(r"\\boxed(\{((?:[^{}]++|(?1))*)\})")
_MATHEMATICS = regex.compile(r"\\(?!text|[$%,! ])|[√π]|sqrt")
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

    tag: Annotated[str, AfterValidator(lambda tag: tag.strip("</>"))] | None = None
    """Judge only what stands between the last `<TAG>` and `</TAG>`."""
    within: Pattern | None = None
    """Judge only the last match of this regular expression, or its first group, as in `#### (.*)`."""

    @abstractmethod
    def passes(self, text: str, expected: Sequence[Any]) -> bool: ...

    def expected(self, completion: Completion) -> Sequence[Any] | None:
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


def values_in(fields: Fields, column: str) -> list[str]:
    """The texts in a field, which may be a list, even as a table's cell spells one. None are blank."""
    value = fields.get(column)
    try:
        texts = texts_in_cell(value) if isinstance(value, str) else texts_of(_as_texts(value))
    except InputError as error:
        raise InputError(f"the column {column!r} {error}") from None
    return [text for text in texts if text.strip()]


def check_column(examples: Examples, column: str, key: str, read: Callable[[Fields], Sized]) -> None:
    """That `read` can take each example's fields, and finds something in one."""
    found = False
    for index in range(len(examples)):
        try:
            found |= bool(read(examples.fields(index)))
        except InputError as error:
            where = f"{examples.origin}, at the prompt {examples[index].prompt!s:.60}"
            raise InputError(f"The reward {key!r} cannot use {where}: {error}") from None
    if not found:
        raise InputError(f"The reward {key!r} would pay nothing: {column!r} is blank in all of {examples.origin}.")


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

    def check_fields(self, examples: Examples) -> None:
        if self._has_column(Fields.fromkeys(examples.columns())):  # type: ignore[arg-type]
            check_column(examples, self.column, self.key, lambda fields: self.answers(values_in(fields, self.column)))

    def expected(self, completion: Completion) -> Sequence[Any] | None:
        fields = completion.fields
        return (
            self.answers(values_in(fields, self.column) if self._has_column(fields) else completion.references) or None
        )

    @abstractmethod
    def answers(self, texts: list[str]) -> list[Any]:
        """In the form that `passes` compares."""

    def _has_column(self, fields: Fields) -> bool:
        return self.column != "answer" or find(fields, self.column) is not ABSENT


class ExactMatch(AnswerChecker):
    """1 if the text is the answer, apart from runs of white space."""

    name: ClassVar[str] = "exact_match"

    ignore_case: bool = False

    def answers(self, texts: list[str]) -> list[Any]:
        """pandas writes 42 as 42.0 in a column with a gap."""
        whole = [text.removesuffix(".0") for text in texts if regex.fullmatch(r"-?\d+\.0", text)]
        return [*map(self._words, texts + whole)]

    def passes(self, text: str, expected: Sequence[Any]) -> bool:
        return self._words(text) in expected

    def _words(self, text: str) -> list[str]:
        return (text.casefold() if self.ignore_case else text).split()


class Number(AnswerChecker):
    r"""1 if the text's last number is the answer. It reads `-1,250.5`, `3/4`, `\frac{3}{4}` and `1e3`.

    An answer holds one number, or has one after `####` or in `\boxed{}`. Any other, such as `2\sqrt{3}`, is refused.
    """

    name: ClassVar[str] = "number"

    tolerance: float = Field(0.0, ge=0)
    """The largest difference that counts as none."""

    def answers(self, texts: list[str]) -> list[Any]:
        return [*map(_only_number, texts)]

    def passes(self, text: str, expected: Sequence[Any]) -> bool:
        given, tolerance = last_number(text), Fraction(str(self.tolerance))
        return given is not None and any(abs(given - answer) <= tolerance for answer in expected)


def _only_number(answer: str) -> Fraction:
    boxes = list(_BOXED.finditer(answer))
    final = boxes[-1][2] if boxes else answer.rpartition("####")[2]
    rest, count = _NUMBER.subn("", final)
    if count != 1 or _MATHEMATICS.search(rest) or (value := last_number(final)) is None:
        raise InputError(f"the answer {answer!r:.80} is not one number. Mend it, or use exact_match or a function.")
    return value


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

        schema: Annotated[dict[str, Any], BeforeValidator(as_schema), AfterValidator(_is_schema)] = Field(
            default_factory=dict
        )  # type: ignore[assignment]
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
