"""Runs a command against a loopback model that plays its part in examples/my_agent.py."""

import os
import subprocess
import sys

from agtrace.runner.scripted.server import ScriptedModel
from agtrace.task_support.protocol import Script

with ScriptedModel(lambda key: Script("Yes, we have four.", [("stock", {"item": "kettle"})])) as model:
    environment = os.environ | {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "unused"}
    sys.exit(subprocess.call(sys.argv[1:], env=environment))
