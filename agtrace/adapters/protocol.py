"""This module says what an adapter is given and what it returns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agtrace.errors import AgtraceError

if TYPE_CHECKING:
    from pydantic import BaseModel

SAMPLING = ("temperature", "top_p", "max_tokens", "seed")

ApiName = Literal["chat", "responses", "anthropic", "gemini"]
"""The APIs that a framework can be asked to use, under the names that `providers` gives them."""

Feature = Literal[
    "tools", "history", "output_schema", "max_steps", "temperature", "top_p", "max_tokens", "seed"
]
"""What a job can ask for besides a prompt: a field of `Job`, or one of `SAMPLING`."""

MAX_STEPS = 20
"""The step limit of a job that sets none. It is the same for every framework, whatever its own default."""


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
    """How often the agent may ask the model. None means `MAX_STEPS`."""
    revision: int | None = None
    """On replay, the `Adapter.revision` that made the recording. None means today's."""

    @property
    def step_limit(self) -> int:
        """Return how often the agent may ask the model. With no answer by then, raise `StepLimitError`."""
        return self.max_steps or MAX_STEPS

    def needs(self, feature: Feature) -> bool:
        """Return whether the job asks for a feature."""
        return feature in self.sampling if feature in SAMPLING else bool(getattr(self, feature))

    def turns(self) -> list[dict[str, Any]]:
        """Return the history and the prompt, as the `role` and `content` pairs that most frameworks take."""
        turns = [*self.history, Turn("user", self.prompt)]
        return [{"role": turn.role, "content": turn.text} for turn in turns]

    def sampling_as(self, **names: str | None) -> dict[str, Any]:
        """Return the sampling settings under a framework's own names. None marks one that it cannot send."""
        settings = {}
        for name, value in self.sampling.items():
            if (own_name := names.get(name, name)) is None:
                raise UnsupportedError(f"it cannot send `{name}` on this API")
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


class StepLimitError(RuntimeError):
    """The agent asked the model as often as the job allows, and has no answer."""

    def __init__(self, message: str = "no answer within the step limit") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Limitation:
    """A Limitation is a feature that a framework lacks. A job that needs it usually ends as unsupported."""

    feature: Feature
    reason: str
    """What the user is told, such as "it takes no schema for its final answer"."""
    apis: Sequence[ApiName] = ()
    """The APIs on which it is lacking. Empty means all."""
    error: str = ""
    """If only some models or jobs are affected, a pattern for the error with which the framework refuses."""
    dropped: bool = False
    """Whether the framework takes the setting and does not send it. The job then runs, and the run's requests
    show what was dropped."""


API_LIMITATIONS = (
    Limitation("seed", "the Responses API takes no seed", ["responses"]),
    Limitation("seed", "Anthropic's API takes no seed", ["anthropic"]),
    Limitation(
        "output_schema",
        "before Gemini 3, a request cannot have both tools and a schema for the answer",
        ["gemini"],
        error="Function calling with a response mime type",
    ),
)


@dataclass(frozen=True)
class Advice:
    """Advice is one tested way to make a framework send less. A diff shows it only where it applies."""

    text: str
    """What to do, as a whole sentence with any code in backticks."""
    kind: str
    """The kind of part that it shrinks, such as `instructions` or `tool_schema`."""
    removes: str
    """A few words of the text that it removes. It is shown only if a cause of that kind holds them."""
    saves: Mapping[ApiName, int]
    """The input tokens that it saved on each call of a test task, for each API on which it works."""


@dataclass(frozen=True)
class Adapter:
    """An Adapter runs jobs in one framework.

    Its module defines it as `ADAPTER`, and imports the framework only inside `run`.
    """

    run: Callable[[Job, Endpoint], Any]
    """Returns the final answer, or raises. Called from several threads at once."""
    advice: str | Sequence[Advice] = ""
    """How to shrink what the framework adds. A plain string is shown whenever its run is the larger."""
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
    api_modules: Mapping[ApiName, Sequence[str]] = field(default_factory=dict)
    """Imported like `modules`, only for these APIs."""
    limitations: Sequence[Limitation] | None = None
    """All that the framework cannot do, besides what an API lacks. None means that nobody has checked."""
    requirements: Sequence[str] = ()
    """What its own environment gets, for all its APIs, such as `crewai[anthropic]>=1.15`, its own first."""
    storage_variables: Sequence[str] = ()
    """The variables that say where the framework keeps its files. Each is set to a temporary folder.

    If there are any, then so is HOME while the framework is imported.
    """

    def packages_on(self, api: ApiName | None) -> list[str]:
        """Return the distributions that it needs on an API. With None, return only `packages`."""
        return [*self.packages, *(self.api_packages.get(api, ()) if api else ())]

    def limitations_on(self, api: ApiName) -> list[Limitation]:
        """Return what cannot be done on an API, whether the framework or the API itself lacks it."""
        declared = (*API_LIMITATIONS, *(self.limitations or ()))
        return [each for each in declared if api in each.apis or not each.apis]

    def answer(self, job: Job, endpoint: Endpoint) -> Any:
        """Return what `run` returns, or raise `UnsupportedError` if the job meets a limitation."""
        refused = (each for each in self.limitations_on(endpoint.api) if not each.dropped)
        relevant = [each for each in refused if job.needs(each.feature)]
        for limitation in relevant:
            if not limitation.error:
                raise UnsupportedError(limitation.reason)
        try:
            return self.run(job, endpoint)
        except Exception as error:
            for limitation in relevant:
                if re.search(limitation.error, str(error)):
                    raise UnsupportedError(limitation.reason) from error
            raise
