"""A small model as the planner and as the critic."""

import pytest

from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.writer import writer
from gavel.protocols.goal import Check
from gavel.protocols.plan import Plan, Verdict

SKILLS = dict.fromkeys(("research", "write", "code", "billing"), "Does it.")
LEASE = {"lease.txt": "The rent is 900 EUR."}


@pytest.mark.parametrize(
    ("goal", "inputs", "terms", "chosen", "chain"),
    [
        ("Sum up the lease.", LEASE, {}, "summarise", ["write"]),
        ("What is the rent?", LEASE, {}, "write", ["research"]),
        ("Invoice the rent.", LEASE, {}, "billing", ["billing"]),
        ("Compare them.", LEASE, {}, "compare", ["research"]),
        (
            "Compare them.",
            LEASE,
            {"checks": (Check(file="a.md"),)},
            "compare",
            ["research", "write"],
        ),
        ("Write about tea.", {}, {"web": True}, "write", ["research", "write"]),
        ("Who sold most?", {"sales.csv": "a,b"}, {}, "research", ["code"]),
    ],
)
async def test_the_goal_goes_on_word_for_word(team, goal, inputs, terms, chosen, chain):
    async with team(inputs, {"skill": chosen}) as team:
        done = await team.do(planner, "", role="plan", goal=goal, skills=SKILLS, **terms)
    tasks = Plan.model_validate_json(done.product.answer).tasks
    assert [(t.skill, list(t.needs), t.do) for t in tasks] == [
        (skill, chain[:n], goal) for n, skill in enumerate(chain)
    ]


@pytest.mark.parametrize(
    ("goal", "offered"), [("Find the rent.", {"research"}), ("Write rent.py.", {"code"})]
)
async def test_the_files_decide_whether_code_is_on_offer(team, endpoint, goal, offered):
    async with team(LEASE, {"skill": "billing"}) as team:
        await team.do(planner, "", role="plan", goal=goal, skills=SKILLS)
    assert (
        set(endpoint.requests[0].schema["properties"]["skill"]["enum"]) & {"research", "code"}
        == offered
    )


async def test_an_answer_in_json_is_not_taken_for_a_program(team, endpoint):
    checks = (Check(schema={"type": "object"}),)
    async with team({}, {"skill": "write"}) as team:
        await team.do(planner, "", role="plan", goal="As JSON.", skills=SKILLS, checks=checks)
    assert "code" not in endpoint.requests[0].schema["properties"]["skill"]["enum"]


async def test_a_failed_task_is_not_reworded_in_a_second_plan(team, endpoint):
    async with team(LEASE, {"tasks": []}) as team:
        failed = await team.do(planner, "Task a failed.", role="plan", goal="Go", skills=SKILLS)
    assert ("no second plan" in failed.reason, endpoint.requests) == (True, [])


@pytest.mark.parametrize(
    ("defect", "reasons"),
    [("none", ()), ("fails: Rhymes", ("The work does not meet this: Rhymes",))],
)
async def test_the_critic_rejects_only_for_a_named_defect(team, defect, reasons):
    async with team({}, "Rain falls softly.", {"defect": defect}) as team:
        poem = await team.do(writer, "Write a poem.")
        done = await team.do(critic, "Poem", role="review", previous=poem, criteria=("Rhymes",))
    verdict = Verdict.model_validate_json(done.product.answer)
    assert (verdict.approved, verdict.reasons) == (not reasons, reasons)
