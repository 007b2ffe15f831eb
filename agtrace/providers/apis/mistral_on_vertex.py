"""This module reads Mistral's models on Vertex AI, which take Chat and Completions bodies at another path."""

from agtrace.cassettes.json_values import Json
from agtrace.providers.api import Api
from agtrace.providers.apis import chat, completions
from agtrace.providers.prompt import Prompt


def read_prompt(request: Json) -> Prompt:
    """Return what the request gives the model: messages, or code to fill in."""
    return completions.read_prompt(request) if "prompt" in request else chat.read_prompt(request)


API = Api(
    "chat",
    r"/publishers/mistralai/models/(?![^/]*ocr)([^/:]+):(?:streamR|r)awPredict",
    "gcp.vertex_ai",
    read_prompt,
    chat.read_reply,
)
