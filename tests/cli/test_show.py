import json
import os
import re
import subprocess
import sys

import pytest

from agtrace.cassettes.exchange import Exchange
from tests.explain.commands import invoker, prose, three_frameworks
from tests.explain.runs import QUESTION, chat, count, program_run, search, system, user, write_cassette


@pytest.fixture
def invoke(tmp_path):
    return invoker(three_frameworks(tmp_path))


def test_json_follows_the_contract(invoke, tmp_path):
    other = Exchange("GET", "https://example.com/", {}, b"", 200)
    exchanges = [
        other,
        chat(status=429),
        chat(user(QUESTION), extra=4, cached=2),
        chat(user("Hi"), usage=False),
    ]
    path = write_cassette(tmp_path / "theirs.yaml", exchanges).path
    theirs, heavy = json.loads(invoke("show", path, "heavy", "--json"))["runs"]
    assert (theirs["name"], theirs["complete"], heavy["name"], len(heavy["calls"])) == (
        str(path),
        True,
        "heavy",
        2,
    )
    billed, counted = theirs["calls"]
    assert billed.items() >= {"file": str(path), "index": 2, "api": "chat", "model": "gpt-4.1"}.items()
    assert (
        billed["usage"].items()
        >= {
            "input_tokens": count(QUESTION) + 11,
            "output_tokens": 10,
            "cache_read_tokens": 2,
            "cache_write_tokens": 0,
            "reasoning_tokens": 0,
        }.items()
    )
    assert billed["counted_input_tokens"] == count(QUESTION) + 7
    assert sum(part["tokens"] for part in billed["parts"]) == count(QUESTION) + 11
    assert counted["usage"] is None
    assert sum(part["tokens"] for part in counted["parts"]) == counted["counted_input_tokens"]
    assert [(failed["index"], failed["status"]) for failed in theirs["failed_attempts"]] == [(1, 429)]
    assert theirs["totals"]["other_traffic"] == 1


def test_a_damaged_cassette_leaves_no_half_document(invoke, tmp_path):
    path = write_cassette(tmp_path / "torn.yaml", search()).path
    path.write_bytes(path.read_bytes() + b"<<<<<<< HEAD\n")
    assert invoke("show", path, "--json", status=2).startswith("agtrace: ")


def test_a_short_run_opens_on_its_cost_and_still_shows_its_calls(invoke):
    screen = invoke("show", "heavy")
    assert re.fullmatch(r"\$\S+ for 2 calls to gpt-4.1 \(scripted, not billed\)", screen.splitlines()[1])
    for expected in ("Call 2 chat, gpt-4.1", "instructions framework Rule 0", "frame/prompt.yaml:2"):
        assert expected in prose(screen)


def test_several_agents_each_get_their_totals(invoke, tmp_path):
    prompts = [
        f"It is 10:0{n}.\nYou are the {role}." for n, role in enumerate(["writer", "critic", "writer"])
    ]
    sources = {prompt: [(prompt, None, "team.py", 7 + ("critic" in prompt))] for prompt in prompts}
    program_run(tmp_path, "team", [chat(system(prompt), user(QUESTION)) for prompt in prompts], sources)
    sizes = [
        call["input_tokens"] for call in json.loads(invoke("show", "team", "--json"))["runs"][0]["calls"]
    ]
    agents = re.findall(r"(\d+) (writer|critic): (\d) calls? (\S+)", prose(invoke("show", "team")))
    assert agents == [
        (str(sizes[0] + sizes[2]), "writer", "2", "team.py:7"),
        (str(sizes[1]), "critic", "1", "team.py:8"),
    ]
    assert "By agent" not in invoke("show", "heavy")


def test_several_runs_end_with_the_table_that_compares_them(invoke):
    assert "heavy 1 ok hidden instructions (+600)" in prose(invoke("show", "plain", "heavy"))


def test_a_setting_nested_past_the_limit_is_refused(invoke, tmp_path):
    path = write_cassette(tmp_path / "deep.yaml", [chat(stop=json.loads("[" * 250 + "1" + "]" * 250))]).path
    assert "has a setting nested past" in invoke("show", path, "--json", status=2)


def test_raw_prints_the_exact_request_of_the_call_asked_for(invoke):
    first, second = (exchange.request_body.decode() for exchange in search())
    lines = invoke("show", "plain", "--raw", "--call", "2").splitlines()
    assert second in lines and first not in lines
    assert json.loads(invoke("show", "plain", "--raw", "--json"))["runs"][0]["calls"][0]["request"] == first
    assert invoke("show", "plain", "--call", "3", status=2) == "agtrace: There is no call 3: plain has 2.\n"


@pytest.mark.parametrize("options", [[], ["--json"], ["--raw"]])
def test_a_closed_pipe_ends_the_command_quietly(tmp_path, options):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "agtrace", "show", write_cassette(tmp_path / "a.yaml", search()).path]
    with os.fdopen(writing) as pipe:
        assert subprocess.run([*command, *options], stdout=pipe, stderr=subprocess.PIPE).stderr == b""


def test_a_long_unfinished_run_says_what_is_not_shown(invoke, tmp_path):
    run = program_run(tmp_path, "long", [chat(user(f"Number {n}")) for n in range(9)], status="incomplete")
    run.appender("set-aside").append(b'{"file": "main.yaml", "index": 0}\n')
    screen = prose(invoke("show", "long"))
    for expected in ("At least $", "for 8 calls", "long is incomplete", "1 exchange set aside"):
        assert expected in screen
