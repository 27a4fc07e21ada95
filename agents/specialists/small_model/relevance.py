"""Orders a search's hits for one question, since a small model is misled by a near miss."""

import math
import re
from collections.abc import Collection, Sequence

from gavel.agents.checks.claims import sentences
from gavel.agents.specialists.wording import ASKS_DATE, DATE, mentions, names, stems
from gavel.protocols.product import Source

_MAX_HEADING_CHARS = 120
_MARGIN = 1.0


def heading(source: Source) -> str:
    """Its first line, if that is short and stands alone, less any remark in brackets."""
    first, _, rest = source.text.partition("\n")
    stands_alone = first.startswith("#") or rest.startswith("\n")
    is_heading = stands_alone and len(first) <= _MAX_HEADING_CHARS and not first.endswith(".")
    return first.partition(" (")[0].strip("# ") if is_heading else ""


def likeliest(
    question: str, hits: Sequence[Source], lead: str = "", read: Collection[Source] = ()
) -> list[Source]:
    """The best hit, and those nearly as good. `lead` is the last hop's answer, from one `read`."""
    wanted = stems(question)
    present = [wanted & stems(f"{hit.origin} {hit.text}") for hit in hits]
    rarity = {
        stem: math.log((len(hits) + 1) / (sum(stem in each for each in present) + 0.5))
        for stem in sorted(set().union(*present))
    }
    # The first word has a capital in any case.
    named = [re.sub(r"[’']s\Z", "", name) for name in names(question[1:])]

    led = [hit for hit in hits if lead and stems(lead) <= stems(f"{hit.origin} {hit.text}")]

    def score(rank: int, hit: Source) -> float:
        text, title = f"{hit.origin} {hit.text}", stems(heading(hit))
        in_sentences = (title | stems(sentence) for sentence in sentences(hit.text))
        covered = max(
            (sum(v for s, v in rarity.items() if s in e) for e in in_sentences), default=0
        )
        # The weights are rounded from a logistic fit to multi-hop questions: see docs/quality.md.
        return (
            -0.6 * math.log(rank)
            + 1.7 * sum(mentions(text, name) for name in named) / max(len(named), 1)
            + 1.2 * covered / (sum(rarity.values()) or 1)
            + 1.2 * (bool(title) and title <= wanted)
            + 1.1 * (hit in led)
            - 1.1 * bool(ASKS_DATE.search(question) and not DATE.search(hit.text))
            - 3.0 * (hit in read)
        )

    scores = {hit: score(rank, hit) for rank, hit in enumerate(hits, 1)}
    ranked = sorted(scores, key=lambda hit: -scores[hit])
    close = [hit for hit in ranked if scores[hit] >= scores[ranked[0]] - _MARGIN]
    return [hit for hit in close if hit in led or close[0] not in led]
