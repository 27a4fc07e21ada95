"""What the loop shows its model. It grows only at its end, until room has to be made.

So providers' caches hit and signed reasoning stays valid, also after a hand-over: whatever depends
on the moment or on the holder is recorded, and a successor puts the very same messages.
"""

import json
from collections.abc import Sequence

from gavel.agents.models.window import excerpt, fit, size, without_pictures
from gavel.agents.runtime import notes
from gavel.agents.runtime.parts import Part, Weight
from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.runtime.recorder import LOST, digest
from gavel.agents.runtime.work import CONVERSATION, Work, transcript, users_words
from gavel.protocols.chat import Message, Picture, Reply, ToolSchema
from gavel.protocols.conversation import Said
from gavel.protocols.steps import Amended

# Past this, providers may refuse a request for its size. The older ones then go, all at once.
_MAX_PICTURES = 20
_KEPT_CHARS = 120
_LEAST_CLEARED_CHARS = 400
_TOO_LONG = (
    "This conversation has {:,} bytes and your window takes {:,}, so parts are left out. Before "
    f'you count, or rule out, use read_more(result="{CONVERSATION}").'
)
_NUDGE = "Your last reply did not arrive, or was empty. Go on, or give your whole answer now."
_LOST = (
    "This task was interrupted, and its folder has been made anew. Your work is all there, but "
    "ignored files and anything else that is no part of it are gone, such as: {}. Make them again "
    "if you need them."
)
_MORE_NOTES = 'Read the rest before you count, or rule out: read_more(result="notes").'
_SUMMARISE = (
    "Summarise these steps of your work for your own later use. Keep every fact, figure, name, "
    "source number and error that may matter, and say what is already done. Be brief."
)


class Conversation:
    def __init__(self, work: Work, system: str, prompt: str) -> None:
        self._work = work
        self._system = work.dated(system)
        self._opening = paragraphs(prompt, work.input_notice, work.parts.for_model())
        self._opening_pictures: tuple[Picture, ...] = ()
        self.history: list[Message] = []
        self._summary = ""
        self._summarised: list[str] = []
        self._heard: set[str] = set()
        self.said: set[Said] = set()
        """What the model has been shown of the user's words."""
        self._said_before_summary = ""

    @property
    def messages(self) -> list[Message]:
        summary = self._summary and (
            f'Your work so far, summarised (read_more(result="steps") has it all):\n{self._summary}'
        )
        return [
            Message(role="system", content=self._system),
            Message(
                role="user",
                content=paragraphs(self._opening, summary, self._said_before_summary),
                pictures=self._opening_pictures,
            ),
            *self.history,
        ]

    def tell(self, text: str, pictures: Sequence[Picture] = ()) -> None:
        """Before the next request. Many chat templates refuse two user messages in a row."""
        if not self.history:
            self._opening = paragraphs(self._opening, text)
            self._opening_pictures += tuple(pictures)
        elif text:
            if (
                pictures
                and sum(len(m.pictures) for m in self.messages) + len(pictures) > _MAX_PICTURES
            ):
                self.history[:] = map(without_pictures, self.history)
            told = self.history.pop() if self.history[-1].role == "user" else Message(role="user")
            text, pictures = paragraphs(told.content, text), (*told.pictures, *pictures)
            self.history.append(Message(role="user", content=text, pictures=pictures))

    def correct(self, reply: Reply, problem: str) -> None:
        said = excerpt(reply.message.content, 2000) or "(nothing usable)"
        self.history.append(Message(role="assistant", content=said))
        self.tell(problem)

    def put(self, room: int, tools: Sequence[ToolSchema]) -> list[Message]:
        messages = self.messages
        if size(messages, tools) > room:
            self._work.note_overflow(messages[1:], room - size(messages[:1], tools))
            notice = _TOO_LONG.format(size(messages, tools), room)
            messages[0] = Message(role="system", content=paragraphs(self._system, notice))
        return messages

    async def prepare(self, step: str, tools: Sequence[ToolSchema], schema: object) -> None:
        """Bring in new notes and the user's words, and make room if there is too little."""
        work, recorder = self._work, self._work.recorder
        room = min(work.room, work.model.room) - (len(json.dumps(schema)) if schema else 0)
        # Notes and the known window change between holders, so a recorded choice stands.
        counts = range(1, len(self.history) + 2)
        summarised = next((n for n in counts if recorder.replayed(f"{step}-summary{n}")), 0)
        is_past = summarised or recorder.replayed(step)
        news = recorder.amended.get(f"{step}-news")
        if news := news or (None if is_past else self._news(f"{step}-news", room, tools)):
            self._heard.update(news.heard)
            self.tell(news.news)
            if news.is_partial and "notes" not in work.parts.cut:
                work.keep_notes(len(news.news))
        if loss := recorder.amended.get(step + LOST):
            self.tell(loss.news)
        elif not is_past and recorder.lost:
            names, recorder.lost = ", ".join(recorder.lost), []
            self.tell(recorder.amend(Amended(step=step + LOST, news=_LOST.format(names))).news)
        if nudge := recorder.amended.get(f"{step}-nudge"):
            self.tell(nudge.news)
        elif not is_past and self.history and step in recorder.unusable:
            # A model that had nothing to say to a conversation mostly has nothing the next time.
            self.tell(recorder.amend(Amended(step=f"{step}-nudge", news=_NUDGE)).news)
        said = [s for s in work.hear(step, is_past=bool(is_past)) if s not in self.said]
        self.said.update(said)
        self.tell(users_words(said))
        if cleared := recorder.amended.get(f"{step}-room"):
            self._clear(cleared.cleared)
        if summarised:
            await self._summarise(step, summarised, room)
        elif not is_past and self.history and size(self.messages, tools) > room:
            if not cleared and (count := self._to_clear(room, tools)):
                self._clear(recorder.amend(Amended(step=f"{step}-room", cleared=count)).cleared)
            elif count := len(fit(self.messages, tools, room * 2 // 3).dropped):
                await self._summarise(step, count, room)

    def has_message(self, step: str, next_step: str) -> bool:
        """Whether one came while the model wrote its answer. A successor goes the same way."""
        work = self._work
        said = work.hear(next_step, is_past=True) if work.recorder.replayed(step) else work.said
        return any(not each.question and each not in self.said for each in said)

    def _news(self, name: str, room: int, tools: Sequence[ToolSchema]) -> Amended | None:
        work = self._work
        lines = [line for line in notes.read(work.board) if digest(line) not in self._heard]
        if not lines:
            return None
        text, is_partial = work.sibling_notes(lines, room - size(self.messages, tools))
        text, heard = paragraphs(text, _MORE_NOTES * is_partial), tuple(map(digest, lines))
        return work.recorder.amend(
            Amended(step=name, news=text, heard=heard, is_partial=is_partial)
        )

    def _to_clear(self, room: int, tools: Sequence[ToolSchema]) -> int:
        """How many messages must lose their tool output to halve the room used. 0 if too little.

        A small model would not read any of it again, so it gets a summary instead.
        """
        used = size(self.messages, tools)
        turns = [at for at, message in enumerate(self.history) if message.role == "assistant"]
        if self._work.guided or not turns:
            return 0
        for count, message in enumerate(self.history[: turns[-1]], 1):
            if _is_bulky(message):
                used -= size([message]) - 2 * _KEPT_CHARS
            if used <= room // 2:
                return count
        return turns[-1] if used <= room * 2 // 3 else 0

    def _clear(self, count: int) -> None:
        parts = self._work.parts
        for at, message in enumerate(self.history[:count]):
            if _is_bulky(message):
                name = f"old{sum(name.startswith('old') for name in parts.cut) + 1}"
                parts.add(name, Part("a result", [message.content], _KEPT_CHARS, Weight.AID, False))
                stub = f'\n[Shortened to make room. read_more(result="{name}") has it whole.]'
                shorter = {"content": message.content[:_KEPT_CHARS] + stub}
                self.history[at] = message.model_copy(update=shorter)

    async def _summarise(self, step: str, count: int, room: int) -> None:
        """Replace the oldest turns, leaving room for several more."""
        work = self._work
        lines = transcript(self.history[:count])
        steps = paragraphs(self._summary, *lines)
        messages = (
            Message(role="system", content=_SUMMARISE),
            Message(role="user", content=paragraphs(f"Your task: {work.brief.do}", steps)),
        )
        reply = await work.complete(
            f"{step}-summary{count}",
            lambda _: (messages, ()),
            max_output_tokens=min(max(room // 32, 64), work.output_tokens),
            doing="summarising",
        )
        # A reasoning model may use up the cap before it writes a word.
        self._summary = excerpt(reply.message.content.strip() or steps, room // 6)
        self._summarised += lines
        part = Part("your steps so far", self._summarised, len(self._summary), Weight.AID, False)
        work.parts.add("steps", part)
        del self.history[:count]
        self._said_before_summary = users_words(sorted(self.said, key=lambda said: said.number))


def _is_bulky(message: Message) -> bool:
    return message.role == "tool" and len(message.content) > _LEAST_CLEARED_CHARS
