"""What a seed picks: the staff, the weather and the goals."""

from support.simulator.model import GOOD
from support.simulator.network import Weather

_WORDS = {
    "think": ["look", "save", "share", "note", "note"],
    "act": ["look", "note", "send", "send", "vary", "pay", "pay"],
    "juggle": ["look", "save", "send", "send", "pay", "job", "job"],
}
_CHECKS = [{"contains": GOOD}]


def staff(random):
    roles = ["coordinator", "thinker", "clerk", "planner", "critic"]
    more = [role for role in (*roles[:3], "teller", "reader", "juggler") if random.random() < 0.4]
    return [*roles, "reader", "juggler", *more]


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
        failed_write=rate(0.05),
        bug=rate(0.02),
    )


def goal(random):
    """The keywords of `World.submit`."""
    tasks = []
    make, most = (_sharing_task, 7) if random.random() < 0.08 else (_task, 4)
    for number in range(random.randint(1, most)):
        tasks.append(make(random, f"t{number}", [task["id"] for task in tasks]))
    spec = {
        "strategy": random.choice(["solo", "solo", "reviewed", "swarm", "auto"]),
        "budget": random.choice(
            [{}, {}, {"usd": random.randint(1, 12) / 1000}, {"tokens": random.randint(300, 5000)}]
        ),
        "approve_plan": random.random() < 0.1,
        "ask": random.random() < 0.7,
        "checks": _CHECKS if random.random() < 0.5 else [],
    }
    if random.random() < 0.1:
        spec["budget"] |= {"minutes": 0.03}
    if random.random() < 0.12:
        return spec | _batch(random)
    if random.random() < 0.5:
        return spec | {"plan": tasks}
    # Only the clerk has both models.
    models = [None, None, "small", "large"]
    pins = [{"model": random.choice(models)} if task["skill"] == "act" else {} for task in tasks]
    return spec | {
        "tasks": [t | pin | {"checks": _CHECKS} for t, pin in zip(tasks, pins, strict=True)]
    }


def _batch(random):
    skill = random.choice(list(_WORDS))
    rows = [_script(random, f"r{number}", skill) for number in range(random.randint(1, 7))]
    return {"rows": rows, "tasks": [{"id": "row", "skill": skill, "do": "row"}]}


def _sharing_task(random, id, earlier):
    needs = random.sample(earlier, random.randint(0, min(len(earlier), 3)))
    writes = random.random() < (0.3 if needs else 1)
    return {"id": id, "skill": "think", "do": id + " share" * writes, "needs": needs}


def _task(random, id, earlier):
    if random.random() < 0.1:
        return {"id": id, "skill": "read", "do": id, "needs": []}
    skill = random.choice(list(_WORDS))
    do, needs = _script(random, id, skill), [need for need in earlier if random.random() < 0.4]
    return {"id": id, "skill": skill, "do": do, "needs": needs}


def _script(random, id, skill):
    words = random.choices(_WORDS[skill], k=random.randint(0, 4 if skill == "juggle" else 2))
    chances = {"split": 0.15, "replan": 0.15, "flaky": 0.25, "weak": 0.2, "doomed": 0.04}
    chances |= {"ask": 0.15, "quit": 0.02}
    chances |= {"stuck": 0.03, "explode": 0.01 * (skill == "think")}
    words += [word for word, chance in chances.items() if random.random() < chance]
    return " ".join([id, *words])
