"""Accepting a goal: its checks, its place in the queue, and its idempotency key."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

from gavel.agents.checks.goal_checks import validate_checks
from gavel.coordinator.state import GoalState
from gavel.intake.dollar_caps import check_priced
from gavel.intake.goal_file import Written, check_against
from gavel.intake.mistakes import validated
from gavel.intake.submission import Submission, keyed_id, new_id
from gavel.protocols import steps, subjects
from gavel.protocols.errors import FencedError, GavelError, InputError, StorageFullError
from gavel.protocols.goal import Budget, GoalSpec
from gavel.web.context import RETRY_LATER, Desk
from gavel.web.errors import RefusedError
from gavel.web.shapes import Fork
from gavel.web.uploads import Upload
from gavel.web.users import User, given_space, stored_space

_CLAIM = "request"
"""The step log that holds the digest of a keyed request, so that it goes when the goal does."""


async def submit(desk: Desk, user: User, upload: Upload, key: str | None) -> tuple[str, bool]:
    """The goal's id, and whether it is new."""
    async with _turn(desk, user, key, upload.digest) as (id, is_new):
        if is_new:
            parent = await desk.load(user, upload.parent) if upload.parent else None
            spec = await _admitted(desk, user, upload.spec)
            async with _submission(desk, user, id, key and upload.digest) as submission:
                await submission.upload(upload.gathered, upload.modes)
                if parent:
                    await submission.revise(parent.state)
                await submission.send(spec, upload.gathered.skipped, desk.project)
    return id, is_new


async def fork(
    desk: Desk, user: User, parent: GoalState, asked: Fork, key: str | None
) -> tuple[str, bool]:
    digest = sha256(f"{parent.id} {asked.model_dump_json(exclude_none=True)}".encode()).hexdigest()
    is_own = parent.submit.owner == user.name
    async with _turn(desk, user, key, digest) as (id, is_new):
        if is_new:
            async with _submission(desk, user, id, key and digest) as submission:
                spec = await submission.fork(parent, asked.task, do=asked.do, model=asked.model)
                own = {
                    "budget": desk.config.limits.lowered(spec.budget).updated(asked.budget),
                    # In the operator's hands, a name that another user chose could be anyone's.
                    "space": given_space(user.name, spec.space) if is_own else None,
                }
                spec = await _admitted(desk, user, spec.model_copy(update=own))
                await submission.send(spec, parent.submit.skipped, desk.project)
    return id, is_new


def check_budget(desk: Desk, budget: Budget) -> None:
    desk.config.limits.check(budget)
    check_priced(desk.config, budget)


async def _admitted(desk: Desk, user: User, spec: GoalSpec) -> GoalSpec:
    """The goal as it will run, or the reason why it cannot."""
    check_budget(desk, spec.budget)
    await desk.follow_changes(strictly=True)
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
async def _turn(
    desk: Desk, user: User, key: str | None, digest: str
) -> AsyncIterator[tuple[str, bool]]:
    """Yields the request's goal, and whether it is still to be stored."""
    id = keyed_id(user.name, key) if key else new_id()
    while other := desk.arriving.get(id):
        await other[1].wait()
    desk.arriving[id] = (user.name, asyncio.Event())
    try:
        if is_repeat := bool(key) and await _is_stored(desk, id):
            await _claim(desk, id, digest)
        yield id, not is_repeat
    finally:
        desk.arriving.pop(id)[1].set()


@asynccontextmanager
async def _submission(
    desk: Desk, user: User, id: str, digest: str | None
) -> AsyncIterator[Submission]:
    """`digest` is that of a request with a key."""
    await _check_queue(desk, user, id)
    submission = Submission(desk.goals, id, user.name)
    try:
        if digest:
            await _claim(desk, id, digest)
        yield submission
    except (InputError, StorageFullError):
        with suppress(GavelError):
            if not await _is_stored(desk, id):
                await submission.discard()
        raise


async def _check_queue(desk: Desk, user: User, id: str) -> None:
    # Those that came earlier and are still being stored have their places already.
    order = [other for other, (owner, _) in desk.arriving.items() if owner == user.name]
    earlier, limit = set(order[: order.index(id)]), desk.config.server.max_queued_goals
    open_ids = set(await desk.goals.open_ids()) - {id}
    if len(earlier | open_ids) < limit:
        return
    if len(earlier | await desk.owned(user.name, open_ids)) >= limit:
        raise RefusedError(
            429,
            f"The limit of {limit:,} queued goals for each user is reached. Try again when some "
            "of yours have ended, or have max_queued_goals raised in [server].",
            RETRY_LATER,
        )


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
