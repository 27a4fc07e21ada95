"""Every NATS subject. Tokens are ids that Gavel made, never a user's or a model's text.

Under `gavel.log` every record is kept, under `gavel.latest` only a subject's last one, and
under `gavel.bus` none. Pass `ANY` for a token to read or purge across its values.
"""

import re

ANY = "*"
_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,128}")

LEASE = "gavel.latest.lease"
SUPERVISOR_LEASE = "gavel.latest.supervisor"
RECORD = "gavel.latest.record"
USERS = "gavel.latest.users"
MARKED = "gavel.latest.marked"
"""Holds a record once the goals that were stored before `asking` have their marks."""
RESTORING = "gavel.latest.restoring"
"""Holds a backup's id from the start of its restore until the end."""
COORDINATOR = "gavel.bus.coordinator"
ALL_AGENTS = "gavel.bus.agents"
SCRAPE = "gavel.bus.scrape"
READINGS = "gavel.bus.readings"
DEMAND = "gavel.bus.demand"
ABSENT = "gavel.bus.absent"
STANDINGS = "gavel.bus.standings"
LOGS = "gavel.bus.logs"
TROUBLE = "gavel.bus.trouble"
"""Plain text, repeated each second while the journal is full and all work waits for room."""
_OF_A_MARKET = {LEASE, RECORD, USERS, COORDINATOR, ALL_AGENTS, SCRAPE, READINGS, DEMAND, ABSENT}
_OF_A_MARKET |= {STANDINGS}


def is_token(text: str) -> bool:
    return _TOKEN.fullmatch(text) is not None


def _subject(prefix: str, *tokens: str) -> str:
    for token in tokens:
        if token != ANY and not is_token(token):
            raise ValueError(f"{token!r} cannot be part of a subject")
    return ".".join((prefix, *tokens))


def in_market(subject: str, market: str) -> str:
    """Projects share a home's goals and memory, but each holds its own auctions."""
    return f"{subject}-{market}" if market and subject in _OF_A_MARKET else subject


def last_token(subject: str) -> str:
    return subject.rpartition(".")[2]


def inbox(goal: str) -> str:
    """A goal's submission and commands. It is purged at rest, so it indexes the open goals."""
    return _subject("gavel.log.inbox", goal)


def events(goal: str) -> str:
    return _subject("gavel.log.events", goal)


def steps(goal: str, award: str) -> str:
    return _subject("gavel.log.steps", goal, award)


def summary(goal: str) -> str:
    return _subject("gavel.latest.summary", goal)


def audit(goal: str) -> str:
    return _subject("gavel.log.audit", goal)


def asking(goal: str) -> str:
    """Holds a record while the goal may have an open question."""
    return _subject("gavel.latest.pending.questions", goal)


def undelivered(market: str, message: str) -> str:
    return _subject("gavel.latest.pending.webhooks", market or "server", message)


def memory(space: str, record: str) -> str:
    return _subject("gavel.latest.memory", space, record)


def erased(space: str) -> str:
    """Written anew when a goal or a finding has gone, so that each node sweeps its indexes."""
    return memory("erased", space)


def agent(name: str) -> str:
    return _subject("gavel.bus.agent", name)


def standings(asker: str) -> str:
    return _subject(STANDINGS, asker)


def board(goal: str, holder: str = "all") -> str:
    return _subject("gavel.bus.board", goal, holder)


def live(goal: str) -> str:
    return _subject("gavel.bus.live", goal)


def unvalidated(goal: str) -> str:
    return _subject("gavel.bus.unvalidated", goal)


def text(goal: str) -> str:
    """Apart from `live`, so that the server sends the models' words only to those who want them."""
    return _subject("gavel.bus.text", goal)
