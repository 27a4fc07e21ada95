"""A report on data against what the code printed."""

import pytest

from gavel.agents.checks.claims.cases import Said
from gavel.agents.checks.claims.corpus import Corpus
from gavel.agents.checks.claims.sentences import split
from gavel.agents.checks.claims.support import verify
from gavel.agents.checks.claims.tracing import Tracer
from gavel.protocols.product import Source

OUTLINE = "1,204,332 rows and 3 columns. It begins:\nregion product amount\nNorth Lamps 12.5"
CODE = """big = frame[frame.amount > 250].rolling(30).quantile(0.95)
print(f"{region:<25} {total:>14,.2f}"); plt.bar(["North"], [4817])"""


def verdicts(text, *outputs):
    runs = [Source(origin=f"run_python({n})", text=output) for n, output in enumerate(outputs)]
    corpus = Corpus([Source(origin="sales.csv", place="outline", text=OUTLINE), *runs])
    said = [Said(sentence, "related", "report.md") for sentence in split(text, None)]
    product, _ = verify(said, Tracer(corpus, given=runs[::-1], code=CODE), {})
    return [(claim.verdict, claim.reason) for claim in product.claims]


@pytest.mark.parametrize(
    ("output", "true", "false"),
    [
        ("region\nNorth    1.234568e+07\nName: amount, dtype: float64", "12.3 million", "12.4m"),
        ("North    1.234568e+07", "€12,345,680", "€12,345,678"),
        ("North,2025,1.234568e+07", "12.35M", "12.45M"),
        ("region,sum,mean\nNorth,4812345.67,48.123", "4,812,346", "4,812,350.5"),
        ("region,sum,mean\nNorth,4812345.67,48.123", "48.12", "48.21"),
        ("{'North': np.float64(4812345.670000001)}", "4 812 345,67", "4 812 354,67"),
        ("[1523.5,2781.25]", "2,781", "2,718"),
        ("│ North   │ 0.25348 │ 301245 │", "25.3%", "25.4%"),
        ("│ North   │ 0.25348 │ 301245 │", "301k", "310k"),
        ("North  -3.456789e-02", "-3.5%", "-30%"),
        ("0  North  2025  301  245.50", "245.5", "254.5"),
        ("Decimal('1234567.8900')", "$1.23 million", "$1.32 million"),
    ],
)
@pytest.mark.parametrize("words", ["The North came to {}.", "Unser bestes Gebiet erreichte {}."])
def test_a_figure_passes_however_it_was_printed_and_another_fails(output, true, false, words):
    assert [verdict for verdict, _ in verdicts(words.format(true), output)] == ["unjudged"]
    assert [verdict for verdict, _ in verdicts(words.format(false), output)] == ["unsupported"]


@pytest.mark.parametrize(
    "text",
    [
        "It has 1.2 million sales.",
        "We kept sales above €250, over 30 days, up to the 95th percentile.",
        "| Region | Product | Total |\n|---|---|---|\n| North | Lamps | 99,871 |",
        "North Lamps 99,871.",
    ],
)
def test_a_sample_row_an_earlier_run_or_a_setting_is_no_objection(text):
    found = verdicts(text, "North Lamps 12.5", "North Lamps 88120.0", "North Lamps 99871.0")
    assert found and not [reason for verdict, reason in found if verdict == "unsupported"]


@pytest.mark.parametrize("text", ["It rose 14%.", "It has 25% of them.", "We sold 4,817 chairs."])
def test_a_columns_width_or_a_number_typed_into_a_chart_is_no_source(text):
    assert [verdict for verdict, _ in verdicts(text, "North 5")] == ["unsupported"]


def test_two_runs_of_code_are_not_sources_that_disagree():
    runs = ("Total sales for North were 88120 units.", "Total sales for North were 99871 units.")
    ((verdict, reason),) = verdicts("Total sales for North were 99,871 units.", *runs)
    assert (verdict, reason) == verdicts("Total sales for North were 99,871 units.", runs[1])[0]
