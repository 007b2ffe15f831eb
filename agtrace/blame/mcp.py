"""This module reads which MCP server listed each tool, from a run's recorded HTTP traffic."""

from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.json_values import Json, obj, objects, string
from agtrace.cassettes.sources import Source
from agtrace.providers.events import read_events
from agtrace.providers.registry import api_of

_SERVER_INFO = "io.modelcontextprotocol/serverInfo"


def may_list_tools(exchange: Exchange) -> bool:
    """Return whether this may be an exchange with an MCP server."""
    return not api_of(exchange.method, exchange.url) and b'"jsonrpc"' in exchange.response_body


class ToolLists:
    """ToolLists remembers the tools that MCP servers have listed over HTTP."""

    def __init__(self) -> None:
        self._about: dict[str, Json] = {}
        """By a server's URL, what it says of itself."""
        self._tools: dict[str, dict[str, str]] = {}
        """By a tool's name and then its server's URL, the tool's description."""

    def reading(self, exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
        """Yield the exchanges unchanged, and remember the lists of tools among them."""
        for exchange in exchanges:
            if may_list_tools(exchange):
                self._read(exchange)
            yield exchange

    def _read(self, exchange: Exchange) -> None:
        for event in read_events(exchange.response_body):
            result = obj(event.get("result"))
            if about := obj(result.get("serverInfo") or obj(result.get("_meta")).get(_SERVER_INFO)):
                self._about[exchange.url] = about
            for tool in objects(result.get("tools")):
                servers = self._tools.setdefault(string(tool.get("name")), {})
                servers[exchange.url] = string(tool.get("description")).strip()

    def server_of(self, name: str, schema: str) -> Source | None:
        """Return the one server that listed a tool of this name, with the description in this schema."""
        for own_name in without_prefixes(name):
            urls = [url for url, text in self._tools.get(own_name, {}).items() if text[:200] in schema]
            if len(urls) == 1:
                about = self._about.get(urls[0], {})
                server = string(about.get("name")) or urlsplit(urls[0]).hostname
                return Source(server, string(about.get("version")) or None, f"MCP server {server}", 0)
        return None


def without_prefixes(name: str) -> list[str]:
    """Return a tool's name, and what it may be without a client's prefix such as `mcp__server__`."""
    starts = [at + 1 for at, character in enumerate(name[:-1]) if character in "_-." and name[at + 1] != "_"]
    return [name[start:] for start in (0, *starts)]
