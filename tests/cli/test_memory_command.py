import asyncio
import time

from gavel.agents.memory.store import remember
from gavel.client.session import open_session
from gavel.intake.settings import Settings
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.product import Finding, Source
from support.cli import Gavel


async def test_findings_are_listed_searched_and_forgotten(tmp_path):
    gavel = Gavel(tmp_path)
    gavel.write("gavel.toml", '[memory]\nembeddings = "none"')
    claims = ("The Zanzibar depot opens at nine.", "Cedar charges 40 euros.")
    findings = [Finding(claim=c, source=Source(origin="notes.md", text=c)) for c in claims]

    async def memory(*words):
        return (await asyncio.to_thread(gavel, "memory", "--json", *words)).json

    async with open_session(Settings(home=gavel.home)) as session:
        await remember(session.link.journal, MemoryConfig(), "local", findings, "g1", time.time())
        (found,) = (await memory("search", "--limit", 5, "Zanzibar", "depot"))["findings"]
        assert (found["claim"], found["source"]) == (claims[0], "notes.md")
        assert "error" in await memory("forget")
        assert await memory("forget", found["id"]) == {"forgotten": 1}
        assert [left["claim"] for left in (await memory())["findings"]] == [claims[1]]
    indexed = b"".join(p.read_bytes() for p in (gavel.home / "index").rglob("*") if p.is_file())
    assert (b"Cedar" in indexed, b"Zanzibar" in indexed) == (True, False)
