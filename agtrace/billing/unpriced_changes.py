"""This module finds the changes in a drifted request that neither a count nor the recorded bill can price."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.json_values import compact
from agtrace.providers.prompt import Media, ToolResult, Unseen

_LONGEST_ADDRESS = 2048
_EFFORTS: tuple[object, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class UnpricedChanges(NamedTuple):
    """UnpricedChanges are those of a request whose effect only a real bill can show."""

    settings: tuple[str, ...] = ()
    """The name of each setting or tool by which the server may now read or write another amount."""
    may_reason_more: bool = False


NO_UNPRICED_CHANGES = UnpricedChanges()


def unpriced_changes(call: CountedCall, recorded: CountedCall) -> UnpricedChanges:
    """Return those changes from the recorded request to the new one. Removing a tool is none of them."""
    new, old = (one.prompt.server_settings | {"n": one.settings.get("n")} for one in (call, recorded))
    changed = (name for name in new if compact(new[name] or None) != compact(old.get(name) or None))
    return UnpricedChanges(tuple(changed), _may_reason_more(call, recorded))


def is_covered_by(call: CountedCall, recorded: CountedCall) -> bool:
    """Return whether all that cannot be counted in `call` was in the recorded request too, and so billed."""
    return (
        call.uses_stored_content <= recorded.uses_stored_content
        and set(call.prompt.builtin_tools) <= set(recorded.prompt.builtin_tools)
        and unseen_pieces(call) <= unseen_pieces(recorded)
        and (not call.guessed or Counter(_unsized(call)) <= Counter(_unsized(recorded)))
    )


def _may_reason_more(call: CountedCall, recorded: CountedCall) -> bool:
    """Return whether a changed setting may have the model think for longer than it did for this reply."""

    def is_raised(new: object, old: object) -> bool:
        if new in _EFFORTS and old in _EFFORTS:
            return _EFFORTS.index(new) > _EFFORTS.index(old)
        if type(new) is int and type(old) is int and min(new, old) >= 0:  # Gemini's -1 is no limit
            return new > old
        return new != old and new not in ("none", "disabled", 0)

    return any(
        is_raised(call.settings.get(name), recorded.settings.get(name))
        for name in ("reasoning_effort", "thinking")
    )


def _unsized(call: CountedCall) -> Iterator[object]:
    """Yield, for each sound, video, file and hidden part, what must stay the same for its size to do so."""
    outer = [block for message in call.prompt.messages for block in message.blocks]
    inner = (part for block in outer if type(block) is ToolResult for part in block.content)
    for block in (*outer, *inner):
        if type(block) is Unseen:
            yield block
        elif type(block) is Media and block.kind != "image":
            # A new signature on an address, or a new date inside a file, changes no size.
            is_address = len(block.data) < _LONGEST_ADDRESS and not block.data.startswith("data:")
            yield block._replace(
                data=block.data.partition("?")[0] if is_address else f"{len(block.data):.1e}"
            )


def unseen_pieces(call: CountedCall) -> int:
    """Return how many files and hidden results the prompt has. Their sizes are only guessed."""
    return sum(call.pieces[index].kind != "thinking" for index in call.guessed)
