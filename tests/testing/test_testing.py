"""`gavel.testing`, beyond the examples in the docs."""

import asyncio
import time

import pytest

from gavel import InputError, ToolContext, tool
from gavel.testing import Call, run_attempt, run_attempt_async
from support.solo import worker


@tool(approval=True)
def shout(path: str, context: ToolContext) -> str:
    (context.folder / "loud.txt").write_text((context.folder / path).read_text().upper())
    return "Shouted."


@pytest.mark.parametrize("approve", [True, False])
def test_files_checks_and_approval(approve):
    attempt = run_attempt(
        worker(shout),
        "Shout it.",
        replies=[Call("shout", path="a.txt"), "Done."],
        files={"a.txt": "hello"},
        checks=[{"file": "loud.txt"}],
        approve=approve,
    )

    assert attempt.files == ({"loud.txt": b"HELLO"} if approve else {})
    assert bool(attempt.failures) != approve
    assert ("denied" in attempt.calls[0].result) != approve
    assert (attempt.answer, len(attempt.prompts)) == ("Done.", 2)


async def test_both_forms_work_in_an_async_test():
    loop = asyncio.get_running_loop()

    @tool
    async def same_loop() -> bool:
        return asyncio.get_running_loop() is loop

    given = {"specialist": worker(same_loop), "task": "Ask.", "replies": [Call("same_loop"), "Ok."]}

    assert (await run_attempt_async(**given)).calls[0].result == "true"
    assert run_attempt(**given).calls[0].result == "false"


@pytest.mark.parametrize("effect", ["read", "once"])
def test_a_timeout_is_told_to_the_model_unless_it_may_have_had_an_effect(effect):
    @tool(effect=effect, timeout_seconds=0.01)
    def nap() -> None:
        time.sleep(0.5)

    attempt = run_attempt(worker(nap), "Nap.", replies=[Call("nap"), "Woke."])

    if effect == "read":
        assert "timeout of 0.01 s" in attempt.calls[0].result
    else:
        assert "outcome is unknown" in attempt.failures[0]


def test_mistakes_are_named():
    def not_async():
        yield

    with pytest.raises(AssertionError, match=r"no reply left.*There is no tool 'shoot'"):
        run_attempt(worker(shout), "Go.", replies=[Call("shoot")])
    with pytest.raises(InputError, match="needs the secret NOT_SET_ANYWHERE"):
        run_attempt(worker(secrets=["NOT_SET_ANYWHERE"]), "Go.", replies=["Hi."])
    with pytest.raises(InputError, match="contians"):
        run_attempt(worker(), "Go.", replies=["Hi."], checks=[{"contians": "Hi"}])
    with pytest.raises(InputError, match="square brackets"):
        run_attempt(worker(), "Go.", replies="Hi.")
    with pytest.raises(InputError, match="@asynccontextmanager"):
        worker(setup=not_async)
    with pytest.raises(InputError, match="options by name"):
        tool("read")


def test_answers_are_given_in_turn_and_giving_up_is_a_failure():
    replies = [Call("ask_user", question="Which year?"), Call("give_up", reason="No such year.")]

    attempt = run_attempt(worker(), "Sum up.", replies=replies, answers=["1850"])

    assert "1850" in attempt.calls[0].result
    assert attempt.failures == ["The worker gave up: No such year."]
