"""Jobs give the same results and errors on several cores as on one."""

import os
import subprocess
import sys
import threading

import pytest

from agtrace.explain.parallel import in_parallel, using_all_cores
from benchmarks.speed.task_runs import write_pair

PROGRAM = """
parent = os.getpid()
print(*in_parallel([lambda n=n: (n, os.getpid() != parent) for n in range(5)]))
print(*in_parallel([lambda: 1, lambda: os._exit(9) if os.getpid() != parent else 2]))
list(in_parallel([lambda: 1, lambda: 1 / 0]))
"""


needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="Needs two cores"
)


def run(program):
    opening = """
import os, time
from agtrace.explain.parallel import in_parallel, using_all_cores
(cores := using_all_cores()).__enter__()
"""
    return subprocess.run(
        [sys.executable, "-c", opening + program], capture_output=True, text=True, timeout=30
    )


@needs_two_cores
def test_results_come_in_order_and_a_job_that_fails_or_dies_is_done_again_in_the_parent():
    result = run(PROGRAM)
    assert result.stdout.splitlines() == ["(0, True) (1, True) (2, True) (3, True) (4, True)", "1 2"]
    assert result.stderr.count("Traceback") == 1
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_program_with_another_thread_is_never_forked():
    pids = []
    thread = threading.Thread(target=using_all_cores()(lambda: pids.extend(in_parallel([os.getpid] * 3))))
    thread.start()
    thread.join()
    assert pids == [os.getpid()] * 3


def test_nothing_is_forked_unless_the_caller_allows_it():
    program = "cores.__exit__(None, None, None); print({*in_parallel([os.getpid] * 3)} == {os.getpid()})"
    assert run(program).stdout == "True\n"


@needs_two_cores
def test_jobs_are_done_here_if_no_process_can_be_started():
    program = """
def refuse(): raise BlockingIOError(11, "Resource temporarily unavailable")
os.fork = refuse
print(*in_parallel([lambda: 1, lambda: 2, lambda: 3]))
"""
    assert run(program).stdout == "1 2 3\n"


@needs_two_cores
def test_no_process_outlives_a_killed_parent():
    program = """
parent = os.getpid()
list(in_parallel([lambda: time.sleep(60), lambda: (os.kill(parent, 9), time.sleep(60))]))
"""
    assert run(program).returncode == -9  # `run` waits for every process that holds its pipes


@needs_two_cores
def test_the_progress_of_a_forked_job_is_shown_while_it_is_awaited():
    program = """
from agtrace import progress
progress.QUIET_SECONDS = 0
progress.CURRENT_LINE.set(progress.ProgressLine())
list(in_parallel([lambda: progress.note_progress("Reading b", 7, 9), lambda: None]))
"""
    assert run(program).stderr.count("agtrace: Reading b: 7 of 9") == 1


@needs_two_cores
@pytest.mark.parametrize("starts_thread", [True, False])
def test_rounds_are_not_forked_if_a_thread_has_started_since_they_were_made(tmp_path, starts_thread):
    runs = [str(run / "custom") for run in write_pair(tmp_path, 120)]
    program = f"""
import pathlib, threading
from agtrace.cassettes.run import Run
from agtrace.explain.rounds import Rounds
from agtrace.explain.run import RunReader

readers = [RunReader(Run.at(pathlib.Path(path))) for path in {runs!r}]
read_sample = lambda at, key: (None for _ in readers[at].attempts([key]))
rounds = Rounds(readers, read_sample, lambda _: os.getpid())
if {starts_thread}:
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
print(rounds.read_to_end() == [os.getpid()] * 2)
"""
    assert run(program).stdout == f"{starts_thread}\n"
