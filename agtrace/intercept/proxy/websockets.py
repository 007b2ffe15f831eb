"""This module relays WebSockets, and records those of the Responses API as model calls.

The handshake is stored as a GET. Each `response.create` message is stored as a POST to the same URL, with the
events that answer it as a stream of server-sent events. So every reader takes it for an ordinary call.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import aiohttp
import orjson
from aiohttp import WSMsgType, web
from yarl import URL

from agtrace.cassettes.json_values import obj, parse
from agtrace.cassettes.limits import MAX_BODY_BYTES
from agtrace.errors import AgtraceError
from agtrace.intercept import scope
from agtrace.intercept.capture import Capture
from agtrace.intercept.guard import address_of
from agtrace.intercept.proxy.headers import end_to_end, listed
from agtrace.intercept.proxy.network import Network, until_first
from agtrace.providers.registry import api_of
from agtrace.replay.playback import Playback

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")
_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def relay_websocket(
    session: scope.Interceptor, network: Network, request: web.BaseRequest, url: str
) -> web.StreamResponse:
    """Serve a client's WebSocket until either side closes it."""
    relay = _WebSocketRelay(session, network, request, url)
    try:
        return await (relay.record() if api_of("POST", url) == "responses" else relay.pass_through())
    except aiohttp.WSServerHandshakeError as error:
        return web.Response(status=error.status)
    finally:
        await relay.close()


class _WebSocketRelay:
    def __init__(
        self, session: scope.Interceptor, network: Network, request: web.BaseRequest, url: str
    ) -> None:
        self._session, self._network, self._request, self._url = session, network, request, url
        offered = request.headers.get("Sec-WebSocket-Protocol", "").split(",")
        self._protocols = [name.strip() for name in offered if name.strip()]
        self._server: aiohttp.ClientWebSocketResponse | None = None
        self._events: asyncio.Queue[str | None] = asyncio.Queue()
        """What the server has sent, and then None once it has closed."""
        self._listening: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if self._server:
            await self._server.close()

    async def _connect(self) -> aiohttp.ClientWebSocketResponse:
        target = URL(self._url, encoded=True)
        self._server = await self._network.client.ws_connect(
            target,
            protocols=self._protocols,
            headers=end_to_end(self._request.headers.items()),
            proxy=self._network.proxy_for(target),
            max_msg_size=MAX_BODY_BYTES,
        )
        return self._server

    async def _open_server(self) -> aiohttp.ClientWebSocketResponse:
        """Return the server's socket, which is read all the time, so that its pings are answered."""
        if self._server and self._listening and not self._listening.done():
            return self._server
        await self.close()
        server, self._events = await self._connect(), asyncio.Queue()
        self._listening = asyncio.create_task(_collect(server, self._events))
        return server

    async def _accept(self) -> web.WebSocketResponse:
        protocols = [self._server.protocol] if self._server and self._server.protocol else self._protocols
        client = web.WebSocketResponse(protocols=protocols, compress=False, max_msg_size=MAX_BODY_BYTES)
        await client.prepare(self._request)
        return client

    async def pass_through(self) -> web.StreamResponse:
        self._session.children.notice_server(*address_of(self._url))
        self._session.guard.unrecordable("a WebSocket", *address_of(self._url))
        server, client = await self._connect(), await self._accept()
        await until_first(_copy(client, server), _copy(server, client))
        await client.close(code=server.close_code or aiohttp.WSCloseCode.OK)
        return client

    def _begin(self, method: str, body: bytes) -> tuple[Playback | None, Capture]:
        return self._session.begin(method, self._url, lambda: listed(self._request.headers), body)

    async def record(self) -> web.StreamResponse:
        playback, capture = self._begin("GET", b"")
        if playback and playback.exchange.status != 101:  # the client fell back to HTTP, and must again
            return web.Response(status=playback.exchange.status or 502)
        if not playback:
            await self._record_handshake(capture)
        client = await self._accept()
        calls: asyncio.Queue[str] = asyncio.Queue()

        async def listen() -> None:  # also while a reply streams, to answer pings and to notice a hang-up
            async for message in client:
                calls.put_nowait(message.data if message.type is WSMsgType.TEXT else "")

        await until_first(listen(), self._answer_calls(calls, client))
        await client.close(code=aiohttp.WSCloseCode.INTERNAL_ERROR)  # unless the client has closed it first
        return client

    async def _record_handshake(self, capture: Capture) -> None:
        with capture:
            try:
                await self._open_server()
                capture.respond(101, "Switching Protocols", {})
            except aiohttp.WSServerHandshakeError as error:
                capture.respond(error.status, "", {})
                capture.finish()
                raise
        capture.finish()

    async def _answer_calls(self, calls: asyncio.Queue[str], client: web.WebSocketResponse) -> None:
        while True:
            message = await calls.get()
            try:
                if obj(parse(message.encode())).get("type") != "response.create":
                    self._session.guard.unrecordable("a WebSocket message", *address_of(self._url))
                    await (await self._open_server()).send_str(message)
                    continue
                playback, capture = self._begin("POST", message.encode())
                async with contextlib.aclosing(
                    _played(playback) if playback else self._live(message, capture)
                ) as events:
                    async for event in events:
                        await client.send_str(event)
            except AgtraceError as error:
                failure = {
                    "type": "error",
                    "status": 400,
                    "error": {"type": "agtrace", "message": str(error)},
                }
                await client.send_str(orjson.dumps(failure).decode())

    async def _live(self, message: str, capture: Capture) -> AsyncGenerator[str, None]:
        with capture:
            server = await self._open_server()
            await server.send_str(message)
            capture.respond(200, "OK", {"content-type": ["text/event-stream"]})
            while (event := await self._events.get()) is not None:
                data = event.encode()
                capture.receive(b"data: %b\n\n" % data.replace(b"\n", b"\ndata: "))
                if is_last := obj(parse(data)).get("type") in _LAST_EVENTS:
                    capture.finish()
                yield event
                if is_last:
                    return
            raise ConnectionResetError("the server closed the WebSocket before the reply's end")


async def _collect(server: aiohttp.ClientWebSocketResponse, events: asyncio.Queue[str | None]) -> None:
    try:
        while (message := await server.receive()).type is WSMsgType.TEXT:
            events.put_nowait(message.data)
    finally:
        events.put_nowait(None)


async def _played(playback: Playback) -> AsyncGenerator[str, None]:
    await playback.wait_async()
    pending = b""
    async for chunk in playback:
        *events, pending = (pending + chunk).split(b"\n\n")
        for event in events:
            yield event.removeprefix(b"data: ").replace(b"\ndata: ", b"\n").decode(errors="replace")
    if playback.breaks_off:
        raise ConnectionResetError(playback.failure[1])


async def _copy(source: _Socket, target: _Socket) -> None:
    async for message in source:
        if message.type is WSMsgType.TEXT:
            await target.send_str(message.data)
        elif message.type is WSMsgType.BINARY:
            await target.send_bytes(message.data)
