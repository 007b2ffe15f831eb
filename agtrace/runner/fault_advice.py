"""This module says which option or variable of `record` to change after a fatal fault."""

from agtrace.adapters.protocol import Adapter, ApiName
from agtrace.recorder.faults import Fault
from agtrace.runner.model import Model
from agtrace.runner.model_providers import API_TITLES, OPENAI, key_owner, maker_of


def explained(fault: Fault, adapter: Adapter, model: Model) -> str:
    """Return a fatal fault's message, with what the user can do about it."""
    call = fault.call
    if not call or not (api := next((known for known in API_TITLES if known == call.api), None)):
        return fault.message
    if not model.endpoint:
        return f"{fault.problem} It tells samples apart by key, so give each client `endpoint.api_key`."
    if fault.suspect == "key":
        return f"{fault.message} Check {' or '.join(key_owner(api, call.exchange.url).key_variables)}."
    return f"{fault.problem} {_other_api(api, adapter, model)}"


def _other_api(api: ApiName, adapter: Adapter, model: Model) -> str:
    if api == "chat":
        other = (maker_of(model.name) or OPENAI).apis[-1]
        return (
            "Check the model and the base URL, which for most servers ends in /v1. "
            f"If the server has {API_TITLES[other]} and not {API_TITLES[api]}, use `--api {other}`."
        )
    lacking = f"The server seems to lack the {API_TITLES[api]} API."
    if api != model.api or "chat" not in adapter.apis:
        return (
            f"{lacking} This adapter cannot follow `--api chat`: check the base URL, or use another server."
        )
    where = "" if api in OPENAI.apis else f" --base-url {model.public_url}/v1"
    return f"{lacking} If it has Chat Completions, use `--api chat{where}`. If not, check the base URL."
