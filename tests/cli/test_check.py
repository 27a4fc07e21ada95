"""`gavel check` and `gavel.check` by code alone. tests/web/test_checking.py has the judge."""

import os
from pathlib import Path

import pytest
from lxml import html

import gavel as package
from support.cli import Gavel
from support.documents import pdf

COPIED, WRONG = "The shop employs 14 people.", "Sales rose by 120 - 100 = 30."
VAGUE = "Customers are fond of the <script>delivery</script> vans \u202e."
SECRET = "tk48hard27rate93fact56"


@pytest.fixture
def gavel(tmp_path, monkeypatch):
    gavel = Gavel(tmp_path, GAVEL_CACHE=str(tmp_path / "cache"), SHOP_TOKEN=SECRET)
    gavel.write("in/audited/shop.md", f"{COPIED} Sales were 100 in 2024 and 120 in 2025.")
    gavel.write("in/vans.md", "Customers like the delivery vans.")
    gavel.write("report.md", f"{COPIED}\n\n{WRONG}\n\n{VAGUE}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", gavel.environ)
    return gavel


def test_each_claim_gets_a_verdict_with_no_trust_and_nothing_stored(gavel):
    gavel.trusts = False
    gavel.write("gavel.toml", 'plugins = ["missing.py"]')
    ran = gavel("check", "report.md", "--input", "in", "--no-judge", "--html", "out/a.html")
    assert ran.code == 1
    assert ran.out.startswith(f"supported    {COPIED}")
    assert f'Evidence: "{COPIED}" (audited/shop.md' in ran.out
    assert f"\nunsupported  {WRONG}" in ran.out
    assert "\u202e" not in ran.out
    assert ran.out.endswith("3 claims: 1 supported (1 by code), 1 unsupported, 1 not checked.\n")
    assert not gavel.home.exists()

    page = html.parse("out/a.html")
    assert page.xpath("//article/@class") == ["unsupported", "unjudged", "supported"]
    assert page.xpath("//article//p/text()") == [WRONG, VAGUE, COPIED]
    assert not page.xpath("//script | //@src | //@href[not(starts-with(., '#'))]")


def test_with_no_model_it_says_how_to_get_a_judge_and_downloads_nothing(gavel):
    gavel.write("in/key.md", f"The shop's code is {SECRET} this year.")
    gavel.write("report.md", f"The shop's code is {SECRET} this year.\n\n{VAGUE}")
    gavel.write("in/.env", "KEY=1")
    ran = gavel("check", "report.md", "--input", "in", "--json")
    assert (ran.code, ran.json["status"], ran.json["id"]) == (0, "done", None)
    assert ran.json["claims"][0]["text"] == "The shop's code is [redacted] this year."
    assert list(ran.json["documents"]["skipped"]) == [".env", "key.md"]
    assert ran.err.count("OPENAI_API_KEY") == 1
    assert not (gavel.home.exists() or Path("cache").exists())


def test_a_document_is_never_its_own_source(gavel):
    for name in ("in/report.md", "in/copy.txt"):
        gavel.write(name, "The shop owns 77 vans.")
    for _ in range(2):
        report = package.check(Path("in/report.md"), inputs=["in"], judge=False)
        assert report.claims[0].verdict != "supported"
        report.save_html("in/checked.html")
    assert list(report.documents.skipped) == ["copy.txt", "checked.html"]
    for name in ("in/report.md", "in/vans.md", "in"):
        with pytest.raises(package.InputError, match="not an earlier report"):
            report.save_html(name)


def test_a_source_keeps_its_name_if_the_document_has_the_same(gavel):
    gavel.write("in/document.md", "The shop opened in 1998.")
    (claim,) = package.check("The shop opened in 1998.", inputs="in", judge=False).claims
    assert (claim.verdict, claim.evidence[0].source) == ("supported", "document.md")


def test_weights_decide_between_sources_that_disagree(gavel):
    gavel.write("in/forum.md", "The shop employs 20 people.")
    gavel.write("report.md", COPIED)
    won, lost = (
        gavel("check", "report.md", "--input", "in", "--no-judge", "--weight", f"audited/*={n}")
        for n in (3, 0.2)
    )
    assert (won.code, lost.code) == (0, 1)
    assert 'Dissent: "The shop employs 20 people." (forum.md' in won.out


@pytest.mark.parametrize(
    ("document", "fields", "message"),
    [
        (Path("locked.pdf"), {}, "encrypted"),
        (Path("empty.md"), {}, "is empty"),
        (Path("missing.md"), {}, "does not exist"),
        (Path("in"), {}, "is a folder"),
        (" ", {}, "not empty"),
        ("report.md", {}, r"Path\('report.md'\)"),
        (COPIED, {"inputs": []}, "no sources"),
        (Path("report.md"), {"inputs": ["report.md"]}, "no sources"),
        (COPIED, {"inputs": ["locked.pdf"]}, "source"),
        (COPIED, {"source_weights": {"a": -1}}, "source_weights.a"),
    ],
)
def test_bad_input_is_an_error_and_never_a_report(gavel, document, fields, message):
    Path("locked.pdf").write_bytes(pdf("x", encrypted=True))
    Path("empty.md").touch()
    with pytest.raises(package.InputError, match=message):
        package.check(document, **{"inputs": ["in"]} | fields)


@pytest.mark.parametrize("words", [("--html", "report.md"), ("--weight", "3")])
def test_a_bad_option_is_refused(gavel, words):
    ran = gavel("check", "report.md", "--input", "in", *words)
    assert (ran.code, ran.out) == (2, "")
    assert words[1] in ran.err
