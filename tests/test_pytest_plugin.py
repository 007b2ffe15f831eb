import re
import shutil
import subprocess
import sys
import textwrap

import pytest

SUITE = """
    import os, openai, pytest

    def messages(text):
        text += os.environ.get("EDIT", "")
        return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}

    @pytest.fixture(scope="module")
    def client():
        return openai.OpenAI()

    @pytest.mark.agtrace(max_tokens=int(os.environ.get("BUDGET", 10)))
    @pytest.mark.parametrize("text", ["a/b", "A/B", "../é: *"])
    def test_names(client, text):
        try:
            client.chat.completions.create(**messages(text))
        except Exception:
            pass

    class TestGroup:
        @pytest.mark.asyncio
        async def test_async(self, agtrace_run):
            await openai.AsyncOpenAI().chat.completions.create(**messages("async"))
            assert (len(agtrace_run.calls), agtrace_run.input_tokens) == (1, 10)

    @pytest.mark.agtrace
    def test_without_calls():
        assert True
"""


@pytest.fixture
def run_pytest(tmp_path, upstream, monkeypatch):
    def run(*options, suite=SUITE, **env):
        (tmp_path / "test_agent.py").write_text(textwrap.dedent(suite), encoding="utf-8")
        with monkeypatch.context() as patch:
            for name, value in {"OPENAI_BASE_URL": f"{upstream.url}/v1", **env}.items():
                patch.setenv(name, value)
            command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
            return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_tests_record_once_and_then_replay_within_their_budgets(run_pytest, upstream, tmp_path):
    with upstream.untouched():
        missing = run_pytest()
    assert "4 failed, 1 passed" in missing
    assert "--agtrace-record" in missing

    recorded = run_pytest("--agtrace-record", "-n", "2", OPENAI_API_KEY="x")
    assert "5 passed" in recorded
    assert "recorded 4 run(s): 4 model call(s), 40 input" in recorded
    runs = {path.name.lower() for path in (tmp_path / "cassettes/test_agent").glob("[!.]*")}
    assert len(runs) == 4
    assert "testgroup.test_async" in runs

    with upstream.untouched():
        replayed, over, edited = run_pytest(), run_pytest(BUDGET="9"), run_pytest(EDIT="!")
    assert "5 passed" in replayed
    assert "replayed 4 run(s)" in replayed
    assert "3 failed, 2 passed" in over
    assert "Over budget: input tokens: 10 (limit 9)" in over
    assert "Input by kind and author" in over and "user text" in over
    assert "4 failed, 1 passed in" in edited
    assert "$.messages[0].content" in edited

    assert "5 passed" in run_pytest("--agtrace-force", EDIT="!", OPENAI_API_KEY="x")
    assert len(upstream.seen) == 8


WIDE_FIXTURE = """
    import os, httpx2, pytest

    def ask(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        return httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).text

    @pytest.fixture(scope="session")
    def greeting():
        yield ask("hello")
        ask("goodbye")

    @pytest.mark.agtrace(max_calls=1)
    @pytest.mark.parametrize("number", range(4))
    def test_reply(greeting, number):
        assert number == 0 or ask(f"{number} {greeting}")

    def test_unmarked():
        assert True
"""


def test_a_wide_fixture_has_runs_of_its_own_whichever_tests_are_chosen(run_pytest, upstream):
    for flag, requests in (("--agtrace-record", 5), ("--agtrace-force", 10)):
        assert "5 passed in" in run_pytest(flag, "-n", "2", suite=WIDE_FIXTURE)
        assert len(upstream.seen) == requests
    with upstream.untouched():
        assert "5 passed in" in run_pytest(suite=WIDE_FIXTURE)
        assert "1 passed, 4 deselected in" in run_pytest("-k", "2", suite=WIDE_FIXTURE)


def test_a_mistyped_marker_is_one_error(run_pytest):
    output = run_pytest(suite="import pytest\n@pytest.mark.agtrace(max_token=1)\ndef test_it(): assert True")
    assert "not max_token" in output
    assert "1 error in" in output


def test_a_suite_that_does_not_use_it_loads_nothing(run_pytest):
    suite = """
        import sys
        def test_it():
            assert [name for name in sys.modules if name.startswith("agtrace.")] == ["agtrace.pytest_plugin"]
    """
    output = run_pytest(suite=suite)
    assert "1 passed" in output
    assert "= agtrace =" not in output


def test_a_budget_fails_on_what_could_not_be_seen(run_pytest, upstream):
    upstream.routes["/v1/chat/completions"] = lambda handler, seen: handler.reply({"error": "Busy"}, 429)
    suite = """
        import contextlib, openai, pytest

        @pytest.mark.agtrace(max_tokens=100)
        def test_refused():
            with contextlib.suppress(openai.RateLimitError):
                openai.OpenAI(max_retries=0).chat.completions.create(model="gpt-4o-mini", messages=[])
    """
    output = run_pytest("--agtrace-record", suite=suite, OPENAI_API_KEY="x")
    assert "1 failed" in output
    assert "cannot tell whether the budget holds" in output and "HTTP 429" in output


def test_a_drift_holds_edited_prompts_to_their_budgets_and_changes_no_file(run_pytest, upstream, tmp_path):
    def stored():
        return {path: path.read_bytes() for path in (tmp_path / "cassettes").rglob("*") if path.is_file()}

    assert "3 passed" in run_pytest("--agtrace-record", "-k", "names", OPENAI_API_KEY="x")
    before, edit = stored(), " Please be very thorough."
    with upstream.untouched():
        within = run_pytest("--agtrace-drift", "-k", "names", "-n", "2", EDIT=edit, BUDGET="15")
        over = run_pytest("--agtrace-drift", "-k", "names", EDIT=edit, BUDGET="11")
    assert "3 passed" in within and "replayed 3 run(s)" in within and "(counted, not billed)" in within
    assert "3 failed, 2 deselected in" in over
    assert "(limit 11)" in over and "Please be very thorough" in over
    assert stored() == before


def test_each_way_out_of_a_miss_works_when_it_is_followed(run_pytest, upstream):
    suite = """
        import os, httpx2, pytest

        @pytest.mark.agtrace
        def test_day():
            text = f"Today is {os.environ['DAY']}. Plan my day, and keep the evening free."
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    """
    assert "1 passed" in run_pytest("--agtrace-record", suite=suite, DAY="2027-01-02")
    missed = run_pytest(suite=suite, DAY="2027-03-04")
    options = dict.fromkeys(re.findall(r"--[a-z][a-z-]+", missed))
    assert list(options) == ["--agtrace-drift", "--agtrace-resume"]
    for paid, option in enumerate(options, 1):
        assert "1 passed" in run_pytest(option, suite=suite, DAY="2027-03-04")
        assert len(upstream.seen) == paid
    marked = suite.replace("@pytest.mark.agtrace", re.search(r"add (@pytest.*\]\))", missed)[1])
    assert "1 passed" in run_pytest(suite=marked, DAY="2028-05-06")


ASKING = WIDE_FIXTURE.partition("    @pytest.fixture")[0]


PASSING_GOODS = f"""{ASKING}
    KEY = os.environ["SHOP_API_KEY"]

    @pytest.fixture(scope="module")
    def briefing(request):
        return ask(str(request.param[0]))

    @pytest.mark.agtrace
    @pytest.mark.parametrize("briefing", [(1, KEY), (2, KEY)], indirect=True, ids=["a", "b"])
    def test_each(briefing):
        assert briefing

    @pytest.mark.agtrace
    @pytest.mark.parametrize("briefing", [["kettles"]], indirect=True)
    def test_kettles(briefing):
        assert briefing
"""


def test_a_wide_fixture_has_a_run_for_each_value_that_is_passed_to_it(run_pytest, upstream, tmp_path):
    assert "3 passed in" in run_pytest(
        "--agtrace-record", suite=PASSING_GOODS, SHOP_API_KEY="Zk8Qm2Xv7Lp4Rt9W"
    )
    with upstream.untouched():
        assert "3 passed in" in run_pytest(suite=PASSING_GOODS, SHOP_API_KEY="Hq3Wn8Zt1Kx6Bv4R")
    for path in (tmp_path / "cassettes").rglob("*.*"):
        assert "Zk8Q" not in path.name + (path.read_text() if path.is_file() else "")


@pytest.mark.parametrize("values", ["[1, 2, 3]", "[object(), object(), {'a:b', 'c:d'}]", "[__file__, '', 0]"])
@pytest.mark.parametrize("is_passed", [False, True])
def test_a_wide_fixtures_runs_replay_in_another_folder(run_pytest, upstream, tmp_path, values, is_passed):
    suite = f"""{ASKING}
    @pytest.fixture(scope="module", params={None if is_passed else values})
    def briefing(request):
        return ask(str(request.param_index))

    @pytest.mark.agtrace
    {f'@pytest.mark.parametrize("briefing", {values}, indirect=True)' * is_passed}
    def test_each(briefing):
        assert briefing
    """
    assert "3 passed in" in run_pytest("--agtrace-record", suite=suite)
    shutil.copytree(tmp_path / "cassettes", tmp_path / "other/cassettes")
    shutil.copy(tmp_path / "test_agent.py", tmp_path / "other")
    with upstream.untouched():
        assert "3 passed in" in run_pytest("other", "--rootdir", "other")


def test_a_wide_fixtures_run_that_is_named_by_position_still_replays(run_pytest, upstream, tmp_path):
    options = {"suite": PASSING_GOODS, "SHOP_API_KEY": "x"}
    run_pytest("--agtrace-record", "-k", "kettles", **options)
    (run,) = (tmp_path / "cassettes/test_agent").glob("briefing.setup-*")
    run.rename(run.with_name("briefing.setup"))
    with upstream.untouched():
        assert "1 passed, 2 deselected" in run_pytest("-k", "kettles", **options)
        assert "1 passed, 2 deselected" in run_pytest("--agtrace-record", "-k", "kettles", **options)


@pytest.mark.parametrize("scope", ["module", "session"])
@pytest.mark.parametrize("mode", [(), ("--agtrace-drift",), ("--agtrace-record",)])
def test_a_wide_fixture_is_held_to_the_limits_of_the_module(run_pytest, mode, scope):
    suite = f"""{ASKING}
    pytestmark = pytest.mark.agtrace(max_calls=int(os.environ["CALLS"]))

    @pytest.fixture(scope="{scope}")
    def briefing():
        return ask("pots"), ask("pans")

    @pytest.mark.agtrace(max_calls=1)
    def test_it(briefing):
        assert ask("kettles")
    """
    assert "1 passed in" in run_pytest("--agtrace-record", suite=suite, CALLS="2")
    assert "1 passed in" in run_pytest(*mode, suite=suite, CALLS="2")
    assert "Over budget: model calls: 2 (limit 1)" in run_pytest(*mode, suite=suite, CALLS="1")


def test_a_wide_fixture_is_recorded_although_an_unmarked_test_sets_it_up(run_pytest, upstream):
    suite = f"""{ASKING}
    @pytest.fixture(scope="module")
    def briefing():
        return ask("pots")

    def test_plain(briefing):
        assert briefing

    @pytest.mark.agtrace
    def test_marked(briefing):
        assert ask(briefing)
    """
    assert "2 passed in" in run_pytest("--agtrace-record", suite=suite)
    with upstream.untouched():
        assert "2 passed in" in run_pytest(suite=suite)
        assert "1 passed, 1 deselected" in run_pytest("-k", "test_marked", suite=suite)


@pytest.mark.parametrize(("base", "method"), [("object", "setup_class"), ("unittest.TestCase", "setUpClass")])
def test_a_class_has_runs_of_its_own_for_setting_up(run_pytest, upstream, base, method):
    suite = f"""{ASKING}
    import unittest

    def setup_module():
        ask("pans")

    @pytest.mark.agtrace(max_calls=1)
    class TestShop({base}):
        @classmethod
        def {method}(cls):
            ask("pots")

        def test_one(self):
            ask("one")

        def test_two(self):
            ask("two")
    """
    assert "2 passed in" in run_pytest("--agtrace-record", suite=suite)
    with upstream.untouched():
        assert "1 passed, 1 deselected" in run_pytest("-k", "two", suite=suite)


def test_setting_up_a_class_replays_from_a_tests_run_that_holds_its_calls(run_pytest, upstream):
    suite = f"""{ASKING}
    @pytest.mark.agtrace
    class TestShop:
        def METHOD(self):
            ask("pots")

        def test_it(self):
            ask("one")
    """
    run_pytest("--agtrace-record", suite=suite.replace("METHOD", "setup_method"))
    with upstream.untouched():
        for mode in ((), ("--agtrace-record",)):
            assert "1 passed in" in run_pytest(*mode, suite=suite.replace("METHOD", "setup_class"))


def test_a_skipped_subtest_does_not_keep_a_forced_run_from_its_place(run_pytest, upstream):
    suite = f"""{ASKING}
    import unittest

    @pytest.mark.agtrace
    class TestShop(unittest.TestCase):
        def test_it(self):
            with self.subTest():
                self.skipTest("later")
            ask(os.environ["GOODS"])
    """
    run_pytest("--agtrace-record", suite=suite, GOODS="pots")
    run_pytest("--agtrace-force", suite=suite, GOODS="pans")
    assert "\n1 passed" in run_pytest(suite=suite, GOODS="pans")


@pytest.mark.parametrize(
    ("within", "ending"),
    [
        ("contextlib.nullcontext()", "raise ValueError"),
        ("contextlib.nullcontext()", "self.skipTest('later')"),
        ("self.subTest()", "raise ValueError"),
    ],
)
def test_a_test_case_that_ends_early_keeps_its_recording(run_pytest, upstream, within, ending):
    suite = f"""{ASKING}
    import contextlib, unittest

    @pytest.mark.agtrace
    class TestShop(unittest.TestCase):
        def test_it(self):
            with {within}:
                ask("one")
                if os.environ.get("BROKEN"):
                    {ending}
                ask("two")
    """
    run_pytest("--agtrace-record", suite=suite)
    run_pytest("--agtrace-force", suite=suite, BROKEN="1")
    assert len(upstream.seen) == 3
    with upstream.untouched():
        assert re.search(r"\n1 passed(, 1 subtests passed)? in", run_pytest(suite=suite))
