"""Jobs give the same results and errors on several cores as on one."""

import os
import subprocess
import sys
import threading

import pytest

from agtrace.explain.parallel import in_parallel

PROGRAM = """
import os
from agtrace.explain.parallel import in_parallel

parent = os.getpid()
print(*in_parallel("", [lambda n=n: (n, os.getpid() != parent) for n in range(5)]))
print(*in_parallel("", [lambda: 1, lambda: os._exit(9) if os.getpid() != parent else 2]))
list(in_parallel("", [lambda: 1, lambda: 1 / 0]))
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="Needs two cores")
def test_results_come_in_order_and_a_job_that_fails_or_dies_is_done_again_in_the_parent():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["(0, True) (1, True) (2, True) (3, True) (4, True)", "1 2"]
    assert result.stderr.count("Traceback") == 1
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_program_with_another_thread_is_never_forked():
    pids = []
    thread = threading.Thread(target=lambda: pids.extend(in_parallel("", [os.getpid] * 3)))
    thread.start()
    thread.join()
    assert pids == [os.getpid()] * 3
