import io
import random
import re
import zipfile
from contextlib import suppress

import pytest

from gavel.agents.documents import delimited, passages
from gavel.agents.documents.cutting import Line, cut
from gavel.agents.documents.marks import struck
from gavel.agents.documents.passages import read_passages
from gavel.agents.documents.text import UnreadableError, decode
from support.documents import SCANNED, excel, pdf, word

WESTERN = "Café Müller charges “12 €”.\nÇa va?\n"
RUSSIAN = "Договор аренды заключён на один год, и плата вносится каждый месяц без задержки.\n"
PROSE = " ".join(f"Clause {n} binds both of the parties." for n in range(80))


def read(path, content):
    content = content.encode() if isinstance(content, str) else content
    return [(source.place, source.text) for source in read_passages(path, content)]


def text_of(path, content):
    return "\n".join(text for _, text in read(path, content))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, line_end):
    assert decode(WESTERN.replace("\n", line_end).encode(encoding)) == WESTERN


def test_a_guessed_encoding_is_named_and_a_sure_one_is_not():
    polish = "imię;miasto\nPaweł;Łódź\nŚwiątek;Gdańsk\n"
    guessed, sure = (passages.read("a.csv", polish.encode(name)) for name in ("cp1250", "utf-16"))
    assert guessed.passages == sure.passages
    assert "cp1250 was guessed" in guessed.warnings[0] and not sure.warnings


def test_struck_words_stay_marked_on_both_sides_of_a_cut():
    pieces = [piece.text for piece in cut([Line(f"It stands. {struck(PROSE)} So does this.")])]
    live = [re.sub("~~.*?~~", "", piece) for piece in pieces]
    assert len(pieces) > 2 and " ".join(live).split() == ["It", "stands.", "So", "does", "this."]


def test_other_encodings():
    assert decode((RUSSIAN * 3).encode("cp1251")) == RUSSIAN * 3
    assert text_of("a.html", '<meta charset="iso-8859-2"><p>Łódź'.encode("iso-8859-2")) == "Łódź"
    assert text_of("a.log", f"\x1b[32m{WESTERN}\x1b[0m\0{WESTERN}") == (WESTERN * 2).strip()


def test_cutting_loses_nothing_and_names_the_right_lines():
    rng = random.Random(1)
    for _ in range(30):
        ends = rng.choices(
            [" ", ". ", "\n", ".\n\n", "\n\n\n"], [rng.choice([5, 500]), 3, 2, 1, 1], k=900
        )
        text = "".join(f"W{n}{end}" for n, end in enumerate(ends))
        lines, passages = text.split("\n"), read("notes.txt", text)
        assert " ".join(passage for _, passage in passages).split() == text.split()
        for place, passage in passages:
            numbers = [int(n) for n in re.findall(r"\d+", place)]
            assert passage in "\n".join(lines[numbers[0] - 1 : numbers[-1]])
            assert passage.count("\n") == numbers[-1] - numbers[0]
            assert len(passage) <= 1300


def test_markdown_keeps_headings_and_column_names_with_their_text():
    rows = "".join(f"| part {n} | {n} |\n" for n in range(90))
    text = f"# Terms\n\n{PROSE}\n\n```\n# code\n```\n\n## Prices\n\n| item | EUR |\n|--|--|\n{rows}"
    passages = [passage for _, passage in read("offer.md", text)]
    assert all(p.startswith("# Terms\n") for p in passages if "Clause" in p)
    assert not any(p.endswith("## Prices") for p in passages)
    assert passages[-1].startswith("## Prices\n")
    assert passages[-1].endswith("item: part 89 | EUR: 89")


def test_json_values_stay_as_written_beside_their_paths():
    content = '{"offers": [{"by": "Caf\\u00e9", "eur": 1.50, "eur": 2, "tags": ["a", null]}]}'
    assert (
        text_of("a.json", content)
        == "$.offers[0] | by: Café | eur: 1.50 | eur: 2 | tags: [a, null]"
    )
    assert read("a.json", '{"a": 1,} // note') == [("line 1", '{"a": 1,} // note')]


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("path", "make", "reason"),
    [
        ("a.txt", lambda: random.Random(1).randbytes(4000), "binary"),
        ("a.txt", lambda: b" \r\n", "no text"),
        ("a.pdf", lambda: pdf(SCANNED), "a scan"),
        ("a.pdf", lambda: pdf("x", encrypted=True), "encrypted"),
        ("a.pdf", lambda: pdf("x")[:60], "damaged"),
        ("a.docx", lambda: word("x")[:900], "damaged"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "as .docx"),
        ("a.msg", lambda: b"\xd0\xcf\x11\xe0" + "__substg1.0_".encode("utf-16-le"), "as .eml"),
        ("a.png", lambda: b"\x89PNG\r\n", "damaged"),
        ("a.zip", lambda: zipped("a.txt", "x"), "archive"),
        ("a.docx", lambda: zipped("word/document.xml", bytes(2 << 20)), "unpacks to over 1 MiB"),
        ("a.html", lambda: b"<div>" * 5000 + b"lost", "nested"),
    ],
)
def test_an_unreadable_file_gives_its_reason(path, make, reason, monkeypatch):
    monkeypatch.setattr("gavel.agents.documents.passages.MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(UnreadableError, match=reason):
        read_passages(path, make())


@pytest.mark.parametrize(("path", "rows"), [("a.txt", 1_400_000), ("a.csv", 1_000_000)])
def test_too_long_a_text_is_refused_before_it_is_cut(path, rows, monkeypatch):
    parsed = []
    monkeypatch.setattr("gavel.agents.documents.passages.plain", parsed.append)
    monkeypatch.setattr(
        delimited, "Row", lambda *row, real=delimited.Row: parsed.append(1) or real(*row)
    )
    with pytest.raises(UnreadableError, match="over 20,000,000 characters"):
        read_passages(path, b"name,units,price\n" + b"tea,12345,67.5\n" * rows)
    assert len(parsed) < 20_000


def test_damage_anywhere_gives_text_or_a_reason():
    rng = random.Random(2)
    for path, content in (("a.pdf", pdf(PROSE)), ("a.xlsx", excel(S=[["a", 1]]))):
        for _ in range(30):
            at = rng.randrange(len(content))
            with suppress(UnreadableError):
                assert text_of(path, content[:at] + rng.randbytes(8) + content[at + 8 :])
