"""Escalation and the track record, on real NATS."""

from support.endpoint import error, in_turn
from support.goals import priced, staffed, task
from support.track_record import stored_record

MODELS = priced(cheap=1, strong=40)
CHECKED = {"strategy": "solo", "tasks": [task("a", checks=[{"contains": "right"}])]}


async def tallies(gavel, result):
    await gavel.goals.filed(await gavel.state(result.id))
    models = (await stored_record(gavel.goals)).bidders["work"]["worker"]
    return {model: (record.passed, record.failed) for model, record in models.items()}


async def test_a_failed_check_escalates_and_each_award_shows_its_bids(link, tmp_path, endpoint):
    endpoint.handler = lambda request: "right" if request.model == "strong" else "wrong"
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        result = await gavel.run("Go", **CHECKED)
        first, second = await gavel.events(result.id, "awarded")

    assert (result.status, result.tasks[0].model, result.tasks[0].attempts) == ("done", "strong", 2)
    assert "wrong" in endpoint.requests[1].text
    assert max(first.bids, key=lambda bid: bid.score).model == first.model == "cheap"
    assert [bid.passed_over for bid in second.bids] == ["has tried this task", ""]


async def test_a_429_is_waited_out_and_is_no_failure(link, tmp_path, endpoint):
    endpoint.handler = in_turn(error(429, "Slow down.", headers={"Retry-After": "0.2"}), "right")
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        result = await gavel.run("Go", **CHECKED)
        assert await tallies(gavel, result) == {"cheap": (1, 0), "strong": (0, 0)}

    assert (result.tasks[0].model, result.tasks[0].attempts) == ("cheap", 1)


async def test_the_record_outlives_the_coordinator_and_counts_nothing_twice(
    link, tmp_path, endpoint
):
    endpoint.handler = lambda request: "right" if request.model == "strong" else "wrong"
    tasks = [task(f"t{n}", checks=[{"contains": "right"}]) for n in range(8)]
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        result = await gavel.run("Learn", strategy="solo", tasks=tasks)
        before = await tallies(gavel, result)
        await gavel.stop(next(name for name in gavel.nodes if name.startswith("coordinator")))
        await gavel.start()
        result = await gavel.run("Go", **CHECKED)
        after = await tallies(gavel, result)

    assert before == {"cheap": (0, 8), "strong": (8, 0)}
    assert (result.tasks[0].model, result.tasks[0].attempts) == ("strong", 1)
    assert after == {"cheap": (0, 8), "strong": (9, 0)}
