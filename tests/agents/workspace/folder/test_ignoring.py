import random

from gavel.agents.workspace.folder.ignoring import Rules
from gavel.agents.workspace.folder.survey import Survey
from gavel.protocols import limits
from support.folders import changed, shell
from support.repositories import git, repository, write

FOLDERS = ["", "a/", "a/b/", "a/b/a/", "b/", "c d/"]
NAMES = ["x.o", "y.c", "#h", "!n", "sp ", "é", "ab"]
LINES = [
    *("*", "*/", "*.o", "/*.o", "a", "a/", "/a", "b/", "a/b", "a/*", "a/**", "**/b", "**/a/x.o"),
    *("a/**/y.c", "a/**/", "**", "?.c", "[xy].*", "[!x].o", "[[:alpha:]]b", "[", "\\#h", "#h"),
    *("\\!n", "sp\\ ", "sp ", "y.c  ", "x.o\r", "é", "c d", "a**", "*/x.o", "ab/", "/", "", "ab\\"),
]


def test_the_rules_are_gits(tmp_path):
    chance, repo = random.Random(0), repository(tmp_path / "repo", None)
    write(repo, {folder + name: "" for folder in FOLDERS for name in NAMES})

    def some_lines():
        chosen = chance.sample(LINES, chance.randrange(4))
        return "\n".join(chance.choice(["", "", "!"]) + line for line in chosen)

    for _ in range(200):
        texts = {f"{folder}.gitignore": some_lines() for folder in ("", "a/", "a/b/")}
        write(repo, texts | {".git/info/exclude": (outer := some_lines())})
        (survey := Survey((), (), links=True)).walk(repo, Rules(outer.encode()))
        listed = git(repo, "ls-files", "-z", "--others", "--exclude-standard")
        assert set(survey.found) == set(listed.split("\0")[:-1]), (outer, texts)


async def test_an_ignored_file_is_kept_only_if_it_was_given_asked_for_or_written(goal):
    task = goal.give({".gitignore": "out/\n*.log", "out/given": "old"})
    task.wanted = frozenset({"out/deep/asked.csv"})
    await task.write("written.log", b"")
    await shell(
        task,
        "mkdir out/deep out/x; touch out/deep/asked.csv out/deep/b out/x/y a.log code;"
        "echo new | tee out/given written.log; mkdir node_modules; touch node_modules/x",
    )
    assert changed(task) == ["code", "out/deep/asked.csv", "out/given", "written.log"]
    assert all(map(task.is_ignored, ["a.log", "node_modules", "out/deep/b", "out/x/y"]))
    assert not any(map(task.is_ignored, ["out", "out/given", "code"]))
    task.wanted |= {"a.log"}
    assert list(await task.collect()) == ["a.log"]


async def test_a_change_to_the_rules_holds_for_what_is_already_there(goal):
    task = goal.give({".gitignore": "*.log"})
    await shell(task, "touch a.log b.tmp")
    await task.write(".gitignore", b"*.tmp")
    await task.collect()
    assert changed(task) == [".gitignore", "a.log"]


async def test_of_too_many_files_the_heap_is_refused_until_it_is_mended(goal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 10)
    task = goal.give({"a.c": ""})
    await shell(task, "mkdir -p out/x; cd out/x; touch $(seq 20); cd ../..; echo 1 | tee a.c b.c")
    assert "limit of 10 files, so this is not kept: out/." in task.take_refusal()
    assert changed(task) == ["a.c", "b.c"]
    assert task.left_out == ["files over the limit of 10 files, which are not delivered: out/"]
    await shell(task, "echo out >.gitignore")
    assert (task.take_refusal(), task.left_out) == ("", [])


async def test_a_name_that_cannot_be_delivered_is_named(goal):
    await shell(task := goal.give({"a": ""}), r"touch 'x\y' $(printf 'z\377')")
    assert changed(task) == []
    assert task.left_out[0].endswith(r"not delivered: 'x\\y', 'z\udcff'")
