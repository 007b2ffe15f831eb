import json
import os
import shutil
import socketserver
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from websockets.sync.server import serve

import agtrace as api
from agtrace.intercept import isolation
from agtrace.intercept.proxy.authority import CERTIFICATE_FILE, Authority
from tests.conftest import skip_outside_ci
from tests.recorder.programs import program
from tests.recorder.upstream import chat_event, question, serving

BODY = json.dumps(question("hi"))
NODE_CLIENTS = {
    "fetch": "fetch(url, {method: 'POST', body}).then(r => r.text()).then(console.log)",
    "http": "require(url.split(':')[0]).request(url, {method:'POST'}, r => r.pipe(process.stdout)).end(body)",
}
PYTHON_CLIENTS = """
import asyncio, http.client, os, sys, urllib.parse, urllib.request, aiohttp, httpx, requests, urllib3
url, body = sys.argv[1], sys.argv[2].encode()
async def with_aiohttp():
    async with aiohttp.ClientSession() as session, session.post(url, data=body) as reply:
        return await reply.read()
parts = urllib.parse.urlsplit(url)
connection = getattr(http.client, f"{parts.scheme.upper()}Connection")(parts.netloc)
connection.request("POST", parts.path, body)
print(connection.getresponse().read(), asyncio.run(with_aiohttp()), urllib.request.urlopen(url, body).read())
print(httpx.post(url, content=body, trust_env=False).text, requests.post(url, data=body).text)
for pools in urllib3.PoolManager(), urllib3.ProxyManager(os.environ["HTTPS_PROXY"]):
    print(pools.request("POST", url, body=body).data)
"""


def need(name):
    return shutil.which(name) or skip_outside_ci(f"needs {name}")


@pytest.fixture
def secure(tmp_path):
    """An upstream with TLS, and the variables of a company that trusts its authority."""
    (tmp_path / "company").mkdir()
    with serving() as server:
        context = Authority(tmp_path / "company").context_for("127.0.0.1")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.secure_url = server.chat_url.replace("http:", "https:")
        server.trust = {"SSL_CERT_FILE": str(tmp_path / "company" / CERTIFICATE_FILE)}
        yield server


@pytest.fixture(params=["http", "https"])
def model(request):
    server = request.getfixturevalue("upstream" if request.param == "http" else "secure")
    return server, getattr(server, "secure_url", server.chat_url), getattr(server, "trust", {})


def records_and_replays(agtrace, server, command, calls, env=None):
    recorded = agtrace("record", "--name", "run", "--", *command, env=env)
    assert (recorded.returncode, "answer 1 to hi" in recorded.stdout) == (0, True), recorded.stderr
    run = api.load("run")
    assert (len(server.seen), len(run.calls), run.gaps) == (calls, calls, [])
    with server.untouched():
        replayed = agtrace("replay", "run", "--", *command)
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr


def test_curl_is_recorded_and_replayed(agtrace, model, store):
    server, url, trust = model
    records_and_replays(agtrace, server, [need("curl"), "-sS", url, "-d", BODY], 1, trust)


@pytest.mark.parametrize("client", NODE_CLIENTS)
def test_node_is_recorded_with_no_base_url_changed(client, agtrace, model, store):
    server, url, trust = model
    code = f"const [url, body] = process.argv.slice(1); {NODE_CLIENTS[client]}"
    records_and_replays(agtrace, server, [need("node"), "-e", code, url, BODY], 1, trust)


def test_a_python_without_agtrace_is_recorded_whatever_its_client(agtrace, model, store, tmp_path):
    server, url, trust = model
    venv.create(tmp_path / "bare")
    libraries = next(path for path in sys.path if path.endswith("site-packages"))
    code = f"import sys; assert 'agtrace' not in sys.modules; sys.path.append({libraries!r}){PYTHON_CLIENTS}"
    records_and_replays(agtrace, server, [tmp_path / "bare/bin/python", "-c", code, url, BODY], 7, trust)


def test_the_start_up_hook_runs_on_python_3_9(agtrace, upstream, store):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    if not (python := next(pyenv.glob("versions/3.9*/bin/python"), None)):
        pytest.skip("needs Python 3.9 from pyenv")
    code = (
        "import http.client, sys; c = http.client.HTTPConnection(sys.argv[1]);"
        "c.request('POST', '/v1/chat/completions', sys.argv[2]); print(c.getresponse().read())"
    )
    records_and_replays(agtrace, upstream, [python, "-c", code, upstream.url[7:], BODY], 1)


def test_a_hooked_client_that_uses_the_proxy_is_recorded_once(agtrace, upstream, store, tmp_path):
    body = f"""
        import asyncio, aiohttp, requests, urllib3
        proxy, url, body = os.environ["HTTPS_PROXY"], {upstream.chat_url!r}, {BODY!r}
        async def with_aiohttp():
            async with aiohttp.ClientSession() as session, session.post(url, data=body, proxy=proxy) as reply:
                return await reply.text()
        print(httpx2.post(url, content=body, proxy=proxy).text, asyncio.run(with_aiohttp()))
        print(requests.post(url, data=body, proxies={{"http": proxy}}).text, ask("hi"))
        print(urllib3.ProxyManager(proxy).request("POST", url, body=body).data)
    """
    records_and_replays(agtrace, upstream, program(tmp_path, upstream, body), 5)


def test_a_servers_certificate_is_verified(agtrace, secure, store):
    result = agtrace("record", "--name", "run", "--", need("curl"), "-sSk", secure.secure_url, "-d", BODY)
    assert (result.returncode != 0, secure.seen, "SSL_CERT_FILE" in result.stderr) == (True, [], True)


def test_the_proxy_needs_its_password_and_stores_no_key(agtrace, upstream, store):
    script = f"""
        open=http://${{https_proxy#*@}}
        curl -so /dev/null -w '%{{http_code}} ' -x $open {upstream.url}
        curl -so /dev/null -w '%{{http_connect}} ' -p -x $open {upstream.url}
        curl -sk https://127.0.0.1:{upstream.server_port}/ >/dev/null
        grep -rl 'PRIVATE[ ]KEY' "$AGTRACE_SESSION" "$AGTRACE_DIR"
    """
    need("curl")
    assert agtrace("record", "--name", "run", "--", "sh", "-c", script).stdout == "407 407 "
    assert upstream.seen == []


def test_a_companys_own_proxy_is_used_by_hooks_and_by_other_clients(agtrace, upstream, store, tmp_path):
    url = "http://models.test/v1/chat/completions"
    body = f"import subprocess; print(ask('hi')); subprocess.run(['curl', '-s', {url!r}, '-d', {BODY!r}])"
    need("curl")
    command, env = program(tmp_path, upstream, body), {"http_proxy": upstream.url, "CHAT_URL": url}
    assert agtrace("record", "--name", "run", "--", *command, env=env).returncode == 0
    assert [seen.path for seen in upstream.seen] == [url, url]
    assert len(api.load("run").calls) == 2


def test_a_stream_stays_live_and_a_cut_one_breaks_off_on_replay_too(agtrace, upstream, store, tmp_path):
    def chunks():
        yield chat_event("a")
        while not (tmp_path / "arrived").exists():
            threading.Event().wait(0.01)
        yield chat_event("b")

    upstream.routes["/v1/chat/completions"] = lambda handler, seen: handler.stream(chunks(), cut=True)
    code = """
        fetch(process.argv[1], {method: "POST", body: process.argv[2]}).then(async (reply) => {
          for await (const chunk of reply.body) {
            require("fs").writeFileSync("arrived", "");
            process.stdout.write(chunk);
          }
        }).catch(() => console.log("cut"))"""
    command = ["--", need("node"), "-e", code, upstream.chat_url, BODY]
    expected = (chat_event("a") + chat_event("b")).decode() + "cut\n"
    assert agtrace("record", "--name", "run", *command, timeout=60).stdout == expected
    assert agtrace("replay", "run", *command, timeout=60).stdout == expected


def test_a_programs_own_node_server_runs_on_replay(agtrace, upstream, store):
    code = """
        const [url, body] = process.argv.slice(1);
        const server = require("http").createServer((_, reply) => reply.end(`${process.pid}`));
        server.listen(0, "127.0.0.1", async () => {
          const pid = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text();
          console.log(pid == process.pid, await (await fetch(url, {method: "POST", body})).text());
          process.exit();
        })"""
    records_and_replays(agtrace, upstream, [need("node"), "-e", code, upstream.chat_url, BODY], 1)


@pytest.mark.parametrize("isolated", [True, False])
def test_allow_lets_no_model_call_through_from_any_client(isolated, agtrace, upstream, store):
    if isolated and not isolation.is_available():
        pytest.skip("needs Linux network namespaces")
    agtrace("record", "--name", "run", "--", need("curl"), "-s", upstream.chat_url, "-d", BODY)
    script = f"""echo $OPENAI_API_KEY; curl -s {upstream.chat_url} -d '{json.dumps(question("other"))}'"""
    allow = [] if isolated else ["--allow", upstream.url]
    with upstream.untouched():
        result = agtrace(
            "replay", "run", *allow, "--", "sh", "-c", script, env={"OPENAI_API_KEY": "sk-0123456789"}
        )
    assert (result.returncode, result.stdout.split()[0]) == (1, "agtrace-redacted")


def test_a_child_of_a_block_is_recorded_in_any_language(upstream, store):
    curl = f"{need('curl')} -so /dev/null {upstream.chat_url} -d '{BODY}'"
    for block in (api.recording, api.replaying):
        with block("run"):
            assert subprocess.call(curl, shell=True) == os.system(curl) == 0
    assert len(upstream.seen) == len(api.load("run").calls) == 2
    assert subprocess.check_output("echo $AGTRACE_PROXY$AGTRACE_SESSION", shell=True) == b"\n"


def test_a_client_that_avoids_the_proxy_is_a_gap(agtrace, upstream, store):
    def slowly(handler, seen):
        threading.Event().wait(3)
        handler.reply(b"{}")

    upstream.routes["/slow"] = slowly
    script = f"curl -s {upstream.chat_url} -d '{BODY}'; curl -s --noproxy '*' {upstream.url}/slow"
    need("curl")
    assert "without agtrace" in agtrace("record", "--name", "run", "--", "sh", "-c", script).stderr
    checked = agtrace("check", "run", "--max-calls", "5")
    assert (checked.returncode, "'curl' reached" in " ".join((checked.stdout + checked.stderr).split())) == (
        2,
        True,
    )


def test_a_tunnel_that_is_not_http_is_a_gap_unless_it_is_allowed(agtrace, upstream, store, tmp_path):
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as echo:
        threading.Thread(target=echo.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{echo.server_address[1]}"
        script = f"curl -so /dev/null {upstream.chat_url} -d '{BODY}'; echo PING | {need('curl')} -sp telnet://{address}"
        for name, allow, gaps in (("a", [], 1), ("b", ["--allow", address], 0)):
            assert agtrace("record", "--name", name, *allow, "--", "sh", "-c", script).stdout == "PING\n"
            assert len(api.load(name).gaps) == gaps
        echo.shutdown()


def test_a_node_websocket_that_opens_its_own_socket_is_recorded(agtrace, upstream, store):
    code = """
        const {connect} = require("net"), headers = {Connection: "Upgrade", Upgrade: "websocket"};
        const options = {host: "127.0.0.1", port: process.argv[1], path: "/v1/responses", headers};
        const createConnection = ({host, port}) => connect(port, host);  // as the `ws` package does
        require("http").request({...options, createConnection}, () => process.exit()).end()"""
    upstream.routes["/v1/responses"] = lambda handler, seen: handler.reply(b"", 426)
    agtrace("record", "--name", "run", "--", need("node"), "-e", code, upstream.server_port)
    assert [exchange.status for exchange in store.open("run").exchanges()] == [426]


def test_responses_over_a_websocket_are_model_calls(agtrace, store):
    asked = []

    def answer(connection):
        for message in connection:
            asked.append(json.loads(message))
            number = len(asked)
            text = {"type": "output_text", "text": f"answer {number}", "annotations": []}
            response = {
                "id": f"resp_{number}",
                "model": "gpt-4.1",
                "status": "completed",
                "output": [{"type": "message", "role": "assistant", "content": [text]}],
                "usage": {"input_tokens": 10 * number, "output_tokens": 2},
            }
            connection.send(json.dumps({"type": "response.output_text.delta", "delta": f"answer {number}"}))
            connection.send(json.dumps({"type": "response.completed", "response": response}))

    code = """if True:
        import openai, os, sys, time
        with openai.OpenAI().responses.connect() as connection:
            previous = {}
            for text in sys.argv[1:]:
                connection.response.create(model="gpt-4.1", input=text, store=False, **previous)
                done = next(event for event in connection if event.type in ("response.completed", "error"))
                previous = {"previous_response_id": done.response.id}
                print(done.response.output_text)
                time.sleep(float(os.environ.pop("TOOL_SECONDS", 0)))
    """
    # The server hangs up unless its pings are answered while the program runs a tool.
    with serve(answer, "127.0.0.1", 0, ping_interval=0.2, ping_timeout=3) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "sk-0123456789"}
        command = ["--", sys.executable, "-c", code, "One?"]
        recorded = agtrace("record", "--name", "run", *command, "Two?", env=env | {"TOOL_SECONDS": "4"})
    assert (recorded.returncode, recorded.stdout) == (0, "answer 1\nanswer 2\n"), recorded.stderr
    run = api.load("run")
    assert (run.input_tokens, run.gaps) == (30, [])
    assert "One?" in [part.text for part in run.calls[1].parts]
    assert agtrace("replay", "run", *command, "Two?", env=env).stdout == recorded.stdout
    assert agtrace("replay", "run", "--drift", "new", *command, "And two?", env=env).stdout == recorded.stdout
    assert len(asked) == 2
