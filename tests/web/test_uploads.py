"""Files pass through a client and the API in pieces, and leave nothing behind on the way."""

import asyncio
import random
import tempfile
from pathlib import Path

import pytest

from gavel.client.sending import Part
from gavel.cluster.nats.file_store import NatsFileStore
from gavel.protocols import limits
from gavel.protocols.errors import InputError, LostFileError
from gavel.web import intake
from gavel.web.errors import RefusedError
from support.saving import job, working_in

DATA = random.Random(0).randbytes(2 * 2**20 + 5)


@pytest.fixture
async def user(link, tmp_path, endpoint, monkeypatch):
    async with working_in(tmp_path, link, endpoint, monkeypatch) as user:
        user.temporary = tmp_path / "temporary"
        user.temporary.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(user.temporary))
        yield user


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


def fail_once(monkeypatch, status, *, is_stored, meanwhile=lambda: None):
    """The next submission is answered with `status`. Returns a list of each one's digest."""
    submit, digests = intake.submit, []

    async def failing(context, user, upload, key):
        digests.append(upload.digest)
        if len(digests) > 1:
            return await submit(context, user, upload, key)
        if is_stored:
            await submit(context, user, upload, key)
        meanwhile()
        raise RefusedError(status, "Not now.", {"retry-after": "0"})

    monkeypatch.setattr(intake, "submit", failing)
    return digests


async def test_a_large_file_is_sent_again_copied_and_saved_whole(user, monkeypatch):
    first = await user.run({"data.bin": "small"})
    Path("data.bin").write_bytes(DATA)
    Path("empty").mkdir()
    Path("empty/nothing").touch()
    digests = fail_once(monkeypatch, 429, is_stored=False)
    second = await user.run(inputs=["data.bin", "empty"], parent=first.id)
    assert len(digests) == 2 and len(set(digests)) == 1
    assert len((await user.web.ann.get("/goals")).json()["goals"]) == 2
    third = await user.run(parent=second.id)

    read, reads = NatsFileStore.read, []

    async def broken_off_once(self, goal, blob, name=""):
        reads.append(name)
        async for piece in read(self, goal, blob, name):
            yield piece
            if reads.count("data.bin") == 2:
                raise LostFileError("It is gone.")

    monkeypatch.setattr(NatsFileStore, "read", broken_off_once)
    assert (await third.save("out") / "data.bin").read_bytes() == DATA
    assert reads.count("data.bin") == 4
    assert not any(user.temporary.iterdir())


async def test_a_file_that_changes_between_two_tries_leaves_no_goal_running(
    user, endpoint, monkeypatch
):
    async def never(request):
        await asyncio.Event().wait()

    endpoint.handler, path = never, Path("data.bin")
    path.write_bytes(DATA)
    fail_once(monkeypatch, 503, is_stored=True, meanwhile=lambda: path.write_bytes(DATA[::-1]))
    with pytest.raises(InputError, match=r"data\.bin changed while it was being read"):
        await user.client.submit("Work.", inputs=[path], **job())
    (goal,) = (await user.web.ann.get("/goals")).json()["goals"]
    assert (await user.client.goal(goal["id"]).result()).status == "cancelled"
    await until(lambda: not any(user.temporary.iterdir()))


@pytest.mark.parametrize("now", [DATA[::-1], b"", None], ids=["edited", "emptied", "removed"])
async def test_a_file_that_changes_on_its_way_is_a_bad_input_and_not_sent_again(
    user, monkeypatch, now
):
    path, read, starts = Path("data.bin"), Part.read, []
    path.write_bytes(DATA)

    def read_and_change(self, size):
        piece = read(self, size)
        if DATA.startswith(piece):
            starts.append(piece)
            path.unlink() if now is None else path.write_bytes(now)
        return piece

    monkeypatch.setattr(Part, "read", read_and_change)
    with pytest.raises(InputError, match=r"data\.bin"):
        await user.client.submit("Work.", inputs=[path], **job())
    assert len(starts) == 1
    assert (await user.web.ann.get("/goals")).json()["goals"] == []


async def test_an_upload_that_is_refused_or_broken_off_leaves_nothing(user, monkeypatch):
    async def refusal(*files, status, data={"goal": "Work."}):  # noqa: B006
        sent = await user.web.ann.post("/goals", data=data, files=[("files", f) for f in files])
        assert sent.status_code == status, sent.text
        assert not any(user.temporary.iterdir())
        return sent.json()["error"]["message"]

    # As a server that was killed leaves it.
    (left := user.temporary / "gavel-upload-old").mkdir()
    (left / "CACHEDIR.TAG").touch()
    assert "is refused" in await refusal(("a", DATA), ("../b", DATA), status=400)
    assert "one part `goal`" in await refusal(("a", DATA), status=400, data={})
    long = {"goal": "x" * (20 * 2**20 + 1)}
    assert "`goal` is over the limit of 20" in await refusal(("a", b""), status=413, data=long)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_FILE_BYTES", 2**20)
        assert "a has 2.0 MiB, over the limit of 1 MiB" in await refusal(("a", DATA), status=413)
        patch.setattr(limits, "MAX_FILES", 2)
        assert "limit of 2 files" in await refusal(*((n, b"x") for n in "abc"), status=413)
        patch.setattr(tempfile, "tempdir", str(user.temporary / "missing"))
        assert "TMPDIR" in await refusal(("a", b"x"), status=507)
    for kind in ("multipart/form-data", "multipart/form-data; boundary=other"):
        sent = await user.web.ann.post("/goals", content=b"--b\r\n", headers={"content-type": kind})
        assert sent.status_code == 400 and "boundary" in sent.text

    form = user.web.ann.build_request(
        "POST", "/goals", data={"goal": "Work."}, files={"files": ("a", DATA)}
    )

    async def broken_off():
        yield form.read()[:-1000]
        await until(lambda: any(f.stat().st_size > 2**20 for f in user.temporary.glob("*/0")))
        raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        await user.web.ann.post("/goals", content=broken_off(), headers=form.headers)
    await until(lambda: not any(user.temporary.iterdir()))
    assert (await user.web.ann.get("/goals")).json()["goals"] == []
