import asyncio
import contextlib
import multiprocessing
import os
import shlex
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import httpx2
import pytest
import websockets.sync.client

import agtrace
from agtrace.recorder.environment import escapes_capture
from tests.conftest import run_agtrace
from tests.recorder.clients import ask
from tests.recorder.upstream import Upstream, question, serving


def raw_socket(upstream):
    socket.create_connection(upstream.server_address).close()


def asyncio_stream(upstream):
    asyncio.run(asyncio.open_connection(*upstream.server_address))


def websocket(upstream):
    websockets.sync.client.connect(upstream.url.replace("http", "ws"), proxy=None)


def grpc_channel(upstream):
    with grpc.insecure_channel(f"ipv4:127.0.0.1:{upstream.server_port}") as channel:
        channel.unary_unary("/a/b")(b"", timeout=1)


def aiohttp_websocket(upstream):
    async def connect():
        async with aiohttp.ClientSession() as client:
            await client.ws_connect(upstream.url)

    asyncio.run(connect())


@pytest.mark.parametrize("connect", [raw_socket, asyncio_stream, websocket, aiohttp_websocket, grpc_channel])
def test_what_cannot_be_replayed_is_reported_when_recording_and_refused_on_replay(
    connect, upstream, store, capsys
):
    def program():
        ask(upstream, "hi")
        with contextlib.suppress(Exception):
            connect(upstream)

    with agtrace.recording("run"):
        program()
    assert f"allow=['127.0.0.1:{upstream.server_port}']" in capsys.readouterr().err
    with upstream.untouched(), pytest.raises(agtrace.ReplayError, match="Refused"), agtrace.replaying("run"):
        program()


def test_an_allowed_host_stays_live_and_unrecorded(upstream, store):

    with serving() as database:
        for block in (agtrace.recording, agtrace.replaying):
            with block("run", allow=f"localhost:{database.server_port}"):
                ask(upstream, "hi")
                raw_socket(database)
                httpx2.get(database.url)
    assert (len(upstream.seen), len(database.seen), len(list(store.open("run").exchanges()))) == (1, 2, 1)


def test_a_program_may_connect_to_its_own_server(upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"), socket.create_server(("127.0.0.1", 0)) as server:
            ask(upstream, "hi")
            with socket.create_connection(server.getsockname()) as client:
                assert client.getpeername() == server.getsockname()


def test_an_isolated_python_is_not_started_on_replay(upstream, store):
    with agtrace.recording("run"):
        ask(upstream, "hi")
    with pytest.raises(agtrace.ReplayError, match="python -S"), agtrace.replaying("run"):
        subprocess.run([sys.executable, "-S", "-c", "import socket"])


@pytest.mark.parametrize(
    ("command", "escapes"),
    [
        (["python", "-I", "a.py"], True),
        (["/usr/bin/python3.12", "-uE", "a.py"], True),
        (["uv", "run", "python", "-X", "dev", "-S", "a.py"], True),
        (["sh", "-c", "cd x && python3 -I a.py"], True),
        (["python", "a.py", "-I"], False),
        (["python", "-m", "pytest", "-S"], False),
        (["python", "-u", "-s", "-c", "pass"], False),
        (["python", "-I", "-S", "-c", "print(6 * 7)"], False),
        (["python", "a.py", "why does python -S fail?"], False),
        (["grep", "-I", "python"], False),
    ],
)
def test_flags_that_skip_start_up_are_recognised(command, escapes):
    assert bool(escapes_capture(command)) == escapes


def test_model_calls_to_an_allowed_host_are_still_recorded_and_replayed(upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run", allow="127.0.0.1"):
            assert ask(upstream, "hi") == "answer 1 to hi"


def test_a_programs_own_server_stays_live_and_may_be_waited_for(upstream, store, capsys):
    for number, block in enumerate((agtrace.recording, agtrace.replaying)):
        with block("run"), Upstream(listening=False) as own:
            own.routes["/tool"] = lambda handler, seen, number=number: handler.reply(
                [number, ask(upstream, "hi")]
            )
            for _ in range(1 + number):
                with pytest.raises(ConnectionRefusedError):
                    raw_socket(own)
                with pytest.raises(httpx2.ConnectError):
                    httpx2.get(f"{own.url}/health")
            own.server_activate()
            threading.Thread(target=own.handle_request).start()
            assert httpx2.get(f"{own.url}/tool").json() == [number, "answer 1 to hi"]
    assert capsys.readouterr().err == ""


WAITS_FOR_ITS_CHILD = """
import contextlib, os, pathlib, subprocess, sys, time, httpx2
url = f"http://127.0.0.1:{sys.argv[1]}"
def is_up():
    with contextlib.suppress(httpx2.ConnectError):
        return httpx2.get(url).is_success
pathlib.Path("pid").write_text(str(os.getpid()))
assert not is_up()
child = subprocess.Popen([sys.executable, "-S", "-m", "http.server", "-b", "127.0.0.1", sys.argv[1]])
while not is_up():
    time.sleep(0.02)
print(httpx2.get(f"{url}/pid").text == str(os.getpid()))
child.kill()
"""


def test_a_childs_server_stays_live_on_a_port_that_was_closed_at_first(tmp_path):
    with Upstream(listening=False) as unused:
        command = ["--", sys.executable, "-c", WAITS_FOR_ITS_CHILD, unused.server_address[1]]
    for words in (["record", "--name", "run"], ["replay", "run"]):
        result = run_agtrace(*words, *command, cwd=tmp_path, timeout=60)
        assert "True" in result.stdout.split(), result.stderr
        assert "No recorded reply" not in result.stderr


def in_a_shell(upstream):
    code = f"import httpx2; httpx2.post({upstream.chat_url!r}, json={question('late')!r})"
    os.system(shlex.join([sys.executable, "-c", code]))


def from_a_fork_server(upstream):
    worker = multiprocessing.get_context("forkserver").Process(
        target=httpx2.post, args=(upstream.chat_url,), kwargs={"json": question("late")}
    )
    worker.start()
    worker.join()


@pytest.mark.parametrize("start", [in_a_shell, from_a_fork_server])
def test_a_child_that_no_hook_starts_cannot_go_live_either(start, upstream, store):
    start(upstream)  # the fork server is now older than the block
    with agtrace.recording("run"):
        ask(upstream, "hi")
    with upstream.untouched(), pytest.raises(agtrace.ReplayError, match="'late'"), agtrace.replaying("run"):
        start(upstream)
    start(upstream)
    assert len(upstream.seen) == 3


def test_a_thread_that_outlives_its_replay_stays_offline_but_a_pool_is_reusable(upstream, store):
    with agtrace.recording("run"):
        ask(upstream, "hi")
    over, errors = threading.Event(), []

    def late():
        over.wait()
        with pytest.raises(agtrace.ReplayError) as raised:
            ask(upstream, "late")
        errors.append(raised)

    with ThreadPoolExecutor(1) as pool:
        with agtrace.replaying("run"):
            pool.submit(ask, upstream, "hi").result()
            (thread := threading.Thread(target=late)).start()
        over.set()
        thread.join()
        assert errors[0].match("outlived")
        assert pool.submit(ask, upstream, "live").result() == "answer 2 to live"
