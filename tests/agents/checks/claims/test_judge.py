"""What a judge's answer comes to."""

import json

import pytest

from gavel.agents.checks.claims import judge
from gavel.agents.checks.claims.document import check_document
from gavel.agents.documents.passages import read

SOLD = "Mira Holt did not sell the shop to Jon Peel for 1,200 EUR."
FILES = {"a.md": f"{SOLD} She kept the vans.", "b.md": "The shop went to Peel, Holt says."}


def judged(text, weights=None, **ruling):
    readings = {name: read(name, said.encode()) for name, said in {**FILES, "r.md": text}.items()}
    product = check_document("r.md", readings, {})
    reply = json.dumps({"rulings": ["noise", {"claim": 9}, {"claim": 1, **ruling}]})
    return judge.settle(product, dict(judge.rulings(reply, product.doubts)), "m", weights or {})


def test_a_confirmed_quotation_supports_and_is_shown_as_the_source_has_it():
    product = judged("Holt kept her shop.", verdict="supported", quotes=["sell  the Shop"])
    (claim,), (finding,) = product.claims, product.findings
    assert (claim.verdict, claim.by) == ("supported", "m")
    assert claim.evidence[0].quote == finding.quote == SOLD


@pytest.mark.parametrize(
    "quotes",
    [
        [],
        [""],
        ["..."],
        ["the shop"],
        ["Mira Holt did sell the shop"],
        ["Mira Holt did ... sell the shop"],
        ["Mira Holt [sold the shop]"],
        ["She kept the vans", "and sold the shop"],
        ["Jon Peel for 200 EUR"],
        ["Holt sold the shop."],
    ],
)
@pytest.mark.parametrize(
    ("verdict", "field"), [("supported", "quotes"), ("contradicted", "against")]
)
def test_an_invented_quotation_settles_nothing(quotes, verdict, field):
    product = judged("Holt sold the shop.", verdict=verdict, **{field: quotes})
    assert (product.claims[0].verdict, product.findings) == ("unjudged", ())


@pytest.mark.parametrize(
    ("ruling", "verdict"),
    [
        ({"verdict": "contradicted", "against": [SOLD]}, "unsupported"),
        ({"verdict": "not_stated"}, "unsupported"),
        ({"verdict": "no_fact"}, "unjudged"),
        ({"verdict": "true"}, "unjudged"),
    ],
)
def test_the_other_rulings(ruling, verdict):
    assert judged("Holt sold the shop.", **ruling).claims[0].verdict == verdict


@pytest.mark.parametrize(
    ("weights", "verdict"), [({"b.md": 2}, "supported"), ({"a.md": 2}, "unsupported")]
)
def test_the_judge_names_the_sides_and_code_counts_the_vote(weights, verdict):
    sides = {"quotes": ["The shop went to Peel"], "against": [SOLD]}
    (claim,) = judged("Holt sold the shop to Peel.", weights, verdict="supported", **sides).claims
    assert (claim.verdict, claim.dissent[0].source) == (verdict, "a.md")


@pytest.mark.parametrize(
    ("workings", "verdict"),
    [
        (["1,200 / 12 = 100"], "supported"),
        ([], "unsupported"),
        (["1,200 / 11 = 100"], "unsupported"),
        (["1,300 / 13 = 100"], "unsupported"),
        (["1,200 / 6 = 200"], "unsupported"),
        (["~100 + 0 = 100"], "unsupported"),
        (["10 * 10 = 100"], "unsupported"),
    ],
)
def test_a_figure_that_no_source_has_needs_a_true_calculation_from_the_judge(workings, verdict):
    text = "The shop was to cost 100 EUR a month for a year."
    product = judged(text, verdict="supported", quotes=[SOLD], workings=workings)
    assert product.claims[0].verdict == verdict
