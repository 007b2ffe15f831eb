"""This module gives each call in an Anthropic message thread the system prompt and tools that it inherits."""

from agtrace.cassettes.json_values import Json, obj, string
from agtrace.providers.call import Call

_INHERITED = ("system", "tools", "mcp_servers")


class Threads:
    """Threads remembers what opened each thread, since later requests send only new messages."""

    def __init__(self) -> None:
        self._by_reply: dict[str, Json] = {}

    def complete(self, call: Call) -> None:
        """Add to the call's `request` what its thread keeps. Call this before its prompt is read."""
        if call.api != "anthropic" or not (thread := obj(call.rare_field("thread"))):
            return
        call.request = self._by_reply.get(string(thread.get("previous_message_id")), {}) | call.request
        if call.reply.id:
            self._by_reply[call.reply.id] = {
                key: call.request[key] for key in _INHERITED if key in call.request
            }
