"""Files that are no whole backup."""

import io
import json
from zipfile import ZipFile

import msgpack
import pytest

from gavel.cluster.backup.archive import FORMAT, MANIFEST, Backup
from gavel.cluster.backup.taking import back_up
from gavel.protocols import subjects
from gavel.protocols.errors import InputError


@pytest.fixture
async def whole(link):
    await link.journal.append(subjects.events("g"), b"Some record", after=None)
    await back_up(link, file := io.BytesIO())
    return file.getvalue()


def changed(content, **members):
    old, new = ZipFile(io.BytesIO(content)), io.BytesIO()
    with ZipFile(new, "w") as out:
        for name, body in ({name: old.read(name) for name in old.namelist()} | members).items():
            if body is not None:
                out.writestr(name, body)
    return new.getvalue()


def events_in(content):
    return [s.body for s in Backup(io.BytesIO(content), "it").records("GAVEL_EVENTS")]


def test_a_short_or_foreign_file_is_refused(whole):
    def record(subject, body=b""):
        return msgpack.packb((subject, 1, body))

    assert events_in(changed(whole)) == [b"Some record"]
    for content in (
        *(whole[:length] for length in range(len(whole))),
        b"name,price\n",
        changed(whole, **{MANIFEST: None}),
        changed(whole, **{MANIFEST: "[]"}),
        changed(whole, GAVEL_STEPS=None),
        changed(whole, GAVEL_STEPS=b"\x01"),
        changed(whole, GAVEL_STATE=record("orders.new")),
        changed(whole, GAVEL_STATE=record("gavel.latest.a b")),
        changed(whole, GAVEL_STATE=record("gavel.latest.a.b")),
        changed(whole, GAVEL_EVENTS=record(subjects.events("g"), "text")),
    ):
        with pytest.raises(InputError, match="cut short, damaged, or no file from"):
            events_in(content)


def test_no_changed_byte_changes_what_is_restored(whole):
    refused = 0
    for at in range(len(whole)):
        try:
            found = events_in(whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :])
        except InputError:
            refused += 1
        else:
            assert found == [b"Some record"]
    assert refused > 100


def test_a_newer_backup_is_refused(whole):
    for members in (
        {MANIFEST: json.dumps({"format": FORMAT + 1})},
        {"GAVEL_NOVELTY": b""},
        {"GAVEL_EVENTS": msgpack.packb((subjects.events("g"), 1, msgpack.packb([99, {}])))},
    ):
        with pytest.raises(InputError, match="newer Gavel"):
            events_in(changed(whole, **members))
