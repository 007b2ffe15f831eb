"""The scripted model as a stand-in for a paid endpoint, which keeps its requests and can be made to fail."""

import json
import threading

from agtrace.billing.tokens.counting import count_calls
from agtrace.cassettes.exchange import Exchange
from agtrace.providers.registry import api_of
from agtrace.runner.model_providers import provider_of
from agtrace.runner.scripted.server import ScriptedModel
from agtrace.task_support.protocol import Script

KEY = "sk-canary-7f3a9c1e5b2d4086"
MODEL = "gpt-4.1-2025-04-14"


class PaidModel(ScriptedModel):
    def __init__(self, script=None):
        super().__init__(lambda key: self.script)
        self.script = script or Script("Paris")
        self.interfere = lambda number, request: None
        """Given each request and its number from 1. What it returns is sent in place of the reply."""
        self.requests, self.keys, self.calls, self.answered = [], [], [], []
        self._lock = threading.Lock()

    @property
    def options(self):
        return "--model", MODEL, "--base-url", self.base_url

    def options_for(self, api):
        return "--api", api, "--model", provider_of(api).scripted_name, "--base-url", self.url_for(api)

    def respond(self, path, key, body):
        if not api_of("POST", path):  # such as CrewAI's requests for a count of tokens
            return super().respond(path, key, body)
        request = json.loads(body)
        with self._lock:
            self.requests.append(request)
            self.keys.append(key)
            self.calls += count_calls([Exchange("POST", f"http://127.0.0.1{path}", {}, body)])
            number = len(self.requests)
        if response := self.interfere(number, request):
            return response
        self.answered.append(request)
        return super().respond(path, key, body)


def write_questions(folder, count):
    path = folder / "questions.jsonl"
    rows = ({"input": f"Question {number}?", "target": "Paris"} for number in range(1, count + 1))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path
