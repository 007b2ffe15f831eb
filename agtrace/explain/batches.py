"""This module groups small calls, so that each step of the work does several before the next step starts.

Python runs faster when it stays in the same code, which the processor then has in its caches.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from agtrace.cassettes.exchange import Exchange

T = TypeVar("T")

_MOST_ITEMS = 32
_MOST_BYTES = 2**18


def in_batches(items: Iterable[T], exchange_of: Callable[[T], Exchange]) -> Iterator[list[T]]:
    """Yield the items in lists. A large exchange ends its list, so that little is held in memory."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        exchange = exchange_of(item)
        size += len(exchange.request_body) + len(exchange.response_body)
        if len(batch) == _MOST_ITEMS or size >= _MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
