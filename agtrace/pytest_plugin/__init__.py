"""This package is the pytest plugin. This module loads in every suite, so it leaves the work to `runs`."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agtrace.pytest_plugin.open_run import OpenRun

LIVE_OPTIONS = ("--agtrace-record", "--agtrace-force", "--agtrace-resume")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options that record, and the one that drifts."""
    group = parser.getgroup("agtrace")
    group.addoption("--agtrace-record", action="store_true", help="Record the runs that are missing, live.")
    group.addoption("--agtrace-force", action="store_true", help="Record the selected tests afresh, live.")
    group.addoption(
        "--agtrace-resume", action="store_true", help="Record only the requests that differ, live."
    )
    group.addoption(
        "--agtrace-drift",
        action="store_true",
        help="Hold edited prompts to their budgets, with the recorded replies. Nothing is spent or stored.",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Declare the marker, and refuse options that contradict each other."""
    live = [flag for flag in LIVE_OPTIONS if config.getoption(flag)]
    if live and config.getoption("--agtrace-drift"):
        raise pytest.UsageError(f"--agtrace-drift spends nothing, and {live[0]} goes live. Pass only one.")
    config.addinivalue_line(
        "markers",
        "agtrace(name=None, *, mask=(), allow=(), realtime=False, max_tokens=None, max_calls=None, "
        "max_cost=None): answer the test's HTTP requests from its recorded run, within a budget.",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Load the rest of the plugin if any selected test uses it."""
    if tests := list(filter(uses_agtrace, items)):
        from agtrace.pytest_plugin.runs import RunPerTest

        config.pluginmanager.register(RunPerTest(tests), "agtrace-runs")


def uses_agtrace(item: pytest.Item) -> bool:
    """Return whether a test has the marker or the fixture."""
    return "agtrace_run" in getattr(item, "fixturenames", ()) or bool(item.get_closest_marker("agtrace"))


@pytest.fixture
def agtrace_run(request: pytest.FixtureRequest) -> "OpenRun":
    """Return the test's run, with `calls`, `input_tokens`, `output_tokens`, `cost` and `savings`."""
    from agtrace.pytest_plugin.runs import TEST_RUN

    if TEST_RUN not in request.node.stash:
        pytest.fail("Name `agtrace_run` as an argument, or mark the test with @pytest.mark.agtrace.")
    item: pytest.Item = request.node
    return item.stash[TEST_RUN]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Print the calls, tokens and cost of the tests' runs."""
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    if figures := [run for report in reports for run in getattr(report, "agtrace", ())]:
        from agtrace.pytest_plugin.summary import summary_lines

        terminalreporter.section("agtrace")
        for line in summary_lines(figures):
            terminalreporter.line(line)
