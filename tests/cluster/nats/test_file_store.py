import asyncio
import hashlib
import random
from itertools import pairwise
from types import SimpleNamespace

import nats
import pytest

from gavel.intake.inheritance import copy_files
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import Blob
from gavel.protocols.limits import MAX_FILE_BYTES


async def test_contents_come_back_by_hash(link):
    sizes = [0, 2**18, 2**18 + 1, 5 * 2**20, 7, *range(1, 300)]
    contents = [random.Random(size).randbytes(size) for size in sizes]
    blobs = await asyncio.gather(*(link.files.put("g", content) for content in contents))
    hashed = [(hashlib.sha256(content).hexdigest(), len(content)) for content in contents]
    assert [(blob.sha256, blob.size) for blob in blobs] == hashed
    assert await asyncio.gather(*(link.files.get("g", blob) for blob in blobs)) == contents


async def test_pieces_of_any_size_are_stored_as_a_whole_content_is(link):
    content = random.Random(0).randbytes(3 * 2**20 + 1)
    blob = await link.files.put("g", content)

    async def pieces():
        for start, end in pairwise([0, 1, 1, 2**18, 2**18 + 7, 2**21 + 9, len(content)]):
            yield content[start:end]

    await link.files.write("h", blob, pieces())
    read = [piece async for piece in link.files.read("h", blob)]
    assert b"".join(read) == content and max(map(len, read)) <= 2**20


async def test_a_large_content_is_read_in_any_stored_order_and_never_whole_if_damaged(
    link, nats_server
):
    content = random.Random(0).randbytes(2 * 2**20 + 1)
    blob = await link.files.put("g", content)
    access = nats_server.access
    async with await nats.connect(access.servers[0], token=access.token) as client:
        await client.jetstream().publish(f"gavel.chunks.file.g.{blob.sha256}.3", b"wrong")
    read = []
    with pytest.raises(UnavailableError, match="damaged"):
        async for piece in link.files.read("g", blob):
            read.append(piece)
    assert len(read) == 2
    await link.files.put("g", content)
    assert await link.files.get("g", blob) == content


async def test_dropping_a_goal_spares_the_same_content_in_another(link):
    blob = await link.files.put("g", b"shared")
    await link.files.put("h", b"shared")
    await link.files.drop("g")
    assert await link.files.get("h", blob) == b"shared"
    with pytest.raises(UnavailableError, match="missing"):
        await link.files.get("g", blob)


async def test_damage_is_found_and_putting_again_mends_it(link, nats_server):
    blob = await link.files.put("g", b"right")
    access = nats_server.access
    async with await nats.connect(access.servers[0], token=access.token) as client:
        await client.jetstream().publish(f"gavel.chunks.file.g.{blob.sha256}.0", b"wrong")
    with pytest.raises(UnavailableError, match="damaged"):
        await link.files.get("g", blob)
    await link.files.put("g", b"right")
    assert await link.files.get("g", blob) == b"right"


async def test_a_file_past_the_limit_is_refused(link):
    with pytest.raises(InputError, match="256 MiB"):
        await link.files.put("g", bytes(MAX_FILE_BYTES + 1))


async def stored_bytes(nats_server):
    access = nats_server.access
    async with await nats.connect(access.servers[0], token=access.token) as client:
        return (await client.jetstream().stream_info("GAVEL_FILES")).state.bytes


async def spoil(nats_server, subject):
    access = nats_server.access
    async with await nats.connect(access.servers[0], token=access.token) as client:
        await client.jetstream().publish(f"gavel.chunks.file.g.{subject}", b"wrong")


def versions(count):
    """Each is the one before with a few bytes changed, and now and then longer or shorter."""
    dice = random.Random(0)
    content = bytearray(dice.randbytes(2**21 - 9000))
    for n in range(count):
        yield bytes(content)
        for at in (24, dice.randrange(len(content) - 8), dice.randrange(len(content) - 8)):
            content[at : at + 8] = dice.randbytes(8)
        if n % 5 == 4:
            del content[-dice.randrange(1, 9000) :]
        elif n % 2:
            content += dice.randbytes(dice.randrange(9000))


async def test_versions_of_a_large_file_cost_what_changed_and_go_with_their_goal(link, nats_server):
    before, kept, blob = await stored_bytes(nats_server), {}, None
    for content in versions(25):
        blob = await link.files.put("g", content, blob)
        kept[blob] = content
    held = await stored_bytes(nats_server) - before
    assert held < 1.5 * len(content)
    for blob, content in kept.items():
        assert await link.files.get("g", blob) == content
    await link.files.put("g", content)
    assert await stored_bytes(nats_server) - before == held
    await link.files.drop("g")
    assert await stored_bytes(nats_server) - before < 200


async def test_versions_share_their_chunks_in_a_copy_that_outlives_its_source(link, nats_server):
    before, kept = await stored_bytes(nats_server), {}
    for content in versions(4):
        kept[await link.files.put("g", content, next(reversed(kept), None))] = content
    await copy_files(SimpleNamespace(files=link.files), "g", "h", kept)
    await link.files.drop("g")
    assert await stored_bytes(nats_server) - before < 1.2 * len(content)
    assert {blob: await link.files.get("h", blob) for blob in kept} == kept


async def test_a_version_that_was_broken_off_is_missing_until_it_is_written_again(link):
    old, new = versions(2)
    like, blob = await link.files.put("g", old), Blob(hashlib.sha256(new).hexdigest(), len(new))

    async def half():
        yield new[: 2**20]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await link.files.write("g", blob, half(), like)
    with pytest.raises(UnavailableError, match="missing"):
        await link.files.get("g", blob)
    await asyncio.gather(link.files.put("g", new, like), link.files.put("g", new, like))
    assert [await link.files.get("g", each) for each in (like, blob)] == [old, new]


@pytest.mark.parametrize("part", ["{old}.1", "{new}.recipe"])
async def test_damage_to_what_a_version_borrows_is_found_and_not_passed_on(link, nats_server, part):
    old, new, next_one = versions(3)
    like = await link.files.put("g", old)
    blob = await link.files.put("g", new, like)
    await spoil(nats_server, part.format(old=like.sha256, new=blob.sha256))
    with pytest.raises(UnavailableError, match="damaged"):
        await link.files.get("g", blob)
    assert await link.files.get("g", await link.files.put("g", next_one, blob)) == next_one
    await link.files.put("g", new)
    assert await link.files.get("g", blob) == new


async def test_an_earlier_version_that_is_unlike_or_lost_does_no_harm(link):
    content = random.Random(1).randbytes(2**20)
    for goal, like in [("g", await link.files.put("g", b"tiny")), ("h", Blob("0" * 64, 2**21))]:
        assert await link.files.get(goal, await link.files.put(goal, content, like)) == content
