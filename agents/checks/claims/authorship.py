"""Tells what a model typed from what its tools found out."""

import re
from contextlib import suppress
from json import loads
from pathlib import PurePosixPath

from gavel.agents.checks.claims.figures import Figure, Values, figures
from gavel.agents.checks.claims.sentences import Sentence, words

_WRITING = ("write_file", "edit_file")
_RUNNING = ("run_python", "run_command", "run_tests")
_REDIRECTED = re.compile(r">\s*([\w./-]+\.(?:py|sh|js))\b")
_NUMBER = r"(?<![\w.])(?:\d{1,3}(?:[,_]\d{3})+|\d+)(?:\.\d+)?"
# Next to an operator, a number is worked with, and not merely printed. In a string it is text.
_LITERAL = re.compile(
    rf"(?<![*/<>+])(?<![*/<>+] )(?<![=!]=)(?<![=!<>]= ){_NUMBER}(?![\d.]*\s?[*/<>+])"
)
_STRING = re.compile(r"""(["'])(?:(?!\1).)*\1""")
_IN_A_STRING = re.compile(rf"\{{[^{{}}]*\}}|({_NUMBER})")
_MIN_WORDS = 3
_NEARBY_CHARS = 300
_DISTINCT_DIGITS = 4
_MAX_ECHOES = 200


def _literals(code: str) -> list[Figure]:
    """As a list, 1,200 is two numbers, and in a string one."""
    found = []
    quoted = (_IN_A_STRING.finditer(code, *string.span()) for string in _STRING.finditer(code))
    for match in (*_LITERAL.finditer(code), *(m for each in quoted for m in each if m[1])):
        for text in {match[0].replace("_", ""), *match[0].split(",")}:
            found += [figure._replace(start=match.start()) for figure in figures(text)]
    return found


def _phrases(text: str) -> set[tuple[str, ...]]:
    said = [word for word in words(text) if not word.isdecimal()]
    return {tuple(said[at : at + _MIN_WORDS]) for at in range(len(said) - _MIN_WORDS + 1)}


class Authorship:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """What the model, or one before it, typed into each."""
        self.scripts: list[str] = []

    def echoes(self, tool: str, arguments: str, output: str) -> tuple[str, ...]:
        """Takes note of a call, and returns what its output only repeats."""
        given = {"code": arguments}
        with suppress(ValueError, TypeError, RecursionError):
            given = {name: str(value) for name, value in dict(loads(arguments)).items()}
        typed, path = "\n".join(given.values()), given.get("path", "").removeprefix("./")
        if tool in _WRITING:
            self.files[path] = (
                typed if tool == "write_file" else f"{self.files.get(path, '')}\n{typed}"
            )
        if tool in (*_WRITING, "calculate") or (tool == "read_file" and path in self.files):
            return (output,)
        if tool not in _RUNNING:
            return ()
        self.scripts.append(typed)
        named = set(words(typed))
        run = [
            text for name, text in self.files.items() if {*words(PurePosixPath(name).stem)} <= named
        ]
        self.files |= dict.fromkeys(_REDIRECTED.findall(typed), typed)
        return _repeated("\n".join((typed, *run)), output)


def _repeated(typed: str, output: str) -> tuple[str, ...]:
    own_lines = {line.strip() for line in typed.splitlines()}
    literals = Values(figure.value for figure in _literals(typed))
    found: dict[str, None] = {}
    for line in dict.fromkeys(line.strip() for line in output.splitlines()):
        if line in own_lines or (len(words(line)) >= _MIN_WORDS and line in typed):
            found[line] = None
        if line not in own_lines:
            exact = (f._replace(readings=(f.readings[0]._replace(slack=0),)) for f in figures(line))
            found |= {figure.text: None for figure in exact if figure in literals}
    return tuple(filter(None, found))[:_MAX_ECHOES]


class Typed:
    """Of a file that code built, the parts that stand in that code."""

    def __init__(self, code: str) -> None:
        self._code = code.casefold()
        self._phrases = _phrases(code)
        self._places: dict[float, list[int]] = {}
        for figure in _literals(code):
            self._places.setdefault(figure.value, []).append(figure.start)

    def has_words(self, sentence: Sentence) -> bool:
        return not self._phrases.isdisjoint(_phrases(sentence.own_words))

    def has(self, figure: Figure, sentence: Sentence) -> bool:
        """A short number may be a font's size, so a word of the sentence must stand near it."""
        places = [at for reading in figure.readings for at in self._places.get(reading.value, ())]
        if places and len(re.sub(r"\D", "", figure.text).strip("0")) >= _DISTINCT_DIGITS:
            return True
        said = words(sentence.own_words)
        nearby = (self._code[max(at - _NEARBY_CHARS, 0) : at + _NEARBY_CHARS] for at in places)
        return any(w in code for code in nearby for w in said if len(w) > 2 and not w.isdecimal())
