"""Writing by a small model, which cannot be trusted to cite or to keep a list: code does both."""

import re
from collections.abc import Sequence

from gavel.agents.checks import claims
from gavel.agents.checks.figures import Values, figures
from gavel.agents.runtime.prompt import batches, bullets, framed, paragraphs, room_left, word_limit
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.sweep import in_parts, warn_of_sections
from gavel.agents.specialists.wording import CHOOSING, asks_for_all, names, stems

_WRITE = "You are a careful writer. Use only the facts given. Reply with the text alone."
_OPEN = "Answer the task in one sentence, from the finding. Give the name and the figure."
_ONE_PART = "These are only some of the facts. Write only about these."
_OPENING_TOKENS = 70
_MIN_SHARED = 0.5


async def compose(work: Work, material: Sequence[str]) -> str:
    text = paragraphs(*material)
    prose = claims.prose_of(text)
    marks = claims.marks(prose, work.number.sources)
    findings = [claim for claim in claims.claims(text, prose, marks) if claim.numbers]
    if schema := next((c.json_schema for c in work.brief.checks if c.json_schema), None):
        reply = await work.ask(framed(work, text), system=_WRITE, schema=schema, doing="writing")
        return reply.message.content
    if findings and not reading.revises(work) and asks_for_all(reading.question(work)):
        return await _report(work, text, findings[0])
    plain = re.sub(r" ?\[\d+\]", "", text) if findings else text
    room = room_left(work, framed(work))
    parts = batches(plain.splitlines(), lambda line: (len(line.encode()) + 1) / room) or [[]]
    label = _ONE_PART if len(parts) > 1 else ""
    written = await in_parts(
        Steps(work), parts, lambda part: framed(work, "\n".join(part), label), "writing", _WRITE
    )
    warn_of_sections(work, len(written))
    return _with_citations(paragraphs(*written), findings)


async def _report(work: Work, text: str, lead: claims.Claim) -> str:
    """The model words the conclusion, and the findings follow as they stand."""
    first, _, rest = text.partition("\n\n")
    if first.startswith("- ") or "\n" in first:
        return _within_limit(work, text)
    prompt = paragraphs(
        f"Task: {reading.question(work)}",
        f"Finding: {lead.text}",
        bullets("Put this right", work.brief.feedback),
    )
    reply = await work.ask(prompt, system=_OPEN, max_output_tokens=_OPENING_TOKENS, doing="writing")
    said = claims.sentences(reply.message.content)
    whole = said[:-1] if reply.cut_off else said
    faithful = [s for s in whole if _supports(lead, s) and figures(s) and _same_subject(lead, s)]
    opening = _cited(faithful[0], lead) if faithful else first
    return _within_limit(work, paragraphs(opening, rest))


def _within_limit(work: Work, text: str) -> str:
    limit, lines = word_limit(work), text.split("\n")
    count = len(lines)
    while limit and len(lines) > 1 and len(" ".join(lines).split()) > limit:
        lines.pop()
    if len(lines) < count:
        work.warnings.append(f"{count - len(lines)} lines of findings did not fit in max_words.")
    return "\n".join(lines).rstrip()


def _supports(finding: claims.Claim, sentence: str) -> bool:
    values, known = Values.of(finding.text), stems(finding.text)
    said = stems(sentence)
    return all(figure in values for figure in figures(sentence)) and (
        len(said & known) >= _MIN_SHARED * min(len(said), len(known)) > 0
    )


def _same_subject(finding: claims.Claim, sentence: str) -> bool:
    """Whether it names all that the finding opens with, and denies nothing."""
    subject = re.split(r" (?:has|share) ", finding.text)[0] if CHOOSING.search(finding.text) else ""
    wanted = stems(subject or " ".join(names(finding.text)[:1]))
    return wanted <= stems(sentence) and not re.search(r"\b(?:not|no|never)\b|n't", sentence)


def _cited(sentence: str, finding: claims.Claim) -> str:
    body = sentence.rstrip(".!\n ")
    return f"{body} {''.join(f'[{n}]' for n in finding.numbers)}{sentence[len(body) :]}"


def _with_citations(text: str, findings: Sequence[claims.Claim]) -> str:
    """Gives each sentence the citations of the finding that it restates."""
    if not findings:
        return text
    pieces, done = [], 0
    for start, end in claims.spans(claims.prose_of(text)):
        sentence = re.sub(r" ?\[\d+\]", "", text[start:end])
        backing = [finding for finding in findings if _supports(finding, sentence)]
        if backing and not sentence.lstrip().startswith(("#", "|")):
            said = stems(sentence)
            sentence = _cited(sentence, max(backing, key=lambda f: len(said & stems(f.text))))
        pieces += [text[done:start], sentence]
        done = end
    return "".join(pieces) + text[done:]
