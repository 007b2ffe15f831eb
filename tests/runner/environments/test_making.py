"""uv really makes these environments, from wheels in a local folder."""

import os
import shutil
import socket
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from agtrace.errors import UsageError
from agtrace.runner.environments import making
from agtrace.runner.environments.installed import PythonEnvironment, environments_folder, own_environments
from tests.conftest import skip_outside_ci


def write_wheel(folder, name, version, *requirements):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requirements)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    if not shutil.which("uv"):
        skip_outside_ci("needs uv")
    for name, version, *needs in [("toy", "1.0", "part<2"), ("toy", "2.0"), ("part", "1.0"), ("part", "2.0")]:
        (project := tmp_path / "index" / name).mkdir(parents=True, exist_ok=True)
        write_wheel(project, name, version, *needs)
        links = (f'<a href="{each.name}">{each.name}</a>' for each in project.glob("*.whl"))
        (project / "index.html").write_text("".join(links))
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "index").as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("AGTRACE_CACHE_DIR", str(tmp_path / "my cache"))


def make(*requirements, notice=lambda message: None):
    return making.get_or_make("toy", requirements, " ".join(requirements), notice)


def visible():
    return [path for path in environments_folder().iterdir() if path.suffix != ".lock"]


def test_an_environment_is_announced_made_and_then_reused_without_uv(monkeypatch):
    said = []
    folder = make("toy==1.0", notice=said.append)
    code = "import toy, part; print(toy.VERSION, part.VERSION)"
    assert subprocess.check_output([PythonEnvironment(folder).python, "-c", code], text=True) == "1.0 1.0\n"
    assert "Installing toy==1.0" in said[0] and f"{folder}. Delete that folder" in said[-1]
    assert [(each.folder, each.made_for()) for each in own_environments()] == [(folder, "toy==1.0")]

    monkeypatch.setenv("PATH", "")
    assert make("toy==1.0", notice=pytest.fail) == folder
    with pytest.raises(UsageError, match=r"toy==2\.0 needs .* uv, which is not on the PATH"):
        make("toy==2.0")


def test_the_versions_beside_agtrace_are_kept_where_they_fit(monkeypatch):
    monkeypatch.setattr(making, "_installed_here", lambda: ["part==1.0", "toy==1.0", "private==3"])
    versions = PythonEnvironment(make("toy>=2", "part")).versions(["toy", "part", "private"])
    assert versions == {"toy": "2.0", "part": "1.0"}


def test_commands_at_once_install_it_once():
    said = []
    with ThreadPoolExecutor(3) as pool:
        folders = set(pool.map(lambda _: make("toy", notice=said.append), range(3)))
    assert list(folders) == visible()
    assert sum(message.startswith("Installing") for message in said) == 1


def test_an_interrupted_install_leaves_nothing_and_a_killed_one_is_cleared_away(monkeypatch):
    install = making._install

    def interrupted(*arguments):
        install(*arguments)
        assert own_environments() == []
        (staging,) = visible()
        shutil.copytree(staging, f"{staging}-killed", symlinks=True)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(making, "_install", interrupted)
        make("toy")
    assert [path.name.endswith("-killed") for path in visible()] == [True]
    assert own_environments() == []
    assert [make("toy")] == visible()


@pytest.mark.parametrize("lost", ["bin/python", "lib/*/site-packages/toy-*"])
def test_a_damaged_environment_is_made_again(lost):
    (path,) = (folder := make("toy")).glob(lost)
    path.rename(path.with_name("gone"))
    assert make("toy") == folder and PythonEnvironment(folder).meets(["toy==2"])


def test_the_project_in_the_current_folder_cannot_choose_the_index(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    write_wheel(project, "toy", "9.0")
    (project / "uv.toml").write_text(f"find-links = [{str(project)!r}]")
    monkeypatch.chdir(project)
    assert PythonEnvironment(make("toy")).versions(["toy"]) == {"toy": "2.0"}


@pytest.mark.parametrize(
    ("requirements", "cause"),
    [
        (["toy==7.0"], "no such package or version"),
        (["nothing"], "no such package or version"),
        (["toy==1.0", "part>=2"], "conflicts"),
    ],
)
def test_what_cannot_be_installed_is_explained(requirements, cause):
    with pytest.raises(UsageError, match=f"(?s)cannot be installed: .*{cause}.*uv said:.*{requirements[0]}"):
        make(*requirements)
    assert visible() == []


def test_an_index_that_does_not_answer_is_explained(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        with pytest.raises(UsageError, match="the package index cannot be reached"):
            make("toy")


def test_a_cache_that_cannot_be_written_names_the_variable(tmp_path):
    (tmp_path / "my cache").write_text("a file")
    with pytest.raises(UsageError, match="Set AGTRACE_CACHE_DIR"):
        make("toy")
