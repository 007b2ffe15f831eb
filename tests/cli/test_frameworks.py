"""`agtrace frameworks` lists what each adapter declares."""

import json

from click.testing import CliRunner

from agtrace.cli import main
from tests.adapters.plugins import install_adapter


def listing(*options, status=0):
    result = CliRunner().invoke(main, ["frameworks", *options], env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == status
    return result


def rows(screen, name):
    return [" ".join(line.split()[1:]) for line in screen.splitlines() if line.startswith(f"{name}  ")]


def test_the_tables_say_what_works_on_which_api_and_why_not():
    screen = listing().stdout
    assert rows(screen, "autogen") == ["yes default no yes no", "yes yes chat* chat yes"]
    assert rows(screen, "smolagents")[1] == "yes yes no chat, gemini yes"
    assert "* autogen takes no tool with an optional argument, if there is an output schema." in screen
    assert "\nsmolagents takes no schema for its final answer.\n" in screen
    assert "\nautogen's client for Anthropic takes no output schema.\n" in screen


def test_the_json_has_each_api_apart():
    found = {each["name"]: each for each in json.loads(listing("--json").stdout)["frameworks"]}
    assert (found["agno"]["installed"], found["agno"]["default_api"]) == (True, "responses")
    assert found["agno"]["apis"]["responses"] == {
        "missing_packages": [],
        "features": {
            "tools": "yes",
            "history": "yes",
            "output_schema": "yes",
            "seed": "no",
            "max_steps": "yes",
        },
        "limitations": [{"feature": "seed", "reason": "the Responses API takes no seed"}],
    }


def test_nothing_is_claimed_for_an_adapter_that_declares_nothing(tmp_path, monkeypatch):
    install_adapter(tmp_path, "absent", "pass", "packages=['no-such-package']")
    options = "apis=['chat', 'gemini'], api_packages={'gemini': ['no-such-client']}"
    monkeypatch.syspath_prepend(install_adapter(tmp_path, "silent", "pass", options)["PYTHONPATH"])
    screen = listing().stdout
    assert rows(screen, "absent") == ["no default no no no", " ".join(["unknown"] * 5)]
    assert "no-such-client" in screen and "no-such-package" not in screen


def test_a_broken_adapter_is_named_and_hides_no_other(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_adapter(tmp_path, "unfinished", "return (")["PYTHONPATH"])
    result = listing(status=2)
    assert "'unfinished'" in result.stderr and rows(result.stdout, "base")
