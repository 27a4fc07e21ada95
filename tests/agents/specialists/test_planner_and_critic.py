"""The planner and the critic each make one call, and are told what they need."""

from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.writer import writer
from gavel.protocols.goal import Check
from gavel.protocols.plan import Verdict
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


async def test_the_critic_sees_the_terms_the_passages_and_the_files(link, tmp_path):
    write = calls(("write_file", {"path": "note.md", "content": "A fair rent [1]."}))
    verdict = {"approved": False, "reasons": ["The deposit is missing."]}
    with Endpoint(in_turn(write, "Tax is 71.", verdict, {"rulings": []})) as endpoint:
        async with open_team(link, tmp_path, config_for(endpoint), INPUTS) as team:
            written = await team.do(writer, "Write note.md.")
            terms = {"criteria": ("Names the deposit",), "checks": (Check(file="note.md"),)}
            done = await team.do(critic, "Write note.md.", role="review", previous=written, **terms)
    told = ("Names the deposit", "file: note.md", "A fair rent", "900 EUR", "no source: 71")
    assert all(part in endpoint.requests[2].text for part in told)
    assert Verdict.model_validate_json(done.product.answer).reasons == ("The deposit is missing.",)
