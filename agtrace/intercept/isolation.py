"""This module keeps a replayed program off the network, whatever language it is written in.

It uses a Linux network namespace, which has a loopback interface of its own and nothing else.
"""

import contextlib
import ctypes
import os
import re
import selectors
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from agtrace.intercept.scope import Forwarding

_CLONE_NEWNET, _CLONE_NEWUSER = 0x40000000, 0x10000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_LISTENING = "0A"
_TCP_IN_USE = re.compile(r"TCP6?: inuse (\d+)")
_POLL_SECONDS = 0.1
_REREAD_SECONDS = 2.0
"""Listing sockets takes Linux 10 ms, so it waits this long unless their number changes."""


def _call_libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), name)


def isolate_this_process() -> None:
    """Move this process to a new namespace. It must have no other threads yet."""
    import fcntl

    user, group = os.getuid(), os.getgid()
    try:
        _call_libc("unshare", _CLONE_NEWNET)
    except OSError:  # only root may do that; others need a user namespace around it
        _call_libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, line in maps.items():
            Path("/proc/self", name).write_text(line)
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def is_available() -> bool:
    """Return whether this system lets us make a namespace. Containers and some distributions forbid it."""
    if namespace := Namespace.create():
        namespace.close()
    return namespace is not None


class Namespace:
    """A Namespace is a private network for a command. Nothing inside it can open a connection to the outside.

    A small forked process holds the namespace, and makes sockets in it for this one. Through those, agtrace
    can serve the command, and can let outside clients reach the servers that the command starts.
    """

    def __init__(self, holder: int, channel: socket.socket) -> None:
        self._holder = holder
        self._channel = channel
        self._lock = threading.Lock()
        self._own_ports: set[int] = set()
        self._closed = False

    @classmethod
    def create(cls) -> "Namespace | None":
        """Return a new namespace, or None where the system allows none."""
        if sys.platform != "linux":
            return None
        ours, theirs = socket.socketpair()
        if (holder := os.fork()) == 0:
            try:
                ours.close()
                _hold_namespace(theirs)
            finally:
                os._exit(0)
        theirs.close()
        namespace = cls(holder, ours)
        if ours.recv(1):
            return namespace
        namespace.close()
        return None

    def join(self) -> None:
        """Move the calling process in. Call this in a child, between its fork and its exec."""
        for name, kind in (("user", _CLONE_NEWUSER), ("net", _CLONE_NEWNET)):
            path = Path(f"/proc/{self._holder}/ns/{name}")
            if not path.samefile(f"/proc/self/ns/{name}"):
                with path.open() as handle:
                    _call_libc("setns", handle.fileno(), kind)

    def new_socket(self, family: int) -> socket.socket:
        """Return a TCP socket that belongs to the namespace."""
        with self._lock:
            self._channel.send(bytes([family]))
            _, (descriptor,), _, _ = socket.recv_fds(self._channel, 1, 1)
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def listen(self, port: int) -> socket.socket:
        """Return a server socket on the namespace's loopback interface."""
        listener = self.new_socket(socket.AF_INET)
        listener.bind(("127.0.0.1", port))
        self._own_ports.add(listener.getsockname()[1])
        listener.listen(1024)
        return listener

    def expose_servers(self, wake_up: Path, on_trouble: Callable[[str], None]) -> None:
        """Make each server inside reachable from outside at its own address, until the namespace is closed.

        New servers are noticed by polling. A process that connects to the Unix socket `wake_up` is held until
        those that listen by then can be reached.
        """
        selector = selectors.DefaultSelector()
        with Forwarding(), contextlib.suppress(OSError):  # a path can be too long for a socket
            waker = socket.create_server(str(wake_up), family=socket.AF_UNIX)
            selector.register(waker, selectors.EVENT_READ)
        threading.Thread(target=self._relay_connections, args=(selector, on_trouble), daemon=True).start()

    def _relay_connections(self, selector: selectors.BaseSelector, on_trouble: Callable[[str], None]) -> None:
        exposed: set[tuple[int, str, int]] = set()
        counts: list[str] = []
        due = 0.0
        with Forwarding(), contextlib.suppress(OSError):  # the namespace may close at any time
            while not self._closed:
                ready = [(key.fileobj.accept()[0], key.data) for key, _ in selector.select(_POLL_SECONDS)]  # type: ignore[union-attr]
                counts_before, counts = counts, self._socket_counts()
                if not ready and counts and counts == counts_before and time.monotonic() < due:
                    continue
                due = time.monotonic() + _REREAD_SECONDS
                for server in self._servers() - exposed:
                    exposed.add(server)
                    family, host, port = server
                    try:
                        both = host == "::" and (socket.AF_INET, "0.0.0.0", port) not in self._servers()
                        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
                        selector.register(listener, selectors.EVENT_READ, server)
                    except OSError as error:
                        on_trouble(f"The program's port {port} cannot be reached from outside: {error}.")
                for client, server in ready:
                    if server:
                        threading.Thread(target=self._relay, args=(client, *server), daemon=True).start()
                    else:
                        client.close()
        for key in selector.get_map().values():
            key.fileobj.close()  # type: ignore[union-attr]

    def listening_ports(self) -> set[int]:
        """Return the ports of the servers that run inside, apart from agtrace's own."""
        return {port for _, _, port in self._servers()}

    def _socket_counts(self) -> list[str]:
        paths = [Path(f"/proc/{self._holder}/net/{table}") for table in ("sockstat", "sockstat6")]
        return _TCP_IN_USE.findall("".join(path.read_text() for path in paths if path.exists()))

    def _servers(self) -> set[tuple[int, str, int]]:
        servers: set[tuple[int, str, int]] = set()
        for family, table in ((socket.AF_INET, "tcp"), (socket.AF_INET6, "tcp6")):
            path = Path(f"/proc/{self._holder}/net/{table}")
            for row in path.read_text().splitlines()[1:] if path.exists() else ():
                _, local, _, state, *_ = row.split()
                host, port = local.split(":")
                if state == _LISTENING and int(port, 16) not in self._own_ports:
                    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    servers.add((family, socket.inet_ntop(family, packed), int(port, 16)))
        return servers

    def _relay(self, client: socket.socket, family: int, host: str, port: int) -> None:
        with Forwarding(), contextlib.suppress(OSError), client, self.new_socket(family) as server:
            server.connect((host, port))
            upload = threading.Thread(target=_copy, args=(client, server), daemon=True)
            upload.start()
            _copy(server, client)
            upload.join()

    def close(self) -> None:
        """Let go of the namespace. It lasts for as long as any process is still in it."""
        self._closed = True
        self._channel.close()
        os.kill(self._holder, signal.SIGKILL)
        os.waitpid(self._holder, 0)


def _hold_namespace(channel: socket.socket) -> None:
    os.setsid()  # so that Ctrl-C at the terminal does not reach it
    isolate_this_process()
    channel.send(b"!")
    while family := channel.recv(1):
        with socket.socket(family[0]) as made:
            socket.send_fds(channel, [b"!"], [made.fileno()])


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(2**16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
