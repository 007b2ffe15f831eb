"""A long line is written and read the same, whatever it repeats of the line before."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agtrace.cassettes.exchange import Exchange, RecordedRequest
from agtrace.cassettes.interaction import from_interaction, parse_line, to_line
from agtrace.cassettes.long_lines import LineParser, LineWriter

HISTORY = 'Он сказал, "да",\n\\ 🙂, \u2028,' * 1500
AWKWARD = st.lists(
    st.sampled_from([",", '"', "\\", "\n", "é", "🙂", "\x7f", '},"body":"', '"},"response":{', "a" * 130])
).map("".join)
STARTS, ENDS = st.sampled_from([b"", b"", b"x"]), st.sampled_from([b"", b"", b"\xff", b"\xe2\x80"])


def line_of(body, headers=None, reply="Fine."):
    body = body if isinstance(body, bytes) else body.encode()
    return to_line(Exchange("POST", "https://a.test/v1", headers or {}, body, 200, "OK", {}, reply.encode()))


def assert_read_alike(*lines):
    parser = LineParser()
    for line in lines:
        assert from_interaction(parser.parse(line)) == from_interaction(parse_line(line))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 400), AWKWARD, AWKWARD), min_size=2, max_size=4))
def test_a_conversation_that_grows_or_is_cut_reads_back_whole(turns):
    parser = LineParser()
    for dropped, added, other in turns:
        body = HISTORY[: len(HISTORY) - dropped] + added
        exchange = from_interaction(parser.parse(line_of(body, {"body": [other]}, other)))
        assert (exchange.request_body.decode(), exchange.response_body.decode()) == (body, other)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 400), AWKWARD, AWKWARD, STARTS, ENDS), min_size=2, max_size=4))
def test_a_conversation_is_written_as_if_each_request_came_alone(turns):
    writer = LineWriter()
    for dropped, added, other, start, end in turns:
        body = start + (HISTORY[: len(HISTORY) - dropped] + added).encode() + end
        exchange = Exchange("POST", other, {"body": [other]}, body, 200, "OK", {}, other.encode())
        exchange.drifted_from = RecordedRequest(other, {}, HISTORY.encode(), False)
        assert writer.line(exchange) == to_line(exchange)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(AWKWARD, st.integers(0, 3000), st.integers(0, 3000)), min_size=2, max_size=4))
def test_a_conversation_whose_start_changes_is_written_and_read_as_if_each_request_came_alone(turns):
    history = "".join(f'{number} сказал, "да"\n\\ 🙂\u2028' for number in range(1500))
    writer, parser = LineWriter(), LineParser()
    for opening, dropped, unsent in turns:
        body = (opening + history[dropped : len(history) - unsent]).encode()
        line = writer.line(Exchange("POST", "https://a.test/v1", {}, body, 200, "OK", {}, b"Fine."))
        assert line == line_of(body)
        assert from_interaction(parser.parse(line)).request_body == body


def test_just_the_characters_that_yaml_refuses_or_breaks_lines_at_are_escaped():
    characters = [chr(code) for code in range(0x7F, 0x10100) if not 0xD800 <= code < 0xE000]
    escaped = re.findall(rb"\\u(....)", line_of("".join(characters)))
    expected = [*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF]
    assert [int(digits, 16) for digits in escaped] == expected


def test_the_same_body_another_start_and_bytes_that_are_not_text_are_read():
    bodies = [HISTORY, HISTORY, "x" + HISTORY, b"\xff" + HISTORY.encode(), "a" * 50_000, "a" * 50_001]
    assert_read_alike(*map(line_of, bodies))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"},"response":{', b'","note":"mine"},"response":{'),
        (b'"request":{', b'"note":{"a":{},"body":"mine"},"request":{'),
        (b'"agtrace":{', b'"agtrace":{"a":{"b":"c"},"response":{},'),
        ("да".encode(), json.dumps("да")[1:-1].encode()),
    ],
)
def test_an_edited_line_is_read_as_json_reads_it(old, new):
    line = line_of(HISTORY)
    assert old in line
    assert_read_alike(line, line.replace(old, new), line)


def test_damage_in_the_new_part_of_a_body_is_refused():
    parser = LineParser()
    parser.parse(line_of(HISTORY))
    with pytest.raises(ValueError, match="escape"):
        parser.parse(line_of(HISTORY + "end").replace(b"end", b"\\q"))
