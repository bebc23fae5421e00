"""Which run `--resume` means, when no folder is named."""

import re
from pathlib import Path

from textgym.errors import InputError
from textgym.storage.run_config import read_run_config
from textgym.storage.run_files import CHECKPOINT_FILE, CONFIG_FILE, PRIOR_FILE, RUNS, out_of_patience, read_metrics
from textgym.storage.tensor_files import read_description
from textgym.storage.trust import trusting

_MOST_LISTED = 10


def run_to_resume(recipe: str, *, any_recipe: bool, has_overrides: bool) -> Path:
    """The one unfinished run of the recipe, or else its only run.

    With `any_recipe`, other recipes' runs count too, unless there are overrides that may be meant for this one's.
    """
    runs = sorted(config.parent for config in RUNS.glob(f"*/{CONFIG_FILE}"))
    own = [run for run in runs if re.fullmatch(rf"{re.escape(recipe)}(-\d+)?", run.name)]
    runs = runs if any_recipe and not (has_overrides and own) else own
    if not runs:
        raise InputError(f"There is no run of {recipe} in {RUNS}/ to resume. Name its folder with --out.")
    with trusting(False):  # --trust is for the run that is chosen
        unfinished = [run for run in runs if not _is_finished(run)]
    if len(choices := unfinished or runs) == 1:
        return choices[0]
    listed = ", ".join(map(str, choices[:_MOST_LISTED])) + ", ..." * (len(choices) > _MOST_LISTED)
    state = "unfinished" if unfinished else "finished"
    raise InputError(f"These runs are all {state}: {listed}. Say which to resume with --out FOLDER.")


def _is_finished(run: Path) -> bool:
    if (run / PRIOR_FILE).exists():
        return True
    try:
        keys, history = read_run_config(run).keys, read_metrics(run)
    except InputError:
        return False
    saved, total = read_description(run / CHECKPOINT_FILE).get("updates"), keys.get("updates")
    if not (isinstance(saved, int) and isinstance(total, int)):
        return False
    return saved >= total or out_of_patience(history[:saved], keys.get("patience"))
