"""Reading what a model wrote: JSON inside prose, leaked reasoning, and calls written as text."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

_MAX_JSON_CANDIDATES = 200
_CALL_KEYS = {"name", "tool", "arguments", "parameters", "type", "id"}

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SUSPECT_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..)|.)", re.IGNORECASE)
_REASONING = re.compile(r"\s*<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)\s*", re.S | re.I)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder()
# A list in the middle of a line is more likely a citation or code, unless it holds objects.
_OBJECT_START = re.compile(r'(?=\{\s*["}]|\[\s*\{)|^[ \t]*(?=\[\s*["\[\]\d-])', re.MULTILINE)
_ANY_START = re.compile(
    r'(?=\{\s*["}]|\[\s*(?:["\[\]{\d-]|true|false|null))'
    r'|^ *```\w*\s++(?=(?:".*"|-?\d[\d.eE+-]*|true|false|null)\s*```)',
    re.MULTILINE,
)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_CITATION = re.compile(r"\[\d+\] ")
_MID_SENTENCE = re.compile(r"\w [\[{],? [a-z]")
_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_CALL_TAG = re.compile(r"\s*(?:</?tool_call>\s*)*")


class TextCall(NamedTuple):
    name: str
    arguments: str


def clean(text: str) -> str:
    """Without NULs and lone surrogates, which neither endpoints nor the journal accept."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub(lambda found: "" if found[0] == "\x00" else "\ufffd", text)


def clean_json(text: str) -> str:
    """Like `clean`, for JSON text, in which those characters can also hide as escapes."""
    if _SUSPECT_ESCAPE.search(text):
        text = _ESCAPE.sub(_clean_escape, text)
    return clean(text)


def _clean_escape(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    return "" if found[1] == "u0000" else "\ufffd"


def compact(value: object) -> str:
    return _ENCODER.encode(value)


def parsed(text: str | bytes) -> Any:
    """The value of this JSON text, or None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def object_of(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects_of(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def closes_unopened_thought(text: str) -> bool:
    """Some chat templates open the block in the prompt, so the reply only closes it."""
    before, closing, after = text.partition("</think>")
    in_sentence = before.endswith(" ") and re.match(r" [a-z]|[.,]", after)
    quoted = in_sentence or before.endswith(("`", '"', "'")) or before.count("```") % 2
    return bool(closing) and "<think>" not in before and not quoted and parsed(text) is None


def without_reasoning(text: str) -> str:
    if closes_unopened_thought(text):
        text = text.partition("</think>")[2].lstrip()
    position = 0
    while block := _REASONING.match(text, position):
        position = block.end()
    return text[position:]


def find_json(text: str, required: Collection[str] = (), *, any_type: bool = False) -> str | None:
    """The JSON in a reply, unchanged: all of it, else a fenced value, else the longest.

    An object with the `required` fields goes first. A piece of a broken value is never returned,
    nor a yes or no that the reply contradicts or only mentions in the middle of a sentence.
    With `any_type`, a list inside a sentence and a fenced string or number count too.
    """
    text = without_reasoning(text).strip()
    if parsed(text) is not None:
        return text
    found: list[tuple[bool, bool, int, str]] = []
    decisions: set[tuple[str, bool]] = set()
    end = 0
    for _ in range(_MAX_JSON_CANDIDATES):
        opening = (_ANY_START if any_type else _OBJECT_START).search(text, end)
        if opening is None:
            break
        start = opening.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = _end_of_broken_value(text, start)
            continue
        written, fields = text[start:end], object_of(value)
        decided = {(name, fields[name]) for name in required if isinstance(fields.get(name), bool)}
        around = text[max(start - 2, 0) : start + 1] + text[end : end + 3]
        if _CITATION.match(text, start) or (decided and _MID_SENTENCE.match(around)):
            continue
        decisions |= decided
        is_fenced = text[end : end + 40].lstrip().startswith("```")
        found.append((fields.keys() >= set(required), is_fenced, len(written), written))
    return max(found)[3] if found and len(dict(decisions)) == len(decisions) else None


def _end_of_broken_value(text: str, start: int) -> int:
    depth = 0
    for token in _JSON_TOKEN.finditer(text, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            return token.end()
    return len(text)


def call_of(name: object, arguments: object) -> TextCall:
    """Endpoints send arguments as text, as an object, or not at all."""
    text = arguments if isinstance(arguments, str) else compact(arguments or {})
    return TextCall(clean(str(name or "")), clean_json(text.strip() or "{}"))


def calls_in_text(text: str) -> list[TextCall]:
    """The calls that make up the whole text. One that is quoted inside prose is only an example."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    values: list[Any] = []
    position = _past_tags(text, 0)
    while text.startswith(("{", "["), position):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        position = _past_tags(text, end)
    if position < len(text) or not all(map(_is_call, values)):
        return []
    return [
        call_of(call.get("tool", call.get("name")), call.get("arguments", call.get("parameters")))
        for call in values
    ]


def _past_tags(text: str, position: int) -> int:
    tags = _CALL_TAG.match(text, position)
    return tags.end() if tags else position


def _is_call(value: object) -> bool:
    call = object_of(value)
    named = isinstance(call.get("tool", call.get("name")), str)
    return named and call.keys() <= _CALL_KEYS and ("arguments" in call or "parameters" in call)
