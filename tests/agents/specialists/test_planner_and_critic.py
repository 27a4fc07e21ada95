"""The planner and the critic each make one call, and are told what they need."""

import pytest

from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.writer import writer
from gavel.protocols.goal import Check
from gavel.protocols.plan import Plan, Verdict
from support.endpoint import Endpoint, calls, in_turn
from support.team import config_for, open_team

SKILLS = {"research": "Finds facts.", "write": "Writes.", "billing": "Sends invoices."}
INPUTS = {"lease.txt": "The rent is 900 EUR."}


async def test_the_planner_sees_skills_files_and_defects_and_hides_nothing(link, tmp_path):
    with Endpoint(in_turn('{"tasks": "soon"}')) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint), INPUTS) as team:
            brief = {
                "role": "plan",
                "goal": "Bill them",
                "skills": SKILLS,
                "feedback": ("a cycle",),
            }
            done = await team.do(planner, "Task a is done.", **brief)
    (request,) = endpoint.requests
    told = ("Bill them", "billing: Sends invoices.", "lease.txt", "a cycle", "Task a is done.")
    assert all(part in request.text for part in told)
    assert (request.tools, done.product.answer) == ([], '{"tasks": "soon"}')


@pytest.mark.parametrize(
    ("goal", "chosen", "plan"),
    [
        ("Compare the leases.", "write", [("research", ()), ("write", ("research",))]),
        ("What is the rent?", "research", [("research", ())]),
        ("Invoice the rent.", "billing", [("billing", ())]),
    ],
)
async def test_a_small_planner_only_chooses_the_skill(link, tmp_path, goal, chosen, plan):
    with Endpoint(in_turn({"skill": chosen})) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint, guided=True), INPUTS) as team:
            done = await team.do(planner, "", role="plan", goal=goal, skills=SKILLS)
    tasks = Plan.model_validate_json(done.product.answer).tasks
    assert [(task.skill, task.needs) for task in tasks] == plan
    assert {task.do for task in tasks} == {goal}


async def test_the_critic_sees_the_terms_the_passages_and_the_files(link, tmp_path):
    write = calls(("write_file", {"path": "note.md", "content": "A fair rent [1]."}))
    verdict = {"approved": False, "reasons": ["The deposit is missing."]}
    with Endpoint(in_turn(write, "Tax is 71.", verdict)) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint), INPUTS) as team:
            written = await team.do(writer, "Write note.md.")
            terms = {"criteria": ("Names the deposit",), "checks": (Check(file="note.md"),)}
            done = await team.do(critic, "Write note.md.", role="review", previous=written, **terms)
    told = ("Names the deposit", "file: note.md", "A fair rent", "900 EUR", "computation: 71")
    assert all(part in endpoint.requests[-1].text for part in told)
    assert Verdict.model_validate_json(done.product.answer).reasons == ("The deposit is missing.",)


@pytest.mark.parametrize(
    ("criterion", "defect", "reason"),
    [
        ("Rhymes", "none", None),
        ("Rhymes", "fails: Rhymes", "Rhymes"),
        ("At most 2 words", "none", "has 3 words"),
    ],
)
async def test_a_small_critic_needs_a_named_defect(link, tmp_path, criterion, defect, reason):
    with Endpoint(in_turn("Rain falls softly.", {"defect": defect})) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint, guided=True)) as team:
            poem = await team.do(writer, "Write a poem.")
            done = await team.do(
                critic, "Poem", role="review", previous=poem, criteria=(criterion,)
            )
    verdict = Verdict.model_validate_json(done.product.answer)
    assert verdict.approved == (reason is None)
    assert [reason in given for given in verdict.reasons] == [True] * bool(reason)
