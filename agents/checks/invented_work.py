"""Finds an answer's reports of work that was never done: a file saved, or a page read."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from gavel.agents.checks.claims.sentences import URL, Sentence
from gavel.agents.runtime.work import Work
from gavel.agents.workspace.task_files import Workspace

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
_TAKEN_BACK = (
    r"(?i)\b(?:if|once|when|whether|until|delet\w+|remov\w+|renam\w+|moved|temporar\w+)\b|\[\d"
)
_MISSING = "there is no such file. Write the file"
_IGNORED = "it is ignored, and so is not delivered. Take it out of .gitignore"
_LIBRARY = r"[A-Z]\w*\.js"
_READ = r"(?i)\b(?:says?|said|stat(?:es?|ed)|reads|reports|shows|according to|fetched|visited)\b"
_DOCUMENT = r"(?i)(?<![\w/.-])[\w-]+\.(?:pdf|docx|xlsx)\b"


def claimed_files(
    answer: str, files: Collection[str], folder: Workspace | None = None
) -> list[str]:
    """Failures for missing files that the answer says it saved. A doubtful claim passes.

    In a repository, so does one of a file that is ignored in the `folder`, as a build's is.
    """
    if not re.search(rf"(?i){_DONE}", answer):
        return []
    prose = re.sub(_NOT_PROSE, "", answer)
    sentences = (s for s in re.split(r"\n|(?<=[.!?]) ", prose) if not re.search(_TAKEN_BACK, s))
    claimed = [
        name for s in sentences for claim in _CLAIMS for name in re.findall(claim, s.strip())
    ]
    if not (claimed := [name for name in claimed if name not in files]):
        return []
    ignored = set(filter(folder.is_ignored, claimed)) if folder else set()
    if folder and folder.repository:
        claimed = [name for name in claimed if name not in ignored]
    # A name with spaces is caught only by its last word.
    present = {path.rpartition("/")[2].casefold().rpartition(" ")[2] for path in files}
    return [
        f"The answer says that {name} was saved, but {_IGNORED if name in ignored else _MISSING}, "
        "or do not claim it."
        for name in dict.fromkeys(claimed)
        if PurePosixPath(name).name.casefold() not in present
        and not re.fullmatch(_LIBRARY, name)
        and not re.match(r"[\w-]+\.[\w.-]+/", name)
    ]


def claimed_reading(work: Work, sentence: Sentence) -> Iterator[str]:
    """Failures for reports of what a page or a document says, if the task never read it."""
    prose, shown = sentence.prose, work.number.sources
    if not re.search(_READ, URL.sub("", prose)):
        return
    read = [*shown, *work.evidence, *(s for need in work.needs.values() for s in need.evidence)]
    urls, documents = URL.findall(prose), re.findall(_DOCUMENT, prose)
    if (
        not urls
        and not read
        and re.search(rf"(?i)\bthe (?:web ?)?(?:page|site) {_READ[4:]}", prose)
    ):
        yield "No page was fetched, so do not report what one says."
    if not urls and not documents:
        return
    # A cited passage may itself name an address or a document.
    cited = (shown[n - 1].text for n in sentence.numbers if 1 <= n <= len(shown))
    known = " ".join((*cited, *(source.label for source in read), *work.workspace.files)).casefold()
    for url in urls:
        address = url.partition("://")[2].partition("#")[0].removeprefix("www.").rstrip("/")
        if address.casefold() not in known:
            yield f"The page {url} was never fetched, so do not report what it says."
    for name in documents:
        if name.casefold() not in known and not any(name in source.text for source in read):
            yield f"No document {name} was read, so do not report what it says."
