import json
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from agtrace.otel.spans import read_spans
from tests.conftest import skip_outside_ci
from tests.recorder.programs import program
from tests.recorder.upstream import question


@pytest.fixture
def write(tmp_path, upstream, store):
    return lambda body, **options: program(tmp_path, upstream, body, **options)


def texts(store, name="run"):
    return [json.loads(e.request_body)["messages"][0]["content"] for e in store.open(name).exchanges()]


def test_record_replay_and_diff_a_program(agtrace, write, upstream):
    command = write("print(ask(sys.stdin.read()))")
    recorded = agtrace("record", "--name", "before", "--", *command, input="Peru?")
    assert (recorded.returncode, recorded.stdout) == (0, "answer 1 to Peru?\n"), recorded.stderr
    with upstream.untouched():
        replayed = agtrace("replay", "before", "--", *command, input="Peru?")
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr
    agtrace("record", "--name", "after", "--", *command, input="And what is the capital of Chile?")
    assert json.loads(agtrace("diff", "after", "before", "--json").stdout)["a"]["calls"] == 1


def test_the_exit_status_passes_through_and_the_run_is_incomplete(agtrace, write, store):
    command = write("ask('a'); sys.exit(7)")
    assert agtrace("record", "--name", "run", "--", *command).returncode == 7
    assert not store.open("run").complete
    assert agtrace("replay", "run", "--", *command).returncode == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_agtrace_reaches_the_program(number, write, tmp_path):
    command = write(f"""
        import signal, time
        signal.signal({number.value}, lambda *_: sys.exit(9))
        print(ask('a'), flush=True)
        time.sleep(60)
    """)
    wrapped = [sys.executable, "-m", "agtrace", "record", "--name", "run", "--", *command]
    with subprocess.Popen(wrapped, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait() == 9


def test_a_swallowed_miss_still_exits_1_and_names_the_mask(agtrace, write, store):
    command = write("""
        try:
            ask(f"Today is {sys.argv[1]}. Plan my day.")
        except Exception:
            pass
    """)
    agtrace("record", "--name", "run", "--", *command, "2027-01-02")
    missed = agtrace("replay", "run", "--", *command, "2027-03-04")
    assert missed.returncode == 1
    assert "$.messages[0].content" in missed.stderr
    mask = missed.stderr.partition("--mask '")[2].partition("'")[0]
    assert agtrace("replay", "run", "--mask", mask, "--", *command, "2027-03-04").returncode == 0
    assert store.open("run").manifest.masks == [mask]
    assert agtrace("replay", "run", "--", *command, "2028-05-06").returncode == 0


def test_replay_alone_prints_the_command_and_runs_nothing(agtrace, write, tmp_path):
    command = write("ask('a'); open('ran', 'w')")
    agtrace("record", "--name", "run", "--", *command, "two words", "--api-key", "q7Zk2Vx9Lm4Tb8Rw3Hc6")
    (tmp_path / "ran").unlink()
    shown = agtrace("replay", "run")
    assert shown.stdout.endswith("agent.py 'two words' --api-key agtrace-redacted\n")
    assert not (tmp_path / "ran").exists()


def test_replay_restores_the_hash_seed_and_hands_out_only_dummy_keys(agtrace, write):
    command = write("ask(str(list({'a', 'b', 'c', 'd', 'e', 'f'}))); print(os.environ['OPENAI_API_KEY'])")
    agtrace(
        "record",
        "--name",
        "run",
        "--",
        *command,
        env={"PYTHONHASHSEED": "42", "OPENAI_API_KEY": "sk-0123456789"},
    )
    for env in ({}, {"PYTHONHASHSEED": "7", "OPENAI_API_KEY": "sk-0123456789"}):
        replayed = agtrace("replay", "run", "--", *command, env=env)
        assert (replayed.returncode, replayed.stdout) == (0, "agtrace-redacted\n")


@pytest.mark.parametrize("again", [["record", "--name", "run"], ["replay", "run", "--resume"]])
def test_a_crashed_run_costs_only_its_remaining_steps(again, agtrace, write, upstream, store):
    command = write("""
        answer = ""
        for step in range(200):
            if step == 150 and os.environ.get("CRASH"):
                os._exit(3)
            answer = ask(f"{step} after {answer[:10]}")
    """)
    agtrace("record", "--name", "run", "--", *command, env={"CRASH": "1"})
    assert agtrace(*again, "--", *command).returncode == 0
    assert len(upstream.seen) == len(texts(store)) == 200
    assert store.open("run").complete
    assert agtrace("replay", "run", "--", *command).returncode == 0


def test_a_finished_run_is_not_changed_by_recording_an_edited_program(agtrace, write, upstream, store):
    command = write("ask('old')")
    agtrace("record", "--name", "run", "--", *command)
    before = {path: path.read_bytes() for path in (store.root / "run").iterdir()}
    with upstream.untouched():
        assert agtrace("record", "--name", "run", "--", *command).returncode == 0
        other = agtrace("record", "--name", "run", "--", *command, "--flag")
        edited = agtrace("record", "--name", "run", "--", *write("ask('new')"))
    assert (other.returncode, edited.returncode) == (2, 1)
    assert "--force" in other.stderr
    assert "--force" in edited.stderr
    assert {path: path.read_bytes() for path in (store.root / "run").iterdir()} == before

    assert agtrace("record", "--name", "run", "--resume", "--", *command).returncode == 0
    assert texts(store) == ["new"]
    assert (store.root / "run/0001.yaml").read_bytes() == before[store.root / "run/0001.yaml"]


def test_force_swaps_only_once_the_new_run_is_whole(agtrace, write, upstream, store):
    agtrace("record", "--name", "run", "--", *write("ask('old')"))
    assert (
        agtrace("record", "--name", "run", "--force", "--", *write("ask('new'); sys.exit(1)")).returncode == 1
    )
    assert (texts(store), store.open("run").complete) == (["old"], True)
    assert (
        agtrace("record", "--name", "run", "--force", "--", *write("ask('new'); ask('more')")).returncode == 0
    )
    assert texts(store) == ["new", "more"]
    assert len(upstream.seen) == 3


def test_a_recording_without_a_model_call_fails_and_leaves_no_run(agtrace, store):
    result = agtrace("record", "--name", "run", "--", sys.executable, "-c", "print('hi')")
    assert (result.returncode, result.stdout) == (1, "hi\n")
    assert "No model call was recorded" in result.stderr
    assert store.names() == []


def test_a_recording_of_an_unread_api_names_that_as_the_cause(agtrace, write, upstream):
    upstream.routes["/v3/ask"] = lambda handler, seen: handler.reply({"usage": {"input_tokens": 5}})
    command = write(f"httpx2.post('{upstream.url}/v3/ask', json={{'model': 'gpt-4o', 'prompt': 'hi'}})")
    assert "does not read the API of POST" in agtrace("record", "--name", "run", "--", *command).stderr


def test_a_command_that_does_not_exist_is_one_clear_message(agtrace):
    result = agtrace("record", "--name", "run", "--", "no-such-program")
    assert (result.returncode, result.stderr) == (
        2,
        "agtrace: Cannot run 'no-such-program': No such file or directory.\n",
    )


def plain_request(upstream):
    body = json.dumps(question("a")).encode()
    return f"import urllib.request as r; r.urlopen({upstream.chat_url!r}, {body!r})"


def test_python_that_skips_start_up_hooks_never_goes_live(agtrace, write, upstream):
    agtrace("record", "--name", "run", "--", *write("ask('a')"))
    with upstream.untouched():
        for action in (["replay", "run"], ["record", "--name", "other"]):
            refused = agtrace(*action, "--", sys.executable, "-S", "-c", plain_request(upstream))
            assert (refused.returncode, "python -S" in refused.stderr) == (2, True)


@pytest.mark.parametrize("launcher", ["-m", "pytest", "sh", "uv", "-I", "own PYTHONPATH"])
def test_any_way_of_starting_python_is_captured(launcher, agtrace, write, store):
    write("def test_it(): ask('a')\nif __name__ == '__main__': test_it()")
    if launcher == "uv" and not shutil.which("uv"):
        skip_outside_ci("needs uv")
    command = {
        "-m": [sys.executable, "-m", "agent"],
        "pytest": [sys.executable, "-m", "pytest", "-q", "agent.py"],
        "sh": ["sh", "-c", f"{shlex.quote(sys.executable)} agent.py"],
        "-I": [sys.executable, "-I", "agent.py"],
        "own PYTHONPATH": ["env", "PYTHONPATH=src", sys.executable, "agent.py"],
        "uv": ["uv", "run", "--offline", "--no-project", "--python", sys.executable, "agent.py"],
    }[launcher]
    for action in (["record", "--name", "run"], ["replay", "run"]):
        result = agtrace(*action, "--", *command)
        assert result.returncode == 0, result.stderr
    assert texts(store) == ["a"]


def test_a_shadowed_sitecustomize_still_runs(agtrace, write, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("theirs = True")
    command = write("import sitecustomize; ask('a'); print(sitecustomize.theirs)")
    assert (
        agtrace("record", "--name", "run", "--", *command, env={"PYTHONPATH": str(tmp_path / "site")}).stdout
        == "True\n"
    )


def test_a_child_that_makes_no_request_loads_nothing_heavy(agtrace):
    code = "import sys; print(*sys.modules)"
    loaded = set(agtrace("record", "--name", "run", "--", sys.executable, "-c", code).stdout.split())
    assert "agtrace.intercept.hooks" in loaded
    assert not loaded & {"orjson", "vcr", "opentelemetry", "dataclasses", "agtrace.recorder.session"}


def test_model_calls_nest_under_the_programs_own_spans(agtrace, write, store):
    command = write("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        ask("outside")
        provider, theirs = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(theirs))
        trace.set_tracer_provider(provider)
        with trace.get_tracer("app").start_as_current_span("step") as span:
            ask("inside")
        assert trace.get_tracer_provider() is provider and len(theirs.get_finished_spans()) == 1
        print(f"{span.get_span_context().span_id:016x}")
    """)
    their_span = agtrace("record", "--name", "run", "--", *command).stdout.strip()
    root, outside, inside = sorted(read_spans(store.open("run")), key=lambda span: span.started)
    assert (root.name, outside.name) == ("invoke_workflow run", "chat gpt-4o-mini")
    assert (outside.parent_id, inside.parent_id) == (root.span_id, their_span)
    assert inside.attributes["gen_ai.usage.input_tokens"] == 10
    assert [path.name for path in (store.root / "run").glob("spans*")] == ["spans.jsonl"]


def test_drift_saves_todays_requests_without_a_call(agtrace, write, upstream, store):
    agtrace("record", "--name", "run", "--", *write("print(ask('Peru?'))"))
    with upstream.untouched():
        command = write("print(ask('Think hard, and step by step. Peru?'))")
        drifted = agtrace("replay", "run", "--drift", "new", "--", *command)
    assert (drifted.returncode, drifted.stdout) == (0, "answer 1 to Peru?\n"), drifted.stderr
    assert (texts(store, "new"), store.open("new").replies) == (
        ["Think hard, and step by step. Peru?"],
        "drift",
    )
    found = json.loads(agtrace("diff", "new", "run", "--json").stdout)
    assert found["a"]["input_tokens"] - found["b"]["input_tokens"] == 7
    assert agtrace("replay", "run", "--drift", "run", "--force", "--", *command).returncode == 2


def test_forking_after_a_call_and_a_first_thread_pool_does_not_hang(agtrace, write):
    command = write("""
        import asyncio, multiprocessing
        ask("a")
        asyncio.run(asyncio.to_thread(int))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(abs, [-1]))
    """)
    assert agtrace("record", "--name", "run", "--", *command, timeout=120).stdout == "[1]\n"


def test_a_forked_job_finds_agtrace_loaded_although_its_parent_made_no_call(agtrace, write):
    command = write("""
        import multiprocessing
        def job(text):
            before = set(sys.modules)
            answer = ask(text)
            print(answer, [name for name in set(sys.modules) - before if name.startswith("agtrace.re")])
        for text in "ab":
            process = multiprocessing.get_context("fork").Process(target=job, args=[text + sys.argv[-1]])
            process.start()
            process.join()
    """)
    for arguments, ending in (
        (["record", "--name", "run"], " is the letter?"),
        (["replay", "run"], " is the letter?"),
        (["replay", "run", "--drift", "new"], " is the letter? Be brief."),
    ):
        result = agtrace(*arguments, "--", *command, ending, timeout=120)
        expected = "answer 1 to a is the letter? []\nanswer 2 to b is the letter? []\n"
        assert (result.returncode, result.stdout) == (0, expected), result.stderr


def test_a_program_may_use_stock_vcrpy_itself(agtrace, write, upstream):
    command = write(f"""
        import requests, vcr
        requests.get({upstream.url!r})
        with vcr.use_cassette("own.yaml"):
            print(requests.get({upstream.url!r}).json())
        ask("a")
    """)
    assert agtrace("record", "--name", "run", "--", *command, timeout=120).stdout == "{'text': 'answer 2'}\n"


def test_a_command_that_fails_early_is_not_blamed_on_capture(agtrace):
    result = agtrace("record", "--name", "run", "--", sys.executable, "no_such_file.py")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (
        2,
        "agtrace: It failed before any model call.",
    )


def test_a_forgotten_double_dash_is_named(agtrace):
    assert "A command goes after `--`" in agtrace("replay", "run", "python", "agent.py").stderr
