"""What a task's claims may rest on: its inputs, what it read, and what its tools found."""

from gavel.agents.checks.corpus import Corpus
from gavel.agents.checks.document import sources_of
from gavel.agents.checks.support import Verifier
from gavel.agents.runtime.work import Work
from gavel.protocols.product import Source

_MAX_UNREAD_CHARS = 5_000_000
_MAX_TYPED_BYTES = 200_000
_TYPED_SUFFIXES = (".py", ".sh", ".js", ".ts", ".sql", ".r", ".md")


async def recall_typed_files(work: Work) -> None:
    """What earlier tasks and attempts wrote into a script is no truer for being printed."""
    for path, blob in work.workspace.files.items() if work.versions else ():
        if path in work.versions and path not in work.workspace.inputs:
            if path.lower().endswith(_TYPED_SUFFIXES) and blob.size <= _MAX_TYPED_BYTES:
                content = await work.agent.resources.files.get(work.award.goal, blob, path)
                work.authorship.files[path] = content.decode(errors="replace")
            elif blob.markdown:
                work.authorship.files[path] = ""


def has_grounds(work: Work) -> bool:
    needs = work.needs.values()
    return bool(work.number.sources or work.readings or any(n.sources or n.evidence for n in needs))


def verifier(work: Work) -> Verifier:
    """It blocks."""
    brief, needs = work.brief, list(work.needs.values())
    results = [*(source for need in needs for source in need.evidence), *work.evidence]
    sources = [*work.number.sources, *(source for need in needs for source in need.sources)]
    room = _MAX_UNREAD_CHARS
    for path, reading in work.readings.items():
        if (size := sum(len(text) for _, text in reading.passages)) <= room:
            sources += sources_of({path: reading})
            room -= size
    goal = Source(origin="the goal", text="\n".join((brief.goal, *brief.constraints)))
    made = Verifier(
        Corpus([*sources, *results]),
        brief.source_weights,
        shown=work.number.sources,
        given=[goal, *reversed(results)],
        hearsay="\n".join((brief.do, *brief.criteria, *(need.answer for need in needs))),
        secondhand=work.versions.keys() - {path for need in needs for path in need.given},
    )
    settled = (c.text for need in needs for c in need.claims if c.verdict != "unsupported")
    calculated = (source.text for source in results if source.origin.startswith("calculate("))
    for working in (*(text for text in settled if "=" in text), *calculated):
        made.work_out(working)
    return made
