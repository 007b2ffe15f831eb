"""Running an adapter in this process, over loopback HTTP."""

import dataclasses
import inspect
import os

from agtrace.adapters.protocol import Endpoint
from agtrace.adapters.registry import adapter_names, get_adapter
from agtrace.adapters.support import FrameworkSupport
from agtrace.runner.model_providers import provider_of
from agtrace.runner.solver import as_json
from agtrace.task_registry import get_task
from tests.conftest import skip_outside_ci
from tests.runner.paid_model import KEY, PaidModel


def installed_frameworks():
    return [
        name for name in adapter_names() if not FrameworkSupport(name, get_adapter(name)).missing_packages()
    ]


def ask(framework, model, job, name=None, api=None):
    """The framework's answer, on its default API unless `api` names another."""
    adapter = get_adapter(framework)
    os.environ.update(adapter.environment)
    api = api or adapter.apis[0]
    if missing := FrameworkSupport(framework, adapter).missing_packages(api):
        skip_outside_ci(f"{missing[0]} is not installed")
    endpoint = Endpoint(name or provider_of(api).scripted_name, model.url_for(api), KEY, api)
    return as_json(adapter.answer(job, endpoint))


def solve(framework, task_name, api=None, **changes):
    """The score of the task's first sample, and the model that saw its requests."""
    task = get_task(task_name)
    options = {option.name.replace("-", "_"): option.default for option in task.options}
    sample = task.samples(options, scripted=True)[0]
    with PaidModel() as model:

        def scripted(job):
            model.script = task.script(sample, job)
            for tool in job.tools:
                tool.__doc__ = inspect.getdoc(tool)
            return ask(framework, model, dataclasses.replace(job, **changes), api=api)

        answer = task.solve(sample, scripted)
    return task.scorer(options)(sample, answer).values[task.headline], model


def input_tokens(framework, task_name, api=None):
    score, model = solve(framework, task_name, api)
    assert score == 1
    return sum(call.counted_input_tokens for call in model.calls)
