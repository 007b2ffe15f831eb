"""This module deals with traffic that cannot be recorded: a replay refuses it, and a recording reports it."""

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from agtrace.advice import Interface, advice
from agtrace.errors import ReplayError, UsageError
from agtrace.intercept.findings import Findings
from agtrace.intercept.scope import Forwarding, has_flag, set_flag
from agtrace.intercept.telemetry import OTLP_GRPC_PORT
from agtrace.providers.hosts import serves_models

_NOWHERE = "unix:agtrace-refused"


class ConnectionRefusedOnReplayError(ReplayError, ConnectionRefusedError):
    """This error is also an OSError, so that libraries clean up as they do for any refused connection."""


def parse_address(address: str) -> tuple[str, int | None]:
    """Return the host and the port, if any, of `HOST[:PORT]` or of a URL."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname:
            return parts.hostname, parts.port
    raise UsageError(f"{address!r} is not HOST or HOST:PORT.")


@lru_cache(maxsize=4096)
def address_of(url: str) -> tuple[str, int]:
    """Return the host and the port that a URL leads to."""
    host, port = parse_address(url)
    return host, port or (443 if url.startswith(("https", "wss")) else 80)


def format_address(host: str, port: int) -> str:
    """Return a host and a port as `--allow` takes them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=256)
def is_local(host: str) -> bool:
    """Return whether a name or an address stands for this machine."""
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host in ("localhost", "")
    return address.is_loopback or address.is_unspecified


def _is_among(host: str, port: int, addresses: Iterable[tuple[str, int | None]]) -> bool:
    return any(
        (host == other or (is_local(host) and is_local(other))) and other_port in (None, port)
        for other, other_port in tuple(addresses)
    )


class Guard:
    """A Guard decides about connections whose requests agtrace cannot read.

    The program's own servers and the `allowed` addresses pass. An address that serves a model never counts as
    allowed for such a connection, because there is no telling whether it carries a model call.
    """

    def __init__(
        self,
        scratch: Path,
        findings: Findings,
        allowed: Iterable[str],
        models: Iterable[str],
        *,
        live: bool,
        interface: Interface = "command",
    ) -> None:
        self._scratch = scratch
        self._findings = findings
        self._live = live
        self.interface = interface
        self._allowed = set(map(parse_address, allowed))
        self._models = set(map(parse_address, models))
        self._reported_ports: set[int] = set()

    def is_own_server(self, url: str) -> bool:
        """Return whether a URL is on a server that the program itself started."""
        return self._uses_own_server(*address_of(url))

    def is_allowed(self, url: str) -> bool:
        """Return whether a URL is on a host that the user has allowed."""
        return _is_among(*address_of(url), self._allowed)

    def leaves_alone(self, url: str) -> bool:
        """Return whether traffic to a URL stays live and unrecorded, unless it is a model call."""
        return self.is_own_server(url) or self.is_allowed(url)

    def add_proxy_port(self, port: int) -> None:
        """Let connections pass to a local port on which agtrace's proxy serves the program."""
        for flag in ("listens", "calls", "proxy"):
            set_flag(self._scratch, f"{flag}-{port}")

    def is_proxy_port(self, port: int) -> bool:
        """Return whether agtrace's proxy listens on this local port."""
        return has_flag(self._scratch, f"proxy-{port}")

    def _uses_own_server(self, host: str, port: int) -> bool:
        if is_own := is_local(host) and has_flag(self._scratch, f"listens-{port}"):
            set_flag(self._scratch, f"calls-{port}")
        return is_own

    def _serves_model(self, host: str, port: int) -> bool:
        return serves_models(host) or _is_among(host, port, self._models)

    def _passes(self, host: str, port: int) -> bool:
        return _is_among(host, port, self._allowed) and not self._serves_model(host, port)

    def resolve_allowed_names(self) -> None:
        """Allow the addresses of the allowed names too, for connections that are seen only by address."""
        for host, port in tuple(self._allowed):
            if not serves_models(host):
                with Forwarding(), contextlib.suppress(OSError):
                    self._allowed |= {(str(found[4][0]), port) for found in socket.getaddrinfo(host, port)}

    def looking_up(self, host: str | bytes, port: int | str | bytes) -> None:
        """Check a DNS look-up. Here the host still has its name, and no query has left the machine."""
        host, service = os.fsdecode(host), os.fsdecode(port) if isinstance(port, bytes) else str(port)
        number = int(service) if service.isdigit() else socket.getservbyname(service)
        if self._passes(host, number):
            self.resolve_allowed_names()
        elif not is_local(host):
            self.unrecordable("a connection", host, number)
            self._reported_ports.add(number)

    def connecting(self, host: str, port: int) -> None:
        """Check a TCP connection that this process is about to open."""
        was_reported_by_name = not is_local(host) and port in self._reported_ports
        if not was_reported_by_name:
            self.unrecordable("a connection", host, port)

    def grpc_target(self, target: str) -> str:
        """Check a gRPC channel, and return the target to open it to."""
        if target.startswith("unix"):
            return target
        host, port = parse_address(re.sub(r"^(ipv[46]:|\w+:(//[^/]*)?/)|,.*", "", target))
        if port == OTLP_GRPC_PORT:
            return target if self._live else _NOWHERE
        self.unrecordable("a gRPC channel", host, port or 443)
        return target

    def unrecordable(self, what: str, host: str, port: int) -> None:
        """Check traffic that is about to go out. On replay, raise unless it is allowed."""
        if self._uses_own_server(host, port) or self._passes(host, port):
            return
        address = format_address(host, port)
        if self._live:
            message = f"Not recorded: {what} to {address} that is not HTTP through a supported client."
        else:
            message = (
                f"Refused {what} to {address}: it is not HTTP through a supported client, "
                "so it cannot be replayed."
            )
        message = self._report(message, host, port)
        if not self._live:
            raise ConnectionRefusedOnReplayError(message)

    def escaped(self, program: str, host: str, port: int) -> None:
        """Check a connection that a child process has already opened, out of reach of the hooks."""
        if not (self._uses_own_server(host, port) or self._passes(host, port)):
            address = format_address(host, port)
            self._report(f"The child process {program!r} reached {address} without agtrace.", host, port)

    def _report(self, message: str, host: str, port: int) -> str:
        if self._serves_model(host, port):
            message += " That address serves a model, so it cannot be allowed to stay live."
        else:
            to_allow = advice(self.interface, "allow", format_address(host, port))
            message += f" If that is no model and should stay live, {to_allow}."
        self._findings.add("escape" if self._live else "problem", message, port if is_local(host) else None)
        return message
