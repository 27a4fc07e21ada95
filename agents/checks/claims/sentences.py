"""Prose cut into sentences and table rows, each with its citations. Code is left out."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gavel.agents.documents.markdown import is_rule, markdown_lines
from gavel.agents.documents.marks import ASIDE
from gavel.protocols.product import DISSENT_TITLE, Source

UNKNOWN = "[?]"
"""Stands for a citation of nothing, so that it can never come to mean a real source."""
URL = re.compile(r"https?://[^\s<>\"'`)\]]*[^\s<>\"'`)\].,;:!?*”]")

_CODE = re.compile(
    r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]*`"
    r"|(?<=\n\n)(?: {4}(?! *(?:[-*+]|\d+\.) ).*?(?:\n|\Z))+",
    re.DOTALL,
)
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_JSON_NUMBER = re.compile(r'"([^"\\\n]{1,100})":\s*(-?\d+(?:\.\d+)?)')
_NUMBERS = r"\d{1,5}(?: ?[,;–-] ?\d{1,5})*"
_MARK = re.compile(rf"\[(\?|{_NUMBERS})\](?!\()")
_OTHER_MARK = re.compile(
    rf"[\[【](?:\^|(?:source|passage)s?:? ?)?({_NUMBERS})"
    r"(?:†[^】\]\n]{0,40}|[,:;]? (?:pp?\.|pages?|lines?|rows?) ?[\d–-]{1,12})?[\]】](?!\()",
    re.IGNORECASE,
)
_QUOTATION = re.compile(
    r'(?<![\w"])"([^"\n]+)"|“([^“”\n]+)”|„([^„“”\n]+)[“”]|«([^«»\n]+)»'
    r"|(?<![^\s(])['‘]([^\W\d](?:[^'‘’\n]|(?<=\w)['’](?=\w))+)['’](?!\w)"
)
# A larger number in brackets is a year or the like, unless there are that many sources.
_MAX_USUAL_NUMBER = 999
_SHORT_FORM = (
    r"(?<!\b[A-Za-z])(?<!\b(?:vs|Mr|Ms|Dr|St))(?<!\b(?:Mrs|Fig|Mio|Mrd))(?<!approx)"
    r"(?!(?:(?<=\b\d)|(?<=\b\d\d))\. \w{3,9}(?: \d{4}\b|\.))"
    r"(?!(?<=\b(?:[Nn][or]|ca|pp))\. [\d€$£])"
)
_END = re.compile(
    rf"(?:(?=[.!?]){_SHORT_FORM}[.!?]|(?<=[.!?])[\"”])[\"”*)]*(?: ?\[[\d,;? –-]+\])*+"
    r"(?= +[^\sa-z(—–-])"
    r"|[。！？](?: ?\[[\d,;? –-]+\])*+|(?<![a-z,])\n|\n(?![a-z])"
)
# A line that ends in no stop is a heading, unless it ends in a short word, or is long and
# in a text that may be wrapped.
_GOES_ON = r"\n(?= *[\w(€$£\"“])(?! *\d+[.)] |.*\|)"
_BROKEN = re.compile(rf"(?m)^(?![ *]*#)(?=[^\n|]{{20,}}\n).*(?: [a-z]{{1,4}}|,){_GOES_ON}")
_WRAPPED = re.compile(rf"(?m)^(?![ *]*#)(?=[^\n|]{{60,}}\n).*[\w%]{_GOES_ON}")
_ROW = re.compile(r"(?m)^(?: *\|.*|.* \| .*)")
_UNSAID = re.compile(rf"~~[^\n]*?~~|{ASIDE.pattern}|!\[[^\]\n]*\](?=\()|(?<=\])\([^\s()]+\)")
_NARROW = str.maketrans("０１２３４５６７８９．％－＋＝", "0123456789.%-+=")
_EMPHASIS = re.compile(r"(?<![\w)*])(\*\*|__|\*|_)(?=[^\s*_])(.{1,500}?)(?<=\S)\1(?![\d(])")
_LEAD = re.compile(r"^(?:[\s>#|•]|[*+-](?=\s)|\d{1,3}(?:\.\d+)*[.)](?=\s))*")
_SOURCE_LIST = re.compile(
    r"^[#* ]*(?:Sources?|References|Citations)[:* ]*\n((?:\s*?(?:[-*] )?(?:\[\d+\]|\d+\.).*\n?)+)",
    re.MULTILINE | re.IGNORECASE,
)
_DISSENT_NOTE = re.compile(rf"(?m)^{DISSENT_TITLE}\n\n(?:- .* says: “.*”\n?)+")


class Mark(NamedTuple):
    """A citation as it stands in the text. 0 is `UNKNOWN`."""

    start: int
    end: int
    numbers: tuple[int, ...]


class Sentence(NamedTuple):
    text: str
    """Without its citations. A table row has each cell beside its column's name."""
    prose: str
    """Likewise, and without code, links and struck words."""
    numbers: tuple[int, ...] = ()
    context: str = ""
    """The heading above it, and the sentence before it."""
    is_heading: bool = False
    table: str = ""
    """For a row, the name of its first column, or else a bar."""

    @property
    def quotations(self) -> list[str]:
        return [match[0][1:-1] for match in _QUOTATION.finditer(self.prose)]

    @property
    def cells(self) -> dict[str, str]:
        """By the column's name, or else its place."""
        parts = (cell.rpartition(": ") for cell in self.prose.split(" | ") if self.table)
        return {name or str(at): value for at, (name, _, value) in enumerate(parts)}

    @property
    def own_words(self) -> str:
        """Without the names of columns."""
        return " ; ".join(self.cells.values()) or self.prose


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def prose_of(text: str) -> str:
    """The text with all but its prose blanked, so that positions stay the same."""
    if not is_json(text):
        return _CODE.sub(lambda code: re.sub(".", " ", code[0]), text)
    shown = ["\n"] * len(text)
    for string in _JSON_STRING.finditer(text):
        inner = re.sub(r"\\(?:u....|.)", lambda escape: " " * len(escape[0]), string[1])
        shown[string.start(1) : string.end(1)] = inner
    return "".join(shown)


def respelt(text: str, prose: str) -> str:
    """With `[^1]`, `【1】`, `[Source 1]`, `[1, p. 3]` and their like as `[1]`."""
    pieces, start = [], 0
    for match in _OTHER_MARK.finditer(prose):
        # A footnote that the text defines has a numbering of its own.
        if not (match[0].startswith("[^") and f"{match[0]}:" in text):
            pieces += [text[start : match.start()], f"[{match[1]}]"]
            start = match.end()
    return "".join(pieces) + text[start:]


def marks(prose: str, sources: Sequence[Source]) -> list[Mark]:
    found: list[Mark] = []
    most = max(len(sources), _MAX_USUAL_NUMBER)
    for match in _MARK.finditer(prose):
        if any(int(number) > most for number in re.findall(r"\d+", match[1])):
            continue
        numbers = _numbers(match[1])
        follows = bool(found) and found[-1].end == match.start()
        if match[0] == UNKNOWN or (follows and numbers) or _cites(match, numbers, sources):
            found.append(Mark(match.start(), match.end(), numbers))
    return found


def _numbers(inside: str) -> tuple[int, ...]:
    if inside == "?":
        return (0,)
    spans = [[int(n) for n in re.split("[–-]", part)] for part in re.split("[,;]", inside)]
    return tuple(n for span in spans for n in range(span[0], span[-1] + 1))


def _cites(match: re.Match[str], numbers: tuple[int, ...], sources: Sequence[Source]) -> bool:
    """Tells `days[1]` from `rows[1]`, and `[1, 2]` from a list of numbers."""
    known = [sources[n - 1] for n in numbers if 1 <= n <= len(sources)]
    if not numbers or 0 in numbers or (len(numbers) > 1 and not known):
        return False
    before = match.string[max(match.start() - 40, 0) : match.start()]
    if before.endswith("]") or (len(numbers) > 2 and len(known) < len(numbers)):
        return False
    attached = re.search(r"\w+\Z", before)
    if not attached or attached[0].isdigit():
        return True
    word = re.compile(rf"\b{attached[0]}\b(?!\[)", re.IGNORECASE)
    return len(attached[0]) > 2 and any(word.search(source.text) for source in known or sources)


def spans(prose: str, *, is_wrapped: bool = True) -> Iterator[tuple[int, int]]:
    """Where each sentence, list item or table row starts and ends."""
    # A full stop inside a quotation, or inside a table row, ends nothing.
    shielded = _QUOTATION.sub(lambda q: q[0][0] + "X" * (len(q[0]) - 3) + q[0][-2:], prose)
    for joint in (_WRAPPED, _BROKEN) if is_wrapped else (_BROKEN,):
        shielded = joint.sub(lambda line: f"{line[0][:-1]} ", shielded)
    shielded = _ROW.sub(lambda row: "X" * len(row[0]), shielded)
    shielded = re.sub(r"(?m)^[ #*]*\d+\.(?= )", lambda item: "X" * len(item[0]), shielded)
    start = 0
    for end in (*(match.end() for match in _END.finditer(shielded)), len(prose)):
        if prose[start:end].strip():
            yield start, end
        start = end


def sentences(text: str) -> list[str]:
    return [said for start, end in spans(text) if (said := tidy(text[start:end]))]


def as_seen(text: str) -> str:
    """With struck words and the addresses behind words blanked, and figures in narrow digits."""
    return _UNSAID.sub(lambda unsaid: " " * len(unsaid[0]), text).translate(_NARROW)


def split(text: str, sources: Sequence[Source] | None) -> Iterator[Sentence]:
    """Markdown or JSON as a model wrote it."""
    if is_json(text):
        yield from split_passage(text, sources)
        text = "\n\n".join(f"{name}: {number}" for name, number in _JSON_NUMBER.findall(text))
    lines = markdown_lines(text.split("\n"))
    yield from split_passage("\n".join(line.text for line in lines), sources)


def split_passage(text: str, sources: Sequence[Source] | None = None) -> Iterator[Sentence]:
    """Without `sources`, whatever looks like a citation is one."""
    text = _without_headers(text.split("\n"))
    prose = as_seen(prose_of(text))
    usual = (match for match in _MARK.finditer(prose) if not re.search(r"\d{4}", match[1]))
    loose = (Mark(*match.span(), _numbers(match[1])) for match in usual)
    rest = list(loose if sources is None else marks(prose, sources))[::-1]
    heading, before = "", ""
    for start, end in spans(prose):
        is_heading, is_row = prose[start:end].lstrip(" \n*").startswith("#"), _is_row(prose, end)
        pieces, numbers = [], list[int]()
        while rest and rest[-1].start < end:
            mark = rest.pop()
            pieces.append((start, mark.start - (prose[mark.start - 1 : mark.start] == " ")))
            numbers += mark.numbers
            start = mark.end
        pieces.append((start, end))
        said, shown = (tidy("".join(whole[a:b] for a, b in pieces)) for whole in (text, prose))
        context = "" if is_heading else f"{heading}\n{before}".strip()
        table = (said.partition(" | ")[0].rpartition(": ")[0] or "|") if is_row else ""
        yield Sentence(said, shown, tuple(dict.fromkeys(numbers)), context, is_heading, table)
        heading, before = (said, "") if is_heading else (heading, before if is_row else said)


def _is_row(prose: str, end: int) -> bool:
    return bool(_ROW.match(prose, prose.rfind("\n", 0, end - 1) + 1, end))


def _without_headers(lines: list[str]) -> str:
    """The rows repeat them."""
    for at, (line, after) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        last = line.strip(" |").rpartition(" | ")[2]
        if "|" in line and (is_rule(line) or is_rule(after) or f"| {last}: " in after):
            lines[at] = ""
    return "\n".join(lines)


def tidy(sentence: str) -> str:
    return " ".join(_LEAD.sub("", _EMPHASIS.sub(r"\2", sentence)).split())


def without_source_list(text: str, sources: Sequence[Source]) -> str:
    """Drops a list of these sources, since code writes the true one. Any other list stays."""
    names = {source.origin.rpartition("/")[2].casefold() for source in sources} - {""}

    def drop(match: re.Match[str]) -> str:
        lines = [line.casefold() for line in match[1].splitlines() if line.strip()]
        return "" if all(any(name in line for name in names) for line in lines) else match[0]

    shorter = _DISSENT_NOTE.sub("", _SOURCE_LIST.sub(drop, text))
    return text if shorter == text else shorter.rstrip()
