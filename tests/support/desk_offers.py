"""Scripted models for a goal over scenarios/offers: a plan, an escalation and an approval."""

import re
import threading
import time
from pathlib import Path

from gavel import Specialist, tool
from support.endpoint import calls
from support.page_models import is_planning
from support.solo import asks_for

GOAL = "Compare the three desk offers, recommend one, and ask for a sample."
FILES = sorted((Path(__file__).parents[2] / "scenarios/offers/offers").iterdir())
MODELS = {
    "small": {"input_usd_per_mtok": 0.25, "output_usd_per_mtok": 2},
    "large": {"input_usd_per_mtok": 3, "output_usd_per_mtok": 15},
}
REPORT = """# Choose Alder Workspace

Alder is **the cheapest offer that arrives within a month**: EUR 12,400, in 3 weeks [alder].

| Supplier | Price | Delivery | Warranty |
| --- | --- | --- | --- |
| Alder | EUR 12,400 | 3 weeks | 5 years [alder] |
| Birchline | EUR 10,950 | 6 weeks | 2 years [birchline] |
| Cedar | EUR 13,800 | 2 weeks | 7 years [cedar] |

## If your needs change

- Birchline costs least, at EUR 10,950, if you can wait [birchline].
- Cedar is the quickest, at 2 weeks [cedar].
"""
_TASKS = {
    "prices": ("research", "Find each offer's total price.", []),
    "delivery": ("research", "Find each offer's delivery time.", []),
    "warranty": ("research", "Find each offer's warranty.", []),
    "sample": ("purchasing", "Ask the best supplier for a sample.", ["prices", "delivery"]),
    "report": ("write", "Write report.md.", ["sample", "warranty"]),
}
_ANSWERS = {
    "prices": "EUR 12,400 [alder]. EUR 10,950 [birchline]. EUR 13,800 [cedar].",
    "delivery": "3 weeks [alder]. 6 weeks [birchline]. 2 weeks [cedar].",
    "warranty": "Alder: 5 years [alder]. Birchline: 2 years [birchline]. Cedar: 7 years [cedar].",
}


@tool(approval=True)
def request_sample(supplier: str) -> str:
    """Ask a supplier to send a sample."""
    return "Requested."


BUYER = Specialist(name="buyer", skills=["purchasing"], instructions="Buy.", tools=[request_sample])


class Script:
    """The research waits for `watched`, so that a test sees it running."""

    def __init__(self):
        self.watched = threading.Event()

    def __call__(self, request):
        # The calls take a while, so that the timeline has something to show.
        time.sleep(1.2 if request.model == "large" else 0.7)
        if is_planning(request):
            fields = ("id", "skill", "do", "needs")
            return {"tasks": [dict(zip(fields, (id, *t), strict=True)) for id, t in _TASKS.items()]}
        if asks_for(request, "rulings"):
            return {"rulings": list(_rulings(request.text))}
        if request.schema:
            return {"approved": True, "reasons": [], "score": 1}
        task = next(id for id, (_, do, _) in _TASKS.items() if f"Your task: {do}" in request.text)
        return self._work(task, request)

    def _work(self, task, request):
        if task == "sample":
            asked = calls(("request_sample", {"supplier": "Alder Workspace"}))
            return "Alder will send a sample." if request.tool_results else asked
        if task == "report":
            return _cited(REPORT, request, r"(?i){}: \d years \[(\d)\]")
        if task == "delivery" and not request.tool_results:
            return calls(("post_note", {"topic": "front-runner", "text": "Alder: it is in time."}))
        self.watched.wait(120)
        answer = _ANSWERS[task]
        if task == "prices" and request.model == "small":
            answer = answer.replace("10,950", "9,150")
        return _cited(answer, request, r"\[(\d)\] {}\.md")


def _rulings(prompt):
    """Each claim rests on the lines of its supplier's offer that have its figures."""
    for number, claim in re.findall(r"(?m)^Claim (\d+), against [^:]*: (.*)", prompt):
        figures = re.findall(r"EUR [\d,]+\d|\d (?:weeks|years)", claim)
        lines = next(f for f in FILES if f.stem in claim.lower()).read_text().splitlines()
        quotes = [line for line in lines if any(figure in line for figure in figures)]
        yield {"claim": int(number), "quotes": quotes, "verdict": "supported"}


def _cited(text, request, pattern):
    """With each [supplier] as the number that the prompt gave its passage."""

    def number(match):
        return f"[{re.search(pattern.format(match[1]), request.text)[1]}]"

    return re.sub(r"\[([a-z]+)\]", number, text)
