"""Where sources disagree: how much each side weighs, and what that makes of a claim."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from gavel.agents.checks.claims.sentences import URL, words
from gavel.protocols.product import Claim, Evidence, Source

Side = Sequence[tuple[Source, Evidence]]

_COPIED_SHARE = 0.8
_MAX_SHOWN = 5


def _host(origin: str) -> str:
    return (urlsplit(origin).hostname or "").removeprefix("www.") if URL.match(origin) else ""


def fits(pattern: str, origin: str) -> bool:
    """A pattern may name the end of a path or any folder on it, or a host or its domain."""
    pattern, host = pattern.casefold().removeprefix("./").rstrip("/"), _host(origin)
    pattern = pattern.partition("://")[2].removeprefix("www.") or pattern.removeprefix("www.")
    if host:
        labels, path = host.split("."), urlsplit(origin).path
        names = [".".join(labels[at:]) + path for at in range(len(labels))]
    else:
        names = ["/".join(origin.split("/")[at:]) for at in range(origin.count("/") + 1)]
    globs = (pattern, f"{pattern}/*")
    return any(n == pattern or fnmatchcase(n, g) for n in map(str.casefold, names) for g in globs)


def weight(origin: str, weights: Mapping[str, float]) -> float:
    """Of several patterns that fit, the longest decides."""
    fitting = [pattern for pattern in weights if fits(pattern, origin)]
    return weights[max(fitting, key=len)] if fitting else 1.0


def unused(weights: Iterable[str], origins: Sequence[str]) -> list[str]:
    """Warnings of patterns that fit nothing, and so may be misspelt."""
    idle = (pattern for pattern in weights if not any(fits(pattern, o) for o in origins))
    like = f" Sources have names like {origins[0]!r}." if origins else ""
    return [f"The weight for {pattern!r} fits no source.{like}" for pattern in idle]


def _phrases(source: Source) -> set[tuple[str, ...]]:
    said = words(source.text)
    return {tuple(said[at : at + 3]) for at in range(max(len(said) - 2, 1))}


def tally(sources: Iterable[Source], weights: Mapping[str, float]) -> float:
    """One file, one site, and passages that are mostly the same words each count once."""
    counted: list[tuple[str, set[tuple[str, ...]]]] = []
    total = 0.0
    for source in sorted(sources, key=lambda source: -weight(source.origin, weights)):
        name, own = _host(source.origin) or source.origin, _phrases(source)
        if not any(
            name == other or len(own & theirs) >= _COPIED_SHARE * max(len(own), len(theirs))
            for other, theirs in counted
        ):
            total += weight(source.origin, weights)
        counted.append((name, own))
    return total


def voted(claim: Claim, ayes: Side, noes: Side, weights: Mapping[str, float]) -> Claim:
    """The claim keeps its verdict unless it loses."""
    yes, no = (tally((source for source, _ in side), weights) for side in (ayes, noes))
    evidence, dissent = (tuple(dict.fromkeys(e for _, e in s))[:_MAX_SHOWN] for s in (ayes, noes))
    update = {"evidence": evidence, "dissent": dissent}
    if yes >= no:
        outcome = f"it wins their vote by {yes:g} to {no:g}" if yes > no else "their vote is tied"
        reason = f"{claim.reason} The sources disagree, and {outcome}."
        return claim.model_copy(update=update | {"reason": reason})
    reason = (
        f"The sources disagree, and it loses their vote by {yes:g} to {no:g}: "
        f"{dissent[0].source} says “{dissent[0].quote}” Give the winner, and this as the dissent. "
        "If they speak of different things, name what this is about."
    )
    return claim.model_copy(update=update | {"verdict": "unsupported", "reason": reason})


def with_dissent_allowed(claims: Sequence[Claim]) -> list[Claim]:
    """The losing side may be told, in a text that gives the winner too."""
    standing = (claim for claim in claims if claim.dissent and claim.verdict != "unsupported")
    winners = {(e.source, e.place) for claim in standing for e in claim.evidence}
    update = {"verdict": "unjudged", "reason": "It tells of sources that another claim outvotes."}
    return [
        claim.model_copy(update=update)
        if claim.verdict == "unsupported"
        and claim.evidence
        and any((e.source, e.place) in winners for e in claim.dissent)
        else claim
        for claim in claims
    ]
