"""Parts for goals that plain specialists work on, with the built-in planner and critic."""

import re

from gavel import Specialist
from support.market import market

worker = Specialist(name="worker", skills=["work"], instructions="Work.")


def staffed(link, home, endpoint, *specialists, **config):
    off = {name: {"replicas": 0} for name in ("researcher", "coder", "writer")}
    return market(link, home, endpoint, *(specialists or [worker]), specialists=off, **config)


def task(id, *needs, **fields):
    return {"id": id, "skill": "work", "do": id, "needs": needs, **fields}


def task_of(request):
    """The `do` of the task that a request works on, or else "plan" or "review"."""
    fields = (request.schema or {}).get("properties", {})
    if fields:
        return "plan" if "tasks" in fields else "review"
    return re.search(r"Your task: (.*)", request.text)[1]


def priced(**usd_per_mtok):
    return {
        model: {"input_usd_per_mtok": usd, "output_usd_per_mtok": usd}
        for model, usd in usd_per_mtok.items()
    }
