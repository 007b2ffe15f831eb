import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest

from agtrace.adapters import registry
from agtrace.adapters.about import lines_of_code
from agtrace.adapters.registry import adapter_names, default_adapter_names, get_adapter, installed_versions
from agtrace.cli._frameworks import choose
from agtrace.errors import UsageError
from tests.adapters.plugins import install_adapter
from tests.conftest import ROOT


def test_the_adapters_are_found_with_the_baseline_first():
    assert {*adapter_names()} - {*default_adapter_names()} == {
        "agent-framework",
        "crewai",
        "google-adk",
        "strands",
    }
    assert default_adapter_names() == [
        *("base", "agno", "autogen", "langgraph", "minagent", "openai-agents", "pydantic-ai"),
        *("smolagents", "smolagents-toolcalling"),
    ]
    assert [name for name in adapter_names() if get_adapter(name).baseline] == ["base"]


def test_finding_them_imports_no_framework():
    code = (
        "import sys; from agtrace.adapters.registry import *;"
        "[*map(installed_versions, default_adapter_names())];"
        "print(*{'openai', 'pydantic', 'agno', 'agents', 'langchain', 'smolagents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_each_adapter_names_an_extra_that_exists():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {get_adapter(name).extra for name in adapter_names()} - {""} <= set(extras)


def test_the_extra_for_all_apis_has_every_client_that_a_default_framework_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    adapters = map(get_adapter, registry.default_adapter_names())
    needed = {name for adapter in adapters for names in adapter.api_packages.values() for name in names}
    assert needed == {requirement.partition(">")[0] for requirement in extras["all-apis"]}


def test_a_missing_framework_gets_the_command_that_installs_it(monkeypatch, capsys):
    def missing(package):
        raise metadata.PackageNotFoundError(package)

    monkeypatch.setattr(registry.metadata, "version", missing)
    assert installed_versions("base") == installed_versions("minagent") == {}
    with pytest.raises(UsageError, match=r"extra \[smolagents\] with: .*pip install .*'smolagents>="):
        installed_versions("smolagents-toolcalling")
    assert list(choose((), None)) == ["base", "minagent"]
    (message,) = capsys.readouterr().err.splitlines()
    assert "left out: agno, autogen" in message and "extra [all]" in message


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean langgraph"):
        get_adapter("langraph")


def test_an_entry_point_adds_an_adapter_and_its_code_is_counted(tmp_path, monkeypatch):
    body = '"""Not counted."""\n\n    # nor this\n    return (\n        job.prompt\n    )'
    monkeypatch.syspath_prepend(install_adapter(tmp_path, "echoing", body)["PYTHONPATH"])
    assert adapter_names()[-1] == "echoing"
    assert lines_of_code(get_adapter("echoing")) == 4


def test_a_broken_entry_point_is_named(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_adapter(tmp_path, "garbled", "return (")["PYTHONPATH"])
    with pytest.raises(UsageError, match=r"'garbled' \(garbled_adapter:ADAPTER\) cannot be loaded"):
        get_adapter("garbled")


def test_no_code_outside_the_adapters_knows_a_framework():
    """A command in a help text or a message may use one as its example, and a trace names its library."""
    names = re.compile("|".join(name.replace("-", ".") for name in adapter_names() if name != "base"))
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "agtrace").rglob("*.py")
        if path.parent.name not in ("adapters", "traces")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if names.fullmatch(node.value.lower())
    ]
    assert found == []
