"""This module opens a run around each test with its fixtures, and around each fixture of a wider scope."""

from collections.abc import Generator
from typing import Any

import pytest

from agtrace.errors import AgtraceError
from agtrace.pytest_plugin import uses_agtrace
from agtrace.pytest_plugin.marker import Marker, store_beside
from agtrace.pytest_plugin.open_run import OpenRun
from agtrace.pytest_plugin.summary import RunReport
from agtrace.pytest_plugin.wide_fixtures import WideFixture, WideFixtures
from agtrace.report.text import printable

TEST_RUN = pytest.StashKey[OpenRun]()


class RunPerTest:
    """RunPerTest is the part of the plugin that is registered only if some test uses agtrace."""

    def __init__(self, tests: list[pytest.Item]) -> None:
        self._wide_fixtures = WideFixtures(tests)
        self._test: pytest.Item | None = None
        """The running test, if it has a run."""
        self._has_failed = False
        """Whether the running test was reported as failed or skipped, for a cause of its own."""
        self._reports: list[RunReport] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Open the test's run, before its fixtures are set up."""
        if uses_agtrace(item):
            try:
                marker = Marker.of(item)
                item.stash[TEST_RUN] = OpenRun(
                    store_beside(item.path), marker.run_name(item), marker, item.config
                )
            except AgtraceError as error:
                raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
            self._test = item

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        """Give a wide fixture runs of its own, since any of several tests may set it up or tear it down."""
        if not (fixture := self._wide_fixtures.find(fixturedef, request, self._test)):
            return (yield)
        teardown: list[OpenRun | None] = []
        # Finalizers run in reverse, so these two go around the fixture's own.
        request.addfinalizer(lambda: self._close(teardown[0], succeeded=True) if teardown else None)
        setup, succeeded = self._open(fixture, "setup", request.config), False
        try:
            value = yield
            succeeded = True
        finally:
            self._close(setup, succeeded=succeeded)
        request.addfinalizer(lambda: teardown.append(self._open(fixture, "teardown", request.config)))
        return value

    def _open(self, fixture: WideFixture, stage: str, config: pytest.Config) -> OpenRun | None:
        is_forced = config.getoption("--agtrace-force")
        name = fixture.run_name(stage, is_forced=is_forced)
        may_replace_calls = is_forced or config.getoption("--agtrace-resume")
        has_recorded_test = self._test and not self._test.stash[TEST_RUN].is_missing
        if fixture.is_setup_method and has_recorded_test and not (fixture.has_run(name) or may_replace_calls):
            return None  # 0.1.0 recorded its calls in the test's run
        return OpenRun(fixture.store, name, fixture.marker, config)

    def _close(self, fixture: OpenRun | None, *, succeeded: bool) -> None:
        if not fixture:
            return
        fixture.program.result.succeeded = succeeded
        try:
            fixture.fail_on_misses()
            if succeeded:
                fixture.fail_on(fixture.over_budget())
        finally:
            fixture.close()
        if (report := fixture.report(fixture.program.run.name))["totals"]["calls"] or report["notes"]:
            self._reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Fail the test for a miss or a broken budget."""
        test = item.stash.get(TEST_RUN, None)
        if test is None:
            return (yield)
        try:
            yield
            test.program.result.succeeded = True
        finally:
            test.fail_on_misses()
        test.fail_on(test.over_budget())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        """Close the test's run, after its fixtures are torn down."""
        try:
            return (yield)
        finally:
            self._test = None
            if test := item.stash.get(TEST_RUN, None):
                del item.stash[TEST_RUN]  # it holds the whole recording
                test.program.result.succeeded &= not self._has_failed
                self._has_failed = False
                test.close()
                if test.program.result.succeeded:
                    self._reports.append(test.report(item.nodeid))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Note a failure, and attach the runs' totals to the test's last report, for the closing summary."""
        report = yield
        # A failure of a `unittest.TestCase`, or of a subtest, is only reported and never raised.
        if call.when == "call" and call.excinfo and (test := item.stash.get(TEST_RUN, None)):
            is_skipped_subtest = report.skipped and not test.program.result.succeeded  # the test goes on
            self._has_failed |= call.excinfo.value is not test.failure and not is_skipped_subtest
        if call.when == "teardown" and self._reports:
            report.agtrace, self._reports = self._reports, []  # type: ignore[attr-defined]
        return report
