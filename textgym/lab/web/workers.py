"""Processes that work for the page, so that a long audit or a user's faulty code never holds up the rest."""

import contextlib
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from textgym.errors import InputError
from textgym.rewards.user_code import IMPORTED, import_extensions


def start(work: Callable[..., None], *arguments: Any, niceness: int) -> tuple[BaseProcess, Connection]:
    """Run `work(connection, *arguments)` in a new process, and give the connection's other end."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_in_child, args=(niceness, IMPORTED, work, theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def message_of(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


class Worker:
    """Runs one function at a time in a process that lasts, and so keeps its caches."""

    def __init__(self, niceness: int) -> None:
        self._niceness, self._turn = niceness, threading.Lock()
        self._process: BaseProcess | None = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._turn:
            if self._process is None or not self._process.is_alive():
                self._process, self._connection = start(_answer_calls, niceness=self._niceness)
            try:
                self._connection.send((function, arguments))
                result, problem = self._connection.recv()
            except EOFError, OSError:
                self._process.join()
                raise InputError("The work was stopped, or the reward's code ended its process.") from None
        if problem is not None:
            raise InputError(problem)
        return result

    def warm_up(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Make a call for the sake of what it loads. An error will show when the page asks."""

        def call() -> None:
            with contextlib.suppress(InputError):
                self.call(function, *arguments)

        threading.Thread(target=call, daemon=True).start()

    def interrupt(self) -> None:
        """End the present call, if there is one."""
        if self._process and self._turn.locked():
            self._process.kill()


def _in_child(niceness: int, imported: list[str], work: Callable[..., None], *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then closes the connection
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # read when torch is imported; threads that share a core stall
    warnings.simplefilter("ignore", UserWarning)
    if hasattr(os, "nice"):
        os.nice(niceness)
    import_extensions(imported)
    with contextlib.suppress(EOFError, ConnectionError):
        work(*arguments)


def _answer_calls(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            connection.send((function(*arguments), None))
        except (Exception, SystemExit) as error:
            connection.send((None, message_of(error)))
