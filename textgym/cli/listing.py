"""`textgym list`."""

from textgym.cli.output import echo, echo_columns
from textgym.registration import built_in_configs, built_in_recipes, built_in_studies


def list_all() -> None:
    """Show the envs, rewards, recipes, studies and data sets."""
    from textgym.data.corpus import BUILT_IN_DATA
    from textgym.data.named import NAMED_SETS
    from textgym.rewards.term import term_names, term_summary
    from textgym.settings import read_yaml

    sections = {
        "Envs": {name: read_yaml(path)["description"] for name, path in built_in_configs().items()},
        "Rewards": {name: term_summary(name) for name in term_names()},
        "Recipes": {name: read_yaml(path)["description"] for name, path in built_in_recipes().items()},
        "Studies": {name: read_yaml(path)["description"] for name, path in built_in_studies().items()},
        "Data sets": BUILT_IN_DATA | {name: named.description for name, named in NAMED_SETS.items()},
    }
    for title, entries in sections.items():
        echo(title)
        echo_columns(entries.items(), indent="  ")
        echo()
