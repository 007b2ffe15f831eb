"""The process that workers are forked from imports this module, so that what they share is loaded once."""

import contextlib
import gc
import importlib
import tempfile
from pathlib import Path

from agtrace.runner.pool import leave_terminal

_SHARED = (
    "agtrace.runner.recording_job",
    "agtrace.runner.scripted.server",
    "agtrace.otel.tracing",
    "httpcore2",
    "openai.resources.chat.chat",
    "openai.resources.responses.responses",
)


def _load() -> None:
    from agtrace.billing.tokens import tokenizer
    from agtrace.blame.loaded import CodeNotes
    from agtrace.blame.search import place
    from agtrace.blame.texts import PromptText
    from agtrace.runner.model import SCRIPTED_NAME

    for name in _SHARED:
        importlib.import_module(name)
    tokenizer.count("the vocabulary", SCRIPTED_NAME)
    with tempfile.TemporaryDirectory(prefix="agtrace-") as scratch:  # fills blame's index of these modules
        CodeNotes(scratch).note()
        list(place([PromptText("user", "")], Path(scratch)))


leave_terminal()
gc.disable()  # loading makes many objects and little garbage
with contextlib.suppress(Exception):  # a worker meets the same fault, and can report it
    _load()
gc.freeze()
gc.enable()
