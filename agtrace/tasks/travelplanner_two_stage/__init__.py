"""This task is TravelPlanner (Xie et al. 2024) in its two-stage setting: the agent searches, then plans."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from agtrace.adapters.protocol import Job
from agtrace.errors import UsageError
from agtrace.task_files.templates import read_template
from agtrace.task_support.protocol import Ask, BaseTask, Option, Options, Sample, Score, Script
from agtrace.tasks.travelplanner import RULES, SCORING_DATABASE, SPLIT_OPTIONS, split_file

MAX_STEPS = 30
"""The official limit. Here a step is one call of the model, however many tools that calls."""

_PROMPT = f"""\
Plan the trip that the request at the end asks for. First find its transport, accommodation, restaurants \
and attractions with the tools: only what they return exists. You have {MAX_STEPS} turns, and the last \
must be the plan.

{RULES}

Request: {{query}}"""


class TwoStageTask(BaseTask):
    """A TwoStageTask gives the agent a query and six tools that search the database, and scores the plan.

    Only recording reads the database. Each sample stores the results of its searches, for replay, and the
    rows that its plan can refer to, for scoring.
    """

    name = "travelplanner-two-stage"
    summary = "TravelPlanner with tools: search the database, then write the plan"
    headline = "final_pass"
    options = (
        *SPLIT_OPTIONS,
        Option("database", "the official `database` folder, which the tools search.", metavar="DIR"),
        SCORING_DATABASE,
    )

    def samples(self, options: Options, *, scripted: bool) -> list[Sample]:
        from agtrace.tasks.travelplanner_two_stage.samples import own_samples, read_samples

        if not options["database"] and (options["data"] or not scripted):
            raise UsageError(
                f"The task {self.name!r} needs --database DIR: the `database` folder that its tools search. "
                "The README of github.com/OSU-NLP-Group/TravelPlanner says where to download it. To try the "
                "task on invented towns, leave out --model and --data."
            )
        template = read_template(options["prompt"], ["query"], ["query"]) if options["prompt"] else _PROMPT
        if path := split_file(options, scripted=scripted):
            return read_samples(path, Path(options["database"]), template)
        if options["database"]:
            raise UsageError(
                "Without --model nothing is downloaded, so --database needs --data: a local split, such as "
                "validation.csv. Leave out both to try the task on invented towns."
            )
        return own_samples(template)

    def settings(self, samples: Sequence[Sample]) -> dict[str, Any]:
        return {"database": samples[0].data["database"]}

    def solve(self, sample: Sample, ask: Ask) -> Any:
        from agtrace.tasks.travelplanner_two_stage.excerpt import store_excerpt
        from agtrace.tasks.travelplanner_two_stage.tools import search_tools

        answer = None
        with search_tools(sample) as tools:
            try:
                answer = ask(Job(sample.data["prompt"], tools=tools, max_steps=MAX_STEPS))
            finally:
                store_excerpt(sample, answer)
        return answer

    def script(self, sample: Sample, job: Job) -> Script:
        from agtrace.tasks.travelplanner_two_stage.scripted import search_then_plan

        return search_then_plan(sample)

    def scorer(self, options: Options) -> Callable[[Sample, Any], Score]:
        from agtrace.tasks.travelplanner.database import load_database
        from agtrace.tasks.travelplanner.verdict import score
        from agtrace.tasks.travelplanner_two_stage.excerpt import stored_excerpt

        named = load_database(Path(options["database"])).sandbox() if options["database"] else None
        return lambda sample, answer: score(sample, answer, named, stored_excerpt)

    def scorer_identity(self, options: Options) -> str:
        return f"{self.scorer_version}-{'database' if options['database'] else 'searched'}"

    def scored_how(self, options: Options) -> str:
        return "against the given database" if options["database"] else "against the database it searched"

    def scoring_note(self, options: Options) -> str:
        return (
            "Plans were checked by the official rules. The agent is the framework's own, with no notebook or "
            "second planning model, so scores are not those of the published two-stage agent."
        )


TASK = TwoStageTask()
