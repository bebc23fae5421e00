"""Only the lab's own page, on this machine, may talk to the server."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 1 << 18
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, so that one can be forwarded over SSH
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'; "
        "base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def refusal(method: str, headers: Headers) -> tuple[int, str] | None:
    """Decided from the headers, before any of the body is read."""
    host, length = headers.get("host", ""), headers.get("content-length", "0")
    if not _OWN_HOST.fullmatch(host):
        return 403, "The lab answers only at 127.0.0.1 and localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "The lab answers only its own page."
    if "transfer-encoding" in headers:
        return 411, "A request must state its length."
    if int(length) > MAX_REQUEST_BYTES:
        return 413, f"A request may hold at most {MAX_REQUEST_BYTES:,} bytes."
    if method == "POST" and not headers.get("content-type", "").startswith("application/json"):
        return 415, "The lab takes JSON."
    return None


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        answer = app
        if scope["type"] == "http" and (refused := refusal(scope["method"], Headers(scope=scope))):
            answer = JSONResponse({"error": refused[1]}, refused[0], {"Connection": "close"})
        await answer(scope, receive, send_with_headers)

    return guard
