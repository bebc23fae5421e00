"""The routes. The server keeps no design: each request carries its own, which keeps tabs apart."""

import contextlib
import importlib.util
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import pydantic
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from textgym.errors import InputError
from textgym.lab.web import answers
from textgym.lab.web.catalog import Catalog, Choice
from textgym.lab.web.guard import guarded
from textgym.lab.web.training import Training
from textgym.lab.web.workers import Worker

_MOST_TRAININGS = 4
Text = Annotated[str, pydantic.Field(max_length=20_000)]


class Question(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    env: str
    policy: str
    terms: list[dict[str, Any]] | None = pydantic.Field(None, max_length=32)
    beta: float | None = None
    updates: int = 400
    prompt: int | Text = 0
    reference: Annotated[Text, pydantic.AfterValidator(str.strip)] = ""
    text: Text = ""


class Upload(pydantic.BaseModel):
    yaml: str


class Workers:
    """The server's processes."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self._version = catalog, catalog.code_version()
        self.typing, self.previews, self.audits = Worker(niceness=0), Worker(niceness=5), Worker(niceness=15)
        self.trainings: dict[str, Training] = {}
        self._starting = threading.Lock()
        first = self.choice(Question(**catalog.start))
        self.typing.warm_up(answers.explanation, first, 0, "", "A start.")
        self.previews.warm_up(answers.preview, first)

    def choice(self, asked: Question) -> Choice:
        return self.catalog.choose(asked.env, asked.policy, asked.terms, beta=asked.beta, updates=asked.updates)

    def code_version(self) -> str:
        """Work on code that has since been saved again is dropped, as it may never end."""
        if (version := self.catalog.code_version()) != self._version:
            self._version = version
            self._interrupt()
        return version

    def train(self, choice: Choice) -> str:
        with self._starting:
            if sum(training.running for training in self.trainings.values()) >= _MOST_TRAININGS:
                raise InputError(f"{_MOST_TRAININGS} runs are training. Stop one first.")
            self.trainings[key := secrets.token_urlsafe()] = Training(choice)
        return key

    def training(self, key: str) -> Training:
        if key not in self.trainings:
            raise InputError("This run is from an earlier start of the lab. What it saved is in runs/.")
        return self.trainings[key]

    def close(self) -> None:
        self._interrupt()
        for training in list(self.trainings.values()):
            training.stop()

    def _interrupt(self) -> None:
        for worker in (self.typing, self.previews, self.audits):
            worker.interrupt()


def make_app(workers: Workers) -> FastAPI:
    app, catalog = FastAPI(openapi_url=None, telemetry={"auto_configure": False}), workers.catalog
    launch = secrets.token_hex(4)
    plotly = Path(str(importlib.util.find_spec("plotly").origin)).parent  # type: ignore[union-attr]

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    def refuse_request(request: Request, error: RequestValidationError) -> JSONResponse:
        problem = error.errors()[-1]
        return refuse(request, InputError(f"{problem['loc'][min(1, len(problem['loc']) - 1)]}: {problem['msg']}."))

    @app.get("/api/catalog")
    def listing() -> Any:
        choices = {"envs": catalog.envs, "policies": catalog.policies, "start": catalog.start}
        return choices | {"code": workers.code_version(), "launch": launch}

    @app.post("/api/open")
    def opening(asked: Question) -> Any:
        return workers.typing.call(answers.opening, workers.choice(asked))

    @app.post("/api/explain")
    def explain(asked: Question) -> Any:
        choice = workers.choice(asked)
        return workers.typing.call(answers.explanation, choice, asked.prompt, asked.reference, asked.text)

    @app.post("/api/preview")
    def preview(asked: Question) -> Any:
        return workers.previews.call(answers.preview, workers.choice(asked))

    @app.post("/api/audit")
    def audit(asked: Question) -> Any:
        return workers.audits.call(answers.audit, workers.choice(asked), asked.prompt, asked.reference)

    @app.post("/api/export")
    def export(asked: Question) -> Any:
        return workers.typing.call(answers.export, workers.choice(asked), asked.prompt, asked.reference, asked.text)

    @app.post("/api/load")
    def load(upload: Upload) -> Any:
        design = catalog.read(upload.yaml)
        workers.typing.call(answers.check, workers.choice(Question(**design)))
        return design

    @app.post("/api/train")
    def train(asked: Question) -> Any:
        return {"key": workers.train(workers.choice(asked))}

    @app.get("/api/train/{key}")
    def progress(key: str, seen: int = 0) -> Any:
        return workers.training(key).events[seen:]

    @app.post("/api/train/{key}/stop")
    def stop(key: str) -> Any:
        workers.training(key).stop()
        return {}

    @app.get("/plotly.js")
    def charts() -> Any:
        return FileResponse(plotly / "package_data" / "plotly.min.js")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def serve(catalog: Catalog, port: int, when_listening: Callable[[str], object]) -> None:
    """Until Ctrl-C, which also saves any run in training. Port 0 takes a free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = error.strerror.partition(" (")[0] if error.strerror else error
        raise InputError(f"Port {port} cannot be used: {reason}. Choose another with --port; 0 takes any.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    workers = Workers(catalog)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            workers.close()  # first, as requests may be waiting for one
            await super().shutdown(sockets)

    config = uvicorn.Config(guarded(make_app(workers)), log_level="error", ws="none", timeout_graceful_shutdown=2)
    when_listening(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    with listener, contextlib.suppress(KeyboardInterrupt):
        Server(config).run([listener])
