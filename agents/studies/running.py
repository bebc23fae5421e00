"""Train and measure a study's runs, going on from wherever an earlier call stopped."""

import hashlib
import itertools
import json
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from textgym.agents.evaluation.played_split import PlayedSplit
from textgym.agents.studies.study import Study
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.env_task import EnvTask
from textgym.agents.training.recipes import Recipe
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.runs import Run
from textgym.agents.training.trainer import Trainer
from textgym.data.corpus import BUILT_IN_DATA, Corpus, load_corpus
from textgym.data.named import NAMED_SETS
from textgym.envs.config import EnvConfig, config_in
from textgym.envs.fingerprints import DATA_KEYS, by_content, fingerprints_if_found, fingerprints_of, reward_fingerprints
from textgym.errors import InputError
from textgym.rewards import parse_reward
from textgym.rewards.user_code import IMPORTED, import_extensions
from textgym.storage.files import content_hash, write_atomically
from textgym.storage.run_files import CHECKPOINT_FILE, CONFIG_FILE, PRETRAINED_FOLDER, claimed
from textgym.storage.saved_policies import policy_path
from textgym.storage.tensor_files import FORMAT

RESULT_FILE, DATA_FILE = "result.json", "data.json"
_NO_EFFECT = {"name", "description", "device", "save_every", "tensorboard", "started_with", "report_to"}
_OPTIONAL = {  # at their defaults they are no part of a folder's name, so that format 1's names hold
    **dict.fromkeys(["micro_batch_size", "top_k", "top_p", "chat", "chat_template_kwargs", "constraint"]),
    **dict.fromkeys(["gradient_checkpointing", "optional_references"], False),
    "temperature": 1,
}


@dataclass(frozen=True)
class Job:
    """A run in its folder, and what to measure when it ends; nothing, for pretraining."""

    recipe: Recipe
    folder: Path
    measured: tuple[str, str] | None = None  # the split and the score

    def result(self) -> dict[str, Any] | None:
        path = self.folder / RESULT_FILE
        result: dict[str, Any] | None = json.loads(path.read_bytes()) if path.is_file() else None
        is_current = result and result.get("format") == FORMAT  # earlier releases' runs are measured again
        return result if result and is_current and result["measured"] == list(self.measured or ()) else None

    def __call__(self) -> Path:
        with claimed([self.folder]):
            write_atomically(self.folder / RESULT_FILE, json.dumps(self._trained_and_measured()).encode())
        return self.folder

    def _run(self) -> Run:
        if not (self.folder / CONFIG_FILE).is_file():
            return Run.start(self.recipe, self.folder)
        if not (self.folder / CHECKPOINT_FILE).is_file():
            return Run(self.recipe, Trainer(*trainer_parts(self.recipe)), RunFolder(self.folder))
        env = config_in(self.recipe.env or {}).to_yaml()  # its files may have moved
        return Run.resume(self.folder, {f"env.{key}": env[key] for key in (*DATA_KEYS, "reward")})

    def _trained_and_measured(self) -> dict[str, Any]:
        started, run = time.monotonic(), self._run()
        run.train(lambda _: True)
        result: dict[str, Any] = {"format": FORMAT, "measured": self.measured or ()}
        result["seconds"] = time.monotonic() - started
        if self.measured and isinstance(task := run.trainer.task, EnvTask):
            split, score = self.measured
            config = task.env.config.model_copy(update={"split": split})
            played = PlayedSplit(run.trainer.best_policy(), config, self.recipe.decoding, seed=self.recipe.seed)
            result["metrics"] = played.statistics(task.prior) | played.corpus_scores()
            best, history = run.trainer.best, run.trainer.history
            result["kept_start"] = best is not None and all(row.get("valid/score") != best[0] for row in history)
            result["by_example"] = played.by_example(score).tolist()
            run.folder.write_report({"split": split, **result["metrics"]}, played.outputs())
        return result


def plan(study: Study, out: Path) -> tuple[list[Job], dict[str, list[Job]]]:
    """The pretraining, done once for all methods whose first stages are the same; and each method's runs.

    A folder's name ends in a digest of its settings, so a method that is changed never meets its old results.
    """
    firsts: dict[Path, Job] = {}
    runs: dict[str, list[Job]] = {method: [] for method in study.methods}
    measured = study.split, study.scored_by()
    for seed in range(study.seeds):
        for method, jobs in runs.items():
            recipe = study.recipe(method, seed)
            folder = out / re.sub(r"\W+", "-", method).strip("-") / f"seed{seed}-{_digest(recipe)}"
            if first := recipe.first_stage():
                shared = out / PRETRAINED_FOLDER / f"seed{seed}-{_digest(first)}"
                firsts.setdefault(shared, Job(first, shared))
                recipe = Recipe(**recipe.given_keys() | {"policy": str(shared), "pretrain": None})
            jobs.append(Job(recipe, folder, measured))
    return list(firsts.values()), runs


def run_all(study: Study, out: Path, processes: int, tell: Callable[[str], object]) -> dict[str, list[Job]]:
    if out.is_file():
        raise InputError(f"{out} is a file. Choose a folder with --out.")
    firsts, runs = plan(study, out)
    configs = [config_in(jobs[0].recipe.env or {}) for jobs in runs.values()]
    corpora = list(map(load_corpus, configs))
    _check_comparable(study, configs, corpora)
    _check_same_files(configs + [config_in(job.recipe.env or {}) for job in firsts], out)
    by_seed = [job for jobs in zip(*runs.values(), strict=True) for job in jobs]
    stages = [[job for job in stage if job.result() is None] for stage in (firsts, by_seed)]
    left = sum(map(len, stages))
    planned = {job.folder.resolve() for job in firsts + by_seed}
    if others := len({path.parent.resolve() for path in out.glob(f"*/seed*/{RESULT_FILE}")} - planned):
        tell(f"{others} runs in {out} are left out: they have other settings, or an earlier textgym made them.")
    tell(f"{left} of {len(firsts) + len(by_seed)} runs are left to do in {out}.")
    for done, folder in enumerate((folder for stage in stages for folder in _finished(stage, processes)), 1):
        tell(f"{done}/{left}  {folder}")
    return runs


def _finished(jobs: list[Job], processes: int) -> Iterator[Path]:
    if processes == 1 or len(jobs) < 2:
        yield from (job() for job in jobs)
        return
    threads = max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // processes))
    with multiprocessing.get_context("spawn").Pool(processes, _begin_process, [threads, list(IMPORTED)]) as pool:
        yield from pool.imap_unordered(Job.__call__, jobs)


def _begin_process(threads: int, imported: list[str]) -> None:
    torch.set_num_threads(threads)
    import_extensions(imported)


def _digest(recipe: Recipe) -> str:
    """Of all that decides a run. Files count by their content, so they may move."""
    config = config_in(recipe.env or {})
    settings = recipe.model_dump(mode="json", exclude=_NO_EFFECT | {"env"}) | {"env": config.to_yaml()}
    for section, key in itertools.product((settings, settings["env"]), _OPTIONAL):
        if key in section and section[key] == _OPTIONAL[key]:
            del section[key]
    is_named = isinstance(config.data, str) and config.data in (*NAMED_SETS, *BUILT_IN_DATA)
    files = reward_fingerprints(config) if is_named else fingerprints_if_found(config)
    settings["env"] = by_content(settings["env"], files) | ({} if is_named else dict.fromkeys(DATA_KEYS))
    if files:
        settings["files"] = {role: list(digests.values()) for role, digests in files.items()}
    if config.data != "reverse" and config.vocabulary is None and not isinstance(recipe.policy, str):
        settings["format"] = FORMAT  # the release decides how text is cut into a new vocabulary
    settings["objectives"] = [[each.name, each.model_dump()] for each in recipe.made_objectives()]
    named = [policy for policy in (recipe.policy, config.abstractor) if isinstance(policy, str)]
    settings["weights"] = [content_hash(policy_path(policy)) for policy in named]
    settings["pretrain"] = (first := recipe.first_stage()) and _digest(first)
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


def _check_comparable(study: Study, configs: list[EnvConfig], corpora: list[Corpus]) -> None:
    for corpus in corpora:
        corpus.examples(study.split)
    if study.scored_by() == "reward" and len({parse_reward(config.reward).signature for config in configs}) > 1:
        raise InputError("The methods have different rewards, which cannot be compared. Choose a metric with --score.")


def _check_same_files(configs: list[EnvConfig], out: Path) -> None:
    """The runs in one folder must all have read the same from a file, whether of data or of code."""
    found = (files for config in configs for files in fingerprints_of(config).values())
    now = {file: digest.partition(".")[0] for files in found for file, digest in files.items() if Path(file).exists()}
    path = out / DATA_FILE
    before = json.loads(path.read_bytes()) if path.is_file() else {}
    if changed := [file for file in now if before.get(file, now[file]) != now[file]]:
        raise InputError(f"{changed[0]} has changed since the runs in {out} were made. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(before | now).encode())
