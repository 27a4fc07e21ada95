"""What passes for a cited answer, and what does not."""

from dataclasses import replace

import pytest

from gavel.agents.checks.citations import cite
from gavel.agents.specialists.writer import writer
from gavel.protocols.config import Config
from gavel.protocols.product import Finding, Product, Source
from support.bench import Bench

ALDER = Source(
    origin="alder.pdf",
    place="page 3",
    text="The price is EUR 1.200,00. We deliver in 14 days.\nIt’s “covered in full for two years”.",
)
BIRCH = Source(origin="birch.md", text="Rent: 450 a month for 24 months. Set-up costs 900 EUR.")
CEDAR = Source(origin="https://cedar.test/a", text="Sales were 4,213,000 on 2024-03-05, up 0.15.")
CONFIG = Config(models={"m": {"base_url": "http://127.0.0.1:9/v1", "model": "unused"}})


@pytest.fixture
async def work(tmp_path):
    inputs = {"notes.md": "See Knuth [7].\n"}
    async with Bench(tmp_path, CONFIG, inputs).work(writer, "Keep under 5,000 EUR.") as work:
        work.show([ALDER, BIRCH, CEDAR])
        yield work


@pytest.mark.parametrize(
    "answer",
    [
        "Alder costs 1,200 [1], or €1200 [1], or 1 200 euros. [1]",
        "Alder costs 1.2k and comes in 2 weeks, with 24 months of cover [1].",
        'Alder says "it\'s  COVERED in full ... two years" [1].',
        "Birch costs 900 [2], less than Alder's 1,200. Alder costs 1,200 (page 3) [1].",
        "Alder is 1,200 [1]. Birch is 900 [2]. It saves 1,200 - 900 = 300, or 300/1,200 = 25%.",
        "Birch comes to 11,700 in total [2]. That is 24 × 450 + 900 = 11,700.",
        "| Offer | Price |\n|---|---|\n| 1. Alder | 1,200 [1] |\n| 2. Birch | 900 [2] |",
        "| Offer | Total |\n|---|---|\n| Birch [2] | 11,700 (24 × 450 + 900) |",
        "Alder asks 1.200 € [1] and Birch 900 € [2]. Together: 1.200 € + 900 € = 2.100 €.",
        "## 4. Result\n\n7. All 3 stay under 5,000 EUR [1-3].",
        "Sales were 4.2 million, about 4,200,000, on 5 March 2024, up 15% in Q1 [3].",
        "According to https://www.cedar.test/a/, sales rose [3].",
        'It is the "best value" choice, approx. 14 days vs. Birch [1, 2].',
        '{"price": "1200 [1]", "sizes": [9], "rows": [[7, 8]]}',
        "Delivery takes 14 days[1].\n\nSources:\n[1] alder.pdf, 2019",
        "Alder comes in two weeks, and one day it will cover twenty-four months [1].",
        "According to alder.pdf, p. 3, it's Alder's 'covered in full for two years' deal [1].",
        'Alder says "we deliver in 14 days". It is quick [1].',
    ],
)
async def test_a_correct_answer_passes_with_no_warning(work, answer):
    product, failures = await cite(work, answer)
    assert (failures, product.warnings) == ([], ())
    assert product.sources


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        ("Alder is dear [4].", "[4]"),
        ("Alder costs 1,300 [1].", "1,300"),
        ("Alder costs 200 [1].", "200"),
        ("Alder delivers in 16 days. [1]", "16"),
        ("Alder costs 900 [1]. Birch costs 1,200 [2].", "900"),
        ("Birch costs 900 [2]. Alder costs 900 [1].", "900"),
        ("Birch costs 900 [2]. Alder is the cheapest, at 900 [1].", "900"),
        ("Alder costs 1,200 and delivers in 3 days [1]. Birch [2] and Cedar [3] do not say.", "3"),
        (
            "Alder takes 14 days [1]. Birch runs for 24 months [2], with set-up in 10 days [2].",
            "10",
        ),
        ("Birch comes to 11,700 in total [2].", "write out its calculation"),
        ("Birch comes to 24 × 450 + 900 = 11,900 [2].", "it comes to 11,700"),
        ("Birch comes to 24 × 475 + 900 = 12,300 [2].", "operand 475"),
        ("The set-up costs 950 EUR.", "950"),
        ('Alder says "covered for life" [1].', "covered for life"),
        ('Birch offers "covered in full for two years" [2].', "birch.md"),
        ("The page at https://cedar.test/b says that it is shut.", "never fetched"),
        ('{"price": "1,250 [1]"}', "1,250"),
        ("Alder delivers in 14 weeks [1].", "14 (unit: week)"),
        ("Alder delivers in three weeks [1].", "three"),
        ("Alder costs $1,200 [1].", "USD"),
        ("Alder gives 14% off [1].", "14"),
        ("Alder says 'covered for as long as you live' [1].", "as long as you live"),
        ("Alder costs 1,200 (alder.pdf, page 9) [1].", "figure 9"),
        ("According to dogwood.pdf, desks are dear.", "dogwood.pdf"),
    ],
)
async def test_an_invention_fails(work, answer, named):
    _, failures = await cite(work, answer)
    assert named in failures[0]


@pytest.mark.parametrize(
    ("passage", "claim", "passes"),
    [
        ("Sales were 4.2 million.", "4.2 billion", False),
        ("Sales were 4.2 million.", "4.2m", True),
        ("Sales, in millions: EUR 4.2", "4.2 million euros", True),
        ("Sales were four million dollars.", "$4,000,000", True),
        ("Desk 120 € 5 days", "120 EUR, in 5 days", True),
        ("100 EUR 120 USD", "€100 or $120", True),
        ("Lieferung in drei Wochen.", "three weeks", True),
        ("It lasts one hundred and twenty days.", "one hundred and twenty days", True),
    ],
)
async def test_a_figure_keeps_its_unit_and_scale(work, passage, claim, passes):
    number = work.number(Source(origin="a.txt", text=passage))
    _, failures = await cite(work, f"It is {claim} [{number}].")
    assert (not failures) == passes


async def test_a_figure_on_another_page_does_not_bear_a_claim_out(work):
    number = work.number(Source(origin="alder.pdf", place="page 7", text="The deposit is 350."))
    _, failures = await cite(work, f"The price is 1,200 [{number}]. The deposit is 350 [1].")
    assert len(failures) == 2
    _, failures = await cite(work, f"The price is 1,200 [1]. Of 1,200, 350 is due now [{number}].")
    assert failures == []


@pytest.mark.parametrize("mark", ["[^2]", "【2】", "【2†L1-L2】", "[Source 2]", "[2, p. 1]"])
async def test_a_citation_in_another_spelling_is_checked_too(work, mark):
    product, failures = await cite(work, f"Set-up is 950. {mark} It is dear.")
    assert (product.answer, product.sources) == ("Set-up is 950. [1] It is dear.", (BIRCH,))
    assert "950" in failures[0]


async def test_the_thousandth_passage_can_be_cited(work):
    work.show([Source(origin=f"{n}.txt", text=f"Lot {n}") for n in range(4, 1300)])
    product, failures = await cite(work, "It is lot 1043 [1043]. See [2024].")
    assert (product.answer, failures) == ("It is lot 1043 [1]. See [2024].", [])
    assert [source.origin for source in product.sources] == ["1043.txt"]


async def test_figures_that_no_source_speaks_of_are_flagged_but_may_be_proposals(work):
    answer = "I propose these lots: " + "; ".join(map(str, range(10_001, 10_041)))
    product, failures = await cite(work, answer)
    assert (failures, [claim.verdict for claim in product.claims]) == ([], ["unjudged"])
    assert "and 28 more" in product.warnings[1]


async def test_an_uncited_quotation_of_nothing_is_flagged(work):
    product, _ = await cite(work, 'Alder says "we never refund anything at all". It is quick [1].')
    assert "we never refund" in product.warnings[0]


async def test_sources_are_renumbered_and_code_is_left_alone(work):
    code = "Use rows[1], x[3] and `y[2]`.\n```\nz = [2]\n```\nSee [3](a.md) or [0], in [2024].\n"
    product, failures = await cite(work, f'{code}Set-up is 900 [2]. "We deliver in 14 days." [1]')
    assert product.answer == f'{code}Set-up is 900 [1]. "We deliver in 14 days." [2]'
    assert (product.sources, failures) == ((BIRCH, ALDER), [])
    assert product.findings == (
        Finding(claim='"We deliver in 14 days."', source=ALDER, quote="We deliver in 14 days."),
    )


async def test_a_figure_needs_a_source_or_a_computation(work):
    work.evidence.append(Source(origin="run_python({})", text="77.4567"))
    product, failures = await cite(work, "Alder costs 1,200 [1]. The mean is 77.46. Tax is 8,123.")
    assert failures == []
    assert [warning.rpartition(": ")[2] for warning in product.warnings] == ["8,123."]


async def test_files_are_checked_and_listed_but_the_users_lines_and_code_are_not(work):
    await work.workspace.write("report.md", b"Set-up is 900 [2].\n")
    await work.workspace.write("notes.md", b"See Knuth [7].\nAlder costs 1,900 [1].\n")
    await work.workspace.write("run.py", b"x = [9]\n")
    product, failures = await cite(work, "Done.")
    assert len(failures) == 1
    assert "1,900" in failures[0]
    assert await work.workspace.read("report.md") == (
        b"Set-up is 900 [2].\n\nSources:\n\n- [2] birch.md\n"
    )
    assert await work.workspace.read("run.py") == b"x = [9]\n"
    assert product.sources == (ALDER, BIRCH)


async def test_dropped_citations_are_sent_back_and_never_pass_as_sourced(work):
    work.needs = {"a": Product(answer="Set-up is 900 [1].", sources=(BIRCH,))}
    product, failures = await cite(work, "Birch asks 900 to set up. " + "That is fair. " * 6)
    assert "dropped" in failures[0]
    assert not product.sources
    assert "no sources" in product.warnings[0]


async def test_with_nothing_read_only_a_citing_specialist_is_checked(tmp_path):
    answer = "The page says that it costs 12 [1]."
    async with Bench(tmp_path, CONFIG).work(replace(writer, cites=False), "x") as work:
        assert await cite(work, answer) == (Product(answer=answer), [])
    async with Bench(tmp_path, CONFIG).work(writer, "x") as work:
        product, failures = await cite(work, answer)
    assert "No page was fetched" in failures[0] and "citation [1]" in failures[0]
    assert product.answer.endswith("12 [?].")


@pytest.mark.parametrize(("figure", "holds"), [("450", True), ("450¹", True), ("4501", False)])
async def test_a_quotation_needs_no_footnote_mark_or_address(work, figure, holds):
    text = "We shipped 450¹ crates to the depot <https://example.org/depot> last March."
    number = work.number(Source(origin="a.pdf", text=text))
    answer = f'It says "We shipped {figure} crates to the depot last March" [{number}].'
    assert ((await cite(work, answer))[1] == []) == holds
