import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agtrace.billing.fitting import BillFitter
from tests.providers import wire

GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-3.5-flash:generateContent"
MANUAL = "Follow the manual to the letter. " * 300


def gemini(*turns, **request):
    contents = [
        {"role": ("user", "model")[number % 2], "parts": [{"text": turn} if type(turn) is str else turn]}
        for number, turn in enumerate(turns)
    ]
    return wire.call(GEMINI, {"contents": contents, **request})


def with_sizes(fit):
    return [(piece, fit.sizes.get(index, [piece.tokens])) for index, piece in enumerate(fit.pieces)]


def fitted(fitter, call, more):
    """Return the size of each piece by its text, for a bill that is this much above the count."""
    fit = fitter.fit(call, call.counted_input_tokens + more)
    sized = [(piece.text, sum(sizes)) for piece, sizes in with_sizes(fit)]
    assert sum(size for _, size in sized) + fit.unexplained == call.counted_input_tokens + more
    return dict(sized) | {"unexplained": fit.unexplained}


def test_a_text_keeps_the_size_that_its_first_bill_gave_it():
    fitter, page = BillFitter(), "A page of results. " * 400
    first = fitted(fitter, gemini(MANUAL), -300)
    second = fitted(fitter, gemini(MANUAL, "Go on.", page), -300 + 500)
    assert first[MANUAL] == second[MANUAL] == 2101 - 300
    assert second[page] == pytest.approx(2001 + 500, abs=2)
    assert first["unexplained"] == second["unexplained"] == 0


def test_identical_texts_in_one_call_have_one_size():
    call = gemini("Again and again. " * 9, "Yes.", "Again and again. " * 9)
    fit = BillFitter().fit(call, call.counted_input_tokens + 21)
    first, second = (sizes for piece, sizes in with_sizes(fit) if piece.kind == "user")
    assert first == second != [call.pieces[0].tokens]


def test_a_document_takes_what_the_count_leaves_and_keeps_it():
    fitter = BillFitter()
    pdf, other = ({"inlineData": {"mimeType": "application/pdf", "data": data}} for data in ("QUFB", "QkJC"))
    assert fitted(fitter, gemini(pdf), 1500)["document"] == 1500
    fit = fitter.fit(call := gemini(pdf, "Read.", other), call.counted_input_tokens + 1500 + 4000)
    assert [sizes for piece, sizes in with_sizes(fit) if piece.kind == "media"] == [[1500], [4000]]


def test_a_signature_is_sized_by_what_the_bill_gained():
    fitter = BillFitter()
    fitted(fitter, gemini(MANUAL), 100)
    sizes = fitted(fitter, gemini(MANUAL, {"text": "Hm.", "thoughtSignature": "c2ln"}, "Well?"), 100 + 700)
    assert sizes["earlier thinking, held in a signature"] == 700


def test_the_work_of_a_built_in_tool_is_named_and_counted_text_is_left_alone():
    call = wire.call(wire.RESPONSES, {"model": "gpt-5", "input": MANUAL, "tools": [{"type": "web_search"}]})
    *counted, (piece, sizes) = with_sizes(BillFitter().fit(call, call.counted_input_tokens + 9000))
    assert (piece.kind, piece.name, sizes) == ("builtin_tool", "web_search", [9000])
    assert [sizes for _, sizes in counted] == [[piece.tokens] for piece in call.pieces]


def test_turns_that_only_the_server_holds_come_first():
    call = wire.call(wire.RESPONSES, {"model": "gpt-4o", "input": "More", "previous_response_id": "resp_1"})
    piece, sizes = with_sizes(BillFitter().fit(call, call.counted_input_tokens + 800))[0]
    assert (piece.kind, sizes) == ("stored", [800])


def test_what_no_error_of_counting_could_explain_stays_unexplained_and_inflates_no_text():
    fitter, page = BillFitter(), "A page of results. " * 400
    assert fitted(fitter, gemini("Hello there"), 900) == {
        "Hello there": 2,
        "message framing": 1,
        "unexplained": 900,
    }
    sizes = fitted(fitter, gemini("Hello there", "Hi.", page), 900)
    assert (sizes[page], sizes["unexplained"]) == (2001, 900)


@pytest.mark.parametrize(("more", "framing", "unexplained"), [(40, 7, 40), (-3, 4, 0), (-500, 7, -500)])
def test_text_that_is_counted_exactly_is_never_resized(more, framing, unexplained):
    call = wire.call(wire.CHAT, {"model": "gpt-4o", "messages": [wire.user(MANUAL)]})
    assert fitted(BillFitter(), call, more) == {
        MANUAL: 2101,
        "message framing": framing,
        "unexplained": unexplained,
    }


TURNS = st.sampled_from(
    [
        "Hi",
        "",
        MANUAL[:400],
        {"text": "Hm.", "thoughtSignature": "A" * 900},
        {"fileData": {"mimeType": "video/mp4", "fileUri": "gs://film"}},
        {"functionResponse": {"name": "look", "response": {}}},
    ]
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.lists(TURNS, max_size=5), st.booleans(), st.integers(0, 2000)), max_size=5))
def test_an_estimate_sums_to_any_bill_with_nothing_negative(calls):
    fitter = BillFitter()
    for turns, searches, billed in calls:
        fit = fitter.fit(gemini(*turns, tools=[{"googleSearch": {}}] * searches), billed)
        sizes = [fit.unexplained, *(size for _, of_piece in with_sizes(fit) for size in of_piece)]
        assert sum(sizes) == billed
        assert min(sizes) >= 0
