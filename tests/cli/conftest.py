import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.endswith("but_autogen_skips_the_answer[autogen]"):
            item.add_marker(pytest.mark.xfail(reason="AutoGen now makes the answer call", strict=True))
