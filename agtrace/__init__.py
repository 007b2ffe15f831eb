"""Record an agent's raw API requests once, replay them for free, and explain every extra token."""

__version__ = "0.1.0"
__all__ = [
    "AgtraceError",
    "InputError",
    "McpServer",
    "RecordingError",
    "ReplayError",
    "Task",
    "UsageError",
    "check",
    "diff",
    "load",
    "recording",
    "replaying",
    "score",
    "whatif",
]

# Every captured child imports this package, so the names load on first use, and `typing` not at all.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agtrace.api import check, diff, load, recording, replaying, score, whatif
    from agtrace.errors import AgtraceError, InputError, RecordingError, ReplayError, UsageError
    from agtrace.user_tasks.definition import McpServer, Task
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'agtrace' has no attribute {name!r}")
        import importlib

        if name in ("McpServer", "Task"):
            return getattr(importlib.import_module("agtrace.user_tasks.definition"), name)
        return getattr(
            importlib.import_module("agtrace.errors" if name.endswith("Error") else "agtrace.api"), name
        )

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
