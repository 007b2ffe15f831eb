import gzip
import json

import pytest

from agtrace import load
from agtrace.cassettes.run import Run
from agtrace.errors import UsageError
from tests.cassettes.formats.recordings import HAR, REPLY, RUBY_VCR, URL, VCRPY


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            path = tmp_path / "recordings" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Run("recordings", tmp_path / "recordings")

    return folder


def test_recordings_are_found_by_their_content_and_the_rest_is_listed(folder):
    unrelated = {
        "README.md": f"# Cassettes\nThey look like this:\n{VCRPY}",
        "__init__.py": "",
        "chart.yaml": "name: {{ .Values.name }}\n  broken: [",
        "logo.png": b"\x89PNG\xff",
        "settings.json": '{"log": {"level": "info"}, /* why */ "interactions": 3}',
    }
    run = folder({"test_gpt-4.1": VCRPY, "deep/a.txt": RUBY_VCR, "b.json": HAR, "._b.json": "x", **unrelated})
    assert list(run.cassettes) == ["b.json", "deep/a.txt", "test_gpt-4.1"]
    assert (len(list(run.exchanges())), run.stored_gaps(), run.unrelated_files) == (3, [], list(unrelated))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", VCRPY[:60], "line 3"),
        ("a.yaml", "", "the file is empty"),
        ("a.yaml", bytes(100), "line 1"),
        ("a.yaml", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.yaml", f"<<<<<<< HEAD\n{VCRPY}=======\n", "merge-conflict"),
        ("a.yaml.gz", gzip.compress(VCRPY.encode())[:50], "cut short"),
        ("a.har", HAR[:9], "line 2"),
        ("a.json", json.dumps([{"path": URL, "response": REPLY}]), "another format"),
        ("a.jsonl", '{"parentUuid":null}\n{}\n', "Claude Code"),
        ("a.mitm", "2693:9:websocket;0:~", "mitmproxy"),
    ],
    ids=range(10),
)
def test_a_file_that_may_hold_calls_and_cannot_be_read_is_a_gap_and_hides_no_other(
    name, content, cause, folder
):
    run = folder({name: content, "b.yaml": VCRPY})
    (gap,) = run.stored_gaps()
    assert (gap.what, name in gap.description, cause in gap.description) == ("unreadable_file", True, True), (
        gap
    )
    assert len(list(run.exchanges())) == 1
    assert run.stored_gaps(["b.yaml"]) == []


def test_a_compressed_copy_is_read_once_and_a_different_recording_is_kept(folder):
    packed = gzip.compress(VCRPY.encode())
    run = folder(
        {"a.yml": VCRPY, "a.yml.gz": packed, "b.yml": RUBY_VCR, "b.yml.gz": packed, "c.yml.gz": packed}
    )
    assert list(run.cassettes) == ["a.yml", "b.yml", "b.yml.gz", "c.yml"]


def test_linked_folders_are_read_once_and_a_broken_link_is_a_gap(folder, tmp_path):
    run = folder({"a.yaml": VCRPY, "../elsewhere/b.yaml": VCRPY})
    (run.path / "linked").symlink_to(tmp_path / "elsewhere")
    (run.path / "loop").symlink_to(run.path)
    (run.path / "gone.yaml").symlink_to(tmp_path / "gone")
    assert (len(list(run.exchanges())), len(run.stored_gaps())) == (2, 1)


def test_show_says_what_it_skipped_and_no_budget_passes_over_an_unreadable_file(folder, agtrace):
    run = folder({"a.yaml": VCRPY, "notes.txt": "hello"})
    note = f"Skipped 1 file of {run.path.name} with no sign of a recording: notes.txt."
    assert note in " ".join(agtrace("show", run.path).stdout.split())
    assert "with no sign of a recording: notes.txt." in load(run.path)._repr_html_()
    assert agtrace("check", run.path, "--max-tokens", 100).returncode == 0
    folder({"b.yaml": VCRPY[:60]})
    checked = agtrace("check", run.path, "--max-tokens", 100)
    assert (checked.returncode, "b.yaml" in "".join(checked.stdout.split())) == (2, True), checked.stderr


def test_a_folder_with_no_recording_says_what_it_holds(folder, store):
    with pytest.raises(UsageError, match=r"no recording.*notes\.txt"):
        store.open(folder({"notes.txt": "hello"}).path)


def test_skipped_files_are_named_in_json_and_in_a_diff(folder, agtrace):
    run = folder({"a.yaml": VCRPY, "notes.txt": "hello"})
    for command in (["show", run.path, "--json"], ["diff", run.path, run.path / "a.yaml"]):
        assert "with no sign of a recording: notes.txt." in " ".join(agtrace(*command).stdout.split())
