"""Inputs are read a piece at a time, and what is stored is one version of each."""

import random

import pytest

from gavel.cluster.goals.client import Goals
from gavel.intake.contents import contents_of
from gavel.intake.inheritance import copy_files
from gavel.intake.revision import overlaid
from gavel.protocols import limits
from gavel.protocols.errors import InputError, LostFileError
from gavel.protocols.files import Blob, Version
from gavel.protocols.product import Product, Source

DATA = random.Random(0).randbytes(2 * 2**20 + 5)


@pytest.fixture
async def content(tmp_path):
    (tmp_path / "a.log").write_bytes(DATA)
    return (await contents_of({"a": tmp_path / "a.log"}))["a"]


async def test_a_file_that_grows_is_stored_as_it_was_found(content, link):
    content.path.write_bytes(DATA + b"more")
    await link.files.write("g", content.blob, content.stream())
    assert await link.files.get("g", content.blob) == DATA


@pytest.mark.parametrize("now", [b"x" + DATA[1:], DATA[:-1], b"", None], ids=range(4))
async def test_a_file_that_changes_is_never_given_whole(content, now):
    content.path.unlink() if now is None else content.path.write_bytes(now)
    given = []
    with pytest.raises(
        InputError, match=r"a\.log(: No such file| changed while it was being read)"
    ):
        given += content.pieces()
    assert sum(map(len, given)) < len(DATA)


async def test_a_file_that_changes_while_it_is_stored_is_a_bad_input(content, link):
    content.path.write_bytes(DATA[::-1])
    with pytest.raises(InputError, match=r"a\.log changed"):
        await link.files.write("g", content.blob, content.stream())


async def test_a_file_that_has_grown_past_the_limit_is_refused(content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match=r"a\.log has 2\.0 MiB, over the limit of 1 MiB"):
        await contents_of({"a": content.path})


async def test_a_parent_s_files_are_copied_and_their_loss_is_told(link):
    goals = Goals(link.journal, link.files, lambda: 0.0)
    blobs = [await link.files.put("old", data) for data in (DATA, b"small", b"")]
    await copy_files(goals, "old", "new", blobs)
    await link.files.drop("old")
    assert [await link.files.get("new", blob) for blob in blobs] == [DATA, b"small", b""]
    with pytest.raises(LostFileError, match="of goal old"):
        await copy_files(goals, "old", "other", blobs)


@pytest.mark.parametrize("piece_bytes", [1, 2, 7, 1000])
async def test_a_revision_finds_old_words_wherever_its_files_are_cut(piece_bytes):
    texts = {"old": "Rent: 900 €\r\nKept.\nLast", "new": "Rent: 950 €\r\nBy the café. Kept.\nLast"}

    async def read(blob):
        data = texts[blob.sha256].encode()
        for start in range(0, len(data), piece_bytes):
            yield data[start : start + piece_bytes]

    passages = ["Rent: 900 €", "the café", "Last\nRent: 950 €", "Rent: 950 €\nBy"]
    product = Product(
        answer="Rent: 900 €\nRent\nLast",
        sources=tuple(Source(origin="a.md", text=text) for text in passages),
        versions={"a.md": Version(blob=Blob("old", 1), award="a1")},
    )
    _, revised = await overlaid({}, product, {"a.md": Blob("new", 1)}, read)
    assert revised.answer == "Rent"
    assert [source.text in passages for source in revised.sources] == [False, True, True, False]
