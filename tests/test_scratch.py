import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX locks")

HOLDER = """
from agtrace.scratch import scratch_folder
with scratch_folder():
    print(flush=True)
    input()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def holder():
    process = subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def left_by_a_kill(temporary):
    before = set(temporary.iterdir())
    with holder() as process:
        process.kill()
    (folder,) = set(temporary.iterdir()) - before
    return folder


def use_a_folder():
    holder().communicate(b"\n")


def test_the_next_command_removes_the_folders_of_a_killed_one(agtrace, temporary):
    assert agtrace("record", "--name", "run", "--", "sh", "-c", "kill -9 $PPID").returncode == -9
    assert list(temporary.iterdir())
    agtrace("record", "--name", "run", "--", "true")
    assert list(temporary.iterdir()) == []


def test_the_folder_of_a_living_process_stays(temporary):
    with holder() as process:
        (folder,) = temporary.iterdir()
        use_a_folder()
        assert list(temporary.iterdir()) == [folder]
        process.communicate(b"\n")
    assert list(temporary.iterdir()) == []


def test_a_folder_stays_unless_its_owner_is_known_to_be_gone(temporary, tmp_path):
    elsewhere = left_by_a_kill(temporary).rename(tmp_path / "elsewhere")
    (left_by_a_kill(temporary) / ".agtrace-owner").write_text(f"not-{os.uname().nodename}\n")
    (left_by_a_kill(temporary) / ".agtrace-owner").write_text("")  # as it is just before it is locked
    (temporary / "agtrace-link").symlink_to(elsewhere)
    (temporary / "agtrace-mine").mkdir()
    (temporary / "agtrace-notes.txt").touch()
    before = set(tmp_path.rglob("*"))
    use_a_folder()
    assert set(tmp_path.rglob("*")) == before
