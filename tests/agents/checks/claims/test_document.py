"""The verdicts that code alone gives a document's claims."""

import random

import pytest

from gavel.agents.checks.claims.document import check_document
from gavel.agents.documents.passages import read
from gavel.protocols.errors import InputError

SHOP = """# The shop

Mira Holt sold the shop to Jon Peel in 2019. The shop has 6 vans, leased for 12 months.
It is not true that the roof leaks. Delivery costs ~~80~~ 95 EUR for each order.
The landlord has agreed to repair the cellar and to replace both of the doors before
Easter, unless the rent is late.
"""
SALES = "Figures in thousands,,\nyear,sales,result\n2023,100,(14)\n2024,120,31\n"
SOURCES = {"shop.md": SHOP, "sales.csv": SALES, "terms.txt": "VAT is 19%. We hold ４．２ million."}


def check(text, sources=SOURCES, weights=None):
    files = {"report.md": text, **sources}
    readings = {name: read(name, content.encode()) for name, content in files.items()}
    return check_document("report.md", readings, weights or {})


def verdicts(text, sources=SOURCES, weights=None):
    return [claim.verdict for claim in check(text, sources, weights).claims]


@pytest.mark.parametrize(
    "text",
    [
        "Mira Holt sold the shop to Jon Peel in 2019.",
        "- **Mira Holt** sold the shop to  Jon Peel in 2019 [4]",
        "Delivery costs 95 EUR for each order.",
        SHOP.partition("order.\n")[2].replace("\n", " "),
        SHOP.partition("order.\n")[2],
        "| year | sales |\n|---|---|\n| 2024 | 120 |",
        "Sales rose by 120 - 100 = 20.",
        "Delivery costs 95 + 95 = 190 EUR for each order.",
        "Sales rose by 20 (120 − 100).",
        "Sales rose by (120 - 100) / 100 = 20/100 = **20%**.",
        "Sales rose by 120 (2024) - 100 (2023) = 20 thousand.",
        "Sales came to 120 + 100 = 0.22 million.",
        "The result rose by 31 - (14) = 45.",
        "The result in 2023 was -14 / 100 × 100 = -14%.",
        "The mean is (120 + 100) / 2 = 110.",
        "With VAT it is EUR 95 × 1.19 = EUR 113.05.",
        "With VAT it is 95 + 19% ≈ 113.",
        "The tax is 19% of 95 = 18,05.",
        "Sales are 120 / 4,200 = 2.9% of what we hold.",
        "A van's share is 4.2 million / 6 = 700k.",
    ],
)
def test_a_copy_or_a_true_calculation_is_supported(text):
    (claim,) = check(text).claims
    assert (claim.verdict, claim.by) == ("supported", "code")
    assert claim.evidence


@pytest.mark.parametrize(
    "text",
    [
        "Jon Peel sold the shop to Mira Holt in 2019.",
        "Mira Holt never sold the shop to Jon Peel in 2019.",
        "The roof leaks.",
        "The landlord has agreed to repair the cellar and to replace both of the doors before",
        "Easter, unless the rent is late.",
        "| year | result |\n|---|---|\n| 2024 | 120 |",
        "The vans cost 95 × 52 = 4,940.",
        "Solve 2x + 6 = 12 for the vans.",
    ],
)
def test_what_only_resembles_a_source_is_never_supported(text):
    assert verdicts(text) in (["unjudged"], ["unsupported"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("In total the shop employs 72 people.", "72 is in no source"),
        ("The shop has 12 vans, leased for 12 months, and 9 vans in all.", "6 vans"),
        ("Delivery costs 80 EUR for each order.", "80"),
        ("Mira Holt sold the shop to Jon Peel in 2018.", "in 2019"),
        ("Sales rose by 120 - 100 = 21.", "comes to 20"),
        ("Sales fell by 100 - 120 = 20.", "comes to -20"),
        ("Sales rose by (120 - 100) / 100 = 0.2%.", "comes to 20%"),
        ("Sales rose by 120 - 90 = 30.", "operand 90"),
        ("A van's share is 4.2 / 6 = 0.7 billion.", "wrong"),
        ("The share is 120 / 0 = 5.", "no number"),
        ('Holt said "we will never sell the old shop".', "quotation"),
        ("Sales were 120 [1].\n\n[1] shop.md", "not in shop.md"),
    ],
)
def test_what_is_false_is_unsupported_with_the_reason(text, reason):
    (claim,) = check(text).claims
    assert claim.verdict == "unsupported"
    assert reason in claim.reason


def test_a_result_may_be_used_again_but_only_a_true_one():
    text = "Sales doubled that rise, {0} + 120 = {1}. The rise was 120 - 100 = {0}."
    assert verdicts(text.format(20, 140)) == ["supported"] * 2
    assert verdicts(text.format(25, 145)) == ["unsupported"] * 2


@pytest.mark.parametrize(("total", "verdict"), [(220, "unjudged"), (230, "unsupported")])
def test_the_last_row_may_sum_its_column(total, verdict):
    table = f"| year | sales |\n|---|---|\n| 2023 | 100 |\n| 2024 | 120 |\n| All | {total} |"
    assert verdicts(table) == ["supported", "supported", verdict]


def test_no_change_to_a_copied_sentence_leaves_it_supported():
    chance = random.Random(7)
    for _ in range(60):
        said = chance.sample(
            [
                "Ann",
                "Bob",
                "Cy",
                "pays",
                "owes",
                "-5",
                "5",
                "5%",
                "1.5",
                "15",
                "$7",
                "€7",
                "over",
                "to",
                "not",
            ],
            7,
        )
        source, changed = {"a.txt": f"So {' '.join(said)} now."}, list(said)
        one, other = chance.sample(range(7), 2)
        changed[one], changed[other] = (
            said[other],
            chance.choice((said[one], f"{said[one]} no", "")),
        )
        assert verdicts(source["a.txt"], source) == ["supported"]
        assert verdicts(f"So {' '.join(changed)} now.", source) != ["supported"]


def bridge(metres, more=""):
    return f"The Orla bridge is {metres} metres long. {more}"


RIVALS = {
    "audited/survey.md": bridge(420, "Our surveyors measured it twice."),
    "forum/a.md": bridge(450, "My uncle drove over it in a lorry, and told me so."),
    "forum/copy.md": bridge(450, "My uncle drove over it in a lorry, and told me so!"),
}


@pytest.mark.parametrize(
    ("weights", "more", "expected"),
    [
        ({"audited/*": 3}, {}, ["supported", "unsupported"]),
        ({"forum": 0.2}, {}, ["supported", "unsupported"]),
        ({}, {}, ["supported", "supported"]),
        (
            {},
            {"atlas.md": bridge(450, "See the map on the next page.")},
            ["unsupported", "supported"],
        ),
    ],
)
def test_sources_that_disagree_vote_and_copies_count_once(weights, more, expected):
    claims = [check(bridge(metres), RIVALS | more, weights).claims[0] for metres in (420, 450)]
    assert [claim.verdict for claim in claims] == expected
    assert "450" in claims[0].dissent[0].quote and "420" in claims[1].dissent[0].quote


def test_the_dissent_may_be_told_beside_the_winner():
    text = bridge(420, "A forum has the Orla bridge 450 metres long.")
    assert verdicts(text, RIVALS, {"audited/*": 3}) == ["supported", "unjudged"]


def test_documents_on_different_things_do_not_vote():
    terms = {"Alder": (2, "Oak"), "Birch": (3, "Pine desks"), "Cedar": (3, "All of steel")}
    offer = "# {}\n\nThe warranty lasts {} years. {}."
    offers = {f"{name}.md": offer.format(name, *own) for name, own in terms.items()}
    (claim,) = check("## Alder\n\nThe warranty lasts 2 years.", offers).claims
    assert (claim.verdict, claim.dissent) == ("supported", ())


def test_a_weight_that_fits_nothing_and_an_unread_source_are_named():
    report = check("The shop has vans.", SOURCES | {"scan.pdf": "%PDF-"}, {"audit/*": 2})
    assert ["scan.pdf" in report.warnings[0], "'audit/*'" in report.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("text", "sources"), [("", SOURCES), ("# Title", SOURCES), (SHOP, {}), (SHOP, {"a.txt": ""})]
)
def test_nothing_to_check_is_an_error(text, sources):
    with pytest.raises(InputError):
        check(text, sources)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("The result was EUR (500) in March.", "The result was EUR 500 in March."),
        ("The result was –5 in March.", "The result was 5 in March."),
        ("It takes 3/4 hours.", "It takes 3-4 hours."),
        ("Es endet am 3. Mai 2026. Es kam am 9. März 2025.", "Es endet am 3. März 2025."),
        ("Der Umsatz betrug 12,3 Mio. EUR.", "Der Umsatz betrug 12,3 Mio. USD."),
        ("The court did not find that\nAlder is liable.", "Alder is liable."),
        ("The tenant must not:\n- sublet the flat.", "Sublet the flat."),
        ("Alder bought Birch. Sales: 120, 100.", "Birch bought Alder, for 120 - 100 = 20."),
        ("Nothing of note.", "The chief was jailed, as 1 + 1 = 2."),
        ("It was EUR 120, then EUR 100.", "It fell by EUR 120 - EUR 100 = USD 20."),
    ],
)
def test_a_changed_sign_or_a_part_of_a_sentence_is_not_supported(source, text):
    assert "supported" not in verdicts(text, {"a.txt": source})


def test_a_copy_under_another_documents_title_is_left_to_the_judge():
    sources = {"a.md": "# Alder\n\nThe firm is insolvent.", "b.md": "# Birch\n\nThe firm is sound."}
    text = "# {}\n\nThe firm is insolvent."
    found = [verdicts(text.format(name), sources) for name in ("Alder", "Summary", "Birch")]
    assert found == [["supported"], ["supported"], ["unjudged"]]


def test_a_copy_stands_with_its_sources_slip_and_among_forms_with_other_figures():
    said = ["The invoice says 3 x 40 = 130 in error.", "The monthly rent is EUR 900."]
    rents = {"b.md": "Pets are fine. The monthly rent is EUR 1,100.", "a.md": " ".join(said)}
    rents["c.md"] = "The monthly rent is EUR 1,100. It has a garden."
    assert verdicts(" ".join(said), rents) == ["supported"] * 2


def test_subtotals_and_long_columns_are_summed():
    rows = {f"Desk {n}": 100 + n for n in range(200)} | {
        "Subtotal": 39_900,
        "Van": 80,
        "All": 39_980,
    }
    source = "\n".join(f"{name} costs {n}." for name, n in rows.items() if n < 1000)
    table = "| Item | Price |\n|---|---|\n" + "\n".join(f"| {k} | {n} |" for k, n in rows.items())
    assert "unsupported" not in verdicts(table, {"a.txt": source})
