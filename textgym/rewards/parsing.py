"""Every way of writing `reward=`."""

from collections.abc import Iterator, Mapping
from typing import Any

from textgym.errors import InputError
from textgym.rewards.term import Function, Reward, Term, term_class
from textgym.rewards.user_code import import_name, names_code


def parse_reward(spec: Any) -> Reward:
    """From a name, a dict of `name` and settings, a term, a function, or a list or sum of those."""
    return spec if isinstance(spec, Reward) else Reward(_terms(spec))


def term_source(name: Any) -> Any:
    """The class or function that a term's name stands for."""
    if names_code(name):
        return import_name(name)
    return name if callable(name) else term_class(name)


def _terms(spec: Any) -> Iterator[Term]:
    if isinstance(spec, Term):
        yield spec
    elif isinstance(spec, list | tuple | Reward):
        for part in spec:
            yield from _terms(part)
    elif isinstance(spec, Mapping):
        if "name" not in spec:
            raise InputError(f"A reward needs a 'name', as in {{'name': 'length', 'weight': 2}}; got {spec!r:.80}.")
        yield _term(spec["name"], {str(key): value for key, value in spec.items() if key != "name"})
    else:
        yield _term(spec, {})


def _term(name: Any, settings: dict[str, Any]) -> Term:
    source = term_source(name)
    is_class = isinstance(source, type) and issubclass(source, Term)
    try:
        term: Term = source(**settings) if is_class else Function.of(source, **settings)
    except InputError as error:
        raise InputError(f"Reward {getattr(name, '__name__', name)!r}: {error}") from None
    return term
