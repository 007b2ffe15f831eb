"""An agent that returns a tool's output in place of an answer is not shown as a saving."""

HASTY = """\
import json
from agtrace.adapters.protocol import Adapter
from agtrace.adapters.tool_use import first_request

def run(job, endpoint):
    import httpx2

    headers = {"Authorization": f"Bearer {endpoint.api_key}"}
    request = first_request(job, endpoint.model)
    reply = httpx2.post(f"{endpoint.base_url}/chat/completions", json=request, headers=headers).json()
    [call] = reply["choices"][0]["message"]["tool_calls"]
    return job.tools[0](**json.loads(call["function"]["arguments"]))

ADAPTER = Adapter(run)
"""


def test_the_table_says_that_it_skipped_the_answer_call(agtrace, tmp_path):
    (tmp_path / "hasty.py").write_text(HASTY)
    result = agtrace("record", "base", "hasty.py")
    rows = " ".join(line for line in result.stdout.splitlines() if line.startswith("hasty "))
    assert result.returncode == 0, result.stderr
    assert "skipped the answer call" in rows
