"""This module finds the recorded exchange that answers a request."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import urlsplit
from zlib import crc32

from agtrace.cassettes.exchange import Exchange
from agtrace.progress import with_progress
from agtrace.replay.keys import (
    RequestKey,
    canonical_key,
    exact_key,
    exact_key_on_any_host,
    is_resent,
    server_of,
)
from agtrace.replay.ledger import Ledger
from agtrace.replay.masks import Masks
from agtrace.replay.on_demand import registry
from agtrace.replay.recorded import RecordedExchanges
from agtrace.replay.shared_files import SharedList, SharedTable, table_key, write_once

T = TypeVar("T")

_FIRST_EXCHANGES = 16
"""A known client, whose requests are always masked, is looked for among this many."""


class Player:
    """A Player gives each request the answer that was recorded for it, and gives no answer twice.

    Every process of a session makes its own, with the same scratch folder. Only the first one reads
    `exchanges`, so pass a lazy iterable. A position is an index into `self.exchanges`.
    `numbered_calls` are the calls among them with their numbers in `show`, and are read only for a message.
    """

    def __init__(
        self,
        exchanges: Iterable[Exchange],
        masks: Masks,
        scratch: Path,
        numbered_calls: Iterable[tuple[int, Exchange]] = (),
    ) -> None:
        exact_hashes: list[int] = []

        def hashed(exchange: Exchange) -> Exchange:
            exact_hashes.append(_hashes(exact_key_on_any_host(exchange))[0])
            return exchange

        self.exchanges = RecordedExchanges(exchanges if masks else map(hashed, exchanges), scratch)
        self._numbered_calls = numbered_calls
        self.masks = masks
        self.scratch = scratch
        self.ledger = Ledger(scratch, len(self.exchanges))
        self.finished_before: dict[int, int] = {}
        """For a played exchange that overlapped an identical one: the one that ended just before it."""
        self.reply_times: dict[int, float] = {}
        """For a played exchange that waits for an identical one: the monotonic time of its reply."""
        if exact_hashes:
            self._write_table("exact", self.exchanges.in_order(exact_hashes))

    def prepare(self) -> None:
        """Index the recording now if masks are in force, since every request will then need that."""
        if any(map(self.masks.for_request, islice(self.exchanges, _FIRST_EXCHANGES))):
            _ = self._canonical_table

    def take_exact(self, request: Exchange) -> int | None:
        """Play the exchange whose request has these very bytes, and return its position.

        This is a shortcut that needs no redaction or parsing. On None, call `take`.
        """
        # A GET's Range header is part of what it asks. With masks, equal bytes must not overtake an earlier
        # request that is equal once masked.
        if request.method == "GET" or not self.exchanges or self.masks.for_request(request):
            return None
        key = exact_key_on_any_host(request)
        return self._take(
            self._exact_table,
            key,
            lambda at: exact_key(request).matches(exact_key(self.exchanges[at])),
            request,
        )

    def take(self, request: Exchange) -> int | None:
        """Play the answer to a redacted request and return its position, or None if none is left."""
        if not self.exchanges:
            return None
        # Once its secrets and its compression are gone, a request often has the recorded bytes after all.
        if (position := self.take_exact(request)) is None:
            position = self._take_canonical(request)
        if position is None and registry.is_model_request(request):
            for url in sorted(self._scrubbed_urls):  # such a recording can be matched only by its body
                position = self._take_canonical(replace(request, url=url))
                if position is not None:
                    break
        return position

    def key_of(self, request: Exchange) -> RequestKey:
        """Return the key by which `take` compares requests."""
        return canonical_key(request, self.masks)

    def positions_of(self, request: Exchange) -> list[int]:
        """Return the positions of the same request, played or not, whichever server it went to."""
        hashes = _hashes(self.key_of(request).shortened())
        return [position for key_hash in hashes for position in self._canonical_table[key_hash]]

    def unplayed(self) -> list[Exchange]:
        """Return the exchanges that no process has played."""
        return [self.exchanges[position] for position in self.ledger.unplayed("", range(len(self.exchanges)))]

    def call_number(self, exchange: Exchange) -> int | None:
        """Return the number that `show` gives a recorded call, or None if that is not known."""
        return next(iter(self._call_numbers[table_key(exchange.file, exchange.index)]), None)

    @cached_property
    def _call_numbers(self) -> SharedTable:
        entries = ((table_key(one.file, one.index), [number]) for number, one in self._numbered_calls)
        write_once(path := self.scratch / "call-numbers", lambda: SharedTable.write(path, entries))
        return SharedTable(path)

    @cached_property
    def answered_paths(self) -> set[str]:
        """Return the URL paths at which some recorded request got a reply."""
        return self.shared("paths", lambda: {urlsplit(one.url).path for one in self.exchanges if one.status})

    @cached_property
    def _servers(self) -> set[str]:
        return self.shared("servers", lambda: {server_of(exchange.url) for exchange in self.exchanges})

    @cached_property
    def _scrubbed_urls(self) -> set[str]:
        from agtrace.providers.scrubbed import is_scrubbed

        return self.shared("scrubbed", lambda: {one.url for one in self.exchanges if is_scrubbed(one.url)})

    def shared(self, name: str, work_out: Callable[[], T]) -> T:
        """Return a fact about the whole recording, which only the first process to ask works out."""
        path = self.scratch / name
        write_once(path, lambda: SharedList.write(path, [work_out()]))
        return cast(T, SharedList(path)[0])

    @cached_property
    def _exact_table(self) -> SharedTable:
        return SharedTable(self.scratch / "exact")

    @cached_property
    def _canonical_keys(self) -> SharedList:
        """Built on first need, so that a program that sends the same bytes again never pays for parsing."""
        exchanges = with_progress(self.exchanges, "Indexing the recorded requests")
        keys = (self.key_of(exchange).shortened() for exchange in exchanges)
        write_once(path := self.scratch / "canonical-keys", lambda: SharedList.write(path, keys))
        return SharedList(path)

    @cached_property
    def _canonical_table(self) -> SharedTable:
        hashes = (_hashes(self._canonical_keys[position])[0] for position in range(len(self.exchanges)))
        write_once(self.scratch / "canonical", lambda: self._write_table("canonical", hashes))
        return SharedTable(self.scratch / "canonical")

    def _write_table(self, name: str, hashes: Iterable[int]) -> None:
        identical: dict[int, list[int]] = {}
        for position, key_hash in enumerate(hashes):
            identical.setdefault(key_hash, []).append(position)
        entries: list[tuple[int, list[int]]] = list(identical.items())
        for key_hash, positions in identical.items():
            if len(positions) > 1:
                entries += self._entries_for_identical(key_hash, positions)
        SharedTable.write(self.scratch / name, entries)

    def _entries_for_identical(self, key_hash: int, positions: list[int]) -> Iterator[tuple[int, list[int]]]:
        """Yield the entries that tell identical requests apart: by server, by lane, and by how they ended."""
        times = []
        for position in positions:
            exchange = self.exchanges[position]
            for group in (key_hash, by_server := table_key(key_hash, server_of(exchange.url))):
                yield table_key(group, f"lane {exchange.lane}"), [position]
            yield by_server, [position]
            times.append((exchange.ended, position, exchange.started))
        for (earlier_ended, earlier, _), (_, later, later_started) in pairwise(sorted(times)):
            if later_started < earlier_ended:
                yield table_key(key_hash, f"before {later}"), [earlier]

    def _take_canonical(self, request: Exchange) -> int | None:
        key = self.key_of(request).shortened()
        return self._take(
            self._canonical_table, key, lambda at: key.matches(self._canonical_keys[at]), request
        )

    def _take(
        self, table: SharedTable, key: RequestKey, matches: Callable[[int], bool], request: Exchange
    ) -> int | None:
        """Play the first position under the key's hash that `matches`, since keys can share a hash."""
        for key_hash in _hashes(key):
            positions = table[key_hash]
            is_repeated = len(positions) > 1
            for position in self._in_turn(table, key_hash, request) if is_repeated else positions:
                recorded = self.exchanges[position]
                is_match = is_resent(request, recorded) or (
                    matches(position) and self._is_same_server(request, recorded)
                )
                if is_match and self.ledger.claim(position):
                    if is_repeated and (earlier := table[table_key(key_hash, f"before {position}")]):
                        self.finished_before[position] = earlier[0]
                    return position
        return None

    def _in_turn(self, table: SharedTable, group: int, request: Exchange) -> Iterator[int]:
        """Yield the unplayed positions of identical requests, starting with the most fitting one."""
        if table[by_server := table_key(group, server_of(request.url))]:
            group = by_server
        # Threads and tasks race to ask, so the caller's own lane comes before the order of asking.
        for key_hash in (table_key(group, f"lane {request.lane}"), group):
            yield from self.ledger.unplayed((table, key_hash), table[key_hash])

    def _is_same_server(self, request: Exchange, recorded: Exchange) -> bool:
        """Return whether the recorded server can answer for the one that is asked now.

        A model may move to any host. A loopback port that the recording never used, as a test server gets on
        each run, stands for one recorded port from its first request on.
        """
        now, then = server_of(request.url), server_of(recorded.url)
        if now == then:
            return True
        if registry.api_of(request.method, request.url) and registry.is_model_request(recorded):
            return True
        if not (now.startswith("localhost:") and then.startswith("localhost:")):
            return True  # the keys compared the hosts, and a mask may hide the difference
        if now in self._servers:
            return False
        # A resumed run has a cassette for each attempt, and in each the same server had another port.
        cassette = crc32(recorded.file.encode(errors="replace"))
        return self._pair_ports(f"ports-{cassette}", now.partition(":")[2], then.partition(":")[2])

    def _pair_ports(self, name: str, now: str, then: str) -> bool:
        """Pair two ports for all processes, and return True, unless either is already paired otherwise."""
        path = self.scratch / name

        def first_pair() -> list[str] | None:
            lines = path.read_text().splitlines() if path.exists() else []
            return next((pair for pair in map(str.split, lines) if now in pair or then in pair), None)

        if not first_pair():
            with path.open("a") as file:
                file.write(f"{now} {then}\n")
        return first_pair() == [now, then]


@lru_cache(maxsize=256)
def _hashes_without_body(target: str, headers: object) -> list[int]:
    return [table_key(target)] if headers is None else [table_key(target, headers), table_key(target)]


def _hashes(key: RequestKey) -> list[int]:
    """Return the key's hash, and then that under which a recording without header digests holds it."""
    body = crc32(key.body)
    return [other ^ body for other in _hashes_without_body(key.target, key.headers)]
