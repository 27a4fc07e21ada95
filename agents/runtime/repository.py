"""What an attempt learns of its goal's repository before its first step."""

import asyncio
from contextlib import suppress
from itertools import islice

from gavel.agents.checks.users_tests import is_test
from gavel.agents.documents.text import UnreadableError, decode
from gavel.agents.redaction import RepositoryRedactor
from gavel.agents.runtime.prompt import GUIDANCE
from gavel.agents.runtime.work import Work
from gavel.agents.tools.files import followed
from gavel.agents.workspace.tracked_secrets import secrets_in
from gavel.protocols.errors import InputError
from gavel.protocols.repository import Repository

# Every prompt is searched for each. Past these bounds, keys are still known by their form.
_MAX_PRIVATE_FILES, _MAX_PRIVATE_BYTES, _MAX_SECRETS = 100, 2**20, 1000


async def enter_repository(work: Work, repository: Repository) -> None:
    given, secrets = work.workspace.fresh(), list[str]()
    small = (p for p in repository.private if given.inputs[p].size <= _MAX_PRIVATE_BYTES)
    for path in islice(sorted(small, key=is_test), _MAX_PRIVATE_FILES):
        secrets += await asyncio.to_thread(_secrets, path, await given.read(path))
    work.redact = RepositoryRedactor(
        work.agent.redact, islice(dict.fromkeys(secrets), _MAX_SECRETS)
    )
    with suppress(InputError):
        path = await followed(given, GUIDANCE)
        work.guidance = await asyncio.to_thread(decode, await given.read(path))


def _secrets(path: str, content: bytes) -> list[str]:
    try:
        return list(secrets_in(path, decode(content)))
    except UnreadableError:
        return []
