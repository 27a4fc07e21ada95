"""Nothing is cut silently: a model that is shown a part is told, and can read the rest."""

import re
from dataclasses import replace

import pytest

from gavel import tool
from gavel.agents.runtime.parts import Part, Weight
from gavel.agents.specialists.researcher import researcher
from support.endpoint import Endpoint, calls, error, in_turn
from support.goals import task, task_of, worker
from support.solo import asks_for
from support.team import config_for, open_team

FILLER = "word " * 1200
LONG = f"{FILLER}ZEBRA {FILLER}"
COUNTING = [*(task(f"p{n}") for n in range(30)), task("count", *(f"p{n}" for n in range(30)))]
LARGE_WINDOW = {"fake": {"context_tokens": 140_000}}
SMALL_WINDOW = {"fake": {"context_tokens": 16_000}}


def counter(request, name="answers"):
    """Counts what it is shown, and searches the rest if it is told of any."""
    if request.tool_results:
        return re.search(r"occurs (\d+) times", request.tool_results[-1])[1]
    if f'read_more(result="{name}")' in request.text and "read_more" in request.tools:
        return calls(("read_more", {"result": name, "find": "zebra"}))
    return str(request.text.count("ZEBRA"))


@pytest.mark.parametrize(("models", "requests"), [(LARGE_WINDOW, 31), (SMALL_WINDOW, 32)])
async def test_many_long_answers_are_shown_whole_or_can_be_read(stage, models, requests):
    def model(request):
        return counter(request) if task_of(request) == "count" else LONG

    async with stage(model, worker, models=models) as (gavel, endpoint):
        result = await gavel.run("Go", strategy="solo", tasks=COUNTING)
    assert (result.status, result.answer, result.warnings) == ("done", "30", [])
    assert len(endpoint.requests) == requests


@pytest.mark.parametrize("lazy", ["0", calls(("read_more", {"result": "answers"}))])
async def test_an_answer_from_part_of_the_earlier_answers_is_not_done(stage, lazy):
    def model(request):
        if task_of(request) != "count":
            return LONG
        return "0" if request.tool_results else lazy

    async with stage(model, worker, models=SMALL_WINDOW) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=COUNTING)
    assert (result.status, result.answer) == ("partial", "0")
    assert "only part of the answers of earlier tasks" in result.reason


def test_a_search_shows_many_matches_briefly_and_says_where_each_is():
    part = Part("answers", [f"Answer of p{n}:\n{LONG}" for n in range(30)], 0, Weight.VITAL)
    *hits, count = part.find("zebra", 0, 6000).splitlines()
    assert [re.search(r"of (p\d+):.*ZEBRA", hit)[1] for hit in hits] == [f"p{n}" for n in range(30)]
    assert "30 times, in 30 of its 30 sections" in count


async def test_pages_add_up_to_the_whole(stage):
    def model(request):
        if task_of(request) != "count":
            return f"{LONG} é" * 2
        pages = [re.match(r"Characters \d+ to (\d+) of (\d+)", r) for r in request.tool_results]
        if pages and pages[-1][1] == pages[-1][2]:
            return str(sum(page.count("ZEBRA") for page in read.values()))
        return calls(("read_more", {"result": "answers", "offset": pages[-1][1] if pages else 0}))

    read = {}

    def remembering(request):
        read.update((page.split()[1], page) for page in request.tool_results)
        return "Paging." if "Summarise these steps" in request.text else model(request)

    tasks = [task("p0"), task("p1"), task("count", "p0", "p1")]
    async with stage(remembering, worker, models=SMALL_WINDOW) as (gavel, endpoint):
        result = await gavel.run("Go", strategy="solo", tasks=tasks)
    assert (result.status, result.answer) == ("done", "4")
    assert 'read_more(result="steps")' in endpoint.requests[-1].text


@pytest.mark.parametrize("models", [None, SMALL_WINDOW])
@pytest.mark.parametrize("name", ["writer", "researcher", "critic"])
async def test_the_built_in_specialists_count_across_long_answers(stage, name, models):
    def model(request):
        return counter(request) if task_of(request) == "count" else LONG

    skill = {"writer": "write", "researcher": "research", "critic": "review"}[name]
    tasks = [*COUNTING[:-1], COUNTING[-1] | {"skill": skill}]
    async with stage(model, name, worker, models=models) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=tasks)
    assert (result.status, result.answer) == ("done", "30")


async def test_a_tools_result_for_which_there_is_room_is_shown_whole(stage):
    @tool(effect="read")
    def dump() -> str:
        return LONG * 10

    def model(request):
        return str(request.text.count("ZEBRA")) if request.tool_results else calls(("dump", {}))

    async with stage(model, replace(worker, tools=[dump])) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=[task("a")])
    assert result.answer == "10"


async def test_what_a_window_found_too_small_cuts_can_be_read(stage):
    def model(request):
        if request.size > 100_000:
            return error(400, "This model's maximum context length is 16000 tokens.")
        return counter(request, "conversation") if task_of(request) == "count" else LONG

    async with stage(model, worker, models=LARGE_WINDOW) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=COUNTING)
    assert (result.status, result.answer) == ("done", "30")


@pytest.mark.parametrize("models", [None, SMALL_WINDOW])
async def test_the_critic_can_read_all_of_the_work(stage, models):
    def model(request):
        if "You review" not in request.text:
            return LONG * 12
        said = counter(request, "work")
        return {"approved": False, "reasons": [f"It has {said}."]} if type(said) is str else said

    async with stage(model, "critic", worker, models=models) as (gavel, _):
        result = await gavel.run("Go", strategy="reviewed", tasks=[task("a")], attempts=1)
    assert (result.tasks[0].objections, result.warnings) == (["It has 12."], [])


@pytest.mark.parametrize("models", [None, SMALL_WINDOW])
async def test_the_critic_can_count_what_the_author_was_given(stage, models):
    def model(request):
        if "You review" in request.text:
            said = counter(request)
            return {"approved": False, "reasons": [f"It is {said}."]} if type(said) is str else said
        if task_of(request) != "count":
            return LONG
        return "0" if type(said := counter(request)) is str else said

    tasks = [*COUNTING[:-1], COUNTING[-1] | {"strategy": "reviewed"}]
    async with stage(model, "critic", worker, models=models) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=tasks, attempts=1)
    assert (result.status, result.tasks[-1].objections) == ("partial", ["It is 30."])


async def test_the_user_is_told_how_little_a_small_critic_read(stage):
    def model(request):
        return {"defect": "none"} if asks_for(request, "defect") else LONG

    async with stage(
        model, "critic", worker, models={"m": {"tool_mode": "json", "guided": True}}
    ) as (gavel, _):
        result = await gavel.run("Go", strategy="reviewed", tasks=[task("a")])
    (warning,) = result.warnings
    assert re.fullmatch(r"A review rests on only part of the work: about .* of 12,005 .*", warning)


async def test_a_new_plan_is_drawn_from_whole_answers(stage):
    def model(request):
        if asks_for(request, "tasks"):
            first = [task("look"), task("road", "look")]
            return {"tasks": [task("boat")] if "ZEBRA" in request.text else first}
        if task_of(request) == "look":
            return LONG if request.tool_results else calls(("change_plan", {"reason": "a flood"}))
        return task_of(request)

    async with stage(model, "planner", worker) as (gavel, _):
        result = await gavel.run("Go", strategy="solo")
    assert result.answer == "boat"


@pytest.mark.parametrize(("models", "whole"), [(None, True), (SMALL_WINDOW, False)])
async def test_the_newest_notes_come_first_and_the_rest_can_be_read(stage, models, whole):
    def model(request):
        if (do := task_of(request)) == "read":
            return counter(request, "notes")
        texts = (f"ZEBRA {do}-{n} {'x' * 160}" for n in range(20))
        return (
            "Done." if request.tool_results else calls(*(("post_note", {"text": t}) for t in texts))
        )

    # More than nine awards, since the board orders writers by name.
    chain = [task(f"t{n}", *[f"t{n - 1}"][: n > 0]) for n in range(11)]
    async with stage(model, worker, models=models) as (gavel, endpoint):
        result = await gavel.run("Go", strategy="solo", tasks=[*chain, task("read", "t10")])
    told = endpoint.requests[-1].messages[1]["content"]
    assert result.answer == "220"
    assert re.search(r"ZEBRA (\S+)", told)[1] == "t10-19"
    assert bool(re.search(r"the newest \d+ of 220", told)) != whole


async def test_a_retry_is_shown_all_that_a_check_said(stage):
    check = {"run": "seq 3000; grep -q right gavel-answer.txt"}

    def model(request):
        return "right" if "\n1500\n" in request.text else "wrong"

    async with stage(model, worker) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=[task("a")], checks=[check])
    assert (result.status, result.tasks[0].attempts) == ("done", 2)


@pytest.mark.parametrize(
    ("check", "deep"),
    [
        ({"run": "seq 90000; grep -q true gavel-answer.txt"}, "\n45000\n"),
        ({"schema": {"items": {"type": "string"}}}, "at $[2500],"),
    ],
)
async def test_a_retry_can_search_all_that_a_check_said(stage, check, deep):
    def model(request):
        if request.tool_results:
            return "true" if "occurs 1 times" in request.tool_results[-1] else "[0]"
        if 'read_more(result="feedback")' in request.text:
            return calls(("read_more", {"result": "feedback", "find": deep}))
        return str([0] * 5000)

    async with stage(model, worker) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=[task("a")], checks=[check])
    assert (result.status, result.tasks[0].attempts) == ("done", 2)


BOOK = {"book.txt": "".join(f"Rent {n} is due. {'Plain words. ' * 72}\n\n" for n in range(300))}


async def test_a_researcher_is_told_how_many_passages_there_are(link, tmp_path):
    search = calls(("search_documents", {"query": "rent"}))
    with Endpoint(in_turn(search, "It is due [1].")) as endpoint:
        config = config_for(endpoint, model={"context_tokens": 32_000})
        async with open_team(link, tmp_path, config, BOOK) as team:
            await team.do(researcher, "When is the rent due?")
    first, second = endpoint.requests
    assert "12 of 300 passages" in first.text
    assert "read_documents" in first.tools
    assert "6 of 300 passages" in second.tool_results[0]


async def test_documents_for_which_the_window_has_room_are_read_whole(link, tmp_path):
    with Endpoint(in_turn("It is due.")) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint), BOOK) as team:
            await team.do(researcher, "When is the rent due?")
    shown = {n for request in endpoint.requests for n in re.findall(r"Rent (\d+)", request.text)}
    assert len(shown) == 300


async def test_passages_are_read_in_smaller_batches_when_the_window_proves_small(link, tmp_path):
    def model(request):
        if request.size > 20_000:
            return error(400, "This model's maximum context length is 8000 tokens.")
        shown.update(re.findall(r"Rent (\d+)", request.text))
        return "NONE"

    shown = set()
    with Endpoint(model) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint), BOOK) as team:
            await team.do(researcher, "When is the rent due?")
    assert len(shown) == 300


async def test_the_user_is_told_how_little_a_small_model_read(link, tmp_path):
    with Endpoint(in_turn({"answer": "unknown"})) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint, guided=True), BOOK) as team:
            (said,) = (await team.do(researcher, "When is the rent due?")).product.warnings[:1]
    assert re.search(r"read only part of the sources: \d of 300 passages", said)
