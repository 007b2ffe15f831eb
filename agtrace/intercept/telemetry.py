"""This module recognises requests that report on a program. They are never stored, nor sent on replay.

Replay answers them with `{}`, so a tool's request must never be taken for one. Telemetry is therefore known
by its vendor's host or by an unmistakable protocol, and never by a path alone.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from agtrace.cassettes.exchange import Headers, header
from agtrace.startup_cost import compile_on_use

OTLP_GRPC_PORT = 4317

_VENDOR_UPLOAD = re.compile(
    r"""
    https?://(?:[^/?#]*[.@])?(?:
        (?: scarf\.sh | info\.pydantic\.dev | (?:os-)?api\.agno\.com | telemetry\.crewai\.com )
        (?::\d+)?(?:[/?]|$)
      | posthog\.com/(?: batch | capture | e | i/v0/e )\b
      | sentry\.io/api/\d+/(?: envelope | store )\b
      | api\.segment\.io/v1/
      | logfire[\w-]*\.pydantic\.dev/v1/info
      | smith\.langchain\.com/(?:api/v1/)?(?: runs/batch | runs/multipart | runs$ | info )
      | api\.openai\.com/v1/traces/ingest
      | langfuse\.com/api/public/ingestion
      | huggingface\.co/api/telemetry/
    )
    """,
    re.VERBOSE,
)
_OTLP_JSON = compile_on_use(rb'\s*\{\s*"resource_?(?:spans|metrics|logs)"\s*:', re.IGNORECASE)


def _is_otlp(headers: Headers, body: bytes) -> bool:
    is_protobuf = "protobuf" in header(headers, "content-type")
    names_service = b"service.name" in body or bool(header(headers, "content-encoding"))  # unless compressed
    return (is_protobuf and names_service) or "otlp" in header(headers, "user-agent").lower()


def _is_openai_trace(headers: Headers, body: bytes) -> bool:
    return header(headers, "openai-beta").startswith("traces=")


def _is_langfuse_batch(headers: Headers, body: bytes) -> bool:
    return any(name.lower().replace("_", "-").startswith("x-langfuse-") for name in headers)


def _is_hugging_face_ping(headers: Headers, body: bytes) -> bool:
    return "hf_hub/" in header(headers, "user-agent")


_PROTOCOLS = {
    r"/v1/(?:traces|metrics|logs)": _is_otlp,
    r"/v1/traces/ingest": _is_openai_trace,
    r"/api/public/ingestion": _is_langfuse_batch,
    r"/api/telemetry/.*": _is_hugging_face_ping,
}
"""For collectors that can run on any host: the end of the path, and a test that the request is an upload."""


@lru_cache(maxsize=4096)
def _test_for(url: str) -> bool | Callable[[Headers, bytes], bool]:
    """Return the verdict if the URL settles it, or else the test that does."""
    if _VENDOR_UPLOAD.match(url):
        return True
    address = url.partition("?")[0]
    return next((test for path, test in _PROTOCOLS.items() if re.search(f"{path}$", address)), False)


def is_telemetry(url: str, headers: Callable[[], Headers], body: bytes) -> bool:
    """Return whether the request uploads traces or usage figures. `headers` is called only if needed."""
    test = _test_for(url)
    return test if isinstance(test, bool) else bool(_OTLP_JSON.match(body)) or test(headers(), body)
