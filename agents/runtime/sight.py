"""Which pictures the loop puts before its model."""

import asyncio
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence

from gavel.agents.credentials import MARK
from gavel.agents.documents.passages import PICTURE_SUFFIXES
from gavel.agents.logs import log
from gavel.agents.runtime.inputs import input_pictures, read_files
from gavel.agents.runtime.work import Work
from gavel.protocols.chat import Picture
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import Blob
from gavel.protocols.product import Coverage, join_coverage

_MAX_UNASKED, _MAX_AT_ONCE = 4, 12
_CAPTION = "Cite nothing for what only a picture shows: code cannot check it. Pictures, in order:"
_WITHHELD = "{} is not shown as a picture, since it holds a secret."


def has_pictures(paths: Iterable[str]) -> bool:
    """Whether `read_file` could show more of these than their passages do."""
    return any(
        path.lower().endswith((*PICTURE_SUFFIXES, ".pdf", ".docx", ".pptx")) for path in paths
    )


def is_picture_file(work: Work, path: str) -> bool:
    """An SVG is source code, unless the goal delivers it."""
    is_drawing = path.lower().endswith(".svg") and path in work.brief.deliver
    return is_drawing or path.lower().endswith(PICTURE_SUFFIXES)


class Sight:
    """What it gives follows from the steps so far alone, so it is the same after a hand-over."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._due: dict[tuple[str, int], Blob] = {}
        self._shown: set[str] = set()

    def want(self, path: str, number: int = 0) -> None:
        """`number` is that of a page or of a picture in a document, and 0 for a picture file."""
        blob = self._work.workspace.files.get(path)
        if blob and not self._work.guided and (number or is_picture_file(self._work, path)):
            self._due[path, number] = blob

    def want_opening(self) -> None:
        """The inputs' pictures, and those of earlier tasks."""
        for path in input_pictures(self._work):
            self.want(path)
        self.want_made(self._work.workspace.inputs)

    def want_made(self, before: Mapping[str, Blob]) -> None:
        """The charts that have been drawn since, and of a whole batch those to be delivered."""
        files = self._work.workspace.files
        changed = () if files is before else (p for p in files if files[p] != before.get(p))
        made = [path for path in changed if is_picture_file(self._work, path)]
        for path in made:
            if len(made) <= _MAX_UNASKED or path in self._work.brief.deliver:
                self.want(path)

    async def take(self) -> tuple[str, Sequence[Picture]]:
        """The pictures that are due, and the words that go with them."""
        due, self._due = self._due, {}
        notes, pictures = [], []
        for (path, number), blob in list(due.items())[:_MAX_AT_ONCE]:
            label = f"picture {number} of {path}" if number else path
            if await self._holds_secret(path, blob):
                notes.append(_WITHHELD.format(path))
            elif picture := await self._load(label, blob, number):
                pictures.append(picture)
                self._shown.add(path)
        if pictures:
            notes.append(f"{_CAPTION} {', '.join(picture.label for picture in pictures)}.")
        if len(due) > _MAX_AT_ONCE:
            notes.append(f"Only {_MAX_AT_ONCE} are shown at a time. Ask for the others again.")
        return "\n".join(notes), pictures

    def settle(self) -> None:
        """An input that the model has seen was used, though nothing in it may be cited."""
        work = self._work
        if self._shown and work.coverage and work.model.sees:
            seen = Coverage(used=tuple(self._shown & work.workspace.inputs.keys()))
            left = {p: why for p, why in work.coverage.unreadable.items() if p not in self._shown}
            work.coverage = join_coverage(
                [work.coverage.model_copy(update={"unreadable": left}), seen]
            )

    async def _holds_secret(self, path: str, blob: Blob) -> bool:
        """Nothing can be redacted in a picture. What a task drew itself, it knows already."""
        if blob != self._work.workspace.inputs.get(path):
            return False
        text = (await read_files(self._work, {path: blob}))[path].text
        return MARK in self._work.redact.known(text)

    async def _load(self, label: str, blob: Blob, number: int) -> Picture | None:
        content = await self._work.agent.resources.files.get(self._work.award.goal, blob, label)

        def scaled() -> Picture:
            from gavel.agents.documents.showing import to_show

            is_svg = not number and label.lower().endswith(".svg")
            media_type, data = to_show(self._drawn(label, content) if is_svg else content, number)
            return Picture(label=label, media_type=media_type, base64=b64encode(data).decode())

        try:
            return await asyncio.to_thread(scaled)
        except (InputError, UnavailableError):
            return None  # reading it as text has given the reason, or it is an SVG with no typst

    def _drawn(self, path: str, svg: bytes) -> bytes:
        from gavel.agents.documents.rendering.pictures import picture_of
        from gavel.agents.documents.rendering.programs import Programs

        programs = Programs(self._work.agent.resources.cache, log.info)
        return picture_of(path, svg).in_pixels(programs).content
