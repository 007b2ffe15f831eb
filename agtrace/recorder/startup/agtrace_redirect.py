"""This module sends the HTTP of a Python that lacks agtrace through agtrace's proxy.

Most clients follow the proxy variables by themselves. The patches here cover those that do not, such as
aiohttp, and those that were told not to. It needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import base64
import functools
import os
import runpy
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_PROXY_URL = os.environ["AGTRACE_PROXY"]
_PROXY = urlsplit(_PROXY_URL)
_SCRATCH = os.environ["AGTRACE_SESSION"]


def _is_direct(host: str, port: int | None) -> bool:
    is_proxy = (host, port) == (_PROXY.hostname, _PROXY.port)
    return is_proxy or host in os.environ.get("AGTRACE_DIRECT", "").split(",")


def _tunnel(host: str, port: int, header: str = "") -> socket.socket:
    credentials = base64.b64encode(f"{_PROXY.username}:{_PROXY.password}".encode()).decode()
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    connection = socket.create_connection((_PROXY.hostname, _PROXY.port or 0))
    connection.sendall(
        f"CONNECT {target} HTTP/1.1\r\nProxy-Authorization: Basic {credentials}\r\n{header}\r\n".encode()
    )
    if not connection.recv(1024).startswith(b"HTTP/1.1 200"):
        connection.close()
        raise ConnectionRefusedError(f"agtrace refused a connection to {target}, which it cannot replay")
    return connection


def _through_proxy(connect: Callable[..., socket.socket]) -> Callable[..., socket.socket]:
    def connect_through_proxy(
        address: tuple[str, int], timeout: Any = None, *args: Any, **options: Any
    ) -> Any:
        host, port = address[0].strip("[]"), address[1]
        if _is_direct(host, port):
            return connect(address, timeout, *args, **options)
        connection = _tunnel(host, port)
        connection.settimeout(timeout if timeout is None or isinstance(timeout, (int, float)) else None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection

    return connect_through_proxy


def _patch_http_client(client: Any) -> None:
    initialise = client.HTTPConnection.__init__

    @functools.wraps(initialise)
    def initialise_redirected(connection: Any, *args: Any, **options: Any) -> None:
        initialise(connection, *args, **options)
        connection._create_connection = _through_proxy(connection._create_connection)

    client.HTTPConnection.__init__ = initialise_redirected


def _patch_urllib3(connection: Any) -> None:
    connection.create_connection = _through_proxy(connection.create_connection)


def _patch_httpx(httpx: Any) -> None:
    def redirected(initialise: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(initialise)
        def initialise_redirected(transport: Any, *args: Any, **options: Any) -> None:
            if not options.get("uds") and not os.environ.get("AGTRACE_DIRECT"):
                options["proxy"] = httpx.Proxy(_PROXY_URL)
            initialise(transport, *args, **options)

        return initialise_redirected

    for transport in (httpx.HTTPTransport, httpx.AsyncHTTPTransport):
        transport.__init__ = redirected(transport.__init__)


def _patch_aiohttp(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request

    @functools.wraps(request)
    async def request_redirected(client: Any, method: str, url: Any, **options: Any) -> Any:
        is_tcp = isinstance(client.connector, aiohttp.TCPConnector)
        if is_tcp and not _is_direct(urlsplit(str(url)).hostname or "?", None):
            options["proxy"] = _PROXY_URL
        return await request(client, method, url, **options)

    aiohttp.ClientSession._request = request_redirected


def _patch_ssl(ssl: Any) -> None:
    """Make every client trust the proxy, also one that was given a list of authorities of its own."""

    def trusting(wrap: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(wrap)
        def wrap_trusting(context: Any, *args: Any, **options: Any) -> Any:
            if options.get("server_hostname") and not getattr(context, "_trusts_agtrace", False):
                context.load_verify_locations(f"{_SCRATCH}/authority.pem")
                context._trusts_agtrace = True
            return wrap(context, *args, **options)

        return wrap_trusting

    ssl.SSLContext.wrap_socket = trusting(ssl.SSLContext.wrap_socket)
    ssl.SSLContext.wrap_bio = trusting(ssl.SSLContext.wrap_bio)


def _check_connection(event: str, arguments: tuple[Any, ...]) -> None:
    """Ask agtrace about any other connection. A recording notes it as a gap, and a replay refuses it."""
    if event == "socket.connect" and isinstance(address := arguments[1], tuple):
        is_proxy = address[:2] == (_PROXY.hostname, _PROXY.port)
        if arguments[0].type == socket.SOCK_STREAM and not is_proxy:
            _tunnel(str(address[0]), address[1], "Agtrace-Tunnel: check\r\n").close()


def _from_hooks(file: str, name: str) -> Any:
    """Return a function or class of agtrace's own hooks, without importing agtrace."""
    return runpy.run_path(str(Path(__file__).parents[2] / "intercept" / "hooks" / file))[name]


_PATCHES = {
    "http.client": _patch_http_client,
    "urllib3.util.connection": _patch_urllib3,
    "urllib3.poolmanager": lambda pools: _from_hooks("proxy_password.py", "patch")(pools),
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "aiohttp": _patch_aiohttp,
    "ssl": _patch_ssl,
}


def install() -> None:
    """Patch each library that is loaded, and each other one when it is imported."""
    _from_hooks("on_import.py", "ImportPatcher")(_PATCHES).install()
    sys.addaudithook(_check_connection)
    if os.environ.get("AGTRACE_NOTES"):
        __import__("agtrace_notes").install()
