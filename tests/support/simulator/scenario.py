"""What a seed picks: the staff, the weather and the goals."""

from support.simulator.model import GOOD
from support.simulator.network import Weather

_WORDS = {
    "think": ["look", "save", "note", "note"],
    "act": ["look", "note", "send", "send", "vary", "pay"],
}
_CHECKS = [{"contains": GOOD}]


def staff(random):
    roles = ["coordinator", "thinker", "clerk", "planner", "critic"]
    return roles + [role for role in roles[:3] if random.random() < 0.4]


def weather(random):
    """Each fault is often absent, so that it does not always mask the others."""

    def rate(highest):
        return random.uniform(0, highest) if random.random() < 0.5 else 0.0

    return Weather(
        loss=rate(0.25),
        duplication=rate(0.3),
        delay=rate(0.2),
        garbled_gossip=rate(0.5),
        slow_journal=rate(0.08),
        strike_at_write=rate(0.08),
        model_fault=rate(0.4),
        tool_fault=rate(0.3),
    )


def goal(random):
    """The keywords of `World.submit`."""
    tasks = []
    for number in range(random.randint(1, 4)):
        tasks.append(_task(random, f"t{number}", [task["id"] for task in tasks]))
    spec = {
        "strategy": random.choice(["solo", "solo", "reviewed", "swarm", "auto"]),
        "budget": random.choice(
            [{}, {}, {"usd": random.randint(1, 12) / 1000}, {"tokens": random.randint(300, 5000)}]
        ),
        "approve_plan": random.random() < 0.1,
        "checks": _CHECKS if random.random() < 0.5 else [],
    }
    if random.random() < 0.1:
        spec["budget"] |= {"minutes": 0.03}
    if random.random() < 0.5:
        return spec | {"plan": tasks}
    return spec | {"tasks": [task | {"checks": _CHECKS} for task in tasks]}


def _task(random, id, earlier):
    skill = random.choice(list(_WORDS))
    words = random.choices(_WORDS[skill], k=random.randint(0, 2))
    chances = {"split": 0.15, "replan": 0.15, "flaky": 0.25, "weak": 0.2, "doomed": 0.04}
    chances |= {"stuck": 0.03, "explode": 0.01 * (skill == "think")}
    words += [word for word, chance in chances.items() if random.random() < chance]
    needs = [need for need in earlier if random.random() < 0.4]
    return {"id": id, "skill": skill, "do": " ".join([id, *words]), "needs": needs}
