"""All that the page may name: what the command line gave, the built-in envs and terms, and the runs in runs/."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from textgym.envs.config import config_in
from textgym.errors import InputError, unknown
from textgym.lab.design import Design, env_section
from textgym.registration import built_in_configs
from textgym.rewards import parse_reward
from textgym.rewards.term import term_names
from textgym.rewards.user_code import names_code
from textgym.storage.run_files import RUNS
from textgym.storage.saved_policies import BUILT_IN, POLICY_FILE, policy_path
from textgym.storage.trust import Untrusted

PlainTerm = dict[str, Any]
OWN_ENV = "The policy's own"
_ELSEWHERE = "The page opens no file and runs no code. Give it to the command: textgym lab --design FILE"


@dataclass(frozen=True)
class Choice:
    """A design whose env and policy are in the catalog. `given` holds the terms that may name code and files."""

    design: Design
    given: list[PlainTerm]


def plain_terms(spec: Any) -> list[PlainTerm]:
    """A reward in YAML's form as a list of dicts, with nothing imported."""
    terms = [dict(part) if isinstance(part, Mapping) else {"name": part} for part in _as_list(spec)]
    for term in terms:
        if isinstance(name := term.get("name"), Untrusted):
            raise name.refusal()
    if not all(isinstance(term.get("name"), str) for term in terms):
        raise InputError("A reward is a list of names, or of terms with a `name`.")
    return terms


def _as_list(spec: Any) -> list[Any]:
    return [each for part in spec for each in _as_list(part)] if isinstance(spec, list) else [spec]


class Catalog:
    def __init__(self, start: Design, policies: Sequence[str], added: Sequence[Any]) -> None:
        self._policies = list(dict.fromkeys([start.policy, *policies, BUILT_IN]))
        self._envs: dict[str, dict[str, Any]] = {name: {"id": name} for name in built_in_configs()}
        label = self._label_of(start.env, start.policy) or f"{start.env.get('id', 'Your env')} (as given)"
        if label != OWN_ENV:
            self._envs[label] = {"reward": [], **start.env} if "id" not in start.env else start.env
        config_in({"reward": [], **start.env})
        own = plain_terms(start.with_own_reward().reward)
        self._added = [term for term in plain_terms([*added]) if term["name"] not in [each["name"] for each in own]]
        self._given = own + self._added
        self.start = self._for_page(label, start, self._given)

        self._files = []
        for term in self._given:
            if not names_code(term["name"]):
                parse_reward(term)
            elif (place := term["name"].rpartition(":")[0]).endswith(".py"):
                self._files.append(Path(place).expanduser())
        if missing := [path for path in self._files if not path.is_file()]:
            raise InputError(f"There is no file {missing[0]}, which a reward names.")
        for policy in self._policies:
            policy_path(policy)

    @property
    def envs(self) -> list[str]:
        return [*self._envs, OWN_ENV]

    @property
    def policies(self) -> list[str]:
        runs = sorted(str(path.parent) for path in RUNS.glob(f"*/{POLICY_FILE}"))
        return list(dict.fromkeys([*self._policies, *runs]))

    def code_version(self) -> str:
        """Changes when a file of the user's rewards is saved."""
        statuses = (path.stat() for path in self._files if path.is_file())
        return " ".join(f"{status.st_mtime_ns}:{status.st_size}" for status in statuses)

    def choose(self, env: str, policy: str, terms: list[PlainTerm] | None, **keys: Any) -> Choice:
        """With no terms, the env's own and those that the command added."""
        if policy not in self.policies:
            raise InputError(f"The lab was not given the policy {policy!r:.80}. {_ELSEWHERE}")
        if env not in self.envs:
            raise InputError(f"The lab was not given the env {env!r:.80}. {_ELSEWHERE}")
        section = env_section(None, policy, {}) if env == OWN_ENV else dict(self._envs[env])
        own = plain_terms(config_in(section).reward)
        section.pop("reward", None)
        given = [*self._given, *own]
        terms = own + self._added if terms is None else plain_terms(terms)
        for name in (term["name"] for term in terms):
            if names_code(name) and name not in [term["name"] for term in given]:
                raise InputError(f"The lab was not given the reward {name!r:.80}. {_ELSEWHERE}")
            if not names_code(name) and name not in term_names():
                raise unknown("reward", name, term_names())
        return Choice(Design(env=section, policy=policy, reward=terms, **keys), given)

    def read(self, text: str) -> dict[str, Any]:
        """What the page shows for a design's YAML."""
        try:
            has_aliases = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text))
        except yaml.YAMLError:
            has_aliases = False  # the reader below words the error
        if has_aliases:
            raise InputError(f"The file has YAML aliases, which can grow without bound. {_ELSEWHERE}")
        design = Design.from_yaml(text, "The file")
        if design.policy not in self.policies:
            raise InputError(f"The lab was not given the policy {design.policy!r:.80}. {_ELSEWHERE}")
        if (label := self._label_of(design.env, design.policy)) is None:
            raise InputError(f"The file's env is not one that the lab was given. {_ELSEWHERE}")
        terms = None if design.reward is None else plain_terms(design.reward)
        return self._for_page(label, design, self.choose(label, design.policy, terms).design.reward)

    def _label_of(self, section: Mapping[str, Any], policy: str) -> str | None:
        variants = section, {**section, "id": f"textgym/{section.get('id')}"}
        for label, offered in {**self._envs, OWN_ENV: env_section(None, policy, {})}.items():
            if {key: value for key, value in offered.items() if key != "reward"} in variants:
                return label
        return None

    @staticmethod
    def _for_page(label: str, design: Design, terms: list[PlainTerm]) -> dict[str, Any]:
        return {"env": label, "policy": design.policy, "terms": terms, "beta": design.beta, "updates": design.updates}
