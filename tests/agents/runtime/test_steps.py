"""Routines as users write them, under `gavel.testing`."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import date

import pytest
from pydantic import BaseModel, SecretStr

from gavel import InputError, Specialist, StepError, ToolContext, tool
from gavel.testing import Call, run_attempt
from support.solo import worker


class Label(BaseModel):
    queue: str


class Ticket(BaseModel):
    number: int
    due: date


@tool(effect="read", approval=True)
def confirm() -> str:
    """Asking ends the award, so the routine runs again from its start, as after a crash."""
    return "yes"


def run(routine, *replies, tools=(), **options):
    specialist = worker(*tools, routine=routine, delegates=list(options.get("delegates", ())))
    return run_attempt(specialist, "Do it.", replies=list(replies), **options)


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool(effect="once")
    async def send(to: str, seconds: float = 0) -> str:
        await asyncio.sleep(seconds)
        sent.append(to)
        return f"sent to {to}"

    return send


def test_a_reply_that_does_not_fit_is_asked_for_again_with_the_reason():
    async def routine(steps):
        return (await steps.ask(f"Classify: {steps.task}", output=Label)).queue

    attempt = run(routine, {"line": "a"}, {"queue": "refunds"})
    assert attempt.answer == "refunds"
    assert "queue: Field required" in attempt.prompts[1]
    assert "3 unusable replies" in run(routine, "a", "b", "c").failures[0]


def test_a_tool_gives_the_same_typed_value_when_it_is_replayed():
    runs, seen = [], []

    @tool
    def file_ticket(label: Label, due: date, tags: set[str]) -> Ticket:
        runs.append((label, tags))
        return Ticket(number=7, due=due)

    @tool(effect="read")
    def count():
        return {"left": 3}

    @tool(effect="read")
    def code() -> str:
        return "007"

    async def routine(steps):
        arguments = {"label": Label(queue="q"), "due": date(2031, 5, 4), "tags": {"a", "b"}}
        calls = (steps.call(file_ticket, **arguments), steps.call(count), steps.call(code))
        seen.append([await call for call in calls])
        await steps.call(confirm)
        return seen[-1][0]

    attempt = run(routine)
    assert seen == [[Ticket(number=7, due=date(2031, 5, 4)), {"left": 3}, "007"]] * 2
    assert runs == [(Label(queue="q"), {"a", "b"})]
    assert Ticket.model_validate_json(attempt.answer).number == 7
    assert [use.tool for use in attempt.calls] == ["file_ticket", "count", "code", "confirm"]


def test_a_failed_or_denied_call_raises():
    @tool(effect="read")
    def look(item: str) -> str:
        raise LookupError(f"no {item}")

    async def routine(steps):
        calls = (steps.call(look, item="lamp"), steps.call(look), steps.call(confirm))
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert [error.denied for error in errors] == [False, False, True]
        return " / ".join(map(str, errors))

    answer = run(routine, approve=False).answer
    assert all(part in answer for part in ("no lamp", "item: Field required", "denied"))


def test_results_come_back_in_the_order_in_which_they_first_ended(send, sent):
    orders = []

    async def routine(steps):
        waits = {"slow": 0.06, "quick": 0, "middling": 0.03}
        calls = [steps.call(send, to=to, seconds=seconds) for to, seconds in waits.items()]
        order = [await each for each in asyncio.as_completed(map(asyncio.create_task, calls))]
        orders.append(order)
        summary = await steps.ask(f"Sum up {order}")
        await steps.call(confirm)
        return summary

    assert run(routine, "All sent.", tools=[send]).answer == "All sent."
    assert orders == [[f"sent to {to}" for to in sent]] * 2


def test_equal_once_calls_side_by_side_both_run_and_are_both_replayed(send, sent):
    async def routine(steps):
        await asyncio.gather(*(steps.call(send, to=to, seconds=0.01) for to in "aab"))
        return await steps.call(confirm)

    assert (run(routine).failures, sorted(sent)) == ([], ["a", "a", "b"])


@pytest.mark.parametrize("how", ["gather", "exceptions", "group", "finally"])
def test_a_routine_never_sees_its_award_end(send, sent, how):
    async def routine(steps):
        calls = (steps.call(send, to="slow", seconds=0.05), steps.call(confirm))
        if how == "group":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(call) for call in calls]
            return [task.result() for task in tasks]
        try:
            return await asyncio.gather(*calls, return_exceptions=how == "exceptions")
        finally:
            if how == "finally":
                await steps.call(send, to="last")

    assert run(routine, tools=[send]).answer == '["sent to slow", "yes"]'
    assert sent == ["slow", "last"][: 1 + (how == "finally")]


def test_a_once_call_that_the_routine_gave_up_on_is_finished_and_recorded(send, sent):
    async def routine(steps):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(steps.call(send, to="a", seconds=0.1), 0.02)
        return "late"

    attempt = run(routine, tools=[send])
    assert (attempt.answer, attempt.calls[0].result, sent) == ("late", "sent to a", ["a"])


def test_a_routine_that_strays_asks_before_it_acts_in_other_words(send, sent):
    async def routine(steps):
        await steps.call(send, to=str(uuid.uuid4()))
        return await steps.call(confirm)

    assert "steps have changed since it called send(" in run(routine).failures[0]
    assert len(sent) == 1


def test_a_changed_conversation_does_not_get_the_old_one_s_replies():
    topics = iter(["cats", "dogs"])

    async def routine(steps):
        answer = await steps.converse(f"Tell me of {next(topics)}.")
        await steps.call(confirm)
        return answer

    assert run(routine, "They purr.", "They bark.").answer == "They bark."


def test_a_job_starts_from_the_caller_s_files_and_its_own_come_back(send, sent):
    @tool(effect="idempotent")
    def shout(context: ToolContext) -> None:
        draft = context.folder / "draft.txt"
        draft.write_text(draft.read_text().upper() + (context.folder / "in.txt").read_text())

    async def routine(steps):
        await steps.call("write_file", path="draft.txt", content="hello")
        said = await steps.delegate("edit", "Make draft.txt louder.")
        await steps.call(confirm)
        return f"{said} {await steps.call('read_file', path='draft.txt')}"

    editor = Specialist(name="editor", skills=["edit"], instructions="", tools=[shout])
    attempt = run(
        routine, Call("shout"), "Done:", delegates={"edit": editor}, files={"in.txt": "!"}
    )
    assert (attempt.answer, attempt.files) == ("Done: HELLO!", {"draft.txt": b"HELLO!"})


def test_jobs_that_change_one_file_lose_neither_version():
    async def write(steps):
        return await steps.call("write_file", path="n.txt", content=steps.task)

    async def routine(steps):
        return await asyncio.gather(*(steps.delegate("work", text) for text in ("one", "two")))

    files = run(routine, delegates={"work": worker(routine=write)}).files
    assert (sorted(files.values()), "n.txt" in files) == ([b"one", b"two"], True)


def test_a_job_that_fails_or_may_not_be_given_raises():
    async def routine(steps):
        jobs = (steps.delegate(*job) for job in (("work", "Go."), ("work", " "), ("other", "Go.")))
        return list(map(str, await asyncio.gather(*jobs, return_exceptions=True)))

    answer = run(
        routine, "Two words.", delegates={"work": worker(checks=[{"max_words": 1}])}
    ).answer
    for part in ("task.work1 failed", "must not be empty", "'other' is not among"):
        assert part in answer


def test_the_loop_offers_delegate_and_shows_the_answer():
    replies = [Call("delegate", skill="sum", do="Add 2 and 3."), "It is 5."]
    attempt = run_attempt(
        worker(delegates=["sum"]), "Do it.", replies=replies, delegates={"sum": "5"}
    )
    assert (attempt.answer, attempt.calls[0].result) == ("It is 5.", "5")
    with pytest.raises(AssertionError, match=r"Pass delegates=\{'sum'"):
        run_attempt(worker(delegates=["sum"]), "Do it.", replies=replies)


def test_a_specialist_that_is_told_of_files_can_read_them():
    replies = [Call("read_file", path="a.txt"), "Read."]
    attempt = run_attempt(worker(), "Do it.", replies=replies, files={"a.txt": "secret word"})
    assert attempt.calls[0].result == "secret word"


async def _nothing(steps):
    await steps.ask("Hello")


async def _plain_function(steps):
    return await steps.call(print)


async def _unknown_name(steps):
    return await steps.call("reed_file")


async def _bad_output(steps):
    return await steps.ask("How many?", output=int)


async def _unrecordable(steps):
    return await steps.call(confirm, what=object())


async def _nested(steps):
    @tool(effect="read")
    async def inner() -> str:
        return await steps.ask("Hello")

    return await steps.call(inner)


async def _namesakes(steps):
    await steps.call(confirm)
    return await steps.call(replace(confirm, function=print))


async def _secret(steps):
    return await steps.call(confirm, keys=[SecretStr("hunter2")])


async def _bytes(steps):
    @tool
    def picture() -> bytes:
        return b"\x89"

    return await steps.call(picture)


async def _in_a_group(steps):
    async with asyncio.TaskGroup() as group:
        group.create_task(_unknown_name(steps))


async def _too_long(steps):
    return await steps.ask("word " * 300_000)


@pytest.mark.parametrize(
    ("routine", "reason"),
    [
        (_nothing, "returned no answer"),
        (_plain_function, "'print' needs the @tool decorator"),
        (_unknown_name, "There is no tool 'reed_file'. There are: list_files, read_file"),
        (_bad_output, "output must be a pydantic model class"),
        (_unrecordable, "the arguments must fit JSON"),
        (_nested, "A tool cannot take steps"),
        (_namesakes, "Two different tools are named confirm"),
        (_secret, "a secret would arrive as asterisks"),
        (_bytes, "picture returns bytes"),
        (_in_a_group, "There is no tool 'reed_file'"),
        (_too_long, "too long for the model's window"),
    ],
)
def test_a_mistake_in_a_routine_is_named(routine, reason):
    assert reason in run(routine, "Hi").failures[0]


def test_a_routine_s_answer_must_fit_the_output():
    async def routine(steps):
        return {"line": "a"}

    attempt = run_attempt(worker(routine=routine, output=Label), "Do it.", replies=[])
    assert "queue: Field required" in attempt.failures[0]


@pytest.mark.parametrize("routine", [lambda steps: "sync", "triage", asyncio.Event])
def test_what_is_no_routine_is_refused(routine):
    with pytest.raises(InputError, match="routine must be an async function"):
        worker(routine=routine)


def test_a_job_s_answer_cannot_be_cited_as_if_a_tool_had_given_it():
    replies = [Call("delegate", skill="sum", do="Count."), "There are 72 staff [1]."]
    attempt = run_attempt(
        worker(delegates=["sum"], cites=True), "Do it.", replies=replies, delegates={"sum": "72"}
    )
    assert (attempt.calls[0].result, "Sources:" in attempt.answer) == ("72", False)


def test_a_job_s_sources_come_back_with_its_answer():
    @tool(effect="read")
    def staff() -> str:
        return "The shop has 72 staff."

    async def routine(steps):
        return await steps.delegate("work", "Count.")

    replies = [Call("staff"), "The shop has 72 staff [1]."]
    attempt = run(routine, *replies, delegates={"work": worker(staff, cites=True)})
    assert (attempt.failures, attempt.answer.splitlines()[-1]) == ([], "[1] staff({})")


def test_a_timeout_comes_out_the_same_when_the_routine_runs_again(send, sent):
    @tool(effect="read")
    async def quote() -> int:
        await asyncio.sleep(0.1)
        return 5

    async def routine(steps):
        try:
            await asyncio.wait_for(steps.call(quote), 0.03)
            choice = "buy"
        except TimeoutError:
            choice = "cancel"
        await steps.call(send, to=choice)
        return await steps.call(confirm)

    assert (run(routine, tools=[quote, send]).failures, sent) == ([], ["cancel"])


def test_a_routine_that_strays_asks_before_any_other_effect(send, sent):
    ways = iter([send, replace(send, name="post")])

    async def routine(steps):
        await steps.call(next(ways), to="a")
        return await steps.call(confirm)

    assert "steps have changed since it called send(" in run(routine).failures[0]
    assert sent == ["a"]


def test_calls_that_were_not_run_and_sleeps_keep_their_place_in_the_order(send):
    orders = []

    async def routine(steps):
        orders.append(order := [])

        async def branch(name, step):
            with suppress(StepError):
                await step
            order.append(name)

        sleeping, sending = steps.sleep(0.05), steps.call(send, to="a", seconds=0.02)
        await asyncio.gather(*map(branch, "zsb", (sleeping, sending, steps.call(send))))
        return await steps.call(confirm)

    assert run(routine, tools=[send]).failures == []
    assert orders[0] == orders[1]


def test_edits_side_by_side_all_land():
    async def routine(steps):
        edits = (steps.call("edit_file", path="a.txt", old=x, new=x.upper()) for x in "abc")
        return await asyncio.gather(*edits)

    assert run(routine, files={"a.txt": "a b c"}).files == {"a.txt": b"A B C"}


def test_a_neighbour_s_half_written_file_is_not_recorded():
    @tool(effect="idempotent")
    async def render(name: str, seconds: float, context: ToolContext) -> None:
        (draft := context.folder / f"{name}.tmp").write_text(name)
        await asyncio.sleep(seconds)
        draft.rename(context.folder / name)

    async def routine(steps):
        async def branch(name, seconds):
            await steps.call(render, name=name, seconds=seconds)
            return steps.files

        return await asyncio.gather(branch("quick", 0.02), branch("slow", 0.1))

    assert ".tmp" not in run(routine, tools=[render]).answer


def test_a_step_with_its_own_tools_cannot_delegate():
    async def routine(steps):
        return await steps.converse("Classify this mail.", tools=[])

    attempt = run(
        routine, Call("delegate", skill="pay", do="Pay."), "Spam.", delegates={"pay": "Paid"}
    )
    assert attempt.calls[0].result.startswith("There is no tool 'delegate'")


def test_a_job_that_is_worded_anew_each_time_is_given_up():
    async def routine(steps):
        return await steps.delegate("echo", f"Say {uuid.uuid4()}")

    assert "words its job differently" in run(routine, delegates={"echo": "Said."}).failures[0]


def test_trying_a_failed_job_again_does_not_repeat_its_effect(send, sent):
    async def job(steps):
        await steps.call(send, to="a")
        return await steps.ask("Confirm.")

    async def routine(steps):
        with suppress(StepError):
            await steps.delegate("work", "Send.")
        return await steps.delegate("work", "Send.")

    delegates = {"work": worker(routine=job, checks=[{"contains": "yes"}])}
    assert (run(routine, "no", "yes", delegates=delegates).answer, sent) == ("yes", ["a"])


def test_a_tool_with_no_folder_waits_for_none_that_writes(send):
    written, released = asyncio.Event(), asyncio.Event()

    @tool(effect="idempotent", timeout_seconds=5)
    async def render(context: ToolContext) -> None:
        (context.folder / "half").touch()
        written.set()
        await released.wait()

    async def routine(steps):
        rendering = asyncio.create_task(steps.call(render))
        await written.wait()
        said = await steps.call(send, to="a")
        released.set()
        await rendering
        return said

    assert run(routine, tools=[render, send]).answer == "sent to a"
