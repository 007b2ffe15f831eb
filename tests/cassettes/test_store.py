import contextlib
import json

import pytest

from agtrace.cassettes.draft import open_draft
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.files import Appender, read_journal
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest
from agtrace.errors import InputError, UsageError


def record(
    store, name, task=None, reply=b"ok", status=200, force=False, whole=True, replies="live", **settings
):
    with open_draft(store, name, Manifest(replies, task, settings), force=force) as draft:
        with contextlib.closing(Appender(draft.run.path / "0001.yaml", HEADER)) as cassette:
            cassette.append(to_line(Exchange("GET", "https://a.test/", {}, b"", status, response_body=reply)))
        draft.finish(whole=whole)
    return draft


def replies(store, name, task=None):
    return [exchange.response_body for exchange in store.open(name, task).exchanges()]


def test_equal_settings_resume_and_others_are_refused_with_the_way_forward(store):
    record(store, "run", model="a")
    assert record(store, "run", model="a").resumed
    with pytest.raises(UsageError, match=r"model was 'a', now 'b'.*--force"):
        record(store, "run", model="b")
    with pytest.raises(UsageError, match="api was the default, now 'responses'"):
        record(store, "run", model="a", api="responses")
    with pytest.raises(UsageError, match="replies was 'live'"):
        record(store, "run", replies="scripted", model="a")
    assert len(replies(store, "run")) == 2


@pytest.mark.parametrize("free", [{"replies": "scripted"}, {"status": 401}])
def test_a_run_that_cost_nothing_is_replaced_without_asking(free, store):
    record(store, "run", reply=b"free", **free)
    record(store, "run", reply=b"paid", model="b")
    assert replies(store, "run") == [b"paid"]


def test_a_scripted_run_does_not_discard_a_paid_attempt_that_waits_to_replace(store):
    record(store, "run", reply=b"free", replies="scripted")
    record(store, "run", reply=b"paid", force=True, whole=False)
    record(store, "run", reply=b"free", replies="scripted")
    assert record(store, "run", reply=b"more", force=True).resumed
    assert replies(store, "run") == [b"paid", b"more"]


def test_a_crash_in_the_middle_of_the_swap_leaves_the_old_run_readable(store):
    record(store, "run", "search", reply=b"old")
    (store.root / "run/search").rename(store.root / "run/.search.old")
    assert replies(store, "run") == [b"old"]
    assert record(store, "run", "search").resumed


def test_a_folder_that_holds_something_else_is_never_written_to(store):
    (store.root / "notes").mkdir(parents=True)
    (store.root / "notes/mine.yaml").write_text("mine")
    with pytest.raises(UsageError, match="holds something other"):
        record(store, "notes", force=True)
    assert (store.root / "notes/mine.yaml").read_text() == "mine"


def test_the_latest_task_that_all_runs_have_is_chosen(store):
    for name, task in [("a", "search"), ("b", "search"), ("a", "prompt"), ("b", "prompt"), ("a", "history")]:
        record(store, name, task)
    assert [run.task for run in store.open_all(["a", "b"])] == ["prompt", "prompt"]
    assert (store.open("a").task, store.open(store.root / "a/search").name) == ("history", "a")
    with pytest.raises(UsageError, match="b has prompt, search"):
        store.open_all(["a", "b"], "history")


def test_an_unknown_name_gets_a_suggestion(store):
    record(store, "smolagents")
    with pytest.raises(UsageError, match="Did you mean smolagents"):
        store.open("smolagent")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "version 2.*Upgrade"),
        ({"masks": 3}, "`masks` cannot be 3"),
        ({"masks": [3]}, "`masks`"),
        ({"replies": "Live"}, "`replies`"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(change, cause, store):
    path = record(store, "run").run.path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    for use in (store.open, lambda name: record(store, name)):
        with pytest.raises(InputError, match=cause):
            use("run")


@pytest.mark.parametrize(("tail", "records"), [(b'{"torn', [1, 3]), (b"[2]", [1, [2], 3])])
def test_appending_after_a_crash_mends_the_last_line(tail, records, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b"1\n" + tail)
    with contextlib.closing(Appender(tmp_path / "a.jsonl")) as journal:
        journal.append(b"3\n")
    assert list(read_journal(tmp_path / "a.jsonl")) == records


def test_pack_is_read_directly_and_undone(agtrace, store):
    cassette = record(store, "run", reply=b"again and " * 9000).run.path / "0001.yaml"
    plain, shown = cassette.read_bytes(), replies(store, "run")
    assert agtrace("pack", "run").returncode == 0
    assert (cassette.exists(), replies(store, "run")) == (False, shown)
    agtrace("pack", "run", "--undo")
    assert cassette.read_bytes() == plain


@pytest.mark.parametrize("content", [b"[1]\n", b'{"file": "a"}\r{"file": "b"}\r'])
def test_a_journal_that_was_edited_into_nonsense_is_an_error(content, store):
    (record(store, "run").run.path / "set-aside.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=r"set-aside\.jsonl"):
        replies(store, "run")


def test_one_damaged_run_does_not_hide_the_names_of_the_others(store):
    (record(store, "a", "search").run.path / "run.json").write_text("{")
    record(store, "b", "search")
    assert store.names() == ["a", "b"]


def test_someone_elses_empty_file_is_not_a_run_without_calls(store, tmp_path):
    (tmp_path / "empty.yaml").touch()
    with pytest.raises(InputError, match="the file is empty"):
        replies(store, tmp_path / "empty.yaml")
