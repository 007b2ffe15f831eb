import pytest

from agtrace.cassettes.exchange import Exchange, RecordedRequest
from agtrace.cassettes.interaction import from_interaction, parse_line, to_line

HISTORY = "".join(f"第{number}轮 turn {number}. " for number in range(3000)).encode()


def line(recorded, new):
    return to_line(Exchange("POST", "/", {}, new, drifted_from=RecordedRequest("/", {}, recorded)))


def read(stored):
    return from_interaction(parse_line(stored))


@pytest.mark.parametrize(
    ("recorded", "new"),
    [
        (b"Be kind. " + HISTORY, b"Be brief and kind. " + HISTORY),
        (HISTORY + b"two tools", HISTORY + b"one"),
        (HISTORY, HISTORY + HISTORY[:900].decode(errors="ignore").encode()),
        (HISTORY + "旧".encode() + HISTORY, HISTORY + "新".encode() + HISTORY),
        (b"." * 2**16, b"." * 2**17),
        (b"." * (2**16 + 128), b"." * 2**16),
    ],
    ids=["start", "end", "appended", "middle", "repeated more", "repeated less"],
)
def test_what_a_long_drifted_request_repeats_is_stored_once(recorded, new):
    for shift in (b"", b" ", b"  "):  # so that a block ends inside a character
        stored = line(shift + recorded + shift, shift + new + shift)
        assert read(stored).drifted_from.body == shift + recorded + shift
        assert len(stored) < len(new) + 2000 and b"!!binary" not in stored


@pytest.mark.parametrize("recorded", [b"", b"short", HISTORY[::-1], b"\x80" * 999 + HISTORY], ids=len)
def test_any_other_recorded_request_comes_back_whole(recorded):
    assert read(line(recorded, HISTORY)).drifted_from.body == recorded


def test_an_edit_by_hand_never_gives_a_recorded_request_that_was_not_sent():
    edited = read(line(b"Be kind. " + HISTORY, HISTORY).replace(b"turn 2000.", b"[removed]"))
    assert b"[removed]" in edited.request_body and edited.drifted_from is None
