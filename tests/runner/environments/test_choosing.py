from importlib import metadata
from pathlib import Path

import pytest

from agtrace.adapters.registry import NotInstalledError, split_version
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.errors import InputError, UsageError
from agtrace.runner.environments import choosing
from agtrace.runner.environments.choosing import (
    checked_requirement,
    named_environment,
    recorded_environment,
    with_import_advice,
)


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    """The requirements of each environment that was asked for. None is made."""
    asked = []
    monkeypatch.setenv("AGTRACE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(choosing, "get_or_make", lambda name, wanted, *rest: asked.append(wanted) or tmp_path)
    return asked


def stored(versions, environment=("smolagents",), **settings):
    manifest = Manifest("live", "search", settings, versions, about={"environment": list(environment)})
    return Run("old", Path("old"), manifest)


@pytest.mark.parametrize("version", ["1", "1.20.0", "2.0rc1", "1.0.post2", "1.0.0b261112"])
def test_a_version_follows_the_name(version):
    assert split_version(f"smolagents=={version}") == ("smolagents", version)


@pytest.mark.parametrize(
    "rest",
    [
        *("==", "=1.2", ">=1.2", "==1.*", "===1", "==latest", "==1.2,<2", "==1.2\n--pre", "== 1.2", "==1.2 "),
        *("[toolkit]==1.2", "==1.2; x", "@1.2", " @ file:///x", "==$(ls)", "==-r", "==\u0661"),
    ],
)
def test_anything_else_after_the_name_is_refused(rest):
    with pytest.raises(UsageError, match=r"Write it as `smolagents==1\.2\.3`"):
        split_version(f"smolagents{rest}")


@pytest.mark.parametrize(
    "typed", ["", "--pre", "-r x.txt", "./local", "x @ file:///x", "a b", "a\nb", "a; os_name=='x'", "a===/x"]
)
def test_with_takes_no_option_path_or_url(typed):
    with pytest.raises(UsageError, match="--with takes a package's name"):
        checked_requirement(typed)


def test_with_never_names_a_file_or_agtrace():
    assert checked_requirement("My_Tool.whl[Extra] >= 1") == "my-tool-whl[Extra]>=1"
    with pytest.raises(UsageError, match="Leave out"):
        checked_requirement("AgTrace==1")


def test_what_is_installed_is_used_if_it_fits(asked):
    version = metadata.version("smolagents")
    assert named_environment("smolagents", "chat", ["absent"], print).pinned == ()
    same = named_environment(f"smolagents=={version}", "chat", ["rich"], print)
    assert (same.folder, same.pinned, asked) == (None, ("smolagents", "openai", "pydantic", "rich"), [])


def test_an_older_version_drops_the_bounds_of_todays_and_agtrace_is_never_asked_for(asked):
    named_environment("autogen==0.5.1", "anthropic", ["Pandas"], print)
    (wanted,) = asked
    assert wanted[0] == "autogen-agentchat==0.5.1"
    assert {"autogen-ext[openai]", "anthropic", "pandas", "anyio>=4"} <= set(wanted)
    assert not [each for each in wanted if "0.7" in each or "agtrace" in each]


def test_an_adapter_with_no_framework_has_no_version():
    with pytest.raises(UsageError, match="base names no `packages`"):
        named_environment("base==2.0", "chat", [], print)


def test_a_run_with_no_version_named_is_replayed_with_what_is_installed_today():
    assert recorded_environment(stored({"smolagents": "0.1"}, ()), "smolagents", "chat").folder is None


def test_a_strangers_run_gets_a_command_that_names_only_the_adapters_packages(asked):
    versions = {
        "smolagents": "1.20.0",
        "openai": "2.1.0",
        "stranger": "1",
        "rich": "13.9",
        "agtrace": "0.1.0",
    }
    run = stored(versions, [*versions, "../bin/python", {"a": 1}])
    with pytest.raises(
        NotInstalledError, match=r": agtrace env smolagents==1\.20\.0 --with openai==2\.1\.0$"
    ):
        recorded_environment(run, "smolagents", "chat")
    run.manifest.settings["task_code"] = "digest"
    with pytest.raises(NotInstalledError, match=r"--with openai==2\.1\.0 --with rich==13\.9$"):
        recorded_environment(run, "smolagents", "chat")
    assert asked == []


@pytest.mark.parametrize("version", ["1 --with stranger", "1; ls", " @ file:///x", 3, None])
def test_a_stored_version_that_is_none_is_refused(version):
    with pytest.raises(InputError, match="not a version"):
        recorded_environment(stored({"smolagents": version}), "smolagents", "chat")


@pytest.mark.parametrize(
    ("module", "advice"),
    [("yaml.nodes", "Add `--with pyyaml` to"), ("shop", "If shop is your own code, put its folder on")],
)
def test_a_missing_module_gets_the_name_of_its_package(module, advice):
    assert advice.lower() in with_import_advice(f"job.py:1: No module named {module!r}").lower()
    assert with_import_advice("Something else.") == "Something else."
