import contextlib

from agtrace.cassettes.traces import spool


def test_values_come_back_in_any_order_from_memory_and_from_disk(monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1000)
    values = [
        {"text": str(number) * size} for number, size in enumerate([300, 100_000, 20, 900, 5000, 70_000])
    ]
    with contextlib.closing(spool.Spool()) as stored:
        places = []
        for value in values:
            places.append(stored.store(value))
            assert [stored.load(place) for place in reversed(places)][::-1] == values[: len(places)]
    assert [isinstance(place, bytes) for place in places] == [True, False, True, False, False, False]
