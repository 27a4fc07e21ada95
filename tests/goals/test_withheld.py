"""What a `contains` or `matches` check expects reaches no model."""

import json

from gavel import Specialist
from support.endpoint import calls
from support.solo import asks_for, worker

CHECKS = [{"max_words": 50}, {"contains": "Ouagadougou"}, {"matches": "Burkina|Faso"}]


async def test_no_attempt_job_plan_or_revision_is_told_the_expected_answer(stage):
    def model(request):
        if asks_for(request, "tasks"):
            return {"tasks": [{"id": "a", "skill": "lead", "do": "Name it."}]}
        if "delegate" in request.tools and not request.tool_results:
            return calls(("delegate", {"skill": "work", "do": "Look it up."}))
        return "Paris."

    lead = Specialist(name="lead", skills=["lead"], instructions="Lead.", delegates=["work"])
    fields = {"checks": CHECKS, "strategy": "solo", "attempts": 2}
    async with stage(model, "planner", lead, worker()) as (gavel, endpoint):
        result = await gavel.run("Name the capital", **fields)
        await gavel.run("Try again", revises=result.id, **fields)
    assert result.status == "partial"
    assert "Check 2 (contains)" in result.reason and "Check 3 (matches)" in result.reason
    told = [request.text for request in endpoint.requests if "(contains)" in request.text]
    for words in ("Put this right", "So far:", "Of the task that delegated this job"):
        assert any(words in text for text in told)
    sent = json.dumps([request.body for request in endpoint.requests]).casefold()
    assert "ouagadougou" not in sent and "burkina" not in sent
