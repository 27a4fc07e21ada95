"""Joining the files of tasks that ran side by side."""

import random
from itertools import permutations

from gavel.intake.submission import _foreign
from gavel.protocols.files import Blob, Version, merge, revise
from gavel.protocols.product import Product


def blob(text):
    return text and Blob(text[::-1], len(text))


def contents(folder):
    return {path: version.blob.sha256[::-1] for path, version in folder.items() if version.blob}


def after(award, *needs, **changes):
    return revise(merge(needs)[0], {path: blob(text) for path, text in changes.items()}, award)


def test_every_version_outlives_joins_of_joins():
    one, two, three = (after(f"a{n}", n=f"from {n}") for n in (1, 2, 3))
    four, five, six = after("a4", one, two, three), after("a5", three, one), after("a6", two, one)
    seven = contents(after("a7", six, four, five))
    assert sorted(seven.values()) == ["from 1", "from 2", "from 3"] and "n" in seven


def test_a_conflict_that_a_task_has_settled_stays_settled():
    one, two = after("a1", n="one"), after("a2", n="two")
    (copy,) = merge([one, two])[0].keys() - {"n"}
    for settled in ("both", "one", "two", None):
        three = after("a3", one, two, **{"n": settled, copy: None})
        for needs in permutations([one, two, three]):
            assert merge(needs)[1] == []
            assert contents(merge(needs)[0]) == ({"n": settled} if settled else {})


def inherited(folder):
    return _foreign(Product(answer="", versions=folder), "earlier", may_merge=True).versions


def test_a_revision_whose_awards_have_the_same_numbers_loses_no_version():
    base = inherited(merge([after("a1", n="one"), after("a2", n="two")])[0])
    (old,) = (text for path, text in contents(base).items() if path != "n")
    for texts in permutations(["three", "four"]):
        tasks = [after(f"a{number}", base, n=text) for number, text in enumerate(texts, 1)]
        assert set(contents(merge(tasks)[0]).values()) == {old, *texts}


def test_a_fork_does_not_bring_back_a_settled_conflict():
    one, two = after("a1", n="one"), after("a2", n="two")
    (copy,) = merge([one, two])[0].keys() - {"n"}
    three = after("a3", one, two, **{"n": "both", copy: None})
    assert contents(merge(map(inherited, [one, two, three]))[0]) == {"n": "both"}


def test_a_file_gives_way_to_a_folder_of_its_name():
    joined, (conflict,) = merge([after("a1", out="file"), after("a2", **{"out/x": "inner"})])
    assert contents(joined) == {"out.conflict-a1-elif": "file", "out/x": "inner"}
    assert "out.conflict-a1" in conflict


def test_products_of_the_first_release_that_replace_each_other_still_join():
    one = {"n": Version(blob=blob("one"), award="a1", replaces=("a2",))}
    two = {"n": Version(blob=blob("two"), award="a2", replaces=("a1",))}
    assert sorted(contents(merge([one, two])[0]).values()) == ["one", "two"]


def test_any_order_gives_the_same_files_and_loses_none():
    for seed in range(400):
        rng, folders, writes, ancestors = random.Random(seed), [], [], []
        for number in range(rng.randint(2, 10)):
            needs = rng.sample(range(number), rng.randint(0, min(number, 4)))
            joined = merge(folders[need] for need in needs)
            assert joined == merge(folders[need] for need in sorted(needs)), seed
            assert contents(merge([joined[0]])[0]) == contents(joined[0]), seed
            ancestors.append({*needs, *(old for need in needs for old in ancestors[need])})
            for path in "mn":
                # A content may go only if a later task changed the path while it had that content.
                wrote = [n for n in ancestors[-1] if path in writes[n]]
                gone = {writes[n][path] for n in wrote if any(n in ancestors[m] for m in wrote)}
                held = {text for name, text in contents(joined[0]).items() if name[0] == path}
                assert {writes[n][path] for n in wrote} - gone - {None} <= held, seed
            texts = [f"from {number}", f"from {number}", "the same", None]
            writes.append({path: rng.choice(texts) for path in "mn" if rng.random() < 0.5})
            changes = {path: blob(text) for path, text in writes[-1].items()}
            folders.append(revise(joined[0], changes, f"a{number + 1}"))
