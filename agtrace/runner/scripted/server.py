"""This module serves the scripted model over HTTP."""

import contextlib
import socketserver
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

import orjson
from cachetools import LRUCache

from agtrace.adapters.protocol import ApiName
from agtrace.billing.tokens import tokenizer
from agtrace.billing.tokens.counting import count_calls
from agtrace.cassettes.exchange import Exchange
from agtrace.providers.registry import api_of
from agtrace.providers.reply import Usage
from agtrace.runner.scripted.apis import anthropic, chat, gemini, responses
from agtrace.runner.scripted.moves import next_move
from agtrace.runner.scripted.wire import WireFormat
from agtrace.task_support.protocol import Script

_FORMATS = {
    "chat": chat.FORMAT,
    "responses": responses.FORMAT,
    "anthropic": anthropic.FORMAT,
    "gemini": gemini.FORMAT,
}
_KEPT_BYTES = 2**27


@dataclass(frozen=True)
class Response:
    """A Response is an HTTP reply. Its chunks are streamed unless they are a list."""

    status: int
    chunks: Iterable[bytes]
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})


def refusal(status: int, message: str, code: str | None = None) -> Response:
    """Return an error reply in OpenAI's form, which the other providers' clients read too."""
    return Response(status, [orjson.dumps({"error": {"message": message, "code": code}})])


class ScriptedModel:
    """A ScriptedModel serves on a free loopback port inside a `with` block. Its usage is agtrace's count."""

    def __init__(
        self, script_for: Callable[[str], Script | None], on_reply: Callable[[Usage], None] | None = None
    ) -> None:
        """`script_for` is given a request's API key, which tells jobs apart and is never recorded."""
        self._script_for = script_for
        self._on_reply = on_reply
        self._kept: LRUCache[str, bytes] = LRUCache(_KEPT_BYTES, len)
        """By the id of a reply of Responses: the conversation so far, which a request may continue."""
        self._kept_lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._origin = f"http://127.0.0.1:{self._server.server_address[1]}"
        self.base_url = self.url_for("chat")

    def url_for(self, api: ApiName) -> str:
        """Return the base URL to give to a client of this API."""
        return f"{self._origin}/v1" if api in ("chat", "responses") else self._origin

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def respond(self, path: str, key: str, body: bytes) -> Response:
        """Return the reply to one request, following the script for its API key."""
        if not (wire := _format_at(path)):
            return refusal(404, f"The scripted model answers only model calls on: {', '.join(_FORMATS)}.")
        if (script := self._script_for(key)) is None:
            return refusal(401, "The scripted model has no script for this key.", "invalid_api_key")
        try:
            request = orjson.loads(body)
            if wire is responses.FORMAT and (previous := request.pop("previous_response_id", None)):
                with self._kept_lock:
                    earlier = self._kept.get(previous)
                if earlier is None:
                    return refusal(
                        400, f"No response has the id {previous!r}.", "previous_response_not_found"
                    )
                request["input"] = [*orjson.loads(earlier), *responses.input_items(request)]
                body = orjson.dumps(request)
            (call,) = count_calls(
                [Exchange("POST", self._origin + path, {"content-type": ["application/json"]}, body)]
            )
            if not call.model:
                return refusal(400, "The scripted model cannot read this request: it names no model.")
            move = next_move(script, call.prompt)
            said = move.text + "".join(use.name + use.arguments for use in move.calls)
            sent, written = call.counted_input_tokens, tokenizer.count(said, call.model)
            reply = wire.reply(move, call.model, sent, written)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return refusal(400, f"The scripted model cannot read this request: {error!r}")
        if wire is responses.FORMAT and request.get("store") is not False:
            conversation = orjson.dumps([*responses.input_items(request), *reply["output"]])
            with self._kept_lock, contextlib.suppress(ValueError):  # it is too large to keep
                self._kept[reply["id"]] = conversation
        if self._on_reply:
            self._on_reply(Usage(sent, written))
        if request.get("stream") or ":streamGenerateContent" in path:
            return Response(200, wire.events(move, request, reply), {"Content-Type": "text/event-stream"})
        return Response(200, [orjson.dumps(reply)])


def _format_at(path: str) -> WireFormat | None:
    return _FORMATS.get(api_of("POST", path) or "")


class _Server(socketserver.ThreadingTCPServer):  # not HTTPServer, which asks DNS for its own name
    daemon_threads = True
    request_queue_size = 256
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a client may leave at any time
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = _format_at(self.path)
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        key = self.headers.get(wire.key_header, bearer) if wire else bearer
        response = self.server.model.respond(self.path, key, body)
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(response.chunks, list):
            self.send_header("Content-Length", str(sum(map(len, response.chunks))))
            self.end_headers()
            self.wfile.writelines(response.chunks)
        else:
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.writelines(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in response.chunks)
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass
