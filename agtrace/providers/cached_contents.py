"""This module gives a Gemini call the content that an earlier request stored in the provider's cache."""

import re

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.json_values import obj, parse, string
from agtrace.providers.apis import gemini
from agtrace.providers.call import Call
from agtrace.providers.prompt import Prompt

_CREATION = re.compile(r"[^?#]*/cachedContents/?($|[?#])")


class CachedContents:
    """CachedContents remembers what each `cachedContents` request stored, by the name that it was given."""

    def __init__(self) -> None:
        self._by_name: dict[str, Prompt] = {}

    def note(self, exchange: Exchange) -> None:
        """Remember the content of this exchange, if it stored any."""
        is_creation = exchange.method == "POST" and not exchange.failed and _CREATION.match(exchange.url)
        if is_creation and (name := string(obj(parse(exchange.response_body)).get("name"))):
            self._by_name[name] = gemini.read_prompt(obj(parse(exchange.request_body)))

    def complete(self, call: Call) -> None:
        """Put the content that the call names at the start of its prompt, if that content is known."""
        if not self._by_name or not (stored := self._by_name.get(call.prompt.cache_options.stored_content)):
            return
        prompt = call.prompt
        prompt.instructions, prompt.tools = stored.instructions, stored.tools
        prompt.builtin_tools, prompt.partial = stored.builtin_tools, False
        own_blocks = sum(len(message.blocks) for message in prompt.messages)
        prompt.cache_options = prompt.cache_options._replace(blocks_after_stored=own_blocks)
        prompt.messages[:0] = stored.messages
