"""Loading and checking a task file, in this process."""

import itertools
import sys

import jsonschema
import pytest

from agtrace.errors import UsageError
from agtrace.tasks.own.schemas import example, model_of
from agtrace.tasks.registry import get_task, name_of_file

SAMPLES = 'samples=[{"input": "Who?", "target": "Ada"}]'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    numbers = itertools.count()

    def loaded(code, **others):
        (folder := tmp_path / str(next(numbers))).mkdir()
        monkeypatch.chdir(folder)
        for name, text in {"job": f"import agtrace\n{code}", **others}.items():
            (folder / f"{name}.py").write_text(text)
        task = get_task(folder / "job.py")
        return task, task.samples({}, scripted=True), (task.settings([]), task.code_digest())

    return loaded


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("TASK = (", r"job.py:2: SyntaxError"),
        ("raise SystemExit('ran')", r"job.py does not set TASK"),
        ("TASK = {}", r"must be an `agtrace.Task`"),
        ("import nowhere\nTASK = 1", r"job.py:2: ModuleNotFoundError"),
        (f"\nTASK = agtrace.Task({SAMPLES}, tool=[])", r"job.py:3: TypeError: .*'tool'"),
        (
            'S = [\n{"input": "a"},\n{"text": "b"}]\nTASK = agtrace.Task(samples=S)',
            r"job.py:4: .* an `input`",
        ),
        ('TASK = agtrace.Task(samples=[{"input": "a", "history": [3]}])', r"job.py:2: .*message 1"),
        ('TASK = agtrace.Task(samples=[{"input": "a", "x": object()}])', r"job.py:2: .*must be JSON data"),
        (f"TASK = agtrace.Task({SAMPLES},\ntools=[lambda x: x])", r"job.py:3: `tools\[0\]`: .*`def`"),
        (f"def f(*x): ...\nTASK = agtrace.Task({SAMPLES}, tools=[f])", r"job.py:3: .*`\*x`"),
        (f"def f(): ...\nTASK = agtrace.Task({SAMPLES}, tools=[f, f])", r"earlier tool is called f"),
        (f"TASK = agtrace.Task({SAMPLES},\noutput_schema=int)", r"job.py:3: `output_schema`"),
        (f"TASK = agtrace.Task({SAMPLES},\nscore=lambda a: 1)", r"job.py:3: .*\(answer, sample\)"),
        (f"TASK = agtrace.Task({SAMPLES},\nscore=lambda a, s: s['gold'])", r"job.py:3: KeyError: 'gold'"),
        (f"TASK = agtrace.Task({SAMPLES},\nscore=lambda a, s: 'yes')", r"job.py:3: `score` returned 'yes'"),
        (f"TASK = agtrace.Task({SAMPLES},\ntools=[agtrace.McpServer(['no-such'])])", r"job.py:3: .*no tools"),
    ],
)
def test_a_mistake_is_reported_with_its_line(load, code, message):
    with pytest.raises(UsageError, match=message):
        load(code)


def test_only_an_edit_that_could_change_a_request_changes_the_settings(load):
    code = "RATE = 2\ndef f(x: int):\n    import rates\n    return x * RATE\n"
    code += f"TASK = agtrace.Task({SAMPLES}, tools=[f])"
    judge = "import re\nWORD = re.compile('A')\ndef judge(a, s):\n    return RATE and bool(WORD.match(a))\n"
    task, _, settings = load(code, rates="A = 1")
    judged, _, judged_settings = load(judge + code.replace("[f]", "[f], score=judge"), rates="A = 1")
    assert settings == judged_settings == load(f"# a note\n\n{code}", rates="A=1")[2]
    assert task.scorer_identity({}) != judged.scorer_identity({})
    assert settings != load(code.replace("= 2", "= 3"), rates="A = 1")[2]
    assert settings != load(code, rates="A = 2")[2]


def test_an_answer_that_the_scorer_cannot_parse_is_wrong(load):
    task, (sample,), _ = load(f"TASK = agtrace.Task({SAMPLES}, score=lambda a, s: int(a) == 4)")
    assert task.scorer({})(sample, 4).values == {"correct": 1}
    score = task.scorer({})(sample, "four")
    assert score.values == {"correct": 0} and score.reason.startswith("job.py:2: ValueError")


def test_a_file_does_not_take_a_built_in_tasks_name_and_a_string_runs_no_file(tmp_path):
    assert [name_of_file(tmp_path / name) for name in ("job.py", "search.py")] == ["job", "search.py"]
    (tmp_path / "job.py").write_text("TASK = 1 / 0")
    with pytest.raises(UsageError, match="There is no task"):
        get_task(str(tmp_path / "job.py"))


def test_an_example_fits_its_schema_and_the_model_made_from_it():
    properties = {
        "from": {"type": "string", "minLength": 10},
        "page-size": {"type": "integer", "exclusiveMinimum": 5, "maximum": 9},
        "share": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2},
        "note": {"type": ["null", "string"]},
        "tree": {"$ref": "#/$defs/node"},
    }
    node = {"type": "object", "properties": {"below": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
    schema = {"type": "object", "properties": properties, "required": [*properties], "$defs": {"node": node}}
    made = example(schema, schema)
    jsonschema.validate(made, schema)
    assert model_of(schema, schema, "Answer").model_validate(made).model_dump() == made
