"""This module defines what each module in `apis/` supplies."""

from collections.abc import Callable
from dataclasses import dataclass

from agtrace.cassettes.json_values import Json
from agtrace.providers.prompt import Prompt
from agtrace.providers.reply import Reply


@dataclass(frozen=True, slots=True)
class Api:
    """An Api says how to recognise the calls of one HTTP API, and how to read them. No reader may raise."""

    name: str
    path: str
    """A pattern for the end of the URL's path. A group, if it has one, names the model."""
    provider: str
    """The `gen_ai.provider.name` to assume for a host that is not known."""
    read_prompt: Callable[[Json], Prompt]
    read_reply: Callable[[list[Json]], Reply]
    """Given the events of a stream, or a plain reply as the only event."""
    kept_turn: Callable[[Json, list[Json]], Prompt | None] | None = None
    """For an API whose server keeps the conversation: what a reply adds to it, given the request too."""
    fields: tuple[str, ...] = ()
    """For a path that other services use too: fields of a request, of which a model call has at least two."""
    messages_field: str = ""
    """The list in a request that holds the conversation. Give it if the messages can be read from any item
    on, so that those that were sent before need not be read again."""
    as_cleared: Callable[[Prompt, Json, list[Json]], Prompt] | None = None
    """For an API whose server may clear parts of a prompt: the rest, given the request and the reply too."""

    def prompt(self, request: Json) -> Prompt:
        """Return the request's prompt, with its cache marks lifted out of the blocks."""
        prompt = self.read_prompt(request)
        prompt.lift_marks()
        return prompt
