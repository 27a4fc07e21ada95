"""What is delivered: text that stays text, marked claims, and files to look at."""

import io
import json

import pytest
from PIL import Image
from playwright.async_api import expect

from gavel import ToolContext, tool
from support.api import api, finished, one_task
from support.documents import excel, word
from support.drawn_pdf import drawn_pdf, text
from support.endpoint import calls
from support.goals import task
from support.page_models import HOSTILE
from support.repositories import repository, write
from support.solo import worker

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="80" onload="fetch(\'/planted\')">'
    '<image href="/planted" width="9" height="9"/>'
    '<circle cx="40" cy="40" r="30" fill="teal"/></svg>'
)


def leaving(endpoint, files):
    """A specialist that leaves these files in its folder."""

    @tool(effect="idempotent")
    def make(context: ToolContext) -> str:
        write(context.folder, files)
        return "Made."

    endpoint.handler = lambda request: "".join(request.tool_results) or calls(("make", {}))
    return worker(make)


async def submitted(web, goal, **files):
    parts = [("files", file) for file in files.items()]
    sent = await web.ann.post("/goals", data={"goal": json.dumps(goal)}, files=parts)
    return (await finished(web.ann, sent.raise_for_status().json()["id"]))["id"]


async def test_hostile_text_stays_text(web, endpoint, tab):
    blocks = ("# {0}", "- {0}", "> **{0}**", "| a |\n| -: |\n| {0} |", "```\n{0}\n```", "{0} [1]")
    endpoint.handler = lambda request: "\n\n".join((*blocks, "[1]: /planted")).format(HOSTILE)
    name, page = "<img src=x>?#%/x", tab.page
    goal = {"goal": HOSTILE, "strategy": "solo"}
    goal["tasks"] = [{"id": name, "skill": "research", "do": HOSTILE}]

    async def shows_as_text(selector):
        await tab.shows(selector, HOSTILE.partition(" ![")[0])
        await tab.lacks("#app :is(img:not(.brand img), script, a:not([href^='#/']))")

    await tab.sign_in(web.url, goal=await submitted(web, goal, **{"<img src=x>.txt": HOSTILE}))
    for block in ("h2", "li", "blockquote strong", "td", "pre", "p"):
        await shows_as_text(f".answer {block}")
    await tab.shows(".answer li", "a (/planted)")
    await tab.button("Source 1").first.click()
    await shows_as_text(".panel .passage")
    await tab.link("Board").click()
    await page.locator(".results summary").click()
    await shows_as_text(".results .prose")
    await tab.link("Events").click()
    await tab.button(name).first.click()
    await shows_as_text(".panel .verbatim")


async def test_only_the_wrong_figures_are_marked_in_a_rejected_answer(web, endpoint, tab):
    offer = "The desks cost EUR 10,950 in all.\nDelivery takes 6 weeks.\nThe warranty is 2 years."
    endpoint.handler = lambda request: (
        "The 2 of us checked: the desks cost **EUR 9,150** in all [1]. Delivery takes 6 weeks [1]."
        "\n\n| Offer | Delivery | Warranty | Colour | Remarks |\n| --- | --- | --- | --- | --- |\n"
        "| Desks | 6 weeks | 17 years | grey | Assembly is left to the buyer [1] |"
    )
    files = {"offer.md": offer, "soup.md": "Soup.", "scan.pdf": "%PDF-broken"}
    goal = one_task("What do the desks cost?", "research", attempts=1)
    await tab.sign_in(web.url, goal=await submitted(web, goal, **files))
    await expect(tab.page.locator(".answer mark")).to_have_text(["9,150", "17"])
    await tab.look("rejected")

    await tab.button("Source 1").first.click()
    await tab.shows(".panel .claim", "unsupported")
    await tab.lacks(".panel mark")
    await tab.button("Source 1").nth(1).click()
    await expect(tab.page.locator(".panel mark")).to_have_text(["Delivery takes 6 weeks"])
    await tab.button("Close").click()
    await tab.page.locator("summary", has_text="Inputs").click()
    fates = ["unreadablescan.pdf", "usedoffer.md", "unusedsoup.md"]
    await expect(tab.page.locator(".input")).to_contain_text(fates)
    await tab.look("inputs")


async def test_a_check_that_failed_says_so_while_it_is_folded(web, tab):
    goal = await finished(web.ann, one_task(checks=[{"run": "false"}], attempts=1))
    await tab.sign_in(web.url, goal=goal["id"])
    await expect(tab.page.locator("[data-key=Checks] .legend")).to_have_text("1 failed")


async def test_many_cautions_are_folded(web, tab):
    tasks = [task("t0", skill="write")]
    tasks += [task(f"t{n + 1}", f"t{n}", skill="write") for n in range(8)]
    goal = await finished(web.ann, one_task() | {"tasks": tasks})
    await tab.sign_in(web.url, goal=goal["id"])
    shown = tab.page.locator(".cautions li").filter(visible=True)
    await expect(shown).to_have_text(goal["warnings"][:5])
    await tab.page.locator(".cautions summary").click()
    await expect(shown).to_have_text(goal["warnings"])


async def test_delivered_files_are_shown_and_none_is_run(link, tmp_path, endpoint, tab):
    Image.linear_gradient("L").resize((900, 200)).save(picture := io.BytesIO(), "PNG")
    script = "/OpenAction << /S /JavaScript /JS (app.launchURL('/planted')) >>"
    files = {
        "a.png": picture.getvalue(),
        "b.csv": "Item;Price;Note\n" + "".join(f"Desk {n};{n},50;<b>new</b>\n" for n in range(150)),
        "c.pdf": drawn_pdf([text(72, 700, f"Page {n}", 30) for n in range(4)], catalog=script),
        "d.svg": SVG,
        "e.xlsx": excel(Costs=[["Item", "Price"], ["Chair", 80]], Notes=[["Nothing"]]),
        "f.html": f"<h1>Offer</h1><p>Ten chairs.</p>{HOSTILE}",
        "g.docx": word("A letter to the buyer."),
        "h.bin": b"\0\1\2",
        "i.pdf": b"Not a PDF at all.",
    }
    async with api(link, tmp_path, endpoint, leaving(endpoint, files)) as web:
        id = (await finished(web.ann, one_task(skill="work", attempts=1)))["id"]
        await tab.sign_in(web.url, goal=id)
        for name in list(files)[3:]:
            await tab.page.locator("button.title", has_text=name).click()
        for name, width in (("a.png", 900), ("d.svg", 300)):
            await expect(tab.page.get_by_alt_text(name)).to_have_js_property("naturalWidth", width)
        await tab.shows(".file:has-text('b.csv') tr", "Desk 22,50<b>new</b>")
        await tab.shows(".file:has-text('b.csv')", "This is a part of it")
        await tab.button("Show more pages").click()
        await expect(tab.page.get_by_alt_text("of c.pdf")).to_have_count(4)
        await tab.shows(".file:has-text('e.xlsx') table:has-text('Costs')", "Chair80")
        await tab.shows(".file:has-text('f.html')", "Ten chairs.")
        await tab.shows(".file:has-text('g.docx')", "A letter to the buyer.")
        await tab.shows(".file:has-text('h.bin')", "cannot be shown here")
        await tab.shows(".file:has-text('i.pdf')", "it is a damaged PDF")
        await tab.lacks(".preview :is(script, iframe, embed, object, b, svg)")
        await tab.page.get_by_alt_text("a.png").evaluate("node => node.scrollIntoView()")
        await tab.look("previews")
        await tab.page.get_by_alt_text("Page 1 of").evaluate("node => node.scrollIntoView()")
        await tab.look("pdf")
        assert (await web.bob.get(f"/goals/{id}/preview?name=b.csv")).status_code == 404


async def test_a_repositorys_changes_are_shown_as_a_patch(link, tmp_path, endpoint, tab):
    repo = repository(tmp_path / "repo", {"a.py": "x = 1\ny = 2\n"})
    async with api(link, tmp_path, endpoint, leaving(endpoint, {"a.py": "x = 3\ny = 2\n"})) as web:
        id = await web.market.submit(**one_task(skill="work", repo=repo))
        await tab.sign_in(web.url, "admin", id)
        await expect(tab.page.locator(".patch :is(del, ins)")).to_have_text(["-x = 1", "+x = 3"])
        await tab.look("patch")


async def test_thousands_of_claims_are_paged_with_the_unsupported_first(web, tab):
    facts = "\n\n".join(f"Depot D{n} holds {n + 10} vans." for n in range(3000))
    wrong = f"{HOSTILE}\n\nThe fleet grew by 12 - 10 = 5 vans."
    files = {"a.md": f"{facts}\n\n{wrong}", "b.md": facts}
    await tab.sign_in(web.url, goal=await submitted(web, {"check_document": "a.md"}, **files))
    await expect(tab.page.locator(".claim")).to_have_count(50)
    await expect(tab.page.locator(".claim .status").first).to_have_text("unsupported")
    await tab.look("claims")
    await tab.button("3,000 supported").click()
    await tab.button("Next").click()
    await expect(tab.page.locator(".claim .passage").first).to_contain_text("D50 holds 60")
