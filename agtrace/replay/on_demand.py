"""This module gives the providers' registry without importing it before it is used.

The readers of all the APIs are a third of what a replay would import, and one whose requests are the recorded
ones byte for byte reads no model call.
"""

from typing import TYPE_CHECKING

from agtrace.startup_cost import import_on_use

__all__ = ["registry"]

if TYPE_CHECKING:
    from agtrace.providers import registry
else:
    registry = import_on_use("agtrace.providers.registry")
