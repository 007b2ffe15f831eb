"""This task is TravelPlanner (Xie et al. 2024), in its sole-planning setting."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agtrace.adapters.protocol import Job
from agtrace.errors import UsageError
from agtrace.task_files.hub import download
from agtrace.task_files.templates import read_template
from agtrace.task_support.protocol import Ask, BaseTask, Option, Options, Sample, Score, Script

_SPLITS = ("validation", "train")
_PLACES = ("query", "text", "reference")

SPLIT_OPTIONS = (
    Option("data", "a local copy of a split, such as validation.csv.", metavar="FILE"),
    Option(
        "split", "the official split to download: validation or train.", default=_SPLITS[0], metavar="NAME"
    ),
    Option("prompt", "a file with a template to use in place of ours.", metavar="FILE"),
)
SCORING_DATABASE = Option(
    "database", "the official `database` folder, for scores like published ones.", scoring=True, metavar="DIR"
)

RULES = """\
- Copy flight numbers and the names of restaurants, attractions and accommodations exactly. Write each \
place as `Name, City`.
- Leave home on the first day and return on the last. On a day of travel, the current city is \
`from A to B`.
- A day without travel needs three meals and an attraction. Every night but the last needs an \
accommodation, and a stay must last its minimum nights.
- Visit no restaurant or attraction twice. Do not mix self-driving with flights or taxis.
- Flights and meals are priced per person, accommodations per room and night, a taxi per four people \
and a car per five.
- Transportation is `Flight Number: F0123456, from A to B`, `Self-driving, from A to B` or \
`Taxi, from A to B`.

Give the plan as one block like this for each day, with a dash wherever nothing is needed:

Day 1:
Current City: from A to B
Transportation: Taxi, from A to B
Breakfast: -
Attraction: Name, B; Other Name, B
Lunch: Name, B
Dinner: Name, B
Accommodation: Name, B"""

_PROMPT = f"""\
Plan the trip that the request at the end asks for, using only the information below.

{RULES}

Information:

{{reference}}

Request: {{query}}"""


def split_file(options: Options, *, scripted: bool) -> Path | None:
    """Return the file of queries, downloaded if need be, or None if the built-in queries are to be used."""
    if (split := options["split"]) not in _SPLITS:
        raise UsageError("--split is validation or train. The test split's constraints are not public.")
    if options["data"]:
        return Path(options["data"])
    return (
        None if scripted else download("osunlp/TravelPlanner", f"{split}.csv", f"{split}_ref_info.jsonl")[0]
    )


class TravelPlannerTask(BaseTask):
    """A TravelPlannerTask gives the model a query with its reference information, and scores the plan.

    Its modules are imported where they are used, since every `record` and `score` imports this one.
    """

    name = "travelplanner"
    summary = "TravelPlanner: one trip plan from given information, held to 13 constraints"
    headline = "final_pass"
    options = (*SPLIT_OPTIONS, SCORING_DATABASE)

    def samples(self, options: Options, *, scripted: bool) -> list[Sample]:
        from agtrace.tasks.travelplanner.samples import own_samples, read_samples

        if options["database"]:
            raise UsageError(
                "For this task, --database belongs to `agtrace score`: record without it, then score the run "
                "for free. To let the agent search the database, use --task travelplanner-two-stage."
            )
        template = _PROMPT
        if options["prompt"]:
            template = read_template(options["prompt"], _PLACES, ["query"], ["text", "reference"])
        path = split_file(options, scripted=scripted)
        return read_samples(path, template) if path else own_samples(template)

    def solve(self, sample: Sample, ask: Ask) -> Any:
        return ask(Job(sample.data["prompt"]))

    def script(self, sample: Sample, job: Job) -> Script:
        from agtrace.tasks.travelplanner.queries import Query
        from agtrace.tasks.travelplanner.reference import to_sandbox
        from agtrace.tasks.travelplanner.sandbox import Flight
        from agtrace.tasks.travelplanner.scripted import scripted_plan

        query, stored = Query(**sample.data["query"]), sample.data["reference"]
        flights = [Flight(*fields) for fields in stored["flight"]]
        return Script(scripted_plan(query, stored["cities"], flights, to_sandbox(stored, query)))

    def submission(self, path: Path, options: Options) -> list[tuple[Sample, Any]]:
        from agtrace.tasks.travelplanner.samples import read_submission

        if not options["data"]:
            raise UsageError(
                "--plans needs --data: the split that its `idx` counts in, such as validation.csv."
            )
        return read_submission(path, Path(options["data"]), with_reference=not options["database"])

    def scorer(self, options: Options) -> Callable[[Sample, Any], Score]:
        from agtrace.tasks.travelplanner.database import load_database
        from agtrace.tasks.travelplanner.verdict import score

        database = load_database(Path(options["database"])).sandbox() if options["database"] else None
        return lambda sample, answer: score(sample, answer, database)

    def scorer_identity(self, options: Options) -> str:
        return f"{self.scorer_version}-{'database' if options['database'] else 'reference'}"

    def scored_how(self, options: Options) -> str:
        return "against the database" if options["database"] else "against the reference information"

    def scoring_note(self, options: Options) -> str:
        note = (
            "Plans were checked against the database, by the official rules."
            if options["database"]
            else "Plans were checked against each query's reference information, not the whole database, so "
            "a real place that it leaves out fails. With --database, scores compare with published ones."
        )
        if options.get("data"):  # only a submission is scored with it
            note += " Rates are over the file's lines; the official ones need each query once."
        return note


TASK = TravelPlannerTask()
