"""How the inputs that are given with a revision take the places of the earlier goal's files."""

import codecs
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from pathlib import Path

from gavel.intake.inputs import safe_part
from gavel.intake.names import clashes
from gavel.protocols.errors import InputError
from gavel.protocols.files import Blob
from gavel.protocols.product import Product, Source, cited

_OUTDATED = "(The user has changed this passage since. Read the file again.)"
_LEFT_OUT = "(This sentence rested on a passage that the user has changed.)"
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?!\[\d)")
_MAX_WARNINGS = 5
_MAX_PASSAGE_CHARS = 2**20
_Blobs = dict[str, Blob]


def named_as_before(
    files: Mapping[str, Path], roots: Sequence[Path], earlier: Sequence[Collection[str]]
) -> dict[str, Path]:
    """Name the given files as the earlier goal did, going by where they lie.

    An input's name depends on what else is given: `p/docs/a.md` alone is `a.md`, where the goal
    that was given `p` knew it as `docs/a.md`. `earlier` has its inputs and its delivered files.
    """
    groups: dict[Path, dict[str, Path]] = {root: {} for root in roots}
    for name, path in files.items():
        groups[next(p for p in (path, *path.parents) if p in groups)][name] = path
    known = {name for names in earlier for name in names}
    named: dict[str, Path] = {}
    options = [(_renamed(root, group, known, earlier), group) for root, group in groups.items()]
    for renamed, group in sorted(options, key=lambda option: -len(known & option[0].keys())):
        chosen = group if clashes(renamed, named) else renamed
        if both := clashes(chosen, named):
            raise InputError(f"Two inputs would be {min(both)}. Rename one, or leave it out.")
        named |= chosen
    return dict(sorted(named.items()))


def _renamed(
    root: Path, group: dict[str, Path], known: set[str], earlier: Sequence[Collection[str]]
) -> dict[str, Path]:
    """One input's files, named from the folder that looks most like the earlier goal's."""
    options = []
    for base in (root, *root.parents) if root.is_dir() else root.parents:
        names = {_name(path, base): path for path in group.values()}
        shared = known & names.keys()
        # One README.md among many other files does not make two folders the same.
        is_like = any(2 * len(shared.intersection(n)) >= len(n) > 0 for n in (names, *earlier))
        if is_like and len(names) == len(group):
            options.append((base, names))
    if len(options) > 1:
        options.sort(key=lambda option: sum(os.path.lexists(option[0] / n) for n in known))
    best = options[-1][1] if options else group
    return group if len(known & group.keys()) > len(known & best.keys()) else best


def _name(path: Path, base: Path) -> str:
    return "/".join(map(safe_part, path.relative_to(base).parts))


async def overlaid(
    inputs: _Blobs, product: Product, given: _Blobs, read: Callable[[Blob], AsyncIterator[bytes]]
) -> tuple[_Blobs, Product]:
    """The earlier goal's inputs and product, wherever the given files do not overrule them."""
    delivered = product.files
    before = inputs | delivered
    places = _places(given, before, delivered)
    warnings = _warnings(places, given, inputs, delivered)
    given = {places[n]: _in_place_of(before.get(places[n], b), b) for n, b in given.items()}
    product = await knowing_of(product, before, given, read)
    gone = clashes(before.keys() | product.versions.keys(), given)
    versions = {
        name: version.model_copy(update={"blob": given.get(name, version.blob)})
        for name, version in product.versions.items()
        if name not in gone or (name in given and version.blob)
    }
    update = {"versions": versions, "warnings": (*product.warnings, *warnings)}
    kept = {name: blob for name, blob in inputs.items() if name not in gone}
    return kept | given, product.model_copy(update=update)


async def knowing_of(
    product: Product, before: _Blobs, given: _Blobs, read: Callable[[Blob], AsyncIterator[bytes]]
) -> Product:
    """The product, told which files the user has changed, and without what they used to say."""
    changed = [n for n, blob in given.items() if n in before and before[n].sha256 != blob.sha256]
    sources = (*product.sources, *(finding.source for finding in product.findings))
    delivered, quoted = product.files, {source.origin for source in sources}
    for name in (name for name in changed if name in delivered or name in quoted):
        passages = {source.text for source in sources if source.origin == name}
        said = _lines(product.answer if name in delivered else "")
        repeated = await _find(said, set(), read(before[name]))
        present = await _find(set().union(*map(_lines, passages)), passages, read(given[name]))
        product = _without_old_words(product, name, repeated, present)
    anew = (*changed, *(name for name in given if name not in before))
    return product.model_copy(update={"given": anew})


def _in_place_of(old: Blob, new: Blob) -> Blob:
    """A rendered file that comes back unchanged keeps its Markdown."""
    return (old if old.sha256 == new.sha256 else new)._replace(mode=new.mode or old.mode)


def _places(
    given: Collection[str], before: Collection[str], delivered: Collection[str]
) -> dict[str, str]:
    """A download loses its folder, so a bare name stands for the one delivered file that has it."""
    others = [name for name in delivered if name not in given]
    counts = Counter(map(_last, others))
    lone = {_last(name): name for name in others if counts[_last(name)] == 1}
    return {name: name if name in before else lone.get(name, name) for name in given}


def _warnings(
    places: dict[str, str], given: _Blobs, inputs: _Blobs, delivered: _Blobs
) -> list[str]:
    """Where the user may have meant something else."""
    namesakes = {_last(name): name for name in inputs | delivered if name not in given}
    said = []
    for name, place in places.items():
        if place != name:
            said.append(f"The input {name} took the place of the earlier goal's {place}.")
        elif name in inputs and name in delivered:
            if inputs[name].sha256 == given[name].sha256 != delivered[name].sha256:
                said.append(f"{name} was given again without the earlier goal's changes to it.")
        elif name not in inputs and name not in delivered and _last(name) in namesakes:
            other = namesakes[_last(name)]
            said.append(f"The input {name} was added, and the earlier goal's {other} was kept too.")
    more = len(said) - _MAX_WARNINGS
    return said[:_MAX_WARNINGS] + [f"There are {more:,} more such inputs."] * (more > 0)


def _last(name: str) -> str:
    return name.rpartition("/")[2]


async def _find(lines: set[str], passages: set[str], pieces: AsyncIterator[bytes]) -> set[str]:
    """The `lines` that are lines of a file, and the `passages` that are anywhere in it."""
    found: set[str] = set()
    if not (lines or passages):
        return found
    decode, text, unfinished = codecs.getincrementaldecoder("utf-8")("replace").decode, "", ""
    async for piece in pieces:
        new = decode(piece)
        text = text[-_MAX_PASSAGE_CHARS:] + new
        found.update([passage for passage in passages - found if passage in text])
        *whole, unfinished = (unfinished[-_MAX_PASSAGE_CHARS:] + new).splitlines(True) or [""]
        found |= lines.intersection(map(str.strip, whole))
    return found | (lines & {unfinished.strip()})


def _without_old_words(
    product: Product, name: str, repeated: set[str], present: set[str]
) -> Product:
    """A model that is shown a file's old text in an answer or a passage would go by that.

    `repeated` is what the answer has from the old file, and `present` what the new one still has.
    """

    def holds(source: Source) -> bool:
        return source.origin != name or _lines(source.text) <= present or source.text in present

    outdated = {n for n, source in enumerate(product.sources, 1) if not holds(source)}
    answer = [
        " ".join(_LEFT_OUT if outdated & {*cited(s)} else s for s in _SENTENCE_END.split(line))
        for line in product.answer.split("\n")
        if line.strip() not in repeated
    ]
    # Delivered files cite by number, so an outdated passage keeps its place in the list.
    sources = [
        source.model_copy(update={"text": _OUTDATED}) if n in outdated else source
        for n, source in enumerate(product.sources, 1)
    ]
    return product.model_copy(
        update={
            "answer": "\n".join(answer).strip(),
            "sources": tuple(sources),
            "findings": tuple(finding for finding in product.findings if holds(finding.source)),
        }
    )


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}
