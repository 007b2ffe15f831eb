"""This module connects to an MCP server, and offers its tools as plain functions."""

import contextlib
import importlib.util
import inspect
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from opentelemetry import context
from pydantic_core import to_jsonable_python

from agtrace.extras import needs_extra
from agtrace.user_tasks.definition import McpServer
from agtrace.user_tasks.schemas import fields_of, identifier
from agtrace.user_tasks.tools import Tool, make_tool, result_text

_TIMEOUT_SECONDS = 120


@contextlib.contextmanager
def _outside_trace() -> Iterator[None]:
    """Hide the current span, whose id the client would put into each request, so that no replay matched."""
    token = context.attach(context.Context())
    try:
        yield
    finally:
        context.detach(token)


def command_of(server: McpServer) -> list[str]:
    """Return the words of the command that starts a server, or none if it is at a URL."""
    if not isinstance(server.address, str):
        return list(map(str, server.address))
    return [] if server.address.startswith(("http://", "https://")) else shlex.split(server.address)


@contextlib.contextmanager
def connected(server: McpServer, folder: Path) -> Iterator[list[Tool]]:
    """Yield a server's tools, which work until the block ends. Raises `ConnectionError` if it has none."""
    with needs_extra("mcp", "A task with an MCP server"):
        from mcp.client.stdio import StdioServerParameters, stdio_client

    with tempfile.TemporaryFile("w+", errors="replace") as log, contextlib.ExitStack() as stack:
        transport: Any = server.address
        if command := command_of(server):
            start = StdioServerParameters(
                command=command[0], args=command[1:], env={**server.env}, cwd=folder
            )
            transport = stdio_client(start, log)
        try:
            with _outside_trace():
                portal = stack.enter_context(start_blocking_portal())
                opening = portal.wrap_async_context_manager(_client(transport))
                client = opening.__enter__()
                # It is not told of the block's error, which it would wrap in an exception group.
                stack.callback(opening.__exit__, None, None, None)
                pages = [portal.call(client.list_tools)]
                while cursor := _sent(pages[-1], "nextCursor"):
                    pages.append(portal.call(partial(client.list_tools, cursor=cursor)))
        except Exception as error:
            log.seek(0)
            last_line = log.read().strip().rpartition("\n")[2]
            raise ConnectionError(f"the MCP server gave no tools: {last_line or _cause(error)}") from None
        yield [_tool(each, partial(portal.call, client.call_tool)) for page in pages for each in page.tools]


@contextlib.asynccontextmanager
async def _client(transport: Any) -> AsyncIterator[Any]:
    """Yield a client for a URL or a transport. A framework's own environment may have version 1 of mcp."""
    if importlib.util.find_spec("mcp.client.client"):
        from mcp.client.client import Client

        async with Client(transport, read_timeout_seconds=_TIMEOUT_SECONDS) as client:
            yield client
        return
    import httpx
    from mcp.client.session import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async def refuse_listening(request: httpx.Request) -> None:
        """Tools need no stream of notifications, and how often that reconnects would differ on replay."""
        if request.method == "GET" and "last-event-id" not in request.headers:
            raise ConnectionRefusedError

    async with contextlib.AsyncExitStack() as stack:
        if isinstance(transport, str):
            hooks = {"request": [refuse_listening]}
            http: Any = httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, follow_redirects=True, event_hooks=hooks)
            transport = streamable_http_client(transport, http_client=await stack.enter_async_context(http))
        reading, writing, *_ = await stack.enter_async_context(transport)
        timeout: Any = timedelta(seconds=_TIMEOUT_SECONDS)
        session = await stack.enter_async_context(ClientSession(reading, writing, timeout))
        await session.initialize()
        yield session


def _sent(message: Any, name: str) -> Any:
    """Return a field by its name in the protocol, since versions 1 and 2 of mcp spell it differently."""
    return message.model_dump(by_alias=True).get(name)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


def _tool(listed: Any, call_tool: Callable[[str, dict[str, Any]], Any]) -> Tool:
    fields = fields_of(schema := _sent(listed, "inputSchema"), schema)
    names = {identifier(name): name for name in fields}
    parameters = [
        inspect.Parameter(
            identifier(name),
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if default is ... else default,
            annotation=hint,
        )
        for name, (hint, default, _) in sorted(fields.items(), key=lambda item: item[1][1] is not ...)
    ]
    described = [
        f"    {identifier(name)}: {' '.join(text.split())}" for name, (*_, text) in fields.items() if text
    ]
    docstring = inspect.cleandoc(listed.description or listed.name)
    if described:
        docstring += "\n\nArgs:\n" + "\n".join(described)

    @_outside_trace()
    def call(*arguments: Any, **keywords: Any) -> str:
        try:
            given = inspect.Signature(parameters).bind(*arguments, **keywords).arguments
            # Frameworks fill in None for what the model left out.
            sent = {names[k]: v for k, v in given.items() if v is not None or fields[names[k]][1] is ...}
            result = call_tool(listed.name, to_jsonable_python(sent, by_alias=True, exclude_none=True))
        except Exception as error:
            return _cause(error)
        texts = [getattr(block, "text", f"[{block.type}]") for block in result.content]
        return "\n".join(texts) if texts else result_text(_sent(result, "structuredContent"))

    return make_tool(identifier(listed.name), docstring, parameters, call)
