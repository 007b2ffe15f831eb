"""The manual's commands run, page by page, with loopback servers in place of a paid API and a backend."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agtrace.cli import main
from agtrace.runner.scripted.server import ScriptedModel
from agtrace.task_support.protocol import Script
from tests.conftest import ROOT, SHARED_DATA, run_agtrace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"(?:\w+=\S+ )*(?:agtrace|pytest) ")
EXAMPLE = ROOT / "cassettes" / "example-coding-agent"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(
        rf'^```{language}(?: title="(.+)")?\n((?s:.*?))^```', page.read_text("utf-8"), re.MULTILINE
    )


def commands(page):
    """Return each command to run, with the lines of output that the page shows for it.

    A `console` block that shows no output needs something that a test lacks, and is only parsed.
    """
    found = []
    for language, block in re.findall(r"^```(sh|console)\n((?s:.*?))^```", page.read_text("utf-8"), re.M):
        if language == "sh":
            found += [(line, []) for line in block.splitlines() if COMMAND.match(line)]
        elif re.search(r"^[^$]", block, re.M) and page.name != "coding-agents.md":
            for command, *output in map(str.splitlines, re.split(r"^\$ (?:uv run )?", block, flags=re.M)[1:]):
                found.append((command, [line for line in output if line != "..."]))
    return found


@pytest.fixture(scope="module")
def environment():
    script = Script("Yes, we have 4.", [("stock", {"item": "kettle"})])
    with ScriptedModel(lambda key: script) as model:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        yield os.environ | {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "unused", "PATH": path}


@pytest.fixture(scope="module")
def reader_so_far(tmp_path_factory, environment):
    """The folder of someone who has followed the README."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "questions.csv").write_text("input,target\nHow many kettles?,4\n")
    run_agtrace("record", "base", "smolagents", "autogen", cwd=folder, check=True)
    return folder


@pytest.fixture
def folder(reader_so_far, tmp_path):
    return shutil.copytree(reader_so_far, tmp_path / "reader")


def add_travelplanner_files(folder, shared_data):
    data = shared_data / "travelplanner"
    (folder / "validation.csv").symlink_to(data / "train.csv")
    (folder / "database").symlink_to(data / "database")
    with (data / "verdicts.jsonl").open() as verdicts:
        plans = [
            {key: json.loads(line)[key] for key in ("idx", "plan")} for line in itertools.islice(verdicts, 5)
        ]
    (folder / "plans.jsonl").write_text("\n".join(map(json.dumps, plans)))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_work_in_order_and_print_what_it_shows(page, folder, environment, upstream):
    upstream.routes["/v1/traces"] = lambda handler, seen: handler.reply(b"")
    for title, code in blocks(page, "python"):
        if title:
            (folder / title).write_text(code)
    for command, shown in commands(page):
        if "validation.csv" in command and not (folder / "validation.csv").exists():
            if not SHARED_DATA.is_dir() and not os.environ.get("CI"):
                continue
            add_travelplanner_files(folder, SHARED_DATA)
        if EXAMPLE.name in command:
            shutil.copytree(EXAMPLE, folder / "cassettes" / EXAMPLE.name, dirs_exist_ok=True)
        command = command.replace("http://localhost:6006", upstream.url)
        result = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        status = 1 if any("FAIL" in line for line in shown) else 0
        assert result.returncode == status, f"{command}\n{result.stdout}\n{result.stderr}"
        if sys.version_info < (3, 12) and EXAMPLE.name in command:
            continue  # Claude's tokens are only estimated there
        printed = [line.rstrip() for line in result.stdout.splitlines()]
        assert [line for line in shown if line not in printed] == [], f"{command}\n{result.stdout}"


def test_the_python_example_runs(folder, environment):
    _, code = blocks(ROOT / "docs/python.md", "python")[0]
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    assert output.splitlines()[1].split()[0] == "user"


def test_every_command_that_is_shown_anywhere_parses(tmp_path, monkeypatch):
    """Also those that need a paid model, a download or another program, and the examples in --help."""
    monkeypatch.chdir(tmp_path)
    for name in ("plans.jsonl", "validation.csv"):
        Path(name).touch()
    context = main.make_context("agtrace", ["ls"])
    helps = [main.get_command(context, name).help for name in main.list_commands(context)]
    assert all("Example" in text for text in helps)
    texts = [
        *(block for page in PAGES for kind in ("console", "yaml") for _, block in blocks(page, kind)),
        *helps,
    ]
    lines = re.findall(
        r"^\s*(?:\$ |- run: )?(?:uv run (?:--with \S+ )?)?agtrace ([^|>\n]+)", "\n".join(texts), re.M
    )
    assert len(lines) > 25
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        assert main.get_command(context, name).make_context(name, arguments, parent=context)


@every_page
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https:)([^)#]*)(#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
