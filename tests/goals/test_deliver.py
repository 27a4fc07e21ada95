"""`deliver` and rendered files through whole goals."""

import io

import docx
import pptx
import pypdfium2
import pytest

from gavel import Specialist
from gavel.agents.documents.rendering.programs import Programs
from gavel.agents.tools.code import run_command
from gavel.coordinator.deliverable import deliverable
from gavel.intake.goal_file import read_goal
from gavel.protocols.errors import InputError, UnavailableError
from support.endpoint import calls, in_turn
from support.solo import solo, worker

REPORT = "# Rent\n\nThe rent is 1,200 euros a month [1].\n"
BOTH = ["report.docx", "report.pdf"]


@pytest.fixture
def lease(tmp_path):
    (path := tmp_path / "lease.md").write_text("The rent is 1,200 euros a month.\n")
    return path


def write(path, content):
    return calls(("write_file", {"path": path, "content": content}))


def edit(path, old, new):
    return calls(("edit_file", {"path": path, "old": old, "new": new}))


async def files_of(gavel, result):
    files = deliverable(await gavel.state(result.id)).files
    return {path: await gavel.link.files.get(result.id, blob) for path, blob in files.items()}


def paragraphs(content):
    return [paragraph.text for paragraph in docx.Document(io.BytesIO(content)).paragraphs]


def first_page(content):
    return pypdfium2.PdfDocument(content)[0].get_textpage().get_text_range()


async def test_a_false_figure_fails_in_word_and_one_edit_mends_both_formats(stage, lease):
    false = write("report.docx", REPORT.replace("1,200", "1,900"))
    model = in_turn(false, "Done.", edit("report.pdf", "1,900", "1,200"), "Done.")
    async with stage(model, "writer") as (gavel, endpoint):
        result = await gavel.run("Report the rent", inputs=[lease], deliver=BOTH, **solo("write"))
        files = await files_of(gavel, result)
    assert "Wrote report.pdf from the same text. It has 1 page." in endpoint.requests[1].text
    assert "1,900" in endpoint.requests[2].text.partition("Put this right")[2]
    assert (result.status, list(files)) == ("done", BOTH)
    *text, source = paragraphs(files["report.docx"])
    assert text == ["Rent", "The rent is 1,200 euros a month [1].", "Sources"]
    assert source.startswith("[1] lease.md")
    assert "1,200 euros" in first_page(files["report.pdf"])


async def test_a_revision_owes_the_same_files_and_can_edit_them(stage, lease):
    model = in_turn(write("a.docx", REPORT), "Done.", edit("a.docx", "# Rent", "# Lease"), "Done.")
    async with stage(model, "writer") as (gavel, _):
        first = await gavel.run("Report", inputs=[lease], deliver="a.docx", **solo("write"))
        second = await gavel.run("Rename it", revises=first.id, **solo("write"))
        assert (await gavel.state(second.id)).spec.deliver == ("a.docx",)
        text = paragraphs((await files_of(gavel, second))["a.docx"])
    assert (second.status, text[0], text.count("Sources")) == ("done", "Lease", 1)


@pytest.mark.parametrize("answer", ["Done.", "I could not write report.docx. " * 20])
async def test_a_goal_without_its_file_is_not_done(stage, answer):
    async with stage(in_turn(answer), worker()) as (gavel, _):
        result = await gavel.run("Go", deliver="report.docx", **solo(attempts=1))
    assert result.status == "partial"
    assert "must deliver report.docx" in result.reason


async def test_a_file_that_does_not_open_is_not_delivered(stage):
    command = "echo hi > a.pptx; touch b.md; seq 999 | gzip > c.csv"
    model, names = (
        in_turn(calls(("run_command", {"command": command})), "Done."),
        "a.pptx b.md c.csv",
    )
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Go", deliver=names.split(), **solo("code", attempts=1))
    assert "a.pptx, but it is not a .pptx file" in result.reason
    assert "b.md, but it is empty" in result.reason
    assert "c.csv, but it is not text" in result.reason


async def test_formats_that_were_each_given_the_same_text_still_change_together(stage):
    names = ["a.docx", "a.md", "a.html"]
    steps = [write(name, "<!-- A note. -->\n# Draft") for name in names]
    model = in_turn(*steps, edit("a.docx", "Draft", "Final"), "Done.")
    async with stage(model, "coder") as (gavel, _):
        files = await files_of(gavel, await gavel.run("Go", deliver=names, **solo("code")))
    assert b"# Final" in files["a.md"] and b"Final</h1>" in files["a.html"]


async def test_a_page_that_cites_must_be_markdown(stage, lease):
    model = in_turn(
        write("a.html", "<p>The rent is 1,900 euros [1].</p>"),
        write("a.html", f"<script>go()</script>\n\n{REPORT}"),
        "Done.",
    )
    async with stage(model, "writer") as (gavel, endpoint):
        result = await gavel.run("Go", inputs=[lease], deliver="a.html", **solo("write"))
        assert b"&lt;script&gt;" in (await files_of(gavel, result))["a.html"]
    assert "only in Markdown" in endpoint.requests[1].tool_results[0]


async def test_a_user_s_own_references_outlast_a_conversion(stage, tmp_path):
    (paper := tmp_path / "a.md").write_text("# Tea\n\nIt is 80 degrees hot [7].\n")
    async with stage(in_turn(write("a.docx", ""), "Done."), "writer") as (gavel, _):
        result = await gavel.run("Go", inputs=[paper], deliver="a.docx", **solo("write"))
        text = paragraphs((await files_of(gavel, result))["a.docx"])
    assert (result.status, text) == ("done", ["Tea", "It is 80 degrees hot [7]."])


async def test_a_picture_that_is_gone_fails_the_task_and_loses_no_file(stage, lease):
    async def tidy(steps):
        await steps.call("write_file", path="a.svg", content="<svg/>")
        await steps.call("write_file", path="a.html", content=f"{REPORT}\n![](a.svg)")
        await steps.call("run_command", command="rm a.svg")
        return "Done."

    async with stage(in_turn(""), worker(run_command, routine=tidy, cites=True)) as (gavel, _):
        result = await gavel.run("Go", inputs=[lease], deliver="a.html", **solo(attempts=1))
    assert "no picture a.svg" in result.reason and list(result.files) == ["a.html"]


async def test_a_researcher_s_answer_is_saved_with_its_sources(stage, lease):
    async with stage(in_turn("The rent is 1,200 euros a month [1]."), "researcher") as (gavel, _):
        fields = {"inputs": [lease], "deliver": ["a.md", "a.html"], **solo("research")}
        result = await gavel.run("Rent?", **fields)
        files = await files_of(gavel, result)
    assert result.status == "done"
    assert b"- [1] lease.md" in files["a.md"]
    assert b'<a href="#source_1">[1]</a>' in files["a.html"]


async def test_a_second_answer_replaces_the_first_in_every_format(stage, lease):
    model = in_turn(REPORT.replace("1,200", "1,900"), REPORT)
    async with stage(model, "writer") as (gavel, _):
        fields = {"inputs": [lease], "deliver": ["a.html", "a.md"], **solo("write")}
        result = await gavel.run("Report the rent", **fields)
        files = await files_of(gavel, result)
    assert result.status == "done"
    assert [b"1,200" in content for content in files.values()] == [True, True]


async def test_a_document_outlasts_a_hand_over_and_a_later_task_can_edit_it(stage):
    async def lead(steps):
        await steps.call("write_file", path="a.docx", content="# Draft")
        return await steps.delegate("write", "Finish it.")

    model = in_turn(edit("a.docx", "Draft", "Final"), "Done.")
    async with stage(model, "writer", worker(routine=lead, delegates=["write"])) as (gavel, _):
        result = await gavel.run("Go", deliver="a.docx", **solo())
        assert paragraphs((await files_of(gavel, result))["a.docx"]) == ["Final"]


async def test_a_small_model_s_short_answer_is_saved(stage):
    async with stage(in_turn("Tea is hot."), "writer", models={"m": {"guided": True}}) as (
        gavel,
        _,
    ):
        result = await gavel.run("Describe tea", deliver="a.docx", **solo("write"))
        assert paragraphs((await files_of(gavel, result))["a.docx"]) == ["Tea is hot."]


async def test_the_joined_answers_of_several_final_tasks_are_saved(stage):
    async def part(steps):
        return f"## {steps.task}\n\nText."

    tasks = [{"id": name, "skill": "part", "do": name} for name in ("North", "South")]
    author = Specialist(name="author", skills=["part"], instructions="Write.", routine=part)
    async with stage(in_turn(""), author) as (gavel, _):
        result = await gavel.run("Go", deliver="a.pptx", strategy="solo", tasks=tasks)
        slides = pptx.Presentation(io.BytesIO((await files_of(gavel, result))["a.pptx"])).slides
        assert [slide.shapes.title.text for slide in slides] == ["North", "South"]
        lacking = await gavel.run("Go", deliver="a.xlsx", strategy="solo", tasks=tasks)
    assert (result.status, lacking.status) == ("done", "partial")


async def test_only_a_delivered_page_or_table_is_kept_from_running(stage):
    page, table = "<html><script>go()</script></html>", "a,b\n=1+1,-2\n"
    written = {"app.html": page, "data.csv": table, "out.html": page, "out.csv": table}
    steps = [write(path, content) for path, content in written.items()]
    model = in_turn(*steps, write("out.html", "# Hi <script>go()</script>"), "Done.")
    async with stage(model, "coder") as (gavel, endpoint):
        result = await gavel.run("Go", deliver=["out.html", "out.csv"], **solo("code"))
        files = await files_of(gavel, result)
    assert "It has <script>" in endpoint.requests[3].tool_results[-1]
    assert (files["app.html"], files["data.csv"]) == (page.encode(), table.encode())
    assert files["out.csv"] == b"a,b\r\n'=1+1,-2\r\n"
    assert b"Hi &lt;script&gt;" in files["out.html"]


async def test_a_moved_file_is_still_checked(stage, lease):
    async def mover(steps):
        await steps.call("write_file", path="draft.docx", content="The rent is 1,900 euros [1].")
        await steps.call("run_command", command="mv draft.docx a.docx")
        return "Done."

    author = worker(run_command, routine=mover, cites=True)
    async with stage(in_turn(""), author) as (gavel, _):
        result = await gavel.run("Go", inputs=[lease], deliver="a.docx", **solo(attempts=1))
    assert result.status == "partial"
    assert "1,900" in result.reason


async def test_without_pandoc_the_goal_pauses_before_it_costs_anything(stage, monkeypatch):
    def need(self, *names):
        raise UnavailableError(f"Install {' and '.join(names)}.")

    monkeypatch.setattr(Programs, "need", need)
    async with stage(in_turn(""), "planner", "writer") as (gavel, endpoint):
        result = await gavel.run("Go", deliver=BOTH)
    assert (result.status, endpoint.requests) == ("paused", [])
    assert "Install pandoc and typst." in result.reason


@pytest.mark.parametrize(
    "path",
    ["../a.pdf", "/a.pdf", "a.exe", "report", "a\n.md", "a.docx,b.pdf", ".git/a.md", "a.md/b.md"],
)
def test_a_bad_name_is_refused_at_once(path):
    with pytest.raises(InputError, match="deliver"):
        read_goal("Go", {"deliver": [path]})
