"""Adding repeated parts in one step gives what adding each call alone does."""

from collections import defaultdict
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agtrace.explain.amounts import Amount, PartSum
from agtrace.explain.run import RunReader
from tests.explain.runs import chat, program_run, user

STEPS = st.tuples(st.integers(0, 2), st.lists(st.sampled_from("abc"), max_size=3), st.integers(0, 40))


def summed(*groups):
    amounts = defaultdict(Amount)
    for calls in groups:
        total = PartSum(lambda part: amounts[part.text])
        for call in calls:
            total.add(call)
        total.flush()
    return {text: astuple(amount) for text, amount in amounts.items()}


@given(steps=st.lists(STEPS, min_size=3, max_size=8))
def test_the_amounts_are_those_of_the_calls_one_by_one(tmp_path_factory, steps):
    turns, exchanges = [user("Begin with this.")], []
    for dropped, added, cached in steps:
        turns = turns[: max(1, len(turns) - dropped)] + [user(f"Now for {word}, please.") for word in added]
        exchanges.append(chat(*turns, cached=cached))
    calls = list(RunReader(program_run(tmp_path_factory.mktemp("runs"), "a", exchanges)).calls())
    together, alone = summed(calls), summed(*([call] for call in calls))
    assert together == {text: pytest.approx(amount, abs=1e-15) for text, amount in alone.items()}
    assert sum(amount[0] for amount in together.values()) == sum(call.input_tokens for call in calls)
