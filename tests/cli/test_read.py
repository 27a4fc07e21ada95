"""`gavel read`."""

from support.cli import Gavel
from support.documents import pdf


def test_it_shows_passages_and_warnings_and_starts_nothing(tmp_path):
    gavel = Gavel(tmp_path, SHOP_TOKEN="tk48hard27rate93fact56")
    table = "Stadt;Größe\nKöln;7\nMünchen;tk48hard27rate93fact56\n"
    (tmp_path / "a.csv").write_bytes(table.encode("cp1252"))
    found, shown = gavel("read", "a.csv", "--json").json, gavel("read", "a.csv")
    ((place, text),) = (passage.values() for passage in found["passages"])
    assert place == "rows 2-3"
    assert text.endswith("Stadt: Köln | Größe: 7\nStadt: München | Größe: [redacted]")
    assert (shown.out, shown.err) == (
        f"({place})\n{text}\n",
        f"[Warning: {found['warnings'][0]}.]\n",
    )
    assert not gavel.home.exists()


def test_an_unreadable_file_is_named_with_the_fix(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("x", encrypted=True))
    ran = Gavel(tmp_path)("read", "a.pdf")
    assert (ran.code, ran.out) == (2, "")
    assert ran.err == "gavel: a.pdf: it is encrypted; save a copy with no password.\n"
