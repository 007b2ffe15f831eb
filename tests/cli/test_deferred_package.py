import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agtrace.cli._deferred_package import defer_init


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "orchard").mkdir()
    (folder / "__init__.py").write_text(
        "import time\nfrom . import trees\ntrees.STARTS.append(1)\n"
        "time.sleep(0.05)\nfrom .barn import CRATES\n"
    )
    (folder / "trees.py").write_text("from . import soil\nSTARTS = []\n")
    (folder / "soil.py").write_text("")
    (folder / "barn.py").write_text("CRATES = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "orchard"
    for name in [name for name in sys.modules if name.partition(".")[0] == "orchard"]:
        del sys.modules[name]


def test_a_module_is_imported_without_the_init_of_its_package(package):
    defer_init(package)
    assert importlib.import_module("orchard.trees").STARTS == []
    assert "orchard.barn" not in sys.modules


def test_every_thread_finds_the_package_whole_and_its_init_runs_once(package):
    defer_init(package)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: importlib.import_module(package).CRATES, range(4))) == [7] * 4
    assert not hasattr(sys.modules[package], "pears")
    assert sys.modules[package].trees.STARTS == [1]


def test_a_package_that_is_imported_or_missing_is_left_alone(package):
    imported = importlib.import_module(package)
    defer_init(package)
    defer_init("no_such_orchard")
    assert sys.modules[package] is imported and "no_such_orchard" not in sys.modules


def test_a_price_needs_no_http_client_and_leaves_genai_prices_usable():
    program = (
        "import sys; from agtrace.billing.prices import Prices\n"
        "from agtrace.cli import main; main(['ls', '--dir', 'none'], standalone_mode=False)\n"
        "rates = Prices().rates('gpt-4.1', input_tokens=1)\n"
        "assert rates.input == 2e-6 and not {'httpx2', 'asyncio'} & set(sys.modules)\n"
        "from genai_prices import Usage, __version__, calc_price\n"
        "assert calc_price(Usage(input_tokens=10**6), 'gpt-4.1').total_price == 2\n"
        "assert rates.origin == f'genai-prices {__version__}'\n"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).returncode == 0
