import asyncio
import hashlib
import random
from itertools import pairwise

import nats
import pytest

from gavel.protocols.errors import InputError, UnavailableError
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
    with pytest.raises(InputError, match="100 MiB"):
        await link.files.put("g", bytes(MAX_FILE_BYTES + 1))
