"""Puts the claims that code left open to the award's model, in batches."""

import asyncio
from collections.abc import Sequence

from gavel.agents.checks.claims import judge
from gavel.agents.checks.claims.document import check_document
from gavel.agents.runtime.inputs import read_files
from gavel.agents.runtime.model_call import RejectedError
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import CutOffError, TooLongError, Work
from gavel.agents.tools.parameters import json_schema
from gavel.protocols.product import Doubt, Product

# A model overlooks more in a longer batch.
_MAX_CLAIMS, _MAX_BYTES = 20, 60_000
_OUTPUT_TOKENS_PER_CLAIM = 150
_AT_ONCE = 4


async def judged(work: Work, product: Product) -> Product:
    """Its claims and findings. A small model judges no better than code, so it is not asked."""
    if not product.doubts or work.guided:
        return Product(answer="")
    ruled: dict[Doubt, judge.Ruling] = {}
    batches = _batches(work, product)
    for start in range(0, len(batches), _AT_ONCE):
        doing = f"judging claims, part {start + 1} of {len(batches)}"
        asked = (_ask(work, product, batch, doing) for batch in batches[start : start + _AT_ONCE])
        for rulings in await asyncio.gather(*asked):
            ruled |= rulings
    by, weights = work.award.model, work.brief.source_weights
    return await asyncio.to_thread(judge.settle, product, ruled, by, weights)


def _batches(work: Work, product: Product) -> list[list[Doubt]]:
    most = max(min(work.output_tokens // _OUTPUT_TOKENS_PER_CLAIM, _MAX_CLAIMS), 1)
    room = min(work.room // 2, _MAX_BYTES)
    batches: list[list[Doubt]] = [[]]
    for doubt in product.doubts:
        grown = [*batches[-1], doubt]
        if batches[-1] and (len(grown) > most or len(judge.prompt(product, grown).encode()) > room):
            batches.append([doubt])
        else:
            batches[-1] = grown
    return batches


async def _ask(
    work: Work, product: Product, doubts: Sequence[Doubt], doing: str
) -> dict[Doubt, judge.Ruling]:
    prompt, schema = judge.prompt(product, doubts), json_schema(judge.Rulings)
    try:
        reply = await Steps(work).ask(
            prompt, instructions=judge.INSTRUCTIONS, schema=schema, doing=doing
        )
    except (TooLongError, CutOffError):
        middle = len(doubts) // 2
        halves = (doubts[:middle], doubts[middle:]) if middle else ()
        return {
            d: r for half in halves for d, r in (await _ask(work, product, half, doing)).items()
        }
    except RejectedError as error:
        if work.brief.document:
            raise
        work.on_review.append(f"Some claims were not judged. {error}")
        return {}
    return dict(judge.rulings(reply, doubts))


async def judged_document(work: Work) -> Product:
    """The whole of a goal with `check_document`."""
    brief = work.brief
    readings = await read_files(work, work.workspace.inputs)
    product = await asyncio.to_thread(
        check_document, brief.document, readings, brief.source_weights
    )
    product = work.redact.product(product)
    product = product.judged(await judged(work, product))
    verdicts = [claim.verdict for claim in product.claims]
    counts = (f"{verdicts.count(v)} {v}" for v in ("supported", "unsupported", "unjudged"))
    answer = f"The claims of {brief.document}: {', '.join(counts)}."
    return product.model_copy(update={"answer": answer, "findings": ()})
