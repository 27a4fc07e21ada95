"""A Gavel behind a URL. It reads the same records as a local session, so all else is shared."""

import asyncio
import json
import secrets
import time
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Literal
from urllib.parse import quote

from pydantic import TypeAdapter

from gavel.client.http import Api, open_api
from gavel.client.service import Hear, Read, Service, Show
from gavel.cluster.goals.client import Loaded, loaded, still_running, unknown_goal
from gavel.coordinator.state import GoalState
from gavel.intake.batches import each
from gavel.intake.preparation import Prepared
from gavel.intake.settings import Settings
from gavel.intake.submission import Fork, keyed_id, read_input
from gavel.protocols import subjects
from gavel.protocols.errors import GavelError, InputError
from gavel.protocols.events import RECORD
from gavel.protocols.files import MANIFEST, Blob
from gavel.protocols.goal import Budget
from gavel.protocols.messages import ACTIVITY
from gavel.protocols.transcript import TRANSCRIPT, Transcript
from gavel.views.events import Event
from gavel.views.findings import Findings, Forget, Forgotten
from gavel.views.goals import Goal, GoalList, ListedGoal, Me
from gavel.views.standings import Market

_PAUSE_SECONDS = 5.0
_OBEY_SECONDS = 30.0
_POLL_SECONDS = 0.1
_TEXT = TypeAdapter(Event)


def _path(id: str) -> str:
    if not subjects.is_token(id):
        raise unknown_goal(id)
    return f"/goals/{id}"


class Remote(Service):
    has_workers = True

    def __init__(self, settings: Settings, api: Api, me: Me) -> None:
        self._settings = settings
        self.user, self.project = me.name, me.project
        self._api = api
        self._me = me
        self._started: set[str] = set()

    @property
    def settings(self) -> Settings:
        return self._settings

    def workers_of(self, project: str) -> Literal["pinned"]:
        return "pinned"

    async def load(self, id: str) -> Loaded:
        transcript = await self._api.get(TRANSCRIPT.decode, f"{_path(id)}/journal")
        return loaded(id, transcript.inbox, transcript.records)

    async def transcript(self, id: str) -> Transcript:
        return await self._api.get(TRANSCRIPT.decode, f"{_path(id)}/journal", steps=True)

    async def listing(self) -> AsyncGenerator[ListedGoal]:
        query: dict[str, float] = {"limit": 300}
        while True:
            page = await self._api.get(GoalList.model_validate_json, "/goals", **query)
            for goal in page.goals:
                yield goal
            if page.next is None:
                return
            query["before"] = page.next

    async def changes_since(self, id: str) -> list[str]:
        return []

    async def _status(self, id: str, **query: float) -> Goal:
        return await self._api.get(Goal.model_validate_json, _path(id), **query)

    async def submit(self, prepared: Prepared, parent: str | None, *, start: bool) -> str:
        gathered = prepared.gathered
        if parent:
            gathered = await self.named_like((await self.load(parent)).state, prepared)
        files, skipped = gathered
        size_mb = sum(path.stat().st_size for path in files.values()) / 2**20
        if size_mb > self._me.max_body_mb:
            raise InputError(
                f"The inputs have {size_mb:,.1f} MiB, over this server's limit of "
                f"{self._me.max_body_mb:g} MiB. Send less, or have max_body_mb raised in [server]."
            )
        spec = prepared.spec.model_dump(mode="json", exclude={"inputs"})
        read = await each(files, lambda name: read_input(files[name]))
        modes = {name: f"{mode:03o}" for name, (_, mode) in read.items()}
        # Only here is it known which of them the user named, and which lay in a folder.
        about = {"skipped": skipped, "modes": modes, "given": list(files)}
        goal = json.dumps(spec | {"from": parent} | about)
        parts = [("goal", (None, goal)), *(("files", (n, body)) for n, (body, _) in read.items())]
        return await self._create("/goals", files=parts)

    async def fork(self, parent: str, asked: Fork) -> str:
        return await self._create(f"{_path(parent)}/fork", json=asked.model_dump())

    async def _create(self, path: str, **parts: Any) -> str:
        key = secrets.token_hex(16)
        headers = {"idempotency-key": key}
        try:
            sent = await self._api.patiently("POST", path, headers=headers, **parts)
        except asyncio.CancelledError:
            # It may have arrived, and nobody has been told its id.
            await self._briefly(f"{_path(keyed_id(self.user, key))}/cancel")
            raise
        return self._began(self._api.read(Goal.model_validate_json, sent).id)

    def _began(self, id: str) -> str:
        if not self._started:
            self._api.announce(f"Models: {', '.join(self._me.models)} (at {self._api.url})")
        self._started.add(id)
        return id

    async def resume(self, id: str, budget: Budget) -> None:
        path = f"{_path(self._began(id))}/resume"
        await self._api.patiently("POST", path, json={"budget": budget.model_dump()})

    async def serve(self, id: str) -> None:
        """A server takes up every goal by itself."""

    async def is_served(self, id: str) -> bool:
        return True

    async def pause(self, id: str) -> None:
        if id in self._started and not await self._briefly(f"{_path(id)}/pause"):
            self._api.announce(f"The server was not reached, so goal {id} may still be running.")

    async def _briefly(self, path: str) -> bool:
        with suppress(GavelError, TimeoutError):
            async with asyncio.timeout(_PAUSE_SECONDS):
                return bool(await self._api.once("POST", path))
        return False

    async def cancel(self, id: str) -> bool:
        if (await self._status(id)).status not in ("running", "paused"):
            return False
        await self._api.patiently("POST", f"{_path(id)}/cancel")
        await self._status(id, wait=_OBEY_SECONDS)
        return True

    async def answer(self, id: str, questions: Sequence[str], *, approved: bool) -> None:
        path, deadline = _path(id), time.monotonic() + _OBEY_SECONDS
        for question in questions:
            verb = "approve" if approved else "deny"
            await self._api.once("POST", f"{path}/{verb}", json={"question": question})
        while "answer" in (await self._status(id)).pending:
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def delete(self, ids: Sequence[str]) -> None:
        # A lone goal is not read first, so that one whose journal is damaged can go too.
        for id, goal in (await each(ids if len(ids) > 1 else (), self.load)).items():
            if goal.is_due:
                raise still_running(id)
        await each(ids, lambda id: self._api.once("DELETE", _path(id)))

    async def follow(
        self, state: GoalState, hear: Hear, show: Show, read: Read | None = None
    ) -> None:
        path = f"{_path(state.id)}/journal/events" + ("?text=true" if read else "")
        async with aclosing(self._api.frames(path)) as frames:
            async for name, data in frames:
                if name == "activity":
                    show(ACTIVITY.decode(b64decode(data)))
                elif name == "text" and read:
                    read(_TEXT.validate_python(data))
                else:
                    record = RECORD.decode(b64decode(data))
                    for event in record.events:
                        state.apply(event, record.at)
                        hear(event)

    async def file(self, state: GoalState, name: str, blob: Blob) -> bytes:
        path = f"{_path(state.id)}/files/{quote(name)}"
        return (await self._api.patiently("GET", path)).content

    async def inputs(self, state: GoalState) -> dict[str, Blob]:
        return await self._api.get(MANIFEST.decode, f"{_path(state.id)}/journal/inputs")

    async def market(self) -> Market:
        return await self._api.get(Market.model_validate_json, "/agents")

    async def findings(self, space: str | None, query: str, limit: int) -> Findings:
        asked = {"q": query, "limit": limit} | ({"space": space} if space else {})
        return await self._api.get(Findings.model_validate_json, "/memory", **asked)

    async def forget(self, space: str | None, which: Forget) -> Forgotten:
        response = await self._api.once(
            "POST", "/memory/forget", params=space and {"space": space}, json=which.model_dump()
        )
        return self._api.read(Forgotten.model_validate_json, response)


@asynccontextmanager
async def open_remote(settings: Settings, announce: Callable[[str], None]) -> AsyncIterator[Remote]:
    assert settings.url
    async with open_api(settings.url, settings.token, announce) as api:
        # Not patiently: a wrong URL must fail at once.
        me = api.read(Me.model_validate_json, await api.once("GET", "/me"))
        yield Remote(settings, api, me)
