"""The tools, over a `Service`, for both transports."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from mimetypes import guess_type
from tempfile import TemporaryFile
from urllib.parse import quote

from mcp import types
from pydantic import JsonValue

from gavel.agents.imports import import_in_thread
from gavel.client.delivery import check_folder, save
from gavel.client.service import Service
from gavel.intake.goal_file import read_goal
from gavel.intake.keys import checked_key
from gavel.intake.mistakes import validated
from gavel.intake.preparation import prepare
from gavel.mcp import arguments, consent, replies
from gavel.mcp.caller import Caller
from gavel.mcp.host import Host
from gavel.mcp.paging import PAGE_CHARS, Page, page_of, page_of_entries, page_of_file
from gavel.mcp.replies import Reply
from gavel.mcp.sources import NO_FILE, sources_of
from gavel.protocols.errors import ForbiddenError, GavelError, InputError
from gavel.protocols.goal import Budget, GoalSpec
from gavel.views.claims import summary
from gavel.views.goals import Goal
from gavel.views.progress import Progress
from gavel.views.questions import Message, Words, takes
from gavel.views.result import ENDED
from gavel.views.watching import News

_MAX_LISTED, _MAX_ITEMS = 20, 200
_OBEY_SECONDS = 30
# As base64 it must stay below 1 MiB, the most that the SDK's client takes in one event.
_MAX_ATTACHED_BYTES = 2**19


class Tools:
    """For one call."""

    def __init__(self, host: Host, caller: Caller) -> None:
        self._host, self._caller = host, caller

    async def submit_goal(self, asked: arguments.SubmitGoal) -> Reply:
        with ExitStack() as inline_files:
            sources = inline_files.enter_context(sources_of(self._host, self._caller))
            key, spec = checked_key(asked.key), await sources.goal(asked)
            await self._permit(spec)
            fields = spec.model_dump(exclude_unset=True)
            async with self._service(asked.from_goal) as service:
                settings = await service.current_settings()
                prepared = await asyncio.to_thread(prepare, settings, NO_FILE, fields)
                id = await service.submit(prepared, asked.from_goal, start=True, key=key)
                inline_files.close()
                reply = await self._overview(service, await self._awaited(service, id, asked.wait))
        if prepared.cautions:
            reply.fields["notes"] = list(prepared.cautions)
        return reply

    async def goal_status(self, asked: arguments.GoalStatus) -> Reply:
        if asked.id is None:
            return await self._newest()
        async with self._service(asked.id) as service:
            goal = await self._awaited(service, asked.id, asked.wait)
        return replies.standing(goal, self._host.command)

    async def goal_result(self, asked: arguments.GoalResult) -> Reply:
        if asked.part and asked.file:
            raise InputError("Give either part or file.")
        if asked.offset and not (asked.part or asked.file):
            raise InputError("offset goes with part or file. Copy the call from `more`.")
        out = None
        if asked.out:
            if self._host.shared is None:
                raise ForbiddenError("out: this server saves nothing. Get each with `file`.")
            out = (await self._host.folders(self._caller, asked.out)).writable(asked.out)
            check_folder(out, "out:")
        async with self._service(asked.id) as service:
            goal = await self._awaited(service, asked.id, asked.wait)
            if goal.is_due and (asked.file or out):
                reply = replies.standing(goal, self._host.command)
                reply.fields["next"] = "It has not ended, so it has no files yet. Call this again."
                return reply
            if asked.file:
                reply = await self._file(service, goal, asked.file, asked.offset)
            elif asked.part:
                reply = await self._part(service, goal, asked.part, asked.offset)
            else:
                reply = await self._overview(service, goal)
            if out and (saved := await save(service, goal, out)).names:
                reply.fields["saved_in"] = str(saved.folder)
        return reply

    async def answer_question(self, asked: arguments.AnswerQuestion) -> Reply:
        id, command = asked.id, self._host.command
        if asked.answer is not None:
            return await self._answer_in_words(asked)
        if asked.approve is None and asked.budget is None:
            raise InputError("Give an answer, approve (true or false), or a budget to go on.")
        if asked.budget and (asked.question or asked.approve is not None):
            raise InputError("Give either a budget or an answer to a question.")
        async with self._service(id) as service:
            own = (q for q in await service.questions(id) if asked.question in (None, q.id))
            if asked.budget is None and (question := next(own, None)):
                approved = bool(asked.approve)
                if not takes(question, approved=approved, text=""):
                    raise InputError(f"Question {question.id} asks for words. Give `answer`.")
                if approved:
                    await consent.to_approve(self._caller, question, command)
                goal = await service.answer(
                    id, [question.id], approved=approved, reason=asked.reason
                )
                if not goal.is_shown:
                    said = "The answer is recorded. The goal is another user's, and goes on."
                    return Reply(id=id, answered=question.id, next=said)
            else:
                goal = await service.status(id)
                _check_resumable(goal, asked)
                await consent.to_resume(self._caller, goal, asked.budget or Budget(), command)
                await service.resume(id, asked.budget or Budget())
            return replies.standing(await self._awaited(service, id, 0), command)

    async def _answer_in_words(self, asked: arguments.AnswerQuestion) -> Reply:
        """It needs no consent, since it allows nothing that the goal's own words could not."""
        if asked.budget or asked.approve is False:
            raise InputError("With answer, give neither a budget nor approve: false.")
        words = validated(Words, asked.model_dump(include={"answer", "question"}), "answer")
        async with self._service(asked.id) as service:
            named = [words.question] if words.question else []
            await service.answer(asked.id, named, approved=True, text=words.answer)
            return replies.standing(await self._awaited(service, asked.id, 0), self._host.command)

    async def tell_goal(self, asked: arguments.TellGoal) -> Reply:
        message = validated(Message, {"message": asked.message}, "tell_goal").message
        async with self._service(asked.id) as service:
            return replies.standing(await service.tell(asked.id, message), self._host.command)

    async def cancel_goal(self, asked: arguments.CancelGoal) -> Reply:
        async with self._service(asked.id) as service:
            await service.cancel(asked.id)
            goal = await self._awaited(service, asked.id, _OBEY_SECONDS)
        return replies.standing(goal, self._host.command)

    async def check_document(self, asked: arguments.CheckDocument) -> Reply:
        await import_in_thread("gavel.client.checking")
        from gavel.client import checking

        settings = self._host.settings
        fields = asked.model_dump(include={"budget", "source_weights"}, exclude_none=True)
        with sources_of(self._host, self._caller) as sources:
            document = await sources.document(asked.document)
            fields["inputs"] = await sources.inputs(asked.inputs)
            if asked.judge:
                await self._permit(read_goal(f"Check the claims of {document.name}.", fields).spec)
            if self._host.shared is None:
                # Agents read it, as for /v1: parsing a document is no work for the API's process.
                if not asked.judge:
                    raise InputError("judge: this server checks only with its judge. Leave it out.")
                prepared = await asyncio.to_thread(checking.prepare, settings, document, fields)
                async with self._service() as service:
                    id = await service.submit(prepared, None, start=True)
                    goal = await self._awaited(service, id, asked.wait)
                    return await self._overview(service, goal)
            secrets = await self._host.secrets()
            check = await asyncio.to_thread(checking.Check, settings, document, secrets, **fields)
            if asked.judge:
                await check.judge(
                    self._service,
                    lambda service, id: self._awaited(service, id, asked.wait),
                    self._host.command,
                )
        return replies.report(check.report, asked.offset)

    @asynccontextmanager
    async def _service(self, about: str | None = None) -> AsyncIterator[Service]:
        """A home shows every project's goals, whose files may lie outside the shared folders."""
        unknown = InputError(
            f"There is no goal {about!r} in this project. goal_status with no id lists them."
        )
        if about and not self._host.settings.is_used:
            raise unknown
        async with self._host.open(self._caller.tell) as (service, _):
            is_home = not service.settings.url
            if about and is_home and (await service.status(about)).project != service.project:
                raise unknown
            yield service

    async def _permit(self, spec: GoalSpec) -> None:
        settings = self._host.settings
        if settings.url:
            async with self._host.open(self._caller.tell) as (_, limits):
                assert limits
        else:
            limits = settings.current(None).written.limits
        await consent.to_submit(self._caller, spec, limits)

    async def _awaited(self, service: Service, id: str, seconds: float) -> Goal:
        """The goal once it has ended or paused, or else that long after the call began."""

        def hear(news: News) -> None:
            if isinstance(news, Progress):
                self._caller.tell(replies.progress_line(id, news))

        if not (goal := await service.status(id)).is_due:
            return goal
        self._caller.tell(f"Goal {id} is accepted.")
        try:
            await service.serve(id)
            if (left := self._caller.seconds_left(of=seconds)) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        return await service.follow(id, hear, progress=True)
            return await service.status(id)
        except GavelError as error:
            raise GavelError(f"{error} Goal {id} is stored: goal_status gets it.") from None

    async def _newest(self) -> Reply:
        found: list[JsonValue] = []
        if not self._host.settings.is_used:
            return Reply(goals=found)
        async with self._service() as service, aclosing(service.listing()) as listing:
            # In a home, the questions would be those of every project.
            asking = await service.questions(None) if service.settings.url else []
            reply = Reply(goals=found, questions=replies.entries(asking[:_MAX_LISTED]) or None)
            async for goal in listing:
                if service.is_own(goal) and len(found) == _MAX_LISTED:
                    older = self._host.command("status --all")
                    reply.fields["more"] = [f"Older goals are listed by: {older}"]
                    break
                if service.is_own(goal):
                    found.append(goal.model_dump(include={"id", "goal", "status"}))
        return reply

    async def _overview(self, service: Service, goal: Goal) -> Reply:
        reply, parts = replies.standing(goal, self._host.command), replies.parts_of(goal)
        if goal.is_due:
            reply.add_beginnings(goal.id, {n: parts[n] for n in ("skipped", "warnings")})
            return reply
        if goal.status in ENDED:
            del reply.fields["next"]
            reply.fields |= replies.about_files(goal, self._host)
        if goal.claims:
            reply.fields["verdicts"] = summary(goal.claims)
        if goal.output is not None:
            del parts["answer"]
        if goal.rows:
            items = await _items(service, goal, 0, PAGE_CHARS // 2)
            reply.add("items", items, "goal_result", id=goal.id, part="items")
        reply.add_beginnings(goal.id, parts)
        return reply

    async def _part(self, service: Service, goal: Goal, part: arguments.Part, offset: int) -> Reply:
        if part == "items":
            page = await _items(service, goal, offset, PAGE_CHARS)
        elif part == "diff":
            page = page_of((await service.diff(goal.id)).decode(errors="replace"), offset)
        else:
            page = page_of(replies.parts_of(goal)[part], offset)
        reply = Reply(id=goal.id, status=goal.status)
        reply.add(part, page, "goal_result", id=goal.id, part=part)
        return reply

    async def _file(self, service: Service, goal: Goal, name: str, offset: int) -> Reply:
        if (file := (await service.files(goal.id)).delivered.get(name)) is None:
            raise InputError(f"Goal {goal.id} has delivered no file {name!r}. See its `files`.")
        reply = Reply(id=goal.id, status=goal.status, file=name, bytes=file.size)
        with TemporaryFile() as content:
            await service.download(goal.id, name, file, content)
            if page := page_of_file(content, offset):
                reply.add("text", page, "goal_result", id=goal.id, file=name)
                return reply
            if file.size > _MAX_ATTACHED_BYTES:
                raise InputError(
                    f"{name} is not UTF-8 text, and is over the limit of "
                    f"{_MAX_ATTACHED_BYTES >> 10} KiB for an attachment. "
                    f"{replies.how_to_save(goal.id, self._host)}"
                )
            content.seek(0)
            blob = types.BlobResourceContents(
                uri=f"gavel://goals/{goal.id}/{quote(name)}",
                mime_type=guess_type(name)[0] or "application/octet-stream",
                blob=b64encode(content.read()).decode(),
            )
        reply.attached.append(types.EmbeddedResource(resource=blob))
        how = replies.how_to_save(goal.id, self._host)
        reply.fields["next"] = f"It is not UTF-8 text, so it is attached. {how}"
        return reply


async def _items(service: Service, goal: Goal, offset: int, room: int) -> Page:
    if not goal.rows:
        raise InputError(f"Goal {goal.id} has no items, as it had no for_each.")
    found = replies.items_of(await service.items(goal.id, offset, _MAX_ITEMS))
    return page_of_entries(found, offset, goal.rows.total, room)


def _check_resumable(goal: Goal, asked: arguments.AnswerQuestion) -> None:
    """For an answer that is to none of this user's questions."""
    if asked.budget is None:
        for question in goal.questions:
            if asked.question in (None, question.id):
                whom = " or ".join(question.approvers) or "the goal's owner"
                raise ForbiddenError(f"Question {question.id} is for {whom} to answer.")
        if asked.question or not asked.approve:
            ids = ", ".join(question.id for question in goal.questions) or "none"
            raise InputError(f"Goal {goal.id} has no such open question. It has: {ids}.")
    if goal.status != "paused":
        raise InputError(f"Goal {goal.id} is {goal.status}, and waits for no answer or budget.")
