"""Finds an answer's reports of work that was never done: a file saved, or a page read."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

_EXTENSIONS = (
    "md|txt|csv|tsv|json|jsonl|ya?ml|toml|xml|html|pdf|docx|pptx|xlsx|png|svg|py|sh|sql|ts|js"
)
_NAME = rf"[`*\"']{{0,3}}(\w[\w./-]{{0,200}}\.(?:{_EXTENSIONS}))(?![\w/-]|\.\w)[`*\"']{{0,3}}"
_DONE = "(?:saved|wrote|written|created|generated|exported)"
_FILLER = r"(?:(?:the|a|an|new|file|script|named|called):? ){0,4}"
_PLACE = rf"(?:[\w-]+ ){{0,4}}?(?:to|as|into|in) {_FILLER}"
_OPENING = r"(?:^|(?<=[.!:] ))(?:[-*] )?"
_CLAIMS = (
    rf"\bI(?: have|'ve|’ve)?(?: also| now| just)? {_DONE} (?:{_FILLER}|{_PLACE}){_NAME}",
    rf"{_OPENING}(?:Saved|Wrote) (?:{_FILLER}|{_PLACE}){_NAME}",
    rf"{_OPENING}The (?:\w+ ){{1,3}}(?:has|have) been {_DONE} (?:to|as|in) {_FILLER}{_NAME}",
    rf"{_OPENING}(?:The file )?{_NAME} has been {_DONE}",
)
_NOT_PROSE = r"(?ms)```.*?```|^ *>[^\n]*|[\"“][^\"”\n ]* [^\"”\n]*[\"”]"
_TAKEN_BACK = r"(?i)\b(?:if|once|when|whether|until|delet\w+|remov\w+|renam\w+|temporar\w+)\b|\[\d"
_LIBRARY = r"[A-Z]\w*\.js"


def claimed_files(answer: str, files: Collection[str]) -> list[str]:
    """Failures for missing files that the answer says it saved. A doubtful claim passes."""
    if not re.search(rf"(?i){_DONE}", answer):
        return []
    prose = re.sub(_NOT_PROSE, "", answer)
    sentences = (s for s in re.split(r"\n|(?<=[.!?]) ", prose) if not re.search(_TAKEN_BACK, s))
    claimed = [
        name for s in sentences for claim in _CLAIMS for name in re.findall(claim, s.strip())
    ]
    # A name with spaces is caught only by its last word.
    present = {PurePosixPath(path).name.casefold().rpartition(" ")[2] for path in files}
    return [
        f"The answer says that {name} was saved, but there is no such file. "
        "Write the file, or do not claim it."
        for name in dict.fromkeys(claimed)
        if PurePosixPath(name).name.casefold() not in present
        and not re.fullmatch(_LIBRARY, name)
        and not re.match(r"[\w-]+\.[\w.-]+/", name)
    ]
