"""The real trainer in a process of its own, and what it has reported so far."""

import contextlib
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from textgym.lab.web import workers
from textgym.lab.web.answers import lab_of
from textgym.lab.web.catalog import Choice
from textgym.lab.web.forms import checked_reward
from textgym.storage.run_files import claimed, new_run_paths

_MEASUREMENTS, _QUICK_SAMPLES = 16, 40  # in a run; for each prompt
_SECONDS_TO_SAVE = 20


class Training:
    """`events` grows: `folder`, each update's `metrics`, now and then `measured`, and last `ended`."""

    def __init__(self, choice: Choice) -> None:
        self.events: list[dict[str, Any]] = []
        self._process, self._connection = workers.start(_train, choice, niceness=10)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._listener.is_alive()

    def stop(self) -> None:
        """Let the update finish, and save. A trainer that does not answer is ended."""
        with contextlib.suppress(OSError):
            self._connection.send("stop")
        self._listener.join(_SECONDS_TO_SAVE)
        if self.running:
            self._process.kill()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while not self.events or "ended" not in self.events[-1]:
                self.events.append(self._connection.recv())
            return
        self.events.append({"ended": "failed", "error": "The trainer's process ended without a word."})


def _train(connection: Connection, choice: Choice) -> None:
    try:
        with claimed(new_run_paths("lab")) as folder:
            ending = {"ended": _run(connection, choice, folder)}
    except Exception as error:
        ending = {"ended": "failed", "error": workers.message_of(error)}
    connection.send(ending)


def _run(connection: Connection, choice: Choice, folder: Path) -> str:
    from textgym.agents.training.recipes import Recipe
    from textgym.agents.training.runs import Run

    def tell(event: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # with the server gone, the run still saves
            connection.send(event)

    def measure(**size: int) -> None:
        update = run.trainer.updates
        tell({"measured": lab.measure(run.trainer.policy, reward, seed=update, **size) | {"update": update}})

    def after_update(metrics: dict[str, Any]) -> bool:
        tell({"metrics": {key: metrics[key] for key in ("update", "reward", "kl", "length")}})
        if metrics["update"] % -(-run.total // _MEASUREMENTS) == 0 and metrics["update"] < run.total:
            measure(samples=_QUICK_SAMPLES)
        return not connection.poll()

    reward, lab = checked_reward(choice), lab_of(choice.design)
    run = Run.start(Recipe(name="lab", **choice.design.recipe()), folder)
    tell({"folder": str(folder)})
    measure(samples=_QUICK_SAMPLES)
    run.train(after_update)
    measure(**({} if run.finished else {"samples": _QUICK_SAMPLES}))
    return "finished" if run.finished else "stopped"
