"""This module says which fixtures of a wider scope than one test get runs of their own, and names those."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from agtrace.cassettes.store import Store
from agtrace.pytest_plugin.marker import Marker, safe_name, store_beside

_SETUP_METHOD = re.compile(r"_(?:xunit|unittest)_(setup_class|setup_module|setUpClass)_fixture_")
"""The name of the fixture through which pytest calls such a method, and its teardown."""
_UNSTABLE_REPR = re.compile(r" at 0x|\{[^:]*\}|/pytest-of-")
"""An address, a set's order and a temporary folder differ from one process to the next."""
_NO_PARAMETER = object()


@dataclass(frozen=True)
class WideFixture:
    """A WideFixture is one setting up of a fixture that several tests may share."""

    store: Store
    marker: Marker
    name: str
    is_setup_method: bool
    place: str
    """The class or module that it is set up for, if its own file does not say."""
    parameter: str
    position: str
    """The parameter's position, by which 0.1.0 named the runs."""

    def run_name(self, stage: str, *, is_afresh: bool) -> str:
        """Return the name of the run for its `setup` or its `teardown`."""
        by_value, by_position = (
            safe_name(f"{self.name}.{stage}", self.place + each) for each in (self.parameter, self.position)
        )
        is_from_first_release = not self.has_run(by_value) and self.has_run(by_position)
        return by_position if is_from_first_release and not is_afresh else by_value

    def has_run(self, name: str) -> bool:
        """Return whether a run of this name is recorded."""
        return self.store.folder(name).exists()


class WideFixtures:
    """WideFixtures know which of the selected tests that have runs use each fixture."""

    def __init__(self, tests: Iterable[pytest.Item]) -> None:
        self._users: defaultdict[tuple[object, str], list[pytest.Item]] = defaultdict(list)
        for test in tests:
            for node in test.listchain()[:-1]:
                for name in getattr(test, "fixturenames", ()):
                    self._users[node, name].append(test)

    def find(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, running: Marker | None
    ) -> WideFixture | None:
        """Return the fixture that is being set up, or None if it gets no runs.

        `running` is the running test's marker. A test with none may set up a fixture for those that have one.
        """
        if fixture.scope == "function":
            return None
        method = _SETUP_METHOD.match(fixture.argname)
        file = request.node.path if method else Path(inspect.getfile(inspect.unwrap(fixture.func)))
        if "site-packages" in file.parts or not (marker := running or self._marker_of_user(fixture, request)):
            return None
        # A test's own limits would apply or not by the order of the tests.
        shared = Marker.of(request.node)
        limits = {name: getattr(shared, name) for name in ("max_tokens", "max_calls", "max_cost")}
        position = str(getattr(request, "param_index", 0) or "")
        value = repr(request.param) if hasattr(request, "param") else ""
        return WideFixture(
            store_beside(file),
            replace(marker, **limits),
            method[1] if method else fixture.argname,
            bool(method),
            request.node.nodeid if request.node.path != file or fixture.scope == "class" else "",
            position if _UNSTABLE_REPR.search(value) else value,
            position,
        )

    def _marker_of_user(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Marker | None:
        parameter = getattr(request, "param", _NO_PARAMETER)
        for test in self._users.get((request.node, fixture.argname), ()):
            given = test.callspec.params if hasattr(test, "callspec") else {}
            if (own := given.get(fixture.argname, _NO_PARAMETER)) is parameter or repr(own) == repr(
                parameter
            ):
                return Marker.of(test)
        return None
