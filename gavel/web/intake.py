"""What a server adds to a goal's admission: a place in the queue, and an idempotency key."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

from gavel.coordinator.state import GoalState
from gavel.intake.submission import Submission, keyed_id, new_id
from gavel.protocols import steps, subjects
from gavel.protocols.errors import FencedError, GavelError, InputError, StorageFullError
from gavel.protocols.goal import GoalSpec
from gavel.web.context import RETRY_LATER, Context
from gavel.web.errors import RefusedError
from gavel.web.shapes import Fork
from gavel.web.uploads import Upload
from gavel.web.users import User, stored_space

_CLAIM = "request"
"""The step log that holds the digest of a keyed request, so that it goes when the goal does."""


async def submit(context: Context, user: User, upload: Upload, key: str | None) -> tuple[str, bool]:
    """The goal's id, and whether it is new."""
    async with _turn(context, user, key, upload.digest) as (id, is_new):
        if is_new:
            parent = await context.load(user, upload.parent) if upload.parent else None
            own = {"space": stored_space(user.name, upload.spec.space)}
            spec = await _admitted(context, upload.spec.model_copy(update=own))
            async with _submission(context, user, id, key and upload.digest) as submission:
                await submission.upload(upload.gathered, upload.modes)
                if parent:
                    await submission.revise(parent.state)
                await submission.send(spec, upload.gathered.skipped, context.project)
    return id, is_new


async def fork(
    context: Context, user: User, parent: GoalState, asked: Fork, key: str | None
) -> tuple[str, bool]:
    digest = sha256(f"{parent.id} {asked.model_dump_json(exclude_none=True)}".encode()).hexdigest()
    async with _turn(context, user, key, digest) as (id, is_new):
        if is_new:
            async with _submission(context, user, id, key and digest) as submission:
                spec = await submission.fork(parent, asked.task, do=asked.do, model=asked.model)
                spec = await _admitted(context, context.admission.fork_budget(spec, asked.budget))
                await submission.send(spec, parent.submit.skipped, context.project)
    return id, is_new


async def _admitted(context: Context, spec: GoalSpec) -> GoalSpec:
    await context.follow_changes(strictly=True)
    skills = set()
    if ({task.skill for task in spec.tasks or ()} or {"plan"}) - context.admission.skills:
        # Agents may have been added since this server read its config.
        skills = {skill for beat in await context.live_agents() for skill in beat.profile.skills}
    return await asyncio.to_thread(context.admission.admit, spec, "goal", skills)


@asynccontextmanager
async def _turn(
    context: Context, user: User, key: str | None, digest: str
) -> AsyncIterator[tuple[str, bool]]:
    """Yields the request's goal, and whether it is still to be stored."""
    id = keyed_id(user.name, key) if key else new_id()
    while other := context.arriving.get(id):
        await other[1].wait()
    context.arriving[id] = (user.name, asyncio.Event())
    try:
        if is_repeat := bool(key) and await _is_stored(context, id):
            await _claim(context, id, digest)
        yield id, not is_repeat
    finally:
        context.arriving.pop(id)[1].set()


@asynccontextmanager
async def _submission(
    context: Context, user: User, id: str, digest: str | None
) -> AsyncIterator[Submission]:
    """`digest` is that of a request with a key."""
    await _check_queue(context, user, id)
    submission = Submission(context.goals, id, user.name)
    try:
        if digest:
            await _claim(context, id, digest)
        yield submission
    except (InputError, StorageFullError):
        with suppress(GavelError):
            if not await _is_stored(context, id):
                await submission.discard()
        raise


async def _check_queue(context: Context, user: User, id: str) -> None:
    # Those that came earlier and are still being stored have their places already.
    order = [other for other, (owner, _) in context.arriving.items() if owner == user.name]
    earlier, limit = set(order[: order.index(id)]), context.config.server.max_queued_goals
    open_ids = set(await context.goals.open_ids()) - {id}
    if len(earlier | open_ids) < limit:
        return
    if len(earlier | await context.owned(user.name, open_ids)) >= limit:
        raise RefusedError(
            429,
            f"The limit of {limit:,} queued goals for each user is reached. Try again when some "
            "of yours have ended, or have max_queued_goals raised in [server].",
            RETRY_LATER,
        )


async def _is_stored(context: Context, id: str) -> bool:
    journal = context.link.journal
    if not (await journal.last(subjects.inbox(id)) or await journal.last(subjects.events(id))):
        return False
    with suppress(InputError):
        await context.goals.load(id)
        return True
    raise RefusedError(409, "The goal of this Idempotency-Key is being deleted. Use a new key.")


async def _claim(context: Context, id: str, digest: str) -> None:
    journal, subject = context.link.journal, subjects.steps(id, _CLAIM)
    claim = steps.ENTRIES.encode((steps.Noted(text=digest),))
    try:
        await journal.append(subject, claim, after=0)
    except FencedError:
        first = await journal.last(subject)
        if first is None or first.body != claim:
            raise RefusedError(
                409, "This Idempotency-Key was used for a different request. Use a new key."
            ) from None
