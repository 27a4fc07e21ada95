"""Accepting a goal: its checks, its place in the queue, and its idempotency key."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from gavel._goal_file import Written, check_against
from gavel._keys import keyed_id
from gavel._mistakes import validated
from gavel._settings import check_priced
from gavel._submission import Submission, new_id
from gavel.agents.checks import validate_checks
from gavel.coordinator.state import GoalState
from gavel.protocols import steps, subjects
from gavel.protocols.errors import FencedError, GavelError, InputError, StorageFullError
from gavel.protocols.goal import Budget, GoalSpec
from gavel.web.desk import Desk
from gavel.web.errors import RefusedError
from gavel.web.uploads import Upload
from gavel.web.users import User, given_space, stored_space

_CLAIM = "request"
"""The step log that holds the digest of a keyed request, so that it goes when the goal does."""


async def submit(desk: Desk, user: User, upload: Upload, key: str | None) -> tuple[str, bool]:
    """The goal's id, and whether it is new."""
    id = keyed_id(user.name, key) if key else new_id()
    async with _turn(desk, id):
        if key and await _is_stored(desk, id):
            await _claim(desk, id, upload.digest)
            return id, False
        parent = await desk.load(user, upload.parent) if upload.parent else None
        spec = await _admitted(desk, user, upload.spec)
        async with _submission(desk, user, id) as submission:
            if key:
                await _claim(desk, id, upload.digest)
            if parent:
                await submission.revise(parent.state)
            await submission.upload(upload.gathered)
            await submission.send(spec, upload.gathered.skipped)
    return id, True


async def fork(
    desk: Desk, user: User, parent: GoalState, task: str, changes: Mapping[str, str], totals: Budget
) -> str:
    id, is_own = new_id(), parent.submit.owner == user.name
    async with _turn(desk, id), _submission(desk, user, id) as submission:
        spec = await submission.fork(parent, task, changes)
        own = {
            "budget": desk.config.limits.lowered(spec.budget).updated(totals),
            # In the operator's hands, a name that another user chose could be anyone's space.
            "space": given_space(user.name, spec.space) if is_own else None,
        }
        spec = await _admitted(desk, user, spec.model_copy(update=own))
        await submission.send(spec, parent.submit.skipped)
    return id


def check_budget(desk: Desk, budget: Budget) -> None:
    desk.config.limits.check(budget)
    check_priced(budget, {name: model.price for name, model in desk.config.models.items()})


async def _admitted(desk: Desk, user: User, spec: GoalSpec) -> GoalSpec:
    """The goal as it will run, or the reason why it cannot."""
    check_budget(desk, spec.budget)
    tasks, skills = spec.tasks or (), set(desk.skills)
    if ({task.skill for task in tasks} or {"plan"}) - skills:
        # Agents may have been added since this server read its config.
        skills |= {skill for beat in await desk.live_agents() for skill in beat.profile.skills}

    def check() -> GoalSpec:
        check_against(Written(spec, "goal"), skills, list(desk.config.models) or ["local"])
        validate_checks([*spec.checks, *(check for task in tasks for check in task.checks)])
        own = {
            "budget": desk.config.limits.lowered(spec.budget),
            "space": stored_space(user.name, spec.space),
        }
        return validated(GoalSpec, desk.redactor.goal(spec).model_dump() | own, "goal")

    return await asyncio.to_thread(check)


@asynccontextmanager
async def _turn(desk: Desk, id: str) -> AsyncIterator[None]:
    while other := desk.arriving.get(id):
        await other.wait()
    desk.arriving[id] = asyncio.Event()
    try:
        yield
    finally:
        desk.arriving.pop(id).set()


@asynccontextmanager
async def _submission(desk: Desk, user: User, id: str) -> AsyncIterator[Submission]:
    # Those that came earlier and are still being stored have their places already.
    order, limit = list(desk.arriving), desk.config.server.max_queued_goals
    if len({*order[: order.index(id)], *await desk.goals.open_ids()} - {id}) >= limit:
        raise RefusedError(
            429,
            f"The limit of {limit:,} queued goals is reached. Try again when some have ended, "
            "or have max_queued_goals raised in [server].",
            {"retry-after": "10"},
        )
    try:
        yield Submission(desk.goals, id, user.name)
    except (InputError, StorageFullError):
        with suppress(GavelError):
            if not await _is_stored(desk, id):
                await desk.link.files.drop(id)
                await desk.link.journal.purge(subjects.steps(id, subjects.ANY))
        raise


async def _is_stored(desk: Desk, id: str) -> bool:
    journal = desk.link.journal
    if not (await journal.last(subjects.inbox(id)) or await journal.last(subjects.events(id))):
        return False
    with suppress(InputError):
        await desk.goals.load(id)
        return True
    raise RefusedError(409, "The goal of this Idempotency-Key is being deleted. Use a new key.")


async def _claim(desk: Desk, id: str, digest: str) -> None:
    journal, subject = desk.link.journal, subjects.steps(id, _CLAIM)
    claim = steps.ENTRIES.encode((steps.Noted(text=digest),))
    try:
        await journal.append(subject, claim, after=0)
    except FencedError:
        first = await journal.last(subject)
        if first is None or first.body != claim:
            raise RefusedError(
                409, "This Idempotency-Key was used for a different request. Use a new key."
            ) from None
