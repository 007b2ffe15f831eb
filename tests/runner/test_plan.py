import pytest
from hypothesis import given
from hypothesis import strategies as st

from agtrace.cassettes.store import is_name
from agtrace.errors import UsageError
from agtrace.runner.model import choose_model, recorded_model
from agtrace.runner.plan import Shard, make_plan, sample_key
from agtrace.runner.solver import as_json
from agtrace.task_registry import get_task
from tests.runner.paid_model import write_questions


def plan(data, limit=None, repeats=None, shard=None):
    options = {"data": str(data), "prompt": None}
    return make_plan(
        get_task("custom"), options, scripted=True, limit=limit, repeats=repeats, shard=Shard.parse(shard)
    )


@given(
    st.sets(st.text() | st.sampled_from(["a", "A", "a.b", "a_b", "../a", "con", "-a", "x" * 300]), max_size=8)
)
def test_any_ids_give_distinct_file_names(ids):
    keys = [sample_key(id, repeat) for id in ids for repeat in (0, 1)]
    assert len({key.lower() for key in keys}) == len(keys)
    assert all(is_name(key) and "." not in key for key in keys)


def test_shards_divide_the_samples_and_share_their_settings(tmp_path):
    data = write_questions(tmp_path, 5)
    whole, *shards = (plan(data, repeats=2, shard=shard) for shard in (None, "1/3", "2/3", "3/3"))
    assert sorted(p.key for shard in shards for p in shard.samples) == sorted(p.key for p in whole.samples)
    assert [len(shard.samples) for shard in shards] == [4, 3, 3]
    assert all(shard.settings == whole.settings for shard in shards)


def test_settings_follow_the_data_and_not_its_path(tmp_path):
    data = write_questions(tmp_path, 2)
    settings = plan(data).settings
    assert plan(data.rename(tmp_path / "moved.jsonl"), limit=1).settings == settings
    assert plan(write_questions(tmp_path, 3)).settings != settings


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "a/b", "1/0", "1/2/3"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="--shard takes I/N"):
        Shard.parse(text)


def test_a_password_in_the_base_url_is_used_and_not_stored():
    model = choose_model("m", "http://me:hunter2@127.0.0.1:1/v1/", {}, None)
    assert model.endpoint.base_url == "http://me:hunter2@127.0.0.1:1/v1"
    assert model.public_url == "http://127.0.0.1:1/v1"


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://x", "http://x:port", "http://x/v1?key=hunter2"])
def test_a_bad_base_url_is_refused_without_being_quoted(url):
    with pytest.raises(UsageError, match=r"^The base URL must look like [^?]*$"):
        choose_model("m", url, {}, None)


def test_a_stored_run_passes_only_numbers_on_to_a_framework():
    settings = {"model": "m", "temperature": 0, "top_p": {"a": 1}, "client_kwargs": 1, "max_steps": "9"}
    model = recorded_model(settings)
    assert (model.sampling, model.max_steps) == ({"temperature": 0}, None)


@pytest.mark.parametrize(
    ("answer", "stored"),
    [
        ({1: {"b", "a"}}, {"1": ["a", "b"]}),
        (10**30, 10**30),
        ("\ud800", "?"),
        (1j, "1j"),
        ((1, 2), [1, 2]),
    ],
)
def test_whatever_model_written_code_returns_can_be_stored(answer, stored):
    assert as_json(answer) == stored
