"""Short answers from a small model, each traced by code to the sentence that holds it."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from gavel.agents.checks.claims import sentences, words
from gavel.agents.checks.figures import Values, figures
from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.wording import stems
from gavel.protocols.product import Source

TEXT = {"type": "string"}
_READ = 'Answer from the text in as few words as you can. If it does not say, answer "unknown".'


class Located(NamedTuple):
    sentence: str
    source: Source

    def quoted(self, work: Work) -> str:
        # A source's own footnote marks would pass for citations.
        plain = self.sentence.replace("[", "(").replace("]", ")")
        plain = plain.translate(str.maketrans('"“”', "'''"))
        return f'"{plain}" [{work.number(self.source)}]'


async def fill(
    work: Work, system: str, prompt: str, fields: dict[str, Any], doing: str, tokens: int = 60
) -> dict[str, Any]:
    """One call under a flat schema. A reply that is not JSON is taken for the first field."""
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    reply = await work.ask(
        prompt, system=system, schema=schema, max_output_tokens=tokens, doing=doing
    )
    try:
        value = json.loads(reply.message.content)
    except (ValueError, RecursionError):
        return {} if reply.cut_off else {next(iter(fields)): reply.message.content}
    return value if isinstance(value, dict) else {}


async def short_answer(
    work: Work, question: str, sources: Sequence[Source], doing: str, among: Sequence[str] = ()
) -> str:
    """Empty if the model finds none. The text comes first, so that a server can reuse its work."""
    work.parts.see(sources)
    prompt = paragraphs(*(source.text for source in sources), f"Question: {question}")
    field = {**TEXT, "enum": [*among, "unknown"]} if among else TEXT
    reply = await fill(work, _READ, prompt, {"answer": field}, doing)
    answer = " ".join(re.sub(r'[][{}"]', "", str(reply.get("answer", ""))).split()).rstrip(".")
    return "" if answer.lower() == "unknown" else answer


def every_sentence(sources: Sequence[Source]) -> list[Located]:
    return [Located(sentence, source) for source in sources for sentence in sentences(source.text)]


def locate(answer: str, asked: str, sources: Sequence[Source]) -> Located | None:
    """The sentence that holds the answer. Of several, the one nearest to what was asked."""
    wanted, stated, topic = stems(answer), figures(answer), stems(asked)
    wanted -= stems(" ".join(figure.text for figure in stated))
    phrase = f" {' '.join(words(answer))} "
    if not wanted and not stated:
        return None
    best, best_score = None, (False, 0.0, 0)
    for located in every_sentence(sources):
        present = stems(located.sentence)
        share = len(wanted & present) / len(wanted) if wanted else 1.0
        if stated and not all(figure in Values.of(located.sentence) for figure in stated):
            continue
        exact = phrase in f" {' '.join(words(located.sentence))} "
        score = (exact, share, len(topic & present))
        if (stated or share > 0.5) and (best is None or score > best_score):
            best, best_score = located, score
    return best


def about(topic: str, sources: Sequence[Source]) -> list[Located]:
    """The sentences that have the most of the topic's words, if any has one."""
    wanted = stems(topic)
    scored = [(len(wanted & stems(each.sentence)), each) for each in every_sentence(sources)]
    most = max((score for score, _ in scored), default=0)
    return [each for score, each in scored if score == most and most]
