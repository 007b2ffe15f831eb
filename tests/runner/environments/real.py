"""Real frameworks in real environments, which all the tests of one session share."""

import os
from pathlib import Path

from tests.conftest import run_agtrace, skip_outside_ci

RELEASED_BEFORE = "2027-01-02T00:00:00Z"
"""uv installs nothing newer, so that no new release can fail a test. Move it on to try today's releases."""
PINS = Path(__file__).with_name("frameworks.txt")


class SharedEnvironments:
    def __init__(self, tmp_path_factory):
        base = tmp_path_factory.getbasetemp()
        self.cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
        self.variables = {
            "AGTRACE_CACHE_DIR": str(self.cache),
            "UV_EXCLUDE_NEWER": RELEASED_BEFORE,
            "UV_CONSTRAINT": str(PINS),
        }

    def make(self, *words):
        """The folder of the environment that `agtrace env WORDS` makes."""
        result = run_agtrace("env", *words, cwd=self.cache.parent, env=self.variables)
        if "the package index cannot be reached" in result.stderr:
            skip_outside_ci("no package index answers")
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.strip())
