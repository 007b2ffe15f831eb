from agtrace.cassettes.run import Run
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.run import RunReader
from agtrace.explain.split_pieces import PieceSplitter


def test_the_parts_of_real_calls_join_up_to_their_pieces_and_their_bills(shared_data):
    calls, splitter = 0, PieceSplitter()
    for attempt in RunReader(Run.at(shared_data / "cassettes" / "openinference")).attempts():
        pieces = splitter.split(attempt)
        assert pieces == PieceSplitter().split(attempt)
        assert all("".join(part.text for part in piece.parts) == piece.text for piece in pieces)
        if isinstance(attempt, ExplainedCall):
            framing = sum(part.tokens for part in attempt.parts if part.kind == "framing")
            assert sum(piece.tokens for piece in pieces) + framing == attempt.input_tokens
            calls += 1
    assert calls > 100
