"""Diffs that share one reading of each run are the same as diffs that read their own."""

import pickle
from dataclasses import replace
from itertools import permutations

import pytest

from agtrace.explain import pairs
from agtrace.explain.diff import diff
from agtrace.explain.rounds import Rounds
from agtrace.explain.run import RunReader
from tests.explain.runs import chat, drift_run, program_run, search, system, user

RULES = "Answer in one sentence, and name your source."


@pytest.fixture
def read_again(monkeypatch):
    """The names of the pairs of runs that were read a second time."""
    names = []

    def noted(a, b, *arguments, **options):
        names.append((a.name, b.name))
        return diff(a, b, *arguments, **options)

    monkeypatch.setattr(pairs, "diff", noted)
    return names


def assert_same_diffs(*runs):
    readers, positions = list(map(RunReader, runs)), list(permutations(range(len(runs)), 2))
    together = pairs.PairDiffs(readers, positions)

    def read_sample(position, key):
        readers[position].read([key])
        yield together.end_sample(position, key)

    rounds = Rounds(readers, read_sample, together.end_run)
    for turns in rounds:
        together.end_round({position: tally for position, _, (tally,) in turns})
    alone = (diff(runs[a], runs[b]) for a, b in positions)
    expected = [replace(found, new_framework_text=(), new_unplaced_text=()) for found in alone]
    assert list(together.diffs(rounds.results, is_worth_processes=False)) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected  # or a process's work would be done again


def test_runs_that_cut_their_text_alike_are_read_once(tmp_path, read_again):
    assert_same_diffs(
        program_run(tmp_path, "plain", search()),
        program_run(tmp_path, "ruled", search(system(RULES), extra=5)),
        program_run(tmp_path, "brief", search(answer_call=False)),
    )
    assert read_again == []


def test_runs_that_name_other_authors_for_one_text_are_read_again(tmp_path, read_again):
    sources = {RULES: [(RULES, "kit", "kit/rules.py", 3)]}
    assert_same_diffs(
        program_run(tmp_path, "blamed", search(system(RULES)), sources),
        program_run(tmp_path, "unblamed", search(system(RULES), answer_call=False)),
        program_run(tmp_path, "plain", search()),
    )
    assert read_again == [("blamed", "unblamed"), ("unblamed", "blamed")]


def test_estimated_runs_and_drifts_are_read_again(tmp_path, read_again):
    plain = program_run(tmp_path, "plain", search())
    estimated = program_run(tmp_path, "estimated", [chat(user(RULES), model="qwen-3", extra=4)])
    assert_same_diffs(plain, estimated, drift_run(plain, search(system(RULES))))
    assert len(read_again) == 6
