"""This module says what an adapter is given and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agtrace.errors import AgtraceError

if TYPE_CHECKING:
    from pydantic import BaseModel

SAMPLING = ("temperature", "top_p", "max_tokens", "seed")

ApiName = Literal["chat", "responses", "anthropic", "gemini"]
"""The APIs that a framework can be asked to use, under the names that `providers` gives them."""

MAX_STEPS = 20
"""For an agent that would otherwise go on for ever, or nearly, at the user's cost."""


@dataclass(frozen=True)
class Turn:
    """A Turn is one earlier message of a conversation."""

    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class Job:
    """A Job is one thing to ask of an agent."""

    prompt: str
    instructions: str | None = None
    history: Sequence[Turn] = ()
    tools: Sequence[Callable[..., str]] = ()
    """Plain functions with type hints and a Google-style docstring."""
    output_schema: "type[BaseModel] | None" = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Any of `SAMPLING`."""
    max_steps: int | None = None
    """How often the agent may ask the model. None leaves it to the framework."""
    revision: int | None = None
    """On replay, the `Adapter.revision` that made the recording. None means today's."""

    def turns(self) -> list[dict[str, Any]]:
        """Return the history and the prompt, as the `role` and `content` pairs that most frameworks take."""
        turns = [*self.history, Turn("user", self.prompt)]
        return [{"role": turn.role, "content": turn.text} for turn in turns]

    def sampling_as(self, **names: str | None) -> dict[str, Any]:
        """Return the sampling settings under a framework's own names. None marks one that it cannot send."""
        settings = {}
        for name, value in self.sampling.items():
            if (own_name := names.get(name, name)) is None:
                raise UnsupportedError(f"it cannot send `{name}` on its default API")
            settings[own_name] = value
        return settings


@dataclass(frozen=True)
class Endpoint:
    """An Endpoint is the model to ask, the server at which to ask it, and the API to speak."""

    model: str
    base_url: str
    """As the API maker's own SDK takes it: with `/v1` for OpenAI's two, and without a version otherwise."""
    api_key: str = field(repr=False)
    api: ApiName = "chat"
    """Always one of the adapter's `apis`."""


class UnsupportedError(AgtraceError):
    """The framework cannot do what the job asks."""


@dataclass(frozen=True)
class Adapter:
    """An Adapter runs jobs in one framework.

    Its module defines it as `ADAPTER`, and imports the framework only inside `run`.
    """

    run: Callable[[Job, Endpoint], Any]
    """Returns the final answer, or raises. Called from several threads at once."""
    advice: str = ""
    """One line on how to shrink or switch off what the framework adds."""
    packages: Sequence[str] = ()
    """The distributions that it needs, the framework's own first."""
    modules: Sequence[str] = ()
    """Imported before the first sample, so that imports are not timed and do not race between threads."""
    extra: str = ""
    """The extra of agtrace that installs them."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Set before the framework is imported, to switch its telemetry off."""
    tracers: Sequence[str] = ()
    """The names of the framework's own OpenTelemetry tracers. Their spans join the run's trace."""
    start_tracing: Callable[[], object] = lambda: None
    """Switches those on, if they are off by default. It must not change a request."""
    baseline: bool = False
    """Whether the others are measured against this one."""
    apis: Sequence[ApiName] = ("chat",)
    """The APIs that it can speak, the framework's default first."""
    api_packages: Mapping[ApiName, Sequence[str]] = field(default_factory=dict)
    """The distributions that it needs besides `packages`, only for these APIs."""
    own_environment: bool = False
    """Whether it is left out unless named, and then gets an environment of its own if it is not installed."""
    revision: int = 1
    """Raised when a change to the adapter changes its requests. A run stores it, and replays under it."""
