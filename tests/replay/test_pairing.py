import random
import re
from itertools import permutations
from pydoc_data.topics import topics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agtrace.errors import ReplayError
from tests.replay.agents import Recording, message, system, tool_call, tools, unique_reply, user

WORDS = re.findall(r"\b[a-z]+\b[,.]?", " ".join(topics.values()))
YES = message("assistant", "yes")
chances = st.integers(0, 10**6).map(random.Random)


def prose(seed, words):
    return " ".join(random.Random(str(seed)).choices(WORDS, k=words))


def one_call(name, *messages, **more):
    yield name, {"messages": messages, **more}, unique_reply(name)


ITEMS = {
    "number": str,
    "pair": lambda number: f"{number // 6} and {number % 6}",
    "sentence": lambda number: prose(number, 8),
    "page": lambda number: prose(number, 300),
    "chinese": lambda number: "".join(random.Random(number).choices("天地玄黄宇宙洪荒日月盈昃辰宿列张", k=9)),
}
TEMPLATES = [
    lambda item: [user(f"Classify item {item} now.")],
    lambda item: [system("Be brief."), user(f"Classify item {item} now.")],
    lambda item: [system("Use at most 20 words and 3 sentences."), user(f"Classify item {item} now.")],
    lambda item: [system(prose("rules", 400)), user(f"In 5 steps or 7, classify item {item} now. Be kind.")],
    lambda item: [system(f"Classify item {item} now."), user("Go.")],
    lambda item: [user("Example?"), YES, user(f"Classify item {item} now.")],
    lambda item: [system(prose("other rules", 50)), user(f"Please look hard at item {item} now")],
]


@settings(max_examples=60)
@given(st.sampled_from(list(ITEMS)), st.permutations(TEMPLATES), st.integers(2, 36), chances)
def test_a_fan_out_with_an_edited_template_pairs_each_call_with_its_own(kind, templates, count, chance):
    old, new = ([one_call(n, *template(ITEMS[kind](n))) for n in range(count)] for template in templates[:2])
    assert Recording(old, chance).drift(new, chance) == []


def test_a_large_fan_out_pairs_in_reverse_order():
    def calls(instructions):
        return [one_call(n, system(instructions), user(f"Describe ticket {n}.")) for n in range(1500)]

    assert Recording(calls("Be brief.")).drift(calls("Be brief and kind.")[::-1]) == []


@pytest.mark.parametrize("kind", ["number", "sentence", "page"])
def test_an_item_that_was_never_recorded_gets_no_other_items_reply(kind):
    def calls(numbers, instructions):
        return [one_call(n, system(instructions), user(f"Classify {ITEMS[kind](n)}")) for n in numbers]

    with pytest.raises(ReplayError, match=r"at model call 20 \('Classify .*(neither reply|anything like it)"):
        Recording(calls(range(20), "Old.")).drift(calls([*range(19), 99], "New."))


@settings(max_examples=10)
@given(st.sampled_from([1, 2, 5]), st.booleans(), chances)
def test_calls_pair_by_their_question_when_more_fewer_or_other_pages_are_retrieved(count, other, chance):
    def calls(count, seed):
        for number in range(40):
            pages = [
                prose(page, 80) for page in random.Random(f"{seed}{number}").sample(range(12), 5)[:count]
            ]
            yield one_call(
                number, user("\n".join([*pages, f"Who owns account a{number} in town t{number}?"]))
            )

    assert Recording(calls(3, False), chance).drift(calls(count, other), chance) == []


@settings(max_examples=10)
@given(st.sampled_from(["Now review it with care:", "Hunt for mistakes in"]), chances)
def test_two_steps_about_one_page_keep_their_own_replies(second_step, chance):
    def job(number, step):
        yield from one_call((number, 1), user(f"Give a title to {prose(number, 60)}"))
        yield from one_call((number, 2), user(f"{step} {prose(number, 60)}"))

    recording = Recording([job(number, "Now review it:") for number in range(8)], chance)
    assert recording.drift([job(number, second_step) for number in range(8)], chance) == []


def flattened(history):
    return [user("\n".join(str(turn["content"]) for turn in history))]


CHAT_EDITS = {
    "whole": lambda history: history,
    "last three": lambda history: history[-3:],
    "first and last": lambda history: history[:1] + history[1:][-2:],
    "cleared": lambda history: history[-1:],
    "first exchange kept": lambda history: history[:2] + history[2:][-1:],
    "short replies": lambda history: [
        turn if turn["role"] == "user" else message("assistant", turn["content"][:8]) for turn in history
    ],
    "one text": flattened,
    "new template": lambda history: [
        user(f"<q>{turn['content']}</q> Think first.") if turn["role"] == "user" else turn for turn in history
    ],
}


def chat(number, instructions, edit, length=9, same_replies=False):
    history = []
    for turn in range(length):
        history.append(user(f"Question {turn} of customer {number}: {prose((number, turn), 6)}"))
        reply = YES if same_replies else unique_reply((number, turn))
        history.append((yield (number, turn), {"messages": [system(instructions), *edit(history)]}, reply))


@settings(max_examples=60)
@given(st.permutations(list(CHAT_EDITS)), st.booleans(), st.integers(1, 4), chances)
def test_chats_are_followed_through_edited_history(edits, same_replies, count, chance):
    old, new = (
        [chat(number, instructions, CHAT_EDITS[edit], same_replies=same_replies) for number in range(count)]
        for instructions, edit in zip(
            ("Help the customer.", "Help the customer kindly."), edits, strict=False
        )
    )
    assert Recording(old, chance).drift(new, chance) == []


@settings(max_examples=10)
@given(st.integers(0, 6), chances)
def test_chats_that_differ_only_in_their_first_question_stay_apart(examples, chance):
    def job(number, words):
        history = [turn for n in range(examples) for turn in (user(f"Is example e{n} long?"), YES)]
        for turn, text in enumerate([f"{words} item {number} long?", "Why?", "Sure?", "Sure?"]):
            history.append(user(text))
            history.append((yield (number, turn), {"messages": history}, YES))

    recording = Recording([job(number, "Is") for number in range(20)], chance)
    assert recording.drift([job(number, "Tell me, is") for number in range(20)], chance) == []


@pytest.mark.parametrize("same_replies", [False, True])
def test_long_chats_are_followed_without_reading_their_middle(same_replies):
    old, new = (
        [chat(number, instructions, CHAT_EDITS["whole"], 70, same_replies) for number in range(2)]
        for instructions in ("Help.", "Help kindly.")
    )
    assert Recording(old).drift(new, random.Random(0)) == []


def test_a_long_chat_of_identical_turns_is_followed():
    def job(instructions, keep):
        history = []
        for turn in range(130):
            history.append(user("Continue."))
            history.append((yield turn, {"messages": [system(instructions), *history[-keep:]]}, YES))

    for keep in (1000, 3, 1):
        assert Recording([job("Work.", 1000)]).drift([job("Work hard.", keep)]) == []


SCRATCHPAD_EDITS = {
    "a short rule": {"rules": "Be brief."},
    "a rule in common words": {"rules": "Do not call the same function with the same value."},
    "a paragraph": {"rules": prose("rules", 60)},
    "results trimmed": {"result_words": 10},
    "a window": {"window": 2},
}
SCRATCHPADS = {
    "one text": lambda rules, pad: [user(f"Use the tools. {rules}\n{pad}Thought:")],
    "with a system prompt": lambda rules, pad: [system(f"Use the tools. {rules}"), user(f"{pad}Thought:")],
    "rules last": lambda rules, pad: [user(f"{pad}\nSay what to do next. {rules}")],
    "after an example": lambda rules, pad: [system(f"Use the tools. {rules}"), user("Sure?"), YES, user(pad)],
}


def react(number, layout, turns, rules="", result_words=80, window=99, keeps_replies=True):
    steps = []
    for turn in range(turns):
        pad = f"Question: {prose(number, 15)}\n{''.join(steps[-window:])}"
        said = f"{prose((number, turn), 12)}\nAction: search\nAction Input: part {turn}"
        reply = yield (
            (number, turn),
            {"messages": SCRATCHPADS[layout](rules, pad)},
            message("assistant", said),
        )
        thought = f"Thought: {reply['content']}\n" if keeps_replies else ""
        steps.append(f"{thought}Observation: {prose((number, turn, 'result'), result_words)}\n")


@pytest.mark.parametrize("layout", SCRATCHPADS)
@pytest.mark.parametrize("edit", SCRATCHPAD_EDITS)
@settings(max_examples=4)
@given(st.sampled_from([3, 8, 30]), st.integers(1, 4), chances)
def test_an_agent_that_writes_its_turns_into_one_text_is_followed(layout, edit, turns, count, chance):
    recording = Recording([react(number, layout, turns) for number in range(count)], chance)
    new = [react(number, layout, turns, **SCRATCHPAD_EDITS[edit]) for number in range(count)]
    assert recording.drift(new, chance) == []


@pytest.mark.parametrize("edit", ["a short rule", "a rule in common words", "a paragraph"])
def test_a_growing_text_that_quotes_no_reply_is_followed_through_an_edited_template(edit):
    def job(**changes):
        return react(0, "one text", 30, keeps_replies=False, **changes)

    assert Recording([job()]).drift([job(**SCRATCHPAD_EDITS[edit])]) == []


def test_a_reply_pasted_into_the_template_as_an_example_does_not_make_every_call_its_follower():
    example = f"For example:\nThought: {prose((0, 0), 12)}\nNow it is your turn."
    recording = Recording([react(number, "rules last", 3) for number in range(4)])
    new = [react(number, "rules last", 3, example) for number in range(4)]
    assert recording.drift(new, random.Random(0)) == []


def sudoku(seed):
    chance = random.Random(seed)
    cells = chance.choices("123456789" + "." * 20, k=81)
    for at in chance.sample([at for at, cell in enumerate(cells) if cell == "."], 30):
        yield "\n".join(" ".join(cells[row : row + 9]) for row in range(0, 81, 9))
        cells[at] = chance.choice("123456789")


def maze(at):
    return "\n".join(
        "".join("@" if (x, y) == at else ".#"[x * y % 3 == 1] for y in range(8)) for x in range(8)
    )


def in_every_order(*seeds):
    return [["\n\n".join(prose(seed, 40) for seed in order)] for order in permutations(seeds)]


SAME_WORDS = {
    "answers for a judge": [job for first in range(0, 12, 2) for job in in_every_order(first, first + 1)],
    "pages to rank": in_every_order(1, 2, 3, 4),
    "places in a maze": [[maze((x, y))] for x in range(8) for y in range(8)],
    "games": [list(sudoku(seed)) for seed in range(3)],
}
"""For each job, the items of its calls."""
LAYOUTS = {
    "rules first": lambda rules, item: [user(f"Look hard. {rules}\n{item}\nWhat next?")],
    "rules last": lambda rules, item: [user(f"Here it is:\n{item}\nLook hard. {rules}")],
    "in the system prompt": lambda rules, item: [system(f"Look hard. {rules}\n{item}"), user("Go.")],
    "one line": lambda rules, item: [user(" ".join(f"Look hard. {rules} {item} What next?".split()))],
}


def jobs_about(jobs, layout, rules):
    def job(items):
        for item in items:
            yield from one_call(item, *layout(rules, item))

    return list(map(job, jobs))


@pytest.mark.parametrize("kind", SAME_WORDS)
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=4)
@given(st.permutations(["", "Be brief.", "Use plain words.", prose("rules", 60)]), chances)
def test_calls_with_the_same_words_are_told_apart_by_their_exact_text(kind, layout, rules, chance):
    old, new = (jobs_about(SAME_WORDS[kind], LAYOUTS[layout], each) for each in rules[:2])
    assert Recording(old, chance).drift(new, chance) == []


def test_many_calls_with_the_same_words_are_told_apart_inside_a_long_template():
    def layout(rules, item):
        return [user(f"{prose('before', 1500)}\n{item}\n{prose('after', 1500)} {rules}")]

    old, new = (jobs_about(SAME_WORDS["places in a maze"], layout, each) for each in ("Move.", "Go on."))
    assert Recording(old, random.Random(0)).drift(new, random.Random(1)) == []


def test_two_answers_in_either_order_are_told_apart_through_edits_on_both_sides():
    old, new = (
        jobs_about(
            SAME_WORDS["answers for a judge"], lambda rules, item: [user(f"{rules}\n{item}\n{rules}")], each
        )
        for each in ("Judge.", "Be fair.")
    )
    assert Recording(old).drift(new[::-1]) == []


@settings(max_examples=5)
@given(chances)
def test_many_calls_with_the_same_words_stop_a_drift_with_edits_on_both_sides(chance):
    old, new = (
        jobs_about(
            SAME_WORDS["places in a maze"], lambda rules, item: [user(f"{rules}\n{item}\n{rules}")], each
        )
        for each in ("Move.", "Go on.")
    )
    with pytest.raises(ReplayError, match=r"at model call 1 .* neither reply is known"):
        Recording(old, chance).drift(new, chance)


@settings(max_examples=10)
@given(st.permutations(SAME_WORDS["games"]), chances)
def test_a_game_that_was_never_recorded_gets_no_other_games_moves(games, chance):
    old = jobs_about(games[:2], LAYOUTS["rules first"], "")
    with pytest.raises(ReplayError):
        Recording(old, chance).drift(jobs_about(games[1:], LAYOUTS["rules first"], "Be brief."), chance)


def test_a_short_prompt_that_gains_a_paragraph_is_not_taken_for_a_later_one_that_has_its_words():
    def debate(number, rules):
        said = f"Topic: {prose(number, 12)}"
        for turn, speaker in enumerate(["Ann", "Bob", "Cy"] * 4):
            messages = [user(f"You are {speaker}. Argue well. {rules} {said} {speaker}:")]
            reply = yield (
                (number, turn),
                {"messages": messages},
                message("assistant", prose((number, turn), 25)),
            )
            said += f" {speaker}: {reply['content']}"

    recording = Recording([debate(number, "") for number in range(3)])
    assert recording.drift([debate(number, prose("r", 60)) for number in range(3)], random.Random(0)) == []


AGENT_EDITS = {
    "whole": lambda steps: steps,
    "trimmed": lambda steps: steps[-2:],
    "results cleared": lambda steps: [
        {**step, "content": "[cleared]"} if step["role"] == "tool" else step for step in steps
    ],
    "compacted": lambda steps: (
        [user(f"Summary: {len(steps)} messages went by."), *steps[-2:]] if steps else []
    ),
    "last result as a note": lambda steps: [user(f"Notes: {step['content']}") for step in steps[-1:]],
    "only a note": lambda steps: [user(f"Summary: you have made {len(steps)} moves.")] if steps else [],
    "reminder": lambda steps: [*steps, user("Remember the budget.")],
}


def agent(name, instructions, task, edit, step_count, run_tool, tool, compact_at=None):
    steps, head = [], [system(instructions), user(task)]
    for step in range(step_count):
        if step == compact_at:
            request = {"messages": [*head, *steps, user("Summarise the work so far.")], **tools(tool)}
            summary = yield (name, "summary"), request, unique_reply((name, "summary"))
            head, steps = [head[0], user(f"{task}\nSo far: {summary['content']}")], []
        argument = f"part {step} of {task}"
        is_last = step == step_count - 1
        wanted = unique_reply(name) if is_last else tool_call(f"call_{name}_{step}", tool, what=argument)
        reply = yield (name, step), {"messages": head + edit(steps), **tools(tool)}, wanted
        if not is_last:
            result = yield from run_tool((name, step), argument)
            steps += [reply, message("tool", result, tool_call_id=reply["tool_calls"][0]["id"])]
    return reply["content"]


def team(number, edit, added="", compact_at=None, helpers=True):
    def search(name, argument):
        yield from ()
        return prose(name, 30)

    def delegate(name, task):
        return agent(name, f"You are a researcher.{added}", task, edit, 3, search, "search")

    task, run_tool = f"Write report r{number}.", delegate if helpers else search
    return agent(number, f"You are the editor.{added}", task, edit, 5, run_tool, "delegate", compact_at)


@settings(max_examples=40)
@given(st.sampled_from(list(AGENT_EDITS)), st.sampled_from(["", " Be thrifty."]), st.integers(1, 3), chances)
def test_agents_and_their_sub_agents_are_followed_through_edited_history(edit, added, count, chance):
    recording = Recording([team(number, AGENT_EDITS["whole"]) for number in range(count)], chance)
    assert recording.drift([team(number, AGENT_EDITS[edit], added) for number in range(count)], chance) == []


@settings(max_examples=10)
@given(st.sampled_from(["whole", "trimmed", "results cleared"]), chances)
def test_a_recorded_summary_goes_to_the_call_that_asks_for_it(edit, chance):
    recording = Recording([team(number, AGENT_EDITS["whole"], compact_at=2) for number in range(2)], chance)
    new = [team(number, AGENT_EDITS[edit], " Be thrifty.", compact_at=2) for number in range(2)]
    assert recording.drift(new, chance) == []


@pytest.mark.parametrize(("old", "new"), [(None, 2), (2, None)])
def test_a_summary_that_only_one_run_asks_for_stops_the_drift(old, new):
    recording = Recording([team(0, AGENT_EDITS["whole"], compact_at=old)])
    with pytest.raises(ReplayError, match=r"at model call 9 .*asks for a summary"):
        recording.drift([team(0, AGENT_EDITS["whole"], " Be thrifty.", compact_at=new)])


def test_a_sub_agent_that_was_not_recorded_does_not_get_the_main_agents_reply():
    recording = Recording([team(0, AGENT_EDITS["whole"], helpers=False)])
    with pytest.raises(ReplayError, match="at model call 2 "):
        recording.drift([team(0, AGENT_EDITS["whole"])])


def test_a_main_agent_does_not_get_the_replies_of_sub_agents_that_no_longer_run():
    recording = Recording([team(0, AGENT_EDITS["whole"])])
    unplayed = recording.drift([team(0, AGENT_EDITS["last result as a note"], helpers=False)])
    assert unplayed == [((0, step), turn) for step in range(4) for turn in range(3)]


def test_the_only_question_may_be_wholly_reworded():
    assert (
        Recording([one_call(0, user("Capital of France?"))]).drift([one_call(0, user("Name a city"))]) == []
    )


def test_one_question_put_to_several_models_pairs_by_the_model():
    def calls(text, models):
        return [one_call(model, user(text), model=model) for model in models]

    assert Recording(calls("Count to ten.", "abc")).drift(calls("Count to ten, please.", "cab")) == []


def test_a_time_in_each_call_does_not_hide_its_item():
    def calls(day):
        return [
            one_call(n, user(f"It is 2027-01-0{day} 10:{n * day:02}:0{day}. Check {n}.")) for n in range(20)
        ]

    assert Recording(calls(1)).drift(calls(2)[::-1]) == []


def test_a_reply_that_calls_a_tool_which_is_gone_stops_the_drift():
    def job(*names):
        yield 0, {"messages": [user("Find it.")], **tools(*names)}, tool_call("c", "search")

    assert Recording([job("search", "sing")]).drift([job("search")]) == []
    with pytest.raises(ReplayError, match="calls 'search', which is no longer offered"):
        Recording([job("search", "sing")]).drift([job("sing")])


@pytest.mark.parametrize("step", [1, -1])
def test_two_agents_whose_prompts_are_both_rewritten_are_not_paired_by_order(step):
    def calls(*prompts):
        items = ["apples grow in orchards", "whales swim in oceans", "rockets fly to orbit"]
        return [one_call((n, item), system(prompts[n]), user(item)) for item in items for n in (0, 1)]

    recording = Recording(calls("Write a short story.", "Check the facts."))
    with pytest.raises(ReplayError, match=r"at model call 1 .*neither reply"):
        recording.drift(calls("You are a novelist. Tell a tale.", "You are a reviewer. Verify it.")[::step])
    assert recording.drift(calls("Write a long story.", "Check all the facts.")[::step]) == []


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("details", [("", ""), ("for Ann Lee of Leeds, who rang twice today", "for Bo Wu")])
@pytest.mark.parametrize("others", [0, 30])
def test_a_request_that_mixes_two_recorded_calls_gets_the_reply_of_neither(step, details, others):
    def calls(*verbs):
        texts = [f"{verb} order {1001 + n} {details[n]}" for n, verb in enumerate(verbs)][::step]
        texts += [f"Track order {n}" for n in range(others)]
        return [one_call(text, system("Be brief."), user(text)) for text in texts]

    with pytest.raises(ReplayError, match=r"at model call 1 .*neither reply"):
        Recording(calls("Refund", "Cancel")).drift(calls("Cancel", "Refund"))


def test_a_question_that_moves_to_another_recorded_agent_does_not_get_the_first_ones_reply():
    def calls(*agents):
        return [one_call(agent, system(agent), user(prose(n, 30))) for n, agent in enumerate(agents)]

    with pytest.raises(ReplayError, match="at model call 1 "):
        Recording(calls("Write a story.", "Check the facts.")).drift(
            calls("Check the facts.", "Write a story.")
        )
