"""A small model reads the same values from each document, and code ranks them."""

import re

from gavel.agents.checks.claims.figures import Figure, Values, figures
from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.runtime.steps import Steps
from gavel.agents.specialists import reading
from gavel.agents.specialists.small_model.asking import TEXT, fill
from gavel.agents.specialists.small_model.citing import stems, support
from gavel.agents.tools.documents import read_documents, search_documents
from gavel.protocols.product import Source

_SUPERLATIVE = """Copy the task's superlative, if it has one.
Task: Which flat is the smallest? {"superlative": "smallest"}
Task: What is the rent of the flat in Oak Road? {"superlative": "none"}
Task: Weigh up the phones, and pick the one with the most memory. {"superlative": "most"}
Task: Which phone has a 6-inch screen? {"superlative": "none"}
Task: Give the size and the floor of each flat. {"superlative": "none"}"""
_LOOK_UP = """Say what to look up in each document, and which value the task wants.
Task: Which flat is the smallest? {"look_up": ["size"], "wants": "lowest", "of": "size"}
Task: Weigh up the phones by cost and battery life, and pick the one that lasts longest. \
{"look_up": ["cost", "battery life"], "wants": "highest", "of": "battery life"}"""
_ASPECTS = {"type": "array", "items": TEXT, "minItems": 1, "maxItems": 4}
_READ = 'Answer from the text in as few words as you can. If it does not say, answer "unknown".'
_SHORT = {"type": "string", "pattern": r'^[^{}"\\\n]{1,40}$'}
_UNIT = re.compile(r"\A((?:[ -]?(?!per )(%|[^\W\d]+?)s?(?!\w))?( per \w+|/\w+)?)")
_Values = dict[str, tuple[float, str, str]]
"""By aspect: the number, its unit, and its words with their citation."""


async def compare(steps: Steps, documents: reading.Documents, *, surely: bool) -> str:
    """Empty unless the task is about all the documents, and each gives a figure to compare."""
    if not _are_alike(steps.task, documents):
        return ""
    task = f"Task: {steps.task}"
    reply = await fill(steps, _SUPERLATIVE, task, "planning", superlative=TEXT)
    if not (ranks := reply.get("superlative", "none") != "none") and not surely:
        return ""
    wants = {"enum": ["lowest", "highest"]}
    aim = await fill(steps, _LOOK_UP, task, "planning", look_up=_ASPECTS, wants=wants, of=TEXT)
    if not isinstance(named := aim.get("look_up"), list) or not named or "wants" not in aim:
        return ""
    aspects = list(dict.fromkeys(map(str, named)))
    decides = max(aspects, key=lambda aspect: len(stems(aspect) & stems(str(aim.get("of")))))
    column, rows, highest = [], [], aim["wants"] == "highest"
    for path in documents:
        name, values = await _read(steps, path, aspects)
        if decides not in values:
            steps.work.warnings.append(f"Nothing is ranked: {path} gave no figure for {decides}.")
            return ""
        column.append((*values[decides], name))
        cells = (f"{a} {values[a][2] if a in values else 'not found'}" for a in aspects)
        rows.append(f"- {name}: {'; '.join(cells)}.")
    numbers, units, texts, names = zip(*sorted(column, reverse=highest), strict=True)
    if ranks and numbers[0] != numbers[1] and len(set(units)) == 1:
        return "\n".join((f"{names[0]} has the {aim['wants']} {decides}: {texts[0]}.", "", *rows))
    steps.work.warnings += ["The figures tie, or differ in unit, and are not ranked."] * ranks
    return "\n".join(rows) if surely else ""


def _are_alike(task: str, documents: reading.Documents) -> bool:
    """Whether all have figures of one unit, and the task names none of them apart."""
    if not 1 < len(documents) <= reading.MAX_VISITED:
        return False
    texts = [" ".join(source.text for source in sources[:20]) for sources in documents.values()]
    units = set.intersection(*({_value(text, f)[1] for f in figures(text)} for text in texts))
    names = re.findall(r"(?<=[\w,] )[A-Z]\w+", task)
    return any(units) and all(len({name in text for text in texts}) == 1 for name in names)


def _value(text: str, figure: Figure) -> tuple[float, str, str]:
    """Its unit is one that code knows or else the next word, with any rate such as "per month"."""
    before = text[max(figure.start - 5, 0) : figure.start]
    currency = re.findall(r"(?:[€$£] ?|\b[A-Z]{3} |)\Z", before)[0]
    after, word, rate = _UNIT.findall(text[figure.end : figure.end + 40])[0]
    is_whole = currency and not rate and not figure.scale
    said = currency + figure.text + ("" if is_whole else after)
    return figure.value, (figure.unit or word) + rate, said


async def _read(steps: Steps, path: str, aspects: list[str]) -> tuple[str, _Values]:
    """What the document is about, and those of the values that its own figures bear out."""

    async def look_up(what: str, read: list[Source]) -> str:
        steps.work.parts.see(read)
        prompt = paragraphs(*(source.text for source in read), f"Question: What is the {what}?")
        reply = await fill(steps, _READ, prompt, f"reading {path}", answer=_SHORT)
        return str(reply.get("answer"))

    start = await reading.passages(steps, read_documents, path=path, count=1)
    name, values = await look_up("name", start), _Values()
    for aspect in aspects:
        hits = await reading.passages(steps, search_documents, query=aspect, path=path, limit=2)
        answer = await look_up(aspect, hits or start)
        for text, source, *_ in support(answer, hits or start, aspect)[:1]:
            for figure in [each for each in figures(text) if each in Values.of(answer)][:1]:
                number, unit, said = _value(text, figure)
                values[aspect] = number, unit, f"{said} [{steps.work.number(source)}]"
    return name if any(name in source.text for source in start) else path, values
