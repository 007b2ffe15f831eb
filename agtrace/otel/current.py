"""This module finds the current span and makes ids, without OpenTelemetry. Children load it as they start."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

inherited_span: ContextVar[Any] = ContextVar("agtrace_span", default=None)
"""The span that was current where this thread's work was handed over."""

NO_SPAN_YET = object()
"""This stands for the parent of a call whose span is not to be written when the call ends."""


def current_span() -> Any:
    """Return the context of the innermost span, which may be one of the program's own, or None."""
    trace = sys.modules.get("opentelemetry.trace")
    if hasattr(trace, "get_current_span"):
        context = trace.get_current_span().get_span_context()  # type: ignore[union-attr]
        if context.is_valid:
            return context
    return inherited_span.get()


def new_id(size: int = 8) -> str:
    """Return a random id. Drawing it from `random` would shift a seeded program's numbers, and repeat ids."""
    return os.urandom(size).hex()
