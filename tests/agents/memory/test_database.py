from gavel.agents.memory.database import Database, Key, add_entry, by_keywords


async def test_other_goals_texts_do_not_change_a_ranking(tmp_path):
    def add(db, owner, texts):
        for number, text in enumerate(texts):
            add_entry(db, Key(owner, number), text)

    index = Database(tmp_path / "index", wait_seconds=1)
    await index.run(add, "mine", ["rent", "rent", "deposit", "keys", "pets", "heat"], write=True)
    alone = await index.run(by_keywords, ["mine"], "rent deposit", 3)
    await index.run(add, "theirs", ["deposit"] * 20, write=True)

    assert alone[0] == Key("mine", 2)
    assert await index.run(by_keywords, ["mine"], "rent deposit", 3) == alone
