"""A small model sums up one passage at a time, and code keeps what the passage bears out."""

from gavel.agents.checks.claims import sentences
from gavel.agents.checks.figures import Values, figures
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.small_model.extraction import Located
from gavel.agents.specialists.wording import stems
from gavel.protocols.product import Source

_SUM_UP = "Sum up the text in one or two short sentences. Keep its main names and figures."
_OUTPUT_TOKENS = 80
_SHORT_CHARS = 200
_MIN_SHARED = 0.6


async def summarise(work: Work, documents: reading.Documents) -> str:
    lines = []
    for path, whole in documents.items():
        for source in await reading.in_order(Steps(work), len(whole), path=path):
            lines.append(f"- {await _gist(work, source)}")
    return "\n".join(lines)


async def _gist(work: Work, source: Source) -> str:
    work.parts.see([source])
    if len(source.text) <= _SHORT_CHARS:
        return Located(" ".join(source.text.split()), source).quoted(work)
    reply = await work.ask(
        source.text,
        system=_SUM_UP,
        max_output_tokens=_OUTPUT_TOKENS,
        doing=f"reading {source.label}",
    )
    said = sentences(reply.message.content.translate(str.maketrans("[]", "()", '"“”')))
    values, known = Values.of(source.text), stems(source.text)
    kept = [
        f"{sentence.rstrip('.')} [{work.number(source)}]."
        for sentence in (said[:-1] if reply.cut_off else said)
        if all(figure in values for figure in figures(sentence))
        and len(stems(sentence) & known) > _MIN_SHARED * len(stems(sentence))
    ]
    longest = max(sentences(source.text), key=len, default="")
    return " ".join(kept) or Located(longest, source).quoted(work)
