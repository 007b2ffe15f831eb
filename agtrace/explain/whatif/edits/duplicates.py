"""This module drops the second copy of any text that a request holds twice."""

from agtrace.billing.tokens.makers import typescript
from agtrace.explain.copies import (
    AS_ABOVE,
    MOST_SEARCHED_FOR,
    SHORTEST_COPY,
    content_of,
    described_in,
    held_once,
)
from agtrace.explain.whatif.blocks import PromptEdit, with_texts
from agtrace.memo import remembered
from agtrace.providers.call import Call
from agtrace.providers.prompt import Prompt


def drop_duplicates() -> PromptEdit:
    """Return an edit that keeps only the first copy of a text. The model's own turns are left alone."""
    once, content = remembered(held_once), remembered(content_of)

    def edit(prompt: Prompt, call: Call) -> Prompt:
        seen: set[str] = set()
        instructions: list[str] = []

        def first_copy(text: str, role: str) -> str:
            if role == "system" and prompt.tools:
                for description in described_in(text, tuple(map(typescript.declaration, prompt.tools))):
                    text = text.replace(description, "")
            if len(text) < SHORTEST_COPY or role == "assistant":
                return text
            if (key := content(text)) in seen:
                return AS_ABOVE
            seen.add(key)
            for earlier in instructions if role != "tool" else ():
                text = text.replace(earlier, AS_ABOVE)
            if role == "system" and len(text) >= SHORTEST_COPY and len(instructions) < MOST_SEARCHED_FOR:
                instructions.append(text)
            return once(text)

        return with_texts(prompt, first_copy)

    return edit
