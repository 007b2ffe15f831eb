"""This module posts JSON for the APIs whose SDK agtrace does not require."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def posting_to(url: str, headers: dict[str, str]) -> Iterator[Callable[[dict[str, Any]], Any]]:
    """Yield a function that posts a request and returns the reply, or raises with the server's error."""
    import httpx2

    def post(request: dict[str, Any]) -> Any:
        response = client.post(url, json=request)
        if not response.is_success:
            raise RuntimeError(f"HTTP {response.status_code}: {response.text}")
        return response.json()

    with httpx2.Client(headers=headers, timeout=httpx2.Timeout(600, connect=10)) as client:
        yield post
