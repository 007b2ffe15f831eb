import random
import tracemalloc

import pytest

from agtrace.replay.call_index import _sorted_by_spelling
from agtrace.replay.outline import Outline
from agtrace.replay.shared_files import SharedList


@pytest.mark.parametrize("step", [1, -1])
def test_long_texts_are_put_in_order_without_all_being_held_at_once(tmp_path, step):
    template, numbers = "Rules. " * 15_000, random.Random(0).sample(range(100), 100)
    questions = [f"{template}{number:02}{template}" for number in numbers]
    blank = Outline("chat", False, 0, (), "", "", "", (), "", (), "", "")
    SharedList.write(tmp_path / "outlines", (tuple(blank._replace(question=text)) for text in questions))
    outlines = SharedList(tmp_path / "outlines")
    tracemalloc.start()
    try:
        order = _sorted_by_spelling(list(range(100)), outlines, step)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert order == sorted(range(100), key=lambda number: questions[number][::step])
    assert peak < sum(map(len, questions)) / 5
